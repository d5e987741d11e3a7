"""The report of a city: its size, the time to write it, and the time until it responds.

    python benchmarks/speed/report.py [AREAS]

A few simulated areas of 100 meters are run, and their results are dealt out to the whole city, each
copy with its own ids and scale. Only the detailed areas get the tables that have a row per meter.
Needs Chromium on PATH, and Playwright.
"""

import json
import shutil
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import polars as pl
import polars.selectors as cs

import taiqu
from taiqu.core.settings import validated
from taiqu.engine.execution.workers import Workers
from taiqu.engine.results.opened import StoredResults
from taiqu.reporting import Report
from taiqu.reporting.data.lists import FleetLists
from taiqu.reporting.data.tables import ResultTables
from taiqu.reporting.workbook.sheets import write_workbook
from taiqu.simulate import Scenario, simulate

MODELS = Scenario(areas=16, meters=100, days=30, months=24, gap_share=0.05)
AREAS_PER_OFFICE = 400
EVERY_AREA = (
    *("areas", "loss", "loss_monthly", "read_success", "worklist", "operating", "problems"),
    *("forecast", "forecast_peaks", "supply", "outlook", "meters", "findings", "cases"),
    *("meter_errors", "technical_loss", "phase_balance", "phase_moves", "unread"),
)
DETAILED = ("meter_days", "repaired", "load", "baseline", "supply_daily", "phases")
EVERY_OFFICE = ("loss_offices", "forecast_offices", "supply_offices", "monthly_report")
QUIET = ("--disable-background-networking", "--disable-component-update", "--disable-sync")


def copied(rows: pl.LazyFrame, copies: pl.DataFrame, key: str = "area") -> pl.LazyFrame:
    """Each model's rows under the ids of its copies."""
    names = rows.collect_schema().names()
    rows = rows.with_columns(model=pl.col(key).cast(pl.String)).drop(
        copies.columns[2:], strict=False
    )
    own_id = pl.col("area").str.tail(6)
    return (
        copies.lazy()
        .join(rows, on="model", maintain_order="left_right")
        .with_columns(
            (cs.float() - cs.by_name("scale", "capacity_kva", "multiplier", require_all=False))
            * pl.col("scale")
        )
        .with_columns(
            (own_id + pl.col(name)).alias(name) for name in ("meter", "case") if name in names
        )
        .select(names)
    )


def write_city(models: StoredResults, count: int, folder: Path) -> StoredResults:
    random, numbers = np.random.default_rng(0), np.arange(count)
    city = pl.DataFrame(
        {
            "model": random.choice(models.read("areas")["area"], count),
            "scale": random.uniform(0.9, 1, count),
            "area": [f"{n:010}" for n in random.choice(10**9, count, replace=False)],
            "name": [
                f"{chr(c)}{chr(d)}村{n % 9 + 1}号台区"
                for n, (c, d) in enumerate(random.integers(0x4E00, 0x5600, (count, 2)))
            ],
            "office": [f"第{n // AREAS_PER_OFFICE + 1}供电所" for n in numbers],
        }
    )
    offices = city.unique("office").with_columns(model=pl.lit(models.read("areas")["office"][0]))
    for name in (*EVERY_AREA, *EVERY_OFFICE):
        rows = models.scan(name)
        rows = copied(rows, city) if name in EVERY_AREA else copied(rows, offices, "office")
        if name == "monthly_report":
            rows = pl.concat([models.scan(name).filter(level="fleet"), rows.filter(level="office")])
        if name == "worklist":
            rows = rows.with_columns(
                rank=pl.col("kwh_per_day").abs().rank("ordinal", descending=True)
            )
        rows.sink_parquet(folder / f"{name}.parquet")
    entry = {"data": models.manifest["data"]}
    files = {f"{name}.parquet": entry for name in (*EVERY_AREA, *EVERY_OFFICE, *DETAILED)}
    manifest = models.manifest | {"files": files, "areas": dict.fromkeys(city["area"].sort(), "ok")}
    (folder / "manifest.json").write_text(json.dumps(manifest), "utf-8")

    stored = ResultTables(StoredResults(folder), validated(manifest["settings"]))
    worst = FleetLists(stored)["areas"].head(stored.settings.report.detailed_areas).select("area")
    for name in DETAILED:
        (parts := folder / f"{name}.parquet").mkdir()
        rows = models.scan(name).drop(cs.ends_with("_method", "_raw", "_p10", "_p90"))
        if name == "repaired":
            first = stored.first_day(stored.settings.report.curve_days)
            rows = rows.filter(pl.col("time") >= stored.midnight(first))
        rows = rows.collect().lazy()
        for number, copies in enumerate(city.join(worst, on="area").iter_slices(30)):
            copied(rows, copies).sink_parquet(parts / f"{number}.parquet", compression="lz4")
    return StoredResults(folder)


def timed(label: str, work, path: Path) -> None:
    wall, cpu = time.perf_counter(), time.process_time()
    work(path)
    wall, cpu = time.perf_counter() - wall, time.process_time() - cpu
    print(f"{label}: {path.stat().st_size / 1e6:.1f} MB in {wall:.1f} s ({cpu:.1f} s of CPU)")


def respond(path: Path) -> None:
    from playwright.sync_api import sync_playwright

    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"), args=QUIET)
        page = browser.new_page(viewport={"width": 1366, "height": 768})
        page.set_default_timeout(120_000)
        session = page.context.new_cdp_session(page)
        session.send("Performance.enable", {"timeDomain": "threadTicks"})

        def busy_seconds() -> float:
            metrics = session.send("Performance.getMetrics")["metrics"]
            return next(metric["value"] for metric in metrics if metric["name"] == "TaskDuration")

        def step(label: str, action, shown: str) -> None:
            wall, cpu = time.perf_counter(), busy_seconds()
            action()
            page.wait_for_selector(shown)
            wall, cpu = time.perf_counter() - wall, busy_seconds() - cpu
            print(f"{label}: {wall:.2f} s ({cpu:.2f} s of the page's CPU)")

        done = "main[aria-busy=false]"
        step(
            "open: tiles and lists", lambda: page.goto(path.as_uri(), wait_until="commit"), ".tile"
        )
        step("then every figure", lambda: None, done)
        step("list all areas", lambda: page.click("nav a[href='#areas']"), f"{done} th[tabindex]")
        step("sort by name", lambda: page.click("th:nth-child(2)"), "th[aria-sort]")
        step("search", lambda: page.fill("main input", "no such area"), ".empty")
        page.fill("header input", "0012")
        step("find a meter", lambda: page.press("header input", "Enter"), "[data-list=meters]")
        page.click("nav a[href='#worklist']")
        step("open an area", lambda: page.click("td a[href*=finding]"), f"{done} .finding")
        print(
            "areas with detail:",
            page.evaluate("Object.keys(frame.packed).filter(n => n.startsWith('area/')).length"),
        )
        browser.close()


def measure(city: StoredResults) -> None:
    settings = validated(city.manifest["settings"])
    report, idle = Report(city, settings), Workers(settings)
    print(f"{len(city.manifest['areas']):,} areas")
    timed("report.html", lambda path: report.write_page(path, idle), city.folder / "report.html")
    timed(
        "report.xlsx", lambda path: write_workbook(report.lists, path), city.folder / "report.xlsx"
    )
    respond(city.folder / "report.html")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as work:
        models = taiqu.run(*simulate(MODELS).tables.values(), lang="zh")
        measure(write_city(models, int(sys.argv[1]) if sys.argv[1:] else 50_000, Path(work)))
