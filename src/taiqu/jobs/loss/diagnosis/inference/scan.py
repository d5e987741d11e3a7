"""Propose faults: score every meter on many sets of days, at one fixed covariance of the loss."""

from dataclasses import replace
from functools import partial
from typing import Any, TypeAlias

import numpy as np

from taiqu.core.arrays import Floats, Ints
from taiqu.jobs.loss.diagnosis.inference import priors
from taiqu.jobs.loss.diagnosis.inference.daysets import DaySets
from taiqu.jobs.loss.diagnosis.inference.hourly import DILUTION, TINY, HourlySlopes, log_agreement
from taiqu.jobs.loss.diagnosis.inference.model import (
    Fault,
    Fit,
    LossModel,
    Proposal,
    log_sum,
    support_of,
)
from taiqu.jobs.loss.diagnosis.inference.records import FaultPrior
from taiqu.jobs.loss.diagnosis.inference.unmetered import load_on
from taiqu.jobs.loss.diagnosis.inference.usage import Usage, log_match

MeterOdds: TypeAlias = dict[tuple[str, int], float]  # Log odds, by cause and customer.
METER_CAUSES = ("meter_under", "meter_over", "wrong_area")
FITTED_METERS, FITTED_GAP = 4, 12  # So many are proposed, within this log odds of the best.
COUNTED_METERS = 24
FAR_END_LEFT = 0.5  # The most of a customer's own line loss that the hourly fit may miss.
FAR_END_RATES = 4  # Below so many times the area's rate, the model's random effects cover it.


class Scan:
    """Rows are the customers, then the sales, which a faulty head misreads, then a flat load."""

    def __init__(
        self,
        model: LossModel,
        fit: Fit,
        sets: DaySets,
        usage: Usage,
        prior: FaultPrior,
        hourly: HourlySlopes | None,
    ) -> None:
        self._model, self._fit, self._sets = model, fit, sets
        self._prior, self._hourly, self._rate = prior, hourly, model.rate_left(fit)
        balance, members, self._head = model.balance, sets.members, len(model.balance.ids)
        head_kwh = balance.sold_kwh * (1 + balance.technical_rate * model.load)
        shapes = np.vstack([balance.net_kwh * ~balance.silent, head_kwh, np.ones(len(balance))])
        self._shapes, self._shares = shapes, shapes @ members.T / balance.supply_kwh.sum()
        self._products = (shapes * fit.weighted) @ members.T
        self._information = sets.information(shapes, fit)
        self._shift, self._shift_error = usage.shifts(members)
        self._unread = 2 * (balance.read @ members.T) <= balance.listed @ members.T

        # Each coefficient's estimate and precision, from the days and the hours together.
        self._estimate = self._products / self._information
        left = np.maximum(fit.squares - self._products * self._estimate, TINY * fit.squares)
        self._precision = self._information * fit.freedom / left + TINY
        if hourly:
            weight = 1 / (hourly.variance + (DILUTION * hourly.value) ** 2)[:-1]
            self._precision[:-2] += weight
            pull = (hourly.value[:-1] - self._estimate[:-2]) * weight
            self._estimate[:-2] += pull / self._precision[:-2]

    def meters(self) -> tuple[list[Proposal], MeterOdds]:
        """The likeliest faults of customers' meters, and the log odds of the next likeliest."""
        scored = [self._log_odds(cause, slice(0, self._head)) for cause in METER_CAUSES]
        summed = np.array([log_sum(odds, axis=1) for odds, _ in scored])
        least = max(summed.max(initial=-np.inf) - FITTED_GAP, -100)
        proposals: list[Proposal] = []
        others = {}
        for index in np.argsort(-summed, axis=None, kind="stable")[:COUNTED_METERS].tolist():
            kind, row = divmod(index, self._head)
            if len(proposals) < FITTED_METERS and summed[kind, row] > least:
                odds, coefficients = scored[kind]
                proposals.append(self._best(METER_CAUSES[kind], row, odds[row], coefficients[row]))
            else:
                others[METER_CAUSES[kind], row] = float(summed[kind, row])
        return proposals, others

    def head(self) -> Proposal:
        odds, coefficients = self._log_odds("head_ratio", slice(self._head, self._head + 1))
        return self._best("head_ratio", self._head, odds[0].clip(-1e3), coefficients[0])

    def _log_odds(self, cause: str, rows: slice) -> tuple[Floats, Floats]:
        """[row, set]: a fault's log odds by Laplace's approximation, and its coefficient."""
        low, high = priors.COEFFICIENT_RANGE[cause]
        estimate, precision = self._estimate[rows], self._precision[rows]
        if cause in ("meter_under", "meter_over"):  # The meter's own shift is a further estimate.
            factor = np.exp(-self._shift.clip(-4, 4))
            weight = 1 / (factor * self._shift_error) ** 2
            precision = precision + weight
            estimate = estimate + (factor - 1 - estimate) * weight / precision
        size = estimate.clip(low, high)
        odds = self._fit.gain(size * (2 * self._products[rows] - size * self._information[rows]))
        odds += self._log_density(cause, rows, self._prior.log_odds(cause, rows, self._sets), size)
        odds += np.log(np.minimum(np.sqrt(2 * np.pi / precision), min(high - low, 1)))
        if cause != "head_ratio":
            odds[self._unread | (self._shares[rows] == 0)] = -np.inf
        # A meter has one fault at a time, though a slow meter's error can grow.
        for fault in self._fit.faults:
            grows = cause == "meter_under" and fault.cause in (cause, "far_end")
            overlap = self._sets.members @ fault.days > grows * (fault.days.sum() - 4)
            for row in {fault.row, fault.curve} & {*range(rows.start, rows.stop)}:
                odds[row - rows.start, overlap] = -np.inf
        return odds, size

    def _log_density(self, cause: str, cells: Any, log_prior: Any, coefficient: Floats) -> Floats:
        """As `Fault.log_density`. `cells` indexes the [row, set] arrays."""
        density = log_prior + priors.log_coefficient(cause, coefficient)
        if cause in ("meter_under", "meter_over"):
            density += log_match(self._shift[cells], self._shift_error[cells], coefficient)
        return density + self._log_context(cells, coefficient, curves=cause != "head_ratio")

    def _log_context(self, cells: Any, coefficient: Floats, curves: bool = True) -> Floats:
        """The evidence of the curves, and of the loss rate that would be left."""
        added = coefficient * self._shares[cells]
        level = priors.log_technical_rate(self._rate - added)
        level -= priors.log_technical_rate(self._rate)
        # An unmetered load would explain a high rate just as well, so that earns a fault nothing.
        level = np.where(added > 0, np.minimum(level, 0), level)
        if curves and (hourly := self._hourly):
            level += log_agreement(hourly.value[cells], hourly.variance[cells], coefficient)
        return level

    def _best(self, cause: str, row: int, odds: Floats, coefficients: Floats) -> Proposal:
        """The fault on its likeliest days. Its prior takes in the other days that fit as well."""
        position, total, is_head = int(odds.argmax()), log_sum(odds), cause == "head_ratio"
        days, size = self._sets.members[position] > 0, float(coefficients[position])
        log_prior = self._prior.log_odds(cause, slice(row, row + 1), self._sets)[0, position]
        log_prior += total - odds[position]
        shape, support = self._shapes[row] * days, support_of(cause)
        variation = priors.HEAD_VARIATION if is_head else priors.METER_VARIATION
        fault = Fault(
            cause,
            None if is_head else row,
            days if is_head else days & self._model.balance.listed[row],
            shape,
            mean=size,
            sd=min(0.3 * abs(size) + 0.1, float(np.ptp(support)) / 3),
            support=support,
            log_density=partial(self._log_density, cause, (row, position), log_prior),
            variation_kwh=variation * np.abs(size * shape[days]).mean(),
            variation_log_sd=priors.METER_VARIATION_LOG_SD,
            curve=row,
        )
        return Proposal(fault, total, position)

    def unmetered(self) -> Proposal:
        """A load or generator past all meters, on its likeliest days."""
        kwh, error_kwh = self._estimate[-1], self._precision[-1] ** -0.5
        log_priors = self._unmetered_log_priors()
        odds = self._fit.gain(kwh * self._products[-1]) + log_priors
        odds += priors.log_unmetered(kwh, self._model.supply_kwh) + np.log(2.5 * error_kwh)
        odds[0] = -np.inf  # On all days it is part of the drift.
        best = int(odds.argmax())
        others = min(log_sum(odds) - odds[best], 2)  # For the days that fit nearly as well.
        days, size_kwh = self._sets.members[best] > 0, max(abs(kwh[best]), error_kwh[best])
        fault = load_on(self._model, days, size_kwh, log_priors[best] + others)
        return Proposal(fault, odds[best] + others)

    def unmetered_on(self, rival: Fault) -> Fault:
        """An unmetered load of another fault's days and size."""
        nearest = np.abs(self._sets.members - rival.days).sum(axis=1).argmin()
        size_kwh = np.abs((rival.mean or rival.sd / 2) * rival.shape[rival.days]).mean() + TINY
        return load_on(self._model, rival.days, size_kwh, self._unmetered_log_priors()[nearest])

    def _unmetered_log_priors(self) -> Floats:
        sets, incidence = self._sets, priors.INCIDENCE["unmetered_load"]
        intervals = incidence.log_odds(sets.first, sets.end, sets.members.shape[1])
        log_priors = np.append(intervals, np.log(incidence.intermittent) - sets.log_counts)
        for fault in self._fit.faults:
            if fault.unseen:  # A load that is there already may change.
                log_priors[sets.members @ ~fault.days == 0] += np.log(priors.CHANGE_FACTOR)
        return log_priors

    def lookalikes(self, meter: Proposal, stops: list[Fault]) -> list[Fault]:
        """Loads that no meter shows, and that follow this customer's use but not exactly."""
        fault, supply_kwh = meter.fault, self._model.supply_kwh
        cells, kwh = (fault.row, meter.position), fault.shape[fault.days]
        solar = (kwh < 0).mean() > 0.2 and fault.mean > 0
        share, variation = priors.SOLAR_LOOKALIKE if solar else priors.LOOKALIKE
        log_prior = self._unmetered_log_priors()[meter.position] + np.log(share)
        if self._fit.has_unseen_on(fault.days):  # The load that is there may be like this.
            log_prior = 0
        mean_kwh = np.copysign(np.abs(kwh).mean() + TINY, kwh.mean())
        log_scale = np.log(self._prior.shares[fault.row] * abs(mean_kwh))

        def as_unmetered(coefficient: Floats) -> Floats:
            density = log_prior + priors.log_unmetered(coefficient * mean_kwh, supply_kwh)
            return density + log_scale + self._log_context(cells, coefficient)

        def as_stopped(stop: Fault, coefficient: Floats) -> Floats:
            usual_kwh = stop.shape[stop.days].mean()
            density = stop.log_density(coefficient * mean_kwh / usual_kwh) - np.log(usual_kwh)
            return density + log_scale + self._log_context(cells, coefficient)

        alike = replace(fault, variation_kwh=variation * abs(fault.mean) * (kwh.std() + TINY))
        faults = [replace(alike, cause="unmetered_load", row=None, log_density=as_unmetered)]
        for stop in stops:
            if stop.unseen and stop.is_on(fault.days) and mean_kwh * fault.mean > 0:
                twin = replace(alike, days=stop.days, shape=self._shapes[fault.row] * stop.days)
                density = partial(as_stopped, stop)
                faults.append(replace(twin, cause=stop.cause, row=stop.row, log_density=density))
        return faults

    def far_end(self) -> list[Proposal]:
        """The sound customer whose load, or its square, brings the most line loss of its own."""
        fit, kwh, support = self._fit, self._model.balance.gross_kwh, support_of("far_end")
        if not len(kwh):
            return []
        # Squares are scaled to a slope of 1 at the loads that weigh most in them.
        scale = np.square(kwh).sum(axis=1) / (2 * (kwh**2 * kwh).sum(axis=1) + TINY)
        shapes = np.array([kwh, kwh**2 * scale[:, None]])
        product = shapes @ fit.weighted
        information = (shapes @ fit.precision * shapes).sum(axis=2) + TINY
        size = (product / information).clip(support[0], support[-1])
        odds = fit.gain(size * (2 * product - size * information))
        odds += np.log(np.minimum(np.sqrt(2 * np.pi / information), size))
        odds += self._log_far_end(np.arange(len(kwh)), size)
        for known in fit.faults:
            if known.cause == "far_end":
                odds[:, known.row] = -np.inf
        kind, row = divmod(int(odds.argmax()), len(kwh))
        days, density = np.ones(kwh.shape[1], bool), partial(self._log_far_end, row)
        mean = float(size[kind, row])
        fault = Fault("far_end", row, days, shapes[kind, row], mean, mean / 2, support, density)
        return [Proposal(fault, float(odds[kind, row]))]

    def _log_far_end(self, rows: Ints | int, coefficient: Floats) -> Floats:
        rate = self._rate - coefficient * np.abs(self._shares[rows, 0])
        rate = rate.clip(*priors.TECHNICAL_RATES)
        density = priors.log_far_end(coefficient, rate, self._model.balance.peak_shares[rows])
        density -= 15 * np.log(FAR_END_RATES * rate / coefficient).clip(0)
        if hourly := self._hourly:
            value, variance = hourly.value[rows, 0], hourly.variance[rows, 0]
            left = np.minimum(FAR_END_LEFT * coefficient, value.clip(0))
            density += log_agreement(value, variance, left)
        return density
