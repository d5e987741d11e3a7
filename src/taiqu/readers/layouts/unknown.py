"""Columns that the glossary lacks, and that would decide figures: ids, multipliers and energies."""

from collections.abc import Sequence
from contextlib import suppress

import polars as pl

from taiqu.core.messages import InputError
from taiqu.readers.headers.column import Column
from taiqu.readers.headers.glossary import METERED, RATIOS, REVERSE, TOTALS, WEATHER, hints_at
from taiqu.readers.headers.slots import slots_of
from taiqu.readers.layouts.values import listed
from taiqu.readers.numbers import parse_ratios
from taiqu.readers.questions import column_choices
from taiqu.readers.table.columns import Columns
from taiqu.readers.table.kind_rows import kind_labels
from taiqu.readers.table.rows import Table
from taiqu.readers.table.timeline import Timeline

MOST_CANDIDATES = 12
REPEATED_SHARE = 0.02  # Of rows. A file may repeat fewer by accident, or when clocks go back.


def shows_data(table: Table) -> bool:
    """Whether anything marks a table as meter data or an archive, and not as some other list."""
    columns, known = table.columns, (*METERED, *TOTALS, *RATIOS, *WEATHER, "role", "event")
    if columns.get(*known) or slots_of(table.sheet.headers) or (columns.ids and not columns.when):
        return True
    others = columns.unknown()
    if any(c.meaning.unit or hints_at("value", c.header) or c.header.isdecimal() for c in others):
        return True
    with suppress(InputError):
        return bool(others and columns.when) and Timeline(table).is_curve
    return True


def check_ids(table: Table, values: Sequence[Column]) -> None:
    """Rows for the same time that another column tells apart belong to different meters."""
    columns, meter = table.columns, table.columns.ids.get("meter")
    if (meter and meter.name != "customer") or table.sheet.sample.height < 2:
        return
    assert columns.when
    labels = [*columns.each("phase", "data_type"), *kind_labels(columns)]
    keys = [*columns.ids.values(), *columns.when.columns, *labels]
    valued, key_names = {column.index for column in values}, list({c.key for c in keys})
    others = [c for c in columns.unknown() if c.index not in valued and c not in labels]
    others = [c for c in others if not columns.mostly(c, r"^-?\d*\.\d*[1-9]")][:MOST_CANDIDATES]
    others.sort(key=lambda column: not hints_at("meter", column.header))
    for _, raw in table.sheet.chunks([c.index for c in (*keys, *others)], ()) if others else ():
        rows = raw.drop_nulls(columns.when.main.key)
        repeats = len(rows) - rows.n_unique(key_names)
        if repeats > (0 if meter else REPEATED_SHARE * len(rows)):
            for column in others:
                if _tells_apart(rows, column, key_names, columns, repeats):
                    names = ("meter", "ignore") if columns.ids else ("meter", "area", "ignore")
                    raise table.question("ask_meter", column_choices(column.header, names), column)
    if not meter and not labels and (first := table.first_rows(values)) is not None:
        keyed = [*columns.ids, "time"]
        distinct = (first := first.head(200_000)).select(keyed).hash_rows().n_unique()
        if distinct < 0.6 * len(first):  # Rows that only repeat others do not count.
            first = first.unique([*keyed, *(column.key for column in values)])
        if len(first) >= 4 and distinct < 0.6 * len(first):
            raise table.refusal("several_per_time", columns=listed(columns.all))


def check_archive_ids(table: Table) -> None:
    columns, meter = table.columns, table.columns.ids.get("meter")
    if meter and "area" not in columns.ids and columns.get("role", "is_head"):
        for column in (c for c in columns.unknown() if hints_at("area", c.header)):
            choices = column_choices(column.header, ("area", "ignore"))
            raise table.question("ask_area_id", choices, column)
    if meter and meter.name != "customer":
        return
    likely = [c for c in columns.unknown() if hints_at("meter", c.header)]
    of_meters = columns.get("role") or (columns.get(*RATIOS) and "area" not in columns.ids)
    if not meter and of_meters and not likely:
        distinct = table.sheet.sample.select(pl.all().n_unique()).row(0, named=True)
        coded = (c for c in columns.unknown() if columns.mostly(c, r"^[\w-]*\d[\w-]*$"))
        likely = [c for c in coded if distinct[c.key] > 0.9 * table.sheet.sample.height]
    if likely and (of_meters or (meter and "area" in columns.ids)):
        choices = column_choices(likely[0].header, ("meter", "ignore"))
        raise table.question("ask_meter_id", choices, likely[0])
    if not meter and of_meters:
        raise table.refusal("no_ids", name="meter", columns=listed(columns.all))
    if not columns.ids and columns.get("capacity_kva"):
        raise table.refusal("no_ids", name="area", columns=listed(columns.all))


def check_multiplier(table: Table, values: Sequence[Column]) -> None:
    """With no known multiplier, each would be taken as 1."""
    columns, valued = table.columns, {column.index for column in values}
    if columns.get("multiplier") or (columns.get("ct") and columns.get("pt")):
        return
    others = [column for column in columns.unknown() if column.index not in valued]
    hinted = [column for column in others if hints_at("multiplier", column.header)]
    lists_meters = "meter" in columns.ids and (not values or columns.get("role", "is_head"))
    by_value = others[:MOST_CANDIDATES] if lists_meters and not columns.get("ct") else []
    by_value = [c for c in by_value if c not in hinted and columns.mostly(c, r"^\d+(\.0*|/\d+)?$")]
    for column in hinted + by_value:
        chunks = table.sheet.chunks([column.index], ())
        cells = pl.concat(
            [pl.Series(dtype=pl.String), *(r[column.key].cast(pl.String) for _, r in chunks)]
        )
        ratios = cells.str.strip_chars().cast(pl.Float64, strict=False)
        ratios = ratios.fill_null(parse_ratios(cells))
        large = ratios.filter(ratios != 1)
        # Most meters are wired direct, and no transformer's ratio is as low as a count of phases.
        typical = len(large) < (ratios == 1).sum() and (large > 3).all()
        if len(large) and (column in hinted or typical):
            names = ("multiplier", "pt" if columns.get("ct") else "ct", "ignore")
            raise table.question("ask_multiplier", column_choices(column.header, names), column)


def check_export(table: Table, values: Sequence[Column]) -> None:
    """Beside forward energy, an unknown reverse one would be left out of the balance."""
    columns, names = table.columns, {column.name for column in values}
    if names & set(REVERSE.values()) or not (
        forward := [name for name in REVERSE if name in names]
    ):
        return
    for column in columns.unknown():
        likely = hints_at("export", column.header) and not hints_at("reactive", column.header)
        unused = likely and column.index not in {c.index for c in values}
        chunks = table.rows([column]) if unused and columns.is_numeric(column) else ()
        if any(rows[column.key].abs().sum() for rows in chunks):
            choices = column_choices(column.header, (REVERSE[forward[-1]], "ignore"))
            raise table.question("ask_export", choices, column, name=REVERSE[forward[-1]])


def _tells_apart(
    rows: pl.DataFrame, column: Column, keys: list[str], columns: Columns, repeats: int
) -> bool:
    """Unlike a value or a row's number, an id comes again at other times."""
    assert columns.when
    one_time = rows.n_unique([c.key for c in columns.when.columns]) == 1
    ids = rows.n_unique([*(c.key for c in columns.ids.values()), column.key])
    lasting = 2 * ids <= len(rows) or (one_time and not columns.is_numeric(column))
    apart = len(rows) - rows.n_unique([*keys, column.key]) <= repeats / 2
    return apart and (lasting or hints_at("meter", column.header))
