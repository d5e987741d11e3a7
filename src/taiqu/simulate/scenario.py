"""What to simulate."""

import zlib
from dataclasses import dataclass
from datetime import date, timedelta

import numpy as np

from taiqu.core.calendar import Calendar, Days, Span
from taiqu.core.grid import Grid, grid_of

# The area after a `wrong_area` is the one in which its meter is listed.
FAULTS = (
    None,
    "meter_under",
    "wrong_area",
    None,
    "meter_stopped",
    "head_ratio",
    None,
    "unregistered_generation",
    "unmetered_load",
    "technical",
    None,
    "meter_over",
    "missing_reads",
    "clock_offset",
    "unexplained",
    None,
)


@dataclass(frozen=True)
class Scenario:
    """A fleet in eastern China. An area's data does not depend on how many areas there are,
    except that the last area has no neighbour in which to list a meter wrongly."""

    areas: int = 16
    meters: int = 24  # In each area, besides its head meter.
    days: int = 59
    seed: int = 0
    last_day: date = date(2026, 3, 31)
    step_minutes: int = 15
    months: int = 48  # Of monthly totals, up to the last whole month.
    curves: bool = True  # Without them customers have only registers.
    voltages: bool = True  # Also the head meter's currents and reactive power.
    gap_share: float = 0.02  # Of the curves. A fifth as many registers are missing.
    faults: tuple[str | None, ...] = FAULTS  # Causes of loss, dealt to the areas in turn.
    incidents: bool = True  # Outages, empty homes, meter changes, rollovers and bad values.
    size_spread: float = 0  # With 0.3, areas have from 70% to 130% of `meters`.
    mended: tuple[int, ...] = ()  # The areas, counted from 0, whose meter is put right again.
    customers: bool = False  # Numbers, made-up names and addresses, and the areas' managers.
    events: bool = False  # What the meters log of outages and of faults.

    @property
    def span(self) -> Span:
        return Span(self.last_day, self.last_day).widened(self.days - 1, 0)

    @property
    def mended_on(self) -> date:
        return self.last_day - timedelta(self.days // 6)

    @property
    def grid(self) -> Grid:
        return grid_of(self.span, self.step_minutes)

    @property
    def month_starts(self) -> np.ndarray:
        """The first day of each month of totals, and of the month after them."""
        end = (np.datetime64(self.last_day) + 1).astype("datetime64[M]")
        return np.arange(end - self.months, end + 1).astype("datetime64[D]")

    @property
    def history(self) -> Days:
        """Every day of the monthly totals and of the readings."""
        first = min(self.month_starts[0].item(), self.span.first)
        return Calendar("CN").days(Span(first, self.last_day))

    def fault(self, number: int) -> str | None:
        cause = self.faults[number % len(self.faults)] if self.faults and number >= 0 else None
        return None if cause == "wrong_area" and number == self.areas - 1 else cause

    def random(self, topic: str, number: int = 0) -> np.random.Generator:
        """A stream of its own for each topic and area, so that a switch changes nothing else."""
        return np.random.default_rng([self.seed, zlib.crc32(topic.encode()), number])


def area_id(number: int) -> str:
    return f"{31_000_001 + number:010}"
