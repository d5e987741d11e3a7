"""A loss that is out of limits on all days, and so shows no start: what its shape says of it."""

import numpy as np

from taiqu.core.arrays import Floats, Mask, ratio
from taiqu.core.messages import Message
from taiqu.jobs.loss.diagnosis.finding import SHORTLIST, Finding, Limits
from taiqu.jobs.loss.diagnosis.hours import TINY, Hours
from taiqu.jobs.loss.diagnosis.ledger import Ledger

# By cause: by what power of the load the loss grows, give or take.
POWERS = {"technical": (1.8, 0.35), "head_ratio": (1.0, 0.1), "unmetered_load": (0.0, 0.3)}
UNEXPLAINED_DENSITY = 0.05
LEAST_RATIO_ERROR = 0.15  # The nearest ratios of current transformers differ by more.
MOST_TECHNICAL_RATE = 0.35
LEAST_CHANCE = 0.75
MIDDAY_CHANCE = 0.9  # That a loss which is negative only by day is generation.
RECENT_DAYS = 14
USUAL_RATE = 0.03
SUN_HOURS, NIGHT_HOURS = (8, 17), (5, 21)
METER_TOLERANCE = 0.01


def level_finding(
    ledger: Ledger, rest_kwh: Floats, plain_days: Mask, limits: Limits
) -> Finding | None:
    """`rest_kwh` is the loss that no fault explains; `plain_days` have no fault on them."""
    recent, since = slice(-RECENT_DAYS, None), ledger.dates[0]
    supply_kwh = (ledger.supply_kwh - ledger.loss_kwh + rest_kwh)[recent].mean()
    kwh, least_kwh = rest_kwh[recent].mean(), limits.least_kwh(supply_kwh)
    rate, when = kwh / max(supply_kwh, TINY), Message("loss.when_always", first=str(since))
    power, error = _power(ledger, rest_kwh, plain_days)
    ratio_like = abs(rate) > LEAST_RATIO_ERROR and abs(power - 1) < 0.3
    sun_kwh = _generation_kwh(ledger.hours, plain_days) if ledger.hours else 0
    if sun_kwh > least_kwh and not ratio_like:
        evidence = Message("loss.generation_at_midday", when=when, kwh=round(sun_kwh, 1))
        return Finding("unregistered_generation", since, -sun_kwh, MIDDAY_CHANCE, evidence)
    # A silent meter's estimate may be wholly wrong, so the loss must be out of limits regardless.
    drift_kwh = min(ledger.drift_kwh[recent].mean(), abs(kwh))
    sure_rate = (kwh - np.sign(kwh) * drift_kwh) / max(supply_kwh, TINY)
    if not limits.abnormal(sure_rate) or abs(kwh) < least_kwh or -METER_TOLERANCE < rate < 0:
        return None

    possible = {
        "technical": 0 < rate < MOST_TECHNICAL_RATE,
        "head_ratio": abs(rate) > LEAST_RATIO_ERROR,
        "unmetered_load": rate > 0,
    }
    weights = {"unexplained": UNEXPLAINED_DENSITY}
    for cause, (usual, spread) in POWERS.items():
        width = np.hypot(spread, error)
        weights[cause] = (
            possible[cause] * 0.4 / width * np.exp(-(((power - usual) / width) ** 2) / 2)
        )
    cause = max(weights, key=lambda name: weights[name])
    chance = weights[cause] / sum(weights.values())
    excess_kwh = kwh - USUAL_RATE * ledger.sold_kwh[recent].mean()
    if cause == "unexplained" or chance < LEAST_CHANCE:
        evidence = Message("loss.unexplained_level", rate=round(rate, 3))
        return Finding("unexplained", since, excess_kwh, 1, evidence, shortlist=_idle(ledger, rate))
    if cause == "head_ratio":
        share = round(1 / ((1 - rate) * (1 + USUAL_RATE)), 2)
        evidence = Message("loss.head_ratio", when=when, share=share)
        return Finding(cause, since, excess_kwh, chance, evidence, ledger.head)
    evidence = Message(f"loss.{cause}_level", rate=round(rate, 3), power=round(power, 1))
    idle = _idle(ledger, rate) if cause == "unmetered_load" else ()
    return Finding(cause, since, excess_kwh, chance, evidence, shortlist=idle)


def _power(ledger: Ledger, rest_kwh: Floats, plain_days: Mask) -> tuple[float, float]:
    """By how many per cent the loss grows with one per cent of load, and the standard error."""
    loss, load, independent = rest_kwh, ledger.sold_kwh + 2 * ledger.fed_in_kwh, len(rest_kwh) / 3
    if hours := ledger.hours:
        used = (hours.weight > 0) & (hours.kw[-1] > 0) & plain_days[:, None]
        if used.sum() > len(rest_kwh):
            loss, load, independent = hours.loss_kw[used], hours.kw[-1][used], used.sum() / 12
    loss, load = loss / (loss.mean() + TINY) - 1, load / (load.mean() + TINY) - 1
    slope = (loss @ load) / (load @ load + TINY)
    error = np.sqrt(
        (np.square(loss - slope * load).mean() + 1e-6) / (load.var() + TINY) / independent
    )
    return float(slope), float(error)


def _idle(ledger: Ledger, rate: float) -> tuple[str, ...]:
    """Meters that showed nothing on any day, if few. One may have stopped before the data began."""
    idle = ledger.ids[ledger.read.any(axis=1) & ~ledger.gross_kwh.any(axis=1)]
    return tuple(idle.tolist()) if rate > 0 and len(idle) <= SHORTLIST else ()


def _profile(hours: Hours, values: Floats, days: Mask) -> tuple[Floats, Floats]:
    """Means by the hour over these days: in the sunlit hours, and at night."""
    weight = hours.weight[days] > 0
    profile = ratio((values[days] * weight).sum(axis=0), weight.sum(axis=0), 0)
    sunlit = (hours.hour > SUN_HOURS[0]) & (hours.hour < SUN_HOURS[1])
    return profile[sunlit], profile[(hours.hour < NIGHT_HOURS[0]) | (hours.hour > NIGHT_HOURS[1])]


def midday_dip_kwh(hours: Hours, days: Mask) -> float:
    """How far the loss in the sunlit hours lies below the night's, in kWh a day."""
    sunlit, night = _profile(hours, hours.loss_kw, days)
    return float((night.mean() - sunlit.mean()) * (SUN_HOURS[1] - SUN_HOURS[0]))


def _generation_kwh(hours: Hours, days: Mask) -> float:
    """The midday dip, if it takes the loss below what the meters' own errors could."""
    sunlit, night = _profile(hours, hours.loss_kw, days)
    day_kw, night_kw = _profile(hours, np.abs(hours.kw[-1]), days)
    negative = sunlit.mean() < -2 * METER_TOLERANCE * day_kw.mean()
    return midday_dip_kwh(hours, days) * (
        negative and night.mean() > -METER_TOLERANCE * night_kw.mean()
    )
