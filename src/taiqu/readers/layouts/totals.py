"""An area's supply, sales and loss rate, by day or by month."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

import polars as pl

from taiqu.readers.columns import Column
from taiqu.readers.faults import shown
from taiqu.readers.glossary import TOTALS
from taiqu.readers.layouts import values as shared
from taiqu.readers.layouts.estimates import Estimates
from taiqu.readers.piece import Piece
from taiqu.readers.table import Table
from taiqu.readers.timeline import Timeline

_MONTH_ONLY = r"^((19|20)\d\d([-/.年]\d\d?月?|\d\d)|[a-z]{3,9}[- ]\d{2,4}|\d\d?[-/.]\d{4})$"


def split(
    table: Table, timeline: Timeline, values: Sequence[Column], has_registers: bool
) -> tuple[list[Column], list[Column]]:
    """The columns of an area's totals, and those of curves."""
    summed = [column for column in values if column.name in TOTALS]
    curves = [column for column in values if column not in summed]
    if timeline.within_hour:  # What an area takes in each interval is its head meter's curve.
        supply = [_renamed(column, "kwh") for column in summed if column.name == "supply_kwh"]
        return [], curves or ([] if has_registers else supply)
    energy = [column for column in curves if column.name == "kwh"]
    if energy and not summed and timeline.dates_only:
        summed, curves = [_renamed(energy[0], "supply_kwh")], []
    if summed and "meter" in table.columns.ids and (energy or not _row_per_area(table)):
        if has_registers:
            return [], []
        raise table.refusal("meter_totals", column=shown(summed[0].header))
    if summed or has_registers:
        return summed, []
    loose = [c for c in curves if c.name in shared.ENERGIES or (not c.plain and timeline.count > 2)]
    if loose:
        raise table.refusal("not_intervals", column=shown(loose[0].header))
    return [], curves


def is_monthly(table: Table, timeline: Timeline) -> bool:
    when = table.columns.when
    assert when
    if when.main.name in ("month", "year"):
        return True
    if when.main.name == "date" and when.main.plain:
        return False
    cells = table.columns.cells(when.main)
    bare = 2 * cells.str.contains(_MONTH_ONLY).sum() > len(cells)
    return bare or (timeline.step_minutes or 0) in range(28 * 1440, 32 * 1440)


def read(table: Table, timeline: Timeline, values: Sequence[Column]) -> Iterator[Piece]:
    monthly, estimates = is_monthly(table, timeline), Estimates(table, values)
    given = {str(c.name): shared.without_sentinels(table, pl.col(c.key)) for c in values}
    totals = {name: value for name, value in given.items() if name in ("supply_kwh", "sales_kwh")}
    if "loss_kwh" in given and len(totals) == 1:
        if "supply_kwh" in totals:
            totals["sales_kwh"] = given["supply_kwh"] - given["loss_kwh"]
        else:
            totals["supply_kwh"] = given["sales_kwh"] + given["loss_kwh"]
    scale = _percent_scale(table, values, totals) if monthly else 1
    if monthly and (rate := given.get("loss_rate", given.get("loss_rate_pct"))) is not None:
        totals["loss_rate"] = rate if "loss_rate" in given else rate / scale
    if not totals:
        raise table.refusal("no_values", columns=shared.listed(table.columns.all))
    area = pl.col("area") if "area" in table.columns.ids else pl.lit(table.sheet.name).alias("area")
    day = pl.col("time").dt.date()
    when = day.dt.month_start().alias("month") if monthly else day.alias("date")
    found = [
        rows.select(
            area, when, *(v.alias(k) for k, v in given.items() if k == "last_rate_pct"), **totals
        )
        for rows in estimates.blanked(table.rows(values, estimates.labels))
    ]
    if found:
        rows = pl.concat(found).drop_nulls("area")
        if monthly and "last_rate_pct" in given:
            rows = _with_months_before(rows, scale)
        yield Piece("monthly" if monthly else "daily", rows.drop("last_rate_pct", strict=False))
    yield from estimates.pieces()


def _renamed(column: Column, name: str) -> Column:
    return column.meant(replace(column.meaning, name=name, rank=1))


def _row_per_area(table: Table) -> bool:
    """Whether a meter column only names each area's head meter."""
    sample, ids = table.sheet.sample, table.columns.ids
    return "area" in ids and sample.n_unique([c.key for c in ids.values()]) < 1.5 * sample.n_unique(
        ids["area"].key
    )


def _percent_scale(table: Table, values: Sequence[Column], totals: dict[str, pl.Expr]) -> int:
    """100, unless the cells hold fractions, as those that Excel shows with a % sign do."""
    column = next((column for column in values if column.name == "loss_rate_pct"), None)
    if column is None or column.by_option or (rows := table.first_rows(values)) is None:
        return 100
    rate = pl.col(column.key).abs()
    if len(totals) == 2:
        ratio = rate / (1 - totals["sales_kwh"] / totals["supply_kwh"]).abs()
        if (typical := rows.select(ratio.filter(ratio.is_finite()).median()).item()) is not None:
            return 1 if 0.5 < typical < 2 else 100
    small = 0 < (rows.select(rate.median()).item() or 0) < 0.2
    if (
        small
        and table.sheet.origin == "workbook"
        and not table.columns.cells(column).str.ends_with("%").any()
    ):
        raise table.refusal("ask_percent", column=shown(column.header))
    return 100


def _with_months_before(rows: pl.DataFrame, scale: int) -> pl.DataFrame:
    """Last month's rate gives that month a row, where it has none of its own."""
    before = rows.select(
        "area", pl.col("month").dt.offset_by("-1mo"), loss_rate=pl.col("last_rate_pct") / scale
    )
    before = before.drop_nulls().join(rows, on=["area", "month"], how="anti", maintain_order="left")
    return pl.concat([rows, before], how="diagonal")
