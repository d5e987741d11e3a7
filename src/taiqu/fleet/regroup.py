"""The second pass over an input: its rows sorted by month and slot, with an index of both."""

from collections.abc import Iterable, Iterator
from pathlib import Path

import polars as pl

from taiqu.core.grid import local_clock
from taiqu.core.tables import DATE, TEXT, TIME, WHEN
from taiqu.fleet.archive import PAIR, SLOTS, Archive, slots_of
from taiqu.fleet.cache import building, digest, row_hash, rows_digest, scan
from taiqu.fleet.intake import Intake
from taiqu.readers.piece import DAY_UNKNOWN, PIECE_ROWS

METERED = ("readings", "registers")
EVERYWHERE = SLOTS  # The slot of weather that names no area.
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


def route_keys(intake: Intake, archive: Archive, seed: int) -> dict[int, pl.DataFrame]:
    """For each dated piece, where the rows of each of its keys go."""
    routed = {}
    for number in intake.numbers(*WHEN):
        keys = scan(intake.keys(number)).drop("scaled").collect()
        if intake.pieces[number]["table"] in METERED:
            keys = keys.join(archive.routes, on=PAIR, how="left", nulls_equal=True).drop(PAIR)
        else:
            slots = slots_of(keys["area"], seed)["slot"]
            keys = keys.select("key", "area", slot=slots.set(keys["area"].is_null(), EVERYWHERE))
        routed[number] = keys.sort("key", "slot")
    return routed


def store_folder(intake: Intake, routed: dict[int, pl.DataFrame], work: Path) -> Path:
    """A change to the archive moves only the files whose own meters it touches."""
    return (
        work / "store" / digest(intake.folder.name, [rows_digest(keys) for keys in routed.values()])
    )


def regroup(
    intake: Intake, routed: dict[int, pl.DataFrame], timezone: str | None, folder: Path
) -> None:
    indexes, spans = [pl.DataFrame(schema=INDEX)], [pl.DataFrame(schema=SPANS)]
    with building(folder) as scratch:
        for table in WHEN:
            pieces = (
                _routed_rows(scan(intake.rows(n)).collect(), routed[n], table, timezone, spans)
                for n in intake.numbers(table)
            )
            index = [
                _write(rows, table, scratch, f"{table}-{n}")
                for n, rows in enumerate(_joined(pieces))
            ]
            indexes += (
                _merged(pl.concat(index), table, scratch) if len(index) > MOST_RUNS else index
            )
        pl.concat(indexes).write_parquet(scratch / "index.parquet")
        pl.concat(spans).write_parquet(scratch / "spans.parquet")
    for number in routed:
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


def _routed_rows(
    rows: pl.DataFrame,
    keys: pl.DataFrame,
    table: str,
    timezone: str | None,
    spans: list[pl.DataFrame],
) -> pl.DataFrame:
    names = ["slot", "series" if table in METERED else "area"]
    if keys["key"].is_unique().all():
        route = rows["key"]
    else:  # Some meters moved between areas.
        rows = rows.join(
            keys.select("key", "since", "until").with_row_index("route"),
            on="key",
            maintain_order="left",
        )
        day = local_clock(pl.col("time"), timezone).dt.date()
        if table == "readings":  # Registers go to both areas: each needs the reading at the move.
            rows = rows.remove((day < pl.col("since")) | (day >= pl.col("until")))
        route, rows = rows["route"], rows.drop("route", "since", "until")
    if table == "readings":
        stamps = rows.group_by(route.alias("route")).agg(
            first_time=pl.min("time"), last_time=pl.max("time")
        )
        by_area = stamps.group_by(keys["home"].gather(stamps["route"]).alias("area"))
        spans.append(by_area.agg(pl.min("first_time"), pl.max("last_time")))
    return rows.drop("key").with_columns(keys.select(names)[route])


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
