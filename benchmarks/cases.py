"""What cases and the archive's past add to a night, in CPU seconds, on simulated data.

    python benchmarks/cases.py [--cases 100000] [--areas 300]

The cases are one to an area and all still lasting, which costs most; a third are answered. A fleet
of that size takes hours, so a night of `taiqu loss` is timed on `--areas` and scaled up.
"""

import argparse
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import date, timedelta
from pathlib import Path
from types import SimpleNamespace

import polars as pl
from speed.loss import write_inputs

import taiqu
from taiqu.core.calendar import Span
from taiqu.core.records import CASE_RECORDS
from taiqu.core.settings import Settings
from taiqu.core.tables import conform
from taiqu.engine.ingest.answers import ANSWERS
from taiqu.engine.ingest.archive import history, sheets
from taiqu.engine.records.database import Records
from taiqu.engine.results.outward import worded
from taiqu.jobs.loss.cases import CASES
from taiqu.jobs.loss.cases.review import FINDING

FIRST, DAYS, FAULTY_DAYS, METERS_PER_AREA = date(2026, 1, 1), 60, 30, 100
ARCHIVE_METERS = 1_000_000
cpu_s: dict[str, float] = {}


@contextmanager
def timed(name: str) -> Iterator[None]:
    started = time.process_time()
    yield
    cpu_s[name] = time.process_time() - started


def fleet_tables(count: int, last: date) -> dict[str, pl.DataFrame]:
    """What the other steps would give for so many areas, each with a slow meter."""
    number, since = pl.int_range(count).cast(pl.String), FIRST + timedelta(DAYS - FAULTY_DAYS)
    areas = pl.select(area=number.str.zfill(10), office=number.str.tail(2), manager=number)
    meters = areas.select("area", meter=pl.col("area").str.zfill(22))
    sizes = {"kwh_per_day": 60.0, "confidence": 0.99, "correction_factor": 2.5, "unbilled_kwh": 1e3}
    found = meters.with_columns(cause=pl.lit("meter_under"), since=since, **sizes)
    found = conform(found, {name: CASE_RECORDS["cases"][name] for name in FINDING})
    days = pl.select(date=pl.date_range(FIRST, last))
    registers = [f"{way}_{end}" for way in ("import", "export") for end in ("start", "end", "kwh")]
    return {
        "areas": areas,
        "customers": meters.select("meter", customer="area", customer_name="area", address="meter"),
        "failed_areas": areas.clear().select("area"),
        "findings": found,
        "worklist": found.drop("until").with_row_index("rank"),
        "finding_days": found.select("area", "cause", "meter", "since", kwh=60.0).join(
            days.filter(pl.col("date") >= since), how="cross"
        ),
        "loss": areas.select("area", supply_kwh=1e3, loss_kwh=90.0, loss_class=pl.lit("high")).join(
            days, how="cross"
        ),
        "meter_days": meters.with_columns(multiplier=1.0, **dict.fromkeys(registers, 40.0)).join(
            days, how="cross"
        ),
    }


def review(folder: Path, count: int, last: date, answers: pl.DataFrame) -> pl.DataFrame:
    tables = fleet_tables(count, last) | {"given_answers": conform(answers, ANSWERS)}
    context, records = SimpleNamespace(span=Span(FIRST, last), settings=Settings()), Records(folder)
    with timed("cases"):
        tables |= {f"recorded_{name}": records.read(name) for name in CASE_RECORDS}
        for call in (CASES.prepare, CASES.finish):
            outcome = call({name: rows.lazy() for name, rows in tables.items()}, context)
            tables |= outcome.tables
            records.append(outcome.records)
        for name in CASES.publishes:
            worded(tables[name], "zh").write_parquet(folder / f"{name}.parquet")
    return tables["cases"]


def compare_archives(folder: Path) -> None:
    """Two nights of an archive in which one meter in a thousand gets another multiplier."""
    number, records = pl.int_range(ARCHIVE_METERS), Records(folder)
    ids = {"meter": number.cast(pl.String).str.zfill(22), "area": (number // 100).cast(pl.String)}
    for night in range(2):
        sheet = pl.select(**ids, multiplier=1.0 + night * (number % 1000 == 0))
        lines = sheets.merged_lines(sheets.sheet_rows([sheet]))
        areas = sheet.select("area", office=pl.lit("")).unique()
        with timed("archive"):
            past = history.Past.read(records)
            past, known = past.of_changed(history.compared(past.lines, lines))
            history.with_past(lines, known)
            records.append(past.additions(known, areas, FIRST + timedelta(night)))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--cases", type=int, default=100_000)
    parser.add_argument("--areas", type=int, default=300)
    args = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        folder, last = Path(scratch), FIRST + timedelta(DAYS - 1)
        cases = review(folder, args.cases, last - timedelta(2), pl.DataFrame())
        opening_s = cpu_s["cases"]
        answers = cases.gather_every(3).select(
            "case", outcome=pl.lit("confirmed"), file=pl.lit("f")
        )
        for day in (last - timedelta(1), last):
            review(folder, args.cases, day, answers)
        compare_archives(folder)

        write_inputs(folder / "in", args.areas)
        options = {"out": folder / "out", "workers": 1}
        taiqu.loss(folder / "in", as_of="2026-03-30", **options)
        with timed("night"):
            taiqu.loss(folder / "in", **options)
    night_s = cpu_s["night"] * args.cases / args.areas
    archive_s = cpu_s["archive"] * args.cases * METERS_PER_AREA / ARCHIVE_METERS
    print(f"A night: {cpu_s['night']:.1f} s for {args.areas:,} areas, so {night_s:,.0f} s in all")
    for name, seconds in (
        ("Opening all cases", opening_s),
        ("Reviewing them", cpu_s["cases"]),
        ("Comparing the archive (scaled from a million meters)", archive_s),
    ):
        print(f"{name}: {seconds:.1f} s, {seconds / night_s:.1%}")


if __name__ == "__main__":
    main()
