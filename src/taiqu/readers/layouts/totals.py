"""An area's supply, sales and loss rate, by day or by month."""

from collections.abc import Iterator, Sequence

import polars as pl

from taiqu.readers.faults import shown
from taiqu.readers.headers.column import Column
from taiqu.readers.headers.glossary import ENERGIES, TOTALS, hints_at
from taiqu.readers.layouts import values as shared
from taiqu.readers.layouts.estimates import Estimates
from taiqu.readers.layouts.periods import is_monthly
from taiqu.readers.layouts.stated_loss import PLACE, Statement
from taiqu.readers.piece import Piece
from taiqu.readers.questions import unrelated
from taiqu.readers.sheet import ROW
from taiqu.readers.table.rows import Table
from taiqu.readers.table.timeline import Timeline

SUPPLIES = ("supply_kwh", "input_kwh")
MOST_UNKNOWN = 2


def split(
    table: Table, timeline: Timeline, values: Sequence[Column], has_meter_data: bool
) -> tuple[list[Column], list[Column]]:
    """The columns of an area's totals, and those of curves."""
    summed = [column for column in values if column.name in TOTALS]
    curves = [column for column in values if column not in summed]
    if timeline.within_hour:  # What an area takes in each interval is its head meter's curve.
        supply = [column.renamed("kwh") for column in summed if column.name in SUPPLIES][:1]
        return [], curves or ([] if has_meter_data else supply)
    if has_meter_data:
        return summed if "meter" not in table.columns.ids or _row_per_area(table) else [], []
    if summed or (timeline.dates_only and any(column.name == "kwh" for column in curves)):
        if "meter" in table.columns.ids and "area" not in table.columns.ids:
            raise table.refusal("no_ids", name="area", columns=shared.listed(table.columns.all))
        return summed + [column for column in curves if column.name in ENERGIES], []
    # Spot readings of the neutral current come a few times a day.
    spot = any(column.meaning.phase == "_n" for column in curves)
    odd = timeline.count > 2 and not spot
    if loose := [c for c in curves if c.name in ENERGIES or (odd and not c.plain)]:
        raise table.refusal("not_intervals", column=shown(loose[0].header))
    return [], curves


def read(table: Table, timeline: Timeline, values: Sequence[Column]) -> Iterator[Piece]:
    columns, monthly = table.columns, is_monthly(table, timeline)
    if not columns.ids and columns.get("office"):
        raise unrelated("office_totals", table.sheet.place)
    named, others = _by_name(values)
    if not monthly and not named.keys() & {"supply_kwh", "sales_kwh"}:
        raise unrelated("unknown_table", table.sheet.place, columns=shared.listed(values))
    likely = [c for c in columns.unknown() if hints_at("energy", c.header) and c not in values]
    others += [
        c for c in likely if columns.is_numeric(c) and c.index not in {v.index for v in values}
    ][:MOST_UNKNOWN]
    given = [*named.values(), *others]
    estimates = Estimates(table, list(named.values()))
    area = pl.col("area") if "area" in columns.ids else pl.lit(table.sheet.name).alias("area")
    day = pl.col("time").dt.date()
    when = day.dt.month_start().alias("month") if monthly else day.alias("date")
    cells = [shared.without_sentinels(table, pl.col(column.key)) for column in given]
    chunks = [
        rows.select(ROW, pl.lit(table.place).alias(PLACE), area, when, *cells)
        for rows in estimates.blanked(table.rows(given, estimates.labels))
    ]
    if chunks:
        statement = Statement(table, pl.concat(chunks).drop_nulls("area"), named, others)
        rows = statement.totals(monthly)
        if rows.width == 2:
            raise table.refusal("no_values", columns=shared.listed(columns.all))
        if monthly and (last := named.get("last_rate_pct")):
            rows = _with_months_before(rows, statement.rows[last.key] / statement.rate_scale)
        yield Piece("monthly" if monthly else "daily", rows)
    yield from estimates.pieces()


def _by_name(values: Sequence[Column]) -> tuple[dict[str, Column], list[Column]]:
    """The supply, sales, loss and rates, and the energies that may be part of the first two."""
    named = {str(column.name): column for column in values}

    def take(name: str, *others: str) -> None:
        if name not in named and (other := next((n for n in others if n in named), None)):
            named[name] = named.pop(other)

    take("supply_kwh", "input_kwh", "kwh")
    take("sales_kwh", "kwh", "sent_out_kwh")
    named.pop("kwh", None)
    named.pop("input_kwh", None)
    others = [named.pop(n) for n in ("sent_out_kwh", "feed_in_kwh", "kwh_out") if n in named]
    return named, others


def _row_per_area(table: Table) -> bool:
    """Whether a meter column only names each area's head meter."""
    sample, ids = table.sheet.sample, table.columns.ids
    meters = sample.n_unique([column.key for column in ids.values()])
    return "area" in ids and meters < 1.5 * sample.n_unique(ids["area"].key)


def _with_months_before(rows: pl.DataFrame, last_rate: pl.Series) -> pl.DataFrame:
    """Last month's rate gives that month a row, where it has none of its own."""
    before = rows.select("area", pl.col("month").dt.offset_by("-1mo"), loss_rate=last_rate)
    before = before.drop_nulls().join(rows, on=["area", "month"], how="anti", maintain_order="left")
    return pl.concat([rows, before], how="diagonal")
