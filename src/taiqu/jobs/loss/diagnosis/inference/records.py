"""What is on record about an area's meters: events, neutral currents, voltages and visits.

None of it makes a finding. It changes the prior odds of a fault, which the balance must confirm.
"""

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
        self.earliest = np.zeros(len(rows), int)  # A fault on the meter cannot start before.
        self.intervals: list[tuple[int, int]] = []
        events = [
            event for event in records.events if event.meter in rows and event.first <= dates[-1]
        ]
        meters, counts = np.unique([event.meter for event in events], return_counts=True)
        logged = dict(zip(meters.tolist(), counts.tolist(), strict=True))
        for event in events:
            row, first = rows[event.meter], _day(dates, event.first)
            # An event late in the day first shows on the next. Many events count as one.
            self.starts[row, first : first + 2] += (
                priors.EVENT_FAULTS[event.kind] / 2 / logged[event.meter]
            )
            if event.last is not None and event.last > event.first + 1:
                self._add_end(row, first, _day(dates, event.last + 1))
        for meter, day in records.repaired.items():
            if meter in rows:
                self._add_end(rows[meter], 0, sound := _day(dates, day))
                self.repairs[rows[meter], sound : sound + 1] = True
        for meter, day in records.found_sound.items():
            if meter in rows:
                self.earliest[rows[meter]] = _day(dates, day + 1)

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
        odds *= ends + priors.ENDS_AS_REPORTED * self.ends[rows][:, end]
        logs = np.hstack([np.log(odds), np.log(scattered) - sets.log_counts])
        return np.where(sets.members.argmax(axis=1) >= self.earliest[rows, None], logs, -np.inf)

    def stop_factor(self, row: int, first: int) -> float:
        """How the records change the odds of a stop or a reversal that starts on this day."""
        factor = 1 + priors.STOP_EVENT_FACTOR * self.starts[row, first]
        return float(factor * (first >= self.earliest[row]))


def _day(dates: Dates, date: np.datetime64) -> int:
    return int(np.searchsorted(dates, date))
