"""Faults whose days a meter's own readings give away: it shows nothing, or only export."""

from collections import Counter
from dataclasses import replace

import numpy as np

from taiqu.core.arrays import Floats, Mask, runs
from taiqu.jobs.loss.diagnosis.inference import priors
from taiqu.jobs.loss.diagnosis.inference.daily import ZERO_SHARE, zero_days
from taiqu.jobs.loss.diagnosis.inference.daysets import is_scattered
from taiqu.jobs.loss.diagnosis.inference.hourly import TINY
from taiqu.jobs.loss.diagnosis.inference.model import Fault, Fit, LossModel, Proposal, support_of
from taiqu.jobs.loss.diagnosis.inference.records import FaultPrior

USUAL_DAYS = 14  # A stopped meter's usual use is that of so many days nearest to the stop.
LEAST_DAYS = 3
LEAST_USUAL_SHARE = 0.001  # Of supply. The balance cannot show a smaller customer.


def hypotheses(model: LossModel, prior: FaultPrior) -> list[Fault]:
    """One for each stretch in which a customer's meter shows no import."""
    balance, day = model.balance, np.arange(len(model.balance))
    zero = zero_days(balance.gross_kwh)
    no_import = zero | (balance.gross_kwh + balance.net_kwh <= 2 * ZERO_SHARE * balance.gross_kwh)
    shown = no_import & balance.read
    rows = np.flatnonzero(shown.sum(axis=1) >= LEAST_DAYS)
    indices, firsts, ends = runs(((no_import | ~balance.read) & balance.listed)[rows])
    stretches = [
        (row, (day >= first + shown[row, first:end].argmax()) & (day < end))
        for row, first, end in zip(rows[indices].tolist(), firsts, ends, strict=True)
        if shown[row, first:end].sum() >= LEAST_DAYS
    ]
    faults, counts = [], Counter(row for row, _ in stretches)
    for row, days in stretches:
        # A customer who is often away is less likely to have a fault in any one such stretch.
        factor = (1 + priors.STOP_EVENT_FACTOR * prior.starts[row, days.argmax()]) / counts[
            row
        ] ** 2
        factor *= 1 if days[-1] else priors.mended_factor(days.sum())
        others = balance.read[row] & ~no_import[row]
        if zero[row, days].mean() < 0.5:
            odds = priors.REVERSED_ODDS if others.any() else priors.OLDER_REVERSED_ODDS
            faults.append(_reversed(row, days, balance.net_kwh[row] * days, odds * factor))
        elif fault := _stopped(model, row, days, others, priors.STOPPED_ODDS * factor):
            faults.append(fault)
    return faults


def _reversed(row: int, days: Mask, kwh: Floats, odds: float) -> Fault:
    """The use is missing from the sales, and is counted as supply too."""

    def density(coefficient: Floats) -> Floats:
        return np.log(odds) + priors.log_coefficient("meter_reversed", coefficient)

    variation = (2 * priors.METER_VARIATION * abs(kwh[days].mean()), priors.METER_VARIATION_LOG_SD)
    support = support_of("meter_reversed")
    return Fault("meter_reversed", row, days, kwh, -2.1, 0.2, support, density, *variation, row)


def _stopped(model: LossModel, row: int, days: Mask, others: Mask, odds: float) -> Fault | None:
    """The customer goes on as usual, or as its curve shows if only the register has stopped."""
    balance, least_kwh = model.balance, LEAST_USUAL_SHARE * model.supply_kwh
    (first, last), nearest = np.flatnonzero(days)[[0, -1]], np.flatnonzero(others)
    nearest = nearest[np.argsort(np.maximum(first - nearest, nearest - last))[:USUAL_DAYS]]
    kwh = balance.net_kwh[row, nearest]
    shape = 24.0 * days * (balance.hourly.kw[row].mean(axis=1) if balance.hourly else 0)
    if 2 * np.count_nonzero(shape > least_kwh) > days.sum():
        variation, odds = 0.05, odds * priors.LIVE_CURVE_FACTOR
    elif len(kwh) and kwh.mean() > least_kwh:
        # Its use follows the area's load, about half of the way.
        trend = np.sqrt(model.load.clip(0.1) / max(model.load[nearest].mean(), 0.1))
        shape, variation = kwh.mean() * trend * days, max(kwh.std() / kwh.mean(), 0.1)
    else:
        return None
    mean, sd = 1 + model.marginal_rate, 0.12 + 0.4 * min(variation, 1) + 0.3 / (len(kwh) + 1)

    def density(coefficient: Floats) -> Floats:
        return np.log(odds / coefficient) + priors.log_student(np.log(coefficient / mean), sd)

    support, own = support_of("meter_stopped"), (variation * shape[days].mean(), 1.5)
    return Fault("meter_stopped", row, days, shape, mean, 1.3 * sd, support, density, *own)


def with_absence(stop: Fault, load: Fault) -> Fault | None:
    """An unmetered load that starts with a stop, as the use of a customer who then went away."""
    if load.days.argmax() != stop.days.argmax() or not stop.days[load.days].all():
        return None
    if stop.cause != "meter_stopped" or load.is_on(stop.days) or is_scattered(load.days):
        return None
    usual_kwh = stop.shape[stop.days].mean()

    def density(kwh: Floats) -> Floats:
        return stop.log_density(kwh / usual_kwh) + np.log(priors.USE_CHANGE_PER_DAY / usual_kwh)

    load = replace(load, support=stop.support * usual_kwh, log_density=density)
    return replace(load, cause=stop.cause, row=stop.row, zero_days=stop.days)


def scored(faults: list[Fault], fit: Fit) -> list[Proposal]:
    """Those that are not in the fit, the likeliest first."""
    proposals = []
    for fault in faults:
        if any(
            (other.cause, other.row) == (fault.cause, fault.row) and (other.days @ fault.days)
            for other in fit.faults
        ):
            continue
        product = fault.shape @ fit.weighted
        information = float(fault.shape @ fit.precision @ fault.shape + TINY)
        low = max(fault.mean - 2 * fault.sd, fault.support[0])
        size = np.clip([product / information], low, fault.mean + 2 * fault.sd)
        odds = fit.gain(size * (2 * product - size * information)) + fault.log_density(size)
        proposals.append(Proposal(fault, odds[0] + np.log(2.5 * min(information**-0.5, fault.sd))))
    return sorted(proposals, key=lambda proposal: -proposal.log_odds)
