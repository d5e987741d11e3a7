"""The fleet's lists, worst first, as the page and the workbook both give them.

A list always has the same columns. One that the results lack is empty.
"""

from functools import cached_property

import polars as pl
import polars.selectors as cs

from taiqu.engine.results.outward import RECORD
from taiqu.jobs.loss.balance.groups import STILL_DUE
from taiqu.reporting.data.list_specs import LISTS, WHO
from taiqu.reporting.data.tables import EMPTY, ResultTables, by_key, count, ensured, nonempty

BAD_CLASSES = ("high", "negative")
LATE = "late"  # The class shown for an area that is due on the last day, and has no row.
FINDINGS_PER_PLACE = 3  # Among the detailed areas, findings get three places to another list's one.
BALANCES = {"day": ("loss", "date", "%Y-%m-%d"), "month": ("loss_monthly", "month", "%Y-%m")}
CASE_LISTS = ("worklist", "cases")  # Those that an answer from the field changes.
AREA_COLUMNS = (
    *(*WHO, "manager", "figures_for", "loss_class", "loss_rate", "supply_kwh", "loss_kwh"),
    *("bad_days", "reason", "rank", "cause", "read_success", "warning", "peak_kw", "peak_share"),
    *("outlook_class", "capacity_kva"),
)


class FleetLists:
    """`LISTS`, and the list `areas`. Each is read when it is first asked for."""

    def __init__(self, stored: ResultTables) -> None:
        self.stored = stored
        self._read: dict[str, pl.DataFrame] = {}
        self._has_rows: dict[str, bool] = {}
        self._by_office: dict[str, dict[str, pl.DataFrame]] = {}

    def with_cases(self, stored: ResultTables) -> "FleetLists":
        """The lists of tables that differ from these only in their cases."""
        lists = FleetLists(stored)
        lists._read = {name: rows for name, rows in self._read.items() if name not in CASE_LISTS}
        return lists

    def computed(self, name: str) -> bool:
        """Whether the list exists, with rows or without."""
        if name == "warnings":  # With no capacities, an empty list would promise too much.
            return self.computed("peaks") and self._any_capacity
        return name == "areas" or self.stored.computed(LISTS[name].table)

    @cached_property
    def _any_capacity(self) -> bool:
        return count(self.stored.scan("forecast_peaks").drop_nulls("chance_heavy")) > 0

    def has_rows(self, name: str) -> bool:
        if name not in self._has_rows:
            self._has_rows[name] = self.computed(name) and count(self.scan(name)) > 0
        return self._has_rows[name]

    def scan(self, name: str) -> pl.LazyFrame:
        if name in self._read or name == "areas":
            return self[name].lazy()
        spec = LISTS[name]
        rows = spec.arrange(self.stored, self.stored.scan(spec.table, days=spec.days(self.stored)))
        rows = self.stored.named(rows) if "name" in spec.columns else rows
        present = rows.collect_schema()
        records = [column + RECORD for column in spec.columns if column + RECORD in present]
        return ensured(rows, spec.columns).select(*spec.columns, *records)

    def __getitem__(self, name: str) -> pl.DataFrame:
        if name not in self._read:
            if name == "areas":
                self._read[name] = self._areas()
            else:
                self._read[name] = (
                    self.stored.collect(self.scan(name)) if self.computed(name) else EMPTY
                )
        return self._read[name]

    def of_office(self, name: str, office: str) -> pl.DataFrame:
        if name not in self._by_office:
            self._by_office[name] = by_key(self[name], "office")
        return self._by_office[name].get(office, self[name].clear())

    def _areas(self) -> pl.DataFrame:
        """A row for every area, with its latest figures."""
        stored = self.stored
        rows = ensured(stored.directory.lazy(), ["manager"])
        rows = rows.select(*WHO, "manager", "capacity_kva")
        reads = stored.read("read_success", days=stored.recent("read_success", 1))
        outlook = stored.read("outlook", pl.col("month") == pl.max("month"))
        parts = (
            _latest_balance(stored),
            nonempty(self["worklist"], ("area", "rank", "cause")),
            nonempty(reads, ("area", "rate")),
            nonempty(self["peaks"], ("area", "warning", "peak_kw", "peak_share")),
            nonempty(outlook.rename({"loss_class": "next"}, strict=False), ("area", "next")),
        )
        for part in filter(len, parts):
            rows = rows.join(part.unique("area", keep="first").lazy(), on="area", how="left")
        rows = rows.rename({"rate": "read_success", "next": "outlook_class"}, strict=False)
        rows = rows.sort(*_urgency(rows.collect_schema().names()), "area", nulls_last=True)
        return ensured(rows, AREA_COLUMNS).select(AREA_COLUMNS).collect()


def _latest_balance(stored: ResultTables) -> pl.DataFrame:
    """Each area's balance on the fleet's last day or in its last month, or why it has none."""
    period = "day" if "loss" in stored else "month"
    name, when, stamp = BALANCES[period]
    if name not in stored:
        return EMPTY
    last = stored.last(name, when)
    columns = ("area", "loss_class", "loss_rate", "supply_kwh", "loss_kwh", "bad_days", "reason")
    rows = stored.read(name, pl.col(when) == last)
    if "margin_kwh" in rows.columns:  # A small area may be normal at a rate past the limits.
        small = pl.when(pl.col("margin_kwh").is_not_null() & pl.col("loss_rate").is_not_null())
        rows = rows.with_columns(
            reason=pl.coalesce("reason", small.then(pl.lit(stored.words("small_area"))))
        )
    rows = rows.select(cs.by_name(columns, require_all=False))
    if len(absent := stored.directory.select("area").join(rows, on="area", how="anti")):
        due = pl.when(basis="totals").then(pl.col(when).dt.offset_by(STILL_DUE[period]))
        earlier = stored.scan(name, areas=absent["area"].to_list()).group_by("area")
        seen = earlier.agg(seen=pl.max(when).dt.to_string(stamp), due=due.max())
        absent = absent.join(seen.collect(engine="streaming"), on="area", how="left")
        reasons = {one: stored.words("last_figure", when=one) for one in set(absent["seen"]) if one}
        never = stored.words("never_a_figure")
        absent = absent.select(
            "area",
            loss_class=pl.when(pl.col("due") >= last).then(pl.lit(LATE)),
            reason=pl.col("seen").replace_strict(reasons, default=never, return_dtype=pl.String),
        )
        rows = pl.concat([rows, absent], how="diagonal")
    return rows.with_columns(figures_for=pl.lit(last.strftime(stamp)))


def _urgency(columns: list[str]) -> list[pl.Expr]:
    """Sort keys: an area's best place in any list of trouble, then its lesser signs."""

    def place(value: pl.Expr) -> pl.Expr:
        return value.rank("min", descending=True) * FINDINGS_PER_PLACE

    places, signs = [], []
    if "rank" in columns:
        places.append(pl.col("rank"))
    if "warning" in columns:
        places.append(place(pl.when(pl.col("warning").is_not_null()).then("peak_share")))
    if "loss_class" in columns:
        bad = pl.col("loss_class").is_in(BAD_CLASSES)
        places.append(place(pl.when(bad).then(pl.col("loss_kwh").abs())))
        signs.append(pl.col("loss_class") == "normal")
    if "read_success" in columns:
        signs.append(pl.col("read_success"))
    return [pl.min_horizontal(places), *signs] if places else signs
