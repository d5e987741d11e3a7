"""Finding a meter by its own id or its customer's. Only the worklist has customers' names."""

import unicodedata

import polars as pl

from taiqu.reporting.data.list_specs import WHO
from taiqu.reporting.data.lists import FleetLists
from taiqu.reporting.data.tables import ResultTables, among, ensured, nonempty

SHOWN = ("meter", "customer", "role", *WHO)
SEARCHED = ["meter", "customer"]
MOST_MATCHES = 500


def _words(text: str) -> list[str]:
    return unicodedata.normalize("NFKC", text).lower().split()


def containing(text: str, columns: list[str]) -> pl.Expr:
    """Picks the rows in which each word of the text occurs in one of the columns.

    Full-width digits and capitals match their plain forms, as in the page's script.
    """
    joined = pl.concat_str(columns, separator=" ", ignore_nulls=True)
    row = joined.str.normalize("NFKC").str.to_lowercase()
    return pl.all_horizontal(True, *(row.str.contains(word, literal=True) for word in _words(text)))


def _meters(stored: ResultTables, rows: pl.LazyFrame) -> pl.DataFrame:
    rows = rows.unique(["area", "meter", "customer"], keep="last", maintain_order=True)
    return stored.collect(stored.named(rows))


def matching_meters(stored: ResultTables, text: str) -> pl.DataFrame:
    """Ids are ASCII, so only the text is folded: that is several times faster in a city."""
    matches = (
        pl.any_horizontal(pl.col(SEARCHED).str.contains_any([word], ascii_case_insensitive=True))
        for word in _words(text)
    )
    rows = ensured(stored.scan("meters"), SEARCHED).filter(True, *matches)
    return nonempty(_meters(stored, rows.head(MOST_MATCHES)), SHOWN)


def meter_index(lists: FleetLists, most: int) -> tuple[pl.DataFrame, int]:
    """The meters of as many areas as fit, worst areas first, and the number of those areas."""
    stored = lists.stored
    rows = ensured(stored.scan("meters"), SEARCHED)
    sizes = rows.group_by("area").len().collect(engine="streaming")
    sizes = lists["areas"].select("area").join(sizes, on="area", how="left", maintain_order="left")
    areas = sizes.filter(pl.col("len").fill_null(0).cum_sum() <= most)["area"].to_list()
    return nonempty(_meters(stored, rows.filter(among(areas))), SHOWN), len(areas)
