"""What the checks of one area share."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from taiqu.core.area import Area, Curves, Problem
from taiqu.core.arrays import Floats, Mask, Times, ratio
from taiqu.core.grid import Grid, midnights
from taiqu.core.settings.check import CheckSettings
from taiqu.quality.outage import outage
from taiqu.quality.records import by_meter

MOSTLY_READ = 0.9  # With this much of a day's curve, its mean stands for the day.


@dataclass(frozen=True, eq=False)
class Scene:
    """Detectors look at all of the area's days, and report on those of `period` alone."""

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
        """[meter, day]: import less export."""
        net_kwh = np.full(self.area.meters.listed.shape, np.nan)
        if self.area.imported:
            net_kwh = self.area.imported.daily_kwh
        if self.area.exported:
            net_kwh -= np.where(self.exports[:, None], self.area.exported.daily_kwh, 0)
        return net_kwh

    @cached_property
    def exports(self) -> Mask:
        """[meter]: whether it has an export register."""
        if not self.area.exported:
            return np.zeros(len(self.area.meters), bool)
        return np.count_nonzero(~np.isnan(self.area.exported.total_kwh), axis=1) > 0

    @cached_property
    def curve_kwh(self) -> Floats:
        """[meter, day]: the same from curves, on days that are mostly read."""
        net_kwh = np.full(self.area.meters.listed.shape, np.nan)
        for curves in self.power:
            grid, gaps = curves.grid, np.isnan(curves.values)
            kw = np.where(gaps, 0, curves.values)
            if self.area.imported:  # An import register alone does not see what flows back.
                lowest = np.where(self.exports[curves.rows], -np.inf, 0)
                np.maximum(kw, lowest[:, None], out=kw)
            read = 1 - grid.daily_sum(gaps) / np.diff(grid.edges)
            kwh = ratio(grid.daily_sum(kw) * grid.step_hours, read)
            net_kwh[curves.rows] = np.where(read >= MOSTLY_READ, kwh, np.nan)
        return net_kwh

    def bounds(self, grid: Grid) -> Times:
        """The period's interval starts, and its end."""
        return np.append(grid.times[grid.index(self.period)], self.midnights[self.period.stop])

    def in_curves(self, code: str, curves: Curves, flagged: Mask, **values: Any) -> list[Problem]:
        """From a mask over `curves`. An array of their shape gives its first flagged value."""
        own = curves.grid.index(self.period)
        if not (flagged := flagged[:, own]).any():
            return []
        values |= _examples(flagged, own, values) | {"channel": curves.channel}
        ids = self.area.meters.ids[curves.rows]
        return by_meter(code, ids, flagged, self.bounds(curves.grid), **values)

    def in_days(self, code: str, flagged: Mask, **values: Any) -> list[Problem]:
        """The same from a mask of [meter, day]."""
        if not (flagged := flagged[:, self.period]).any():
            return []
        values |= _examples(flagged, self.period, values)
        bounds = self.midnights[self.period.start : self.period.stop + 1]
        return by_meter(code, self.area.meters.ids, flagged, bounds, **values)


def _examples(flagged: Mask, own: slice, values: dict[str, Any]) -> dict[str, Floats]:
    firsts = np.arange(len(flagged)), flagged.argmax(axis=1)
    return {name: each[:, own][firsts] for name, each in values.items() if np.ndim(each) == 2}
