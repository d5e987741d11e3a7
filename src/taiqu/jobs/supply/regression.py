"""One area's regression, seen through its days and its monthly totals alike.

Supply is modelled as asinh(kWh / knee): a logarithm, but for days near or below zero. The prior
spreads and the noise are tuned by MacKay's evidence updates. Days and months far from the rest
count less, and a drift step may grow far past its prior, so a lasting change is followed.
"""

from dataclasses import dataclass

import numpy as np

from taiqu.core.arrays import Floats, Ints, Mask
from taiqu.jobs.supply.design import DAY_TYPE, DRIFT, LEVEL, TREND, Design
from taiqu.jobs.supply.history import WINDOW_MONTHS, History
from taiqu.jobs.supply.noise import DayNoise, carried, mean_share
from taiqu.stats.ridge import Posterior

ROUNDS = 5
KNEE_SHARE = 0.1  # Of the median day's supply.
MOST_TIMES_PEAK = 5  # A trend in logarithms may run away; no day is put above this.
MOST_TREND_SPREAD = 0.06  # A year.
PRIOR_WEIGHT = 2  # A prior variance counts as so many observations.
OUTLIER_SPREADS = 2
STEP_SPREADS = 3  # More than for an outlier: one odd month is not yet a new level.
STEP_EVIDENCE_DAYS, STEP_EVIDENCE_MONTHS = 14, 2  # What must follow a step for it to grow.
LEAST_UNKNOWN_DAYS = 15  # With fewer, what a total leaves for them is mostly its own error.
LEAST_VARIANCE = 1e-7
OWN, LASTING, TOTAL = range(3)  # Kinds of noise: a day's own, what carries over, a total's own.


@dataclass(frozen=True, eq=False)
class Prior:
    mean: Floats  # Of the leading terms; zero for the rest.
    variances: Floats  # Of each group of terms.
    noise: Floats  # The variance of each kind.


@dataclass(frozen=True, eq=False)
class Observed:
    """An area's figures in the window, as asinh(kWh a day / knee) less their median."""

    design: Design
    knee_kwh: float
    centre: float
    most: float  # The bound on estimates, before centring.
    days: Ints
    day_values: Floats
    months: Ints  # Those whose total says something of their unknown days.
    month_values: Floats
    month_days: Ints  # Their unknown days, end to end.
    month_counts: Ints
    month_terms: Floats

    @property
    def covered_days(self) -> int:
        return len(self.days) + len(self.month_days)

    def month_mean(self, daily: Floats) -> Floats:
        starts = np.cumsum(self.month_counts) - self.month_counts
        return np.add.reduceat(daily[self.month_days], starts) / self.month_counts

    def kwh(self, values: Floats) -> Floats:
        return self.knee_kwh * np.sinh((values + self.centre).clip(-self.most, self.most))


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
    knee_kwh = KNEE_SHARE * float(np.median(np.abs(spread_kwh[supplied])))
    day_values, month_values = (
        np.arcsinh(day_kwh[days] / knee_kwh),
        np.arcsinh(rest_kwh[months] / knee_kwh),
    )
    centre = float(np.median(np.r_[day_values, month_values]))
    most = float(np.arcsinh(MOST_TIMES_PEAK * np.abs(spread_kwh[supplied]).max() / knee_kwh))
    month_days = np.flatnonzero(useful[timeline.month] & np.isnan(day_kwh))
    month_terms = design.monthly[months]
    for row in np.flatnonzero(unknown[months] < np.diff(timeline.edges)[months]):
        own = month_days[timeline.month[month_days] == months[row]]
        month_terms[row] = design.terms[own].mean(axis=0)
    return Observed(
        design, knee_kwh, centre, most, days, day_values - centre,
        months, month_values - centre, month_days, unknown[months], month_terms,
    )  # fmt: skip


def total_variance(noise: Floats, days: Floats | Ints) -> Floats:
    """The noise of a monthly figure that is the mean of so many days."""
    return noise[OWN] / days + noise[LASTING] * mean_share(days.astype(float)) + noise[TOTAL]


@dataclass(frozen=True, eq=False)
class Evidence:
    """What one round says of some variances."""

    squares: Floats  # For each variance, a sum of squares,
    counts: Floats  # and how many values that stands for.
    odd: Floats  # The variance to add to each day, month or term that lies far out.


def fit_area(seen: Observed, prior: Prior) -> Fitted:
    terms, group, days = seen.design.terms, seen.design.group, seen.days
    mean = np.pad(prior.mean, (0, len(group) - len(prior.mean)))
    day_terms, month_values = terms[days], seen.month_values
    day_rows = np.asfortranarray(np.column_stack([day_terms, seen.day_values - day_terms @ mean]))
    steps, variances, noise = _settled_steps(seen, day_terms), prior.variances, prior.noise
    nothing: list[Floats] = [np.zeros(len(of)) for of in (days, seen.months, group)]
    odd_days, odd_months, odd_steps = nothing
    for turn in range(ROUNDS):
        spreads = np.sqrt(variances[group] + odd_steps)
        month_variance = total_variance(noise, seen.month_counts) + odd_months
        rows = np.column_stack([seen.month_terms, month_values - seen.month_terms @ mean])
        rows /= np.sqrt(month_variance)[:, None]
        if len(days):
            day_noise = DayNoise(days, noise[LASTING], noise[OWN] + odd_days)
            rows = np.vstack([rows, day_noise.whiten(day_rows)])
        rows[:, :-1] *= spreads
        posterior = Posterior.given(rows[:, :-1], rows[:, -1])
        coefficients, informed = mean + spreads * posterior.mean, posterior.informed
        values = terms @ coefficients

        leverage = posterior.variance(rows[: len(seen.months), :-1])
        misses = month_values - seen.month_terms @ coefficients
        of_months = _month_evidence(misses, leverage, month_variance, noise[TOTAL], odd_months)
        # A total is a mean of kWh, which lies above the mean of their logarithms.
        totals = np.arcsinh(seen.month_mean(seen.kwh(values)) / seen.knee_kwh) - seen.centre
        month_values = seen.month_values - totals + seen.month_mean(values)

        of_days = Evidence(np.zeros(2), np.zeros(2), odd_days)
        if len(days):
            pulls = np.zeros(len(terms))
            pulls[days] = day_noise.solve(seen.day_values - values[days])
            lasting = noise[LASTING] * carried(pulls)
            values += lasting
            free_share = max(1 - (informed.sum() - leverage.sum()) / len(days), 0)
            of_days = _day_evidence(
                pulls[days], lasting[days], day_noise.precision(), noise, odd_days, free_share
            )

        of_terms = _term_evidence(posterior.mean, informed, spreads, variances, group)
        variances = _tuned(prior.variances, of_terms).clip(max=_most_variances(seen, prior))
        variances[LEVEL] = prior.variances[LEVEL]
        noise = _tuned(prior.noise, of_days, of_months)
        if turn:  # Against the prior's noise alone, everything may look odd.
            odd_days, odd_months, odd_steps = of_days.odd, of_months.odd, steps * of_terms.odd
    return Fitted(coefficients, spreads, posterior, values, variances, noise)


def _most_variances(seen: Observed, prior: Prior) -> Floats:
    """Smooth terms would carry a new area's first weeks of growth far into the future.

    So they are held near their prior until the record nears a year, and the drift takes the rest.
    """
    most = prior.variances * (1 + 100 * (seen.covered_days / 365) ** 4)
    most[[DAY_TYPE, DRIFT]], most[TREND] = np.inf, MOST_TREND_SPREAD**2
    return most


def _settled_steps(seen: Observed, day_terms: Floats) -> Mask:
    """The drift steps that enough figures follow to tell a new level from an outlier."""
    terms = seen.design.terms
    done = terms[0] + 0.9 * (terms[-1] - terms[0])
    evidence = (day_terms >= done).sum(axis=0) / STEP_EVIDENCE_DAYS
    evidence += (seen.month_terms >= done).sum(axis=0) / STEP_EVIDENCE_MONTHS
    return (seen.design.group == DRIFT) & (evidence >= 1)


def _month_evidence(
    misses: Floats, leverage: Floats, variance: Floats, own_variance: float, odd: Floats
) -> Evidence:
    free, share = (1 - leverage).clip(1e-9), own_variance / variance
    return Evidence(
        np.square(share * misses).sum(keepdims=True),
        (share * free).sum(keepdims=True),
        _excess(misses / free, variance / free - odd, OUTLIER_SPREADS),
    )


def _day_evidence(
    pulls: Floats, lasting: Floats, precision: Floats, noise: Floats, odd: Floats, free_share: float
) -> Evidence:
    """`pulls / precision` is each day's miss when it is left out."""
    squares = np.square(noise[OWN] * pulls).sum(), noise[LASTING] * pulls @ lasting
    counts = noise[OWN] * precision.sum(), len(pulls) - (noise[OWN] + odd) @ precision
    odd = _excess(pulls / precision, 1 / precision - odd, OUTLIER_SPREADS)
    return Evidence(np.array(squares), free_share * np.array(counts), odd)


def _term_evidence(
    means: Floats, informed: Floats, spreads: Floats, variances: Floats, group: Ints
) -> Evidence:
    share, known = variances[group] / spreads**2, informed.clip(1e-9)
    expected = spreads**2 * (1 - informed) / known + variances[group]
    return Evidence(
        np.bincount(group, (share * spreads * means) ** 2, len(variances)).astype(float),
        np.bincount(group, share * informed, len(variances)).astype(float),
        _excess(spreads * means / known, expected, STEP_SPREADS),
    )


def _excess(miss: Floats, variance: Floats, spreads: float) -> Floats:
    """The variance to add, so that a miss is no more than so many spreads."""
    return ((miss / spreads) ** 2 - variance).clip(0)


def _tuned(prior: Floats, *parts: Evidence) -> Floats:
    squares = np.concatenate([part.squares for part in parts]) + PRIOR_WEIGHT * prior
    counts = np.concatenate([part.counts for part in parts]) + PRIOR_WEIGHT
    return (squares / counts).clip(LEAST_VARIANCE)
