"""What the checks of one area share."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from taiqu.core.area import Area, Curves, Problem
from taiqu.core.arrays import Floats, Mask, Times
from taiqu.core.grid import Grid, midnights
from taiqu.core.settings.check import CheckSettings
from taiqu.quality import daily
from taiqu.quality.outage import outage
from taiqu.quality.records import by_meter


@dataclass(frozen=True, eq=False)
class Inspection:
    """One area under check. Detectors look at all its days, and report on those of `period`."""

    area: Area
    period: slice
    settings: CheckSettings
    sentinels: tuple[float, ...]

    @cached_property
    def midnights(self) -> Times:
        return midnights(self.area.days.span, self.area.timezone)

    @cached_property
    def power(self) -> list[Curves]:
        return self.area.power()

    @cached_property
    def outages(self) -> dict[int, Mask]:
        """By step in minutes, the finest first."""
        steps = sorted({curves.grid.step_minutes for curves in (*self.area.curves, *self.power)})
        return {step: outage(self.area, self.area.grid(step)) for step in steps}

    @cached_property
    def register_kwh(self) -> Floats:
        return daily.register_kwh(self.area)

    @cached_property
    def curve_kwh(self) -> Floats:
        return daily.curve_kwh(self.area)

    def bounds(self, grid: Grid) -> Times:
        """The period's interval starts, and its end."""
        return np.append(grid.times[grid.index(self.period)], self.midnights[self.period.stop])

    def in_curves(self, code: str, curves: Curves, flagged: Mask, **values: Any) -> list[Problem]:
        """From a mask over `curves`. An array of their shape gives its first flagged value."""
        times = curves.grid.index(self.period)
        if not (flagged := flagged[:, times]).any():
            return []
        values |= _examples(flagged, times, values) | {"channel": curves.channel}
        ids = self.area.meters.ids[curves.rows]
        return by_meter(code, ids, flagged, self.bounds(curves.grid), **values)

    def in_days(self, code: str, flagged: Mask, **values: Any) -> list[Problem]:
        """The same from a mask of [meter, day]."""
        if not (flagged := flagged[:, self.period]).any():
            return []
        values |= _examples(flagged, self.period, values)
        bounds = self.midnights[self.period.start : self.period.stop + 1]
        return by_meter(code, self.area.meters.ids, flagged, bounds, **values)


def _examples(flagged: Mask, columns: slice, values: dict[str, Any]) -> dict[str, Floats]:
    firsts = np.arange(len(flagged)), flagged.argmax(axis=1)
    return {name: each[:, columns][firsts] for name, each in values.items() if np.ndim(each) == 2}
