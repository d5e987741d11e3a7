"""One area's regression, seen through its days and its monthly totals alike.

Supply is modelled as asinh(kWh / knee): like a logarithm, but defined at and below zero. The prior
spreads and the noise are tuned by MacKay's evidence updates. Days and months far from the rest
count less, and a drift step may grow far past its prior, so a lasting change is followed.
"""

from dataclasses import dataclass

import numpy as np

from taiqu.core.arrays import Floats, Ints, Mask
from taiqu.jobs.supply.auto.design import DAY_TYPE, DRIFT, LEVEL, TREND, SupplyDesign
from taiqu.jobs.supply.auto.noise import DayNoise, carried, mean_share
from taiqu.jobs.supply.history import WINDOW_MONTHS, SupplyHistory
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
class SupplyPrior:
    mean: Floats  # Of the leading terms; zero for the rest.
    variances: Floats  # Of each group of terms.
    noise: Floats  # The variance of each kind.


@dataclass(frozen=True, eq=False)
class Observations:
    """An area's figures in the window, as asinh(kWh a day / knee) less their median."""

    design: SupplyDesign
    knee_kwh: float
    centre: float
    most: float  # The bound on estimates, before centring.
    days: Ints
    day_values: Floats
    months: Ints  # Those with a mean: of their unknown days, by their total, or of older days.
    month_values: Floats
    month_days: Ints  # The days of those means, end to end.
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
class AreaFit:
    coefficients: Floats
    spreads: Floats  # The prior's, which are `posterior`'s units.
    posterior: Posterior
    values: Floats  # Each day's, with the lasting noise of the known days near it.
    variances: Floats  # As in `SupplyPrior`, tuned.
    noise: Floats


def observe(
    history: SupplyHistory, design: SupplyDesign, single_days: int | None = None
) -> Observations | None:
    """None without any supply in the window. Zeros before the first supply are left out.

    Known days older than the last `single_days` are seen only in means: of about a week for
    a year before those, and then of a month.
    """
    timeline, unknown = history.timeline, history.unknown_days.astype(int)
    day_kwh, known_kwh, month = history.day_kwh, history.known_kwh, timeline.month
    rest_kwh = (history.month_kwh - known_kwh) / unknown.clip(1)
    conflict = (rest_kwh < 0) & (known_kwh > 0) & (history.month_kwh >= 0)
    useful = ~np.isnan(rest_kwh) & (unknown >= LEAST_UNKNOWN_DAYS) & ~conflict
    useful[: timeline.origin - WINDOW_MONTHS] = False
    spread_kwh = np.where(np.isnan(day_kwh), np.where(useful, rest_kwh, np.nan)[month], day_kwh)
    spread_kwh[: timeline.window.start] = np.nan
    if not (supplied := np.abs(spread_kwh) > 0).any():
        return None
    spread_kwh[: supplied.argmax()] = np.nan
    in_mean = ~np.isnan(spread_kwh)
    days = np.flatnonzero(in_mean & ~np.isnan(day_kwh))
    if single_days and len(days) > single_days:
        days = days[month[days] >= month[days[-single_days]]]
    in_mean[days] = False
    # A month has a mean for each quarter of its older days, and then one for its unknown days.
    rest = np.flatnonzero(in_mean)
    quarter = np.minimum((rest - timeline.edges[month[rest]]) * 2 // 15, 3)
    if len(days):
        quarter[month[rest] < month[days[0]] - 12] = 0
    block = 5 * month[rest] + np.where(np.isnan(day_kwh[rest]), 4, quarter)
    month_days = rest[np.argsort(block, kind="stable")]
    counts = np.bincount(block)
    months, counts = np.flatnonzero(counts) // 5, counts[counts > 0]
    starts = np.cumsum(counts) - counts
    means_kwh = np.add.reduceat(spread_kwh[month_days], starts) / counts
    knee_kwh = KNEE_SHARE * float(np.median(np.abs(spread_kwh[supplied])))
    day_values = np.arcsinh(day_kwh[days] / knee_kwh)
    month_values = np.arcsinh(means_kwh / knee_kwh)
    centre = float(np.median(np.r_[day_values, month_values]))
    most = float(np.arcsinh(MOST_TIMES_PEAK * np.abs(spread_kwh[supplied]).max() / knee_kwh))
    month_terms, partial = design.monthly[months], counts < np.diff(timeline.edges)[months]
    its_days, sizes = month_days[np.repeat(partial, counts)], counts[partial]
    sums = np.add.reduceat(design.terms[its_days], np.cumsum(sizes) - sizes)
    month_terms[partial] = sums / sizes[:, None]
    return Observations(
        design, knee_kwh, centre, most, days, day_values - centre,
        months, month_values - centre, month_days, counts, month_terms,
    )  # fmt: skip


def total_variance(noise: Floats, days: Floats | Ints) -> Floats:
    """The noise of a monthly figure that is the mean of so many days."""
    return noise[OWN] / days + noise[LASTING] * mean_share(days.astype(float)) + noise[TOTAL]


@dataclass(frozen=True, eq=False)
class VarianceUpdate:
    """One round's sufficient statistics for some of the variances."""

    squares: Floats  # For each variance, a sum of squares,
    counts: Floats  # and how many values that stands for.
    excess: Floats  # The variance to add to each day, month or term that lies far out.


def fit_area(seen: Observations, prior: SupplyPrior, rounds: int = ROUNDS) -> AreaFit:
    terms, group, days = seen.design.terms, seen.design.group, seen.days
    mean = np.pad(prior.mean, (0, len(group) - len(prior.mean)))
    day_terms, month_values = terms[days], seen.month_values
    day_rows = np.asfortranarray(np.column_stack([day_terms, seen.day_values - day_terms @ mean]))
    steps, variances, noise = _supported_steps(seen, day_terms), prior.variances, prior.noise
    nothing: list[Floats] = [np.zeros(len(of)) for of in (days, seen.months, group)]
    excess_days, excess_months, excess_steps = nothing
    for turn in range(rounds):
        spreads = np.sqrt(variances[group] + excess_steps)
        month_variance = total_variance(noise, seen.month_counts) + excess_months
        rows = np.column_stack([seen.month_terms, month_values - seen.month_terms @ mean])
        rows /= np.sqrt(month_variance)[:, None]
        if len(days):
            day_noise = DayNoise(days, noise[LASTING], noise[OWN] + excess_days)
            rows = np.vstack([rows, day_noise.whiten(day_rows)])
        rows[:, :-1] *= spreads
        posterior = Posterior.given(rows[:, :-1], rows[:, -1])
        coefficients, reduction = mean + spreads * posterior.mean, posterior.variance_reduction
        values = terms @ coefficients

        leverage = posterior.variance(rows[: len(seen.months), :-1])
        errors = month_values - seen.month_terms @ coefficients
        of_months = _month_update(errors, leverage, month_variance, noise[TOTAL], excess_months)
        # A total is a mean of kWh, which lies above the mean of their logarithms.
        totals = np.arcsinh(seen.month_mean(seen.kwh(values)) / seen.knee_kwh) - seen.centre
        month_values = seen.month_values - totals + seen.month_mean(values)

        of_days = VarianceUpdate(np.zeros(2), np.zeros(2), excess_days)
        if len(days):
            scores = np.zeros(len(terms))
            scores[days] = day_noise.solve(seen.day_values - values[days])
            lasting = noise[LASTING] * carried(scores)
            values += lasting
            free_share = max(1 - (reduction.sum() - leverage.sum()) / len(days), 0)
            of_days = _day_update(
                scores[days], lasting[days], day_noise.precision(), noise, excess_days, free_share
            )

        of_terms = _term_update(posterior.mean, reduction, spreads, variances, group)
        variances = _tuned(prior.variances, of_terms).clip(max=_most_variances(seen, prior))
        variances[LEVEL] = prior.variances[LEVEL]
        noise = _tuned(prior.noise, of_days, of_months)
        if turn:  # At first the noise is only the prior's, so all may look like outliers.
            excess_days, excess_months = of_days.excess, of_months.excess
            excess_steps = steps * of_terms.excess
    return AreaFit(coefficients, spreads, posterior, values, variances, noise)


def _most_variances(seen: Observations, prior: SupplyPrior) -> Floats:
    """Smooth terms would carry a new area's first weeks of growth far into the future.

    So they are held near their prior until the record nears a year, and the drift takes the rest.
    """
    most = prior.variances * (1 + 100 * (seen.covered_days / 365) ** 4)
    most[[DAY_TYPE, DRIFT]], most[TREND] = np.inf, MOST_TREND_SPREAD**2
    return most


def _supported_steps(seen: Observations, day_terms: Floats) -> Mask:
    """The drift steps that enough figures follow to tell a new level from an outlier."""
    terms = seen.design.terms
    done = terms[0] + 0.9 * (terms[-1] - terms[0])
    evidence = (day_terms >= done).sum(axis=0) / STEP_EVIDENCE_DAYS
    months = (seen.month_counts / LEAST_UNKNOWN_DAYS).clip(max=1) @ (seen.month_terms >= done)
    evidence += months / STEP_EVIDENCE_MONTHS
    return (seen.design.group == DRIFT) & (evidence >= 1)


def _month_update(
    errors: Floats, leverage: Floats, variance: Floats, own_variance: float, excess: Floats
) -> VarianceUpdate:
    free, share = (1 - leverage).clip(1e-9), own_variance / variance
    return VarianceUpdate(
        np.square(share * errors).sum(keepdims=True),
        (share * free).sum(keepdims=True),
        _excess(errors / free, variance / free - excess, OUTLIER_SPREADS),
    )


def _day_update(
    scores: Floats,
    lasting: Floats,
    precision: Floats,
    noise: Floats,
    excess: Floats,
    free_share: float,
) -> VarianceUpdate:
    """`scores / precision` is each day's error when it is left out."""
    squares = np.square(noise[OWN] * scores).sum(), noise[LASTING] * scores @ lasting
    counts = noise[OWN] * precision.sum(), len(scores) - (noise[OWN] + excess) @ precision
    excess = _excess(scores / precision, 1 / precision - excess, OUTLIER_SPREADS)
    return VarianceUpdate(np.array(squares), free_share * np.array(counts), excess)


def _term_update(
    means: Floats, reduction: Floats, spreads: Floats, variances: Floats, group: Ints
) -> VarianceUpdate:
    share, known = variances[group] / spreads**2, reduction.clip(1e-9)
    expected = spreads**2 * (1 - reduction) / known + variances[group]
    return VarianceUpdate(
        np.bincount(group, (share * spreads * means) ** 2, len(variances)).astype(float),
        np.bincount(group, share * reduction, len(variances)).astype(float),
        _excess(spreads * means / known, expected, STEP_SPREADS),
    )


def _excess(error: Floats, variance: Floats, spreads: float) -> Floats:
    """The variance to add, so that an error is no more than so many spreads."""
    return ((error / spreads) ** 2 - variance).clip(0)


def _tuned(prior: Floats, *parts: VarianceUpdate) -> Floats:
    squares = np.concatenate([part.squares for part in parts]) + PRIOR_WEIGHT * prior
    counts = np.concatenate([part.counts for part in parts]) + PRIOR_WEIGHT
    return (squares / counts).clip(LEAST_VARIANCE)
