"""Dates and times as people and programs write them."""

import re
from collections.abc import Callable, Sequence

import polars as pl

from taiqu.core.tables import TIME
from taiqu.readers.headers.slots import EXCEL_DAY
from taiqu.readers.numbers import tidy

FEW_ROWS = 200  # Looking for repeats among so few costs more than it saves.
ORDERS = ("dmy", "mdy", "ymd")
OFFSET = "#offset"  # Minutes ahead of UTC, where the stamp says so.
LATE = "#late"  # Written as 24:00.

_MONTHS = ["jan", "feb", "mar", "apr", "may", "jun", "jul", "aug", "sep", "oct", "nov", "dec"]
_YEAR, _MONTH, _DAY = r"((?:19|2\d|99)\d\d)", r"(0[1-9]|1[0-2])", r"([0-3]\d)"
_REWRITES = {
    r"\s+": " ",
    r"^(\d+)\.0+$": "$1",
    # Oracle's 01-1月 -25.
    r"^(\d\d?)-(\d\d?)月 ?-([0-6]\d)( |$)": "20$3-$2-$1$4",
    r"^(\d\d?)-(\d\d?)月 ?-(\d\d)( |$)": "19$3-$2-$1$4",
    r"^(\d\d?)-(\d\d?)月 ?-(\d{4})": "$3-$2-$1",
    r" ?[年月] ?": "-",
    r"[日号] ?": " ",
    r"[时点分]": ":",
    r"[-:秒 ]+$": "",
    r"(上午|下午) ?(\S+)$": "$2 $1",
    rf"^{_YEAR}{_MONTH}$": "$1-$2",
    rf"^{_YEAR}{_MONTH}{_DAY}([ t]\d\d?:|$)": "$1-$2-$3$4",
    rf"^{_YEAR}{_MONTH}{_DAY}[ t]?([0-2]\d)(\d\d)?(\d\d)?(z?)$": "$1-$2-$3 $4:$5:$6$7",
}
_YEAR_FIRST = r"^[12][0-9]{3}[-/][0-9]+[-/][0-9]+([ T][0-9]+:[0-5][0-9](:[0-5][0-9](\.0+)?)?)?$"
_STAMP = (
    r"^(?<a>\d{1,4}|[a-z]{3,9})[-/. ]+(?<b>\d{1,4}|[a-z]{3,9})(?: ?[-/., ] ?(?<c>\d{1,4}))?"
    r"(?:(?:,? |[t_])(?<hour>\d\d?)(?:[:.](?<minute>\d\d?)?(?:[:.](?<second>\d\d?(?:\.\d+)?)?)?)?"
    r" ?(?<half>[ap]m|上午|下午)? ?(?<zulu>z|utc|gmt)?"
    r"(?:(?<sign>[-+])(?<zh>\d\d?):?(?<zm>\d\d)?)?)?$"
)


def by_distinct(cells: pl.Series, parse: Callable[[pl.Series], pl.DataFrame]) -> pl.DataFrame:
    """Parse each different cell once: a column repeats its stamps for every meter."""
    if len(cells) <= FEW_ROWS:
        return parse(cells)
    distinct = cells.unique()
    places = cells.replace_strict(
        distinct, pl.int_range(len(distinct), eager=True, dtype=pl.get_index_type())
    )
    return parse(distinct)[places]


def year_first_stamps(cells: pl.Series) -> pl.DataFrame | None:
    """As `parse_stamps`, but faster, for the commonest spellings, and only `time`. None for
    others, and for a mix."""
    first = next(filter(None, cells.head(10).to_list()), "")
    if not re.fullmatch(_YEAR_FIRST, first) or not cells.str.contains(_YEAR_FIRST).all():
        return None
    clock = ("T" if "T" in first else " ") + "%H:%M" + ":%S%.f" * (first.count(":") - 1)
    spelling = first[4].join(("%Y", "%m", "%d")) + clock * (":" in first)
    times = cells.str.to_datetime(spelling, time_unit="us", strict=False, cache=False)
    return times.to_frame("time") if times.null_count() == cells.null_count() else None


def stamp_parts(cells: pl.Series) -> pl.DataFrame:
    text = tidy(cells)
    for pattern, replacement in _REWRITES.items():
        text = text.str.replace_all(pattern, replacement)
    parts = text.str.extract_groups(_STAMP).struct.unnest()
    a, b, c = (pl.col(name).str.len_chars() for name in "abc")
    numeric = pl.all_horizontal(pl.col("a", "b").str.contains(r"^\d"))
    # No country puts the month first with dots.
    dotted = pl.col("text").str.contains(r"^\d\d?\.\d\d?\.\d{4}")
    return parts.with_columns(text=text).with_columns(
        open=(numeric & (a <= 2) & (b <= 2) & c.is_not_null() & ~dotted).fill_null(False)
    )


def parse_stamps(parts: pl.DataFrame, order: str | None) -> pl.DataFrame:
    """`time` on the local clock (null if unreadable), `OFFSET` and `LATE`."""
    hour, minute, zh, zm = (
        pl.col(name).cast(pl.Int64, strict=False).fill_null(0)
        for name in ("hour", "minute", "zh", "zm")
    )
    after_noon = pl.col("half").is_in(["pm", "下午"]).cast(pl.Int64)
    hour = pl.when(pl.col("half").is_null()).then(hour).otherwise(hour % 12 + 12 * after_noon)
    second = pl.col("second").cast(pl.Float64, strict=False).fill_null(0)
    seconds = pl.when(minute < 60, second < 61).then(3600 * hour + 60 * minute + second)
    written = _date(order).cast(TIME) + _duration(pl.when(seconds <= 86400).then(seconds))

    text = pl.col("text")
    number = text.str.replace(",", ".").cast(pl.Float64, strict=False)
    serial = text.str.contains(r"^[2-7]\d{4}([.,]\d+)?$")  # A spreadsheet's count of days.
    epoch = text.str.contains(r"^1[0-8]\d{8}(\d{3}|\.\d+)?$")
    unix_seconds = (
        pl.when(serial)
        .then((number - 25569) * 86400)
        .when(epoch)
        .then(pl.when(number > 1e11).then(number / 1000).otherwise(number))
    )
    sign = pl.when(pl.col("sign") == "-").then(-1).otherwise(1)
    zoned = pl.col("sign").is_not_null() | pl.col("zulu").is_not_null() | epoch
    return parts.select(
        pl.coalesce(pl.datetime(1970, 1, 1) + _duration(unix_seconds), written).alias("time"),
        pl.when(zoned).then(sign * (60 * zh + zm)).cast(pl.Int16).alias(OFFSET),
        (seconds == 86400).alias(LATE),
    )


def orders_fitting(parts: pl.DataFrame) -> list[str]:
    """The orders that make the most dates of cells such as 01/02/2024, unless they all agree."""
    parts = parts.filter("open").unique(["a", "b", "c"])
    dates = parts.select(_date(order).alias(order) for order in ORDERS)
    counts = dates.count().row(0, named=True)
    orders = [order for order in ORDERS if counts[order] == max(counts.values())]
    if "ymd" in orders and len(orders) > 1 and counts["ymd"]:
        # 31/01/24 can be read from either end, but the wrong way scatters days over decades.
        years = {order: dates[order].dt.year().n_unique() for order in orders}
        orders = [order for order in orders if years[order] == min(years.values())]
    return orders


def clock_text(cells: pl.Series) -> pl.Series:
    """A column of times of day, as text that can follow a date."""
    text = (
        tidy(cells).str.replace(r"^1900-01-01 00:00:00$", "24:00").str.replace(r"^(\d+)\.0$", "$1")
    )
    text = text.str.replace(rf"^{EXCEL_DAY} ", "").str.replace(r"^([0-2]\d)(\d\d)$", "$1:$2")
    return text.str.replace(r"^(\d\d?:\d\d) ?(?:[-~至–—]|to) ?\d\d?:\d\d$", "$1")


def joined_stamps(days: Sequence[pl.Series], clocks: Sequence[pl.Series]) -> pl.Series:
    """A year, month and day, and a time of day or an hour and minute, as one text."""

    def day_text(cells: pl.Series) -> pl.Series:
        text = tidy(cells).str.replace(r"[ t]0?0:00[:.0]*$|\.0$|[年月日号]$", "")
        return text.str.replace(rf"^{_YEAR}{_MONTH}$", "$1-$2")

    def rewritten(cells: pl.Series, rewrite: Callable[[pl.Series], pl.Series]) -> pl.Series:
        return by_distinct(cells.cast(pl.String), lambda c: rewrite(c).to_frame()).to_series()

    text = rewritten(days[0], day_text)
    for cells in days[1:]:
        text = text + "-" + rewritten(cells, day_text)
    for joint, cells in zip(" :", clocks, strict=False):
        text = text.str.strip_chars_end("时点") + joint + rewritten(cells, clock_text)
    return text


def _date(order: str | None) -> pl.Expr:
    a, b, c = pl.col("a"), pl.col("b"), pl.col("c")

    def of(year: pl.Expr, month: pl.Expr, day: pl.Expr) -> pl.Expr:
        named = month.str.slice(0, 3).replace(_MONTHS, [str(n) for n in range(1, 13)])
        full_year = year.str.replace(r"^([0-6]\d)$", "20$1").str.replace(r"^(\d\d)$", "19$1")
        full_year = full_year.str.extract(r"^([1-9]\d{3})$")
        text = pl.concat_str(full_year, named, day.fill_null("1"), separator="-")
        return text.str.to_date("%Y-%m-%d", strict=False)

    ordered = {"dmy": of(c, b, a), "mdy": of(c, a, b), "ymd": of(a, b, c)}
    return (
        pl.when("open")
        .then(ordered[order or "dmy"])
        .when(a.str.contains(r"^\d{4}$"))
        .then(ordered["ymd"])
        .when(c.is_null())
        .then(of(b, a, c))
        .when(a.str.contains("^[a-z]"))
        .then(ordered["mdy"])
        .otherwise(ordered["dmy"])
    )


def _duration(seconds: pl.Expr) -> pl.Expr:
    """To the second: spreadsheets store midnight as 23:59:59.995."""
    return (seconds.round().cast(pl.Int64) * 1_000_000).cast(pl.Duration("us"))
