"""Which area, and so which slot, each row of an input belongs to."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from datetime import date, timedelta
from pathlib import Path

import numpy as np
import polars as pl

from taiqu.core.arrays import Ints, ranges
from taiqu.core.grid import local_clock
from taiqu.core.tables import DATE, TEXT, conform
from taiqu.engine.cache import rename, scan
from taiqu.engine.hashed import Finder, hashes_of, repeated
from taiqu.engine.ingest.first_pass import SOURCE
from taiqu.engine.ingest.intake import Intake
from taiqu.engine.ingest.pairs import TOTALLED, Pairs, numbers_file
from taiqu.engine.slots import slot_of
from taiqu.engine.store.index import EVERYWHERE, METERED
from taiqu.engine.store.packed import Packed

PAIR = ["area", "meter"]
ROUTES = {
    "pair": pl.UInt32(),
    "series": pl.UInt64(),
    "slot": pl.UInt16(),
    "home": pl.UInt64(),
    "since": DATE,
    "until": DATE,
}
REGISTER_LEAD = timedelta(35)  # A meter's new area has its registers from so long before it came.
# How long after a file's last day, in UTC, a move can still touch its rows.
REACH = {"readings": timedelta(1), "registers": REGISTER_LEAD + timedelta(1)}


def slots_of(ids: pl.Series, seed: int) -> pl.DataFrame:
    """Each id's slot. The first slots are the sample for pooled models, so the seed moves them."""
    slots = [EVERYWHERE if name is None else slot_of(name, seed) for name in ids.to_list()]
    return pl.DataFrame({"id": ids, "slot": slots}, {"id": TEXT, "slot": pl.UInt16})


def route_table(pairs: pl.DataFrame, meters: pl.DataFrame) -> pl.DataFrame:
    """In order of `pair`, the number of an (area, meter) pair that the files name: `series`,
    `slot`, `home` (the hash of its true area), and the dates `since` and `until` between which
    its readings go there.

    A pair has several routes only if its meter moved, or its area's head meter was replaced.
    """
    lines = meters.select("series", "slot", "installed", "role", "meter", home="area")
    several = repeated(lines["meter"])
    line = Finder(hashes_of(lines["meter"])).find(hashes_of(pairs["meter"]))
    direct = (line >= 0) & ~np.append(several, True)[line]
    owners = lines.select("series", "slot", pl.col("home").hash())[line[direct]]
    routes = conform(owners.with_columns(pairs["pair"].filter(direct)), ROUTES)
    if direct.all():
        return routes
    lines = lines.filter(pl.Series(several) | (pl.col("role") == "head"))
    dated = conform(_dated_routes(pairs.filter(~direct), lines), ROUTES)
    return pl.concat([routes, dated]).sort("pair", maintain_order=True)


def _dated_routes(pairs: pl.DataFrame, lines: pl.DataFrame) -> pl.DataFrame:
    named = pairs.drop_nulls("meter")
    exact = named.join(lines, left_on=PAIR, right_on=["home", "meter"])
    by_meter = named.join(exact, on="pair", how="anti").join(lines, on="meter")
    heads = lines.filter(role="head").drop("meter")
    by_area = pairs.filter(pl.col("meter").is_null()).join(heads, left_on="area", right_on="home")
    routes = pl.concat([exact, by_meter, by_area], how="diagonal")
    routes = routes.sort("pair", "installed", "series")
    routes = routes.filter(pl.struct("pair", "series").rle_id().is_first_distinct())
    later = ~pl.col("pair").is_first_distinct()
    since = pl.when(later).then(pl.col("installed").fill_null(pl.date(1, 1, 1)))
    home = pl.coalesce("home", "area").hash()
    return routes.select("pair", "series", "slot", home=home, since=since, until=since.shift(-1))


@dataclass(frozen=True)
class Router:
    """Routes rows by the route table at `path`, which the store was built with."""

    path: Path
    seed: int
    timezone: str | None

    def outdated(
        self, routes: pl.DataFrame, pairs: Pairs, intakes: Sequence[Intake]
    ) -> Iterator[Intake]:
        """The intakes with rows that the new route table sends elsewhere."""
        if not self.path.exists():
            yield from intakes
            return
        if not intakes or (old := scan(self.path).collect()).equals(routes):
            return
        # Pairs that only one of the tables has are in no intake that stays.
        old, new = (
            a.filter(np.isin(a["pair"], b["pair"], kind="table")).drop("until")
            for a, b in ((old, routes), (routes, old))
        )
        lines = pl.concat([old, new])
        moved = lines.filter(~repeated(lines)).select("pair", pl.col("since").fill_null(date.min))
        for intake in intakes if len(moved) else ():
            ends = (intake.last_day(table) + REACH[table] for table in METERED)
            touched = moved.filter(pl.col("since") <= max(ends))["pair"].to_numpy()
            if len(touched) and pairs.held([intake])[touched, :TOTALLED].any():
                yield intake

    def save(self, routes: pl.DataFrame) -> None:
        routes.write_parquet(scratch := self.path.with_suffix(".tmp"), compression="lz4")
        rename(scratch, self.path)

    def routed(self, intake: Intake, numbers: Sequence[int]) -> Packed:
        """Pieces of one table, whose runs have their `slot` and `SOURCE`, and their `series` and
        `home` or their `area`."""
        table, rows = intake.pieces[numbers[0]]["table"], Packed.read(*map(intake.rows, numbers))
        key = rows.runs["key"].to_numpy()
        rows = Packed(rows.runs.with_columns(key=key - key[0]), rows.values)
        if table in METERED:
            keys = scan(*(numbers_file(intake, number) for number in numbers)).collect()
            return self._by_pair(rows.with_owners("key", keys), table)
        keys = scan(*map(intake.keys, numbers)).collect()
        slots = slots_of(keys["area"].unique(), self.seed)
        slot = pl.col("area").replace_strict(slots["id"], slots["slot"])
        return rows.with_owners("key", keys.select("area", SOURCE, slot=slot))

    def _by_pair(self, rows: Packed, table: str) -> Packed:
        routes, pair = scan(self.path).collect().rechunk(), rows.runs["pair"].to_numpy()
        counts = np.bincount(routes["pair"])
        line = (np.cumsum(counts) - counts).astype(np.uint32)[pair]
        rows = Packed(rows.runs.drop("pair").with_columns(line=line), rows.values)
        if (several := (counts > 1)[pair]).any():
            moved = rows.picked(np.flatnonzero(several))
            moved = self._parted(moved, counts[pair[several]], routes, table)
            rows = Packed.joined([rows.picked(np.flatnonzero(~several)), moved])
        return rows.with_owners("line", routes.select("slot", "series", "home"))

    def _parted(self, piece: Packed, counts: Ints, routes: pl.DataFrame, table: str) -> Packed:
        """Each run once for each of its `counts` routes from `line` on, with only the rows that
        go there."""
        each = piece.picked(np.arange(len(counts)).repeat(counts))
        lines = ranges(piece.runs["line"].to_numpy().astype(np.int64), counts)
        owners = pl.DataFrame({SOURCE: each.runs[SOURCE], "line": lines.astype(np.uint32)})
        run = pl.Series("run", np.arange(len(lines)).repeat(each.lengths))
        dates = routes.select("since", "until")[lines][run].with_columns(time=each.stamps())
        day = local_clock(pl.col("time"), self.timezone).dt.date()
        outside = (day < pl.col("since")) | (day >= pl.col("until"))
        if table == "registers":  # Both areas need the reading at the move, or those around it.
            outside = day + REGISTER_LEAD < pl.col("since")
        kept = dates.select(~outside.fill_null(False)).to_series()
        rows = Packed.of(each.values.filter(kept), dates["time"].filter(kept), run.filter(kept))
        return rows.with_owners("run", owners)
