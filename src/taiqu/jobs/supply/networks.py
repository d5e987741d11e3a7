"""A GAN's days and a residual network (Yin and Zhou), and the paper's comparisons.

Each area trains its own networks. Supply is in units of the area's mean day.
"""

import zlib
from collections.abc import Callable, Iterable
from dataclasses import replace

import numpy as np
from torch import nn
from torch.nn.functional import l1_loss, mse_loss

from taiqu.core.arrays import Floats, Mask, ratio
from taiqu.core.fill import linear
from taiqu.core.settings.supply import SupplySettings
from taiqu.jobs.supply.climate import harmonics, scenarios
from taiqu.jobs.supply.history import WINDOW_MONTHS, SupplyForecast, SupplyHistory, SupplyMethod
from taiqu.jobs.supply.last_year import LastYear, banded, daily_means
from taiqu.jobs.supply.reconcile import reconcile_days
from taiqu.neural.blocks import ResidualBlock, convolution
from taiqu.neural.gan import Architecture, small_perceptron, train_gan
from taiqu.neural.training import Schedule, predict, train

BLOCKS, CHANNELS = 14, 8
OTHER_YEARS = (-1, 1, -2, 2, -3, 3, -4, 4)  # The nearest first.
LEAST_MONTHS = 6
LEAST_REAL_DAYS = 28
HELD_OUT_EVERY_MONTHS = 6
CLOSENESS = 2.0  # See `train_gan`.
BATCH_ROWS = 64
EPOCH_STEPS = 15


def _over_inputs(inputs: int, outputs: int, *layers: nn.Module) -> nn.Module:
    """Convolutions run along the inputs, and a dense layer gives the outputs."""
    return nn.Sequential(
        nn.Unflatten(1, (1, inputs)), *layers, nn.Flatten(), nn.Linear(CHANNELS * inputs, outputs)
    )


def residual_network(inputs: int, outputs: int) -> nn.Module:
    widths = [1] + [CHANNELS] * (BLOCKS - 1)
    return _over_inputs(inputs, outputs, *(ResidualBlock(width, CHANNELS) for width in widths))


def plain_cnn(inputs: int, outputs: int) -> nn.Module:
    first, second = convolution(1, CHANNELS), convolution(CHANNELS, CHANNELS)
    return _over_inputs(inputs, outputs, first, nn.ReLU(), second, nn.ReLU())


def _standard(columns: Floats, training: Floats) -> Floats:
    """At unit size on the `training` rows. A column that is constant there says nothing."""
    spread = training.std(axis=0)
    return ratio(columns - training.mean(axis=0), np.where(spread > 1e-9, spread, 0), 0).clip(-4, 4)


def _drivers(history: SupplyHistory) -> Floats:
    """[day, 4]: the day of the year as a point on a circle, temperature and rain."""
    temps_c, rains_mm = scenarios(history.timeline, history.temp_c, history.rain_mm)
    season = harmonics(history.timeline.days.dates, range(1, 2))
    return np.c_[season, temps_c.mean(axis=0), np.log1p(rains_mm.mean(axis=0))]


def _first_known(values: Floats, offsets_days: Iterable[int], otherwise: Floats) -> Floats:
    """For each day, the value at the first of these offsets that has one."""
    found, day = np.full(len(values), np.nan), np.arange(len(values))
    for offset in offsets_days:
        days = np.flatnonzero(np.isnan(found) & (day + offset >= 0) & (day + offset < len(day)))
        found[days] = values[days + offset]
    return np.where(np.isnan(found), otherwise, found)


def same_date_kwh(history: SupplyHistory, even_kwh: Floats) -> Floats:
    """The paper's input: each date's supply in the nearest other year that has it.

    Failing that, it is the daily mean of its month in such a year, and failing that of its own.
    """
    offsets = [round(365.25 * years) for years in OTHER_YEARS]
    means_kwh = _first_known(daily_means(history)[history.timeline.month], offsets, even_kwh)
    return _first_known(history.day_kwh, offsets, means_kwh)


def same_weekday_shape(shape: Floats) -> Floats:
    """`shape` on the same weekday in the nearest other year that has it, or else in another month.

    With under a year of days, no day that the GAN learns from has another year.
    """
    years = [7 * round(365.25 * years / 7) for years in OTHER_YEARS]
    weeks = [way * days for days in range(35, len(shape), 7) for way in (-1, 1)]
    return _first_known(shape, years + weeks, np.ones(len(shape)))


def generated_days(
    history: SupplyHistory, even_kwh: Floats, drivers: Floats, settings: SupplySettings, seed: int
) -> Floats | None:
    """Every day's kWh by a GAN, before scaling to its month. None with too few real days."""
    shape = ratio(history.day_kwh, even_kwh)
    real = ~np.isnan(shape)
    if real.sum() < LEAST_REAL_DAYS:
        return None
    generator: Architecture
    if settings.as_published:
        generator, other_year = residual_network, same_date_kwh(history, even_kwh)
    else:
        generator, other_year = small_perceptron, same_weekday_shape(shape)
    given = np.c_[drivers, even_kwh, other_year]
    given = _standard(given, given[real])
    gan = train_gan(shape[real, None], given[real], settings.gan_steps, seed, CLOSENESS, generator)
    return even_kwh * gan.generate(given, seed)[:, 0]


class MonthlyResnet(SupplyMethod):
    build = staticmethod(residual_network)
    daily = False  # Trained on days, or else on months.
    generates = False  # Unknown days are the GAN's, or else their month's mean.

    def predict(self, history: SupplyHistory) -> SupplyForecast:
        timeline, given_kwh = history.timeline, daily_means(history)
        months, origin = np.arange(len(given_kwh)), timeline.origin
        training = ~np.isnan(given_kwh) & (months >= origin - WINDOW_MONTHS) & (months < origin)
        # With under two years, last month stands in for last year.
        year = 12 if training.sum() >= 24 else 1
        training &= months >= history.seen_months[0] + year
        if training.sum() < LEAST_MONTHS or not (unit_kwh := np.abs(given_kwh[training]).mean()):
            return replace(LastYear(self.settings).predict(history), fallback="last-year")

        seed = zlib.crc32(history.area.encode(), self.settings.seed)
        means_kwh, drivers, fallback = linear(given_kwh[None])[0], _drivers(history), None
        day_kwh = means_kwh[timeline.month]
        if self.generates:
            made_kwh = generated_days(history, day_kwh, drivers, self.settings.supply, seed)
            day_kwh, fallback = (day_kwh, "even-resnet") if made_kwh is None else (made_kwh, None)
        if self.daily:
            month, true_kwh = timeline.month, reconcile_days(history, day_kwh).day_kwh
        else:
            month, true_kwh = months, means_kwh
            drivers = timeline.monthly_sum(drivers) / np.diff(timeline.edges)[:, None]

        def inputs() -> Floats:
            earlier_kwh = means_kwh[(month[:, None] - [1, year]).clip(0)]
            return np.c_[drivers, earlier_kwh / unit_kwh]

        held_out = training & ((origin - months) % HELD_OUT_EVERY_MONTHS == 3)
        rows, masks = inputs(), ((training & ~held_out)[month], held_out[month])
        estimate = self._trained(rows, true_kwh / unit_kwh, *masks, seed)
        checked = np.array([estimate(rows[month == m]).mean() for m in months[held_out]])
        errors = ratio(means_kwh[held_out] / unit_kwh, checked) - 1
        for ahead in months[origin:]:  # Each month feeds the next.
            ahead_kwh = unit_kwh * estimate(inputs()[month == ahead])
            day_kwh[timeline.month == ahead], means_kwh[ahead] = ahead_kwh, ahead_kwh.mean()
        return replace(banded(history, day_kwh, errors), fallback=fallback)

    def _trained(
        self, rows: Floats, truth: Floats, training: Mask, held_out: Mask, seed: int
    ) -> Callable[[Floats], Floats]:
        inputs = _standard(rows, rows[training])
        mean, spread = truth[training].mean(), truth[training].std()
        target = (truth - mean) / (spread or 1)
        epochs = max(self.settings.supply.network_steps // EPOCH_STEPS, 1)
        picks = np.tile(np.flatnonzero(training), -(-EPOCH_STEPS * BATCH_ROWS // training.sum()))
        # Days are summed, and medians do not add up: weekends pull the mean below the median.
        loss = mse_loss if self.daily else l1_loss
        net = train(
            lambda: self.build(inputs.shape[1], 1),
            lambda net, given, wanted: loss(net(given)[:, 0], wanted),
            (inputs[picks], target[picks]),
            Schedule(epochs, BATCH_ROWS, 0.005, EPOCH_STEPS * BATCH_ROWS, patience=8),
            seed=seed,
            name=self.label,
            held_out=(inputs[held_out], target[held_out]),
        ).net
        return lambda new: (
            mean + spread * predict(net, _standard(new, rows[training]), chunk_rows=32)[:, 0]
        )


class MonthlyCnn(MonthlyResnet):
    build = staticmethod(plain_cnn)


class EvenResnet(MonthlyResnet):
    daily = True


class GanResnet(EvenResnet):
    generates = True
