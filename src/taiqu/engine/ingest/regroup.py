"""The second pass over an input: its rows sorted by month and slot, with an index of both."""

from collections.abc import Iterable, Iterator
from pathlib import Path

import numpy as np
import polars as pl
import polars.selectors as cs

from taiqu.core.tables import DATE, TEXT, TIME, WHEN
from taiqu.engine.cache import building
from taiqu.engine.ingest.intake import Intake
from taiqu.engine.ingest.routing import METERED, Router
from taiqu.engine.store.packed import Packed, remove_packed
from taiqu.readers.piece import DAY_UNKNOWN, PIECE_ROWS

MOST_PARTS = 4  # More parts than this that span all slots are merged: a batch opens few files.
INDEX = {
    "table": TEXT,
    "part": TEXT,
    "month": DATE,
    "slot": pl.UInt16(),
    "offset": pl.Int64(),
    "rows": pl.Int64(),
    "run_offset": pl.Int64(),
    "runs": pl.Int64(),
    "digest": pl.UInt64(),  # The sum of the rows' hashes, so their order does not matter.
    "first": TIME,
    "last": TIME,
    "last_value": TIME,  # The last row that is not empty.
    "day_unknown": pl.Boolean(),
}
SPANS = {"area": TEXT, "first_time": TIME, "last_time": TIME}
FIRST = pl.col("first")
ENDS = (FIRST, FIRST + pl.duration(microseconds=pl.col("step_us") * (pl.col("rows") - 1)))
EARLIEST, LATEST = pl.min_horizontal(ENDS).min(), pl.max_horizontal(ENDS).max()  # Of some runs.


def regroup(intake: Intake, router: Router, folder: Path) -> None:
    dated = intake.numbers(*WHEN)
    if not all(intake.rows(number).exists() for number in dated):
        intake.read()  # Its rows were stored before, under another archive.
    indexes, spans = [pl.DataFrame(schema=INDEX)], [pl.DataFrame(schema=SPANS)]

    def pieces(table: str) -> Iterator[Packed]:
        for number in intake.numbers(table):
            piece = router.routed(intake, number)
            if table == "readings":
                by_area = piece.runs.group_by(area="home")
                spans.append(by_area.agg(first_time=EARLIEST, last_time=LATEST))
            yield Packed(piece.runs.drop("home", strict=False), piece.values)

    with building(folder) as scratch:
        for table in WHEN:
            joined = enumerate(_joined(pieces(table)))
            parts = [_write(rows, table, scratch / f"{table}-{n}.parquet") for n, rows in joined]
            many = len(parts) > MOST_PARTS
            indexes += _merged(pl.concat(parts), table, scratch) if many else parts
        place = {"part": f"{folder.name}/" + pl.col("part"), "file": pl.lit(intake.source.name)}
        pl.concat(indexes).with_columns(**place).write_parquet(scratch / "index.parquet")
        pl.concat(spans).write_parquet(scratch / "spans.parquet")
    for number in dated:
        remove_packed(intake.rows(number))


def read_rows(index: pl.DataFrame, folder: Path) -> Packed:
    """The rows that index lines name. Lines that follow one another are read as one slice."""
    part, offset = pl.col("part"), pl.col("offset")
    apart = (part != part.shift()) | (offset != (offset + pl.col("rows")).shift())
    lines = index.sort("part", "offset").group_by(slice=apart.fill_null(True).cum_sum())
    slices = lines.agg(
        part.first(),
        offset.min(),
        pl.sum("rows"),
        pl.min("run_offset"),
        pl.sum("runs"),
        FIRST.min(),
    )
    in_time_order = slices.sort("first", "slice").drop("first", "slice").iter_rows()
    return Packed.read_slices((folder / name, *place) for name, *place in in_time_order)


def _joined(pieces: Iterable[Packed]) -> Iterator[Packed]:
    """Small pieces joined, up to the size of a large one."""
    held: list[Packed] = []
    for piece in pieces:
        if held and sum(map(len, held)) + len(piece) > PIECE_ROWS:
            yield Packed.joined(held)
            held = []
        held.append(piece)
    if held:
        yield Packed.joined(held)


def _write(rows: Packed, table: str, path: Path) -> pl.DataFrame:
    """Write one part, and give its index. Each meter's rows keep their order, and stay together."""
    order = _group(table, _month(FIRST)) * 2**24 + (_owner(table) % 2**24).cast(pl.Int64)
    rows = rows.in_order(order).compacted()
    rows.write(path)
    index = _index(rows, table).with_columns(table=pl.lit(table), part=pl.lit(path.name))
    return index.select(pl.col(name).cast(kind) for name, kind in INDEX.items())


def _owner(table: str) -> pl.Expr:
    return pl.col("series") if table in METERED else pl.col("area").hash()


def _group(table: str, month: pl.Expr) -> pl.Expr:
    """Month and slot as one integer, which sorts several times faster than two columns.

    Totals are read for all months at once, so their slot comes first.
    """
    month, slot = month.cast(pl.Int64), pl.col("slot").cast(pl.Int64)
    return month * 2**15 + slot if WHEN[table] == "time" else slot * 2**23 + month


def _month(when: pl.Expr) -> pl.Expr:
    return when.dt.date().dt.month_start()


def _index(rows: Packed, table: str) -> pl.DataFrame:
    values, stamps, starts = rows.values, rows.stamps(), rows.starts
    hashes = values.select(*sorted(values.columns), stamps.alias("#when")).hash_rows().to_numpy()
    has_value = values.select(pl.any_horizontal(False, cs.float().is_not_null()))
    never = np.iinfo(np.int64).min
    valued = np.where(has_value.to_series().to_numpy(), stamps.to_numpy().view(np.int64), never)
    undated = DAY_UNKNOWN in values.columns and pl.Series(
        np.logical_or.reduceat(values[DAY_UNKNOWN].fill_null(False).to_numpy(), starts)
    )
    runs = rows.runs.with_columns(
        digest=pl.Series(np.add.reduceat(hashes, starts)) * (_owner(table) | 1),
        valued=pl.Series(np.maximum.reduceat(valued, starts)).replace(never, None).cast(TIME),
        day_unknown=undated,
    )
    index = runs.group_by("slot", month=_month(FIRST), maintain_order=True).agg(
        pl.sum("digest", "rows"),
        pl.col("day_unknown").any(),
        runs=pl.len(),
        first=EARLIEST,
        last=LATEST,
        last_value=pl.max("valued"),
    )
    return index.with_columns(
        offset=pl.col("rows").cum_sum() - pl.col("rows"),
        run_offset=pl.col("runs").cum_sum() - pl.col("runs"),
    )


def _merged(parts: pl.DataFrame, table: str, folder: Path) -> list[pl.DataFrame]:
    """Sorted parts that each span all slots, as parts that each hold a range of them."""
    sizes = parts.group_by("month", "slot").agg(pl.sum("rows")).sort(_group(table, pl.col("month")))
    sizes = sizes.select("month", "slot", target=pl.col("rows").cum_sum() // PIECE_ROWS)
    targets = parts.join(sizes, on=["month", "slot"]).partition_by("target", as_dict=True)
    merged = [
        _write(read_rows(lines, folder), table, folder / f"{table}-merged-{target}.parquet")
        for (target,), lines in targets.items()
    ]
    for part in parts["part"].unique():
        remove_packed(folder / part)
    return merged
