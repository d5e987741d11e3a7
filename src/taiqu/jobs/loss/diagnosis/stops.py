"""Faults whose days a meter's own readings give away: it shows nothing, or only export."""

from functools import partial

import numpy as np

from taiqu.core.arrays import Floats, Mask, runs
from taiqu.jobs.loss.diagnosis import priors
from taiqu.jobs.loss.diagnosis.daily import ZERO_SHARE, DailyBalance, zero_days
from taiqu.jobs.loss.diagnosis.hourly import TINY
from taiqu.jobs.loss.diagnosis.model import Fault, Fit, LossModel
from taiqu.jobs.loss.diagnosis.records import FaultPrior
from taiqu.jobs.loss.diagnosis.scan import METER_VARIATION, SUPPORT, Proposal

USUAL_DAYS = 14  # A stopped meter's usual use is that of so many days nearest to the stop.
LEAST_DAYS = 2
SHORT_ABSENCE_DAYS = 14  # Homes are often empty for less, and stops are seldom mended so soon.
LEAST_USUAL_SHARE = 0.001  # Of supply. The balance cannot show a smaller customer.


def evident_faults(model: LossModel, prior: FaultPrior) -> list[Fault]:
    """A hypothesis for each stretch in which a customer's meter shows no import."""
    balance = model.balance
    zero = zero_days(balance.gross_kwh)
    no_import = zero | (balance.gross_kwh + balance.net_kwh <= 2 * ZERO_SHARE * balance.gross_kwh)
    shown = no_import & balance.read
    if not len(rows := np.flatnonzero(shown.sum(axis=1) >= LEAST_DAYS)):
        return []
    stretches = []
    for index, first, end in zip(
        *runs((no_import | ~balance.read)[rows] & balance.listed[rows]), strict=True
    ):
        row, days = int(rows[index]), np.zeros(len(balance), bool)
        if shown[row, first:end].sum() >= LEAST_DAYS:
            days[first + shown[row, first:end].argmax() : end] = True
            stretches.append((row, days))
    faults, counts = [], np.bincount([row for row, _ in stretches], minlength=1)
    for row, days in stretches:
        # A customer who is often away is less likely to have a fault in any one such stretch.
        log_factor = prior.log_factor(row, days) - 2 * np.log(counts[row])
        log_factor += 0 if days[-1] else 2 * np.log(min(days.sum() / SHORT_ABSENCE_DAYS, 1))
        others = balance.read[row] & ~no_import[row]
        if log_factor == -np.inf:
            continue
        if zero[row, days].mean() < 0.5:
            odds = priors.REVERSED_ODDS if others.any() else priors.OLDER_REVERSED_ODDS
            faults.append(_reversed(balance, row, days, np.log(odds) + log_factor))
        elif fault := _stopped(model, row, days, others, np.log(priors.STOPPED_ODDS) + log_factor):
            faults.append(fault)
    return faults


def _reversed(balance: DailyBalance, row: int, days: Mask, log_prior: float) -> Fault:
    """The use is missing from the sales, and is counted as supply too."""
    low, high = priors.COEFFICIENT_RANGE["meter_reversed"]

    def log_density(coefficient: Floats) -> Floats:
        return log_prior + priors.log_coefficient("meter_reversed", coefficient)

    shape, support = balance.net_kwh[row] * days, low + (high - low) * SUPPORT
    variation_kwh = 2 * METER_VARIATION * abs(shape[days].mean())
    return Fault(
        "meter_reversed", row, days, shape, -2.1, 0.2, support, log_density, variation_kwh, 1.2, row
    )


def _stopped(
    model: LossModel, row: int, days: Mask, others: Mask, log_prior: float
) -> Fault | None:
    """The customer goes on as usual, or as its curve shows if only the register has stopped."""
    balance, day = model.balance, np.arange(len(days))
    first, last = day[days][[0, -1]]
    nearest = day[others][np.argsort(np.maximum(first - day, day - last)[others], kind="stable")][
        :USUAL_DAYS
    ]
    curve_kwh = 24 * balance.hourly.kw[row].mean(axis=1) * days if balance.hourly else 0 * day
    least_kwh = LEAST_USUAL_SHARE * model.supply_kwh
    if np.median(curve_kwh[days]) > least_kwh:
        shape, variation, log_prior = curve_kwh.astype(float), 0.05, 2.0
    elif len(nearest) and (kwh := balance.net_kwh[row, nearest]).mean() > least_kwh:
        # Its use follows the area's load, about half of the way.
        trend = np.sqrt(model.load.clip(0.1) / max(model.load[nearest].mean(), 0.1))
        shape, variation = kwh.mean() * trend * days, max(kwh.std() / kwh.mean(), 0.1)
    else:
        return None
    low, high = priors.COEFFICIENT_RANGE["meter_stopped"]
    mean, sd = 1 + model.marginal_rate, 0.12 + 0.4 * min(variation, 1) + 0.3 / (len(nearest) + 1)
    log_density = partial(_log_usual, log_prior, mean, sd)
    variation_kwh = variation * shape[days].mean()
    return Fault(
        "meter_stopped",
        row,
        days,
        shape,
        mean,
        1.3 * sd,
        low * (high / low) ** SUPPORT,
        log_density,
        variation_kwh,
        1.5,
    )


def _log_usual(log_prior: float, mean: float, sd: float, coefficient: Floats) -> Floats:
    return log_prior + priors.log_student(np.log(coefficient / mean), sd) - np.log(coefficient)


def scored(faults: list[Fault], fit: Fit) -> list[Proposal]:
    """Those that are not in the fit yet, the likeliest first, with rough log odds."""
    proposals = []
    for fault in faults:
        if fault not in fit.faults:
            product, information = (
                fault.shape @ fit.weighted,
                fault.shape @ fit.precision @ fault.shape + TINY,
            )
            coefficient = np.clip(
                [product / information], fault.mean - 2 * fault.sd, fault.mean + 2 * fault.sd
            )
            coefficient = coefficient.clip(fault.support[0], fault.support[-1])
            odds = fit.gain(
                coefficient * (2 * product - coefficient * information)
            ) + fault.log_density(coefficient)
            proposals.append(
                Proposal(fault, float(odds[0] + np.log(2.5 * min(information**-0.5, fault.sd))))
            )
    return sorted(proposals, key=lambda proposal: -proposal.log_odds)
