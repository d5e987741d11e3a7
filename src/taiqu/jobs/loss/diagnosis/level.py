"""Findings in the loss that no dated fault explains: its level, its swings and its last day."""

from dataclasses import dataclass, replace

import numpy as np

from taiqu.core.arrays import Floats, Mask
from taiqu.core.messages import Message
from taiqu.core.settings.loss import LossSettings
from taiqu.jobs.loss.diagnosis import priors
from taiqu.jobs.loss.diagnosis.daily import DailyBalance
from taiqu.jobs.loss.diagnosis.findings import SHORTLIST, Finding, describe_days
from taiqu.jobs.loss.diagnosis.hourly import TINY
from taiqu.jobs.loss.diagnosis.model import Fit, LossModel
from taiqu.stats.robust import robust_scale

LEAST_RATIO_ERROR = 0.15  # The nearest ratios of current transformers differ by more.
MOST_TECHNICAL_RATE = 0.35
LEAST_PROBABILITY = 0.75
RECENT_DAYS = 14  # A level is out of limits if the loss of so many last days is.
HEAD_TOLERANCE = 0.025  # A head meter within its class can make the rate this negative.
ODD_DAY_SCORE, ODD_DAY_SHARE = 8, 0.02  # In standard deviations, and as a share of supply.


@dataclass(frozen=True)
class AreaLimits:
    """An area's class limits, and the fleet's settings."""

    negative_below: float
    high_above: float
    settings: LossSettings

    def beyond_kwh(
        self, loss_kwh: Floats, supply_kwh: Floats, margin_kwh: float = 0
    ) -> Floats | None:
        """Each day's loss less the limit that these days together pass by the margin, if any."""
        for limit, sign in ((self.high_above, 1), (self.negative_below, -1)):
            beyond_kwh = loss_kwh - limit * supply_kwh
            if sign * beyond_kwh.mean() > margin_kwh:
                return beyond_kwh
        return None

    def least_kwh(self, supply_kwh: float) -> float:
        """What a finding that points to no meter must move in a day."""
        return max(self.settings.least_kwh_per_day, self.settings.least_share * supply_kwh)


def brief_finding(balance: DailyBalance, limits: AreaLimits, least_days: int) -> Finding | None:
    """Too few days to fit anything: only a loss that is out of limits over them all."""
    margin_kwh = max(limits.settings.small_area_margin_kwh, balance.resolution_kwh)
    if (
        not len(balance)
        or (kwh := limits.beyond_kwh(balance.loss_kwh, balance.supply_kwh, margin_kwh)) is None
    ):
        return None
    rate = round(balance.loss_kwh.sum() / balance.supply_kwh.sum(), 3)
    evidence = Message("loss.too_few_days", rate=rate, days=len(balance), least=least_days)
    return Finding("unexplained", balance.dates, kwh, None, evidence)


def level_finding(
    balance: DailyBalance, rest_kwh: Floats, plain_days: Mask, odd_days: Mask, limits: AreaLimits
) -> Finding | None:
    """A loss that is out of limits with no clear start, judged by how it grows with the load.

    `rest_kwh` is the loss less the other findings; `plain_days` have none of those.
    """
    supply_kwh = balance.supply_kwh - balance.loss_kwh + rest_kwh
    recent = np.flatnonzero(~odd_days)[-RECENT_DAYS:]
    rate = rest_kwh[recent].sum() / max(supply_kwh[recent].sum(), TINY)
    power, error = _power(balance, rest_kwh, plain_days, odd_days)
    if not (abs(rate) > LEAST_RATIO_ERROR and abs(power - 1) < 0.3) and (
        sun := _generation(balance, plain_days)
    ):
        return sun
    # A silent meter's estimate may be wholly wrong, so the loss must be out of limits regardless.
    margin_kwh = (
        max(limits.settings.small_area_margin_kwh, balance.resolution_kwh / 4)
        * (
            limits.settings.small_area_margin_kwh
            > limits.settings.small_area_share * supply_kwh.mean()
        )
        + balance.silent_kwh[recent].mean()
    )
    if limits.beyond_kwh(rest_kwh[recent], supply_kwh[recent], margin_kwh) is None:
        return None
    if -HEAD_TOLERANCE < rate < 0 or abs(rest_kwh[recent].mean()) < limits.least_kwh(
        supply_kwh.mean()
    ):
        return None

    # It dates from the day since which the most energy has been beyond the limit.
    high = rate > limits.high_above
    limit = limits.high_above if high else limits.negative_below
    beyond_kwh = rest_kwh - limit * supply_kwh
    first = int(np.cumsum((beyond_kwh * ~odd_days)[::-1] * (1 if high else -1))[::-1].argmax())
    days = np.arange(len(balance)) >= first
    rate = rest_kwh[days].sum() / max(supply_kwh[days].sum(), TINY)
    code = "diagnosis.level" if plain_days.all() else "diagnosis.level_of_rest"
    values = {
        "rate": round(rate, 4),
        "limit": limit,
        "kwh": round(round(abs(beyond_kwh[days].mean()), 2), 1),
    }
    level = Message(code, when=describe_days(days, balance.dates), **values)
    cause, probability = _cause_of_level(rate, power, error)
    evidence = Message(f"diagnosis.level_{cause}", level=level)
    finding = Finding(cause, balance.dates[days], beyond_kwh[days], probability, evidence)
    if cause == "head_ratio":
        factor = round((1 - rate) / (1 - priors.USUAL_RATE), 2)
        return replace(finding, meter=balance.head, correction_factor=factor)
    # A meter that showed nothing on any day may have stopped before the data began.
    idle = balance.ids[balance.read.any(axis=1) & ~balance.gross_kwh.any(axis=1)].tolist()
    return (
        replace(finding, shortlist=tuple(idle))
        if high and cause != "technical" and len(idle) <= SHORTLIST
        else finding
    )


def _cause_of_level(rate: float, power: float, error: float) -> tuple[str, float | None]:
    possible = {
        "technical": 0 < rate < MOST_TECHNICAL_RATE,
        "head_ratio": abs(rate) > LEAST_RATIO_ERROR,
        "unmetered_load": rate > 0,
    }
    weights = {}
    for cause, (usual, sd) in priors.LOAD_POWERS.items():
        width = np.hypot(sd, error)
        weights[cause] = (
            possible[cause] * 0.4 / width * np.exp(-(((power - usual) / width) ** 2) / 2)
        )
    cause = max(weights, key=lambda name: weights[name])
    probability = weights[cause] / (sum(weights.values()) + priors.OTHER_POWER_DENSITY)
    return (cause, probability) if probability >= LEAST_PROBABILITY else ("unexplained", None)


def _power(
    balance: DailyBalance, rest_kwh: Floats, plain_days: Mask, odd_days: Mask
) -> tuple[float, float]:
    """By how many per cent the loss grows with one per cent of load, and the standard error."""
    loss, load = rest_kwh[~odd_days], (balance.sold_kwh + 2 * balance.fed_in_kwh)[~odd_days]
    independent = len(loss) / 3
    if hourly := balance.hourly:
        used = (hourly.weight > 0) & (hourly.kw[-1] > 0) & plain_days[:, None]
        if used.sum() > len(rest_kwh):
            loss, load, independent = hourly.loss_kw[used], hourly.kw[-1][used], used.sum() / 12
    loss, load = loss / (loss.mean() + TINY) - 1, load / (load.mean() + TINY) - 1
    slope = (loss @ load) / (load @ load + TINY)
    variance = (np.square(loss - slope * load).mean() + 1e-6) / (load.var() + TINY) / independent
    return float(slope), float(np.sqrt(variance))


def _generation(balance: DailyBalance, plain_days: Mask) -> Finding | None:
    """A loss that is negative by day, beyond the meters' own errors, and not by night."""
    if not (hourly := balance.hourly) or not plain_days.any():
        return None
    sunlit, night = hourly.day_and_night(hourly.loss_kw, plain_days)
    sunlit_kw, night_kw = hourly.day_and_night(np.abs(hourly.kw[-1]), plain_days)
    sunlit_rate, night_rate = sunlit / (sunlit_kw + TINY), night / (night_kw + TINY)
    kwh = hourly.midday_dip_kwh(plain_days)
    if night_rate < -HEAD_TOLERANCE / 2 or sunlit_rate > -HEAD_TOLERANCE or kwh <= 0:
        return None
    # The further below 0, the less can a slow clock or instant values be the cause.
    probability = 1 - 0.3 * HEAD_TOLERANCE / abs(sunlit_rate)
    when = describe_days(np.ones(len(balance), bool), balance.dates)
    evidence = Message("diagnosis.generation_at_midday", when=when, kwh=round(round(kwh, 2), 1))
    return Finding(
        "unregistered_generation", balance.dates, np.full(len(balance), -kwh), probability, evidence
    )


def timing_finding(model: LossModel, fit: Fit, rest_kwh: Floats) -> Finding | None:
    """Meters that are read at different times move energy from one day to the next."""
    balance, (white, timing, *_) = model.balance, fit.variances.shared
    lag_hours = balance.hourly.lag_hours if balance.hourly else 0
    if not lag_hours and timing < max(white, balance.resolution_kwh**2):
        return None
    swing_kwh = np.abs(rest_kwh - model.technical_kwh(fit)) + 0
    if lag_hours and balance.hourly:
        swing_kwh = np.abs(lag_hours * np.diff(balance.hourly.midnight_kw))
    evidence = Message("loss.clock_offset", kwh=round(round(swing_kwh.mean(), 2), 1))
    finding = Finding("clock_offset", balance.dates, swing_kwh, 1, evidence, provisional=False)
    if lag_hours:
        code = "loss.head_clock_fast" if lag_hours > 0 else "loss.head_clock_slow"
        return replace(
            finding,
            meter=balance.head,
            evidence=Message(code, swing=evidence, hours=abs(lag_hours)),
        )
    # How much worse the days fit if the same variance is plain noise.
    shared = fit.variances.shared * [1, 0.01, 1, 1] + [timing, 0, 0, 0]
    plain = model.fit(fit.faults, replace(fit.variances, shared=shared), iterations=0)
    probability = 1 / (1 + np.exp(min(plain.log_likelihood - fit.log_likelihood + 2, 50)))
    return replace(finding, confidence=probability) if probability > 0.9 else None


def odd_days(fit: Fit) -> Mask:
    """Days whose loss is far from what the others predict."""
    return np.abs(fit.residual_kwh) > ODD_DAY_SCORE * (robust_scale(fit.residual_kwh) + TINY)


def last_day_finding(
    balance: DailyBalance, fit: Fit, odd: Mask, limits: AreaLimits
) -> Finding | None:
    """A last day that is out of limits, in an area that seldom has an odd day."""
    kwh, supply_kwh = fit.residual_kwh[-1:], balance.supply_kwh[-1:]
    if not odd[-1] or odd[-2] or odd.sum() > 2 or abs(kwh[0]) < ODD_DAY_SHARE * supply_kwh[0]:
        return None
    if limits.beyond_kwh(balance.loss_kwh[-1:], supply_kwh, balance.resolution_kwh) is None:
        return None
    when = Message("loss.when_since", first=str(balance.dates[-1]))
    evidence = Message("diagnosis.unexplained", when=when, kwh=round(round(kwh[0], 2), 1))
    return Finding("unexplained", balance.dates[-1:], kwh, None, evidence)
