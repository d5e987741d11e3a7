import polars as pl
import pytest
from chromium import browser  # noqa: F401

import taiqu
from taiqu.simulate import Scenario, simulate

ODD_IDS = ["</script><script>window.ran=1</script>", "=1+1", "../a&b?c#d %"]


@pytest.fixture(scope="session")
def demo(tmp_path_factory):
    results = taiqu.demo(out=tmp_path_factory.mktemp("demo"), areas=5, lang="en", workers=1)
    assert not results.failed, results.manifest["failures"]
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


@pytest.fixture
def page(browser):  # noqa: F811
    """A tab that fails its test on any console error, and on any request but for the page."""
    tab, faults = browser.new_page(viewport={"width": 1366, "height": 768}), []
    tab.set_default_timeout(120_000)
    tab.on("console", lambda message: message.type == "error" and faults.append(message.text))
    tab.on("pageerror", faults.append)
    tab.on("request", lambda sent: sent.is_navigation_request() or faults.append(sent.url))
    tab.on("framenavigated", lambda to: to.url.startswith("file:") or faults.append(to.url))
    yield tab
    assert tab.evaluate("window.ran") is None
    tab.close()
    assert faults == []
