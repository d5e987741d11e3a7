"""The page's figures as Plotly objects."""

from collections.abc import Callable, Mapping
from functools import partial
from typing import Any, TypeVar

from plotly import graph_objects

from taiqu.core.messages import InputError, Language, Message
from taiqu.core.settings import validated
from taiqu.engine.results.opened import StoredResults
from taiqu.reporting.data.area import AreaData, read_areas
from taiqu.reporting.data.lists import FleetLists
from taiqu.reporting.data.tables import ResultTables
from taiqu.reporting.data.totals import Totals
from taiqu.reporting.figures import charts, energy, fleet, meters, studies
from taiqu.reporting.figures.charts import Chart
from taiqu.reporting.figures.evidence import evidences

Subject = TypeVar("Subject")
Figures = Mapping[str, Callable[[Subject], Chart | None]]
TITLE_HEIGHT = 90


def _area_figures(choice: str | None) -> Figures[AreaData]:
    return {
        "loss": energy.loss_trend,
        "balance": energy.supply_and_sales,
        "evidence": evidences,
        "forecast": energy.forecast,
        "repaired": partial(_repaired, choice),
        "map": meters.state_map,
        "voltage": meters.voltage,
        "imbalance": meters.imbalance,
        "supply": energy.monthly_supply,
        "supply_daily": energy.daily_supply,
        "outlook": energy.outlook,
        "read_success": energy.read_success,
        "relations": energy.relations,
    }


def _repaired(choice: str | None, area: AreaData) -> Chart | None:
    """The leading meters' curves, and those of the meter that `choice` names."""
    drawn = meters.leading_curves(area)
    meter = choice and (choice.rpartition(" · ")[0] or choice)
    if meter and area.curves and meter in area.curves.meters:
        chart = meters.curve_chart(area.curves.of_meter(meter), area.words)
        drawn = {meter: chart} if chart else drawn
    variants = {
        f"{meter} · {channel}": spec
        for meter, chart in drawn.items()
        for channel, spec in chart.variants.items()
    }
    return Chart(area.words("repaired_curves"), variants) if variants else None


def _fleet_figures(stored: ResultTables) -> Figures[Totals]:
    words = stored.words
    return {
        "loss": fleet.loss_trend,
        "loss_monthly": fleet.monthly_loss,
        "classes": fleet.classes,
        "forecast": fleet.total_forecast,
        "backtest": lambda totals: studies.backtest_cases(totals["backtest"], words),
        "relations": lambda totals: studies.relations(totals["relations"], words),
        "read_success": fleet.read_success,
    }


def plot(
    results: StoredResults,
    name: str | None,
    area: str | None,
    choice: str | None,
    lang: Language | None,
) -> Any:
    settings = results.manifest["settings"] | ({"lang": lang} if lang else {})
    stored = ResultTables(results, validated(settings, stored=True))
    fleet_figures = _fleet_figures(stored)
    area_figures = _area_figures(choice)
    if area is None and len(stored.directory) == 1 and name in area_figures:
        area = stored.directory["area"][0]
    if area is not None:
        stored.require([area])
        figure = _pick(area_figures, next(read_areas(stored, [area])), name)
    elif name in area_figures and name not in fleet_figures:
        raise InputError(Message("report.needs_area", name=name))
    else:
        figure = _pick(fleet_figures, Totals(FleetLists(stored)), name)
    label = _label(figure, choice)
    spec = figure.variants[label]
    traces = [meters.with_cells(trace) for trace in spec["data"]]
    drawn = graph_objects.Figure(traces, spec["layout"] | {"template": charts.TEMPLATE})
    title = charts.plain(" · ".join(filter(None, (area, figure.title, label))))
    return drawn.update_layout(
        title={"text": title, "y": 0.97, "yanchor": "top"},
        height=spec["layout"]["height"] + TITLE_HEIGHT,
        margin={"t": 70},
    )


def _label(figure: Chart, choice: str | None) -> str:
    """The entry of the menu that is `choice`, or else the first that has it as one of its parts."""
    if choice in figure.variants:
        return str(choice)
    for label in figure.variants:
        if choice is None or f" · {choice} · " in f" · {label} · ":
            return label
    raise InputError(Message("report.no_figure", name=choice, known=", ".join(figure.variants)))


def _pick(figures: Figures[Subject], subject: Subject, name: str | None) -> Chart:
    """The named figure, or the first that these results allow."""
    for key, draw in figures.items():
        if name in (key, None) and (figure := draw(subject)):
            return figure
    known = ", ".join(key for key, draw in figures.items() if draw(subject))
    raise InputError(Message("report.no_figure", name=name or "", known=known or "–"))
