"""The page in a real Chromium. The `page` fixture watches for errors and requests."""

import polars as pl
from playwright.sync_api import expect

import taiqu
from taiqu.reporting import page_name

expect.set_options(timeout=60_000)


def drawn(page, title):
    expect(page.locator("h1")).to_contain_text(title)
    expect(page.locator("main")).to_have_attribute("aria-busy", "false")


def column(page, number):
    return page.locator(f"tbody td:nth-child({number})")


def test_the_first_screen_gives_the_stored_figures(page, demo):
    page.goto((demo.folder / "report.html").as_uri())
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
    page.goto((demo.folder / "report.html").as_uri() + "#areas")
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
    page.goto((demo.folder / "report.html").as_uri() + "#worklist")
    page.locator("tbody tr").nth(finding["rank"] - 1).locator("a[href*=finding]").click()
    drawn(page, finding["area"])
    card = page.locator(".finding.followed")
    expect(card).to_be_in_viewport()
    expect(card).to_contain_text(finding["evidence"])
    expect(card.locator(".legend")).to_contain_text(f"Meter {finding['meter']}")
    expect(page.locator(".plot:not(.js-plotly-plot)")).to_have_count(0)
    curves = page.locator(".card", has_text="Repaired curves")
    menu = curves.locator("select").last
    menu.select_option(next(o for o in menu.locator("option").all_inner_texts() if "Voltage" in o))
    expect(curves.locator(".ytitle")).to_have_text("V")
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
