"""Findings in the loss that no dated fault explains: its level, its swings and its last days."""

from dataclasses import dataclass, replace

import numpy as np

from taiqu.core.arrays import Floats
from taiqu.core.messages import Message
from taiqu.core.settings.loss import LossSettings
from taiqu.jobs.loss.diagnosis.finding import (
    LEAST_PROBABILITY,
    SHORTLIST,
    Finding,
    describe_days,
    mean_text,
)
from taiqu.jobs.loss.diagnosis.inference import priors
from taiqu.jobs.loss.diagnosis.inference.daily import DailyBalance
from taiqu.jobs.loss.diagnosis.inference.hourly import TINY
from taiqu.jobs.loss.diagnosis.inference.model import Fit, LossModel

LEAST_CAUSE_PROBABILITY = 0.75
RECENT_DAYS = 14  # A level is out of limits if the loss of so many last days is.
ODD_DAY_SCORE, ODD_DAY_SHARE = 12, 0.02  # In median deviations, and as a share of supply.


@dataclass(frozen=True)
class AreaLimits:
    """An area's class limits, and the fleet's settings."""

    negative_below: float
    high_above: float
    settings: LossSettings

    def passed(self, loss_kwh: Floats, supply_kwh: Floats, doubt_kwh: float) -> float | None:
        """The limit that these days together pass by more than the doubt, if they pass one."""
        margin_kwh, loss, supply = (
            self.settings.small_area_margin_kwh,
            loss_kwh.mean(),
            supply_kwh.mean(),
        )
        if margin_kwh > self.settings.small_area_share * supply:
            doubt_kwh = max(doubt_kwh, margin_kwh)
        if loss - doubt_kwh > self.high_above * supply:
            return self.high_above
        return self.negative_below if loss + doubt_kwh < self.negative_below * supply else None

    def least_kwh(self, supply_kwh: float) -> float:
        """What a finding that points to no meter must move in a day."""
        return max(self.settings.least_kwh_per_day, self.settings.least_share * supply_kwh)


def brief_finding(balance: DailyBalance, limits: AreaLimits, least_days: int) -> Finding | None:
    """Too few days to fit anything: only a loss that is out of limits over them all."""
    loss_kwh, supply_kwh = balance.loss_kwh, balance.supply_kwh
    limit = limits.passed(loss_kwh, supply_kwh, balance.resolution_kwh) if len(balance) else None
    if limit is None or _within_tolerance(rate := loss_kwh.sum() / supply_kwh.sum()):
        return None
    evidence = Message(
        "loss.too_few_days", rate=round(rate, 4), days=len(balance), least=least_days
    )
    return Finding("unexplained", balance.dates, loss_kwh - limit * supply_kwh, None, evidence)


def _within_tolerance(rate: float) -> bool:
    return -priors.HEAD_TOLERANCE < rate < 0


class Remainder:
    """An area's loss less the findings so far."""

    def __init__(self, model: LossModel, fit: Fit, findings: list[Finding]) -> None:
        self._model, self._fit, self._balance = model, fit, model.balance
        self._loss_kwh, self._plain = (
            model.balance.loss_kwh.copy(),
            np.ones(len(model.balance), bool),
        )
        for finding in findings:
            days = np.searchsorted(model.balance.dates, finding.dates)
            self._loss_kwh[days] -= finding.daily_kwh
            self._plain[days] = False
        self._supply_kwh = model.balance.supply_kwh - model.balance.loss_kwh + self._loss_kwh
        self._excess_kwh = self._loss_kwh - model.technical_kwh(fit)
        deviations = np.abs(self._excess_kwh)
        usual_kwh = np.sort(deviations)[len(deviations) // 2]
        self._odd = deviations > max(ODD_DAY_SCORE * usual_kwh, ODD_DAY_SHARE * model.supply_kwh)

    def level(self, limits: AreaLimits) -> Finding | None:
        """A loss that is out of limits with no clear start, judged by how it grows with load."""
        balance, recent = self._balance, np.flatnonzero(~self._odd)[-RECENT_DAYS:]
        loss_kwh, supply_kwh = self._loss_kwh, self._supply_kwh
        rate = loss_kwh[recent].sum() / max(supply_kwh[recent].sum(), TINY)
        # A silent meter's estimate may be wholly wrong, so the loss must pass the limit regardless.
        doubt_kwh = balance.silent_kwh[recent].mean() + balance.resolution_kwh / len(recent)
        limit = limits.passed(loss_kwh[recent], supply_kwh[recent], doubt_kwh)
        large = abs(loss_kwh[recent].mean()) >= limits.least_kwh(supply_kwh.mean())
        if limit is None or _within_tolerance(rate) or not large:
            return self._generation()
        cause, probability = _cause_of_level(rate, *self._power_of_load())
        if cause != "head_ratio" and (generation := self._generation()):
            return generation

        # It dates from the day since which the most energy has been beyond the limit.
        beyond_kwh, sign = loss_kwh - limit * supply_kwh, np.sign(rate - limit)
        since_kwh = np.cumsum((sign * beyond_kwh * ~self._odd)[::-1])[::-1]
        days = np.arange(len(balance)) >= since_kwh.argmax()
        rate = float(loss_kwh[days].sum() / max(supply_kwh[days].sum(), TINY))
        code = "diagnosis.level" if self._plain[days].all() else "diagnosis.level_of_rest"
        when, kwh = describe_days(days, balance.dates), abs(mean_text(beyond_kwh[days]))
        level = Message(code, when=when, rate=round(rate, 4), limit=limit, kwh=kwh)
        evidence = Message(f"diagnosis.level_{cause}", level=level)
        finding = Finding(cause, balance.dates[days], beyond_kwh[days], probability, evidence)
        if cause == "head_ratio":
            factor = round((1 - rate) / (1 - priors.USUAL_RATE), 2)
            return replace(finding, meter=balance.head, correction_factor=factor)
        # A meter that showed nothing on any day may have stopped before the data began.
        idle = balance.ids[balance.read.any(axis=1) & ~balance.gross_kwh.any(axis=1)].tolist()
        suspect = sign > 0 and cause != "technical" and len(idle) <= SHORTLIST
        return replace(finding, shortlist=tuple(idle) if suspect else ())

    def _power_of_load(self) -> tuple[float, float]:
        """By how many per cent the loss grows with one per cent of load, and the standard error."""
        loss, load = self._loss_kwh[~self._odd], self._model.load[~self._odd]
        independent = len(loss) / 3
        if hourly := self._balance.hourly:
            used = (hourly.weight > 0) & (hourly.kw[-1] > 0) & self._plain[:, None]
            if used.sum() > len(loss):
                loss, load, independent = hourly.loss_kw[used], hourly.kw[-1][used], used.sum() / 12
        loss, load = loss / (loss.mean() + TINY) - 1, load / (load.mean() + TINY) - 1
        slope = (loss @ load) / (load @ load + TINY)
        variance = (np.square(loss - slope * load).mean() + 1e-6) / (load.var() + TINY)
        return float(slope), float(np.sqrt(variance / independent))

    def _generation(self) -> Finding | None:
        """A loss that is negative by day, beyond the meters' own errors, and not by night."""
        hourly, dates = self._balance.hourly, self._balance.dates
        if not hourly or not self._plain.all():
            return None
        losses, loads = (
            hourly.day_and_night(kw, self._plain) for kw in (hourly.loss_kw, np.abs(hourly.kw[-1]))
        )
        sunlit, night = np.array(losses) / (np.array(loads) + TINY) / priors.HEAD_TOLERANCE
        kwh = np.full(len(dates), -hourly.midday_dip_kwh(self._plain))
        if night < -0.5 or sunlit > -1 or kwh[0] >= 0:
            return None
        when = describe_days(self._plain, dates)
        evidence = Message("diagnosis.generation_at_midday", when=when, kwh=-mean_text(kwh))
        # The further below 0, the less can meters' errors or instant values be the cause.
        odds = priors.MIDDAY_FACTOR / 10 * sunlit**2
        return Finding("unregistered_generation", dates, kwh, float(odds / (1 + odds)), evidence)

    def last_days(self, limits: AreaLimits) -> Finding | None:
        """A last day or two out of limits, in an area that seldom has an odd day."""
        balance, days = self._balance, np.logical_and.accumulate(self._odd[::-1])[::-1]
        if not days.any() or (self._odd & ~days).sum() > 1 or not self._plain[-1]:
            return None
        doubt_kwh = balance.resolution_kwh
        if limits.passed(balance.loss_kwh[days], balance.supply_kwh[days], doubt_kwh) is None:
            return None
        when, kwh = describe_days(days, balance.dates), self._excess_kwh[days]
        evidence = Message("diagnosis.unexplained", when=when, kwh=mean_text(kwh))
        return Finding("unexplained", balance.dates[days], kwh, None, evidence)

    def timing(self) -> Finding | None:
        """Meters that are read at different times move energy from one day to the next."""
        balance, fit, cause = self._balance, self._fit, "clock_offset"
        if (hourly := balance.hourly) and (lag := hourly.lag_hours):
            kwh = np.abs(lag * np.diff(hourly.midnight_kw))
            code = "loss.head_clock_fast" if lag > 0 else "loss.head_clock_slow"
            swing = Message("loss.clock_offset", kwh=mean_text(kwh))
            evidence = Message(code, swing=swing, hours=abs(lag))
            return Finding(cause, balance.dates, kwh, 1, evidence, balance.head, provisional=False)
        white, timing, *others = fit.variances.shared
        if timing < max(white, balance.resolution_kwh**2):
            return None
        # How much worse the days fit if the same variance is white noise.
        plain = replace(fit.variances, shared=np.array([white + timing, timing / 100, *others]))
        gain = fit.log_likelihood - self._model.fit(fit.faults, plain, iterations=0).log_likelihood
        probability = float(np.exp(-np.logaddexp(0, -gain - np.log(priors.TIMING_ODDS))))
        if probability < LEAST_PROBABILITY:
            return None
        kwh = np.abs(self._excess_kwh)
        evidence = Message("loss.clock_offset", kwh=mean_text(kwh))
        return Finding(cause, balance.dates, kwh, probability, evidence, provisional=False)


def _cause_of_level(rate: float, power: float, error: float) -> tuple[str, float | None]:
    weights = {}
    for cause, (usual, sd, rates) in priors.LEVEL_CAUSES.items():
        width, possible = np.hypot(sd, error), any(low < rate < high for low, high in rates)
        weights[cause] = possible * 0.4 / width * np.exp(-(((power - usual) / width) ** 2) / 2)
    cause = max(weights, key=lambda name: weights[name])
    probability = float(weights[cause] / (sum(weights.values()) + priors.OTHER_POWER_DENSITY))
    return (cause, probability) if probability >= LEAST_CAUSE_PROBABILITY else ("unexplained", None)
