"""The headers of a row per day: P1..P96, T0000..T2345, h0..h23, or times of day."""

import re
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise

from taiqu.core.grid import STEPS_MINUTES
from taiqu.readers.headers.glossary import Unit, folded, unit_of

NUMBERED_COUNTS = (24, 48, 96, 144, 288, 1440)
# Excel holds a time of day as a moment on its first day.
EXCEL_DAY = r"(?:1899-12-3[01]|1900-01-01|1904-01-0[12])"
_CLOCK = re.compile(
    rf"(?:{EXCEL_DAY} |(?P<prefix>[a-z]*)[_ ]?)(?P<hour>\d\d?)[:时点_.](?P<minute>\d\d)?"
    r"(?::00)?分? ?(?P<half>[ap]m)?(?P<until> ?[-~至] ?\d\d?:\d\d)?"
)
_COMPACT = re.compile(r"(?P<prefix>[a-z]*)_?(?P<hour>[0-2]\d)(?P<minute>[0-5]\d)")
_NUMBERED = re.compile(
    r"(|[pquierhtvc]|hh|he|hour|period|point|interval|val|value|kwh?|第|点|时段|功率|电压|电流|电量|示值)"
    r"[_ ]?(\d{1,4})点?"
)


@dataclass(frozen=True)
class Slots:
    """The columns of a day, in the order of time."""

    columns: tuple[int, ...]
    step_minutes: int
    prefix: str
    first: int | None  # The first header's time, in steps from midnight. None if only numbered.
    unit: Unit | None = None

    @property
    def per_day(self) -> int:
        return 1440 // self.step_minutes


def slots_of(headers: Sequence[str]) -> Slots | None:
    if len(headers) < 24:
        return None
    clocks: dict[str, list[tuple[int, int]]] = defaultdict(list)
    numbers: dict[str, list[tuple[int, int]]] = defaultdict(list)
    units = set()
    for column, header in enumerate(headers):
        text, bracket, inside = folded(header).partition("(")
        if clock := _CLOCK.fullmatch(text := text.strip()) or _COMPACT.fullmatch(text):
            clocks[clock["prefix"] or ""].append((_minutes(clock), column))
        if numbered := _NUMBERED.fullmatch(text):
            numbers[numbered[1]].append((int(numbered[2]), column))
        if bracket and (clock or numbered):
            units.add(unit_of(inside))
    unit = units.pop() if len(units) == 1 else None
    for prefix, marks in clocks.items():
        if len(marks) >= 24 and marks[-1][0] == 0 and marks[-2][0] >= 23 * 60:
            marks[-1] = (1440, marks[-1][1])  # A closing 00:00 is 24:00.
        minutes, columns = zip(*sorted(marks), strict=True)
        steps = {later - earlier for earlier, later in pairwise(minutes)}
        if len(steps) == 1 and (step := steps.pop()) in STEPS_MINUTES:
            whole = (minutes[0], minutes[-1]) in ((0, 1440 - step), (0, 1440), (step, 1440))
            if whole:
                return Slots(columns, step, prefix, minutes[0] // step, unit)
    for prefix, marks in numbers.items():
        order, columns = zip(*sorted(marks), strict=True)
        counts = [count for count in NUMBERED_COUNTS if len(order) - count in (0, 1)]
        if counts and order[0] <= 1 and order == tuple(range(order[0], order[0] + len(order))):
            first = 0 if len(order) > counts[0] else None
            return Slots(columns, 1440 // counts[0], prefix, first, unit)
    return None


def _minutes(clock: re.Match[str]) -> int:
    hour, half = int(clock["hour"]), clock.groupdict().get("half")
    if half:
        hour = hour % 12 + 12 * (half == "pm")
    return 60 * hour + int(clock["minute"] or 0)
