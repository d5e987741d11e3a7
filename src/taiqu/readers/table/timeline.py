"""What holds for all the stamps of a table: their zone, their step, and which end they name."""

from collections.abc import Iterator, Sequence
from functools import cached_property

import numpy as np
import polars as pl

from taiqu.core.arrays import MINUTE_US, Ints
from taiqu.core.grid import STEPS_MINUTES
from taiqu.core.tables import QUANTITIES
from taiqu.readers.headers.column import Column
from taiqu.readers.questions import zone_choices
from taiqu.readers.stamps import FEW_ROWS, LATE, OFFSET
from taiqu.readers.table.rows import Table
from taiqu.readers.table.zones import Localiser, clock_change, in_zone, zone_of_offsets

STEP = "#step"  # In minutes.
TIME = pl.col("time")


class Timeline:
    def __init__(self, table: Table) -> None:
        self._table = table
        counts, self._newest_first, self._wraps = self._survey()
        self._offsets = OFFSET in counts.columns and counts[OFFSET].count() > 0
        self._late = self._wraps or (LATE in counts.columns and counts[LATE].any())
        self.zone = table.options.timezone or self._stated_zone(counts)
        self._zoned = self._offsets or getattr(counts["time"].dtype, "time_zone", None) is not None
        if self._zoned:
            counts = self._converted(counts).with_columns(TIME.dt.replace_time_zone(None))
        self._minutes, self._rows = _by_minute(counts)
        # Stamps that few meters share have drifted, and say nothing of the step.
        self._usual = self._minutes[4 * self._rows >= self._rows.max()]
        waits, repeats = np.unique(np.diff(self._usual), return_counts=True)
        self.step_minutes = int(waits[repeats.argmax()]) if len(waits) else None
        self._regular = bool(2 * repeats.max(initial=0) > repeats.sum())
        self.dates_only = not (self._minutes % 1440).any()
        days = (self._minutes // 1440).astype("datetime64[D]")
        self.first_days = self.dates_only and bool((days == days.astype("datetime64[M]")).all())
        self.count = len(self._minutes)

    @property
    def within_hour(self) -> bool:
        return self.step_minutes is not None and self.step_minutes <= 65

    @property
    def is_curve(self) -> bool:
        """Whether the stamps keep a step, unlike those of a log."""
        return self.within_hour and self._regular

    @cached_property
    def _counts(self) -> pl.DataFrame:
        """The `len` of rows at each `time`, in order."""
        times = (self._minutes * MINUTE_US).view("datetime64[us]")
        return pl.DataFrame([pl.Series("time", times), pl.Series("len", self._rows)])

    @cached_property
    def ends(self) -> bool:
        """Whether the stamps of intervals name their ends."""
        when, given = self._table.columns.when, self._table.options.stamps
        named = {column.name for column in when.columns} if when else set()
        if "start" in named and self._table.columns.get("end"):
            return False
        if given:
            return given == "end"
        if named & {"start", "end"} or not self.within_hour:
            return "end" in named
        first, last = (self._usual[[0, -1]] % 1440).tolist()
        if self._usual[0] - first in self._minutes:
            return False
        # A plain table names starts, so it must show both edges of whole days to say otherwise.
        columns = self._table.columns
        plain = when and when.main.plain and any(c.plain for c in columns.each(*QUANTITIES))
        closes = last == 0 if plain else last != 1440 - first
        return self._late or (first == self.step_minutes and closes)

    def rows(
        self, values: Sequence[Column], labels: Sequence[Column] = (), strict: bool = True
    ) -> Iterator[pl.DataFrame]:
        """The table's rows with `time` in the zone. Only `strict` minds clock changes."""
        table, keys = self._table, list(self._table.columns.ids)
        if strict and self.zone is None and self.within_hour:
            check_clock_changes(table, self._counts, _nearest_step(self.step_minutes))
        localiser = None
        if self.zone and not self._zoned:
            late = self._changes_late(self.zone)
            localiser = Localiser(self.zone, table.sheet.place, self._newest_first, late)
        for rows in table.rows(values, labels):
            rows = _unwrapped(rows) if self._wraps else rows
            if localiser:
                kinds = [c.key for c in labels if c.name in ("phase", "data_type")]
                rows = localiser.placed(rows, keys + kinds, [c.key for c in values if strict])
            yield self._converted(rows) if self._zoned else rows

    def intervals(
        self, values: Sequence[Column], labels: Sequence[Column], steps: bool
    ) -> Iterator[pl.DataFrame]:
        """Rows stamped at the start of their interval. With `steps`, each has its `STEP`."""
        self._table.note("stamps_end" if self.ends else "stamps_start")
        if not steps and not self.ends:
            yield from self.rows(values, labels)
            return
        keys, cells = list(self._table.columns.ids), [column.key for column in values]
        waits = pl.concat(waits_of(rows, keys, cells) for rows in self.rows(values, labels))
        for rows in self.rows(values, labels):
            rows = with_steps(rows, keys, waits, self.step_minutes, cells)
            yield started(rows) if self.ends else rows

    def _survey(self) -> tuple[pl.DataFrame, bool, bool]:
        """How many rows have each stamp, whether the newest come first, and whether each day's
        closing midnight is written under that day's own date."""
        counts, newest_first, wraps = [], False, False
        for number, stamps in enumerate(self._table.stamps()):
            stamps = stamps.drop_nulls("time") if stamps["time"].has_nulls() else stamps
            if number == 0:
                micros = _micros(stamps["time"].head(10_000))
                newest_first = bool(np.sign(np.diff(micros)).sum() < 0)
                wraps = self._table.sheet.origin != "typed" and _closes_days(micros)
            counts.append(_counted(_unwrapped(stamps) if wraps else stamps))
        if not sum(map(len, counts)):
            self._table.first_rows(self._table.columns.all[-1:])  # Names a row, if there is one.
            raise self._table.no_rows()
        return pl.concat(counts, how="diagonal"), newest_first, wraps

    def _stated_zone(self, counts: pl.DataFrame) -> str | None:
        if not self._offsets:
            return getattr(counts["time"].dtype, "time_zone", None)
        counts = counts.drop_nulls(OFFSET)
        if (zone := zone_of_offsets(counts["time"], counts[OFFSET])) is None:
            raise self._table.question("odd_offsets", zone_choices("Asia/Shanghai", "UTC"))
        self._table.note("zone", zone=zone)
        return zone

    def _converted(self, rows: pl.DataFrame) -> pl.DataFrame:
        assert self.zone
        if not self._offsets:
            return rows.with_columns(TIME.dt.convert_time_zone(self.zone))
        if rows[OFFSET].has_nulls():
            raise self._table.refusal(
                "some_offsets", value=rows.filter(pl.col(OFFSET).is_null())["time"].min()
            )
        instants = (TIME - pl.duration(minutes=OFFSET)).dt.replace_time_zone("UTC")
        return rows.with_columns(instants.dt.convert_time_zone(self.zone))

    def _changes_late(self, zone: str) -> bool:
        """Whether the interval that ends as the clocks change is stamped by the old clock."""

        def fit(clock: pl.Expr) -> int:
            early, late = in_zone(clock, zone), in_zone(clock, zone, second_pass=True)
            weight = pl.when(early.is_null()).then(-1).when(early != late).then(1)
            return self._counts.select((weight * pl.col("len")).sum()).item()

        return self.ends and fit(TIME - pl.duration(microseconds=1)) > fit(TIME)


def _counted(stamps: pl.DataFrame) -> pl.DataFrame:
    """Rows with their counts as `len`. Bare stamps go by the minute, which is faster."""
    if len(stamps) <= FEW_ROWS:
        return stamps.hstack([pl.Series("len", np.ones(len(stamps), np.int64))])
    if stamps.width > 1:
        return stamps.group_by(pl.all()).len().cast({"len": pl.Int64})
    minutes, rows = _by_minute(stamps)
    times = pl.Series("time", minutes * MINUTE_US).cast(stamps["time"].dtype)
    return pl.DataFrame([times, pl.Series("len", rows)])


def _by_minute(stamps: pl.DataFrame) -> tuple[Ints, Ints]:
    """The minutes since 1970 that `time` has, in order, and the rows or their `len` in each."""
    minutes = _micros(stamps["time"]) + MINUTE_US // 2
    minutes //= MINUTE_US
    weights = stamps["len"].to_numpy() if "len" in stamps.columns else None
    first, last = minutes.min(), minutes.max()
    if last - first < max(len(minutes), 10_000):
        minutes -= first
        rows = np.bincount(minutes, weights).astype(np.int64)
        return np.flatnonzero(rows) + first, rows[rows > 0]
    counts = pl.DataFrame({"minute": minutes}).with_columns(len=1 if weights is None else weights)
    counts = counts.group_by("minute").agg(pl.col("len").cast(pl.Int64).sum()).sort("minute")
    return counts["minute"].to_numpy(), counts["len"].to_numpy()


def _micros(times: pl.Series) -> Ints:
    return times.to_physical().to_numpy()


def check_clock_changes(table: Table, counts: pl.DataFrame, step_minutes: int) -> None:
    """China keeps no daylight saving, so its files are never asked."""
    if not table.columns.chinese and len(counts) and (change := clock_change(counts, step_minutes)):
        kind, time, zone = change
        choices = zone_choices(zone, "UTC") if kind == "skipped" else zone_choices(zone)
        raise table.question(f"ask_zone_{kind}", choices, time=f"{time:%Y-%m-%d %H:%M}", zone=zone)


def waits_of(rows: pl.DataFrame, keys: list[str], values: list[str]) -> pl.DataFrame:
    """How often each meter waited so many minutes between two values, by day."""
    filled = pl.any_horizontal(pl.col(values).is_not_null())
    rows = rows.filter(filled).select(_owner(keys), "time").sort("owner", "time")
    wait = (TIME.diff().dt.total_seconds() / 60).round().cast(pl.Int64)
    rows = rows.select(
        "owner", day=_day(), wait=pl.when(pl.col("owner") == pl.col("owner").shift()).then(wait)
    )
    return rows.filter(pl.col("wait") > 0).group_by(pl.all()).len()


def with_steps(
    rows: pl.DataFrame, keys: list[str], waits: pl.DataFrame, default: int | None, values: list[str]
) -> pl.DataFrame:
    """A meter's step is its commonest wait, except on a day that is nearly filled by another."""

    def commonest(*by: str) -> pl.DataFrame:
        counts = waits.filter(pl.col("wait") <= 65).group_by(*by, "wait").agg(pl.sum("len"))
        best = counts.sort("len", "wait", descending=[True, False]).unique(by, keep="first")
        return best.with_columns(
            pl.col("wait").replace_strict(_STEP_OF_WAIT, return_dtype=pl.Int64)
        )

    by_day = commonest("owner", "day").filter(pl.col("wait") * pl.col("len") >= 0.75 * 1440)
    owned = rows.select(_owner(keys), day=_day())
    owned = owned.join(by_day, on=["owner", "day"], how="left", maintain_order="left")
    owned = owned.join(commonest("owner"), on="owner", how="left", maintain_order="left")
    steps = owned.select(pl.coalesce("wait", "wait_right", _nearest_step(default)).alias(STEP))
    # Empty rows between a coarse meter's values are no gaps, and must not move to another day.
    minute = 60 * TIME.dt.hour().cast(pl.Int64) + TIME.dt.minute()
    between = pl.all_horizontal(pl.col(values).is_null()) & (minute % pl.col(STEP) != 0)
    return rows.with_columns(steps).remove(between)


def started(rows: pl.DataFrame) -> pl.DataFrame:
    return rows.with_columns(TIME - pl.duration(minutes=STEP))


def _nearest_step(minutes: int | None) -> int:
    """A drifting clock makes a quarter of an hour look like 14 or 16 minutes."""
    wait = minutes or 60
    return min((step for step in STEPS_MINUTES if 60 % step == 0), key=lambda s: abs(s - wait))


_STEP_OF_WAIT = {wait: _nearest_step(wait) for wait in range(1, 66)}


def _owner(keys: list[str]) -> pl.Expr:
    owner = pl.struct(keys).hash() if keys else pl.repeat(0, pl.len(), dtype=pl.UInt64)
    return owner.alias("owner")


def _day() -> pl.Expr:
    return TIME.dt.date()


def _closes_days(micros: Ints) -> bool:
    """Whether most midnights come straight after the last hour of the same date."""
    day, minute = np.divmod(micros // MINUTE_US, 1440)
    closes = (minute[1:] == 0) & (minute[:-1] >= 23 * 60) & (day[1:] == day[:-1])
    return bool(2 * closes.sum() > (minute == 0).sum())


def _unwrapped(rows: pl.DataFrame) -> pl.DataFrame:
    midnight = (TIME.dt.hour() == 0) & (TIME.dt.minute() == 0)
    return rows.with_columns(TIME + pl.duration(days=midnight.cast(pl.Int8)))
