"""What is on record about an area's meters: events, neutral currents, voltages and visits.

None of it makes a finding. It changes the prior odds of a fault, which the balance must confirm.
"""

from collections import Counter
from dataclasses import dataclass, field

import numpy as np
import polars as pl

from taiqu.core.area import Area
from taiqu.core.arrays import Dates, Floats
from taiqu.core.grid import local_clock, restep
from taiqu.jobs.loss.diagnosis.inference import priors
from taiqu.jobs.loss.diagnosis.inference.daily import DailyBalance
from taiqu.jobs.loss.diagnosis.inference.daysets import DaySets
from taiqu.jobs.loss.network.phases import wiring

NEUTRAL_RATIO, LEAST_NEUTRAL_AMPS = 1.2, 0.2  # The neutral's excess over the live current.
LEAST_NEUTRAL_DAYS = 3


@dataclass(frozen=True)
class MeterEvent:
    meter: str
    kind: str
    first: np.datetime64
    last: np.datetime64 | None = None


@dataclass(frozen=True)
class MeterRecords:
    events: list[MeterEvent] = field(default_factory=list)
    repaired: dict[str, np.datetime64] = field(default_factory=dict)  # The first sound day.
    found_sound: dict[str, np.datetime64] = field(default_factory=dict)  # The day of the answer.
    foreign: frozenset[str] = frozenset()  # Meters whose voltage does not follow the area's.

    def clears(self, meter: str | None, since: np.datetime64, first_day: np.datetime64) -> bool:
        """Whether a visit found the meter sound after this start. A fault that is there from the
        first day examined may be of any age."""
        visited = self.found_sound.get(meter or "")
        return visited is not None and bool(since <= max(visited, first_day))


def meter_records(
    area: Area, events: pl.DataFrame | None, visits: pl.DataFrame | None
) -> MeterRecords:
    wired = wiring(area)
    foreign = area.meters.ids[wired.rows[~wired.belongs]].tolist() if wired else []
    records = MeterRecords(_neutral_events(area), foreign=frozenset(foreign))
    if events is not None:
        known = events.filter(pl.col("event").is_in(list(priors.EVENT_FAULTS))).drop_nulls("meter")
        end = pl.col("end") if "end" in events.columns else pl.lit(None, pl.Datetime)
        dates = [local_clock(when, area.timezone).dt.date() for when in (pl.col("time"), end)]
        rows = known.select("meter", "event", first=dates[0], last=dates[1]).unique()
        for meter, kind, first, last in rows.sort(rows.columns).iter_rows():
            records.events.append(
                MeterEvent(meter, kind, np.datetime64(first), last and np.datetime64(last))
            )
    if visits is not None:
        for visit in visits.drop_nulls("meter").sort("answered_on").iter_rows(named=True):
            if visit["outcome"] == "not_found":
                records.found_sound[visit["meter"]] = np.datetime64(visit["answered_on"])
            elif visit["fixed_on"]:
                records.repaired[visit["meter"]] = np.datetime64(visit["fixed_on"])
    return records


def _neutral_events(area: Area) -> list[MeterEvent]:
    """Single-phase customers whose neutral carries more than the live wire that is metered."""
    events = []
    for neutral in area.channel("amps_n"):
        for live in area.channel("amps"):
            rows, ours, theirs = np.intersect1d(neutral.rows, live.rows, return_indices=True)
            grid = area.grid(int(np.lcm(neutral.grid.step_minutes, live.grid.step_minutes)))
            amps_n = np.abs(restep(neutral.values[ours], neutral.grid, grid))
            amps = np.abs(restep(live.values[theirs], live.grid, grid))
            excess = amps_n - NEUTRAL_RATIO * amps - LEAST_NEUTRAL_AMPS
            for row, days in zip(rows, grid.daily_sum(np.nan_to_num(excess)) > 0, strict=True):
                if days.sum() >= LEAST_NEUTRAL_DAYS and area.meters.role[row] == "customer":
                    first, last = area.days.dates[days][[0, -1]]
                    events.append(
                        MeterEvent(str(area.meters.ids[row]), "neutral_current", first, last)
                    )
    return events


class FaultPrior:
    """The prior odds of faults. Rows are the customers, and last the head meter."""

    def __init__(self, balance: DailyBalance, records: MeterRecords) -> None:
        dates, count = balance.dates, len(balance)
        rows = {meter: row for row, meter in enumerate([*balance.ids.tolist(), balance.head])}
        # A larger customer has more to gain, and more often has current transformers that fail.
        size = np.sqrt(balance.gross_kwh.max(axis=1, initial=0)) + 1e-3
        self.shares = np.append(size / size.sum(), 1)
        self.foreign = np.array([meter in records.foreign for meter in rows])
        self.starts = np.zeros((len(rows), count))  # That a fault starts with an event.
        self.ends = np.zeros((len(rows), count + 1), bool)  # Days on which one may have ended.
        self.repairs = np.zeros((len(rows), count), bool)  # The first sound day after one.
        self.intervals: list[tuple[int, int]] = []
        near = (dates[0] - count, dates[-1])
        events = [e for e in records.events if e.meter in rows and near[0] <= e.first <= near[1]]
        logged = Counter(event.meter for event in events)  # Many events count as one.
        for event in events:
            row, first = rows[event.meter], _day(dates, event.first)
            probability = priors.EVENT_FAULTS[event.kind] / logged[event.meter]
            # An event late in the day first shows on the next.
            self.starts[row, first : first + 2] += probability / 2
            if event.kind == "neutral_current":  # It may not have been measured before.
                self.starts[row, : first + 1] += probability / (first + 1)
            if event.last is not None and event.last > event.first + 1:
                self._add_end(row, first, _day(dates, event.last + 1))
        for meter in records.repaired.keys() & rows:
            self._add_end(rows[meter], 0, sound := _day(dates, records.repaired[meter]))
            self.repairs[rows[meter], sound : sound + 1] = True

    def _add_end(self, row: int, first: int, end: int) -> None:
        if end > first:
            self.ends[row, end] = True
            self.intervals.append((first, end))

    @property
    def informed(self) -> bool:
        """Whether anything on record makes some fault likelier."""
        return bool(self.starts.any() or self.foreign.any())

    def log_odds(self, cause: str, rows: slice, sets: DaySets) -> Floats:
        """[row, set]"""
        first, end, count = sets.first, sets.end, self.starts.shape[1]
        incidence, shares = priors.INCIDENCE[cause], self.shares[rows, None]
        odds, scattered = shares * incidence.start(first, count), shares * incidence.intermittent
        if cause == "wrong_area":
            foreign = priors.FOREIGN_VOLTAGE * np.where(first, 0.2 / count, 1)
            odds = odds + np.outer(self.foreign[rows], foreign)
        elif cause != "meter_over":
            odds = odds + self.starts[rows][:, first]
            scattered = scattered + self.starts[rows].sum(axis=1, keepdims=True)
        ends = priors.end_probability(first, end, count)
        ends *= np.where(end < count, priors.mended_factor(end - first), 1)
        odds *= ends + priors.ENDS_AS_REPORTED * self.ends[rows][:, end]
        return np.hstack([np.log(odds), np.log(scattered) - sets.log_counts])


def _day(dates: Dates, date: np.datetime64) -> int:
    return int(np.searchsorted(dates, date))
