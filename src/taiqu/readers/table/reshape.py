"""Sheets that are arranged for the eye, as sheets with one kind of cell in each column."""

import re
from collections import defaultdict
from collections.abc import Callable, Collection, Iterator, Sequence
from dataclasses import replace

import numpy as np
import polars as pl

from taiqu.core.messages import Message
from taiqu.core.settings import ReadingOptions
from taiqu.readers.faults import shown
from taiqu.readers.headers import glossary
from taiqu.readers.headers.glossary import METERED, TOTALS, Meaning, folded, meaning_of
from taiqu.readers.headers.slots import slots_of
from taiqu.readers.sheet import OVERFLOW, ROW, SOURCE_ROWS, TOP_ROWS, UNUSED, Sheet, date_headers
from taiqu.readers.stamps import by_distinct
from taiqu.readers.table.columns import Column, Columns

Chunk = tuple[str, pl.DataFrame]
MOST_KINDS = 40  # A column with more different cells than this does not label kinds of value.

_DAY = r"(?:\d{1,4}[-/.年]\d\d?[-/.月]\d{1,4}日?|\d{8})"
_CLOCK = r"\d\d?:\d\d(?::\d\d)?(?:z|[-+]\d\d:\d\d)?(?: ?[ap]m)?"
_PERIOD = (
    rf"(?i)^\s*(?<start>{_DAY}(?:[ t]{_CLOCK})?)\s*(?:to|--|[-~～至到–—/])\s*"
    rf"(?<end>{_DAY}(?:[ t]{_CLOCK})?|{_CLOCK})\s*$"
)
_TITLE_DATE = re.compile(
    r"(?<!\d)(?:20\d\d(?:[-/.]\d\d?(?:[-/.]\d\d?)?|年\d\d?月(?:\d\d?日)?)|20\d\d[01]\d(?:[0-3]\d)?)(?!\d)"
)
_PRINTED = (
    r"(导出|打印|制表|填报|生成|查询时间|export|print|created|generated)\D{0,12}[\d\-/.年月日: ]+"
)
_TITLE_QUANTITY = (
    r"线损率|供电量|售电量|(?:[正反]向)?(?:有功)?总?(?:电能)?(?:示值|示数|表码|用?电量)"
)


def reshaped(columns: Columns, options: ReadingOptions) -> Columns:
    for reshape in (
        _filled_down,
        _dates_as_rows,
        _periods_split,
        _dated_by_title,
        _kinds_as_columns,
    ):
        if changed := reshape(columns):
            columns = Columns(changed, options)
    return columns


def _filled_down(columns: Columns) -> Sheet | None:
    """Cells that were merged downwards, in a file that no longer says so."""
    sheet, meter = columns.sheet, columns.ids.get("meter")
    keys = [*columns.ids.values(), *([columns.when.main] if columns.when else [])]
    merged = [c for c in keys if not c.plain and _looks_merged(sheet.sample[c.key])]
    if sheet.origin == "typed" or not merged or len(merged) == len(keys):
        return None
    # What describes a meter was merged along with its id.
    facts = columns.each("role", *glossary.RATIOS, "customer") if meter in merged else []
    anchors = {c.key: c.key for c in merged} | {c.key: str(meter and meter.key) for c in facts}

    def filled(rows: pl.DataFrame) -> pl.DataFrame:
        return rows.with_columns(
            pl.col(key).forward_fill().over(pl.col(anchor).is_not_null().cum_sum())
            for key, anchor in anchors.items()
        )

    def chunks(wanted: Collection[int], numbers: Collection[int]) -> Iterator[Chunk]:
        last = pl.DataFrame()
        for place, rows in sheet.chunks({*wanted, *map(int, anchors)}, numbers):
            cells = filled(pl.concat([last, rows.select(*anchors)], how="diagonal"))
            last = cells.tail(1)
            yield place, rows.with_columns(cells.tail(len(rows)))

    note = Message("read.filled_down", columns=", ".join(shown(c.header) for c in merged))
    return replace(sheet, chunks=chunks, sample=filled(sheet.sample), notes=(*sheet.notes, note))


def _looks_merged(cells: pl.Series) -> bool:
    """Half the cells or more are empty, and none repeats the one above it."""
    if len(cells) < 4 or cells[0] is None or 2 * cells.null_count() < len(cells):
        return False
    return not (cells == cells.shift()).any()


def _dates_as_rows(columns: Columns) -> Sheet | None:
    """A column per day or month becomes a row for each."""
    sheet, month = columns.sheet, columns.get("month")
    if not columns.ids:
        return None
    labels = {n: (m["date"], m["rest"]) for n, m in date_headers(sheet.headers).items()}
    days = [c for c in columns.all if c.header.isdecimal()]
    if (
        month
        and len(days) >= 28
        and [int(c.header) for c in days] == list(range(1, len(days) + 1))[:31]
    ):
        labels = {c.index: (f"{c.header}日", "") for c in days}
    if not labels:
        return None
    stamps = list(dict.fromkeys(stamp for stamp, _ in labels.values()))
    places = {label: str(index) for index, label in reversed(labels.items())}
    quantities = list(dict.fromkeys(quantity for _, quantity in labels.values()))
    # A total of the row's days, or the day of the export, is no value or stamp of any one day.
    dropped = (*METERED, *TOTALS, "date", "time", "start", "end")
    kept = [c for c in columns.all if c.index not in labels and c.name not in dropped]
    kept = [
        c
        for c in kept
        if c.name or not columns.is_numeric(c) or glossary.hints_at("multiplier", c.header)
    ]
    titled = re.search(_TITLE_QUANTITY, sheet.titles)
    monthly = bool(re.fullmatch(r".*月|\d{6}|\d{4}\D\d\d?", stamps[0]))
    headers = [c.header for c in kept] + ["月份" if monthly else "日期"]
    headers += [quantity or (titled[0] if titled else "数值") for quantity in quantities]
    if not columns.chinese:
        headers = [{"月份": "month", "日期": "day", "数值": "value"}.get(h, h) for h in headers]
    prefix = "" if month or columns.get("year") else _title_prefix(stamps[0], sheet.titles)
    dates = pl.Series([prefix + stamp for stamp in stamps])

    def stacked(rows: pl.DataFrame, wanted: Collection[int]) -> pl.DataFrame:
        row, stamp = np.divmod(np.arange(len(rows) * len(stamps)), len(stamps))
        own = {str(n): c.key for n, c in enumerate(kept) if n in wanted}
        long = rows.select(
            pl.col(f"^({ROW}|{OVERFLOW})$"), pl.lit(1 / len(stamps)).alias(SOURCE_ROWS), **own
        )
        long = (
            rows.with_columns(long)
            .select(long.columns)[row]
            .with_columns(dates[stamp].alias(str(len(kept))))
        )
        for number, quantity in enumerate(quantities, len(kept) + 1):
            if number in wanted:
                keys = [places.get((text, quantity)) for text in stamps]
                blank = rows[next(filter(None, keys))].clear(len(rows))
                cells = pl.concat([rows[key] if key else blank for key in keys], rechunk=True)
                long = long.with_columns(cells[stamp * len(rows) + row].alias(str(number)))
        return long

    def chunks(wanted: Collection[int], numbers: Collection[int]) -> Iterator[Chunk]:
        wanted = {*wanted, *numbers}
        cells = set(labels) if max(wanted, default=0) > len(kept) else set()
        own = {c.index for n, c in enumerate(kept) if n in wanted} or {kept[0].index}
        for place, rows in sheet.chunks(own | cells, cells if numbers else ()):
            kinds = {rows.schema[str(index)] for index in cells}
            rows = rows.cast({str(n): pl.String for n in cells}) if len(kinds) > 1 else rows
            yield place, stacked(rows, wanted)

    top = sheet.sample.head(max(4, 4 * TOP_ROWS // len(stamps))).cast(pl.String)
    sample = stacked(top, range(len(headers))).select(map(str, range(len(headers))))
    note = Message("read.dates_as_rows", count=len(stamps))
    return replace(sheet, headers=headers, chunks=chunks, sample=sample, notes=(*sheet.notes, note))


def _title_prefix(stamp: str, titles: str) -> str:
    """The year, or the year and month, that a header such as 3月1日 or 1日 leaves to the title."""
    titled = re.search(r"(20\d\d)(?:[年/.-](\d\d?)?)", re.sub(_PRINTED, "", folded(titles)))
    if titled is None or re.search(r"\d{4}", stamp):
        return ""
    return f"{titled[1]}年" if "月" in stamp else f"{titled[1]}年{titled[2]}月"


def _periods_split(columns: Columns) -> Sheet | None:
    """A cell such as `2025-01-01 00:00 to 00:30` gives a start and an end."""
    sheet = columns.sheet
    texts = (c for c in columns.all[:20] if sheet.sample[c.key].dtype == pl.String)
    period = next(
        (c for c in texts if sheet.sample[c.key].head(5).str.contains(_PERIOD).any()), None
    )
    if period is None or not columns.mostly(period, _PERIOD):
        return None
    end = len(sheet.headers)

    def split(cells: pl.Series) -> pl.DataFrame:
        parts = cells.str.extract_groups(_PERIOD).struct.unnest()
        return parts.select(
            pl.coalesce("start", cells).alias(period.key), pl.nth(1).alias(str(end))
        )

    meanings = {period.index: Meaning("start", rank=-1), end: Meaning("end", rank=1)}
    sheet = _extended(sheet, "", [period.index], lambda rows: by_distinct(rows[period.key], split))
    return replace(sheet, meanings={**sheet.meanings, **meanings})


def _dated_by_title(columns: Columns) -> Sheet | None:
    """One day's or month's table, whose date stands in its title or its sheet's name."""
    sheet = columns.sheet
    if not lacks_dates(columns):
        return None
    key, dates = (
        str(len(sheet.headers)),
        {p: title_date(t) for p, t in sheet.titles_by_place.items()},
    )
    if not dates or not all(dates.values()):
        return None
    first = dates[sheet.place]

    def chunks(wanted: Collection[int], numbers: Collection[int]) -> Iterator[Chunk]:
        for place, rows in sheet.chunks({*wanted, 0} - {int(key)}, numbers):
            yield place, rows.with_columns(pl.lit(dates[place]).alias(key))

    monthly = bool(re.fullmatch(r".*月|\d{6}|\d{4}\D\d\d?", str(first)))
    return replace(
        sheet,
        headers=[*sheet.headers, ""],
        chunks=chunks,
        sample=sheet.sample.with_columns(pl.lit(first).alias(key)),
        meanings={**sheet.meanings, int(key): Meaning("month" if monthly else "date", rank=1)},
        notes=(*sheet.notes, Message("read.dated_by_title")),
    )


def lacks_dates(columns: Columns) -> bool:
    valued = columns.get(*glossary.ENERGIES, *glossary.REGISTERS, *glossary.ENDS, *TOTALS)
    return columns.when is None and bool(valued or slots_of(columns.sheet.headers))


def title_date(titles: str) -> str | None:
    """The one date in a title that is not that of its printing."""
    dates = set(_TITLE_DATE.findall(re.sub(_PRINTED, "", folded(titles))))
    return dates.pop() if len(dates) == 1 else None


def _extended(
    sheet: Sheet, header: str, needs: Sequence[int], made: Callable[[pl.DataFrame], pl.DataFrame]
) -> Sheet:
    """With one more column, which is among those that are `made` from each chunk."""

    def chunks(wanted: Collection[int], numbers: Collection[int]) -> Iterator[Chunk]:
        for place, rows in sheet.chunks({*wanted, *needs} - {len(sheet.headers)}, numbers):
            yield place, rows.with_columns(made(rows))

    sample = sheet.sample.with_columns(made(sheet.sample))
    return replace(sheet, headers=[*sheet.headers, header], chunks=chunks, sample=sample)


def kind_labels(columns: Columns) -> list[Column]:
    """The columns whose cells say what a row holds, such as 电压, 反向 or 峰."""

    def labels_kinds(column: Column) -> bool:
        if columns.sheet.sample[column.key].dtype not in (pl.String, pl.Categorical):
            return False
        if len(cells := columns.sheet.sample[column.key].drop_nulls().unique()) > MOST_KINDS:
            return False
        count = sum(map(_names_kind, cells))
        return count > 0 if column.name else 2 * count > len(cells)

    return [c for c in (*columns.named("data_type"), *columns.unknown()[:20]) if labels_kinds(c)]


def _names_kind(cell: str) -> bool:
    if len(cell.strip()) < 2 and cell.isascii():
        return False
    terms = glossary.terms_of(cell)
    directed = terms and (terms.tariff or terms.has("import", "export"))
    return bool(directed) or meaning_of(cell).name in (*METERED, *TOTALS)


def kind_of(column: Meaning, cells: Sequence[str | None]) -> Meaning | None:
    """What a column holds in the rows with these labels. None if they are not used."""
    meaning: Meaning | None = column
    for cell in cells:
        if meaning and cell and cell.strip():
            unit = glossary.unit_of(cell)
            if unit and unit.kind in glossary.CURVES:  # Its size is for `Quantities` to apply.
                meaning = glossary.with_unit(meaning, glossary.Unit(unit.kind))
            else:
                meaning = glossary.qualified(meaning, cell)
    return meaning if meaning and meaning.name else None


def _kinds_as_columns(columns: Columns) -> Sheet | None:
    """Rows that are labelled by quantity, direction or tariff become a column for each."""
    sheet = columns.sheet
    if columns.when is None or slots_of(sheet.headers):
        return None
    labels, values = kind_labels(columns), columns.each(*METERED)
    if columns.unit and columns.get("load"):
        labels.append(columns.unit)
    if labels and not values:
        values = [c for c in columns.unknown() if columns.is_numeric(c)]
        values = values if len(values) == 1 else []
    if not labels or not values:
        return None
    label_keys = [column.key for column in labels]
    scanned = (rows for _, rows in sheet.chunks([column.index for column in labels], ()))
    kinds = pl.concat(
        [
            sheet.sample.select(label_keys).cast(pl.String),
            *(r.select(label_keys).cast(pl.String).unique() for r in scanned),
        ]
    )
    kinds = kinds.unique().sort(pl.all()).head(10 * MOST_KINDS).with_row_index("kind")
    sources: dict[Meaning, dict[str, list[int]]] = defaultdict(lambda: defaultdict(list))
    roles = (*METERED, *TOTALS, "data_type", "unused", "note", "clock", None)
    keys = {
        c.key
        for c in (*columns.when.columns, *columns.all)
        if c.name not in roles or c in columns.when.columns
    }
    # On a curve, a tariff only tells the time of day.
    by_tariff = sheet.sample.n_unique([*keys, *label_keys]) > sheet.sample.n_unique(
        list(keys)
    ) or not columns.mostly(columns.when.columns[-1], r"[1-9]\d?:|:[1-5]")
    for kind, *cells in kinds.iter_rows():
        for column in values:
            if meaning := kind_of(column.meaning, cells):
                meaning = replace(meaning, rank=1, tariff=meaning.tariff if by_tariff else "")
                sources[meaning][column.key].append(kind)
    if not sources:
        return None
    used = [kind for by_key in sources.values() for own in by_key.values() for kind in own]
    summed = any(meaning.tariff or meaning.name in TOTALS for meaning in sources)
    if not summed and columns.unit:
        keys.add(columns.unit.key)
    first, kind = len(sheet.headers), pl.col("kind")
    spread = {
        str(number): pl.coalesce(pl.when(kind.is_in(own)).then(key) for key, own in by_key.items())
        for number, by_key in enumerate(sources.values(), first)
    }

    def widened(rows: pl.DataFrame) -> pl.DataFrame:
        rows = rows.cast(dict.fromkeys(label_keys, pl.String))
        rows = rows.join(kinds, on=label_keys, how="left", nulls_equal=True, maintain_order="left")
        rows = rows.with_columns(
            (~kind.is_in(used)).fill_null(True).alias(UNUSED),
            # A repeated row stays a row of its own, so that the two can be compared.
            again=pl.int_range(pl.len()).over(*keys, "kind"),
            **spread,
        )
        if SOURCE_ROWS not in rows.columns:
            rows = rows.with_columns(pl.lit(1.0).alias(SOURCE_ROWS))
        groups = rows.drop("kind").group_by(*keys, UNUSED, "again", maintain_order=True)
        return groups.agg(pl.exclude(SOURCE_ROWS).drop_nulls().first(), pl.sum(SOURCE_ROWS)).drop(
            "again"
        )

    def chunks(wanted: Collection[int], numbers: Collection[int]) -> Iterator[Chunk]:
        cells = {column.index for column in values}
        own = {*(n for n in wanted if n < first), *map(int, [*keys, *label_keys]), *cells}
        source = sheet.chunks(own, cells if numbers else ())
        for place, rows in _whole(source) if summed else source:
            yield place, widened(rows)

    meanings = {
        column.index: Meaning("unused") for column in (*labels, *values) if column != columns.unit
    }
    passed = [
        " ".join(map(shown, filter(None, cells)))
        for n, *cells in kinds.iter_rows()
        if n not in used
    ]
    headers = [
        _kind_header(
            kinds.row(next(iter(by_key.values()))[0])[1:], sheet.headers[int(next(iter(by_key)))]
        )
        for by_key in sources.values()
    ]
    return replace(
        sheet,
        headers=[*("" if n in meanings else h for n, h in enumerate(sheet.headers)), *headers],
        chunks=chunks,
        sample=widened(sheet.sample).drop(UNUSED, SOURCE_ROWS),
        meanings={**sheet.meanings, **meanings, **dict(enumerate(sources, first))},
        notes=(*sheet.notes, *(Message("read.rows_passed_over", kind=k) for k in passed[:5] if k)),
    )


def _kind_header(cells: Sequence[str | None], header: str) -> str:
    return f"{header} [{' '.join(filter(None, cells))}]"


def _whole(chunks: Iterator[Chunk]) -> Iterator[Chunk]:
    """Each place's rows at once, since those that belong together may lie far apart."""
    by_place: dict[str, list[pl.DataFrame]] = defaultdict(list)
    for place, rows in chunks:
        by_place[place].append(rows)
    return ((place, pl.concat(parts, how="vertical_relaxed")) for place, parts in by_place.items())
