"""What the page, the workbook and the notebook hold, without a browser."""

import base64
import csv
import json
import re
import zlib
from datetime import date, datetime, timedelta

import numpy as np
import openpyxl
import polars as pl
import pytest
from support import long_table

import taiqu
from taiqu.core.messages import InputError, Message
from taiqu.core.settings import validated
from taiqu.engine.execution.workers import Workers
from taiqu.engine.results.opened import Results
from taiqu.reporting import page_name, write_reports
from taiqu.reporting.notebook import AREA_FIGURES
from taiqu.reporting.workbook import xlsx


def parts(path):
    found = re.findall(r'application/json" id="[\w-]+">(.*?)</script>', path.read_text("utf-8"))
    packed = json.loads(found[0])["packed"] | json.loads(found[1])
    return {name: json.loads(zlib.decompress(base64.b64decode(p))) for name, p in packed.items()}


def redrawn(results, folder, **options):
    settings = validated(results.manifest["settings"] | options)
    write_reports(results, settings, folder, Workers(settings))
    return parts(folder / "report.html")


def sheet(path, name):
    return pl.read_excel(path, sheet_name=name, infer_schema_length=None)


@pytest.fixture(scope="module")
def totals():
    """Two areas of one office over four days. A loses 5 of 100 kWh a day, and B 60 of 300."""
    days = [date(2025, 1, 1) + timedelta(n) for n in range(4)]
    daily = pl.DataFrame(
        [(a, day, kwh, sold) for a, kwh, sold in (("A", 100, 95), ("B", 300, 240)) for day in days],
        ["area", "date", "supply_kwh", "sales_kwh"],
        orient="row",
    )
    return taiqu.loss(daily, pl.DataFrame({"area": ["A", "B"], "office": "O"}), lang="en")


def test_the_fleets_rate_is_total_loss_over_total_supply(totals):
    assert totals.plot("loss").data[0].y == (65 / 400,) * 4
    assert totals.plot("loss", "B").data[0].y == (0.2,) * 4
    counts = {trace.name: trace.y[-1] for trace in totals.plot("classes", lang="zh").data}
    assert counts == {"高损": 1, "负损": 0, "不可算": 0}


def test_a_figure_or_area_that_is_not_there_is_refused_with_what_is(totals):
    with pytest.raises(InputError, match=r"no figure voltage.*loss, balance"):
        totals.plot("voltage", "A")
    with pytest.raises(InputError, match="Add area=ID"):
        totals.plot("balance")
    with pytest.raises(InputError, match="has no area C"):
        taiqu.report(totals.folder, area="C")


def test_a_long_sheet_is_split_and_a_shortened_history_says_so(totals, tmp_path, monkeypatch):
    monkeypatch.setattr(xlsx, "SHEET_ROWS", 5)
    path = tmp_path / "report.xlsx"
    redrawn(totals, tmp_path)
    found = [sheet(path, name)["Loss (kWh)"].to_list() for name in ("Daily loss", "Daily loss (2)")]
    assert found == [[5, 5, 5, 5, 60], [60, 60, 60]]
    redrawn(totals, tmp_path, report={"workbook_rows": 5})
    assert sheet(path, "Daily loss")["Date"].dt.day().to_list() == [3, 4, 3, 4]
    assert "Daily loss starts at 2025-01-03" in sheet(path, "About").item(0, 0)
    parts = sorted((tmp_path / "report-loss.xlsx").iterdir())
    assert [len(pl.read_excel(part)) for part in parts] == [5, 3]


def test_the_worst_areas_get_the_detail_and_all_are_listed(totals, tmp_path):
    found = redrawn(totals, tmp_path, report={"detailed_areas": 1})
    assert [name for name in found if name.startswith("area/")] == ["area/B"]
    assert found["table/areas"]["columns"][0]["values"] == ["B", "A"]


def test_the_map_and_the_curve_mark_exactly_the_estimates():
    kw = np.tile(1.0 + np.arange(24), (2, 14))
    kw[1, 30:32] = np.nan
    results = taiqu.repair(long_table(["m1", "m2"], 60, kw=kw), method="linear", lang="en")
    cells = results.plot("map").data[0]
    states = np.frombuffer(base64.b64decode(cells.z["bdata"]), np.int8).reshape(2, -1)
    expected = np.ones((2, 14 * 96), np.int8)
    expected[0, 30 * 4 : 32 * 4] = 2
    assert cells.y == ("m2", "m1")
    np.testing.assert_array_equal(states, expected)
    measured, _, estimated = results.plot("repaired", choice="m2 · Active power").data
    assert measured.y[29:33] == (6, None, None, 9)
    assert (estimated.x0, estimated.y) == (str(datetime(2025, 1, 7, 6)), (7, 8))


def test_every_figure_of_an_area_is_valid_plotly(demo):
    area = demo.read("worklist")["area"][0]
    for name in AREA_FIGURES.keys() - {"relations"}:
        assert demo.plot(name, area).data, name


def test_the_worklist_sheet_is_ready_for_the_field(demo, tmp_path):
    found = redrawn(demo, tmp_path, lang="zh")
    stored, book = demo.read("worklist"), openpyxl.load_workbook(tmp_path / "report.xlsx")
    assert {"日线损", "月线损", "重过载预警", "负荷预测曲线", "线损预测"} < set(book.sheetnames)
    assert all(page.freeze_panes == "A2" for page in book)
    rows = sheet(tmp_path / "report.xlsx", book.sheetnames[0])
    assert rows["台区编号"].to_list() == stored["area"].to_list()
    assert rows["影响电量 (kWh/日)"].to_list() == pytest.approx(stored["kwh_per_day"].to_list())
    assert rows["核查要点"].null_count() == 0
    evidence = [Message.from_record(record).text("zh") for record in stored["evidence_record"]]
    assert rows["判断依据"].to_list() == evidence != stored["evidence"].to_list()
    assert evidence in [column["values"] for column in found["table/worklist"]["columns"]]


def test_ids_stay_text_in_the_workbook_and_in_csv(odd):
    ids = set(odd.read("areas")["area"])
    cells = openpyxl.load_workbook(odd.folder / "report.xlsx")["Areas"]["A"][1:]
    assert {(cell.value, cell.data_type) for cell in cells} == {(area, "s") for area in ids}
    with (odd.folder / "loss.csv").open(encoding="utf-8-sig", newline="") as file:
        assert {row["area"] for row in csv.DictReader(file)} == ids - {"=1+1"} | {"\t=1+1"}


def test_each_id_has_its_own_safe_file_name():
    ids = ["0012", "a/b", "a_b", "A_B", "a\\b", "..", "台区一", "x" * 300, "x" * 301, "con:"]
    names = [page_name(area) for area in ids]
    assert names[0] == "report-0012.html"
    assert len({name.lower() for name in names}) == len(ids)
    assert all(re.fullmatch(r"report-[\w-]{1,60}\.html", name) for name in names)


@pytest.mark.parametrize("fate", ["absent", "empty"])
@pytest.mark.parametrize("third", range(3))
def test_any_table_may_be_absent_or_empty(odd, tmp_path, fate, third):
    files = {}
    for number, name in enumerate(sorted(odd)):
        rows = odd.read(name)
        if number % 3 != third or fate == "empty":
            (rows.clear() if number % 3 == third else rows).write_parquet(
                tmp_path / f"{name}.parquet"
            )
            files[f"{name}.parquet"] = odd.manifest["files"][f"{name}.parquet"]
    found = redrawn(Results(tmp_path, odd.manifest | {"files": files}), tmp_path)
    assert len(found["table/areas"]["columns"][0]["values"]) == 3


def test_studies_are_drawn_from_their_folders():
    rng = np.random.default_rng(0)
    kw = 5 + np.sin(np.arange(24 * 30) / 24 * 2 * np.pi) + rng.normal(0, 0.1, 24 * 30)
    readings = long_table(["m"], 60, kw=kw, amps=kw * 4, volts=rng.normal(230, 1, len(kw)))
    readings = readings.rename({"meter": "area"})
    out = taiqu.backtest(readings, job="forecast", lang="en").folder
    taiqu.relate(readings, out=out, lang="en")
    results = taiqu.report(out)
    blocks = {b["title"]: b for b in parts(out / "report.html")["view/studies"]["blocks"]}
    bars = blocks["Mean absolute error (kW)"]["variants"][0][1]["data"][0]
    scores = results.read("backtest").filter(metric="mae")
    assert bars["x"] == scores["value"].to_list()
    drivers = dict(blocks["What drives load and voltage"]["variants"])[
        "Active power: its own channels"
    ]
    assert drivers["data"][0]["y"][0] == "Current"
    assert len(results.plot("backtest").data) == len(scores)


def test_monthly_totals_alone_give_the_months_figures():
    months = [date(2024, month, 1) for month in range(1, 13)]
    monthly = pl.DataFrame({"month": months, "supply_kwh": 1000.0, "sales_kwh": 880.0})
    results = taiqu.run(monthly.join(pl.DataFrame({"area": ["A", "B"]}), how="cross"), lang="en")
    assert not results.failed
    tiles = parts(results.folder / "report.html")["view/today"]["blocks"][0]["tiles"]
    found = {tile["label"]: tile["value"] for tile in tiles}
    assert (found["Loss rate · 2024-12"], found["High loss"]) == ("12.00%", "2")


def test_times_are_drawn_on_the_local_clock():
    kw = np.arange(24.0 * 3)[None] % 24 + 1
    readings = long_table(["m"], 60, start=datetime(2025, 7, 1), kw=kw)
    results = taiqu.repair(readings, timezone="Asia/Shanghai", method="linear", lang="en")
    curve = results.plot("repaired").data[0]
    assert (curve.x0, curve.y[:2]) == ("2025-07-01 00:00:00", (1, 2))


def test_a_failed_area_is_announced_with_its_cause(totals, tmp_path):
    failures = {"A": {"step": "loss", "cause": Message("fleet.fault", error="no luck").record()}}
    found = redrawn(Results(totals.folder, totals.manifest | {"failures": failures}), tmp_path)
    assert "failed: 1" in found["view/today"]["blocks"][0]["title"]
    assert found["area/A"]["blocks"][0]["title"].endswith("no luck")
    assert found["area/B"]["blocks"][0]["kind"] == "tiles"
