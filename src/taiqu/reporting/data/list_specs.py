"""What each of the fleet's lists is made from: a table, its columns, and its rows' order."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass

import polars as pl

from taiqu.core.calendar import Span
from taiqu.core.messages import Message
from taiqu.reporting.data import loading
from taiqu.reporting.data.tables import ResultTables, whole_month

WHO = ("area", "name", "office")
CUSTOMER = ("customer", "customer_name", "address")
ENERGIES = ("supply_kwh", "sales_kwh", "estimated_sales_kwh", "loss_kwh")
BALANCE = (*ENERGIES, "loss_rate")
CLASS_COUNTS = ("normal_areas", "high_areas", "negative_areas", "uncomputable_areas")
PEAK = ("peak_time", "peak_kw", "peak_kw_p90", "capacity_kva", "capacity_kw", "peak_share")
CHANCES = ("chance_heavy", "chance_overload", "chance_reverse_overload")
PROBLEM = ("code", "meter", "start", "end", "count", "message", "file")
MEASURES = ("grey_grade", "pearson", "entropy_weight")
# Rows of `problems` that say nothing against the data.
NOT_PROBLEMS = ("vacancy", "small_loss_finding", "ended_loss_finding")
IS_PROBLEM = ~pl.col("code").is_in(NOT_PROBLEMS)

Arrange = Callable[[ResultTables, pl.LazyFrame], pl.LazyFrame]


def banded(name: str) -> tuple[str, str, str]:
    return name, f"{name}_p10", f"{name}_p90"


def _sorted(*by: str | pl.Expr, only: pl.Expr | None = None, descending: bool = False) -> Arrange:
    def arrange(_: ResultTables, rows: pl.LazyFrame) -> pl.LazyFrame:
        rows = rows if only is None else rows.filter(only)
        return rows.sort(by, descending=descending, nulls_last=True, maintain_order=True)

    return arrange


@dataclass(frozen=True)
class ListSpec:
    table: str
    columns: tuple[str, ...]
    arrange: Arrange = lambda _, rows: rows
    days: Callable[[ResultTables], Span | None] = lambda _: None  # The only ones to read.


def _worklist(stored: ResultTables, rows: pl.LazyFrame) -> pl.LazyFrame:
    if "cases" in stored and "case" in rows.collect_schema():
        states = stored.scan("cases").select("case", "state", "assigned_to")
        rows = rows.drop("state", "assigned_to", strict=False).join(states, on="case", how="left")
    return rows.with_columns(action="cause").sort("rank")


def _worklist_meters(stored: ResultTables, rows: pl.LazyFrame) -> pl.LazyFrame:
    """The last day's registers of the meters that the worklist names."""
    rows = rows.with_columns(read_on="date")
    if "worklist" not in stored or "meter_days" not in stored:
        return rows.clear()
    named = stored.scan("worklist").select("area", "meter")
    return rows.join(named, on=["area", "meter"], how="semi").sort("area", "meter")


def _cases(_: ResultTables, rows: pl.LazyFrame) -> pl.LazyFrame:
    """Those that still need work first, and the newest first among them."""
    rows = rows.with_columns(recorded_outcome="outcome")
    order = (pl.col("state") == "open", pl.col("state") == "answered", "opened")
    return rows.sort(*order, pl.col("kwh_per_day").abs(), "case", descending=True, nulls_last=True)


def _hit_rates(_: ResultTables, rows: pl.LazyFrame) -> pl.LazyFrame:
    rows = rows.sort(pl.col("group").is_not_null(), maintain_order=True)
    return rows.with_columns(pl.col("group").fill_null("all"))


def _bills(_: ResultTables, rows: pl.LazyFrame) -> pl.LazyFrame:
    provisional = pl.when(~pl.col("final")).then(pl.lit(Message("report.provisional").record()))
    rows = rows.with_columns(billing_method="method", remark_record=provisional)
    return rows.sort("last_day", "case", descending=[True, False])


def _archive_changes(_: ResultTables, rows: pl.LazyFrame) -> pl.LazyFrame:
    rows = rows.with_columns(area=pl.coalesce("area", "area_before"), change_kind="kind")
    return rows.sort("seen_on", "area", "meter", descending=[True, False, False])


def _warnings(stored: ResultTables, rows: pl.LazyFrame) -> pl.LazyFrame:
    return loading.peaks(stored, rows).drop_nulls("warning")


def _last_month(stored: ResultTables, rows: pl.LazyFrame) -> pl.LazyFrame:
    """The last two months, since the last may be under way. Repeat offenders come first."""
    if "loss_monthly" in stored:
        last = pl.lit(stored.last("loss_monthly", "month"))
        rows = rows.filter(pl.col("month") >= last.dt.offset_by("-1mo"))
    abnormal = pl.col("loss_class") != "normal"
    order = (abnormal, "bad_months", pl.col("loss_kwh").abs(), "month", "area")
    return rows.sort(order, descending=[True, True, True, True, False], nulls_last=True)


def _scores(_: ResultTables, rows: pl.LazyFrame) -> pl.LazyFrame:
    """Results of format 1 give no units. Only those of repair's plain errors cannot be told."""
    if "unit" in rows.collect_schema():
        return rows
    metric, job = pl.col("metric"), pl.col("job")
    by_suffix = {"kw": "kW", "kvar": "kvar", "volts": "V", "amps": "A"}
    size = metric.str.contains("^(mae|rmse|error_)")
    unit = (
        pl.when(metric.str.contains("mape|^(bias|accuracy|covered|recall|peak_error)"))
        .then(pl.lit("fraction"))
        .when(metric == "seconds")
        .then(pl.lit("s"))
        .when(size & (job != "repair"))
        .then(job.replace_strict({"forecast": "kW"}, default="fraction"))
        .when(size)
        .then(metric.str.split("_").list.last().replace_strict(by_suffix, default=None))
    )
    return rows.with_columns(unit=unit)


def _offices(period: str) -> Arrange:
    def arrange(_: ResultTables, rows: pl.LazyFrame) -> pl.LazyFrame:
        rows = rows.filter(period=period).sort("date", "office", descending=[True, False])
        return rows.with_columns(month="date", pass_rate=pl.col("normal_areas") / pl.col("areas"))

    return arrange


def _month_report(level: str) -> Arrange:
    def arrange(_: ResultTables, rows: pl.LazyFrame) -> pl.LazyFrame:
        rows = rows.filter(level=level).sort(
            "month", "rank", descending=[True, False], nulls_last=True
        )
        return rows.with_columns(pl.col("change_on_month", "change_on_year") * 100, place="rank")

    return arrange


def _office_reads(stored: ResultTables, rows: pl.LazyFrame) -> pl.LazyFrame:
    sums = pl.col("read", "due").cast(pl.Int64).sum()
    return stored.named(rows).group_by("office", "date").agg(sums)


def _office_problems(stored: ResultTables, rows: pl.LazyFrame) -> pl.LazyFrame:
    kinds = rows.filter(IS_PROBLEM).select("area", "code").unique()
    return stored.named(kinds).group_by("office", "code").len("areas")


def _office_month_days(stored: ResultTables, rows: pl.LazyFrame) -> pl.LazyFrame:
    whole = whole_month(rows.collect_schema())
    months = stored.named(rows.drop_nulls("loss_rate")).group_by("office", "month")
    return months.agg(areas=pl.len(), whole=whole.sum())


def _office_loss(stored: ResultTables, rows: pl.LazyFrame) -> pl.LazyFrame:
    recent = stored.recent("loss", stored.settings.report.history_days)
    return rows.filter((pl.col("period") == "month") | (pl.col("date") >= recent.first))


FINDING = ("since", "kwh_per_day", "confidence", "evidence", "shortlist")
CASE = ("state", "assigned_to", "remark")
OFFICE_BALANCE = (*BALANCE, "pass_rate", "areas", *CLASS_COUNTS, "late_areas")
MONTH_DAYS = ("days", "high_days", "negative_days", "uncomputable_days", "bad_months")
AREA_MONTH = (*WHO, "month", *BALANCE, "loss_class", *MONTH_DAYS, "reason")
PERIOD = ("first_day", "last_day", "margin_kwh")
MONTH_REPORT = (
    *("days", *BALANCE, "change_on_month", "change_on_year", "loss_rate_to_date", "pass_rate"),
    *("computable_rate", "areas", *CLASS_COUNTS, "late_areas", "new_abnormal_areas"),
    *("recovered_areas", "recovery_rate"),
)
METER_ERROR = ("meter", "verdict", *banded("error"), "probability", "since", "basis")
LISTS: Mapping[str, ListSpec] = {
    "worklist": ListSpec(
        "worklist",
        ("rank", "case", *WHO, "manager", "cause", "meter", *CUSTOMER, *FINDING, "action", *CASE),
        _worklist,
    ),
    "worklist_meters": ListSpec(
        "meter_days",
        ("area", "meter", "multiplier", "read_on", "import_end", "export_end"),
        _worklist_meters,
        lambda stored: stored.recent("loss", 1),
    ),
    "findings": ListSpec(
        "findings",
        (
            *(*WHO, "cause", "meter", "since", "until", "kwh_per_day", "confidence"),
            *(*banded("unbilled_kwh"), "correction_factor", "evidence"),
        ),
        _sorted("since", descending=True),
    ),
    "cases": ListSpec(
        "cases",
        (
            *("case", *WHO, "cause", "meter", "opened", "state", "recorded_outcome", "fixed_on"),
            *("assigned_to", "loss_rate_before", "loss_rate_after", "recovered_kwh", "note"),
            "remark",
        ),
        _cases,
    ),
    "hit_rate": ListSpec(
        "hit_rate",
        (
            "group",
            "answered",
            "confirmed",
            "other_cause",
            "not_found",
            "hit_rate",
            "mean_confidence",
        ),
        _hit_rates,
    ),
    "back_billing": ListSpec(
        "back_billing",
        (
            *("case", *WHO, "meter", "customer", "cause", "first_day", "last_day", "days"),
            *("billing_method", "register_start", "register_end", "multiplier", "metered_kwh"),
            *("correction_factor", *banded("unbilled_kwh"), "working", "remark"),
        ),
        _bills,
    ),
    "archive_changes": ListSpec(
        "archive_changes",
        (
            *("seen_on", *WHO, "meter", "change", "change_kind", "valid_from", "area_before"),
            *("multiplier_before", "multiplier", "successor", "basis"),
        ),
        _archive_changes,
    ),
    "warnings": ListSpec("forecast_peaks", (*WHO, "warning", *PEAK, *CHANCES, "note"), _warnings),
    "peaks": ListSpec("forecast_peaks", (*WHO, "warning", *PEAK, *CHANCES, "note"), loading.peaks),
    "operating": ListSpec(
        "operating",
        (*WHO, "check", "role", "meters", "spells", "hours", "extreme", "last_end"),
        loading.spells_by_area,
    ),
    "meter_errors": ListSpec(
        "meter_errors",
        (*WHO, *METER_ERROR),
        _sorted(-pl.col("error").abs(), only=pl.col("verdict") == "out_of_tolerance"),
    ),
    "technical_loss": ListSpec(
        "technical_loss",
        (
            *(*WHO, "technical_rate", "supply_kwh", "loss_kwh", "technical_kwh"),
            *("unmetered_kwh_per_day", "near_meters", "basis", "first_date", "last_date"),
        ),
        _sorted(-pl.col("technical_rate")),
    ),
    "phase_balance": ListSpec(
        "phase_balance",
        (
            *(*WHO, "moves", "imbalance_before", "imbalance_after"),
            *("line_loss_kwh_per_day_before", "line_loss_kwh_per_day_after"),
        ),
        _sorted(-pl.col("imbalance_before")),
    ),
    "phase_moves": ListSpec("phase_moves", (*WHO, "meter", "from_phase", "to_phase")),
    "loss": ListSpec(
        "loss", (*WHO, "date", *BALANCE, "loss_class", "bad_days", "reason", "margin_kwh")
    ),
    "loss_monthly": ListSpec("loss_monthly", (*AREA_MONTH, *PERIOD)),
    "last_months": ListSpec("loss_monthly", AREA_MONTH, _last_month),
    "offices_day": ListSpec("loss_offices", ("office", "date", *OFFICE_BALANCE), _offices("day")),
    "offices_month": ListSpec(
        "loss_offices", ("office", "month", *OFFICE_BALANCE), _offices("month")
    ),
    "month_fleet": ListSpec("monthly_report", ("month", *MONTH_REPORT), _month_report("fleet")),
    "month_offices": ListSpec(
        "monthly_report", ("month", "place", "office", *MONTH_REPORT), _month_report("office")
    ),
    "month_managers": ListSpec(
        "monthly_report",
        ("month", "place", "manager", "office", *MONTH_REPORT),
        _month_report("manager"),
    ),
    "forecast": ListSpec("forecast", (*WHO, "time", *banded("kw"))),
    "supply": ListSpec(
        "supply", (*WHO, "month", *banded("supply_kwh"), "measured_share", "reason")
    ),
    "supply_offices": ListSpec(
        "supply_offices",
        ("office", "month", *banded("supply_kwh"), "areas", "areas_without_forecast"),
    ),
    "outlook": ListSpec(
        "outlook",
        (
            *(*WHO, "month", "loss_class", *banded("loss_rate"), "p_normal", "p_high"),
            *("p_negative", "p_uncomputable", "measured_share", "last_loss_class", "reason"),
        ),
        _sorted("p_normal", "month"),
    ),
    "unread": ListSpec(
        "unread",
        (*WHO, "meter", "date", "due", "read"),
        _sorted(pl.col("read") / pl.col("due"), "area", "meter"),
        lambda stored: stored.last_days(1),
    ),
    "problems": ListSpec(
        "problems", (*WHO, *PROBLEM), _sorted("end", only=IS_PROBLEM, descending=True)
    ),
    "inputs": ListSpec(
        "inputs",
        ("file", "part", "status", "tables", "rows_used", "rows_set_aside", "reason"),
        _sorted(pl.col("status") == "read", -pl.col("rows_set_aside").cast(pl.Int64)),
    ),
    "unusable_files": ListSpec(
        "problems", ("code",), lambda _, rows: rows.filter(code="unusable_file")
    ),
    "vacancies": ListSpec(
        "problems",
        (*WHO, "meter", "start", "end", "message"),
        _sorted("end", only=pl.col("code") == "vacancy", descending=True),
    ),
    "revisions": ListSpec(
        "revisions",
        (*WHO, "date", "loss_rate_before", "loss_rate", "loss_class_before", "loss_class"),
        _sorted("date", descending=True),
    ),
    "backtest": ListSpec(
        "backtest", ("job", "method", "pattern", "metric", "value", "unit"), _scores
    ),
    "relations": ListSpec("relations", (*WHO, "target", "driver", *MEASURES)),
    "classified": ListSpec(
        "classified",
        (*WHO, "date", "predicted_area", "probability"),
        _sorted("date", only=pl.col("misfiled"), descending=True),
    ),
    # Sums by office, which the figures are drawn from.
    "office_loss": ListSpec(
        "loss_offices", ("office", "period", "date", *ENERGIES, *CLASS_COUNTS), _office_loss
    ),
    "office_month_days": ListSpec(
        "loss_monthly", ("office", "month", "areas", "whole"), _office_month_days
    ),
    "office_reads": ListSpec(
        "read_success",
        ("office", "date", "read", "due"),
        _office_reads,
        lambda stored: stored.recent("read_success", stored.settings.report.history_days),
    ),
    "office_problems": ListSpec("problems", ("office", "code", "areas"), _office_problems),
    "office_forecast": ListSpec("forecast_offices", ("office", "time", *banded("kw"))),
}
