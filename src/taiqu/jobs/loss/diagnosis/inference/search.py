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
from taiqu.jobs.loss.diagnosis.inference import daysets, stops, unmetered
from taiqu.jobs.loss.diagnosis.inference.daily import DailyBalance
from taiqu.jobs.loss.diagnosis.inference.daysets import DaySets, is_scattered
from taiqu.jobs.loss.diagnosis.inference.hourly import (
    TINY,
    HourlyRegression,
    HourlySlopes,
    log_agreement,
)
from taiqu.jobs.loss.diagnosis.inference.model import Fault, Fit, LossModel, Proposal, log_sum
from taiqu.jobs.loss.diagnosis.inference.records import FaultPrior, MeterRecords
from taiqu.jobs.loss.diagnosis.inference.scan import METER_CAUSES, MeterOdds, Scan
from taiqu.jobs.loss.diagnosis.inference.usage import Usage

MOST_FAULTS, DAYS_PER_FAULT = 6, 5
LEAST_LOG_ODDS = 1.0  # For a fault to enter the model.
RESCAN_LOG_ODDS = 5  # A fault this likely changes the noise enough to scan again.
HOPELESS_LOG_ODDS, HOPELESS_GAP = -7, 15  # A proposal this low, or so far behind, is not fitted.
DOUBTFUL_LOG_ODDS = -2.5  # With none above this, only misplaced meters are fitted.
FITTED_STOPS, INTERVAL_METERS = 3, 4
# The screen, in log likelihood: at guessed variances, too little and enough; then at fitted ones.
DULL_GAIN, CLEAR_GAIN, FITTED_GAIN = 8, 13, 7
HOURLY_ALLOWANCE = 1  # Of that gain, what curves add by chance.
SCREEN_SHARE, NOISY_SHARE = 0.002, 0.009  # Of supply: the least change, and unusual noise.


@dataclass(frozen=True, eq=False)
class Verdict:
    """The likeliest fault for one feature of the loss, and its rivals."""

    fault: Fault
    fit: Fit  # With that fault.
    log_odds: float  # Of any fault against none.
    probabilities: dict[tuple[str, int | None], float]  # By cause and customer.


class Search:
    def __init__(self, balance: DailyBalance, records: MeterRecords) -> None:
        self._balance, guides = balance, []
        self.regression: HourlyRegression | None = None
        if hourly := balance.hourly:
            self.regression = HourlyRegression(hourly, balance.technical_rate)
            # Registers that are read late move some of midnight's load to the day before.
            guides = [24 * self.regression.line_loss_kw(), 0.25 * np.diff(hourly.midnight_kw)]
        elif balance.peakiness is not None:
            guides = [0.1 * balance.supply_kwh.mean() * balance.peakiness]
        self.model = LossModel(balance, guides)
        self.prior = FaultPrior(balance, records)
        self._stops = stops.hypotheses(self.model, self.prior)
        self._steps = DaySets.steps(len(balance))
        self._kwh = balance.net_kwh * ~balance.silent
        # By customer: that another area feeds it, with the log odds against all rivals.
        self.misplaced: dict[int | None, Proposal] = {}

    @cached_property
    def _usage(self) -> Usage:
        return Usage(self._balance)

    def run(self) -> tuple[list[Verdict], Fit]:
        """The verdicts, and the fit with all their faults."""
        model, rough = self.model, self.model.first_fit()
        gain = self._screen(rough)
        odd_day = rough.gain((rough.weighted * rough.residual_kwh).max()) > CLEAR_GAIN
        if gain < DULL_GAIN and not odd_day and _autocorrelation(rough.weighted) > -0.4:
            return [], rough
        fit = model.fit((), rough.variances)
        if _autocorrelation(fit.weighted) < -0.15:  # The iteration is slow to find timing noise.
            white, timing, *rest = fit.variances.shared
            start = replace(fit.variances, shared=np.array([white / 10, white + timing, *rest]))
            if (mistimed := model.fit((), start)).evidence > fit.evidence:
                rough = fit = mistimed
        if gain < CLEAR_GAIN and self._screen(fit) < FITTED_GAIN:
            return [], fit

        verdicts: list[Verdict] = []
        while len(verdicts) < min(MOST_FAULTS, len(self._balance) // DAYS_PER_FAULT):
            verdict = self._weigh(fit, rough)
            if not verdict or (verdict.fault.unseen and fit.has_unseen_on(verdict.fault.days)):
                break
            verdicts.append(verdict)
            rough = fit = verdict.fit
            # Only an unseen load's noise can hide a further fault from the screen.
            if not any(f.unseen for f in fit.faults) and self._screen(fit) < FITTED_GAIN - 2:
                break
        # An earlier verdict was reached without the later faults, and may have been a compromise.
        for position, old in enumerate(verdicts):
            if old.fit is not fit:
                rough = model.without(fit, [old.fault])
                others = model.fit(rough.faults, fit.variances)
                verdicts[position] = new = self._weigh(others, rough, fit) or old
                fit = others if new is old else new.fit
        return [verdict for verdict in verdicts if verdict.fault in fit.faults], fit

    def known_coefficients(self, fit: Fit) -> Floats:
        """[row, day]: the coefficients of the fit's faults that follow a meter's curve."""
        known = np.zeros((len(self._kwh) + 1, len(self._balance)), np.float32)
        for fault in fit.faults:
            if fault.curve is not None:
                known[fault.curve] += fit.posterior(fault)[1] * fault.days
        return known

    def _slopes(self, fit: Fit, sets: Floats) -> HourlySlopes | None:
        if self.regression is None:
            return None
        return self.regression.slopes(sets, self.known_coefficients(fit))

    def _screen(self, fit: Fit) -> float:
        """The most that a quick look gains. It spares most sound areas the full search."""
        supply_kwh, steps = self.model.supply_kwh, self._steps.members
        noisy = not fit.faults and fit.residual_kwh.std() > NOISY_SHARE * supply_kwh
        stopped = any(proposal.log_odds > -1 for proposal in stops.scored(self._stops, fit))
        if noisy or stopped or self.prior.informed:
            return np.inf
        ones = np.ones((1, len(steps)))
        shapes = np.vstack([self._kwh, self._balance.sold_kwh, ones])
        products = (shapes * fit.weighted) @ steps.T
        information = self._steps.information(shapes, fit)
        least = SCREEN_SHARE * supply_kwh * steps.sum(axis=1) / (np.abs(shapes) @ steps.T + TINY)
        size = np.maximum(np.abs(products) / information, least)
        started = fit.gain(size * (2 * np.abs(products) - size * information))
        ended = daysets.interval_squares(ones, fit).max()
        misplaced = fit.gain(np.maximum(-2 * products[:-2, 0] - information[:-2, 0], 0))
        if hourly := self._slopes(fit, steps):
            if daysets.slow_days(self._kwh, self._usage.relative, fit, hourly):
                return np.inf  # No start or interval shows a meter that is slow on scattered days.
            started[:-2] += (hourly.value**2 / hourly.variance)[:-1] / 2 - HOURLY_ALLOWANCE
            misplaced += log_agreement(hourly.value[:-1, 0], hourly.variance[:-1, 0], -1)
        # There are more ended intervals than starts. Another area can confirm a misplaced meter.
        return float(max(started.max(), fit.gain(ended) - 2, misplaced.max(initial=0) + 4))

    def _scan(self, fit: Fit, tried: Sequence[Fit] = ()) -> Scan:
        """On the steps, and the other sets of days that the loss and the `tried` fits suggest."""
        steps, count = self._steps, len(self._balance)
        shapes = np.vstack([self._kwh, self._balance.sold_kwh, np.ones(count)])
        squares = ((shapes * fit.weighted) @ steps.members.T) ** 2 / steps.information(shapes, fit)
        rows = np.argsort(-squares[:-2].max(axis=1), kind="stable")[:INTERVAL_METERS]
        ended = daysets.likely_intervals(shapes[[*rows, -2, -1]], fit)
        starts = {int(squares.max(axis=0).argmax()), *(first for first, _ in ended)}
        for first, end in self.prior.intervals:
            ended |= {(start, end) for start in starts | {first} if start < end < count}
        high = daysets.high_days(fit)
        guesses = [high, ~high, *map(daysets.corrected_days, tried)]
        scattered = [(days, daysets.log_count(days)) for days in guesses if is_scattered(days)]
        use = self._usage.relative
        scattered += daysets.slow_days(self._kwh, use, fit, self._slopes(fit, steps.members[:1]))
        sets = DaySets.of(count, sorted(ended), scattered)
        return Scan(self.model, fit, sets, self._usage, self.prior, self._slopes(fit, sets.members))

    def _proposals(self, scan: Scan, fit: Fit) -> tuple[list[Proposal], MeterOdds]:
        """The faults worth a fit, the likeliest first; and the log odds of other meters."""
        exact, others = scan.meters()
        exact += [scan.head(), *scan.far_end()]
        unseen = [scan.unmetered(), unmetered.erratic(self.model, fit)]
        top = max(proposal.log_odds for proposal in exact + unseen)
        # A load that varies by itself gains more from its fit than the scan can tell.
        proposals = [p for p in exact if p.log_odds > top - HOPELESS_GAP] + unseen
        proposals += stops.scored(self._stops, fit)[:FITTED_STOPS]
        # Where the noise is far above its variances, the scan can miss even a large stop.
        rough = fit.squares > 2 * fit.freedom
        proposals = [
            p
            for p in proposals
            if p.log_odds > HOPELESS_LOG_ODDS or (rough and p.fault in self._stops)
        ]
        if not rough and all(p.log_odds < DOUBTFUL_LOG_ODDS for p in proposals):
            proposals = [p for p in proposals if p.fault.cause == "wrong_area"]
        return sorted(proposals, key=lambda proposal: -proposal.log_odds), others

    def _weigh(self, null: Fit, rough: Fit, best: Fit | None = None) -> Verdict | None:
        """Compare all explanations of what the faults of `null` leave. None if none is likely.

        `rough` has those faults too, and variances that no further fault has inflated. `best` has
        one more fault, if a likely one is known.
        """
        scan, fits = self._scan(rough), {}
        proposals, others = self._proposals(scan, rough)
        if best is None:
            faults = [proposal.fault for proposal in proposals]
            first = faults[:1] + [fault for fault in faults if is_scattered(fault.days)][:1]
            first += [fault for fault in faults if fault.unseen or fault in self._stops]
            fits = {fault: self._fit(null, fault, rough) for fault in dict.fromkeys(first)}
            best = max([null, *fits.values()], key=lambda fit: fit.evidence)
            if best.evidence > null.evidence + RESCAN_LOG_ODDS:
                rough = self.model.without(best, best.faults[-1:])
                scan = self._scan(rough, [fits[f] for f in fits if is_scattered(f.days)])
                proposals, others = self._proposals(scan, rough)
        meters = [proposal for proposal in proposals if proposal.fault.cause in METER_CAUSES]
        faults = [proposal.fault for proposal in proposals]
        leaders = [fault for fault in best.faults if fault not in null.faults]
        if meters and meters[0].log_odds > 0:
            leaders.append(meters[0].fault)
            faults += scan.lookalikes(meters[0], [f for f in faults if f in self._stops])
        # Whatever leads must beat an unmetered load on the same days.
        for fault in leaders + [scan.unmetered_on(f) for f in leaders if not f.days.all()]:
            if not any(_same(fault, other) for other in faults):
                faults.append(fault)
        fits = {fault: fits.get(fault) or self._fit(null, fault, best) for fault in faults}
        if not fits:
            return None
        rivals = list(fits.values())
        leader = max(rivals, key=lambda fit: fit.evidence)
        if (load := leader.faults[-1]).cause == "unmetered_load" and load.curve is None:
            absences = filter(None, (stops.with_absence(stop, load) for stop in self._stops))
            rivals += [self.model.fit([*null.faults, f], leader.variances) for f in absences]
        # A far-end customer beside some other fault can look like a fault of its own meter.
        for far in (fault for fault in faults if fault.cause == "far_end"):
            if meters and (meter := meters[0].fault).row == far.row and not meter.days.all():
                both = [*null.faults, far, scan.unmetered_on(meter)]
                rivals.append(self.model.fit(both, best.variances))
        # The meters that were not fitted gain as little from a fit as any that was.
        gains = [fits[p.fault].evidence - null.evidence - p.log_odds for p in meters or proposals]
        gain = min(gains) if meters else min([0, *gains])
        return self._verdict(null, rivals, {k: v + gain for k, v in others.items()})

    def _fit(self, null: Fit, fault: Fault, start: Fit) -> Fit:
        fit = self.model.fit([*null.faults, fault], start.variances)
        plain = fault.cause == "unmetered_load" and fault.curve is None
        return unmetered.redated(self.model, fit) if plain and not is_scattered(fault.days) else fit

    def _verdict(self, null: Fit, fits: list[Fit], others: MeterOdds) -> Verdict | None:
        fits.sort(key=lambda fit: -fit.evidence)
        odds: dict[Fault, float] = {}
        for fit in fits:
            if not any(_same(fit.faults[-1], other) for other in odds):
                odds[fit.faults[-1]] = fit.evidence - null.evidence
        every = np.array([*odds.values(), *others.values(), 0])
        probabilities: dict[tuple[str, int | None], float] = defaultdict(float)
        keys = [*((fault.cause, fault.row) for fault in odds), *others]
        for key, probability in zip(keys, np.exp(every - log_sum(every)).tolist(), strict=False):
            probabilities[key] += probability
        for position, fault in enumerate(odds):
            if fault.cause == "wrong_area":
                against = log_sum(np.delete(every, position))
                self.misplaced[fault.row] = Proposal(fault, odds[fault] - against)
        if (log_odds := log_sum(every[:-1])) < LEAST_LOG_ODDS:
            return None
        return Verdict(fits[0].faults[-1], fits[0], log_odds, dict(probabilities))


def _same(one: Fault, other: Fault) -> bool:
    """Whether two hypotheses are one. A meter's covers all the days that might be its own."""
    if (one.cause, one.row) != (other.cause, other.row):
        return False
    return (not one.unseen and one.cause != "meter_reversed") or (one.shape == other.shape).all()


def _autocorrelation(series: Floats) -> float:
    return float(series[1:] @ series[:-1] / (series @ series + TINY))
