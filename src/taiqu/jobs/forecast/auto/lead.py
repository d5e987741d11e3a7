"""One area's forecasts at one lead: of the day wanted, and of every day before it."""

from functools import cached_property
from math import ceil

import numpy as np

from taiqu.core.arrays import Floats
from taiqu.jobs.forecast.auto.drivers import DriverEffects, effects
from taiqu.jobs.forecast.auto.features import STARTING_WEIGHTS, features
from taiqu.jobs.forecast.auto.gaussian import DayProcess
from taiqu.jobs.forecast.auto.ridge import RidgePrior, RollingRidge
from taiqu.jobs.forecast.history import LoadHistory
from taiqu.jobs.forecast.past import DayTypeMeans, FadingMeans, Origin, filled, shifted
from taiqu.stats.hours import hourly, level, spreading

MEMORY_DAYS = 20
PRIOR_DAYS = 2  # The weight of the starting weights, one day ahead.
WARM_UP_DAYS = 7
ROUTINE_ZEROS_SHARE = 0.25  # Of the last two weeks' readings at that time of day.
HUBER_ERROR = 0.5  # In units of noise. Larger errors count less: a median regression.
LEVEL_SLACK = 0.4  # In units of noise: how far a day's level may lie from all the last three.


class ScaledLoad:
    """An area's load in units of its own mean size, without its outages.

    Given `weeks`, `history` and the tables hold just so many last weeks with readings. They begin
    at row `start` of `whole`, whose earlier days still enter their features.
    """

    def __init__(self, whole: LoadHistory, weeks: int = 0) -> None:
        kw = _without_outages(whole.kw.astype(np.float32))
        hours_kw, read = hourly(kw), ~np.isnan(kw)
        days = np.flatnonzero(read.any(axis=1))
        stop = int(days[-1]) + 1
        # In whole weeks, so that areas with a few days unread share their calendar.
        start = max(stop - 7 * ceil((stop - days[-7 * weeks :][0]) / 7), 0)
        self.whole, self.start, self.history = whole, start, whole.since(start)
        self.first_day, self.read_days = max(int(days[0]) - start, 0), stop - start
        self.earlier_days = int((days < start).sum())
        self.known_stop = self.read_days * whole.per_day - int(read[stop - 1, ::-1].argmax())
        values = kw[read]
        self.scale_kw = float(np.abs(values).mean())
        unit_kw = self.scale_kw or 1
        self.least, self.most = float(values.min()) / unit_kw, float(values.max()) / unit_kw
        # Errors grow with load, so the model works on a logarithm; a flatter one with feed-in.
        self._offset = 1 - 5 * min(self.least, 0)
        self.fine, self.hours = kw[start:] / unit_kw, hours_kw[start:] / unit_kw
        self.training_days = int(np.isfinite(hours_kw).sum() // 24)
        self.whole_warped = self._warp(hours_kw / unit_kw)
        self.warped = self.whole_warped[start:]
        self._effects: dict[tuple[str, ...], DriverEffects] = {}

    def effects(self, columns: tuple[str, ...]) -> DriverEffects:
        if columns not in self._effects:
            recent = slice(self.start, self.start + self.read_days)
            self._effects[columns] = effects(self.whole, self.whole_warped, recent, columns)
        return self._effects[columns]

    def _warp(self, load: Floats) -> Floats:
        return np.log((load + self._offset) / (1 + self._offset)) * (1 + self._offset)

    def unwarp(self, warped: Floats) -> Floats:
        """Kept within reach of what the area has drawn before."""
        bounds = self._warp(
            np.array([1.5 * min(self.least, 0), 1.5 * max(self.most, 0)], np.float32)
        )
        return np.exp(warped.clip(*bounds) / (1 + self._offset)) * (1 + self._offset) - self._offset


def _without_outages(kw: Floats) -> Floats:
    """Zeros become gaps, as outages, unless they are common at that time of day."""
    zeros = kw == 0
    if not zeros.any():
        return kw
    lately = np.flatnonzero(~np.isnan(kw).all(axis=1))[-14:]
    return np.where(zeros & (zeros[lately].mean(axis=0) <= ROUTINE_ZEROS_SHARE), np.nan, kw)


class LeadModel:
    """Each day is forecast from what was known a fixed time before it."""

    def __init__(self, load: ScaledLoad, day: int, origin: Origin) -> None:
        """Uses only the weather forecast for `day`, so that past errors are like its own."""
        history, self.load, self.origin = load.history, load, origin
        drivers = load.effects(history.forecast_weather(day))
        self.temp_c = None if drivers.temp_c is None else drivers.temp_c[load.start :]
        self._process = DayProcess(history.days, self.temp_c, load.first_day, origin)
        self.features = features(
            load.whole_warped, drivers, self._process, load.whole.days, origin, load.start
        )
        columns = self.features.columns
        self._ridge = RollingRidge(
            list(columns.values()), self.features.target, load.read_days, origin.lead_days
        )
        # Far ahead, the errors of neighbouring days overlap, and so tell less.
        self._prior = RidgePrior(
            np.array([STARTING_WEIGHTS.get(name, 0) for name in columns]),
            PRIOR_DAYS * origin.lead_days**2,
        )

    @cached_property
    def _reliability(self) -> Floats:
        """Less for hours with extreme features, and for the first days, with their rough means."""
        values = self._ridge.values[:-1]
        leverage = np.einsum("fdh,fdh->dh", values, values) / (2 * len(values))
        days = level(np.isfinite(self.features.target)).cumsum(axis=0, dtype=np.float32)
        days += self.load.earlier_days
        return (days / (days + WARM_UP_DAYS)) ** 2 / np.maximum(leverage, 1)

    def _weights(self, departures: Floats) -> Floats:
        sizes = np.maximum(np.abs(self.features.target - departures), HUBER_ERROR)
        return filled(self._reliability / sizes, 0)

    def departures(self, pooled: Floats | float, rounds: int = 2) -> Floats:
        """[day, hour]: the forecast's departure from the base, in units of noise."""
        departures = self._ridge.fitted(self._prior.coefficients)
        for _ in range(rounds):
            weights = self._weights(departures)
            coefficients = self._ridge.coefficients(weights, self._prior, MEMORY_DAYS, pooled)
            departures = self._ridge.fitted(coefficients)
        return departures

    def products(self) -> Floats:
        """What this area adds to the pooled regression."""
        weights = self._weights(self.departures(0, rounds=1))
        return self._ridge.products(weights).sum(axis=0, dtype=float)

    def curves(self, departures: Floats) -> Floats:
        """[day, slot] at the area's own step."""
        inputs = self.features
        warped = inputs.base + departures * inputs.noise
        # After a lasting shift in level, the slow means lag behind what the last days agree on.
        slack, levels = LEVEL_SLACK * inputs.noise, inputs.recent_levels
        low, high = levels.min(axis=0) - slack, levels.max(axis=0) + slack
        hours = self.load.unwarp(warped + level(warped).clip(low, high) - level(warped))
        smooth = hours @ spreading(self.load.history.per_day)
        return smooth + self._detail(hours, smooth) if smooth.shape[1] > 24 else smooth

    def errors(self, curves: Floats) -> Floats:
        """[day, slot]; NaN in gaps, and on the first days, when there was nothing to go on."""
        no_inputs = np.isnan(self.features.target).all(axis=1, keepdims=True)
        return np.where(no_inputs, np.nan, self.load.fine - curves)

    def _detail(self, hours: Floats, smooth: Floats) -> Floats:
        """What recurs within the hour, such as water heaters on a time switch."""
        load, origin, noise = self.load, self.origin, self.features.noise
        detail = load.fine - filled(load.hours, hours) @ spreading(smooth.shape[1])
        past = FadingMeans(origin.seen(detail))
        usual = filled(past.mean(10), 0)
        growth = (np.abs(smooth) + 0.1) / (np.abs(FadingMeans(origin.seen(smooth)).mean(10)) + 0.1)
        weeks_before = shifted(detail, origin.whole_weeks_days, np.nan)
        weekday = FadingMeans(weeks_before).mean(56, 1, every_days=7)
        starting = [
            (usual, 0.2),
            (self._process.expected(filled(detail, usual)), 0.4),
            (past.mean(40), 0.2),
            (DayTypeMeans(detail, load.history.days.working, origin).mean(20), 0),
            (weekday, 0),
            (usual * (growth - 1).clip(-1, 1), 0.15),
            (np.roll(usual, 1, axis=1) + np.roll(usual, -1, axis=1), 0),
        ]
        columns, target = [filled(column, 0) / noise for column, _ in starting], detail / noise
        ridge = RollingRidge(columns, target, load.read_days)
        prior = RidgePrior(np.array([weight for _, weight in starting]), 0.1)
        sizes = np.abs(target - ridge.fitted(prior.coefficients))
        weights = filled(1 / np.maximum(sizes, HUBER_ERROR), 0)
        return ridge.fitted(ridge.coefficients(weights, prior, 100)) * noise
