"""An area's daily loss as technical loss, faults and noise, and how well that fits.

This is a linear mixed model with Student noise. docs/diagnosis.md has the equations.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import cache, cached_property
from typing import Any

import numpy as np
from scipy.linalg.lapack import dpotrf, dtrtri

from taiqu.core.arrays import Floats, Mask, ratio
from taiqu.jobs.loss.diagnosis.inference import priors
from taiqu.jobs.loss.diagnosis.inference.daily import DailyBalance
from taiqu.jobs.loss.diagnosis.inference.hourly import TINY

FINEST_SHARE = 1e-4  # No balance is taken for more exact than this share of its supply.
DRIFT_MEMORY, LOAD_MEMORY = 0.9, 0.6  # Autocorrelations from one day to the next.
MOST_ITERATIONS, TOLERANCE = 12, 0.25  # The tolerance is in log likelihood.
MARGINAL_FACTOR = 1.5  # It would be 2 if all technical loss grew with the square of the load.
JITTER = 1e-11  # Covers the rounding where the terms' prior variance dwarfs the noise.
SUPPORT = np.linspace(0, 1, 25)
SCORES = np.linspace(-5, 5, 21)  # Where a coefficient's likelihood is integrated.


@dataclass(frozen=True, eq=False)
class Fault:
    """A hypothesis: on `days`, the loss is higher by a coefficient times `shape`."""

    cause: str
    row: int | None  # The customer, if it concerns one.
    days: Mask
    shape: Floats  # [day], 0 on other days.
    # A normal distribution near the coefficient's prior, which stands in for it during the fit.
    mean: float
    sd: float
    support: Floats  # A grid over the coefficient's range.
    # The prior density of this fault with this coefficient, over the probability of no fault,
    # times the likelihood ratio of all evidence other than the daily loss.
    log_density: Callable[[Floats], Floats]
    variation_kwh: float = 0  # How much it probably varies from day to day, beyond its shape.
    variation_log_sd: float = 2.5  # Of the logarithm of that variance.
    curve: int | None = None  # The row of the hourly loads that it follows.
    zero_days: Mask | None = None  # Of a stopped meter, if its customer was away on some.

    @property
    def unseen(self) -> bool:
        """Whether no meter shows its size from day to day."""
        return self.cause in ("unmetered_load", "meter_stopped")

    def is_on(self, days: Mask) -> bool:
        """Whether these are its days, give or take two."""
        return bool(np.count_nonzero(self.days != days) <= 2)


@dataclass(frozen=True, eq=False)
class Proposal:
    fault: Fault
    log_odds: float  # Roughly, against no further fault.
    position: int = 0  # Of its days among a scan's sets.


@dataclass(frozen=True, eq=False)
class Variances:
    shared: Floats  # Of the white noise, and then of each of the model's kernels.
    day_factors: Floats  # Times the white noise. An odd day has a large one.
    own: dict[Fault, float] = field(default_factory=dict)


@dataclass(frozen=True, eq=False)
class Fit:
    faults: Sequence[Fault]
    variances: Variances
    precision: Floats  # [day, day]: the inverse of the loss's whole covariance.
    weighted: Floats  # The precision times the loss less its prior mean.
    squares: float  # The weighted sum of squared residuals.
    log_likelihood: float  # Times the priors of the variances.
    coefficients: Floats  # Of the technical terms, and then of the faults.
    errors: Floats

    @property
    def freedom(self) -> int:
        return max(len(self.weighted) - len(self.coefficients) + 2, 2)

    @cached_property
    def evidence(self) -> float:
        """The log posterior of these faults, up to a constant that is the same for the area."""
        return self.log_likelihood + sum(self.posterior(fault)[0] for fault in self.faults)

    def posterior(self, fault: Fault) -> tuple[float, float, float]:
        """With the fault's true prior in place of the normal one: the log of the factor on the
        likelihood, and the coefficient's mean and standard deviation."""
        position = self.faults.index(fault) - len(self.faults)
        mean, sd = self.coefficients[position], self.errors[position]
        near = (mean + sd * SCORES).clip(fault.support[0], fault.support[-1])
        grid = np.sort(np.concatenate([near, fault.support]))
        logs = (((grid - fault.mean) / fault.sd) ** 2 - ((grid - mean) / sd) ** 2) / 2
        logs += fault.log_density(grid) + np.log(fault.sd / sd)
        # A step of the grid counts for no more than the likelihood's width.
        steps = np.zeros(len(grid) + 1)
        steps[1:-1] = np.minimum(grid[1:] - grid[:-1], sd)
        weights = np.exp(logs - logs.max()) * (steps[1:] + steps[:-1] + TINY * sd) / 2
        total = weights.sum()
        mean = grid @ weights / total
        return logs.max() + np.log(total), mean, np.sqrt((grid - mean) ** 2 @ weights / total)

    def has_unseen_on(self, days: Mask) -> bool:
        return any(fault.unseen and fault.is_on(days) for fault in self.faults)

    def gain(self, explained: Floats) -> Floats:
        """The log likelihood gained by explaining so much of `squares`, at any scale of noise."""
        return -0.5 * self.freedom * np.log(np.maximum(1 - explained / self.squares, TINY))

    @property
    def rescaled_gain(self) -> float:
        """The log likelihood gained by scaling all variances to fit."""
        excess = self.squares / self.freedom
        return self.freedom * (excess - 1 - np.log(excess)) / 2

    @cached_property
    def residual_kwh(self) -> Floats:
        """Each day's loss less what the other days predict for it."""
        return self.weighted / np.diag(self.precision)


def log_sum(logs: Floats, axis: int | None = None) -> Any:
    """The logarithm of a sum, from those of its terms. Far faster than SciPy's on so few."""
    top = logs.max(axis=axis, keepdims=True, initial=-1 / TINY)
    return np.log(np.exp(logs - top).sum(axis=axis) + TINY) + top.squeeze(axis)


@cache
def support_of(cause: str) -> Floats:
    """A grid over the range of a cause's coefficient, even in the log of the correction factor."""
    low, high = priors.COEFFICIENT_RANGE[cause]
    if low < -1:
        return low + (high - low) * SUPPORT
    return (1 + low) * ((1 + high) / (1 + low)) ** SUPPORT - 1


@cache
def autocorrelation(count: int, memory: float) -> Floats:
    """[day, day]: the correlation of a first-order autoregressive series."""
    return memory ** np.abs(np.subtract.outer(np.arange(count), np.arange(count)))


@cache
def _timing_kernel(count: int) -> Floats:
    """A reading that is taken late moves energy from one day to the day before."""
    return np.eye(count) - (np.eye(count, k=1) + np.eye(count, k=-1)) / 2


class LossModel:
    """`guides` are series from curves, in kWh, that the technical loss may follow."""

    def __init__(self, balance: DailyBalance, guides: Sequence[Floats] = ()) -> None:
        self.balance, count = balance, len(balance)
        self.supply_kwh = supply_kwh = float(balance.supply_kwh.mean())
        self.marginal_rate = MARGINAL_FACTOR * balance.technical_rate  # Line loss on a further kWh.
        gross_kwh = balance.sold_kwh + 2 * balance.fed_in_kwh
        self.load = load = gross_kwh / (gross_kwh.mean() + TINY)
        self._terms = self._technical_terms(guides)
        self._white = 0.5 + 0.5 * load**2

        # Each customer adds line loss of its own, by its place on the feeder.
        kwh = balance.gross_kwh
        effects = np.vstack([kwh * load, 2 * kwh**2 / (gross_kwh.mean() + TINY)])
        self._position = effects.T @ effects
        self._kernels = np.array(
            [_timing_kernel(count), autocorrelation(count, DRIFT_MEMORY), self._position]
        )
        shares = np.array([priors.WHITE_SHARE, priors.TIMING_SHARE, priors.DRIFT_SHARE])
        position_sd = priors.POSITION_SD * balance.technical_rate
        self._medians = np.append(shares * supply_kwh, position_sd) ** 2
        self._log_sds = np.array([priors.NOISE_LOG_SD] * 3 + [priors.POSITION_LOG_SD])

        # Noise of known size: rounding, and the errors of estimates.
        self._known = np.eye(count) * (FINEST_SHARE * supply_kwh) ** 2
        self._known += balance.resolution_kwh**2 / 6 * _timing_kernel(count)
        if len(doubted := np.flatnonzero(balance.error_kwh.any(axis=1))):
            error_kwh = balance.error_kwh[doubted]
            lasting_kwh = error_kwh * balance.silent[doubted]
            self._known += np.diag(np.square(error_kwh).sum(axis=0))
            self._known += lasting_kwh.T @ lasting_kwh * self._kernels[1]

    def _technical_terms(self, guides: Sequence[Floats]) -> Floats:
        """[term, day], scaled so that each coefficient has a standard normal prior."""
        balance, deviation = self.balance, self.load - 1
        # An error of the head meter that is older than the data shows in the lowest rates.
        rate = np.sort(np.abs(balance.loss_kwh / balance.supply_kwh))[len(balance) // 10]
        line_rate = max(
            rate * (rate < priors.MOST_TECHNICAL_RATE), balance.technical_rate, priors.USUAL_RATE
        )
        line_kwh, sold_kwh = line_rate * self.supply_kwh, balance.sold_kwh
        terms = [np.full(len(balance), self.supply_kwh * (1 + 10 * rate))]
        terms += [2 * line_kwh * deviation, 1.5 * line_kwh * deviation**2]
        terms.append(rate * (sold_kwh - sold_kwh.mean()))
        if (fed_in_kwh := balance.fed_in_kwh).any():
            terms += [2 * line_rate * fed_in_kwh, 2 * line_rate * fed_in_kwh**2 / self.supply_kwh]
        return np.array([*terms, *(guide - guide.mean() for guide in guides)])

    @cached_property
    def load_kernel(self) -> Floats:
        """[day, day]: how a load that no meter shows may vary, as the area's customers do."""
        balance, count = self.balance, len(self.balance)
        mean_kwh = balance.gross_kwh.mean(axis=1, keepdims=True)
        patterns = (ratio(balance.gross_kwh, mean_kwh, 1) - 1).clip(max=2) * mean_kwh**0.25
        alike = patterns.T @ patterns
        sunshine = (
            ratio(balance.fed_in_kwh, balance.fed_in_kwh.mean(keepdims=True), 1).clip(0, 3) - 1
        )
        weekday = balance.dates.astype(np.int64) % 7
        return (
            0.4 * autocorrelation(count, LOAD_MEMORY)
            + 0.1 * np.equal.outer(weekday, weekday)
            + 0.4 * count * alike / (np.trace(alike) + TINY)
            + np.outer(self.load - 1, self.load - 1) / (4 * self.load.var() + 0.1)
            + np.outer(sunshine, sunshine)
        )

    def first_fit(self) -> Fit:
        """With no fault, and variances that are guessed from the loss's steps from day to day."""
        steps, load_steps = np.diff(self.balance.loss_kwh), np.diff(self.load)
        steps = steps - load_steps * (load_steps @ steps) / (load_steps @ load_steps + TINY)
        # The lower quartile of a normal variable's steps is 1 / 2.2 of its standard deviation.
        variance = (2.2 * np.sort(np.abs(steps))[len(steps) // 4]) ** 2 + self._known[0, 0] / 10
        kwh = self.balance.gross_kwh
        own = np.square(np.diff(kwh) - np.outer(kwh.mean(axis=1), load_steps)).sum() / len(steps)
        position = min(self._medians[-1], 1.5 * variance / (own + TINY))
        shared = np.array([variance / 3, variance / 20, variance / 20, position])
        return self.fit((), Variances(shared, np.ones(len(self.balance))), iterations=0)

    def fit(
        self, faults: Sequence[Fault], start: Variances, iterations: int = MOST_ITERATIONS
    ) -> Fit:
        """The most probable variances beside these faults, by MacKay's fixed-point iteration."""
        varying = [fault for fault in faults if fault.variation_kwh]
        kernels, medians, log_sds = self._kernels, self._medians, self._log_sds
        variances, factors = start.shared.copy(), start.day_factors
        if iterations:  # A variance that has vanished would never grow again.
            variances[1:3] = np.maximum(variances[1:3], variances[0] / 20)
        if varying:
            own_kernels = [self.load_kernel * np.outer(f.days, f.days) for f in varying]
            kernels = np.concatenate([kernels, own_kernels])
            medians = np.append(medians, [f.variation_kwh**2 for f in varying])
            log_sds = np.append(log_sds, [f.variation_log_sd for f in varying])
            own = [start.own.get(f, f.variation_kwh**2) for f in varying]
            variances = np.append(variances, own)
        terms = np.vstack([self._terms, *(fault.sd * fault.shape for fault in faults)])
        loss_kwh = self.balance.loss_kwh - sum(fault.mean * fault.shape for fault in faults)
        count, freedom, stiffness = len(loss_kwh), priors.DAY_FREEDOM, 2 / log_sds**2
        flat, before = kernels.reshape(len(kernels), -1), -np.inf
        fixed, diagonal = (self._known + terms.T @ terms).ravel(), slice(None, None, count + 1)
        fixed[diagonal] *= 1 + JITTER
        squares, used = np.empty((2, len(variances)))

        for remaining in range(iterations, -1, -1):
            white, scales = variances[0] * self._white * factors, variances[1:]
            covariance = scales @ flat + fixed
            covariance[diagonal] += white
            root = _inverse_root(covariance.reshape(count, count))
            precision, weighted = root @ root.T, root @ (loss_kwh @ root)
            offsets = np.log(variances / medians)
            penalties = freedom * (np.log(factors) + 1 / factors - 1) - 2 * np.log(root.diagonal())
            log_likelihood = (
                -(loss_kwh @ weighted + stiffness @ offsets**2 / 2 + penalties.sum()) / 2
            )
            # For each variance: the squares that it bears, and its effective degrees of freedom.
            day_squares, day_freedom = white * weighted**2, white * precision.diagonal()
            used[0], used[1:] = (
                day_freedom.sum(),
                np.maximum(scales * (flat @ precision.ravel()), 0),
            )
            if not remaining or abs(log_likelihood - before) < TOLERANCE:
                break
            before = log_likelihood
            squares[0], squares[1:] = day_squares.sum(), scales * (kernels @ weighted @ weighted)
            # At the optimum the two are equal, but for the prior's pull to the median.
            up, down = (
                stiffness * np.maximum(1 - offsets, 1),
                stiffness * np.maximum(1 + offsets, 1),
            )
            steps = (squares + up) / (used + down)
            variances = variances * steps
            factors = (freedom + factors * day_squares / steps[0]) / (freedom + day_freedom)

        whitened = terms @ root
        coefficients = whitened @ (loss_kwh @ root)
        errors = np.sqrt(np.maximum(1 - np.vecdot(whitened, whitened), TINY))
        for position, fault in enumerate(faults, len(self._terms)):
            coefficients[position] = fault.mean + fault.sd * coefficients[position]
            errors[position] *= fault.sd
        shared = len(self._medians)
        own_variances = dict(zip(varying, variances[shared:], strict=True))
        log_likelihood -= np.log1p(used / stiffness).sum() / 2  # The cost of fitting the variances.
        return Fit(
            faults,
            Variances(variances[:shared], factors, own_variances),
            precision,
            weighted,
            max(float(loss_kwh @ weighted), 1.0),
            float(log_likelihood),
            coefficients,
            errors,
        )

    def without(self, fit: Fit, faults: Sequence[Fault]) -> Fit:
        """The same noise, with these faults left out."""
        return self.fit([f for f in fit.faults if f not in faults], fit.variances, iterations=0)

    def faults_kwh(self, fit: Fit, faults: Sequence[Fault]) -> Floats:
        """[day]: what these of the fit's faults add to the loss."""
        return sum((self.effect(fit, fault)[0] for fault in faults), np.zeros(len(self.balance)))

    def rate_left(self, fit: Fit) -> float:
        """The loss rate without the fit's faults."""
        faults_kwh = sum(fit.posterior(fault)[1] * fault.shape.sum() for fault in fit.faults)
        return float((self.balance.loss_kwh.sum() - faults_kwh) / self.balance.supply_kwh.sum())

    def technical_kwh(self, fit: Fit) -> Floats:
        fitted = fit.coefficients[: len(self._terms)] @ self._terms
        return fitted + fit.variances.shared[-1] * self._position @ fit.weighted

    def effect(self, fit: Fit, fault: Fault) -> tuple[Floats, float]:
        """What a fault adds to each day's loss, and the standard error of the sum, in kWh."""
        if not fault.unseen:
            _, coefficient, sd = fit.posterior(fault)
            return coefficient * fault.shape, sd * abs(fault.shape.sum())
        position = fit.faults.index(fault) - len(fit.faults)
        own = fit.variances.own[fault] * self.load_kernel * np.outer(fault.days, fault.days)
        with_sum = own.sum(axis=1) + fault.sd**2 * fault.shape * fault.shape.sum()
        variance = with_sum.sum() - with_sum @ fit.precision @ with_sum
        kwh = fit.coefficients[position] * fault.shape + own @ fit.weighted
        if fault.cause == "unmetered_load":  # Odd days among its own are its peaks.
            odd = (fit.variances.day_factors - 1).clip(0) * fault.days
            kwh += fit.variances.shared[0] * self._white * odd * fit.weighted
        return kwh, float(np.sqrt(max(variance, 0)))


def _inverse_root(matrix: Floats) -> Floats:
    """R such that R Rᵀ is the inverse, which overwrites the matrix."""
    factor, failed = dpotrf(matrix.T, overwrite_a=True)
    if failed:
        raise np.linalg.LinAlgError("The covariance of the loss is not positive definite")
    return dtrtri(factor, overwrite_c=True)[0]
