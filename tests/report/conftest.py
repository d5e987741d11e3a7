import polars as pl
import pytest
from chromium import browser  # noqa: F401
from report_support import daily_totals, forecasts, meters, redrawn, stored, studies, supply_days

import taiqu
from taiqu.simulate import Scenario, simulate

ODD_IDS = ["</script><script>window.ran=1</script>", "=1+1", "../a&b?c#d %"]


@pytest.fixture(scope="session")
def demo(tmp_path_factory):
    results = taiqu.demo(out=tmp_path_factory.mktemp("demo"), areas=5, lang="en", workers=1)
    assert not results.failed, results.manifest["failures"]
    return results


@pytest.fixture(scope="session")
def handmade(tmp_path_factory):
    """Five areas in two offices, with a real balance and every other table written by hand."""
    balance = taiqu.loss(*daily_totals(), as_of="2025-03-10", lang="en", workers=1)
    kept = ("areas", "loss", "loss_monthly", "loss_offices", "monthly_report")
    tables = {name: balance.read(name) for name in kept} | {"supply_daily": supply_days()}
    folder = tmp_path_factory.mktemp("handmade")
    results = stored(folder, balance.manifest, tables | forecasts() | studies() | meters())
    redrawn(results, folder)
    return results


@pytest.fixture(scope="session")
def odd(tmp_path_factory):
    """A fleet whose ids are markup and formulas, with detail for its two worst areas only."""
    scenario = Scenario(
        areas=3, meters=5, days=21, months=3, step_minutes=60, faults=("head_ratio",)
    )
    tables = simulate(scenario).tables
    ids = tables["areas"]["area"]
    renamed = {
        "area": pl.col("area").replace(ids, ODD_IDS),
        "meter": "<b>" + pl.col("meter"),
        "name": pl.lit("<img src=x onerror=window.ran=1>"),
    }
    inputs = [
        rows.with_columns(new.alias(name) for name, new in renamed.items() if name in rows.columns)
        for rows in tables.values()
    ]
    out, report = tmp_path_factory.mktemp("odd"), {"detailed_areas": 2}
    results = taiqu.run(*inputs, out=out, format="csv", lang="en", workers=1, report=report)
    assert not results.failed, results.manifest["failures"]
    return results


@pytest.fixture(scope="module")
def tab(browser):  # noqa: F811
    """One tab for all tests, since most of a test's time would go on loading Plotly."""
    tab, faults = browser.new_page(), []
    tab.set_default_timeout(60_000)
    tab.on("console", lambda message: message.type == "error" and faults.append(message.text))
    tab.on("pageerror", lambda error: faults.append(error))
    tab.on("request", lambda sent: sent.is_navigation_request() or faults.append(sent.url))
    tab.on("framenavigated", lambda to: to.url.startswith("file:") or faults.append(to.url))
    return tab, faults


@pytest.fixture
def page(tab):
    """Fails its test on any console error, and on any request but for the page."""
    page, faults = tab
    faults.clear()
    page.set_viewport_size({"width": 1366, "height": 768})
    yield page
    assert page.evaluate("window.ran") is None
    assert faults == []
