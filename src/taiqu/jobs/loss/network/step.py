"""The network's methods as steps of the loss job."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import polars as pl

from taiqu.core.area import Area
from taiqu.core.grid import midnights
from taiqu.core.messages import Message
from taiqu.core.settings.loss import LossSettings
from taiqu.core.settings.network import NetworkSettings
from taiqu.core.stacking import Columns, stacked
from taiqu.core.step import Batch, Context, Model, Scope, Step
from taiqu.core.tables import DATE, NUMBER, PROBLEMS, TEXT, Tables
from taiqu.jobs.loss.balance.energy import meter_days
from taiqu.jobs.loss.balance.step import daily_sums, lacks_meters
from taiqu.jobs.loss.network import operating, verdicts
from taiqu.jobs.loss.network.audit import Audit, audit
from taiqu.jobs.loss.network.curves import PHASES
from taiqu.jobs.loss.network.moves import phase_plan
from taiqu.jobs.loss.network.phases import wiring
from taiqu.jobs.loss.network.summary import SCHEMA as SUMMARY
from taiqu.jobs.loss.network.summary import audit_summary

KEYS = ("area", "meter")
VERDICT_KEYS = ("loss.meter_tolerance", "loss.naming_confidence")
LIMIT_KEYS = tuple(
    f"loss.{key}" for key in NetworkSettings.model_fields if key != "meter_tolerance"
)
ERRORS = verdicts.SCHEMA | {"basis": TEXT}
TECHNICAL = {
    "area": TEXT,
    "basis": TEXT,
    "first_date": DATE,
    "last_date": DATE,
    "days": pl.Int32(),
    "supply_kwh": NUMBER,
    "loss_kwh": NUMBER,
    "technical_kwh": NUMBER,
    "technical_rate": NUMBER,
    "unmetered_kwh_per_day": NUMBER,
    "unmetered_kwh_per_day_p10": NUMBER,
    "unmetered_kwh_per_day_p90": NUMBER,
    "unmetered_probability": NUMBER,
    "near_meters": TEXT,
}
WIRING = {
    "meter": TEXT,
    "phase": TEXT,
    "listed_phase": TEXT,
    "correlation": NUMBER,
    "belongs": pl.Boolean(),
}
MOVES = {"meter": TEXT, "from_phase": TEXT, "to_phase": TEXT, "peak_kw": NUMBER}
PHASE_BALANCE = {
    "area": TEXT,
    "moves": pl.Int32(),
    "imbalance_before": NUMBER,
    "imbalance_after": NUMBER,
    "line_loss_kwh_per_day_before": NUMBER,
    "line_loss_kwh_per_day_after": NUMBER,
}


def _run_operating(batch: Batch, model: Model, context: Context) -> Tables:
    settings, parts = context.settings.loss, []
    limits = operating.voltage_limits(settings, context.calendar.country)
    for area in batch.areas:
        heads, days = np.flatnonzero(area.meters.role == "head"), area.days.index(batch.period)
        checks = [c for row in heads.tolist() for c in operating.head_checks(area, row, settings)]
        for check in (*checks, *operating.voltage_checks(area, limits)):
            parts.append((area.id, operating.spells(area, check, days, settings.operating_hours)))
    table = stacked(parts, operating.SCHEMA)
    return {"operating": table.with_columns(pl.col("phase").replace("", None))}


def _run_phases(batch: Batch, model: Model, context: Context) -> Tables:
    wired, problems, moves, balances = [], [], [], []
    start, *_, end = midnights(batch.period, context.timezone).tolist()
    for area in batch.areas:
        if found := wiring(area):
            listed = np.char.upper(area.meters.phase[found.rows])
            values = (area.meters.ids[found.rows], found.phase, listed, found.correlation.round(3))
            columns = dict(zip(WIRING, (*values, found.belongs), strict=True))
            wired.append((area.id, columns))
            for code, meter, message in _wiring_problems(columns):
                problems.append((code, area.id, meter, start, end, 1, None, message.record()))
        if area.curves and (plan := phase_plan(area, context.settings.loss)):
            values = (plan.meters, plan.from_phase, plan.to_phase, plan.peak_kw.round(3))
            moves.append((area.id, dict(zip(MOVES, values, strict=True))))
            figures = np.round([*plan.imbalance, *plan.line_loss_kwh_per_day], 3).tolist()
            balances.append((area.id, len(plan.meters), *figures))
    tables = {
        "loss_problems": pl.DataFrame(problems, PROBLEMS, orient="row"),
        "phase_moves": stacked(moves, MOVES),
        "phase_balance": pl.DataFrame(balances, PHASE_BALANCE, orient="row").fill_nan(None),
    }
    if any(name.startswith("volts") for name in context.channels):
        named = pl.col("phase", "listed_phase").replace("", None)
        tables["phases"] = stacked(wired, WIRING).with_columns(named)
    return tables


def _wiring_problems(columns: Columns) -> Iterator[tuple[str, str, Message]]:
    usual = round(float(np.median(columns["correlation"])), 2)
    rows = zip(*(columns[name].tolist() for name in WIRING), strict=True)
    for meter, phase, listed, correlation, belongs in rows:
        if phase != listed and phase in PHASES and listed in PHASES:
            yield "phase_differs", meter, Message("loss.phase_differs", phase=phase, listed=listed)
        if not belongs:
            message = Message("loss.foreign_voltage", own=round(correlation, 2), usual=usual)
            yield "foreign_voltage", meter, message


def _technical_row(area: Area, found: Audit, context: Context) -> tuple[Any, ...] | None:
    """Over the computable days, so that it can be checked against `loss` and `baseline`."""
    sums = daily_sums(area, meter_days(area))
    if not (days := sums.computable(context.settings.loss)).any():
        return None
    dates, supply_kwh = area.days.dates[days].tolist(), sums.supply_kwh[days].sum()
    technical_kwh = found.technical_kwh[days].sum()
    kwh = np.round([supply_kwh, supply_kwh - sums.sales_kwh[days].sum(), technical_kwh], 3)
    unmetered: tuple[Any, ...] = (None,) * 5
    if load := found.unmetered:
        figures = (load.kwh_per_day, load.kwh_per_day_p10, load.kwh_per_day_p90, load.probability)
        unmetered = (*np.round(figures, 3).tolist(), ", ".join(load.near) or None)
    period = (dates[0], dates[-1], len(dates))
    rate = round(float(technical_kwh / supply_kwh), 5)
    return (area.id, found.basis, *period, *kwh.tolist(), rate, *unmetered)


def _run_audit(batch: Batch, model: Model, context: Context) -> Tables:
    settings = context.settings.loss
    customers, errors, technical, summaries = [], [], [], []
    for area in batch.areas:
        in_service = (area.meters.role == "customer") & area.meters.listed[:, -1]
        customers.append((area.id, {"meter": area.meters.ids[in_service]}))
        if (found := audit(area)) and (summary := audit_summary(area, settings)):
            errors.append((area.id, error_columns(found.errors, found.basis, settings)))
            summaries.append({"area": area.id} | summary.row())
            if row := _technical_row(area, found, context):
                technical.append(row)
    table = stacked(customers, {"meter": TEXT})
    table = table.join(stacked(errors, ERRORS), on=KEYS, how="left", maintain_order="left")
    tables = {"recent_errors": table.with_columns(pl.col("verdict").fill_null("unknown"))}
    if "readings" in context.tables:
        tables["technical_loss"] = pl.DataFrame(technical, TECHNICAL, orient="row")
        tables["audit_summary"] = pl.DataFrame(summaries, SUMMARY)
    return tables


def error_columns(errors: verdicts.MeterErrors, basis: str, settings: LossSettings) -> Columns:
    columns = errors.columns(settings.meter_tolerance, settings.naming_confidence)
    return columns | {"basis": np.full(len(errors.meters), basis)}


def _lacks_curves(context: Context) -> Message | None:
    return None if "readings" in context.tables else Message("loss.lacks")


def _lacks_customers(context: Context) -> Message | None:
    return _lacks_curves(context) if "customer" in context.roles else Message("loss.lacks")


OPERATING = Step(
    "operating",
    Scope.MONTHS,
    _run_operating,
    publishes=("operating",),
    settings=LIMIT_KEYS,
    lacks=_lacks_curves,
)
PHASING = Step(
    "phases",
    Scope.RECENT,
    _run_phases,
    publishes=("phases", "phase_moves", "phase_balance"),
    settings=LIMIT_KEYS,
    lacks=_lacks_customers,
    weekly=True,
)
AUDIT = Step(
    "audit",
    Scope.RECENT,
    _run_audit,
    publishes=("technical_loss",),
    settings=(*VERDICT_KEYS, "loss.most_estimated_share", "loss.most_estimated_head_share"),
    lacks=lacks_meters,
    weekly=True,
)
