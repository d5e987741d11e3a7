"""The page's figures as Plotly objects."""

from collections.abc import Callable, Mapping
from typing import Any, TypeVar

from plotly import graph_objects

from taiqu.core.messages import InputError, Language, Message
from taiqu.core.settings import validated
from taiqu.engine.results.opened import Results
from taiqu.reporting import area_figures, charts, fleet_figures, meter_figures, study_figures
from taiqu.reporting.charts import Figure
from taiqu.reporting.details import Detail, details_of
from taiqu.reporting.evidence import evidences
from taiqu.reporting.listings import Listings
from taiqu.reporting.scopes import Scope, fleet_scope
from taiqu.reporting.stored import Stored

Subject = TypeVar("Subject")
TITLE_HEIGHT = 90

AREA_FIGURES: Mapping[str, Callable[[Detail], Figure | None]] = {
    "loss": area_figures.loss_trend,
    "balance": area_figures.supply_and_sales,
    "evidence": evidences,
    "forecast": area_figures.forecast,
    "repaired": meter_figures.repaired_curves,
    "map": meter_figures.state_map,
    "voltage": meter_figures.voltage,
    "imbalance": meter_figures.imbalance,
    "supply": area_figures.monthly_supply,
    "supply_daily": area_figures.daily_supply,
    "outlook": area_figures.outlook,
    "read_success": area_figures.read_success,
    "relations": area_figures.relations,
}


def _fleet_figures(stored: Stored) -> Mapping[str, Callable[[Scope], Figure | None]]:
    words = stored.words
    return {
        "loss": fleet_figures.loss_trend,
        "loss_monthly": fleet_figures.monthly_loss,
        "classes": fleet_figures.classes,
        "forecast": fleet_figures.total_forecast,
        "backtest": lambda _: study_figures.backtest_cases(stored.read("backtest"), words),
        "relations": lambda _: study_figures.relations(stored.read("relations"), words),
        "read_success": fleet_figures.read_success,
    }


def plot(
    results: Results, name: str | None, area: str | None, choice: str | None, lang: Language | None
) -> Any:
    settings = results.manifest["settings"] | ({"lang": lang} if lang else {})
    stored = Stored(results, validated(settings, stored=True))
    fleet = _fleet_figures(stored)
    if area is None and len(stored.directory) == 1 and name in AREA_FIGURES:
        area = stored.directory["area"][0]
    if area is not None:
        stored.require([area])
        figure = _pick(AREA_FIGURES, next(details_of(stored, [area])), name)
    elif name in AREA_FIGURES and name not in fleet:
        raise InputError(Message("report.needs_area", name=name))
    else:
        figure = _pick(fleet, fleet_scope(Listings(stored)), name)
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
    figures: Mapping[str, Callable[[Subject], Figure | None]], subject: Subject, name: str | None
) -> Figure:
    """The named figure, or the first that these results allow."""
    for key, draw in figures.items():
        if name in (key, None) and (figure := draw(subject)):
            return figure
    known = ", ".join(key for key, draw in figures.items() if draw(subject))
    raise InputError(Message("report.no_figure", name=name or "", known=known or "–"))
