"""Find the faults that explain an area's loss: add the likeliest in turn, then weigh each again.

Scans propose faults. Each serious one is then fitted with variances of its own, so that a sound
but noisy area is a fair rival to any fault.
"""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from taiqu.core.arrays import Floats
from taiqu.jobs.loss.diagnosis import priors
from taiqu.jobs.loss.diagnosis.daily import DailyBalance
from taiqu.jobs.loss.diagnosis.daysets import (
    DaySets,
    high_days,
    interval_squares,
    is_scattered,
    likely_intervals,
    log_count, corrected_days,
    slow_days,
)
from taiqu.jobs.loss.diagnosis.hourly import TINY, HourlyRegression, HourlySlopes
from taiqu.jobs.loss.diagnosis.model import Fault, Fit, LossModel
from taiqu.jobs.loss.diagnosis.records import (
    FaultPrior,
    MeterRecords,
    log_interval,
)
from taiqu.jobs.loss.diagnosis.scan import (
    METER_CAUSES,
    Proposal,
    Scan,
    log_sum,
    same_days,
    unmetered_fault,
)
from taiqu.jobs.loss.diagnosis.stops import evident_faults, scored
from taiqu.jobs.loss.diagnosis.usage import Usage

MOST_FAULTS = 6
DAYS_PER_FAULT = 5
LEAST_LOG_ODDS = 1.0  # For a fault to enter the model.
FITTED_METERS, FITTED_STOPS, INTERVAL_METERS = 4, 3, 6
SCREEN_GAIN = 8.0  # An area in which nothing gains this much log likelihood is searched no further.
SCREEN_SHARE = 0.002  # Nor does a change of less than this share of supply count.
RESCAN_LOG_ODDS = 5
HOPELESS_LOG_ODDS = -7  # A proposal with less is not fitted.


@dataclass(frozen=True, eq=False)
class Verdict:
    """The likeliest fault for one feature of the loss, and its rivals."""

    fault: Fault
    fit: Fit  # With that fault.
    log_odds: float  # Of any fault against none.
    probabilities: dict[tuple[str, int | None], float]  # By cause and customer.
    misplaced: list[Proposal]  # Customers who may be fed by another area, against all rivals.


class Search:
    def __init__(
        self, balance: DailyBalance, records: MeterRecords, guides: Sequence[Floats] = ()
    ) -> None:
        self._balance, count = balance, len(balance)
        self.regression = (
            HourlyRegression(balance.hourly, balance.technical_rate) if balance.hourly else None
        )
        guides = list(guides)
        if balance.hourly and self.regression:
            # Registers that are read late move some of midnight's load to the day before.
            guides += [24 * self.regression.technical(), 0.25 * np.diff(balance.hourly.midnight_kw)]
        if balance.peakiness is not None:
            guides.append(0.1 * balance.supply_kwh.mean() * balance.peakiness)
        self.model = LossModel(balance, guides)
        self._prior = FaultPrior(balance, records)
        self._evident = evident_faults(self.model, self._prior)
        self._steps = DaySets.of(count, [], [])
        self._kwh = balance.net_kwh * ~balance.silent
        self.misplaced: dict[int | None, Proposal] = {}

    @cached_property
    def _usage(self) -> Usage:
        return Usage(self._balance)

    def run(self) -> tuple[list[Verdict], Fit]:
        """The verdicts, and the fit with all their faults."""
        rough = self.model.first_fit()
        if not self._promising(rough):
            return [], rough
        verdicts: list[Verdict] = []
        fit = self.model.fit((), rough.variances)
        if _memory(fit.weighted) < -0.15:  # The iteration is slow to turn white noise into timing.
            white, timing, *others = fit.variances.shared
            start = replace(fit.variances, shared=np.array([white / 10, white + timing, *others]))
            if (mistimed := self.model.fit((), start)).evidence > fit.evidence:
                rough = fit = mistimed
        while len(verdicts) < min(MOST_FAULTS, len(self._balance) // DAYS_PER_FAULT):
            verdict = self._weigh(fit, rough)
            if not verdict or verdict.log_odds < LEAST_LOG_ODDS:
                break
            if verdict.fault.cause == "unmetered_load" and any(
                f.unseen and same_days(f, verdict.fault) for f in fit.faults
            ):
                break  # It only describes a load that is known already.
            verdicts.append(verdict)
            rough = fit = verdict.fit
        # An earlier verdict was reached without the later faults, and may have been a compromise.
        for position in range(len(verdicts) * (len(verdicts) > 1)):
            old = verdicts[position]
            if old.fit is fit:
                continue
            rough = self.model.without(fit, [old.fault])
            others = self.model.fit(rough.faults, fit.variances)
            new = self._weigh(others, rough, fit)
            if new and new.log_odds >= LEAST_LOG_ODDS:
                verdicts[position], fit = new, new.fit
            else:
                fit = others
        return [verdict for verdict in verdicts if verdict.fault in fit.faults], fit

    def known_coefficients(self, fit: Fit) -> Floats:
        """[row, day]: the coefficients of the fit's faults that follow a meter's curve."""
        known = np.zeros((len(self._kwh) + 1, len(self._balance)), np.float32)
        for fault in fit.faults:
            if fault.curve is not None:
                known[fault.curve] += fit.posterior(fault)[1] * fault.days
        return known

    def _hourly(self, fit: Fit, sets: DaySets) -> HourlySlopes | None:
        return (
            self.regression.slopes(sets.members, self.known_coefficients(fit))
            if self.regression
            else None
        )

    def _promising(self, fit: Fit) -> bool:
        """A quick look, which spares most sound areas the full search."""
        if self.regression or self._prior.starts.any() or self._prior.foreign.any():
            return True
        if any(proposal.log_odds > 0 for proposal in scored(self._evident, fit)):
            return True
        balance, ones = self._balance, np.ones((1, len(self._balance)))
        shapes = np.vstack([self._kwh, balance.sold_kwh, ones])
        steps = self._steps.members
        products, information = (
            (shapes * fit.weighted) @ steps.T,
            self._steps.information(shapes, fit),
        )
        least = (
            SCREEN_SHARE
            * self.model.supply_kwh
            * steps.sum(axis=1)
            / (np.abs(shapes) @ steps.T + TINY)
        )
        size = np.maximum(np.abs(products) / information, least)
        explained = size * (2 * np.abs(products) - size * information)
        # Another area can confirm a misplaced meter, so that needs less evidence here.
        misplaced = (-2 * products[:-2, 0] - information[:-2, 0]).max(initial=0)
        odd_day = (fit.weighted * fit.residual_kwh).max()
        gains = fit.gain(
            np.array([explained.max(), misplaced, interval_squares(ones, fit).max(), odd_day])
        )
        alternating = _memory(fit.weighted) < -0.4
        noisy = fit.residual_kwh.std() > 5 * SCREEN_SHARE * self.model.supply_kwh
        return bool((gains + np.array([0, 3, -2, -2])).max() > SCREEN_GAIN or alternating or noisy)

    def _scan(self, fit: Fit, tried: Sequence[Fit] = ()) -> Scan:
        balance, steps = self._balance, self._steps
        ones = np.ones((1, len(balance)))
        squares = ((self._kwh * fit.weighted) @ steps.members.T) ** 2 / steps.information(
            self._kwh, fit
        )
        rows = np.argsort(-squares.max(axis=1), kind="stable")[:INTERVAL_METERS]
        shapes = np.vstack([self._kwh[rows], balance.sold_kwh, ones])
        ended = likely_intervals(shapes, fit, 12 * fit.squares / (fit.freedom + 12))
        for first, end in self._prior.intervals:
            starts = {
                first,
                *(start for start, _ in ended),
                int(squares.max(axis=0, initial=0).argmax()),
            }
            ended += [(start, end) for start in starts if start < end < len(balance)]
        scattered = slow_days(self._kwh, self._usage.relative, fit, self._hourly(fit, steps))
        high = high_days(fit)
        scattered += [(days, log_count(days)) for days in (high, ~high, *map(corrected_days, tried))]
        distinct = {
            days.tobytes(): (days, cost) for days, cost in scattered[::-1] if is_scattered(days)
        }
        sets = DaySets.of(len(balance), sorted(set(ended)), list(distinct.values()))
        return Scan(self.model, fit, sets, self._usage, self._prior, self._hourly(fit, sets))

    def _weigh(self, null: Fit, rough: Fit, best: Fit | None = None) -> Verdict | None:
        """Compare all explanations of what the faults of `null` leave.

        `rough` has those faults too, and variances that no further fault has inflated. `best` has
        one more fault, if a likely one is known.
        """
        model, scan = self.model, self._scan(rough)
        proposals, others = self._proposals(scan, rough)
        fits = {}
        if best is None:
            leaders = proposals[:1] + [p for p in proposals if is_scattered(p.fault.days)][:1]
            for proposal in proposals:
                if proposal in leaders or proposal.fault.unseen or proposal.fault in self._evident:
                    fits[proposal.fault] = self._fit(null, proposal.fault, rough)
            best = max([null, *fits.values()], key=lambda fit: fit.evidence)
            if best.evidence > null.evidence + RESCAN_LOG_ODDS:  # At the noise that it leaves.
                rough = model.without(best, best.faults[-1:])
                scan = self._scan(rough, [f for f in fits.values() if is_scattered(f.faults[-1].days)])
                proposals, others = self._proposals(scan, rough)
        meters = [proposal for proposal in proposals if proposal.fault.cause in METER_CAUSES]
        faults = [proposal.fault for proposal in proposals]
        if meters and meters[0].log_odds > 0:
            faults += scan.lookalikes(meters[0], [f for f in faults if f in self._evident])
        for leader in (
            *(p.fault for p in meters[:1] if p.log_odds > 0),
            *(set(best.faults) - set(null.faults)),
        ):
            if not any(_same(leader, fault) for fault in faults):
                faults.append(leader)
            if not leader.days.all() and not any(
                _same(rival := scan.unmetered_on(leader), f) for f in faults
            ):
                faults.append(rival)
        fitted = {fault: fits.get(fault) or self._fit(null, fault, best) for fault in faults}
        distinct: list[Fit] = []
        for fit in sorted(fitted.values(), key=lambda fit: -fit.evidence):
            if not any(_same(fit.faults[-1], other.faults[-1]) for other in distinct):
                distinct.append(fit)
        if not distinct:
            return None
        # The meters that were not fitted gain as little from a fit as any that was.
        gained = min(
            (fitted[p.fault].evidence - null.evidence - p.log_odds for p in meters or proposals),
            default=-np.inf,
        )
        odds = [fit.evidence - null.evidence for fit in distinct]
        verdict = _verdict(distinct, odds, {key: value + gained for key, value in others.items()})
        self.misplaced |= {proposal.fault.row: proposal for proposal in verdict.misplaced}
        return verdict

    def _proposals(
        self, scan: Scan, fit: Fit
    ) -> tuple[list[Proposal], dict[tuple[str, int], float]]:
        """The faults worth a fit, the likeliest first; and the log odds of other meters."""
        proposals, others = scan.meters(FITTED_METERS) if len(self._kwh) else ([], {})
        proposals += [
            scan.head(),
            scan.unmetered(),
            scan.unsteady(),
            *([scan.far_end()] if len(self._kwh) else []),
        ]
        least = max(HOPELESS_LOG_ODDS, max(p.log_odds for p in proposals) - 15)
        # A fault that varies by itself gains more from its fit than the scan can tell.
        proposals = [
            p for p in proposals if p.log_odds > (HOPELESS_LOG_ODDS if p.fault.unseen else least)
        ]
        proposals += scored(self._evident, fit)[:FITTED_STOPS]
        return sorted(proposals, key=lambda proposal: -proposal.log_odds), others

    def _fit(self, null: Fit, fault: Fault, start: Fit) -> Fit:
        fit = self.model.fit([*null.faults, fault], start.variances)
        plain = fault.cause == "unmetered_load" and not fault.mean and not is_scattered(fault.days)
        return self._redated(fit) if plain else fit

    def _redated(self, fit: Fit) -> Fit:
        """A load that varies much is dated by the loss's variance as well as by its mean."""
        model, fault, count = self.model, fit.faults[-1], len(self._balance)
        kwh, _ = model.effect(fit, fault)
        quiet = (
            fit.variances.shared[0] * 2 + np.median(1 / fit.precision.diagonal()[~fault.days]) / 2
            if (~fault.days).any()
            else 1
        )
        excess_kwh = self._balance.loss_kwh - model.technical_kwh(fit)
        excess_kwh -= sum(model.effect(fit, other)[0] for other in fit.faults[:-1])
        mean_kwh, sd_kwh = kwh[fault.days].mean(), np.sqrt(kwh[fault.days].var() + quiet)
        ratios = priors.log_student(excess_kwh - mean_kwh, sd_kwh) - priors.log_student(
            excess_kwh, np.sqrt(quiet)
        )
        first, end = np.triu_indices(count + 1, 2)
        incidence, running = priors.INCIDENCE["unmetered_load"], np.append(0, np.cumsum(ratios))
        log_priors = log_interval(incidence, first, end, count)
        odds = running[end] - running[first] + log_priors
        best = odds.argmax()
        days = (np.arange(count) >= first[best]) & (np.arange(count) < end[best])
        if (days == fault.days).all() or days.all():
            return fit
        log_prior = log_priors[best] + log_sum(odds) - odds[best]
        dated = unmetered_fault(model, days, float(np.hypot(mean_kwh, sd_kwh)), log_prior)
        return max(
            fit, model.fit([*fit.faults[:-1], dated], fit.variances), key=lambda f: f.evidence
        )


def _verdict(fits: list[Fit], odds: list[float], others: dict[tuple[str, int], float]) -> Verdict:
    every = np.array([*odds, *others.values(), 0])
    total = log_sum(every)
    probabilities: dict[tuple[str, int | None], float] = defaultdict(float)
    keys = [*((fit.faults[-1].cause, fit.faults[-1].row) for fit in fits), *others]
    for key, value in zip(keys, every, strict=False):
        probabilities[key] += float(np.exp(value - total))
    misplaced = [
        Proposal(fit.faults[-1], odds[position] - log_sum(np.delete(every, position)))
        for position, fit in enumerate(fits)
        if fit.faults[-1].cause == "wrong_area"
    ]
    best = fits[int(np.argmax(odds))]
    return Verdict(best.faults[-1], best, log_sum(every[:-1]), dict(probabilities), misplaced)


def _same(one: Fault, other: Fault) -> bool:
    """Whether two hypotheses are one. A meter's covers all the days that might be its own."""
    if (one.cause, one.row) != (other.cause, other.row):
        return False
    return one.cause in (*METER_CAUSES, "head_ratio", "far_end") or bool(
        (one.shape == other.shape).all()
    )


def _memory(series: Floats) -> float:
    """The autocorrelation from one day to the next."""
    return float(series[1:] @ series[:-1] / (series @ series + TINY))
