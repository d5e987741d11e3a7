"""Whose curve the loss follows within each day.

Line loss is a quadratic form in the customers' loads, so a sound customer at the far end also
moves it. A ridge regression on those squares takes that out first. Each day's own level is left
to the registers, so the two kinds of evidence can be added.
"""

from dataclasses import dataclass

import numpy as np

from taiqu.core.area import Area
from taiqu.core.arrays import Floats, Mask, ratio
from taiqu.jobs.loss.network.curves import Loads
from taiqu.stats.matrices import inverse_root
from taiqu.stats.robust import known_median

SQUARED_CUSTOMERS = 48  # The largest get terms of their own in the technical loss.
SUN_HOURS, NIGHT_HOURS = (8, 17), (5, 21)
# Priors of a customer's terms, as shares of the loss that the area's mean load would bring.
CROSS_SD, SQUARE_SD = 0.06, 0.5
SLOPE_BIAS = 0.03  # Instant values and slipped clocks bias a coefficient by about this much.
BIAS_PER_RATE = 0.7  # Line loss that the regression misses biases it too, by this times the rate.
SCORE_PER_DAY = 8  # The most that one day can add to a squared score.
DILUTION = 0.3  # Instant values shrink a real coefficient by up to about this share.
MEDIAN_CHI_SQUARE = 0.455
LEAST_PEERS = 6
FOREIGN_INFLATION = 2.0  # The least such factor when a load from another area is tested.
JITTER = 1e-5  # Covers the rounding in a Gram matrix of 32-bit floats.
TINY = 1e-9


@dataclass(frozen=True, eq=False)
class HourlyBalance:
    """Means over about an hour, as [..., day, hour]. Intervals with gaps count for less."""

    hour: Floats  # [hour]: its middle on the clock.
    weight: Floats  # The inverse of the loss's variance, up to a factor.
    loss_kw: Floats
    kw: Floats  # Each customer, and last their sum.
    shared: Floats  # The squared sum, and the sum of squares.
    own: Floats  # Each large customer's load times the sum; then each one's squared load.
    daily_squares: Floats  # [term, day]: `shared` and `own` as plain means of whole days.
    midnight_kw: Floats  # [day + 1]: the load as each day turns.
    lag_hours: float  # How much later the head's curve runs than its customers'.

    def day_and_night(self, kw: Floats, days: Mask) -> tuple[float, float]:
        """The mean of [day, hour] over these days: in the sunlit hours, and at night."""
        known = self.weight[days] > 0
        profile = ratio((kw[days] * known).sum(axis=0), known.sum(axis=0), 0)
        sunlit = (self.hour > SUN_HOURS[0]) & (self.hour < SUN_HOURS[1])
        night = (self.hour < NIGHT_HOURS[0]) | (self.hour > NIGHT_HOURS[1])
        return float(profile[sunlit].mean()), float(profile[night].mean())

    def midday_dip_kwh(self, days: Mask) -> float:
        """How far the loss in the sunlit hours lies below the night's, in kWh a day."""
        sunlit_kw, night_kw = self.day_and_night(self.loss_kw, days)
        return (night_kw - sunlit_kw) * (SUN_HOURS[1] - SUN_HOURS[0])


def hourly_balance(loads: Loads, days: Mask) -> HourlyBalance | None:
    """None unless the head's curve covers half of these days."""
    grid = loads.grid
    head_kw, gap_variance = (grid.to_days(a)[days] for a in (loads.head_kw, loads.gap_variance))
    if not days.any() or np.isnan(head_kw).mean() > 0.5:
        return None
    kw = grid.to_days(loads.kw)
    kw = kw if days.all() else kw.compress(days, axis=1)
    kw = kw if grid.even else np.nan_to_num(kw)
    sold_kw, summed_squares = kw.sum(axis=0), np.einsum("mds,mds->ds", kw, kw)
    loss_kw = head_kw - sold_kw

    # Noise grows with the load. Its size is read from the steps of the loss between intervals.
    noise = (1 + _relative(sold_kw**2) + _relative(summed_squares)) / 3
    steps = np.abs(np.diff(loss_kw / np.sqrt(noise)))
    steps = np.sort(np.append(steps[steps > 0], TINY))
    unit = np.square(steps[len(steps) // 4] * 2.2) + TINY
    weight = np.where(np.isnan(loss_kw), 0, 1 / (noise + gap_variance / unit))

    size = max(n for n in range(1, max(60 // grid.step_minutes, 1) + 1) if grid.per_day % n == 0)
    blocks = weight.reshape(len(weight), -1, size)
    shares = ratio(blocks, blocks.sum(axis=2, keepdims=True), 0).astype(np.float32)
    shares = shares.reshape(weight.shape)

    def hourly(values: Floats, factor: Floats | float = 1) -> Floats:
        weighted = (values * (shares * factor)).reshape(-1, size) @ np.ones(size, np.float32)
        return weighted.reshape(*values.shape[:-1], -1)

    large = kw[np.argsort(-np.abs(kw).sum(axis=(1, 2)), kind="stable")[:SQUARED_CUSTOMERS]]
    shared = np.array([sold_kw**2, summed_squares])
    daily = [shared.sum(axis=2), np.vecdot(large, sold_kw), np.vecdot(large, large)]
    load_kw = np.where(np.isnan(head_kw), sold_kw, head_kw)
    return HourlyBalance(
        hour=(np.arange(blocks.shape[1]) + 0.5) * size * grid.step_hours,
        weight=blocks.mean(axis=2),
        loss_kw=hourly(np.nan_to_num(loss_kw)),
        kw=np.concatenate([hourly(kw), hourly(sold_kw)[None]]),
        shared=hourly(shared),
        own=np.concatenate([hourly(large, sold_kw), hourly(large, large)]),
        daily_squares=np.concatenate(daily) / grid.per_day,
        midnight_kw=np.append(load_kw[:, 0], load_kw[-1, -1]),
        lag_hours=loads.lag_hours,
    )


def head_variance(area: Area, days: Mask) -> Floats | None:
    """The variance of the head's curve within each day: a peaky day loses more in the lines."""
    for curves in area.power():
        if (heads := area.meters.role[curves.rows] == "head").any():
            kw = curves.grid.to_days(curves.values[heads].sum(axis=0))[days]
            if (whole := np.isnan(kw).mean(axis=1) < 0.25).any():
                variance = np.nanvar(kw[whole], axis=1) / (np.nanmean(kw**2) + TINY)
                return np.interp(np.arange(len(kw)), np.flatnonzero(whole), variance)
    return None


def _relative(values: Floats) -> Floats:
    return values / (values.mean() + TINY)


@dataclass(frozen=True, eq=False)
class HourlySlopes:
    """The loss's coefficient on each row's load over each set of days: [row, set]."""

    value: Floats
    variance: Floats
    score: Floats  # [row, day]: the log likelihood's slope in the coefficient, on one day.
    information: Floats  # And its curvature.


def log_agreement(value: Floats, variance: Floats, coefficient: Floats | float) -> Floats:
    """The log likelihood ratio of a coefficient from curves, for this true one against none."""
    wider = variance + (DILUTION * coefficient) ** 2
    squares = value**2 / variance - (value - coefficient) ** 2 / wider
    return (squares + np.log(variance / wider)) / 2


def log_foreign_load(kw: Floats, residual: Floats) -> float:
    """The log likelihood ratio that an area's `residual` holds this load, [day, hour]."""
    weighted, precision = residual
    daily = (precision * kw**2).sum(axis=1)
    if not (information := daily.sum()):
        return 0
    value = (weighted * kw).sum() / information
    variance = 1 / information + SLOPE_BIAS**2
    variance += value**2 * (daily @ daily) / information**2 / SCORE_PER_DAY
    return float(log_agreement(value, variance, 1))


class HourlyRegression:
    """Rows are the customers, and last their sum."""

    def __init__(self, hours: HourlyBalance, technical_rate: float) -> None:
        self._weight, self._days = hours.weight, len(hours.weight)
        self._daily_squares = hours.daily_squares
        self._loss, self._kw = self._within(hours.loss_kw).ravel(), self._within(hours.kw)
        self._loss = self._loss.astype(np.float32)
        clock = np.broadcast_to(
            np.eye(len(hours.hour))[:, None], (len(hours.hour), *hours.weight.shape)
        )
        terms = np.concatenate([hours.shared, hours.own, hours.kw[-1:], clock], dtype=np.float32)
        terms = self._within(terms).reshape(len(terms), -1)

        mean_kw = np.abs(hours.kw[-1]).mean() + TINY
        self._bias = np.hypot(SLOPE_BIAS, BIAS_PER_RATE * technical_rate)
        sds = np.repeat([CROSS_SD, SQUARE_SD], len(hours.own) // 2) / mean_kw
        gram, moment = (terms @ terms.T).astype(float), terms @ self._loss
        variance = self._loss.var() + TINY
        for _ in range(2):  # The first fit only sizes the noise.
            ridge = np.diag(gram) * JITTER + TINY
            ridge[2 : 2 + len(sds)] += variance / sds**2
            self._root = inverse_root(gram + np.diag(ridge))
            fitted = (self._root @ (moment @ self._root)).astype(np.float32) @ terms
            variance = np.square(self._loss - fitted).mean() + TINY
        self._basis = self._root.T.astype(np.float32) @ terms
        by_day = self._basis.reshape(len(terms), self._days, -1).transpose(1, 2, 0)
        # [day, row, term]: the projection on the terms of each row's load from that day on.
        self._explained = self._kw.transpose(1, 0, 2) @ np.ascontiguousarray(by_day)
        for day in reversed(range(self._days - 1)):  # Far faster than `cumsum` on this axis.
            self._explained[day] += self._explained[day + 1]
        self._squares = np.einsum("rdh,rdh->rd", self._kw, self._kw).astype(float)
        self._step_information = _unexplained(_from_each_day(self._squares), self._explained)

    def slopes(self, sets: Floats, known: Floats) -> HourlySlopes:
        """`sets` is [set, day], and starts with the steps from each day on, or the first
        of them. `known` is [row, day]:
        the coefficients of faults that are already accounted for."""
        rest = self._rest(known)
        daily = self._daily_products(rest)
        products = daily @ sets.T
        information = self._step_information[:, : len(sets)]
        if len(sets) > self._days:
            information = np.hstack([information, self._information(sets[self._days :])])
        value, variance = ratio(products, information, 0), rest.var() + TINY
        # Errors are not independent. Most meters are sound, so their scores show by how much.
        inflation = np.full(len(sets), _inflation(rest))
        if len(active := np.flatnonzero(information[:-1, 0] > 0)) >= LEAST_PEERS:
            scores = known_median((value * products)[active].T) / variance
            inflation = np.maximum(inflation, scores / MEDIAN_CHI_SQUARE)
        # Days that disagree widen the error too, and a match that rests on few days counts less.
        squares = self._squares
        whole, peaked = squares @ sets.T, squares**2 @ sets.T
        slope = ratio(products, whole, 0)
        scatter = daily**2 @ sets.T - slope * (2 * (daily * squares) @ sets.T - slope * peaked)
        error = np.maximum(variance * inflation, ratio(scatter, whole, 0))
        error = ratio(error, information, 1 / TINY) + self._bias**2
        error += value**2 * ratio(peaked, whole**2, 1) / SCORE_PER_DAY
        unit, kept = variance * inflation[0], ratio(information[:, :1], whole[:, :1], 0)
        return HourlySlopes(value, error, daily / unit, squares * kept / unit)

    def residual(self, known: Floats) -> Floats:
        """[2, day, hour]: the loss that nothing here explains times its precision, and that
        precision. A load from another area can be tested against them."""
        rest = self._rest(known)
        root = np.sqrt(self._weight)
        scale = (rest.var() + TINY) * max(_inflation(rest), FOREIGN_INFLATION)
        return np.array([rest.reshape(root.shape) * root, self._weight], np.float32) / np.float32(
            scale
        )

    def line_loss_kw(self) -> Floats:
        """[day]: the fitted line loss in kW, kept clear of the likeliest fault."""
        products = _from_each_day(self._daily_products(self._unfitted(self._loss)))
        slopes = ratio(products, self._step_information, 0)
        row, day = np.unravel_index((slopes * products).argmax(), slopes.shape)
        fault = (slopes[row, day] * (np.arange(self._days) >= day)[:, None] * self._kw[row]).ravel()
        coefficients = self._root @ (self._basis @ (self._loss - fault).astype(np.float32))
        return coefficients[: len(self._daily_squares)] @ self._daily_squares

    def _within(self, values: Floats) -> Floats:
        """[..., day, hour] less each day's mean, and weighted."""
        shares = ratio(self._weight, self._weight.sum(axis=1, keepdims=True), 0).astype(np.float32)
        means = np.einsum("...dh,dh->...d", values, shares)
        return (values - means[..., None]) * np.sqrt(self._weight, dtype=np.float32)

    def _rest(self, known: Floats) -> Floats:
        rows = np.flatnonzero(known.any(axis=1))
        return self._unfitted(
            self._loss - np.einsum("rd,rdh->dh", known[rows], self._kw[rows]).ravel()
        )

    def _unfitted(self, loss: Floats) -> Floats:
        return loss - (self._basis @ loss) @ self._basis

    def _daily_products(self, loss: Floats) -> Floats:
        """[row, day]"""
        by_day = self._kw.transpose(1, 0, 2) @ loss.reshape(self._days, -1, 1)
        return by_day[..., 0].T.astype(float)

    def _information(self, sets: Floats) -> Floats:
        """As `_step_information`. A set is a signed sum of steps, two for an interval."""
        flat = self._explained.reshape(self._days, -1)
        explained = np.empty((len(sets), flat.shape[1]), np.float32)
        for position, signs in enumerate(np.diff(sets, prepend=0).astype(np.float32)):
            explained[position] = signs[signs != 0] @ flat[signs != 0]
        return _unexplained(self._squares @ sets.T, explained.reshape(len(sets), len(self._kw), -1))


def _from_each_day(daily: Floats) -> Floats:
    """[row, day]: the sums from each day to the last."""
    return daily[:, ::-1].cumsum(axis=1)[:, ::-1]


def _unexplained(squares: Floats, explained: Floats) -> Floats:
    """[row, set]: how much of a row's load on those days the technical terms cannot mimic."""
    return np.maximum(squares - np.vecdot(explained, explained).T, 1e-4 * squares)


def _inflation(rest: Floats) -> float:
    """The factor by which autocorrelation inflates the variance of a mean."""
    memory = np.clip(rest[1:] @ rest[:-1] / (rest @ rest + TINY), 0, 0.8)
    return float((1 + memory) / (1 - memory))
