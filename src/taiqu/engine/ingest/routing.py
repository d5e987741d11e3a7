"""Which area, and so which slot, each row of an input belongs to."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

import polars as pl

from taiqu.core.grid import local_clock
from taiqu.core.tables import TEXT
from taiqu.engine.cache import rename, scan
from taiqu.engine.ingest.intake import Intake
from taiqu.engine.slots import slot_of
from taiqu.engine.store.index import EVERYWHERE, METERED
from taiqu.engine.store.packed import Packed

PAIR = ["area", "meter"]


def slots_of(ids: pl.Series, seed: int) -> pl.DataFrame:
    """Each id's slot. The first slots are the sample for pooled models, so the seed moves them."""
    slots = [EVERYWHERE if name is None else slot_of(name, seed) for name in ids.to_list()]
    return pl.DataFrame({"id": ids, "slot": slots}, {"id": TEXT, "slot": pl.UInt16})


def route_table(pairs: pl.DataFrame, meters: pl.DataFrame) -> pl.DataFrame:
    """For each (area, meter) pair as the files give it: `series`, `slot`, `home` (its true area),
    and the dates `since` and `until` between which its readings go there.

    A pair has several routes only if its meter moved, or its area's head meter was replaced.
    """
    lines = meters.select("series", "slot", "installed", "role", "meter", home="area")
    named = pairs.drop_nulls("meter")
    exact = named.join(lines, left_on=PAIR, right_on=["home", "meter"])
    by_meter = named.join(exact, on=PAIR, how="anti").join(lines, on="meter")
    heads = lines.filter(role="head").drop("meter")
    by_area = pairs.filter(pl.col("meter").is_null()).join(heads, left_on="area", right_on="home")
    routes = pl.concat([exact, by_meter, by_area], how="diagonal").sort(
        *PAIR, "installed", "series"
    )
    routes = routes.filter(pl.struct(*PAIR, "series").rle_id().is_first_distinct())
    first = pl.struct(PAIR).rle_id().is_first_distinct()
    since = pl.when(~first).then(pl.col("installed").fill_null(pl.date(1, 1, 1)))
    home = pl.coalesce("home", "area")
    return routes.select(*PAIR, "series", "slot", home=home, since=since, until=since.shift(-1))


@dataclass(frozen=True)
class Router:
    """Routes rows by the route table at `path`, which the store was built with."""

    path: Path
    seed: int
    timezone: str | None

    def outdated(self, routes: pl.DataFrame, intakes: Sequence[Intake]) -> Iterator[Intake]:
        """The inputs with a meter that the new route table sends elsewhere."""
        if not self.path.exists():
            yield from intakes
            return
        old = scan(self.path).collect()
        both = pl.concat([old, routes.join(old, on=PAIR, how="semi", nulls_equal=True)])
        moved = both.filter(both.is_unique()).select(PAIR).lazy()
        for intake in intakes if len(moved.collect()) else ():
            if files := [intake.keys(number) for number in intake.numbers(*METERED)]:
                affected = scan(*files).join(moved, on=PAIR, how="semi", nulls_equal=True)
                if len(affected.head(1).collect()):
                    yield intake

    def save(self, routes: pl.DataFrame) -> None:
        routes.write_parquet(scratch := self.path.with_suffix(".tmp"))
        rename(scratch, self.path)

    def routed(self, intake: Intake, number: int) -> Packed:
        """A piece whose runs have their `slot`, and their `series` and `home` or their `area`."""
        table, piece = intake.pieces[number]["table"], Packed.read(intake.rows(number))
        keys = scan(intake.keys(number)).collect()
        if table in METERED:
            joined = keys.lazy().join(scan(self.path), on=PAIR, nulls_equal=True)
            routes = joined.sort("key", "since").collect()
            if len(routes) > len(keys):
                piece = self._parted(piece, routes, table)
            owners = routes.select("slot", "series", "home")
        else:
            owners = keys.select(slots_of(keys["area"], self.seed)["slot"], "area")
        return Packed(piece.runs.drop("key").with_columns(owners[piece.runs["key"]]), piece.values)

    def _parted(self, piece: Packed, routes: pl.DataFrame, table: str) -> Packed:
        """Where a meter has several routes: the rows with the line of their route as `key`."""
        dates = routes.select("key", "since", "until").with_row_index("line")
        rows = piece.rows("key", "time").join(dates, on="key", maintain_order="left")
        if table == "readings":  # Registers go to both areas: each needs the reading at the move.
            day = local_clock(pl.col("time"), self.timezone).dt.date()
            rows = rows.remove((day < pl.col("since")) | (day >= pl.col("until")))
        values = rows.drop("time", *dates.columns)
        return Packed.of(values, rows["time"], dates.select(key="line"), rows["line"].to_numpy())
