"""Which days the fleet's data covers. "Today" is the last whole day that most of the fleet has."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from datetime import date, timedelta
from functools import partial

import numpy as np
import polars as pl

from taiqu.core.arrays import Ints
from taiqu.core.calendar import Span
from taiqu.core.messages import InputError, Message
from taiqu.core.months import last_whole_month, months_after
from taiqu.core.settings import Settings
from taiqu.core.tables import PROBLEMS, TEXT, TIME
from taiqu.engine.ingest.catalog import Catalog
from taiqu.engine.ingest.day_counts import NOON_MINUTES, first_slots
from taiqu.engine.store.index import METERED
from taiqu.engine.store.tables import Store
from taiqu.quality.limits.totals import ends_in_part_period

PLAUSIBLE = Span(date(1971, 1, 1), date(2099, 12, 31))  # Clocks and databases reset to 1970.
LONGEST_SPAN_YEARS = 50
# Days with no rows that part one cluster of dates from the next.
CLUSTER_GAP_DAYS = {"readings": 7, "registers": 35, "daily": 35, "monthly": 100}
LONE_GAP_DAYS = {"readings": 60, "registers": 400, "daily": 400, "monthly": 730}
BRIEF_DAYS, BRIEF_GAP_DAYS, DISTANT_GAP_DAYS = 28, 730, 3650
SMALL_SHARE = 0.2

MOST_SHARE = 0.5
RECENT_DAYS = 8  # A meter's day is compared with its fullest among so many.
SLACK_MINUTES = 120  # A whole day may lack this much at its end.
CURVE_ROWS = 12  # A register with so many readings a day is a curve.
TABLE, DAY, ROWS = pl.col("table"), pl.col("date"), pl.col("rows")
IS_CURVE = pl.col("most_rows") >= CURVE_ROWS


@dataclass(frozen=True)
class Extent:
    tables: dict[str, Span]  # The days that are used of each dated table but weather.
    span: Span  # Up to today.
    load_span: Span  # With the later days on which load is known, such as a partial last day.
    curves_today: date
    last_month: date
    register_curves: bool  # Whether any meter's register is read through the day.
    problems: pl.DataFrame  # The rows outside `tables`.


def find_extent(catalog: Catalog, store: Store, settings: Settings) -> Extent:
    # `shown` is the date that the file gives for a register read at midnight.
    shown = DAY + pl.duration(days=TABLE.eq("registers").cast(pl.Int8))
    totals = catalog.day_totals.with_columns(_closed_day(settings), shown=shown)
    believed = _together(dict(_believed_spans(totals)))
    ends = {table: min(span.last, settings.as_of or span.last) for table, span in believed.items()}
    sample = _DaySample(catalog, totals, believed, store.meters, settings)
    metered = not believed.keys().isdisjoint(METERED)
    if settings.as_of or not metered:
        last = max((ends[table] for table in METERED if table in ends), default=date.max)
        today = supply_today = load_last = last
        curves_today = settings.as_of or last
    else:
        today, curves_today, supply_today, load_last = sample.judged(METERED, _meters_last_days)
    ends |= {table: min(ends[table], load_last) for table in METERED if table in ends}
    for table in () if settings.as_of else sorted(ends.keys() - METERED):
        finer = supply_today if metered else ends.get("daily")
        [ends[table]] = sample.judged([table], partial(_totals_last_day, store, table, finer))
    tables = {t: span for t, last in ends.items() if (span := Span(_first(t, believed[t]), last))}
    if not tables:
        code = "fleet.nothing_before" if settings.as_of else "fleet.no_data"
        raise InputError(Message(code, as_of=settings.as_of))

    whole_ends = [span.last for table, span in tables.items() if table not in METERED]
    if firsts := [tables[table].first for table in METERED if table in tables]:
        span = Span(min(firsts), max(today, min(firsts)))
        load_span = Span(span.first, max(load_last, span.last))
        whole_ends.append(supply_today)
    else:
        span = load_span = Span(min(span.first for span in tables.values()), max(whole_ends))
        curves_today = settings.as_of or span.last
    return Extent(
        tables,
        span,
        load_span,
        curves_today,
        last_whole_month(max(whole_ends)),
        not totals.filter(_within(believed), IS_CURVE, table="registers").is_empty(),
        _left_out(totals, believed, None if settings.as_of else ends, store),
    )


@dataclass(frozen=True)
class _DaySample:
    """The days of the owners in the first slots."""

    catalog: Catalog
    totals: pl.DataFrame
    believed: dict[str, Span]
    meters: pl.DataFrame
    settings: Settings

    def judged(
        self, tables: Sequence[str], last_days: Callable[[pl.DataFrame], Sequence[date]]
    ) -> Sequence[date]:
        """The `last_days` of these tables. The latest days and the fullest one mostly give them,
        and only if they do not is the whole history read."""
        spans = {table: span for table, span in self.believed.items() if table in tables}
        days = self.totals.filter(_within(spans), ROWS > 0)
        days = days.group_by("table", "date").agg(ROWS.sum()).sort("date", descending=True)
        age = pl.int_range(pl.len()).over("table")
        chosen = days.filter((age < 2 * RECENT_DAYS) | (age == ROWS.arg_max().over("table")))
        if len(chosen) < len(days):
            # Earlier days lack those that they are compared with, so they cannot be judged.
            earliest = days.filter(age == RECENT_DAYS)["date"].to_list()
            found = last_days(self._read(chosen))
            if found[0] >= max(earliest) and min(found) >= min(earliest):
                return found
        return last_days(self._read(days))

    def _read(self, days: pl.DataFrame) -> pl.DataFrame:
        closed_day = _closed_day(self.settings)
        wanted = pl.any_horizontal(
            TABLE.eq(table) & closed_day.is_in(own["date"].implode())
            for (table,), own in days.group_by("table")
        )
        return _whole_days(self.catalog.day_sample(wanted).with_columns(closed_day), self.meters)


def _closed_day(settings: Settings) -> pl.Expr:
    closes = pl.col("day_unknown") & (settings.register_day == "closes")
    return DAY + pl.duration(days=closes.cast(pl.Int8))


def _first(table: str, believed: Span) -> date:
    """A register's first reading closes a day that it says nothing about."""
    return believed.first + timedelta(table == "registers")


def _within(spans: dict[str, Span]) -> pl.Expr:
    return pl.any_horizontal(
        False, *(TABLE.eq(t) & DAY.is_between(span.first, span.last) for t, span in spans.items())
    )


def _believed_spans(totals: pl.DataFrame) -> Iterator[tuple[str, Span]]:
    """Each table's days, without the stray dates at either end."""
    days = totals.filter(DAY.is_between(PLAUSIBLE.first, PLAUSIBLE.last))
    days = days.group_by("table", "date").agg(pl.sum("rows")).sort("table", "date")
    for (table,), dated in days.group_by("table", maintain_order=True):
        numbers, rows = dated["date"].to_physical().to_numpy(), dated["rows"].to_numpy()
        kept = dated[_without_strays(table, numbers, rows)]
        if kept["rows"].sum():
            first, last = kept["date"][0], kept.filter(ROWS > 0)["date"][-1]
            if (last - first).days > LONGEST_SPAN_YEARS * 366:
                limits = {"first": first, "last": last, "limit": LONGEST_SPAN_YEARS}
                raise InputError(Message("fleet.span_too_long", table=table, **limits))
            yield table, Span(first, _month_end(last) if table == "monthly" else last)


def _together(spans: dict[str, Span]) -> dict[str, Span]:
    """If curves and registers lie ten years apart, the table with fewer days is all stray."""
    metered = [spans[table] for table in METERED if table in spans]
    if len(metered) < 2 or len(metered[0].widened(DISTANT_GAP_DAYS, DISTANT_GAP_DAYS) & metered[1]):
        return spans
    stray = min(METERED, key=lambda table: (len(spans[table]), spans[table].last))
    return {table: span for table, span in spans.items() if table != stray}


def _month_end(day: date) -> date:
    return months_after(day, 1) - timedelta(1)


def _without_strays(table: str, days: Ints, rows: Ints) -> slice:
    """Drop clusters of dates from both ends while they look like a mistyped date or a reset clock.

    The further a cluster lies from the rest, the more rows it may hold and still be stray.
    """
    gaps = np.diff(days)
    bounds = np.r_[0, np.flatnonzero(gaps > CLUSTER_GAP_DAYS[table]) + 1, len(days)]
    sizes, lengths = np.add.reduceat(rows, bounds[:-1]), np.diff(bounds)
    main = len(sizes) - 1 - int(sizes[::-1].argmax())

    def is_stray(cluster: int, gap_days: int) -> bool:
        size, length = sizes[cluster], lengths[cluster]
        few_meters = size / length <= SMALL_SHARE * sizes[main] / lengths[main]
        lone = length <= 2 and gap_days > LONE_GAP_DAYS[table]
        last_row = size == 1 and cluster > main
        brief = length < BRIEF_DAYS and (few_meters or gap_days > BRIEF_GAP_DAYS)
        small = size <= SMALL_SHARE * sizes[main]
        return bool(gap_days > DISTANT_GAP_DAYS or (small and (lone or last_row or brief)))

    # Gaps are measured from the last cluster that is kept, so that two strays are both dropped.
    first = last = main
    for cluster in range(main - 1, -1, -1):
        if not is_stray(cluster, days[bounds[first]] - days[bounds[cluster + 1] - 1]):
            first = cluster
    for cluster in range(main + 1, len(sizes)):
        if not is_stray(cluster, days[bounds[cluster]] - days[bounds[last + 1] - 1]):
            last = cluster
    return slice(bounds[first], bounds[last + 1])


def _whole_days(sample: pl.DataFrame, meters: pl.DataFrame) -> pl.DataFrame:
    """The sample with `whole`, `curve` and `head`, less the meters that have been removed."""
    if not sample["table"].is_in(METERED).any():
        return sample.with_columns(head=False, whole=True, curve=False)
    meters = meters.select("series", "role", "removed")
    meters = meters.filter(pl.col("series").is_in(sample["owner"].unique().implode()))
    lines = meters.group_by(owner="series").agg(
        head=pl.col("role").eq("head").any(),
        removed=pl.when(~pl.col("removed").has_nulls()).then(pl.max("removed")),
    )
    removed = lines.filter(pl.col("removed") <= pl.lit(sample["date"].max(), pl.Date))["owner"]
    in_service = sample.remove(pl.col("owner").is_in(removed.implode()))
    sample = in_service if in_service["table"].n_unique() == sample["table"].n_unique() else sample
    sample = sample.with_columns(
        head=pl.col("owner").is_in(lines.filter("head")["owner"].implode())
    )
    curve_owners = sample.filter(ROWS >= CURVE_ROWS, table="registers")["owner"]
    is_curve = TABLE.eq("readings") | pl.col("owner").is_in(curve_owners.implode())
    curves = sample.filter(is_curve).with_columns(kind=2 * TABLE.eq("registers") + pl.col("energy"))
    curves = curves.sort("owner", "kind", "date", "last_minute", "rows")
    new_owner = pl.any_horizontal(pl.col("owner", "kind") != pl.col("owner", "kind").shift())
    curves = curves.with_columns(number=new_owner.fill_null(True).cum_sum().cast(pl.Int64))
    # A day may come in several files, or across two months. It ends with its last part, and is
    # as full as its fullest.
    curves = curves.with_columns(ROWS.max().over("number", "date"))
    curves = curves.remove(pl.col("number").diff(-1).eq(0) & DAY.eq(DAY.shift(-1)))

    def recent_max(name: str) -> pl.Expr:
        # Each owner is lifted above all before it, so that one rolling maximum serves them all.
        lift = pl.col("number") * 2**32
        return (pl.col(name) + lift).rolling_max(RECENT_DAYS, min_samples=1) - lift

    is_register = TABLE.eq("registers")
    end_minute = recent_max("last_minute").clip(
        0, pl.when(is_register).then(NOON_MINUTES).otherwise(1440)
    )
    whole = (pl.col("last_minute") >= end_minute - SLACK_MINUTES) & (
        ROWS.ge(SMALL_SHARE * recent_max("rows"))
    )
    others = sample.remove(is_curve).with_columns(whole=True, curve=False)
    return pl.concat([others, curves.select(*sample.columns, whole=whole, curve=True)])


def _fleet_shares(days: pl.DataFrame, head_counts_for_all: bool = False) -> pl.DataFrame:
    """Each `date` and the `share` of the fleet that has it. Every area counts alike, by the share
    of its meters; the fleet is as large as on its fullest day."""
    areas = first_slots(days).group_by("slot", "date").agg(pl.n_unique("owner"), pl.any("head"))
    share = pl.col("owner") / pl.max("owner").over("slot")
    if head_counts_for_all:
        share = pl.max_horizontal(share, "head")
    shares = areas.with_columns(share=share).group_by("date").agg(pl.sum("share"))
    return shares.with_columns((pl.col("share") / pl.max("share")).round(6))


def _last_day_of_most(days: pl.DataFrame, head_counts_for_all: bool = False) -> date:
    shares = _fleet_shares(days.filter("whole"), head_counts_for_all)
    return shares.filter(pl.col("share") >= MOST_SHARE).select(DAY.max()).item()


def _meters_last_days(days: pl.DataFrame) -> tuple[date, date, date, date]:
    """The last whole day for a balance, for a load forecast and for supply; and the last day on
    which a good part of the fleet has any curve."""
    energy = days.filter("energy") if days["energy"].any() else days
    curves, power = days.filter("curve"), energy.filter("curve")
    today, supply_today = _last_day_of_most(energy), _last_day_of_most(energy, True)
    curves_today = _last_day_of_most(power, True) if len(power) else today
    last = max(today, supply_today, curves_today)
    if len(curves.filter(DAY.gt(last))):
        shares = _fleet_shares(curves, True)
        later = set(shares.filter(pl.col("share") >= SMALL_SHARE)["date"])
        last = max(last, _last_day_of_most(curves, True))
        while last + timedelta(1) in later:
            last += timedelta(1)
    return today, curves_today, supply_today, last


def _totals_last_day(
    store: Store, table: str, finer: date | None, days: pl.DataFrame
) -> list[date]:
    """The end of the last whole day or month that most areas have. `finer` is the last day of
    the tables with a shorter step."""
    last = _last_day_of_most(days)
    rows = store.part(range(first_slots(days).select(pl.max("slot")).item() + 1)).read(table)
    if ends_in_part_period(rows, table, last, finer):
        return [last - timedelta(1)]
    return [_month_end(last) if table == "monthly" else last]


def _left_out(
    totals: pl.DataFrame, believed: dict[str, Span], ends: dict[str, date] | None, store: Store
) -> pl.DataFrame:
    """A problem for each file's stray dates in one year, and for its rows after today."""
    used = {
        table: Span(span.first, (ends or {}).get(table, span.last))
        for table, span in believed.items()
    }
    rows = totals.filter(~_within(used), ROWS > 0).with_columns(stray=~_within(believed))
    rows = rows.group_by(
        "file", "table", "stray", year=pl.when("stray").then(pl.col("shown").dt.year())
    ).agg(
        pl.min("owner"),
        pl.max("other_owner"),
        count=ROWS.sum(),
        first=pl.min("shown"),
        last=pl.max("shown"),
    )
    if rows.is_empty():
        return pl.DataFrame(schema=PROBLEMS)
    owners = pl.concat(
        [
            store.meters.select("area", "meter", owner="series"),
            store.areas.select("area", meter=pl.lit(None, TEXT), owner=pl.col("area").hash()),
        ]
    )
    rows = rows.join(owners.join(rows, on="owner", how="semi").unique(), on="owner", how="left")
    lines = rows.select(
        "table", "stray", "count", pl.col("first").cast(TEXT), pl.coalesce("meter", "area")
    )
    records = [
        Message("problem.stray_time", count=count, date=first, owner=owner).record()
        if stray
        else Message(
            "problem.after_today", count=count, date=first, owner=owner, today=used[table].last
        ).record()
        for table, stray, count, first, owner in lines.iter_rows()
    ]
    plausible = pl.col("first").is_between(PLAUSIBLE.first, PLAUSIBLE.last)
    return rows.with_columns(
        pl.col("file").cast(TEXT),
        pl.when(pl.col("owner") == pl.col("other_owner")).then(pl.col("area", "meter")),
        code=pl.when("stray").then(pl.lit("stray_time")).otherwise(pl.lit("after_today")),
        start=pl.when(plausible).then(pl.col("first").cast(TIME)),
        end=pl.when(plausible).then(pl.col("last").cast(TIME) + timedelta(1)),
        message_record=pl.Series(records, dtype=TEXT),
    ).select(*PROBLEMS)
