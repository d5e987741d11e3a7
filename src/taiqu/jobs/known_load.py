"""The load that `forecast`, `classify` and `relate` may learn from."""

import numpy as np

from taiqu.core.area import Area
from taiqu.core.arrays import Floats
from taiqu.core.calendar import Span
from taiqu.core.grid import Grid
from taiqu.core.messages import Message
from taiqu.core.step import Context
from taiqu.jobs.load import area_load, copied_load


def lacks_power(context: Context) -> Message | None:
    has_power = any(channel.startswith("kw") for channel in context.channels)
    return None if has_power else Message("forecast.lacks_power")


def known_span(context: Context) -> Span:
    """The days that are looked back on."""
    days, origin = context.settings.forecast.history_days, context.as_of
    return Span(origin, origin).widened(days - 1, 0) & Span(context.span.first, origin)


def uncopied_load(area: Area) -> tuple[Grid, Floats] | None:
    """The area's kW, with gaps on the days that are copies of other days."""
    if not (load := area_load(area)):
        return None
    grid, kw, _ = load
    return grid, np.where(copied_load(area)[grid.day], np.nan, kw)
