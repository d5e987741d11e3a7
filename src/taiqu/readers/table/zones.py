"""Time zones: the one that offsets imply, the signs of a clock change, and local stamps placed."""

from datetime import UTC, datetime, timedelta
from itertools import chain
from zoneinfo import ZoneInfo, available_timezones

import numpy as np
import polars as pl

from taiqu.core.tables import TIME
from taiqu.readers.questions import question, zone_choices

# One zone for each common rule of daylight saving, and for the offsets that are not whole hours.
CHANGING = (
    "Europe/Berlin",
    "Europe/London",
    "Europe/Athens",
    "America/New_York",
    "Australia/Sydney",
    "Pacific/Auckland",
)
COMMON = (*CHANGING, "America/Chicago", "America/Denver", "America/Los_Angeles", "Asia/Kolkata")
CHANCE = 0.02  # A missing hour counts as a clock change if other gaps explain it no better.
TIME_COLUMN = pl.col("time")


def zone_of_offsets(clock: pl.Series, offset_minutes: pl.Series) -> str | None:
    """A zone in which every stamp keeps its local time, and so its day."""
    offsets = offset_minutes.unique().to_list()
    hours, minutes = divmod(offsets[0], 60)
    if len(offsets) == 1 and not minutes and -12 <= hours <= 14:
        return f"Etc/GMT{-hours:+}" if hours else "UTC"  # These names have the sign reversed.
    stamps = pl.DataFrame({"time": clock, "offset": offset_minutes})
    stamps = stamps.with_columns(TIME_COLUMN - pl.duration(minutes="offset")).sort("time")
    runs = stamps.group_by(pl.col("offset").rle_id().alias("run")).agg(
        pl.first("offset"), first=TIME_COLUMN.first(), last=TIME_COLUMN.last()
    )
    for name in chain(COMMON, sorted(available_timezones() - {"localtime", "Factory"})):
        zone = ZoneInfo(name)
        if all(
            time.replace(tzinfo=UTC).astimezone(zone).utcoffset() == timedelta(minutes=offset)
            for _, offset, *times in runs.iter_rows()
            for time in times
        ):
            return name
    return None


def in_zone(clock: pl.Expr, zone: str, second_pass: bool = False) -> pl.Expr:
    """Null where the clocks skipped that time."""
    return clock.dt.replace_time_zone(
        zone, ambiguous="latest" if second_pass else "earliest", non_existent="null"
    )


def clock_change(counts: pl.DataFrame, step_minutes: int) -> tuple[str, datetime, str] | None:
    """From the `len` of rows at each `time`, in order: an hour that is `skipped` or `repeated`
    just when some zone changed its clocks, with its first stamp and that zone."""
    times, rows = counts["time"].to_numpy(), counts["len"].to_numpy()
    per_hour = 60 // step_minutes
    waits = np.diff(times) // np.timedelta64(1, "m")
    holes = times[:-1][waits == 60 + step_minutes] + np.timedelta64(step_minutes, "m")
    if not len(holes) and rows.max() < 1.6 * rows.min():
        return None
    edges = np.flatnonzero(np.diff(rows >= 1.6 * np.median(rows), prepend=False, append=False))
    doubles = times[edges[::2][edges[1::2] - edges[::2] == per_hour]]
    for kind, starts in (("skipped", holes), ("repeated", doubles)):
        on_sunday = np.is_busday(starts.astype("datetime64[D]"), "Sun")
        if not on_sunday.any():
            continue
        hours = pl.DataFrame({"time": starts[on_sunday]})
        # The stamp that opens the hour may name either end of its interval.
        inside = TIME_COLUMN - pl.duration(microseconds=TIME_COLUMN.dt.minute().sign())
        changes = []
        for zone in CHANGING:
            early, late = in_zone(inside, zone), in_zone(inside, zone, second_pass=True)
            changed = early.is_null() if kind == "skipped" else early != late
            on_hour = TIME_COLUMN.dt.minute().is_in([0, step_minutes])
            changes += [(kind, time, zone) for time in hours.filter(changed, on_hour)["time"]]
        others = len(starts) - len({time for _, time, _ in changes})
        years = max(1, len(times) / per_hour / 8760)
        if changes and others / len(times) * len(CHANGING) * years < CHANCE:
            return min(changes, key=lambda change: change[1])
    return None


class Localiser:
    """Places the stamps of one pass over a file in a zone.

    In the hour that comes twice, a meter's first row for a time is the earlier one.
    """

    def __init__(self, zone: str, place: str, newest_first: bool = False, late: bool = False):
        self._zone, self._place, self._newest_first = zone, place, newest_first
        # Some files end the last interval before a change by the old clock.
        self._nudge = pl.duration(microseconds=int(late))
        self._seen = pl.DataFrame()

    def placed(self, rows: pl.DataFrame, keys: list[str], values: list[str]) -> pl.DataFrame:
        """A row at a time that never was is dropped if its `values` are empty, else refused."""
        clock = TIME_COLUMN - self._nudge
        stamps = rows.select(TIME_COLUMN.unique()).with_columns(
            first=in_zone(clock, self._zone, self._newest_first) + self._nudge,
            second=in_zone(clock, self._zone, not self._newest_first) + self._nudge,
        )
        both_passes = rows.select("time").join(stamps, on="time", how="left", maintain_order="left")
        times = both_passes["first"]
        if len(twice := (times != both_passes["second"]).arg_true()):
            both = pl.concat([self._seen, rows.select(*keys, "time")[twice]], how="diagonal")
            again = ~both.select(pl.struct(pl.all()).is_first_distinct()).to_series()
            later = twice.filter(again.tail(len(twice)))
            times, self._seen = times.scatter(later, both_passes["second"][later]), both
        if times.has_nulls():
            valued = pl.any_horizontal(False, *(pl.col(name).fill_null(0) != 0 for name in values))
            if len(lost := rows.filter(times.is_null(), valued)):
                time, choices = lost["time"].cast(TIME)[0], zone_choices("UTC")
                raise question("no_such_time", self._place, choices, time=time, zone=self._zone)
        return rows.with_columns(time=times).drop_nulls("time")
