"""The page in a real Chromium. The `page` fixture watches for errors and requests."""

import base64
import re

import polars as pl
import pytest
from playwright.sync_api import expect
from report_support import FINDINGS

import taiqu
from taiqu.reporting import page_name

expect.set_options(timeout=30_000)


def drawn(page, title):
    expect(page.locator("h1")).to_contain_text(title)
    expect(page.locator("main")).to_have_attribute("aria-busy", "false")


def column(page, number):
    return page.locator(f"tr:not(.below) td:nth-child({number})")


def opened(page, results, link=""):
    address = (results.folder / "report.html").as_uri()
    if page.url.startswith(address):
        page.evaluate("link => (history.pushState(null, '', link), show())", link or "#today")
    else:
        page.goto(address + link)
    expect(page.locator("main")).to_have_attribute("aria-busy", "false")


def rows(page, name):
    """A list's rows, each as its values by heading."""
    expect(page.locator(f"[data-list={name}]")).to_be_attached()
    return page.locator(f"[data-list={name}] tbody tr:not(.below)").evaluate_all(
        """all => all.map((row) => {
            const under = row.nextSibling?.querySelectorAll(".below span") ?? [];
            const cells = [...row.cells, ...under];
            return Object.fromEntries(cells.map((c) => [c.dataset.heading, c.textContent]));
        })"""
    )


def traces(page, title):
    plot = page.locator(".figure", has=page.get_by_role("heading", name=title)).locator(
        ".js-plotly-plot"
    )
    return plot.evaluate("plot => plot.data")


def tile(page, label):
    return page.locator(".tile", has=page.locator(".label", has_text=re.compile(f"^{label}")))


def printed_pages(page):
    return len(re.findall(rb"/Type /Page\b", page.pdf(prefer_css_page_size=True)))


def test_the_first_screen_gives_the_stored_figures(page, demo):
    opened(page, demo)
    drawn(page, "What needs you today")
    last = demo.read("loss").filter(pl.col("date") == pl.max("date"))
    counted = last.filter(pl.col("loss_class") != "uncomputable")
    rate = counted["loss_kwh"].sum() / counted["supply_kwh"].sum()
    reads = demo.read("read_success").filter(pl.col("date") == pl.max("date"))
    expected = {
        "Loss rate": f"{rate:.2%}",
        "Read success": f"{reads['read'].sum() / reads['due'].sum():.2%}",
        "High loss": str(len(last.filter(loss_class="high"))),
        "Worklist": str(len(demo.read("worklist"))),
    }
    for label, value in expected.items():
        expect(page.locator(".tile", has_text=label).locator("strong")).to_have_text(value)
    for title in ("Worklist", "load warning", "Daily loss rate", "areas by class"):
        expect(page.get_by_role("heading", name=title)).to_be_in_viewport()
    buttons = page.locator(".modebar-btn").evaluate_all("all => all.map(b => b.dataset.title)")
    assert len(set(buttons)) == 2
    assert not [title for title in buttons if "cloud" in title.lower() or "share" in title.lower()]
    for tab in page.locator("nav a").all_inner_texts()[1:]:
        page.locator("nav").get_by_text(tab, exact=True).click()
        drawn(page, tab)


def test_areas_are_filtered_searched_and_sorted(page, demo):
    areas = demo.read("areas")
    opened(page, demo, "#areas")
    expect(column(page, 1)).to_have_count(len(areas))
    page.get_by_role("columnheader", name="Loss rate").click()
    last = demo.read("loss").filter(pl.col("date") == pl.max("date"))
    by_rate = last.sort("loss_rate", descending=True, nulls_last=True)["area"].to_list()
    expect(column(page, 1)).to_have_text(by_rate)
    page.get_by_label("Search").fill(areas["name"][1])
    expect(column(page, 1)).to_have_text([areas["area"][1]])

    page.get_by_label("Search").fill("")
    office = areas["office"][0]
    page.get_by_label("Office", exact=True).select_option(office)
    own = areas.filter(office=office)
    assert 0 < len(own) < len(areas)
    expect(column(page, 3)).to_have_text([office] * len(own))
    page.locator("nav").get_by_text("Today").click()
    drawn(page, office)
    day = last.filter(pl.col("area").is_in(own["area"].to_list()))
    rate = day["loss_kwh"].sum() / day["supply_kwh"].sum()
    expect(page.locator(".tile", has_text="Loss rate")).to_contain_text(f"{rate:.2%}")


def test_a_finding_leads_to_its_evidence(page, demo):
    finding = demo.read("worklist").drop_nulls("meter").row(0, named=True)
    opened(page, demo, "#worklist")
    page.locator("tbody tr:not(.below)").nth(finding["rank"] - 1).locator(
        "a[href*=finding]"
    ).click()
    drawn(page, finding["area"])
    card = page.locator(".finding.followed")
    expect(card).to_be_in_viewport()
    expect(card).to_contain_text(finding["evidence"])
    expect(card.locator(".legend")).to_contain_text(f"Meter {finding['meter']}")
    expect(page.locator(".plot:not(.js-plotly-plot)")).to_have_count(0)
    cells = demo.plot("map", finding["area"]).data[0].z["bdata"]
    lines = traces(page, "Measured, estimated and missing")[0]["z"]
    assert bytes(cell for line in lines for cell in line) == base64.b64decode(cells)
    assert {len(line) for line in lines} == {14 * 96}
    curves = page.locator(".card", has_text="Repaired curves")
    menu = curves.locator("select").last
    menu.select_option(next(o for o in menu.locator("option").all_inner_texts() if "Voltage" in o))
    expect(curves.locator(".ytitle")).to_have_text("V")
    last = demo.read("meters").filter(area=finding["area"])["meter"].max()
    curves.get_by_label("Meter").select_option(last)
    expect(curves.locator(".ytitle")).to_have_text("kW")
    read = demo.read("repaired").filter(meter=last, kw_source="measured").sort("time")["kw"]
    shown = [kw for kw in traces(page, "Repaired curves")[0]["y"] if kw is not None]
    assert shown[-50:] == pytest.approx(read[-50:].to_list(), abs=0.006)
    assert f"meter={last}" in page.url
    page.go_back()
    drawn(page, "Worklist")


def test_users_text_stays_text(page, odd):
    ids = odd.read("areas")["area"].to_list()
    page.goto((odd.folder / "report.html").as_uri() + "#areas")
    expect(column(page, 1)).to_have_count(3)
    worst, _, last = listed = column(page, 1).all_inner_texts()
    assert sorted(listed) == sorted(ids)
    page.get_by_role("link", name=worst).click()
    drawn(page, "<img src=x onerror=window.ran=1>")
    expect(page.locator("h1 small")).to_contain_text(worst)
    expect(
        page.locator(".card", has_text="Measured, estimated").locator("g.ytick").first
    ).to_contain_text("<b>")

    page.go_back()
    page.get_by_role("link", name=last).click()
    drawn(page, last)
    expect(page.locator("code")).to_contain_text(f'--area "{last}"')
    taiqu.report(odd.folder, area=last, lang="zh")
    page.goto((odd.folder / page_name(last)).as_uri())
    drawn(page, last)
    expect(page.get_by_role("heading", name="供电量与售电量")).to_be_visible()
    expect(page.locator(".modebar-btn").first).to_have_attribute("data-title", "恢复原始范围")


def test_a_warning_has_one_peak_that_its_row_and_its_figure_bear_out(page, handmade):
    opened(page, handmade, "#warnings")
    shown = ("Warning", "Time of peak", "Forecast peak (kW)", "Capacity (kVA)", "Full load (kW)")
    assert [
        [row[name] for name in (*shown, "Share of capacity")] for row in rows(page, "warnings")
    ] == [
        ["Overload", "2025-03-11 18:00", "45.0", "31.5", "29.9", "150%"],
        ["Reverse overload", "2025-03-11 12:00", "-34.4", "31.5", "29.9", "115%"],
    ]
    for area, peak in (("W1", "45.0"), ("E1", "-34.4")):
        page.locator("nav").get_by_text("Warnings").click()
        page.get_by_role("link", name=area).click()
        drawn(page, area)
        expect(page).to_have_title(re.compile(f"^{area} "))
        expect(tile(page, "Forecast peak").locator("strong")).to_have_text(peak)
        assert peak in traces(page, "Load and its forecast")[-1]["text"]


def test_late_areas_are_counted_and_each_tile_opens_its_own_rows(page, handmade):
    opened(page, handmade)
    counts = {
        "Normal": "1",
        "High loss": "1",
        "Negative loss": "0",
        "Uncomputable": "1",
        "Late": "2",
    }
    for label, count in counts.items():
        expect(tile(page, label).locator("strong")).to_have_text(count)
    assert [(r["Office"], r["Late areas"]) for r in rows(page, "offices")] == [
        ("东所", "0"),
        ("西所", "2"),
    ]
    tile(page, "Uncomputable").click()
    assert [(r["Area"], r["Reason"][:9]) for r in rows(page, "areas")] == [("E3", "The sales")]

    page.locator("nav").get_by_text("Today").click()
    page.get_by_label("Office", exact=True).select_option("西所")
    drawn(page, "西所")
    expect(tile(page, "High loss").locator("strong")).to_have_text("0")
    expect(tile(page, "Loss rate · 03-10").locator("strong")).to_have_text("–")
    tile(page, "Late").click()
    assert {r["Reason"] for r in rows(page, "areas")} == {"Its last figures are for 2025-03-09."}


def test_a_new_request_replaces_the_old_filter_and_the_link_keeps_the_order(page, handmade):
    opened(page, handmade)
    for _ in range(2):
        tile(page, "High loss").click()
        expect(column(page, 1)).to_have_text(["E1"])
        page.get_by_label("Class").select_option("Late")
        expect(column(page, 1)).to_have_text(["W1", "W2"])
        page.locator("nav").get_by_text("Today").click()
    tile(page, "Negative loss").click()
    expect(page.get_by_label("Class")).to_have_value("Negative loss")
    page.get_by_label("Class").select_option("")
    for _ in range(2):
        page.get_by_role("columnheader", name="Area", exact=True).click()
    page.reload()
    expect(column(page, 1)).to_have_text(["W2", "W1", "E3", "E2", "E1"])


def test_the_header_finds_areas_meters_and_customers(page, handmade):
    opened(page, handmade, "#today?office=东所")
    box = page.locator("header input")
    for text, name, area in (
        ("ｗ２", "areas", "W2"),
        ("９０００１４５", "meters", "W1"),
        ("77103", "meters", "E1"),
        ("用户４２号", "worklist", "W1"),
        ("77103", "meters", "E1"),
    ):
        box.fill(text)
        box.press("Enter")
        drawn(page, text)
        assert [row["Area"] for row in rows(page, name)] == [area]
    page.get_by_role("link", name="9000103").first.click()
    expect(page.locator(".followed tbody td:first-child")).to_have_text(["9000103"])


def test_studies_mark_the_best_method_and_rank_the_outside_drivers(page, handmade):
    opened(page, handmade, "#studies")
    expect(page.locator("h2")).to_have_text(["Back-test: forecast", "Back-test: supply"])
    assert traces(page, "Mean absolute error (kW)")[0]["y"] == ["auto", "★ rbf, the best"]
    assert traces(page, "Share within P10 to P90 (%)")[0]["y"] == ["★ auto, the best", "rbf"]
    assert traces(page, "Accuracy (%)")[0]["y"] == ["★ auto, the best", "last-year"]
    drivers = traces(page, "What drives")[0]
    assert (drivers["y"], drivers["x"]) == (["Temperature", "Wind"], pytest.approx([-0.45, -0.03]))

    page.get_by_label("Office", exact=True).select_option("西所")
    drawn(page, "西所")
    assert traces(page, "What drives")[0]["x"] == [-0.3, -0.02]
    expect(page.locator("main")).not_to_contain_text("rbf")
    page.locator("nav").get_by_text("Data").click()
    expect(page.locator(".lines")).to_contain_text("西所 has 2 areas")
    expect(page.locator(".lines")).not_to_contain_text("Areas: 5")


def test_any_past_day_and_yesterdays_unread_meters_can_be_read(page, handmade):
    opened(page, handmade, "#data")
    (unread,) = rows(page, "unread")
    assert [unread[name] for name in ("Area", "Office", "Meter")] == ["E1", "东所", "9000102"]
    opened(page, handmade, "#area?area=E3")
    assert rows(page, "days")[0]["Reason"].startswith("The sales")

    opened(page, handmade, "#area?area=E1&days.search=01-31")
    (day,) = rows(page, "days")
    assert [day[f"{name} (kWh)"] for name in ("Supply", "Sales", "Loss")] == [
        "100.0",
        "80.0",
        "20.0",
    ]
    page.get_by_role("link", name="2025-01-31").click()
    expect(page.locator(".followed h3")).to_contain_text("2025-01-31")
    assert rows(page, "registers")[0]["Import register, end"] == "3.00"
    page.get_by_label("Day", exact=True).fill("2025-02-10")
    expect(page.locator("[data-list=registers] h3")).to_contain_text("2025-02-10")
    assert rows(page, "registers")[0]["Import register, end"] == "13.00"


def test_paper_has_whole_lists_their_filters_and_a_page_for_each_work_order(page, handmade):
    def on_paper(name):
        page.evaluate("dispatchEvent(new Event('beforeprint'))")
        count = len(rows(page, name))
        page.evaluate("dispatchEvent(new Event('afterprint'))")
        return count

    opened(page, handmade, "#area?area=W1")
    assert (len(rows(page, "registers")), on_paper("registers")) == (7, 30)
    page.locator("nav").get_by_text("Worklist").click()
    assert (len(rows(page, "worklist")), on_paper("worklist")) == (50, FINDINGS)
    page.get_by_label("Finding").select_option("Meter stopped")
    assert on_paper("worklist") == 2
    page.emulate_media(media="print")
    expect(page.get_by_text("Finding: Meter stopped")).to_be_visible()
    page.emulate_media(media="null")

    page.get_by_role("link", name="Print work orders").click()
    drawn(page, "Work orders")
    for text in ("TQ-2", "用户2号", "青石巷2号", "9000101", "41.00", "Confirmed"):
        expect(page.locator(".sheet").last).to_contain_text(text)
    expect(page.locator(".sheet .js-plotly-plot")).to_have_count(2)
    assert printed_pages(page) == 2


def test_a_phone_shows_ids_beside_figures_and_a_swipe_scrolls(page, handmade):
    page.set_viewport_size({"width": 390, "height": 800})
    opened(page, handmade, "#areas")
    for cell in page.locator("tbody tr").first.locator("td:not(:empty)").all():
        box = cell.bounding_box()
        assert box["x"] + box["width"] <= 390
    page.locator("nav").get_by_text("Today").click()
    drawn(page, "What needs you today")
    assert page.evaluate("document.documentElement.scrollWidth") == 390
    plot = page.locator(".js-plotly-plot").first
    plot.scroll_into_view_if_needed()
    box, top = plot.bounding_box(), page.evaluate("scrollY")
    touch = page.context.new_cdp_session(page)
    for kind, rise in (("touchStart", 0), ("touchMove", 40), ("touchMove", 90), ("touchEnd", 0)):
        points = [] if kind == "touchEnd" else [{"x": 200, "y": box["y"] + 120 - rise}]
        touch.send("Input.dispatchTouchEvent", {"type": kind, "touchPoints": points})
    for _ in range(100):  # The page's policy forbids the evaluation that wait_for_function needs.
        if page.evaluate("scrollY") > top:
            break
        page.wait_for_timeout(100)
    assert page.evaluate("scrollY") > top
