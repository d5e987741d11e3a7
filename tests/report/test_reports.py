"""What the page, the workbook and the notebook hold, without a browser."""

import base64
import csv
import json
import re
from datetime import date, datetime, timedelta

import numpy as np
import openpyxl
import polars as pl
import pytest
from report_support import daily_totals, parts, redrawn, sheet, stored
from support import long_table

import taiqu
from taiqu.core.messages import InputError, Message
from taiqu.core.settings import validated
from taiqu.engine.results.opened import StoredResults
from taiqu.reporting import Report, page_name
from taiqu.reporting.data.tables import gapless
from taiqu.reporting.notebook import plot
from taiqu.reporting.workbook import xlsx
from taiqu.reporting.workbook.sheets import write_workbook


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
    files = sorted((tmp_path / "report-loss.xlsx").iterdir())
    assert [len(pl.read_excel(file)) for file in files] == [5, 3]


def test_a_night_leaves_a_long_table_to_the_report_command(totals, tmp_path):
    settings = validated(totals.manifest["settings"] | {"report": {"workbook_rows": 5}})
    write_workbook(Report(totals, settings).lists, path := tmp_path / "a.xlsx", long_tables=False)
    assert list(tmp_path.iterdir()) == [path]
    assert "taiqu report DIR writes the whole table" in sheet(path, "About").item(0, 0)


def test_gaps_get_empty_rows_and_repeats_are_dropped():
    months = [date(2025, 4, 1), date(2025, 1, 1), date(2025, 1, 1), date(2025, 2, 1)]
    rows = gapless(pl.DataFrame({"month": months, "kwh": [4, 1, 9, 2]}), "month", "1mo")
    assert rows.rows() == [(date(2025, n, 1), kwh) for n, kwh in enumerate([1, 2, None, 4], 1)]


def test_a_load_that_stopped_early_still_shows_its_last_week(totals, tmp_path):
    hours = pl.datetime_range(datetime(2024, 12, 1), datetime(2025, 1, 4, 23), "1h", eager=True)
    load = pl.DataFrame({"area": ["A", "B"]}).join(hours.to_frame("time"), how="cross")
    load = load.with_columns(kw=1.0, estimated=False, step_minutes=60)
    load = load.remove((pl.col("area") == "B") & (pl.col("time") >= datetime(2024, 12, 20)))
    results = stored(tmp_path, totals.manifest, {"load": load})
    curves = [plot(results, "forecast", area, None, "en").data[0] for area in "AB"]
    assert [(one.x0[:10], len(one.y)) for one in curves] == [
        ("2024-12-29", 168),
        ("2024-12-13", 168),
    ]


def test_voltage_is_drawn_from_measured_values_by_the_hour(totals, tmp_path):
    times = [datetime(2025, 1, 4, hour, minute) for hour in (0, 2) for minute in (0, 30)]
    sources = ["measured"] * 7 + ["estimated"]
    repaired = pl.DataFrame({"area": "A", "meter": ["h"] * 4 + ["c"] * 4, "time": times * 2})
    repaired = repaired.with_columns(
        volts=pl.Series([230.0, 232, 228, 229, 220, 221, 215, 100]), volts_source=pl.Series(sources)
    )
    meters = pl.DataFrame({"area": "A", "meter": ["h", "c"], "role": ["head", "customer"]})
    results = stored(tmp_path, totals.manifest, {"repaired": repaired, "meters": meters})
    spread, head = plot(results, "voltage", "A", None, "en").data
    assert (list(spread.base), spread.y) == ([220, None, 215], (12, None, 14))
    assert head.y == (231, None, 228.5)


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
    names = "loss balance evidence forecast repaired map voltage imbalance supply supply_daily"
    for name in (*names.split(), "outlook", "read_success"):
        assert demo.plot(name, area).data, name


def test_the_worklist_sheet_is_ready_for_the_field(demo, tmp_path):
    found = redrawn(demo, tmp_path, lang="zh")
    listed, book = demo.read("worklist"), openpyxl.load_workbook(tmp_path / "report.xlsx")
    assert {"日线损", "月线损", "重过载预警", "负荷预测曲线", "线损预测"} < set(book.sheetnames)
    assert all(page.freeze_panes == "A2" for page in book)
    headings = [cell.value for cell in book["核查清单"][1]]
    assert headings[1] == "工单编号"
    assert headings[-4:] == ["核查结果", "处理日期", "核查人", "备注"]
    (menu,) = book["核查清单"].data_validations.dataValidation
    assert menu.formula1 == '"属实,未发现异常,其他原因"'
    assert book["核查清单"].cell(2, len(headings) - 3).coordinate in menu.sqref
    rows = sheet(tmp_path / "report.xlsx", book.sheetnames[0])
    assert rows["台区编号"].to_list() == listed["area"].to_list()
    assert rows["影响电量 (kWh/日)"].to_list() == pytest.approx(listed["kwh_per_day"].to_list())
    assert rows["核查要点"].null_count() == 0
    evidence = [Message.from_record(record).text("zh") for record in listed["evidence_record"]]
    assert rows["判断依据"].to_list() == evidence != listed["evidence"].to_list()
    assert evidence in [column["values"] for column in found["table/worklist"]["columns"]]


@pytest.mark.parametrize("lang", ["zh", "en"])
def test_the_filled_worklist_is_read_back_as_answers_and_nothing_else(handmade, tmp_path, lang):
    write_workbook(Report(handmade, validated({"lang": lang})).lists, path := tmp_path / "a.xlsx")
    book = openpyxl.load_workbook(path)
    page = book.worksheets[0]
    outcome = page.data_validations.dataValidation[0].formula1.strip('"').split(",")[1]
    for cell, value in zip(page[3][-4:], (outcome, date(2025, 3, 9), "甲班", "=1"), strict=True):
        cell.value, cell.data_type = value, "d" if isinstance(value, date) else "s"
    book.save(path)
    results = taiqu.loss(path, *daily_totals(), as_of="2025-03-10", lang="en", workers=1)
    answers = results.read("answers").select("case", "outcome", "fixed_on", "by", "note")
    assert answers.rows() == [("TQ-2", "not_found", date(2025, 3, 9), "甲班", "=1")]
    read = results.read("inputs").filter(file="a.xlsx", status="read")
    assert read["tables"].to_list() == ["answers"]


def test_a_file_that_was_set_aside_is_announced_and_listed(tmp_path):
    (broken := tmp_path / "broken.xlsx").write_bytes(b"PK\x03\x04 no workbook")
    readings = long_table(["a", "b"], 60, kw=np.ones((2, 48))).rename({"meter": "area"})
    results = taiqu.check(broken, readings, lang="en", workers=1)
    report = Report(results, validated(results.manifest["settings"]))
    assert "could not be used: 1" in report.part("view/today")["blocks"][0]["title"]
    files = {column["name"]: column["values"] for column in report.part("table/inputs")["columns"]}
    assert (files["file"][0], files["status"]) == ("broken.xlsx", ["Passed over", "Read"])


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
    tables = {
        name: odd.read(name).clear() if number % 3 == third else odd.read(name)
        for number, name in enumerate(sorted(odd))
        if number % 3 != third or fate == "empty"
    }
    found = redrawn(stored(tmp_path, odd.manifest, tables), tmp_path)
    assert len(found["table/areas"]["columns"][0]["values"]) == 3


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


def test_a_small_area_that_is_normal_past_the_limit_says_why():
    daily = pl.DataFrame(
        {"area": ["A", "B"], "supply_kwh": [2.0, 500.0], "sales_kwh": [1.7, 490.0]}
    )
    results = taiqu.loss(daily.with_columns(date=date(2025, 1, 1)), lang="en", workers=1)
    rows = Report(results, validated(results.manifest["settings"])).lists["areas"].sort("area")
    assert (rows["loss_rate"][0], rows["loss_class"][0]) == (pytest.approx(0.15), "normal")
    assert [bool(reason and "small area" in reason) for reason in rows["reason"]] == [True, False]


def test_a_failed_area_is_announced_with_its_cause(totals, tmp_path):
    failures = {"A": {"step": "loss", "cause": Message("fleet.fault", error="no luck").record()}}
    found = redrawn(
        StoredResults(totals.folder, totals.manifest | {"failures": failures}), tmp_path
    )
    assert "failed: 1" in found["view/today"]["blocks"][0]["title"]
    assert found["area/A"]["blocks"][0]["title"].endswith("no luck")
    assert found["area/B"]["blocks"][0]["kind"] == "tiles"


def test_all_offices_is_the_sum_of_the_offices(handmade):
    chart = Report(handmade, validated(handmade.manifest["settings"])).part("view/forecasts")
    variants = dict(chart["blocks"][0]["variants"])
    assert list(variants) == ["All offices", "东所", "西所"]
    (total,) = variants["All offices"]["data"]
    assert (total["y"][0], total["y"][12], total["y"][18]) == (15, -24.4, 47.4)


def test_a_reverse_warning_gives_the_stored_feed_in_peak(handmade, tmp_path):
    peaks = handmade.read("forecast_peaks").with_columns(
        reverse_peak_kw=pl.Series([36.0, None]), reverse_peak_time=datetime(2025, 3, 11, 13)
    )
    results = stored(tmp_path, handmade.manifest, {"forecast_peaks": peaks})
    warnings = Report(results, validated({})).lists["warnings"].filter(area="E1")
    assert warnings.select("warning", "peak_kw", pl.col("peak_time").dt.hour()).rows() == [
        ("reverse_overload", -36, 13)
    ]


def test_a_part_or_estimated_month_is_marked(handmade):
    figures = {
        b.get("title"): b for b in parts(handmade.folder / "report.html")["area/E1"]["blocks"]
    }
    bars = figures["Monthly supply"]["variants"][0][1]["data"]
    assert {bar["name"]: bar["y"] for bar in bars} == {
        "Partly estimated": [2800],
        "Part of the month": [300, 1000],
    }
    _, marks = figures["Monthly loss rate"]["variants"][0][1]["data"]
    assert (marks["name"], marks["x0"], len(marks["y"])) == ("Part of the month", "2025-01-01", 2)
    month = parts(handmade.folder / "report.html")["view/month"]["blocks"]
    assert month[0]["tiles"][0]["label"] == "Loss rate · 2025-02"
    assert month[1]["variants"][0][1]["data"][1]["name"] == "Part of the month"


def test_an_offices_files_hold_nothing_of_another(handmade, tmp_path):
    redrawn(handmade, tmp_path, offices=["西所"])
    page = json.dumps(parts(tmp_path / "report-office-西所.html"), ensure_ascii=False)
    book = openpyxl.load_workbook(tmp_path / "report-office-西所.xlsx")
    cells = str([row for one in book for row in one.values])
    for text in (page, cells):
        assert "W1" in text
        assert "用户31号" in text
        assert not re.findall(r"\bE[123]\b|东所|用户1号|9000100|rbf|Areas: 5", text)
    assert sheet(tmp_path / "report-office-西所.xlsx", "Areas")["Class"].to_list() == ["Late"] * 2
    with pytest.raises(InputError, match=r"no office 北所\. They have: 东所, 西所"):
        redrawn(handmade, tmp_path, offices=["北所"])


def test_names_and_addresses_are_only_in_the_worklist(handmade):
    holding = [
        name
        for name, part in parts(handmade.folder / "report.html").items()
        if re.search("用户1号|青石巷", json.dumps(part, ensure_ascii=False))
    ]
    book = openpyxl.load_workbook(handmade.folder / "report.xlsx")
    holding += [one.title for one in book if re.search("用户1号|青石巷", str(list(one.values)))]
    assert holding == ["table/worklist", "Worklist"]


def test_a_sheet_has_the_same_columns_whatever_the_results_hold(handmade, totals, odd, tmp_path):
    redrawn(totals, tmp_path)
    books = [
        openpyxl.load_workbook(f / "report.xlsx") for f in (tmp_path, handmade.folder, odd.folder)
    ]
    headings = [{one.title: next(one.values) for one in book} for book in books]
    assert {"Worklist", "Areas", "Daily loss", "Monthly loss"} < set(headings[0])
    for title, columns in headings[2].items():
        assert all(other.get(title, columns) == columns for other in headings), title


def test_empty_homes_are_listed_apart_from_data_problems(handmade):
    found = parts(handmade.folder / "report.html")
    kinds = {column["name"]: column["values"] for column in found["table/problems"]["columns"]}
    assert kinds["code"] == ["Gaps"]
    assert len(found["table/vacancies"]["area_numbers"]) == 1
    assert "Vacancy" not in json.dumps([found["view/data"], found["area/E1"]])


def test_a_served_report_gives_what_the_file_holds_and_refuses_the_rest(handmade):
    report = Report(handmade, validated(handmade.manifest["settings"]))
    for name, part in parts(handmade.folder / "report.html").items():
        if name not in ("brief", "meters") and "area_numbers" not in part:
            assert json.loads(json.dumps(report.part(name))) == part, name
    assert report.part("find/７７１３１")["columns"][0]["values"] == ["9000131"]
    for name in ("", "view/x", "view/today/北所", "table/x", "area/X", "days/E1/x", "curves/E1//x"):
        with pytest.raises(KeyError):
            report.part(name)


def test_a_list_that_is_cut_short_says_so_and_is_served_whole_by_office(handmade, monkeypatch):
    monkeypatch.setattr("taiqu.reporting.report.LISTED_ROWS", 40)
    report = Report(handmade, validated(handmade.manifest["settings"]))
    assert report.part("table/worklist")["note"].startswith("The first 40 of 60 rows")
    west = report.part("table/worklist/西所")
    assert (west["columns"][0]["values"], west["note"]) == (list(range(31, 61)), "")


def test_newer_cases_show_in_the_worklist(handmade):
    report = Report(handmade, validated(handmade.manifest["settings"]))
    before = [column["name"] for column in report.part("table/worklist")["columns"]]
    cases = pl.DataFrame({"case": ["TQ-2"], "state": "answered", "assigned_to": "甲班"})
    after = {
        c["name"]: c["values"] for c in report.with_cases(cases).part("table/worklist")["columns"]
    }
    assert "state" not in before
    assert (after["state"][:2], after["assigned_to"][1]) == ([None, "Answered"], "甲班")


def test_a_list_is_written_with_the_pages_filters(handmade, tmp_path):
    report, path = (
        Report(handmade, validated(handmade.manifest["settings"])),
        tmp_path / "list.xlsx",
    )
    report.write_list(
        "table/worklist", {"cause": "Meter reads low", "search": "９０００１０"}, path
    )
    assert sheet(path, "List")["No."].to_list() == list(range(3, 11))
    report.write_list("table/last_months", {"month": "2025-02", "office": "西所"}, path)
    assert sheet(path, "List")["Area"].to_list() == ["W1", "W2"]


def test_the_runs_limits_language_and_summary_outlast_another_verb(tmp_path):
    kw = 5 + np.sin(np.arange(24 * 10) / 24 * 2 * np.pi)
    readings = long_table(["A"], 60, kw=kw, amps=kw * 4).rename({"meter": "area"})
    inputs = (readings, pl.DataFrame({"area": ["A"], "capacity_kva": 10.0}))
    taiqu.run(*inputs, out=tmp_path, lang="zh", workers=1, loss={"overload_share": 0.9})
    before = parts(tmp_path / "report.html")
    taiqu.relate(*inputs, out=tmp_path, workers=1)
    taiqu.report(tmp_path)
    after = parts(tmp_path / "report.html")
    assert list(after["contents"]["tabs"]) == [*before["contents"]["tabs"], "studies"]
    assert after["area/A"]["blocks"][:-1] == before["area/A"]["blocks"]
    assert after["view/today"] == before["view/today"]
    assert "已跳过" in str(after["view/today"])
    assert set(before["view/data"]["blocks"][-1]["lines"]) < set(
        after["view/data"]["blocks"][-1]["lines"]
    )
