"""One area's regression, seen through its days and its monthly totals alike.

Supply is modelled as asinh(kWh / knee): a logarithm, but for days near or below zero. The prior
spreads and the noise are tuned by MacKay's evidence updates. Days and months far from the rest
count less, and a drift step may grow far past its prior, so a lasting change is followed.
"""

from dataclasses import dataclass

import numpy as np

from taiqu.core.arrays import Floats, Ints
from taiqu.jobs.supply.design import DRIFT, LEVEL, Design
from taiqu.jobs.supply.history import WINDOW_MONTHS, History
from taiqu.jobs.supply.linear import DayNoise, Posterior, carried, mean_share

ROUNDS = 5
KNEE_SHARE = 0.1  # Of mean daily supply.
PRIOR_WEIGHT = 2  # A prior variance counts as so many observations.
OUTLIER_SPREADS = 2
STEP_SPREADS = 3  # More than for an outlier: one odd month is not yet a new level.
LEAST_UNKNOWN_DAYS = 15  # With fewer, what a total leaves for them is mostly its own error.
LEAST_VARIANCE = 1e-7


@dataclass(frozen=True, eq=False)
class Prior:
    mean: Floats  # Of the leading terms; zero for the rest.
    variances: Floats  # Of each group of terms.
    noise: Floats  # Variances of a day's own noise, the lasting noise, and a total's own.


@dataclass(frozen=True, eq=False)
class Observed:
    """An area's figures in the window, as asinh(kWh a day / knee) less their median."""

    design: Design
    knee_kwh: float
    centre: float
    days: Ints
    day_values: Floats
    months: Ints  # Those whose total says something of their unknown days.
    month_values: Floats
    month_days: Ints  # Their unknown days, end to end.
    month_counts: Ints
    month_terms: Floats

    def month_mean(self, daily: Floats) -> Floats:
        starts = np.cumsum(self.month_counts) - self.month_counts
        return np.add.reduceat(daily[self.month_days], starts) / self.month_counts

    def kwh(self, values: Floats) -> Floats:
        return self.knee_kwh * np.sinh(values + self.centre)


@dataclass(frozen=True, eq=False)
class Fitted:
    coefficients: Floats
    spreads: Floats  # The prior's, which are `posterior`'s units.
    posterior: Posterior
    values: Floats  # Each day's, with the lasting noise of the known days near it.
    variances: Floats  # As in `Prior`, tuned.
    noise: Floats


def observe(history: History, design: Design) -> Observed | None:
    """None without any supply in the window. Zeros before the first supply are left out."""
    timeline, unknown = history.timeline, history.unknown_days.astype(int)
    day_kwh = history.day_kwh
    rest_kwh = (history.month_kwh - history.known_kwh) / unknown.clip(1)
    conflict = (rest_kwh < 0) & (history.known_kwh > 0) & (history.month_kwh >= 0)
    useful = ~np.isnan(rest_kwh) & (unknown >= LEAST_UNKNOWN_DAYS) & ~conflict
    useful[: timeline.origin - WINDOW_MONTHS] = False
    spread_kwh = np.where(
        np.isnan(day_kwh), np.where(useful, rest_kwh, np.nan)[timeline.month], day_kwh
    )
    spread_kwh[: timeline.window.start] = np.nan
    if not (supplied := np.abs(spread_kwh) > 0).any():
        return None
    start = supplied.argmax()
    useful[: timeline.month[start]] = False
    days, months = start + np.flatnonzero(~np.isnan(day_kwh[start:])), np.flatnonzero(useful)
    knee_kwh = KNEE_SHARE * float(np.abs(spread_kwh[supplied]).mean())
    day_values, month_values = (
        np.arcsinh(day_kwh[days] / knee_kwh),
        np.arcsinh(rest_kwh[months] / knee_kwh),
    )
    centre = float(np.median(np.r_[day_values, month_values]))
    month_days = np.flatnonzero(useful[timeline.month] & np.isnan(day_kwh))
    month_terms = design.monthly[months]
    for row in np.flatnonzero(unknown[months] < np.diff(timeline.edges)[months]):
        own = month_days[timeline.month[month_days] == months[row]]
        month_terms[row] = design.terms[own].mean(axis=0)
    return Observed(
        design, knee_kwh, centre, days, day_values - centre,
        months, month_values - centre, month_days, unknown[months], month_terms,
    )  # fmt: skip


def total_variance(noise: Floats, days: Floats | Ints) -> Floats:
    """The noise of a monthly figure that is the mean of so many days."""
    return noise[0] / days + noise[1] * mean_share(days.astype(float)) + noise[2]


def fit_area(seen: Observed, prior: Prior) -> Fitted:
    terms, group, days = seen.design.terms, seen.design.group, seen.days
    mean = np.pad(prior.mean, (0, len(group) - len(prior.mean)))
    day_terms, steps = terms[days], group == DRIFT
    variances, noise = prior.variances, prior.noise
    odd_days, odd_months = np.zeros(len(days)), np.zeros(len(seen.months))  # Added variance.
    odd_steps, month_values = np.zeros(len(group)), seen.month_values
    for turn in range(ROUNDS):
        spreads = np.sqrt(variances[group] + odd_steps)
        month_variance = total_variance(noise, seen.month_counts) + odd_months
        month_rows = np.column_stack([seen.month_terms, month_values - seen.month_terms @ mean])
        rows = month_rows = month_rows / np.sqrt(month_variance)[:, None]
        if len(days):
            day_noise = DayNoise(days, noise[1], noise[0] + odd_days)
            day_rows = np.column_stack([day_terms, seen.day_values - day_terms @ mean])
            rows = np.vstack([month_rows, day_noise.whiten(day_rows)])
        posterior = Posterior.given(rows[:, :-1] * spreads, rows[:, -1])
        coefficients, informed = mean + spreads * posterior.mean, posterior.informed
        values = terms @ coefficients
        # The evidence for each variance: a sum of squares, and how many values it stands for.
        squares, counts = np.zeros((2, len(noise)))
        spent = informed.sum()  # Degrees of freedom, of which the days bear what totals do not.

        if len(seen.months):
            miss = month_values - seen.month_terms @ coefficients
            free = (1 - posterior.variance(month_rows[:, :-1] * spreads)).clip(1e-9)
            spent -= (1 - free).sum()
            squares[2] = np.square(noise[2] * miss / month_variance).sum()
            counts[2] = (noise[2] * free / month_variance).sum()
            odd_months = _excess(miss / free, month_variance / free - odd_months, OUTLIER_SPREADS)
            # A total is a mean of kWh, which lies above the mean of their logarithms.
            total = np.arcsinh(seen.month_mean(seen.kwh(values)) / seen.knee_kwh) - seen.centre
            month_values = seen.month_values - total + seen.month_mean(values)
        if len(days):
            pulls, precision = np.zeros(len(terms)), day_noise.precision()
            pulls[days] = pull = day_noise.solve(seen.day_values - values[days])
            lasting = noise[1] * carried(pulls)
            values = values + lasting
            squares[:2] = np.square(noise[0] * pull).sum(), noise[1] * pull @ lasting[days]
            counts[:2] = noise[0] * precision.sum(), len(days) - (noise[0] + odd_days) @ precision
            counts[:2] *= max(1 - spent / len(days), 0)
            odd_days = _excess(pull / precision, 1 / precision - odd_days, OUTLIER_SPREADS)

        usual = variances[group] / spreads**2
        known = informed.clip(1e-9)
        step_variance = spreads**2 * (1 - informed) / known + variances[group]
        odd_steps = steps * _excess(spreads * posterior.mean / known, step_variance, STEP_SPREADS)
        group_squares = np.bincount(group, (usual * spreads * posterior.mean) ** 2, len(variances))
        group_counts = np.bincount(group, usual * informed, len(variances))
        variances = _tuned(prior.variances, group_squares, group_counts)
        variances[LEVEL] = prior.variances[LEVEL]
        noise = _tuned(prior.noise, squares, counts)
        if turn == 0:  # Against the prior's noise alone, everything may look odd.
            odd_days, odd_months, odd_steps = 0 * odd_days, 0 * odd_months, 0 * odd_steps
    return Fitted(coefficients, spreads, posterior, values, variances, noise)


def _excess(miss: Floats, variance: Floats, spreads: float) -> Floats:
    """The variance to add, so that a miss is no more than so many spreads."""
    return ((miss / spreads) ** 2 - variance).clip(0)


def _tuned(prior: Floats, squares: Floats, counts: Floats) -> Floats:
    return ((squares + PRIOR_WEIGHT * prior) / (counts + PRIOR_WEIGHT)).clip(LEAST_VARIANCE)
