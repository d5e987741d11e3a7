"""The second pass over an input: its rows sorted by month and slot, with an index of both."""

from collections.abc import Iterable, Iterator
from pathlib import Path

import polars as pl

from taiqu.core.tables import DATE, TEXT, TIME, WHEN
from taiqu.fleet.cache import building, scan
from taiqu.fleet.intake import Intake
from taiqu.fleet.routing import METERED, Router
from taiqu.readers.piece import DAY_UNKNOWN, PIECE_ROWS

ROW_GROUP_ROWS = 32_768  # The least that a batch must decode from a part.
MOST_RUNS = 4  # More sorted runs than this are merged, so that a batch opens few files.
INDEX = {
    "table": TEXT,
    "part": TEXT,
    "month": DATE,
    "slot": pl.UInt16(),
    "offset": pl.Int64(),
    "rows": pl.Int64(),
    "digest": pl.UInt64(),  # The sum of the rows' hashes, so their order does not matter.
    "first": TIME,
    "last": TIME,
    "last_value": TIME,  # The last row that is not empty.
    "day_unknown": pl.Boolean(),
}
SPANS = {"area": TEXT, "first_time": TIME, "last_time": TIME}


def regroup(intake: Intake, router: Router, folder: Path) -> None:
    dated = intake.numbers(*WHEN)
    if not all(intake.rows(number).exists() for number in dated):
        intake.read()  # Its rows were stored before, under another archive.
    indexes, spans = [pl.DataFrame(schema=INDEX)], [pl.DataFrame(schema=SPANS)]

    def pieces(table: str) -> Iterator[pl.DataFrame]:
        for number in intake.numbers(table):
            routes, rows = router.routed(intake, number)
            if table == "readings":
                spans.append(_spans(routes, rows))
            owners = routes.select("slot", "series" if table in METERED else "area")
            yield rows.drop("key").with_columns(owners[rows["key"]])

    with building(folder) as scratch:
        for table in WHEN:
            joined = enumerate(_joined(pieces(table)))
            runs = [_write(rows, table, scratch / f"{table}-{n}.parquet") for n, rows in joined]
            indexes += _merged(pl.concat(runs), table, scratch) if len(runs) > MOST_RUNS else runs
        pl.concat(indexes).write_parquet(scratch / "index.parquet")
        pl.concat(spans).write_parquet(scratch / "spans.parquet")
    for number in dated:
        intake.rows(number).unlink()


def read_rows(index: pl.DataFrame, folder: Path) -> pl.DataFrame:
    """The rows that index lines name. Lines that follow one another are read as one slice."""
    part, offset = pl.col("part"), pl.col("offset")
    apart = (part != part.shift()) | (offset != (offset + pl.col("rows")).shift())
    runs = index.sort("part", "offset").group_by(run=apart.fill_null(True).cum_sum())
    slices = runs.agg(part.first(), offset.min(), pl.sum("rows"), pl.min("first"))
    in_time_order = slices.sort("first", "run").select("part", "offset", "rows").iter_rows()
    scans = (scan(folder / name).slice(start, rows) for name, start, rows in in_time_order)
    return pl.concat(scans, how="diagonal").collect()


def _spans(routes: pl.DataFrame, rows: pl.DataFrame) -> pl.DataFrame:
    """Each area's first and last stamp."""
    stamps = rows.group_by("key").agg(first_time=pl.min("time"), last_time=pl.max("time"))
    by_area = stamps.group_by(area=routes["home"].gather(stamps["key"]))
    return by_area.agg(pl.min("first_time"), pl.max("last_time"))


def _joined(pieces: Iterable[pl.DataFrame]) -> Iterator[pl.DataFrame]:
    """Small pieces joined, up to the size of a large one."""
    held: list[pl.DataFrame] = []
    for piece in pieces:
        if held and sum(map(len, held)) + len(piece) > PIECE_ROWS:
            yield pl.concat(held, how="diagonal")
            held = []
        held.append(piece)
    if held:
        yield pl.concat(held, how="diagonal")


def _write(rows: pl.DataFrame, table: str, path: Path) -> pl.DataFrame:
    """Write one part, and give its index. Each meter's rows keep their order, and stay together."""
    when = pl.col(WHEN[table]).cast(TIME)
    first, last = rows.select(a=_month(when.min()), b=_month(when.max())).row(0)
    month = pl.lit(first) if first == last else _month(when)
    rows = rows.with_columns(group=_group(table, month))
    order = pl.col("group") * 2**24 + (pl.col("series") % 2**24).cast(pl.Int64)
    rows = rows.sort(order if table in METERED else "group", maintain_order=True)
    rows.drop("group").write_parquet(
        path, compression_level=1, statistics=False, row_group_size=ROW_GROUP_ROWS
    )
    index = _index(rows, when).with_columns(table=pl.lit(table), part=pl.lit(path.name))
    return index.select(pl.col(name).cast(kind) for name, kind in INDEX.items())


def _group(table: str, month: pl.Expr) -> pl.Expr:
    """Month and slot as one integer, which sorts several times faster than two columns.

    Totals are read for all months at once, so their slot comes first.
    """
    month, slot = month.cast(pl.Int64), pl.col("slot").cast(pl.Int64)
    return month * 2**15 + slot if WHEN[table] == "time" else slot * 2**23 + month


def _month(when: pl.Expr) -> pl.Expr:
    return when.dt.date().dt.month_start()


def _index(rows: pl.DataFrame, when: pl.Expr) -> pl.DataFrame:
    content = rows.select(sorted(set(rows.columns) - {"group", "slot"}))
    has_value = pl.any_horizontal(pl.lit(False), pl.col(pl.Float64).is_not_null())
    facts = rows.select(
        pl.col("group").set_sorted(),
        "slot",
        when=when,
        valued=pl.when(has_value).then(when),
        digest=content.hash_rows(),
        day_unknown=DAY_UNKNOWN if DAY_UNKNOWN in rows.columns else False,
    )
    index = facts.group_by("group", maintain_order=True).agg(
        pl.first("slot"),
        pl.sum("digest"),
        pl.col("day_unknown").any(),
        rows=pl.len(),
        first=pl.min("when"),
        last=pl.max("when"),
        last_value=pl.max("valued"),
    )
    return index.with_columns(
        month=_month(pl.col("first")), offset=pl.col("rows").cum_sum() - pl.col("rows")
    )


def _merged(runs: pl.DataFrame, table: str, folder: Path) -> list[pl.DataFrame]:
    """Sorted runs that each span all slots, as parts that each hold a range of them."""
    sizes = runs.group_by("month", "slot").agg(pl.sum("rows")).sort(_group(table, pl.col("month")))
    sizes = sizes.select("month", "slot", target=pl.col("rows").cum_sum() // PIECE_ROWS)
    targets = runs.join(sizes, on=["month", "slot"]).partition_by("target", as_dict=True)
    merged = [
        _write(read_rows(lines, folder), table, folder / f"{table}-merged-{target}.parquet")
        for (target,), lines in targets.items()
    ]
    for part in runs["part"].unique():
        (folder / part).unlink()
    return merged
