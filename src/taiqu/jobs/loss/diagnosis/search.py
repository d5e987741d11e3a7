"""Explain an area's loss one term at a time, then weigh each term again beside the others."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

import numpy as np

from taiqu.core.arrays import Floats, Mask
from taiqu.jobs.loss.diagnosis.daily import DailyModel, Fit, Term
from taiqu.jobs.loss.diagnosis.finding import SHORTLIST
from taiqu.jobs.loss.diagnosis.hidden import clock, lookalikes, one_offs, stopped
from taiqu.jobs.loss.diagnosis.hours import TINY
from taiqu.jobs.loss.diagnosis.hypotheses import Hypotheses
from taiqu.jobs.loss.diagnosis.intraday import Gains, Intraday
from taiqu.jobs.loss.diagnosis.ledger import Ledger
from taiqu.jobs.loss.diagnosis.odds import Option, log_sum
from taiqu.jobs.loss.diagnosis.spells import high_days, slow_days

HARMLESS = ("far_end", "wander")
MOST_TERMS = 6
LEAST_LOG_ODDS = 2.0  # For a term to enter the model.
SCREEN_GAIN = 7.0  # An area in which nothing gains this much log likelihood is searched no further.
SCREEN_HANDICAP = 2.0  # More is asked of all but a possible stranger.
SCREEN_COEFFICIENT, SCREEN_SHARE = 0.2, 0.003  # The least size: of a meter's use, and of supply.
SCREEN_ODD_WEIGHT = 0.7  # Sound areas have odd days, so one must stand out more.
FOREIGN_LOG_ODDS = 3  # With these, a meter whose voltage is foreign is as likely misplaced as not.
LEAST_MEMORY = 0.25  # Residuals that alternate this much hint at mistimed readings.


@dataclass(frozen=True, eq=False)
class Verdict:
    """The likeliest term, and the probability of each rival explanation by cause and row."""

    term: Term
    log_odds: float  # Of any explanation against none.
    chances: dict[tuple[str, int | None], float]
    strangers: list[Option]  # Customers who may be fed elsewhere.

    @property
    def chance_of_fault(self) -> float:
        sound = sum(chance for (cause, _), chance in self.chances.items() if cause in HARMLESS)
        return float(1 - np.exp(-np.logaddexp(0, self.log_odds)) - sound)


@dataclass(frozen=True, eq=False)
class Explanation:
    verdicts: list[Verdict]
    fit: Fit
    search: "Search"
    strangers: list[Option]  # With their log odds against every other explanation.


class Search:
    def __init__(self, ledger: Ledger, foreign: Mask) -> None:
        """`foreign` marks the customers whose voltage does not follow the area's."""
        self._ledger, self._foreign = ledger, foreign
        self._intraday = Intraday(ledger.hours) if ledger.hours else None
        self.model = DailyModel(ledger, self._intraday.technical() if self._intraday else None)
        self._steps = np.triu(np.ones((len(ledger), len(ledger))))

    def run(self) -> Explanation:
        verdicts: list[Verdict] = []
        strangers: list[Option] = []
        fit = self.model.fit([])
        # Reading times that differ are common, and blur all else, so they are allowed for first.
        if (self._intraday or _memory(fit) < -LEAST_MEMORY) and (
            late := clock(self._ledger, fit)
        ).log_odds > 0:
            verdicts.append(_verdict([late], {}))
            fit = self.model.fit([late.term])
        while len(verdicts) < min(MOST_TERMS, len(self._ledger) // 5):
            terms = [verdict.term for verdict in verdicts]
            if not self._promising(terms, fit):
                break
            verdict = self._weigh(terms, fit)
            strangers += verdict.strangers
            if verdict.log_odds < LEAST_LOG_ODDS:
                break
            verdicts.append(verdict)
            fit = self.model.fit([*terms, verdict.term])
        if len(verdicts) > 1 and any(verdict.term.cause not in HARMLESS for verdict in verdicts):
            verdicts = self._reweighed(verdicts)
            fit = self.model.fit([verdict.term for verdict in verdicts])
            strangers += [option for verdict in verdicts for option in verdict.strangers]
        return Explanation(verdicts, fit, self, strangers)

    def _reweighed(self, verdicts: list[Verdict]) -> list[Verdict]:
        done: list[Verdict] = []
        for position in range(len(verdicts)):
            others = [verdict.term for verdict in (*done, *verdicts[position + 1 :])]
            if len(done) == len(verdicts) - 1 and _same_days(done, verdicts):
                done.append(verdicts[position])  # It was weighed beside these very terms.
            elif (verdict := self._weigh(others, self.model.fit(others))).log_odds > LEAST_LOG_ODDS:
                done.append(verdict)
        return done

    def _known(self, terms: Sequence[Term], fit: Fit) -> Floats:
        """[row, day]: the coefficients of the meter faults among the terms."""
        known = np.zeros((len(self._ledger.ids) + 1, len(self._ledger)), np.float32)
        for term, size in zip(terms, fit.sizes, strict=True):
            if term.row is not None and term.noise is None and term.cause != "far_end":
                known[term.row] += size * term.days
        return known

    def _curves(self, terms: Sequence[Term], fit: Fit, sets: Floats) -> Gains | None:
        return self._intraday.gains(sets, self._known(terms, fit)) if self._intraday else None

    def hourly_residual(self, terms: Sequence[Term], fit: Fit) -> Floats | None:
        return self._intraday.residual(self._known(terms, fit)) if self._intraday else None

    def _slow_days(self, fit: Fit, curves: Gains | None) -> tuple[Mask, float]:
        ledger = self._ledger
        return slow_days(ledger.net_kwh * ~ledger.drifts, ledger.habits, fit, curves)

    def _promising(self, terms: Sequence[Term], fit: Fit) -> bool:
        """A quick look, which spares most sound areas the full search."""
        ledger, steps = self._ledger, self._steps
        rows = np.vstack([ledger.net_kwh, ledger.sold_kwh, np.ones(len(ledger))])
        products, information = (rows * fit.weighted) @ steps.T, fit.information(rows, steps)
        # What could only be a small matter, or a sound customer's line loss, does not count.
        least = np.r_[
            np.full(len(rows) - 1, SCREEN_COEFFICIENT), SCREEN_SHARE * ledger.supply_kwh.mean()
        ]
        size = np.maximum(np.abs(products) / information, least[:, None])
        explained = size * (2 * np.abs(products) - size * information)
        # Another area may bear a stranger out, so it needs less to go on.
        strange = explained[products[:, 0] < 0, 0].max(initial=0)
        odd = (fit.weighted**2 / (np.diag(fit.precision) + TINY)).max() * SCREEN_ODD_WEIGHT
        gains = fit.gain(np.array([strange, max(explained.max(), odd)]))
        # Once a meter is in question, a further term might clear it.
        best = max(gains[0], gains[1] - (0 if _rows(terms) else SCREEN_HANDICAP))
        if curves := self._curves(terms, fit, steps):
            unit = fit.squares / fit.freedom
            score = products[:-1] / unit + curves.value / curves.variance
            both = score**2 / (information[:-1] / unit + 1 / curves.variance) / 2
            best = max(best, both.max())
        if best > SCREEN_GAIN or self._foreign.any():
            return True
        return self._slow_days(fit, curves)[1] > 0

    def _sets(self, terms: list[Term], fit: Fit) -> Floats:
        """[set, day]: the steps from each day on, and the likeliest sets of scattered days."""
        high = high_days(self.model, terms, fit)
        slow, gained = self._slow_days(fit, self._curves(terms, fit, self._steps))
        proposed = [high, ~high, *([slow] if gained > 0 and (slow != high).any() else [])]
        # A set that is just a step, or no more than an odd day, is weighed as that.
        spells = [
            days
            for days in proposed
            if 2 <= days.sum() <= len(days) - 2 and (days[:-1] > days[1:]).any()
        ]
        return np.vstack([self._steps, *spells], dtype=float)

    def _weigh(self, terms: list[Term], fit: Fit) -> Verdict:
        ledger, sets = self._ledger, self._sets(terms, fit)
        hypotheses = Hypotheses(ledger, fit, sets, self._curves(terms, fit, sets))
        meters = hypotheses.meters()
        named = [term for term in terms if term.cause != "head_ratio"]
        taken = _rows(term for term in named if term.cause != "far_end")
        stops = [stop for stop in stopped(ledger, fit) if stop.term.row not in taken]
        # A meter that falls to zero as the loss rises would also fit a stranger that has left.
        meters["wrong_area"][_rows(stop.term for stop in stops if stop.log_odds > 0)] = -np.inf
        meters["wrong_area"][self._foreign] += np.log(len(ledger.ids) + 1) + FOREIGN_LOG_ODDS
        for odds in meters.values():
            odds[taken] = -np.inf
        options, rivals, rest = _likeliest(hypotheses, meters)
        if rivals and max(rivals)[0] > 0:
            fault = options[rivals.index(max(rivals))]
            habit_odds = hypotheses.habit_odds(fault.term, max(rivals)[1])
            steady = [term for term in terms if term.cause != "wander"]
            with_fault = self.model.fit([*steady, fault.term])
            options += lookalikes(ledger, with_fault, fault, habit_odds, stops)
        options += stops
        # A hidden load may start the day after a home falls empty.
        rivals += [(s.log_odds, min(int(s.term.days.argmax()) + 1, len(ledger) - 1)) for s in stops]
        options += [hypotheses.head(), *one_offs(fit)]
        if len(ledger.ids):
            options.append(hypotheses.far_end(_rows(named)))
        options += hypotheses.unseen([max(rivals)[1]] if rivals else [])
        if not any(term.cause == "clock_offset" and term.noise is not None for term in terms):
            options.append(clock(ledger, fit))
        return _verdict(options, rest)


def _likeliest(
    hypotheses: Hypotheses, meters: dict[str, Floats]
) -> tuple[list[Option], list[tuple[float, int]], dict[str, float]]:
    """By cause, the likeliest few meters; each one's log odds and best set of days; and the log
    odds of all the others together."""
    options, rivals, rest = [], [], {}
    for cause, odds in meters.items():
        top = odds.max(axis=1, initial=-1 / TINY)
        summed = top + np.log(np.exp(odds - top[:, None]).sum(axis=1) + TINY)
        order = np.argsort(-summed, kind="stable")
        rest[cause] = log_sum(summed[order[SHORTLIST:]])
        for row in order[:SHORTLIST].tolist():
            chosen = int(odds[row].argmax())
            options.append(Option(summed[row], hypotheses.meter_term(cause, row, chosen)))
            rivals.append((summed[row], chosen))
    return options, rivals, rest


def _rows(terms: Iterable[Term]) -> list[int]:
    return [term.row for term in terms if term.row is not None]


def _same_days(now: list[Verdict], before: list[Verdict]) -> bool:
    pairs = [(a.term, b.term) for a, b in zip(now, before, strict=False)]
    return all((a.cause, a.row) == (b.cause, b.row) and (a.days == b.days).all() for a, b in pairs)


def _memory(fit: Fit) -> float:
    """The correlation of the residuals from one day to the next."""
    return float(fit.weighted[1:] @ fit.weighted[:-1] / (fit.weighted @ fit.weighted + TINY))


def _verdict(options: list[Option], rest: dict[str, float]) -> Verdict:
    """`rest` has the log odds of the meters that are not among the options."""
    odds = np.array([option.log_odds for option in options] + list(rest.values()))
    total = log_sum(np.r_[odds, 0])
    chances: dict[tuple[str, int | None], float] = defaultdict(float)
    chances |= {(cause, None): float(np.exp(others - total)) for cause, others in rest.items()}
    strangers = []
    for position, option in enumerate(options):
        chances[option.term.cause, option.term.row] += float(np.exp(option.log_odds - total))
        if option.term.cause == "wrong_area":
            against = log_sum(np.r_[np.delete(odds, position), 0])
            strangers.append(Option(option.log_odds - against, option.term))
    best = max(options, key=lambda option: option.log_odds)
    return Verdict(best.term, log_sum(odds), dict(chances), strangers)
