"""Loads and generators that no meter shows. Their ups and downs are noise of their own."""

import numpy as np

from taiqu.core.arrays import Floats, Mask
from taiqu.jobs.loss.diagnosis.inference import priors
from taiqu.jobs.loss.diagnosis.inference.hourly import TINY
from taiqu.jobs.loss.diagnosis.inference.model import (
    SUPPORT,
    Fault,
    Fit,
    LossModel,
    Proposal,
    log_sum,
)

ERRATIC_HANDICAP = 5  # In log odds, so that the chance noise of sound areas is not fitted.


def load_on(model: LossModel, days: Mask, size_kwh: float, log_prior: float) -> Fault:
    """A load of about this size a day, in either direction."""

    def log_density(kwh: Floats) -> Floats:
        return log_prior + priors.log_unmetered(kwh, model.supply_kwh)

    sd, variation = 2 * size_kwh, priors.UNMETERED_VARIATION * size_kwh
    support = 5 * sd * (2 * SUPPORT - 1)
    return Fault("unmetered_load", None, days, 1.0 * days, 0, sd, support, log_density, variation)


def erratic(model: LossModel, fit: Fit) -> Proposal:
    """A load on the days on which the loss's steps from day to day are largest."""
    rest_kwh = model.balance.loss_kwh - model.faults_kwh(fit, fit.faults)
    steps = np.diff(rest_kwh - model.balance.technical_rate * model.supply_kwh * model.load**1.5)
    running, count = np.append(0, np.cumsum(np.append(steps[0], steps) ** 2 + TINY)), len(rest_kwh)
    first, end, log_priors = priors.unmetered_intervals(count, earliest=3)
    length = end - first
    inside = (running[end] - running[first]) / length + TINY
    outside = ((running[-1] - inside * length) / (count - length)).clip(TINY, inside)
    gains = count * np.log(running[-1] / count / outside) - length * np.log(inside / outside)
    # Steps are correlated and have heavy tails, so half of the log likelihood counts.
    odds = np.where(inside > outside, gains / 4 + log_priors, -np.inf)
    best = odds.argmax()
    days, size_kwh = _days(count, first[best], end[best]), 2 * np.sqrt(inside[best])
    return Proposal(load_on(model, days, size_kwh, log_priors[best]), odds[best] - ERRATIC_HANDICAP)


def redated(model: LossModel, fit: Fit) -> Fit:
    """The fit, or a better one with its last load dated by the loss's variance and mean."""
    *others, fault = fit.faults
    if fault.days.all():
        return fit
    kwh = model.effect(fit, fault)[0][fault.days]
    excess_kwh = model.balance.loss_kwh - model.technical_kwh(fit) - model.faults_kwh(fit, others)
    quiet = 2 * fit.variances.shared[0] + np.median(1 / fit.precision.diagonal()[~fault.days]) / 2
    mean_kwh, sd_kwh = kwh.mean(), np.sqrt(kwh.var() + quiet)
    ratios = priors.log_student(excess_kwh - mean_kwh, sd_kwh)
    running = np.append(0, np.cumsum(ratios - priors.log_student(excess_kwh, np.sqrt(quiet))))
    first, end, log_priors = priors.unmetered_intervals(len(ratios), earliest=0)
    odds = running[end] - running[first] + log_priors
    best = odds.argmax()
    if (days := _days(len(ratios), first[best], end[best])).all() or (days == fault.days).all():
        return fit
    log_prior = log_priors[best] + log_sum(odds) - odds[best]
    dated = load_on(model, days, float(np.hypot(mean_kwh, sd_kwh)), log_prior)
    return max(fit, model.fit([*others, dated], fit.variances), key=lambda one: one.evidence)


def _days(count: int, first: int, end: int) -> Mask:
    return (np.arange(count) >= first) & (np.arange(count) < end)
