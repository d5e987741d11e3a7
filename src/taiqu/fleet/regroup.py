"""The second pass over an input: its rows sorted by month and slot, with an index of both."""

from collections.abc import Iterable, Iterator
from pathlib import Path

import polars as pl

from taiqu.core.tables import DATE, TEXT, TIME, WHEN
from taiqu.fleet.cache import building, row_hash, scan
from taiqu.fleet.intake import Intake
from taiqu.fleet.routing import METERED, SLOTS, Router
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
    "digest": pl.UInt64(),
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
            runs = [_write(rows, table, scratch, f"{table}-{n}") for n, rows in joined]
            indexes += _merged(pl.concat(runs), table, scratch) if len(runs) > MOST_RUNS else runs
        pl.concat(indexes).write_parquet(scratch / "index.parquet")
        pl.concat(spans).write_parquet(scratch / "spans.parquet")
    for number in dated:
        intake.rows(number).unlink()


def read_rows(index: pl.DataFrame, folder: Path) -> pl.DataFrame:
    """The rows that index lines name. A part's lines for one month must be a range of slots."""
    end = (pl.col("offset") + pl.col("rows")).max()
    slices = index.group_by("part", "month").agg(pl.min("offset"), end=end).sort("month", "part")
    return pl.concat(
        (
            scan(folder / part).slice(start, end - start)
            for part, _, start, end in slices.iter_rows()
        ),
        how="diagonal",
    ).collect()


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


def _write(rows: pl.DataFrame, table: str, folder: Path, name: str) -> pl.DataFrame:
    """Write one part, and give its index. Each meter's rows keep their order, and stay together."""
    when = pl.col(WHEN[table]).cast(TIME)
    first, last = rows.select(
        a=when.min().dt.month_start().dt.date(), b=when.max().dt.month_start().dt.date()
    ).row(0)
    month = pl.lit(first, DATE) if first == last else when.dt.date().dt.month_start()
    owner = pl.col("series") if table in METERED else pl.col("area").hash()
    group = month.cast(pl.Int32).cast(pl.Int64) * (2 * SLOTS) + pl.col("slot")
    rows = rows.with_columns(group=group).sort(
        pl.col("group") * 2**24 + (owner % 2**24).cast(pl.Int64), maintain_order=True
    )
    content = sorted(set(rows.columns) - {"group", "slot"})
    index = rows.group_by("group").agg(
        rows=pl.len(),
        digest=row_hash(*content).sum(),
        first=when.min(),
        last=when.max(),
        last_value=pl.when(pl.any_horizontal(pl.lit(False), pl.col(pl.Float64).is_not_null()))
        .then(when)
        .max(),
        day_unknown=pl.col(DAY_UNKNOWN).any() if DAY_UNKNOWN in content else pl.lit(False),
    )
    rows.drop("group").write_parquet(
        folder / f"{name}.parquet",
        compression_level=1,
        statistics=False,
        row_group_size=ROW_GROUP_ROWS,
    )
    index = index.sort("group").with_columns(
        table=pl.lit(table),
        part=pl.lit(f"{name}.parquet"),
        month=pl.col("group") // (2 * SLOTS),
        slot=pl.col("group") % (2 * SLOTS),
        offset=pl.col("rows").cum_sum() - pl.col("rows"),
    )
    return index.select(pl.col(name).cast(kind) for name, kind in INDEX.items())


def _merged(runs: pl.DataFrame, table: str, folder: Path) -> list[pl.DataFrame]:
    """Sorted runs that each span all slots, as parts that each hold a range of them."""
    sizes = runs.group_by("month", "slot").agg(pl.sum("rows")).sort("month", "slot")
    sizes = sizes.select("month", "slot", target=pl.col("rows").cum_sum() // PIECE_ROWS)
    targets = runs.join(sizes, on=["month", "slot"]).partition_by("target", as_dict=True)
    merged = [
        _write(read_rows(lines, folder), table, folder, f"{table}-merged-{target}")
        for (target,), lines in targets.items()
    ]
    for part in runs["part"].unique():
        (folder / part).unlink()
    return merged
