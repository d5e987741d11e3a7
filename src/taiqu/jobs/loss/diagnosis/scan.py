"""Propose faults: score every meter on many sets of days, at one fixed covariance of the loss."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np

from taiqu.core.arrays import Floats
from taiqu.jobs.loss.diagnosis import priors
from taiqu.jobs.loss.diagnosis.daysets import DaySets
from taiqu.jobs.loss.diagnosis.hourly import DILUTION, TINY, HourlySlopes, log_agreement
from taiqu.jobs.loss.diagnosis.model import Fault, Fit, LossModel
from taiqu.jobs.loss.diagnosis.records import FaultPrior, log_interval
from taiqu.jobs.loss.diagnosis.usage import Usage, log_match

METER_CAUSES = ("meter_under", "meter_over", "wrong_area")
CUSTOMERS, HEAD = slice(-1), slice(-1, None)  # Of the rows.
SUPPORT = np.linspace(0, 1, 25)
FAR_END_LEFT = 0.5  # The most of a customer's own line loss that the hourly fit may miss.
LOOKALIKE_VARIATION = 0.5  # Of a lookalike's own, beside that which it shares with the customer.
# A fault does not follow its meter exactly, since line loss grows with the load that it hides.
METER_VARIATION, HEAD_VARIATION = 0.015, 0.005


@dataclass(frozen=True, eq=False)
class Proposal:
    fault: Fault
    log_odds: float  # Roughly, against no further fault.
    position: int = 0  # Of its days among the scan's sets.


def log_sum(logs: Floats | Sequence[float], axis: int | None = None) -> Any:
    """The logarithm of a sum, from those of its terms. Ten times as fast as SciPy's on so few."""
    top = np.max(logs, axis=axis, keepdims=True, initial=-1 / TINY)
    return np.log(np.exp(logs - top).sum(axis=axis) + TINY) + top.squeeze(axis)


class Scan:
    """Rows are the customers, and last their sum, which a faulty head meter misreads."""

    def __init__(
        self,
        model: LossModel,
        fit: Fit,
        sets: DaySets,
        usage: Usage,
        prior: FaultPrior,
        hourly: HourlySlopes | None,
    ) -> None:
        self._model, self._fit, self._sets, self._prior, self._hourly = (
            model,
            fit,
            sets,
            prior,
            hourly,
        )
        balance, members = model.balance, sets.members
        head_kwh = balance.sold_kwh * (1 + model.technical_rate * model.load)
        self._shapes = shapes = np.vstack([balance.net_kwh * ~balance.silent, head_kwh])
        flat = np.vstack([shapes, np.ones(len(balance))])
        self._products, self._information = (
            (flat * fit.weighted) @ members.T,
            sets.information(flat, fit),
        )
        self._rate = model.rate_left(fit)
        self._shares = shapes @ members.T / balance.supply_kwh.sum()
        self._shift, self._shift_error = usage.shifts(members)
        self._unread = 2 * (balance.read @ members.T) <= balance.listed @ members.T
        self._log_counts = sets.log_counts

        # Each coefficient's estimate and precision, from the days and the hours together.
        left = np.maximum(fit.squares - self._products**2 / self._information, TINY * fit.squares)
        self._precision = self._information * fit.freedom / left + TINY
        self._estimate = self._products / self._information
        if hourly:
            value, customers = hourly.value[:-1], slice(len(self._shift))
            weight = 1 / (hourly.variance[:-1] + (DILUTION * value) ** 2)
            self._precision[customers] += weight
            pull = (value - self._estimate[customers]) * weight
            self._estimate[customers] += pull / self._precision[customers]

    def meters(self, count: int) -> tuple[list[Proposal], dict[tuple[str, int], float]]:
        """The likeliest faults of customers' meters, and the log odds of the next likeliest."""
        cells = np.s_[: len(self._shift)]
        scored = {cause: self._log_odds(cause, CUSTOMERS, cells) for cause in METER_CAUSES}
        summed = np.array([log_sum(odds, axis=1) for odds, _ in scored.values()])
        order = np.argsort(-summed, axis=None, kind="stable")[: 6 * count]
        proposals, others = [], {}
        for kind, row in zip(*np.divmod(order, summed.shape[1]), strict=True):
            cause = METER_CAUSES[kind]
            if len(proposals) < count and summed[kind, row] > summed.max() - 12 > -100:
                proposals.append(self._proposal(cause, int(row), *(a[row] for a in scored[cause])))
            else:
                others[cause, int(row)] = float(summed[kind, row])
        return proposals, others

    def head(self) -> Proposal:
        row = len(self._shift)
        odds, coefficients = self._log_odds("head_ratio", HEAD, np.s_[row : row + 1])
        return self._proposal("head_ratio", row, odds[0].clip(-1e3), coefficients[0])

    def _log_odds(self, cause: str, rows: slice, cells: slice) -> tuple[Floats, Floats]:
        """[row, set]: a fault's log odds by Laplace's approximation, and its coefficient."""
        low, high = priors.COEFFICIENT_RANGE[cause]
        estimate, precision = self._estimate[cells], self._precision[cells]
        if cause in ("meter_under", "meter_over"):  # The meter's own shift is a further estimate.
            share = np.exp(-self._shift.clip(-4, 4))
            weight = 1 / (share * self._shift_error) ** 2
            precision = precision + weight
            estimate = estimate + (share - 1 - estimate) * weight / precision
        coefficient = estimate.clip(low, high)
        explained = coefficient * (
            2 * self._products[cells] - coefficient * self._information[cells]
        )
        odds = self._fit.gain(explained) + self._log_density(cause, cells, 0, coefficient)
        odds += np.log(np.minimum(np.sqrt(2 * np.pi / precision), min(high - low, 1)))
        odds += self._log_priors(cause, rows)
        if cause != "head_ratio":
            odds[self._unread | (self._shares[cells] == 0)] = -np.inf
        # A meter has one fault at a time, though a slow meter's error can grow.
        for fault in self._fit.faults:
            for row in {fault.row, fault.curve} & set(range(len(self._shapes))[rows]):
                overlap = self._sets.members @ fault.days
                again = fault.cause in (cause, "far_end") and cause == "meter_under"
                odds[
                    row - (rows.start or 0) % len(self._shapes),
                    overlap > again * (fault.days.sum() - 4),
                ] = -np.inf
        return odds, coefficient

    def _log_priors(self, cause: str, rows: slice) -> Floats:
        sets, prior = self._sets, self._prior
        shares = prior.shares[rows] * priors.INCIDENCE[cause].intermittent
        shares = shares + prior.starts[rows].sum(axis=1) * (cause == "meter_under")
        scattered = np.log(shares)[:, None] - self._log_counts
        scattered[prior.earliest[rows] > 0] = -np.inf
        return np.hstack([prior.log_odds(cause, rows, sets.first, sets.end), scattered])

    def _log_density(self, cause: str, cells: Any, log_prior: float, coefficient: Floats) -> Floats:
        density = log_prior + priors.log_coefficient(cause, coefficient)
        if cause in ("meter_under", "meter_over"):
            shift, error = self._shift[cells], self._shift_error[cells]
            density += log_match(shift, error, coefficient)
            # With no sound days to compare, a small error cannot be told from line loss.
            density -= (error > 1) * (priors.LEAST_OLDER_ERROR / np.log1p(coefficient)) ** 2
        return density + self._log_context(cells, coefficient, curves=cause != "head_ratio")

    def _log_context(self, cells: Any, coefficient: Floats, curves: bool = True) -> Floats:
        """The evidence of the curves, and of the loss rate that would be left."""
        added = coefficient * self._shares[cells]
        level = priors.log_technical_rate(self._rate - added) - priors.log_technical_rate(
            self._rate
        )
        # An unmetered load would explain a high rate just as well, so that earns a fault nothing.
        level = np.where(added > 0, np.minimum(level, 0), level)
        if curves and (hourly := self._hourly):
            level += log_agreement(hourly.value[cells], hourly.variance[cells], coefficient)
        return level

    def _proposal(self, cause: str, row: int, odds: Floats, coefficients: Floats) -> Proposal:
        """The fault on its likeliest days. Its prior takes in the other days that fit as well."""
        position, total = int(odds.argmax()), log_sum(odds)
        days, coefficient = self._sets.members[position] > 0, float(coefficients[position])
        log_prior = (
            self._log_priors(cause, slice(row, row + 1))[0, position] + total - odds[position]
        )
        low, high = priors.COEFFICIENT_RANGE[cause]
        shape = self._shapes[row] * days
        is_head = cause == "head_ratio"
        fault = Fault(
            cause,
            None if is_head else row,
            days if is_head else days & self._model.balance.listed[row],
            shape,
            mean=coefficient,
            sd=min(0.3 * abs(coefficient) + 0.1, (high - low) / 3),
            support=(1 + low) * ((1 + high) / (1 + low)) ** SUPPORT - 1
            if low > -1
            else low + (high - low) * SUPPORT,
            log_density=partial(self._log_density, cause, (row, position), log_prior),
            variation_kwh=(HEAD_VARIATION if is_head else METER_VARIATION)
            * abs(coefficient)
            * np.abs(shape[days]).mean(),
            variation_log_sd=1.2,
            curve=row,
        )
        return Proposal(fault, total, position)

    def unmetered(self) -> Proposal:
        """A load or generator past all meters, on its likeliest days."""
        estimate, error, supply_kwh = (
            self._estimate[-1],
            self._precision[-1] ** -0.5,
            self._model.supply_kwh,
        )
        log_priors = self._unmetered_log_priors()
        odds = self._fit.gain(estimate * self._products[-1]) + log_priors
        odds += priors.log_unmetered(estimate / supply_kwh) + np.log(2.5 * error / supply_kwh).clip(
            max=0
        )
        odds[0] = -np.inf  # On all days it is part of the drift.
        position = int(odds.argmax())
        others = min(log_sum(odds) - odds[position], 2)
        days, size_kwh = (
            self._sets.members[position] > 0,
            max(abs(estimate[position]), error[position]),
        )
        fault = unmetered_fault(self._model, days, size_kwh, log_priors[position] + others)
        return Proposal(fault, odds[position] + others, position)

    def unsteady(self) -> Proposal:
        """An unmetered load on the days on which the loss's steps from day to day are largest."""
        model, fit, count = self._model, self._fit, len(self._fit.weighted)
        rest_kwh = model.balance.loss_kwh - sum(model.effect(fit, fault)[0] for fault in fit.faults)
        steps = np.diff(rest_kwh - model.technical_rate * model.supply_kwh * model.load**1.5)
        running = np.append(0, np.cumsum(np.append(steps[0], steps) ** 2 + TINY))
        first, end = np.triu_indices(count + 1, 3)
        first, end = first[first >= 3], end[first >= 3]
        length = end - first
        inside = (running[end] - running[first]) / length
        outside = ((running[-1] - inside * length) / (count - length)).clip(TINY, inside)
        gains = count * np.log(running[-1] / count) - length * np.log(inside)
        gains = (gains - (count - length) * np.log(outside)) / 2
        log_priors = log_interval(priors.INCIDENCE["unmetered_load"], first, end, count)
        # Steps are correlated and have heavy tails, so half of the gain counts.
        odds = np.where(inside > outside, gains / 2 + log_priors, -np.inf)
        best, day = odds.argmax(), np.arange(count)
        days = (day >= first[best]) & (day < end[best])
        fault = unmetered_fault(model, days, 2 * np.sqrt(inside[best]), log_priors[best])
        return Proposal(fault, odds[best] - 5)

    def unmetered_on(self, rival: Fault) -> Fault:
        """An unmetered load of another fault's days and size."""
        position = np.abs(self._sets.members - rival.days).sum(axis=1).argmin()
        size_kwh = np.abs((rival.mean or rival.sd / 2) * rival.shape[rival.days]).mean() + TINY
        return unmetered_fault(
            self._model, rival.days, size_kwh, self._unmetered_log_priors()[position]
        )

    def _unmetered_log_priors(self) -> Floats:
        sets, incidence = self._sets, priors.INCIDENCE["unmetered_load"]
        intervals = log_interval(incidence, sets.first, sets.end, sets.members.shape[1])
        log_priors = np.append(intervals, np.log(incidence.intermittent) - self._log_counts)
        for fault in self._fit.faults:  # An unseen load that is there already may change.
            log_priors += (
                fault.unseen * (sets.members @ ~fault.days == 0) * np.log(priors.CHANGE_FACTOR)
            )
        return log_priors

    def lookalikes(self, meter: Proposal, stops: list[Fault]) -> list[Fault]:
        """Loads that no meter shows, and that follow this customer's use but not exactly."""
        fault, supply_kwh = meter.fault, self._model.supply_kwh
        cells, kwh = (fault.row, meter.position), fault.shape[fault.days]
        solar = (kwh < 0).mean() > 0.2 and fault.mean > 0
        share = priors.SOLAR_LOOKALIKE_SHARE if solar else priors.LOOKALIKE_SHARE
        log_prior = self._unmetered_log_priors()[meter.position] + np.log(share)
        if any(f.unseen and same_days(f, fault) for f in self._fit.faults):
            log_prior = 0  # It takes no further load: the one that is there may be like this.
        log_share = np.log(self._prior.shares[fault.row])
        scale = np.copysign(np.abs(kwh).mean() + TINY, kwh.mean()) / supply_kwh

        def as_unmetered(coefficient: Floats) -> Floats:
            density = priors.log_unmetered(coefficient * scale) + np.log(abs(scale))
            return log_prior + log_share + density + self._log_context(cells, coefficient)

        def as_stopped(stop: Fault, coefficient: Floats) -> Floats:
            usual = scale * supply_kwh / stop.shape[stop.days].mean()
            density = stop.log_density((coefficient * usual).clip(0.01)) + np.log(abs(usual))
            return log_share + density + self._log_context(cells, coefficient)

        variation_kwh = (
            abs(fault.mean) * (kwh.std() + TINY) * (0.1 if solar else LOOKALIKE_VARIATION)
        )
        alike = replace(fault, variation_kwh=variation_kwh)
        faults = [replace(alike, cause="unmetered_load", row=None, log_density=as_unmetered)]
        for stop in stops:
            if same_days(stop, fault) and stop.cause == "meter_stopped" and scale * fault.mean > 0:
                days, shape = stop.days, self._shapes[fault.row] * stop.days
                faults.append(
                    replace(
                        alike,
                        cause=stop.cause,
                        row=stop.row,
                        days=days,
                        shape=shape,
                        log_density=partial(as_stopped, stop),
                    )
                )
        return faults

    def far_end(self) -> Proposal:
        """The sound customer whose load, or its square, brings the most line loss of its own."""
        fit, kwh, (low, high) = (
            self._fit,
            self._model.balance.gross_kwh,
            priors.COEFFICIENT_RANGE["far_end"],
        )
        # Squares are scaled to a slope of 1 at the loads that weigh most in them.
        squares = (
            kwh**2 * (np.square(kwh).sum(axis=1) / (2 * (kwh**2 * kwh).sum(axis=1) + TINY))[:, None]
        )
        shapes = np.array([kwh, squares])
        product, information = (
            shapes @ fit.weighted,
            (shapes @ fit.precision * shapes).sum(axis=2) + TINY,
        )
        coefficient, rows = (product / information).clip(low, high), np.arange(len(kwh))
        odds = fit.gain(coefficient * (2 * product - coefficient * information))
        odds += self._log_far_end(rows, coefficient) + np.log(
            np.minimum(np.sqrt(2 * np.pi / information), coefficient)
        )
        odds[:, [f.row for f in fit.faults if f.cause == "far_end" and f.row is not None]] = -np.inf
        kind, row = np.unravel_index(odds.argmax(), odds.shape)
        size, days = float(coefficient[kind, row]), np.ones(kwh.shape[1], bool)
        support, log_density = low * (high / low) ** SUPPORT, partial(self._log_far_end, row)
        fault = Fault(
            "far_end", int(row), days, shapes[kind, row], size, size / 2, support, log_density
        )
        return Proposal(fault, float(odds[kind, row]))

    def _log_far_end(self, rows: Any, coefficient: Floats) -> Floats:
        rate = (self._rate - coefficient * np.abs(self._shares[rows, 0])).clip(
            *priors.TECHNICAL_RATES
        )
        median = rate * (1 + priors.FAR_END_PER_SHARE * self._model.balance.peak_shares[rows])
        score = np.log(coefficient / median) / priors.FAR_END_LOG_SD
        density = -(score**2) / 2 - np.log(5 * priors.FAR_END_LOG_SD * coefficient)
        density -= 15 * np.log(4 * rate / coefficient).clip(0)  # The model's random effects cover the nearer ones.
        if hourly := self._hourly:
            value, variance = hourly.value[rows, 0], hourly.variance[rows, 0]
            density += log_agreement(
                value, variance, np.minimum(FAR_END_LEFT * coefficient, value.clip(0))
            )
        return density


def unmetered_fault(model: LossModel, days: Any, size_kwh: float, log_prior: float) -> Fault:
    """A load past all meters, of about this size in either direction."""
    supply_kwh = model.supply_kwh

    def log_density(kwh: Floats) -> Floats:
        return log_prior + priors.log_unmetered(kwh / supply_kwh) - np.log(supply_kwh)

    sd_kwh, variation_kwh = 2 * size_kwh, priors.UNMETERED_VARIATION * size_kwh
    support = 5 * sd_kwh * (2 * SUPPORT - 1)
    return Fault(
        "unmetered_load", None, days, 1.0 * days, 0, sd_kwh, support, log_density, variation_kwh
    )


def same_days(one: Fault, other: Fault) -> bool:
    return np.count_nonzero(one.days != other.days) <= 2
