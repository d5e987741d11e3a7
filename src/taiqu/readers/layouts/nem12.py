"""NEM12, the Australian market's interval data: a 200 record per channel, a 300 per day."""

import csv
import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from datetime import date, datetime

import numpy as np
import polars as pl

from taiqu.core.arrays import MINUTE, Floats, Mask
from taiqu.core.grid import STEPS_MINUTES
from taiqu.core.messages import Message
from taiqu.core.settings import ReadingOptions
from taiqu.readers.faults import Faults, ProblemRow, estimates_problem, problem_pieces
from taiqu.readers.piece import EXPORT_KW, PIECE_ROWS, REVISION, Piece
from taiqu.readers.sheet import ROW

MARKET_TIME = "Etc/GMT-10"  # All year, in every state.
# By the first letter of a suffix. Each direction has a master meter, the average of that and its
# check meter, and the check meter: the first of these that has a day is used.
LETTERS = {
    "kw": {1: "EDF", -1: "BAC", 0: "N"},  # Consumption, feed-in, and the net of the two.
    "kvar": {1: "QPR", -1: "KJL", 0: "X"},
}
FACTORS = {"": 0.001, "K": 1, "M": 1000}
_USED = "".join(letters for by_sign in LETTERS.values() for letters in by_sign.values())
_OPENING = re.compile(r'\W*(?:100\W+NEM12|200"?([,;\t])[ "]*\w{10,11}\W+[A-Z]\w)', re.IGNORECASE)


@dataclass(frozen=True)
class _Channel:
    """A 200 record."""

    meter: str
    suffix: str
    serial: str
    count: int  # Of values a day.
    factor: float  # To mean kW or kvar.
    has_consumption: bool  # By the meter's list of suffixes, whether in this file or another.


@dataclass(frozen=True)
class _Day:
    """A 300 record, and the 400 records that qualify it."""

    channel: _Channel
    power: Floats
    actual: Mask
    substituted: Mask
    updated: float  # As the number that its digits make, or 0.

    @property
    def measured(self) -> Floats:
        return np.where(self.actual, self.power, np.nan)


Suffixes = dict[str, dict[date, list[_Day]]]


def is_nem12(top: list[str]) -> bool:
    return any(_OPENING.match(line) for line in top[:5]) and any(
        re.match(r'"?300\W+\d{8}|\W*100\W+NEM12', line) for line in top
    )


def read(
    lines: Iterable[str], top: list[str], place: str, options: ReadingOptions
) -> Iterator[Piece]:
    separator, faults = max(",;\t", key="".join(top).count), Faults()
    records = _Records(separator)
    for number, line in enumerate(lines, 1):
        records.add(number, line)
    faults.add("bad_nem12", place, pl.DataFrame({ROW: records.bad_rows}, {ROW: pl.Int64}))
    held: list[pl.DataFrame] = []
    problems, size = [], 0
    for number, (meter, suffixes) in enumerate(records.meters.items(), 1):
        conflicts: set[date] = set()
        days = {
            s: {d: _latest(v, d, conflicts) for d, v in by_day.items()}
            for s, by_day in suffixes.items()
        }
        for name in LETTERS:
            if (rows := _net(days, name)) is not None:
                held.append(rows.with_columns(meter=pl.lit(meter)))
                size += len(rows)
        if held and (size >= PIECE_ROWS or number == len(records.meters)):
            yield Piece("readings", _in_zone(pl.concat(held, how="diagonal"), options.timezone))
            held, size = [], 0
        if count := sum(
            int(day.substituted.sum()) for by_day in days.values() for day in by_day.values()
        ):
            problems.append(estimates_problem(count, meter))
        if conflicts:
            message = Message(
                "read.conflicting_versions", file=place, date=min(conflicts), count=len(conflicts)
            )
            problems.append(
                ProblemRow("conflicting_versions", message, len(conflicts), meter=meter)
            )
    yield from problem_pieces(problems)
    yield from faults.pieces()
    notes = [Message("read.nem12")]
    notes += [Message("read.rows_passed_over", kind=kind) for kind in sorted(records.unused)]
    counts = records.used, len(records.bad_rows) + records.unused.total()
    yield Piece("problems", pl.DataFrame(), tuple(notes), row_counts={place: counts})


class _Records:
    """Each meter's days by suffix, in all their versions. A faulty record costs only itself."""

    def __init__(self, separator: str) -> None:
        self.meters: dict[str, Suffixes] = defaultdict(
            lambda: defaultdict(lambda: defaultdict(list))
        )
        self.bad_rows: list[int] = []
        self.unused: Counter[str] = Counter()
        self.used, self._separator = 0, separator
        self._channel: _Channel | None = None
        self._day: _Day | None = None

    def add(self, number: int, line: str) -> None:
        try:
            row = next(csv.reader([line], delimiter=self._separator), None) or [""]
            cells = [cell.strip(' "').upper() for cell in row]
            if cells[0] == "200":
                self._channel = self._day = None  # In case this record is at fault.
                self._channel = _channel(cells)
            elif cells[0] == "300":
                self._day = None
                self._add_day(cells)
            elif cells[0] == "400" and self._day:
                _flag(self._day, slice(int(cells[1]) - 1, int(cells[2])), cells[3])
        except (ValueError, IndexError, csv.Error):
            self.bad_rows.append(number)

    def _add_day(self, cells: list[str]) -> None:
        if (channel := self._channel) is None:
            raise ValueError
        if not channel.factor:
            self.unused[channel.suffix] += 1
            return
        texts, (flag, *rest) = cells[2 : 2 + channel.count], cells[2 + channel.count :]
        if not re.fullmatch(r"[ANVEFS]\d*", flag):
            raise ValueError
        texts = texts if self._separator == "," else [text.replace(",", ".") for text in texts]
        power = np.array([text or "nan" for text in texts], float) * channel.factor
        updated = float(rest[2].ljust(14, "0")) if len(rest) > 2 and rest[2].isdecimal() else 0
        day, unset = datetime.strptime(cells[1], "%Y%m%d").date(), np.zeros(len(power), bool)
        self._day = _Day(
            channel, np.where(np.isfinite(power), power, np.nan), unset, unset.copy(), updated
        )
        _flag(self._day, slice(None), flag)
        self.meters[channel.meter][channel.suffix][day].append(self._day)
        self.used += 1


def _channel(cells: list[str]) -> _Channel:
    suffix, minutes = cells[4], int(cells[8])
    unit = re.fullmatch(r"([KM]?)(?:W|VAR)(H?)", cells[7])
    if minutes not in STEPS_MINUTES or (suffix[0] in _USED and unit is None):
        raise ValueError
    used = unit and suffix[0] in _USED
    factor = FACTORS[unit[1]] * (60 / minutes if unit[2] else 1) if unit and used else 0
    return _Channel(cells[1], suffix, cells[6], 1440 // minutes, factor, "E" in cells[2][::2])


def _flag(day: _Day, intervals: slice, flag: str) -> None:
    """Only A is measured. V leaves it to the 400 records, and N is no value."""
    day.actual[intervals] = flag.startswith("A")
    day.substituted[intervals] = flag.startswith(("E", "F", "S"))


def _latest(versions: list[_Day], day: date, conflicts: set[date]) -> _Day:
    """The newest version. Where two are as new, their differing values become gaps."""
    if len(versions) == 1:
        return versions[0]
    by_serial = {v.channel.serial: v for v in sorted(versions, key=lambda v: v.updated)}
    if len(by_serial) == 2 and (joined := _across_meter_change(*by_serial.values())):
        return joined
    newest = max(version.updated for version in versions)
    *others, latest = [version for version in versions if version.updated == newest]
    for other in others if newest else ():
        alike = len(other.power) == len(latest.power)
        differs = (
            other.actual & latest.actual & (other.power != latest.power) if alike else latest.actual
        )
        if differs.any():
            conflicts.add(day)
            latest = replace(latest, actual=latest.actual & ~differs)
    return latest


def _across_meter_change(old: _Day, new: _Day) -> _Day | None:
    """Two meters' parts of one day, if each is padded while the other runs."""
    count = int(np.gcd(len(old.power), len(new.power)))
    first, second = (_coarse(day.measured, count) for day in (old, new))
    if (np.nan_to_num(first * second) != 0).any():
        return None
    power = np.fmax(first, second)
    return _Day(new.channel, power, ~np.isnan(power), np.isnan(power), new.updated)


def _net(days: dict[str, dict[date, _Day]], name: str) -> pl.DataFrame | None:
    """Consumption less feed-in by time, at their coarsest step, or else the net channel."""
    inward, outward, net = (_elements(days, LETTERS[name][sign]) for sign in (1, -1, 0))
    if not (
        used := [(d, day) for element in (*inward, *outward, *net) for d, day in element.items()]
    ):
        return None
    dates = sorted({d for d, _ in used})
    count = int(np.gcd.reduce([len(day.power) for _, day in used]))
    power = _summed(inward, dates, count) - _summed(outward, dates, count)
    only_net = [not any(d in element for element in (*inward, *outward)) for d in dates]
    power[only_net] = _summed(net, dates, count)[only_net]
    if name == "kw" and not inward and not net and used[0][1].channel.has_consumption:
        name, power = EXPORT_KW, -power  # Its consumption comes in another file.
    updated = dict(sorted(((d, day.updated) for d, day in used), key=lambda pair: pair[1]))
    times = np.array(dates, "datetime64[us]")[:, None] + np.arange(count) * (1440 // count) * MINUTE
    revision = np.repeat([float(updated[d]) for d in dates], count)
    rows = pl.DataFrame(
        {"time": times.ravel(), name: power.ravel(), REVISION: revision}, nan_to_null=True
    )
    return rows.cast({REVISION: pl.Int64})


def _elements(days: dict[str, dict[date, _Day]], letters: str) -> list[dict[date, _Day]]:
    """The days of each measuring element, which the second character of a suffix numbers."""
    elements: dict[str, dict[date, _Day]] = defaultdict(dict)
    for letter in reversed(letters):
        for suffix in (suffix for suffix in sorted(days) if suffix[0] == letter):
            elements[suffix[1:]] |= days[suffix]
    return list(elements.values())


def _summed(elements: list[dict[date, _Day]], dates: list[date], count: int) -> Floats:
    """[day, interval]. An element counts from its first day to its last, and a day that it lacks in
    between is a gap."""
    total, running = np.zeros((len(dates), count)), np.zeros((len(dates), count), bool)
    padded = running.copy()
    for days in elements:
        first, last = min(days), max(days)
        for row, when in enumerate(dates):
            if when in days:
                power = _coarse(days[when].measured, count)
                absent = _padding(days[when], count, when == first, when == last)
                total[row] += np.where(absent, 0, power)
                running[row] |= ~np.isnan(power)
                padded[row] |= absent
            elif first < when < last:
                total[row] = np.nan
    return np.where(padded & ~running, np.nan, total)


def _padding(day: _Day, count: int, is_first: bool, is_last: bool) -> Mask:
    """The zeros that stand in for a meter before it was fitted, or after it was taken out."""
    padding = np.zeros(count, bool)
    if (is_first or is_last) and day.actual.any():
        blank = (~day.actual & (np.nan_to_num(day.power) == 0)).reshape(count, -1).all(axis=1)
        padding |= np.logical_and.accumulate(blank) & is_first
        padding |= np.logical_and.accumulate(blank[::-1])[::-1] & is_last
    return padding


def _coarse(power: Floats, count: int) -> Floats:
    return power if len(power) == count else power.reshape(count, -1).mean(axis=1)


def _in_zone(rows: pl.DataFrame, zone: str | None) -> pl.DataFrame:
    if zone is None:
        return rows
    return rows.with_columns(
        pl.col("time").dt.replace_time_zone(MARKET_TIME).dt.convert_time_zone(zone)
    )
