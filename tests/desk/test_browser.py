"""The desk in a real browser, as its user meets it."""

from datetime import date

import openpyxl
import pytest
from playwright.sync_api import expect

import taiqu
from taiqu import casework
from taiqu.reporting.words import Wording

expect.set_options(timeout=120_000)
MARKUP = "<img src=x onerror=window.ran=1>"
UNCLEAR = {
    "a_weather.csv": "time,temp_c\n01/02/2026 00:00,5\n02/03/2026 00:00,6\n",
    "b_no_unit.csv": f"meter,time,power\n{MARKUP},2026-03-01 00:00,1.5\n",
}


@pytest.fixture
def context(browser):
    """Fails its test on any script error, on any outside request, and if users' markup runs."""
    context, faults = browser.new_context(viewport={"width": 1366, "height": 768}), []
    context.set_default_timeout(120_000)
    context.on("weberror", lambda raised: faults.append(raised.error))
    own = ("http://127.0.0.1:", "blob:http://127.0.0.1:")
    context.on("request", lambda sent: sent.url.startswith(own) or faults.append(sent.url))
    yield context
    assert not any(tab.evaluate("window.ran") for tab in context.pages)
    context.close()
    assert faults == []


def tab_of(context, desk):
    tab = context.new_page()
    tab.goto(desk.link)
    assert "key" not in tab.url
    return tab


def press(tab, label):
    tab.get_by_role("button", name=label, exact=True).first.click()


def downloaded(tab, table):
    with tab.expect_download() as started:
        press(table, "Excel")
    with started.value.path().open("rb") as file:
        return list(openpyxl.load_workbook(file).active.values)


def worklist(tab):
    tab.click("nav a[href='#worklist']")
    return tab.locator("main:has(button.small) tbody tr").first


def test_from_an_empty_start_to_the_same_state_after_a_restart(
    context, open_desk, exports, tmp_path
):
    desk, out = open_desk(), tmp_path / "out"
    tab = tab_of(context, desk)
    for name, text in UNCLEAR.items():
        (tmp_path / name).write_text(text)
    with tab.expect_file_chooser() as chooser:
        press(tab, "Add files")
    chooser.value.set_files([*exports.iterdir(), *tmp_path.glob("*.csv")])
    expect(tab.locator(".changes")).to_contain_text("New files (5)")

    press(tab, "Run")
    expect(tab.locator(".question .sample")).to_contain_text(["01/02/2026", MARKUP])
    tab.get_by_label("day first").check()
    tab.locator(".question input").last.check()  # Leave this file out.
    press(tab, "Save the answers and run")
    tab.wait_for_selector("#running")
    tab.close()
    assert desk.wait()["state"] == "done"
    assert "dmy" in (out / "settings.toml").read_text()

    tab, other = tab_of(context, desk), tab_of(context, desk)
    expect(worklist(other)).to_contain_text("Open")
    worklist(tab).get_by_role("button").click()
    tab.get_by_label("Assigned to").fill("Crew 1")
    press(tab, "Assign")
    expect(worklist(tab)).to_contain_text("Crew 1")
    worklist(tab).get_by_role("button").click()
    tab.get_by_label("Confirmed").check()
    tab.get_by_label("Note").fill(MARKUP)
    press(tab, "Save the answer")
    for each in (tab, other):
        expect(each.locator("tbody tr").first).to_contain_text("Answered")
    before = tab.locator("main").inner_text()

    desk = open_desk()
    expect(other.locator(".strip")).to_contain_text("The desk has stopped")
    tab.goto(desk.link)
    worklist(tab).wait_for()
    assert tab.locator("main").inner_text() == before
    worklist(tab).get_by_role("button").click()
    expect(tab.locator("dialog li")).to_contain_text(f"Confirmed · Crew 1 · {MARKUP}")
    press(tab, "Close")
    tab.click("nav a[href='#start']")
    expect(tab.locator("main")).to_contain_text("No new files")
    expect(tab.locator("main tr", has_text="b_no_unit.csv").first).to_be_visible()


def test_a_day_at_the_desk(context, results, desk, exports):
    tab = tab_of(context, desk)
    tab.click("nav a[href='#start']")
    press(tab, "Choose a folder")
    tab.locator("dialog input").fill(str(exports.parent))
    tab.locator("dialog input").blur()
    press(tab, exports.name)
    expect(tab.locator("dialog")).to_contain_text("Table files directly in this folder: 3")
    press(tab, "Use this folder")
    expect(tab.locator("main")).to_contain_text("No new files")

    tab.click("nav a[href='#settings']")
    tab.get_by_label("High loss").fill("7")
    press(tab, "Save")
    expect(tab.locator(".strip")).to_contain_text("The thresholds have changed")

    row = worklist(tab)
    listed = downloaded(tab, tab.locator("main"))
    cases = casework.read_cases(results)
    assert set(cases["case"]) < {cell for line in listed for cell in line}
    row.get_by_role("button").click()
    tab.click("dialog a")
    expect(tab.locator("body.sheets main")).to_contain_text(MARKUP)

    area, day = cases["area"][0], date(2026, 3, 10)
    tab.goto(f"{desk.base_url}/#area?area={area}&date={day}")
    headings, *lines = downloaded(tab, tab.locator(".card.table", has_text=f"· {day}"))
    meters = taiqu.open_results(results).meter_days.filter(area=area, date=day)
    meter, kwh = (headings.index(Wording("en").heading(name)) for name in ("meter", "import_kwh"))
    expected = dict(meters.select("meter", "import_kwh").rows())
    assert {line[meter]: line[kwh] for line in lines} == pytest.approx(expected, abs=0.06)

    press(tab, "中文")
    tab.on("dialog", lambda asked: asked.accept())
    press(tab, "退出")
    expect(tab.locator("body")).to_contain_text("工作台已退出")
    assert 'lang = "zh"' in (results / "settings.toml").read_text()
