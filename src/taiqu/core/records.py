"""The records: what a results folder knows that cannot be computed again.

Rows are only ever added. Every `day` is a day of the data, not of the clock.
"""

from collections.abc import Mapping
from datetime import date

import polars as pl

from taiqu.core.tables import DATE, NUMBER, TEXT, Schema

WHOLE = pl.Int64()
SAVED_AT = "saved_at"  # On every stored row: the UTC time of its transaction, as ISO text.
RUNS = {"day": DATE, "area": TEXT}  # A run's last day, beside a few of its areas.

ARCHIVE_RECORDS: Mapping[str, Schema] = {
    "archive_runs": RUNS,  # Those that compared the archive.
    # The lines of the archive's history that a run added or revised. `lines` is a Parquet file,
    # since a city lists millions of meters.
    "archives": {"day": DATE, "lines": pl.Binary()},
}
CASE_RECORDS: Mapping[str, Schema] = {
    "case_runs": RUNS,  # Those that reviewed the cases.
    # A case's last row is its present one.
    "cases": {
        "case": TEXT,
        "day": DATE,
        "status": TEXT,  # Of its finding: lasting, ended or withdrawn.
        "area": TEXT,
        "cause": TEXT,
        "meter": TEXT,
        "opened": DATE,
        "since": DATE,
        "until": DATE,
        "closed": DATE,
        "reopened": WHOLE,
        "earlier_until": DATE,  # The last day of the fault before it came back.
        "failed_repair": DATE,
        "kwh_per_day": NUMBER,
        "confidence": NUMBER,
        "correction_factor": NUMBER,
        "unbilled_kwh": NUMBER,
        "unbilled_kwh_p10": NUMBER,
        "unbilled_kwh_p90": NUMBER,
        "loss_rate_before": NUMBER,
        "loss_rate_after": NUMBER,
        "recovered_kwh": NUMBER,
        "days_after": WHOLE,
    },
    "answers": {
        "case": TEXT,
        "outcome": TEXT,
        "fixed_on": DATE,
        "by": TEXT,
        "note": TEXT,
        "file": TEXT,  # Empty for an answer typed at the desk.
        "answered_on": DATE,
        # What the case said at the time; all empty if there was no such case.
        "area": TEXT,
        "cause": TEXT,
        "meter": TEXT,
        "kwh_per_day": NUMBER,
        "confidence": NUMBER,
        "reopened": WHOLE,
    },
    "assignments": {"case": TEXT, "assigned_to": TEXT},
    "statements": {
        "case": TEXT,
        "reopened": WHOLE,
        "day": DATE,
        "area": TEXT,
        "meter": TEXT,
        "cause": TEXT,
        "fault_end": DATE,  # Its last day. The meter's last reading may be earlier.
        "first_day": DATE,
        "last_day": DATE,
        "days": WHOLE,
        "method": TEXT,
        "register_start": NUMBER,
        "register_end": NUMBER,
        "multiplier": NUMBER,
        "metered_kwh": NUMBER,
        "correction_factor": NUMBER,
        "kwh_per_day": NUMBER,
        "unbilled_kwh": NUMBER,
        "unbilled_kwh_p10": NUMBER,
        "unbilled_kwh_p90": NUMBER,
    },
}
RECORDS = {**ARCHIVE_RECORDS, **CASE_RECORDS}


def run_days(runs: pl.DataFrame, areas: pl.DataFrame) -> pl.Series:
    """The last days of the runs on these areas. A folder may also have been used for others."""
    return runs.filter(pl.col("area").is_in(areas["area"].implode()))["day"]


def unsaved_run(runs: pl.DataFrame, areas: pl.DataFrame, day: date) -> pl.DataFrame:
    """A run's rows, unless `runs` has them. One area of each office stands for the run's areas."""
    rows = areas.group_by("office").agg(pl.min("area")).select(day=pl.lit(day), area="area")
    return rows.join(runs, on=["day", "area"], how="anti").sort("area")
