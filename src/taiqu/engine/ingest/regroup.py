"""The second pass over an input: its rows sorted by month and slot, with an index of both."""

from collections.abc import Iterable, Iterator
from pathlib import Path

import numpy as np
import polars as pl

from taiqu.core.arrays import MINUTE_US
from taiqu.core.messages import Message
from taiqu.core.tables import PROBLEMS, TEXT, TIME, WHEN
from taiqu.engine.cache import building
from taiqu.engine.ingest.day_counts import OWNER_DAYS, day_totals, first_slots, owner_days
from taiqu.engine.ingest.intake import Intake
from taiqu.engine.ingest.routing import Router
from taiqu.engine.store.index import INDEX, METERED, read_rows
from taiqu.engine.store.packed import Packed, remove_packed
from taiqu.quality.limits.weather import impossible_weather
from taiqu.readers.piece import DAY_UNKNOWN, PIECE_ROWS, SECONDARY, SIDE_UNKNOWN

MOST_PARTS = 4  # More parts than this that span all slots are merged: a batch opens few files.
# When each area's rows of one month begin and end, and whether they are curves.
SPANS = {
    "area": TEXT,
    "curve": pl.Boolean(),
    "day_unknown": pl.Boolean(),
    "first_time": TIME,
    "last_time": TIME,
}
FIRST = pl.col("first")
ENDS = (FIRST, FIRST + pl.duration(microseconds=pl.col("step_us") * (pl.col("rows") - 1)))
EARLIEST, LATEST = pl.min_horizontal(ENDS).min(), pl.max_horizontal(ENDS).max()  # Of some runs.


def regroup(intake: Intake, router: Router, folder: Path) -> None:
    """Write an input's folder in the store: its parts, and the small tables that describe them."""
    dated = intake.numbers(*WHEN)
    if not all(intake.rows(number).exists() for number in dated):
        intake.read()  # Its rows were stored before, under another archive.
    no_days = pl.DataFrame(schema=OWNER_DAYS)
    index, spans = [pl.DataFrame(schema=INDEX)], [pl.DataFrame(schema=SPANS)]
    totals, sample, problems = [day_totals(no_days)], [no_days], [pl.DataFrame(schema=PROBLEMS)]

    def pieces(table: str) -> Iterator[Packed]:
        for number in intake.numbers(table):
            piece = router.routed(intake, number)
            if table == "weather":
                piece, impossible = _possible_weather(piece)
                problems.append(impossible)
            yield piece

    with building(folder) as scratch:
        for table in WHEN:
            parts = []
            for number, rows in enumerate(_joined(pieces(table))):
                rows = _sorted(rows, table)
                if table in METERED:
                    spans.append(_area_spans(rows, table))
                    rows = Packed(rows.runs.drop("home"), rows.values)
                stamps = rows.stamps()
                parts.append(_write(rows, stamps, table, scratch / f"{table}-{number}.parquet"))
                if table != "weather":
                    days = owner_days(rows, stamps, table, _owner(table), router.timezone)
                    totals.append(day_totals(days))
                    sample.append(first_slots(days.filter(pl.col("rows") > 0)))
            many = len(parts) > MOST_PARTS
            index += _merged(pl.concat(parts), table, scratch) if many else parts
        file = pl.lit(intake.source.name)
        described = {
            "index": pl.concat(index).with_columns(
                part=f"{folder.name}/" + pl.col("part"), file=file
            ),
            "spans": pl.concat(spans),
            "day_totals": pl.concat(totals).with_columns(file=file),
            "day_sample": pl.concat(sample),
            "problems": pl.concat(problems).with_columns(file=file),
        }
        for name, rows_about in described.items():
            rows_about.write_parquet(scratch / f"{name}.parquet")
    for number in dated:
        remove_packed(intake.rows(number))


def _possible_weather(piece: Packed) -> tuple[Packed, pl.DataFrame]:
    """The piece without its impossible values, and a problem for each column that had any."""
    values, impossible = piece.values, []
    for bad in impossible_weather(values):
        if bad.any():
            stamps, raw = piece.stamps().filter(bad), values[bad.name].filter(bad)
            whole = len(raw) == values[bad.name].count()
            message = Message(
                "problem.impossible_weather_column" if whole else "problem.impossible_weather",
                count=len(raw),
                column=bad.name,
                value=raw[raw.abs().arg_max() or 0],
            )
            impossible.append(
                {
                    "code": "impossible_weather",
                    "start": stamps.min(),
                    "end": stamps.max(),
                    "count": len(raw),
                    "message_record": message.record(),
                }
            )
            values = values.with_columns(values[bad.name].set(bad, None))
    return Packed(piece.runs, values), pl.DataFrame(impossible, PROBLEMS)


def _area_spans(rows: Packed, table: str) -> pl.DataFrame:
    within_hour = pl.col("step_us").abs().is_between(1, 60 * MINUTE_US) & (pl.col("rows") > 2)
    curve = within_hour | (table == "readings")
    months = rows.runs.group_by(_month(FIRST), area="home", curve=curve)
    return months.agg(
        first_time=EARLIEST, last_time=LATEST, day_unknown=DAY_UNKNOWN in rows.values.columns
    ).select(*SPANS)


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


def _sorted(rows: Packed, table: str) -> Packed:
    """By month and slot. Each meter's rows keep their order, and stay together."""
    order = _group(table, _month(FIRST)) * 2**24 + (_owner(table) % 2**24).cast(pl.Int64)
    return rows.in_order(order).compacted()


def _write(rows: Packed, stamps: pl.Series, table: str, path: Path) -> pl.DataFrame:
    """Write one sorted part, and give its index."""
    rows.write(path)
    marked = bool({DAY_UNKNOWN, SIDE_UNKNOWN, SECONDARY} & set(rows.values.columns))
    index = _index(rows, stamps, table)
    index = index.with_columns(table=pl.lit(table), part=pl.lit(path.name), marked=marked)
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


def _index(rows: Packed, stamps: pl.Series, table: str) -> pl.DataFrame:
    values = rows.values
    hashes = values.select(*sorted(values.columns), stamps.alias("#when")).hash_rows().to_numpy()
    digest = pl.Series(np.add.reduceat(hashes, rows.starts)) * (_owner(table) | 1)
    runs = rows.runs.with_columns(digest=digest)
    index = runs.group_by("slot", month=_month(FIRST), maintain_order=True).agg(
        pl.sum("digest", "rows"), runs=pl.len(), first=EARLIEST, last=LATEST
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
    merged = []
    for (target,), lines in targets.items():
        rows = _sorted(read_rows(lines, folder), table)
        merged.append(
            _write(rows, rows.stamps(), table, folder / f"{table}-merged-{target}.parquet")
        )
    for part in parts["part"].unique():
        remove_packed(folder / part)
    return merged
