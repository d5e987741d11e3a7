"""The fleet's lists, worst first, as the page and the workbook both give them."""

from functools import cached_property

import polars as pl

from taiqu.jobs.forecast.step import LIKELY
from taiqu.reporting.data.tables import EMPTY, ResultTables, filled

WHO = ("area", "name", "office")
BALANCE = ("supply_kwh", "sales_kwh", "estimated_sales_kwh", "loss_kwh", "loss_rate")
FINDING = ("cause", "meter", "since", "kwh_per_day", "confidence", "evidence", "shortlist")
PEAK = ("peak_time", "peak_kw", "peak_kw_p90", "capacity_kva", "peak_share")
CHANCES = ("chance_heavy", "chance_overload", "chance_reverse_overload")
PROBLEM = ("code", "meter", "start", "end", "count", "message", "file")
SUPPLY = ("month", "supply_kwh", "supply_kwh_p10", "supply_kwh_p90")
OUTLOOK = ("month", "loss_class", "loss_rate", "loss_rate_p10", "loss_rate_p90")
OUTLOOK_CHANCES = ("p_normal", "p_high", "p_negative", "p_uncomputable")
BAD_CLASSES = ("high", "negative")
OTHER_LIST_WEIGHT = 3  # Findings get three places among the detailed areas to another list's one.
WARNING = pl.coalesce(
    pl.when(pl.col(f"chance_{chance}") >= LIKELY).then(pl.lit(name))
    for chance, name in (
        ("overload", "overload"),
        ("reverse_overload", "reverse_overload"),
        ("heavy", "heavy_load"),
    )
).alias("warning")
EXTREME = (  # A spell's worst value, in its own unit.
    pl.when(pl.col("check").str.ends_with("voltage"))
    .then(pl.format("{} V", pl.col("worst").round(1)))
    .otherwise(pl.format("{}%", (pl.col("worst") * 100).round(1)))
    .alias("extreme")
)


class FleetLists:
    def __init__(self, stored: ResultTables) -> None:
        self.stored = stored

    def _listed(self, name: str, *conditions: pl.Expr) -> pl.DataFrame:
        if name not in self.stored.results:
            return EMPTY
        return self.stored.collect(self.stored.named(self.stored.scan(name, *conditions)))

    @cached_property
    def worklist(self) -> pl.DataFrame:
        rows = self._listed("worklist")
        return rows.select("rank", *WHO, *FINDING).sort("rank") if rows.width else rows

    @cached_property
    def peaks(self) -> pl.DataFrame:
        rows = self._listed("forecast_peaks")
        if not rows.width:
            return rows
        full_kw = pl.col("capacity_kva") * self.stored.settings.forecast.power_factor
        silent = self.stored.words("stale")
        rows = rows.with_columns(
            WARNING,
            peak_share=pl.when(full_kw > 0).then(pl.col("peak_kw") / full_kw),
            note=pl.coalesce("reason", pl.when("stale").then(pl.lit(silent))),
        )
        danger = pl.max_horizontal("chance_overload", "chance_reverse_overload").round(2)
        order = (pl.col("warning").is_not_null(), danger, "peak_share", "peak_kw")
        rows = rows.sort(order, descending=True, nulls_last=True, maintain_order=True)
        return rows.select(*WHO, "warning", *PEAK, *CHANCES, "note")

    @cached_property
    def warnings(self) -> pl.DataFrame:
        """With no columns where no area has a capacity: that is not the same as no warning."""
        rated = len(self.peaks) and self.peaks["chance_heavy"].count()
        return self.peaks.drop_nulls("warning") if rated else EMPTY

    @cached_property
    def operating(self) -> pl.DataFrame:
        """The recent spells past a limit, summed for each area and limit."""
        stored = self.stored
        if "operating" not in stored:
            return EMPTY
        recent = pl.col("end").dt.date() >= stored.first_day(stored.settings.report.history_days)
        lower, worst = pl.col("check").first() == "under_voltage", pl.col("worst")
        sums = (
            stored.scan("operating")
            .filter(recent)
            .group_by("area", "check")
            .agg(
                pl.sum("hours"),
                spells=pl.len(),
                worst=pl.when(lower).then(worst.min()).otherwise(worst.max()),
                last_end=pl.max("end"),
            )
        )
        rows = stored.collect(stored.named(sums))
        order = (pl.col("last_end").dt.date(), "hours", "area", "check")
        rows = rows.sort(order, descending=[True, True, False, False])
        return rows.select(*WHO, "check", "spells", "hours", EXTREME, "last_end")

    @cached_property
    def supply(self) -> pl.DataFrame:
        return filled(self._listed("supply"), (*WHO, *SUPPLY, "reason"))

    @cached_property
    def supply_offices(self) -> pl.DataFrame:
        names = ("office", *SUPPLY, "areas", "areas_without_forecast")
        return filled(self.stored.read("supply_offices"), names)

    @cached_property
    def outlook(self) -> pl.DataFrame:
        rows = self._listed("outlook")
        if rows.width:
            rows = rows.sort("p_normal", nulls_last=True, maintain_order=True)
        return filled(rows, (*WHO, *OUTLOOK, *OUTLOOK_CHANCES, "last_loss_class", "reason"))

    @cached_property
    def latest_loss(self) -> pl.DataFrame:
        """Each area's balance on the fleet's last day, or else in its last month."""
        for name, when in (("loss", "date"), ("loss_monthly", "month")):
            if name in self.stored:
                return self.stored.read(name, pl.col(when) == self.stored.last(name, when))
        return EMPTY

    @cached_property
    def areas(self) -> pl.DataFrame:
        """A row for every area, with its latest figures."""
        rows, stored = self.stored.directory, self.stored
        balance = ("date", "month", "loss_class", "loss_rate", "supply_kwh", "loss_kwh", "bad_days")
        outlook = self.outlook.rename({"loss_class": "outlook_class"}, strict=False)
        reads = stored.read("read_success", stored.recent("read_success", 1))
        parts = (
            (self.latest_loss, balance),
            (self.worklist, ("rank", "cause")),
            (reads.rename({"rate": "read_success"}, strict=False), ("read_success",)),
            (self.peaks, ("warning", "peak_kw", "peak_share")),
            (outlook, ("outlook_class",)),
        )
        for part, names in parts:
            if len(part):
                first = filled(part, ("area", *names)).unique("area", keep="first")
                rows = rows.join(first, on="area", how="left")
        shown = [name for _, names in parts for name in names if name != "warning"]
        rows = rows.sort(*_urgency(rows.columns), "area", nulls_last=True)
        return filled(rows, (*WHO, *shown, "capacity_kva"))


def _urgency(columns: list[str]) -> list[pl.Expr]:
    """Sort keys: an area's best place in any list of trouble, then its lesser signs."""

    def place(value: pl.Expr) -> pl.Expr:
        return value.rank("min", descending=True) * OTHER_LIST_WEIGHT

    places, signs = [], []
    if "rank" in columns:
        places.append(pl.col("rank"))
    if "warning" in columns:
        places.append(place(pl.when(pl.col("warning").is_not_null()).then("peak_share")))
    if "loss_kwh" in columns:
        bad = pl.col("loss_class").is_in(BAD_CLASSES)
        places.append(place(pl.when(bad).then(pl.col("loss_kwh").abs())))
    if "loss_class" in columns:
        signs.append(pl.col("loss_class") == "normal")
    if "read_success" in columns:
        signs.append(pl.col("read_success"))
    return [pl.min_horizontal(places), *signs] if places else signs
