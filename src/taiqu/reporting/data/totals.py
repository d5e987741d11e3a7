"""The lists and totals of the whole fleet, or of one office."""

from datetime import date

import polars as pl

from taiqu.reporting.data.list_specs import CLASS_COUNTS, ENERGIES
from taiqu.reporting.data.lists import BALANCES, FleetLists
from taiqu.reporting.data.tables import EMPTY


class Totals:
    def __init__(self, lists: FleetLists, office: str | None = None) -> None:
        self.lists, self.office = lists, office
        self.stored, self.words = lists.stored, lists.stored.words

    def __getitem__(self, name: str) -> pl.DataFrame:
        """A list's rows. With no columns if it was not computed."""
        return self.lists[name] if self.office is None else self.lists.of_office(name, self.office)

    @property
    def period(self) -> str:
        """The finest for which there is a balance: `day` or `month`."""
        return "day" if "loss" in self.stored else "month"

    @property
    def last_date(self) -> date | None:
        """The fleet's last day of loss figures, or the start of its last month."""
        name, when, _ = BALANCES[self.period]
        return self.stored.last(name, when) if name in self.stored else None

    def balance(self, period: str) -> pl.DataFrame:
        """By `day` or `month`. A group's rate is its total loss over its total supply."""
        if self["office_loss"].is_empty():
            return EMPTY
        sums = self["office_loss"].filter(period=period).group_by("date")
        totals = sums.agg(pl.col(*ENERGIES, *CLASS_COUNTS).sum()).sort("date")
        return totals.with_columns(loss_rate=_share("loss_kwh", "supply_kwh"))

    @property
    def part_months(self) -> list[date]:
        """The months in which most areas' figures cover only some of the days."""
        rows = self["office_month_days"]
        if rows.is_empty():
            return []
        months = rows.group_by("month").agg(pl.sum("areas", "whole"))
        return months.filter(pl.col("whole") * 2 < pl.col("areas"))["month"].to_list()

    @property
    def read_success(self) -> pl.DataFrame:
        if self["office_reads"].is_empty():
            return EMPTY
        totals = self["office_reads"].group_by("date").agg(pl.col("read", "due").sum())
        return totals.sort("date").with_columns(rate=_share("read", "due"))


def _share(part: str, whole: str) -> pl.Expr:
    return pl.when(pl.col(whole) > 0).then(pl.col(part) / pl.col(whole))
