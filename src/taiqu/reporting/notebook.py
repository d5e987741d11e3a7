"""The page's figures as Plotly objects."""

from collections.abc import Callable, Mapping
from typing import Any, TypeVar

from plotly import graph_objects

from taiqu.core.messages import InputError, Language, Message
from taiqu.core.settings import validated
from taiqu.engine.results.opened import Results
from taiqu.reporting.data.area import AreaData, read_areas
from taiqu.reporting.data.lists import FleetLists
from taiqu.reporting.data.tables import ResultTables
from taiqu.reporting.data.totals import Totals, fleet_totals
from taiqu.reporting.figures import charts, energy, fleet, meters, studies
from taiqu.reporting.figures.charts import Chart
from taiqu.reporting.figures.evidence import evidences

Subject = TypeVar("Subject")
TITLE_HEIGHT = 90

AREA_FIGURES: Mapping[str, Callable[[AreaData], Chart | None]] = {
    "loss": energy.loss_trend,
    "balance": energy.supply_and_sales,
    "evidence": evidences,
    "forecast": energy.forecast,
    "repaired": meters.repaired_curves,
    "map": meters.state_map,
    "voltage": meters.voltage,
    "imbalance": meters.imbalance,
    "supply": energy.monthly_supply,
    "supply_daily": energy.daily_supply,
    "outlook": energy.outlook,
    "read_success": energy.read_success,
    "relations": energy.relations,
}


def _fleet_figures(stored: ResultTables) -> Mapping[str, Callable[[Totals], Chart | None]]:
    words = stored.words
    return {
        "loss": fleet.loss_trend,
        "loss_monthly": fleet.monthly_loss,
        "classes": fleet.classes,
        "forecast": fleet.total_forecast,
        "backtest": lambda _: studies.backtest_cases(stored.read("backtest"), words),
        "relations": lambda _: studies.relations(stored.read("relations"), words),
        "read_success": fleet.read_success,
    }


def plot(
    results: Results, name: str | None, area: str | None, choice: str | None, lang: Language | None
) -> Any:
    settings = results.manifest["settings"] | ({"lang": lang} if lang else {})
    stored = ResultTables(results, validated(settings, stored=True))
    fleet_figures = _fleet_figures(stored)
    if area is None and len(stored.directory) == 1 and name in AREA_FIGURES:
        area = stored.directory["area"][0]
    if area is not None:
        stored.require([area])
        figure = _pick(AREA_FIGURES, next(read_areas(stored, [area])), name)
    elif name in AREA_FIGURES and name not in fleet_figures:
        raise InputError(Message("report.needs_area", name=name))
    else:
        figure = _pick(fleet_figures, fleet_totals(FleetLists(stored)), name)
    label = next(iter(figure.variants)) if choice is None else choice
    if label not in figure.variants:
        raise InputError(Message("report.no_figure", name=label, known=", ".join(figure.variants)))
    spec = figure.variants[label]
    drawn = graph_objects.Figure(spec["data"], spec["layout"] | {"template": charts.TEMPLATE})
    title = charts.plain(" · ".join(filter(None, (area, figure.title, label))))
    return drawn.update_layout(
        title={"text": title, "y": 0.97, "yanchor": "top"},
        height=spec["layout"]["height"] + TITLE_HEIGHT,
        margin={"t": 70},
    )


def _pick(
    figures: Mapping[str, Callable[[Subject], Chart | None]], subject: Subject, name: str | None
) -> Chart:
    """The named figure, or the first that these results allow."""
    for key, draw in figures.items():
        if name in (key, None) and (figure := draw(subject)):
            return figure
    known = ", ".join(key for key, draw in figures.items() if draw(subject))
    raise InputError(Message("report.no_figure", name=name or "", known=known or "–"))
