"""What the verdicts' faults add to the loss, with one effect for each spell of each cause."""

from collections import defaultdict
from dataclasses import dataclass, replace

import numpy as np

from taiqu.core.arrays import Floats, Mask
from taiqu.jobs.loss.diagnosis.inference import priors
from taiqu.jobs.loss.diagnosis.inference.hourly import TINY, HourlyBalance
from taiqu.jobs.loss.diagnosis.inference.model import Fault, Fit, LossModel
from taiqu.jobs.loss.diagnosis.inference.search import Verdict

MARGINAL_ERROR = 0.7  # Of the line loss on a customer's further kWh, which depends on its place.
SPELL_GAP_DAYS = 14  # After so many sound days, a fault is a new one.


@dataclass(frozen=True, eq=False)
class Effect:
    """The energy itself, without the line loss that it brings."""

    verdict: Verdict
    days: Mask
    kwh: Floats  # [day]
    error_kwh: float  # Of the sum.

    def probabilities(self, hourly: HourlyBalance | None) -> tuple[dict[str, float], Floats]:
        """Of each cause; and of each customer, up to the last that has any."""
        by_cause: dict[str, float] = defaultdict(float)
        rows, weights = [], []
        for (cause, row), probability in self.verdict.probabilities.items():
            if cause == "unmetered_load":
                for kind, share in self._unmetered_kinds(hourly).items():
                    by_cause[kind] += probability * share
            elif cause != "far_end":
                by_cause[cause] += probability
                rows.append(row or 0)
                weights.append(probability * (row is not None))
        return by_cause, np.bincount(np.array(rows, int), weights, 1).astype(float)

    def _unmetered_kinds(self, hourly: HourlyBalance | None) -> dict[str, float]:
        """A steady rise is a load. A fall is generation if it varies as sunshine does."""
        first, last = np.flatnonzero(self.days)[[0, -1]]
        kwh = self.kwh[first : last + 1]
        variation = max(kwh.std() / (abs(kwh.mean()) + TINY), 0.05)
        weights = dict.fromkeys(("unmetered_load", "unregistered_generation", "unexplained"), TINY)
        for kind, share, sign, median, log_sd in priors.UNMETERED_KINDS:
            density = np.exp(-((np.log(variation / median) / log_sd) ** 2) / 2) / log_sd
            weights[kind] += float(share * density * (sign * kwh.mean() > 0))
        if hourly:
            at_midday = hourly.midday_dip_kwh(self.days) > -kwh.mean() / 2
            weights["unregistered_generation"] *= priors.MIDDAY_FACTOR ** (1 if at_midday else -1)
        return {kind: weight / sum(weights.values()) for kind, weight in weights.items()}


def effects(verdicts: list[Verdict], model: LossModel, fit: Fit, repairs: Mask) -> list[Effect]:
    """A change in a fault's size is part of that fault. `repairs` is [row, day]."""
    merged: list[Effect] = []
    for verdict in sorted(verdicts, key=lambda v: (v.fault.row is None, -v.fault.days.sum())):
        if (fault := verdict.fault).cause == "far_end":
            continue
        kwh, error_kwh = _energy(model, fit, fault)
        hosts = [n for n, host in enumerate(merged) if _is_part(fault, kwh, host)]
        if not hosts:
            days = fault.days if fault.zero_days is None else fault.zero_days
            merged.append(Effect(verdict, days, kwh, error_kwh))
            continue
        host = merged[hosts[0]]
        error_kwh = float(np.hypot(host.error_kwh, error_kwh))
        merged[hosts[0]] = Effect(host.verdict, host.days | fault.days, host.kwh + kwh, error_kwh)
    return [spell for effect in merged for spell in _spells(effect, repairs)]


def _energy(model: LossModel, fit: Fit, fault: Fault) -> tuple[Floats, float]:
    if fault.cause in ("meter_reversed", "wrong_area"):  # The meter shows this energy itself.
        return fault.shape * (-1 if fault.cause == "wrong_area" else -2), 0
    kwh, error_kwh = model.effect(fit, fault)
    rate = 0 if fault.cause == "head_ratio" else model.marginal_rate
    return kwh / (1 + rate), float(np.hypot(error_kwh, MARGINAL_ERROR * rate * kwh.sum()))


def _is_part(fault: Fault, kwh: Floats, host: Effect) -> bool:
    other = host.verdict.fault
    if fault.cause == "unmetered_load" and other.cause == "meter_stopped":
        return bool(host.days[fault.days].all() and abs(kwh.sum()) < host.kwh[fault.days].sum())
    adjoining = np.convolve(host.days, np.ones(3), "same")[fault.days].any()
    return bool(adjoining and (fault.cause, fault.row) == (other.cause, other.row))


def _spells(effect: Effect, repairs: Mask) -> list[Effect]:
    """Parted where the fault was away for long, or from the day of a repair."""
    row, shown = effect.verdict.fault.row, np.flatnonzero(effect.days)
    repaired = np.cumsum(repairs[row] & ~effect.days) if row is not None else 0 * effect.days
    breaks = (np.diff(shown) > SPELL_GAP_DAYS) | (np.diff(repaired[shown]) > 0)
    spells = []
    for part in np.split(shown, np.flatnonzero(breaks) + 1):
        days = np.isin(np.arange(len(effect.days)), part)
        error_kwh = effect.error_kwh * len(part) / len(shown)
        spells.append(replace(effect, days=days, kwh=effect.kwh * days, error_kwh=error_kwh))
    return spells
