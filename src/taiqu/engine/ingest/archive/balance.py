"""From which day a change of the archive makes its areas' loss rates steady and plausible."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import date, timedelta
from typing import Any

import numpy as np
import polars as pl

from taiqu.core.arrays import Floats, Mask, ratio
from taiqu.core.calendar import Span
from taiqu.core.tables import DATE, TEXT
from taiqu.engine.ingest.archive.history import BASIS, earlier
from taiqu.engine.ingest.archive.sheets import AREA, METER, STATE
from taiqu.stats.robust import MAD_TO_DEVIATION

DAY = timedelta(1)
DATED = {"meter": TEXT, "number": pl.Int64(), "valid_from": DATE, "basis": TEXT}
PLAUSIBLE_RATES = (0.0, 0.08)
LEVEL_SCALE, LEVEL_WEIGHT = 0.02, 3.0  # How fast a rate beyond those becomes implausible.
LEAST_SUPPLY_KWH = 0.001
LEAST_SCATTER = 0.003  # Of a daily loss rate.
UNKNOWN_DAY_COST = 1.0  # As much as a day that is about 2.6 standard deviations off.
MARGIN = 3.0  # The cost by which another date must beat the default one.


@dataclass(frozen=True, eq=False)
class Alternatives:
    """One area's [supply or loss, day] in kWh, under the old archive and under the new."""

    old_kwh: Floats
    new_kwh: Floats

    def under(self, is_new: Mask) -> Floats:
        """[supply or loss, ..., day]"""
        flows = zip(self.new_kwh, self.old_kwh, strict=True)
        return np.array([np.where(is_new, new, old) for new, old in flows])


class Balances:
    """Areas' daily supply and loss, kept in step with the dates that their changes are given."""

    def __init__(self, span: Span, area_days: pl.DataFrame, meter_days: pl.DataFrame) -> None:
        self._days = span.dates
        self._areas = self._arrays(area_days, "area", ("supply_kwh", "loss_kwh"))
        self._meters = self._arrays(meter_days, "meter", ("imported", "exported"))

    def _arrays(self, rows: pl.DataFrame, key: str, names: tuple[str, str]) -> dict[str, Floats]:
        arrays: dict[str, Floats] = defaultdict(lambda: np.full((2, len(self._days)), np.nan))
        for (name,), own in rows.group_by(key):
            days = np.searchsorted(self._days, own["date"].to_numpy())
            arrays[name][:, days] = own.select(names).to_numpy().T
        return arrays

    def dated(self, changes: pl.DataFrame) -> pl.DataFrame:
        """Each change's date and basis, from the days `first` to `last` of its areas.

        Meters that one archive moved between the same two areas share a date. A change with an
        `only_day` holds from that day, or else from the start.
        """
        together = pl.when(AREA.eq_missing(earlier("area")) | (BASIS == "assumed")).then(METER)
        keys = ["area_before", "area", "together", "seen_on", "valid_from_before", "valid_from"]
        changes = changes.with_columns(together=together).sort(*keys, "meter")
        groups = [rows.to_dicts() for rows in changes.partition_by(keys)]
        for _ in range(2):  # The second time, each change sees the others' dates.
            for group in groups:
                self._date(group)
        dated = [[change[name] for name in DATED] for group in groups for change in group]
        return pl.DataFrame(dated, DATED, orient="row")

    def _date(self, group: list[dict[str, Any]]) -> None:
        change = group[0]
        first, last = change["first"], change["last"]
        earliest = max(first, change["valid_from_before"] or first) + DAY
        days = Span(earliest, change["seen_on"] + DAY).dates.tolist()
        # With no new day between two archives, the second is an edit of the first.
        default = change["seen_before"] + DAY if change["seen_before"] < change["seen_on"] else None
        if only_day := change.get("only_day"):
            days, default = [only_day], None
        candidates: list[date | None] = [None, *reversed(days)]
        is_new = np.array([self._from(day or change["valid_from_before"]) for day in candidates])
        areas = self._alternatives(group)
        window = self._from(first) & ~self._from(last + DAY)
        seen = [Alternatives(a.old_kwh[:, window], a.new_kwh[:, window]) for a in areas.values()]
        fallback = candidates.index(default) if default in candidates else 0
        best = _best_candidate(seen, is_new[:, window], fallback)
        chosen = fallback if best is None else best
        for area, alternatives in areas.items():
            if not only_day:
                self._areas[area] = alternatives.under(is_new[chosen])
        for each in group:
            each["valid_from"] = candidates[chosen]
            each["basis"] = "archive_date" if best is None else "balance"

    def _from(self, day: date | None) -> Mask:
        return self._days >= np.datetime64(day or date.min)

    def _alternatives(self, group: list[dict[str, Any]]) -> dict[str, Alternatives]:
        """Each area's balance without the change, and with it on all days."""
        change = group[0]
        applied = np.zeros(len(self._days), bool)
        if change["basis"] or change["area_before"] is None:  # As `history.with_past` has it.
            applied = self._from(change["valid_from"] or change["valid_from_before"])
        if change.get("only_day"):
            applied = self._from(change["valid_from_before"])
        found = {}
        for area in {change["area_before"], change["area"]} - {None}:
            old, new = (
                sum(self._share_kwh(c, c[multiplier]) for c in group if c[listed_in] == area)
                for listed_in, multiplier in (("area_before", "multiplier_before"), STATE)
            )
            now = self._areas[area]
            found[area] = Alternatives(
                np.where(applied, now - new + old, now), np.where(applied, now, now - old + new)
            )
        return found

    def _share_kwh(self, change: dict[str, Any], multiplier: float | None) -> Floats:
        """[supply or loss, day]: what a meter adds to its area under this multiplier."""
        flows = self._meters[change["meter"]]
        read = ~np.isnan(flows[0])
        mean = flows[:, read].mean(axis=1, keepdims=True) if read.any() else np.zeros((2, 1))
        imported, exported = np.where(read, flows, mean) * (multiplier or np.nan)
        if change["role"] == "head":
            return np.array([imported, imported - exported])
        return np.array([exported, exported - imported]) * (change["role"] == "customer")


def _best_candidate(areas: Sequence[Alternatives], is_new: Mask, default: int) -> int | None:
    """The row of `is_new` [candidate, day] that fits best; None if the balance cannot tell.

    It can if that row clearly beats the `default` one, or is the default and beats all others.
    """
    cost = sum((_cost(area, is_new) for area in areas), np.zeros(len(is_new)))
    best = int(cost.argmin())
    return best if cost[default] - cost[best] > MARGIN or _stands_out(cost, default) else None


def _stands_out(cost: Floats, candidate: int) -> bool:
    others = np.delete(cost, candidate)
    return bool(len(others) and others.min() - cost[candidate] > MARGIN)


def _cost(area: Alternatives, is_new: Mask) -> Floats:
    """[candidate]: the Cauchy loss of the daily rates about their median, and of that median's
    distance from plausible rates."""
    supply_kwh, loss_kwh = area.under(is_new)
    rates = ratio(loss_kwh, np.where(supply_kwh > LEAST_SUPPLY_KWH, supply_kwh, np.nan))
    known = np.isfinite(rates)
    rates, possible = rates[:, known.any(axis=0)], known.any(axis=1)
    cost = np.full(len(is_new), UNKNOWN_DAY_COST * rates.shape[1])
    if possible.any():
        level = np.nanmedian(rates[possible], axis=1)
        deviation = np.abs(rates[possible] - level[:, None])
        scatter = max(MAD_TO_DEVIATION * np.nanmedian(deviation, axis=1).min(), LEAST_SCATTER)
        days = np.nan_to_num(np.log1p((deviation / (2 * scatter)) ** 2), nan=UNKNOWN_DAY_COST)
        beyond = level - level.clip(*PLAUSIBLE_RATES)
        cost[possible] = days.sum(axis=1) + LEVEL_WEIGHT * np.log1p((beyond / LEVEL_SCALE) ** 2)
    return cost
