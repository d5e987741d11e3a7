"""The totals of the whole fleet, and of each office."""

from dataclasses import dataclass

import polars as pl

from taiqu.reporting.data.lists import FleetLists
from taiqu.reporting.data.tables import EMPTY, by_key
from taiqu.reporting.figures.charts import CLASS_COLOURS
from taiqu.reporting.words import Wording

CLASS_COUNTS = tuple(f"{name}_areas" for name in CLASS_COLOURS)
ENERGIES = ("supply_kwh", "sales_kwh", "estimated_sales_kwh", "loss_kwh")


@dataclass(frozen=True)
class Totals:
    """Rows of some offices. Each table is empty where the results lack it."""

    words: Wording
    areas: pl.DataFrame
    worklist: pl.DataFrame
    peaks: pl.DataFrame
    loss: pl.DataFrame
    reads: pl.DataFrame
    forecast: pl.DataFrame
    problems: pl.DataFrame  # How many areas have each kind.

    def balance(self, period: str) -> pl.DataFrame:
        """By `day` or `month`. A group's rate is its total loss over its total supply."""
        if self.loss.is_empty():
            return EMPTY
        sums = self.loss.filter(period=period).group_by("date")
        totals = sums.agg(pl.col(*ENERGIES, *CLASS_COUNTS).sum()).sort("date")
        return totals.with_columns(loss_rate=_share("loss_kwh", "supply_kwh"))

    @property
    def period(self) -> str:
        """The finest for which there is a balance."""
        return "day" if len(self.loss) and "day" in self.loss["period"] else "month"

    @property
    def read_success(self) -> pl.DataFrame:
        if self.reads.is_empty():
            return EMPTY
        totals = self.reads.group_by("date").agg(pl.col("read", "due").sum()).sort("date")
        return totals.with_columns(rate=_share("read", "due"))


def _share(part: str, whole: str) -> pl.Expr:
    return pl.when(pl.col(whole) > 0).then(pl.col(part) / pl.col(whole))


def fleet_totals(listings: FleetLists) -> Totals:
    stored, reads, problems = listings.stored, EMPTY, EMPTY
    days = stored.settings.report.history_days
    if "read_success" in stored:
        rows = stored.named(stored.scan("read_success", stored.recent("read_success", days)))
        counts = pl.col("read", "due").cast(pl.Int64).sum()
        reads = stored.collect(rows.group_by("office", "date").agg(counts))
    if "problems" in stored:
        kinds = stored.scan("problems").select("area", "code").unique()
        problems = stored.collect(stored.named(kinds).group_by("office", "code").len("areas"))
    loss = stored.read("loss_offices", (pl.col("period") == "month") | stored.recent("loss", days))
    lists = (listings.areas, listings.worklist, listings.peaks)
    return Totals(stored.words, *lists, loss, reads, stored.read("forecast_offices"), problems)


def office_totals(fleet: Totals, offices: list[str]) -> dict[str, Totals]:
    words, *tables = vars(fleet).values()
    parts = [(by_key(rows, "office"), rows.clear()) for rows in tables]
    return {
        office: Totals(words, *(found.get(office, empty) for found, empty in parts))
        for office in offices
    }
