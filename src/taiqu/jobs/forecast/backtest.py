"""Each method on the user's own last weeks, from what was known at each of several origins.

Load is summed again from the meters at each origin: a fill for an unread customer draws on later
days, so the stored load would leak them.
"""

from collections import defaultdict
from collections.abc import Sequence
from datetime import timedelta

import numpy as np
import polars as pl

from taiqu.core.area import Area
from taiqu.core.arrays import Floats
from taiqu.core.calendar import Span
from taiqu.core.messages import InputError, Message
from taiqu.core.settings import Settings, method_name
from taiqu.evaluate import metrics
from taiqu.evaluate.backtest import Fold, run_backtest
from taiqu.jobs.forecast.history import HistoryBuilder, LoadForecast, LoadHistory
from taiqu.jobs.forecast.methods import METHODS, bounded_forecast
from taiqu.jobs.forecast.peaks import day_figures
from taiqu.stats.association import grey_grades
from taiqu.stats.hours import hourly

ALWAYS = ("auto", "last-week", "diff-rbf", "rbf")
COMPANIONS = {"diff-rbf": ("bp", "lstm"), "blend": ("chronos",)}
LEAST_HISTORY_DAYS = 7
UNITS = dict.fromkeys(("mae", "rmse", "error_least", "error_most"), "kW")


def backtest(
    areas: Sequence[Area], known: Span, settings: Settings
) -> tuple[pl.DataFrame, Message]:
    def histories(areas: Sequence[Area], span: Span) -> list[LoadHistory]:
        if not areas:
            return []
        builder = HistoryBuilder(span, settings.days, areas[0].days.calendar, areas[0].timezone)
        return [history for area in areas if (history := builder.from_area(area))]

    whole = {history.area: history for history in histories(areas, known)}
    chosen = least_alike(whole, settings.forecast.backtest_areas)
    areas = [area for area in areas if area.id in chosen]
    origins = [
        [h for h in histories(areas, span) if h.per_day == whole[h.area].per_day]
        for span in _origins(known, settings)
    ]
    if not (tests := [history for origin in origins for history in origin]):
        raise InputError(Message("forecast.too_short", days=LEAST_HISTORY_DAYS + settings.days))
    truths = [whole[test.area].kw[test.wanted_days] for test in tests]

    asked = method_name(choice := settings.method_for("forecast"))
    choices = [*ALWAYS, choice, *COMPANIONS.get(asked, ())]
    fold = Fold(origins[0], {"": tests})  # As in nightly runs, one fit serves the later days.
    scores: metrics.Scores = {}
    for (name, _), trial in run_backtest(
        METHODS, choices, [fold], bounded_forecast, settings
    ).items():
        seconds = (trial.fit_seconds + trial.predict_seconds) / len(tests)
        for ahead in range(settings.days):
            figures = _scores(truths, trial.results, ahead, settings)
            scores[name, f"day_{ahead + 1}"] = figures | {"seconds": seconds}
    ours, rule = (scores[name, "day_1"]["mae"] for name in (asked, "last-week"))
    about = {"method": asked, "areas": len(areas), "origins": len(origins)}
    note = Message("forecast.tested", ours=ours, rule=rule, **about)
    return metrics.backtest_table("forecast", scores, UNITS), note


def _origins(known: Span, settings: Settings) -> list[Span]:
    """The days known at each origin, the earliest first. They fall on different weekdays."""
    spare = min(len(known) - settings.days - LEAST_HISTORY_DAYS, settings.refit_days - 1)
    count = settings.forecast.backtest_origins
    apart = min(max(spare // max(count - 1, 1), 1), 5)
    backs = range(0, spare + 1, apart)[:count]
    return [Span(known.first, known.last - timedelta(settings.days + b)) for b in reversed(backs)]


def least_alike(histories: dict[str, LoadHistory], count: int) -> list[str]:
    """The paper's cross-check: each next area has the lowest grey grade to those already chosen."""
    ids = list(histories)
    if len(ids) <= count:
        return ids
    loads = np.array([hourly(history.kw).ravel() for history in histories.values()])
    chosen, likeness = [0], np.zeros(len(ids))
    while len(chosen) < count:
        likeness = np.maximum(likeness, np.nan_to_num(grey_grades(loads[chosen[-1]], loads), nan=1))
        likeness[chosen] = np.inf
        chosen.append(int(likeness.argmin()))
    return [ids[row] for row in chosen]


def _scores(
    truths: Sequence[Floats], forecasts: Sequence[LoadForecast], ahead: int, settings: Settings
) -> dict[str, float]:
    """Of one day ahead. Each area's day counts alike, if half of it was read."""
    figures, errors = defaultdict(list), [np.array([np.nan])]
    for days, forecast in zip(truths, forecasts, strict=True):
        truth, (low, kw, high) = days[ahead], forecast.kw[:, ahead]
        if (read := ~np.isnan(truth)).mean() < 0.5:
            continue
        errors.append((kw - truth)[read])
        peak_error_kw = day_figures(forecast, ahead, 0, settings)["peak_kw"] - truth[read].max()
        for name, value in {
            "mae": metrics.mae(truth, kw),
            "rmse": metrics.rmse(truth, kw) ** 2,
            "accuracy": 1 - metrics.known_mean(metrics.relative_errors(truth, kw) ** 2) ** 0.5,
            "peak_error": abs(peak_error_kw) / (np.abs(truth[read]).max() or np.nan),
            "covered": metrics.coverage(truth, low, high),
        }.items():
            figures[name].append(value)
    names = ("mae", "rmse", "accuracy", "peak_error", "covered")
    scores = {name: metrics.known_mean(np.array(figures[name], float)) for name in names}
    return scores | {
        "rmse": scores["rmse"] ** 0.5,
        "error_least": np.fmin.reduce(np.concatenate(errors)),
        "error_most": np.fmax.reduce(np.concatenate(errors)),
        "count": len(errors) - 1,
    }
