"""The desk on a city's results: the time to its first screen, and to any area, meter and day.

    python benchmarks/speed/desk.py [AREAS] [FOLDER]

A few simulated areas of 100 meters are run, and their results are dealt out to the whole city, in
the files and parts that a real run would write. The tables with billions of rows have all their
parts, but only the batches that are opened hold their own areas: the rest are links to one other
batch. FOLDER keeps the city for the next time. Needs Chromium on PATH, and Playwright.
"""

import json
import shutil
import subprocess
import sys
import tempfile
import time
from datetime import date, timedelta
from pathlib import Path
from urllib.parse import quote

import numpy as np
import polars as pl
import psutil
from playwright.sync_api import sync_playwright

import taiqu
from taiqu.core.settings import Settings
from taiqu.engine.execution import publish
from taiqu.engine.records.database import Records
from taiqu.engine.results import parts
from taiqu.engine.slots import SLOTS, slot_of
from taiqu.simulate import Scenario, simulate

MODELS = Scenario(areas=16, meters=100, days=45, months=24, gap_share=0.05)
SOUND_MODELS_WEIGHT = 5  # So that about one area in five has a finding.
AREAS_PER_OFFICE = 400
OPENED_AREAS = 20
OWN_IDS = ("meter", "case")
ONE_FILE_ROWS = publish.ONE_FILE_ROWS
QUIET = ("--disable-background-networking", "--disable-component-update", "--disable-sync")


def city_of(models, count: int) -> pl.DataFrame:
    random, ids = np.random.default_rng(0), models.read("areas")["area"]
    weights = np.where(ids.is_in(models.worklist["area"].implode()), 1, SOUND_MODELS_WEIGHT)
    areas = [f"{n:010}" for n in random.choice(10**9, count, replace=False)]
    columns = {
        "model": random.choice(ids, count, p=weights / weights.sum()),
        "area": areas,
        "name": [f"{n}号台区" for n in range(count)],
        "office": [f"第{n // AREAS_PER_OFFICE + 1}供电所" for n in range(count)],
        "slot": [slot_of(area, 0) for area in areas],
    }
    return pl.DataFrame(columns)


def dealt(rows: pl.DataFrame, city: pl.DataFrame, key: str = "area") -> pl.DataFrame:
    """Each model's rows under the ids of its copies, with their `slot`."""
    own = rows.with_columns(model=pl.col(key).cast(pl.String)).drop(city.columns[1:], strict=False)
    copies = city.join(own, on="model", maintain_order="left_right")
    ids = [(pl.col("area") + pl.col(name)).alias(name) for name in OWN_IDS if name in rows.columns]
    return copies.with_columns(ids).select(*rows.columns, "slot")


def write_batches(rows: pl.DataFrame, city: pl.DataFrame, width: int, folder: Path) -> None:
    """A part for each batch of `width` slots."""

    def batch(number: int) -> pl.DataFrame:
        return dealt(rows, city.filter(pl.col("slot") // width == number)).drop("slot")

    opened = set(city["slot"].head(OPENED_AREAS) // width)
    other = max(set(city["slot"] // width) - opened)
    batch(other).write_parquet(filler := folder.with_suffix(".filler"), compression_level=1)
    for number in range(SLOTS // width):
        slots = f"{number * width}-{(number + 1) * width - 1}"
        path = folder / f"part-{number:06}-slots-{slots}-seed-0.parquet"
        if number in opened:
            batch(number).write_parquet(path, compression_level=1)
        else:
            path.hardlink_to(filler)
    filler.unlink()


def write_merged(rows: pl.DataFrame, city: pl.DataFrame, size: int, folder: Path) -> None:
    """Parts of `size` areas each."""
    for number, areas in enumerate(city.sort("slot").iter_slices(size)):
        slots = f"{areas['slot'].min()}-{areas['slot'].max()}"
        path = folder / f"part-{number:06}-slots-{slots}-seed-0.parquet"
        dealt(rows, areas).drop("slot").write_parquet(path, compression_level=1)


def write_city(count: int, folder: Path) -> None:
    publish.ONE_FILE_ROWS = 0  # Shows which tables are written by batch.
    models = taiqu.run(*simulate(MODELS).tables.values(), lang="zh", workers=1)
    city, scale = city_of(models, count), count / MODELS.areas
    batches = len(models.read("readings")) * scale / Settings().batch_rows
    width = max(SLOTS >> int(np.ceil(np.log2(batches))), 1)
    offices = city.unique("office").with_columns(model=pl.lit(models.read("areas")["office"][0]))
    for name in models:
        rows, path = models.read(name), folder / f"{name}.parquet"
        total = len(rows) * scale
        if "area" not in rows.columns:
            whole = dealt(rows, offices, "office") if "office" in rows.columns else rows
            whole.drop("slot", strict=False).write_parquet(path)
        elif total <= ONE_FILE_ROWS or (models.folder / path.name).is_file():
            dealt(rows, city.sort("area")).drop("slot").write_parquet(path)
        else:
            path.mkdir()
            if total <= min(parts.SMALL_ROWS * SLOTS / width, parts.MOST_MERGED_ROWS):
                write_merged(rows, city, int(count * parts.MERGED_ROWS / total), path)
            else:
                write_batches(rows, city, width, path)
    records = Records(models.folder)
    cases = dealt(records.read("cases"), city)
    Records(folder).append({"cases": cases, "case_runs": records.read("case_runs")})
    manifest = models.manifest | {"areas": dict.fromkeys(city["area"].sort(), "ok")}
    (folder / "manifest.json").write_text(json.dumps(manifest), "utf-8")
    (folder / "opened.json").write_text(json.dumps(city["area"].head(OPENED_AREAS).to_list()))


def measure(folder: Path, server: psutil.Process, link: str, page) -> None:
    session = page.context.new_cdp_session(page)
    session.send("Performance.enable", {"timeDomain": "threadTicks"})

    def clocks() -> np.ndarray:
        metrics = session.send("Performance.getMetrics")["metrics"]
        page_s = next(each["value"] for each in metrics if each["name"] == "TaskDuration")
        return np.array([time.perf_counter(), sum(server.cpu_times()[:2]), page_s])

    def step(label: str, *actions) -> None:
        """Each action is a call, and the selector of what it must bring up."""
        times = []
        for call, shown in actions:
            before = clocks()
            call()
            page.wait_for_selector(shown)
            times.append(clocks() - before)
        for kind, pick in (("median", np.median), ("slowest", np.max))[: len(times)]:
            wall, in_server, in_page = pick(times, axis=0)
            which = f", {kind} of {len(times)}" if len(times) > 1 else ""
            cpu = f"CPU: server {in_server:.2f} s, page {in_page:.2f} s"
            print(f"{label}{which}: {wall:.2f} s ({cpu})", flush=True)

    def going(target: str):
        return lambda: page.evaluate("(to) => { main.replaceChildren(); go(to) }", target)

    def fetching(name: str):
        return lambda: page.evaluate("async (name) => (await part(name)).constructor", name), "main"

    done, results = "main[aria-busy=false]", taiqu.open_results(folder)
    areas = json.loads((folder / "opened.json").read_text())
    day = date.fromisoformat(results.manifest["as_of"]) - timedelta(30)
    meters = dict(results.scan("meters", areas).select("area", "meter").collect().rows())
    step("first screen", (lambda: page.goto(link, wait_until="commit"), ".tile"))
    step("then its figures", (lambda: None, done))
    step("an area", *((going(f"#area?area={area}"), ".tile") for area in areas[:10]))
    step("with all its figures", *((going(f"#area?area={a}"), f"{done} h1") for a in areas[10:]))
    step("a month's registers", *(fetching(f"days/{area}/{day:%Y-%m}") for area in areas))
    step("a meter's day", *(fetching(f"curves/{a}/{day}/{meters[a]}") for a in areas))
    step("find a meter", (going(f"#find?text={quote(meters[areas[0]])}"), f"{done} td"))
    step("the worklist", (going("#worklist"), f"{done} td button"))
    page.click("td button")
    page.check("dialog input[value=confirmed]")
    saving = lambda: page.click("dialog form:not(.inline) button.primary")  # noqa: E731
    step("save an answer", (saving, ".toast"))


def main(count: int, folder: Path) -> None:
    if not (folder / "manifest.json").exists():
        folder.mkdir(exist_ok=True)
        write_city(count, folder)
    cases, files = (len(taiqu.open_results(folder).cases), len(list(folder.rglob("*.parquet"))))
    print(f"{count:,} areas, {cases:,} cases, {files:,} files")
    command = [sys.executable, "-m", "taiqu", "desk", "--out", folder, "--no-browser"]
    with psutil.Popen(command, stdout=subprocess.PIPE, text=True) as server:
        try:
            link = next(line.strip() for line in server.stdout if line.startswith("http"))
            print(f"start: {sum(server.cpu_times()[:2]):.2f} s of CPU")
            with sync_playwright() as playwright:
                chromium = shutil.which("chromium")
                browser = playwright.chromium.launch(executable_path=chromium, args=QUIET)
                page = browser.new_page(viewport={"width": 1366, "height": 768})
                page.set_default_timeout(120_000)
                measure(folder, server, link, page)
            print(f"server's memory: {server.memory_info().rss / 1e6:.0f} MB")
        finally:
            server.kill()


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as work:
        main(int(sys.argv[1]) if sys.argv[1:] else 50_000, Path([*sys.argv[2:], work][0]))
