"""Each method on the user's own last weeks, from what was known at each of several origins.

Load is summed again from the meters at each origin: a fill for an unread customer draws on later
days, so the stored load would leak them.
"""

import time
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace
from datetime import timedelta

import numpy as np

from taiqu.core.area import Area
from taiqu.core.arrays import Floats
from taiqu.core.calendar import Span
from taiqu.core.messages import InputError, Message
from taiqu.core.progress import track
from taiqu.core.settings import Settings
from taiqu.core.step import Batch, Context, Outcome, Scope, Step
from taiqu.evaluate import metrics
from taiqu.jobs.forecast.auto.hours import hourly
from taiqu.jobs.forecast.history import Forecast, Historian, History
from taiqu.jobs.forecast.methods import forecast_of, method_named
from taiqu.jobs.forecast.peaks import day_figures
from taiqu.jobs.forecast.step import lacks
from taiqu.jobs.load import area_load
from taiqu.stats.association import grey_grades

ALWAYS = ("auto", "last-week", "diff-rbf", "rbf")
COMPANIONS = {"diff-rbf": ("bp", "lstm"), "blend": ("chronos",)}
LEAST_HISTORY_DAYS = 7


def study(batch: Batch, context: Context) -> Outcome:
    settings, asked = context.settings, context.settings.method_for("forecast")
    known = batch.period & Span(batch.period.first, context.as_of)
    whole = {a.id: h for a in batch.areas if (h := history_at(a, Historian(context, known)))}
    chosen = unlike(whole, settings.forecast.backtest_areas)
    areas = [area for area in batch.areas if area.id in chosen]
    rounds = [
        [history for area in areas if (history := history_at(area, historian))]
        for historian in (Historian(context, span) for span in _origins(known, context))
    ]
    rounds = [[h for h in one if h.per_day == whole[h.area].per_day] for one in rounds]
    if not (cases := [history for one in rounds for history in one]):
        raise InputError(Message("forecast.too_short", days=LEAST_HISTORY_DAYS + settings.days))
    truths = [whole[case.area].kw[case.wanted_days] for case in cases]

    scores, names = {}, dict.fromkeys([*ALWAYS, asked, *COMPANIONS.get(asked, ())])
    for name in track(names, Message("forecast.testing"), len(names)):
        method, started = method_named(name), time.process_time()
        model = method.fit(rounds[0], settings)  # As in nightly runs, it is kept for later days.
        found = [forecast_of(case, method, model, settings) for case in cases]
        seconds = (time.process_time() - started) / len(cases)
        for ahead in range(settings.days):
            scores[name, f"day_{ahead + 1}"] = _scores(truths, found, ahead, settings) | {
                "seconds": seconds
            }
    errors = {
        key: scores[name, "day_1"]["mae"] for key, name in (("ours", asked), ("rule", "last-week"))
    }
    note = Message("forecast.tested", method=asked, areas=len(areas), origins=len(rounds), **errors)
    return Outcome({"backtest": metrics.backtest_table("forecast", scores)}, [note])


def _origins(known: Span, context: Context) -> list[Span]:
    """The days known at each origin, the earliest first. They fall on different weekdays."""
    settings = context.settings
    spare = min(len(known) - settings.days - LEAST_HISTORY_DAYS, settings.refit_days - 1)
    count = settings.forecast.backtest_origins
    apart = min(max(spare // max(count - 1, 1), 1), 5)
    backs = range(0, spare + 1, apart)[:count]
    return [Span(known.first, known.last - timedelta(settings.days + b)) for b in reversed(backs)]


def history_at(area: Area, historian: Historian) -> History | None:
    """From the readings of the historian's known days alone."""
    curves = tuple(
        replace(c, values=np.where(c.grid.day < len(historian.known), c.values, np.nan))
        for c in area.curves
        if c.channel.startswith("kw")
    )
    if not (load := area_load(replace(area, curves=curves))):
        return None
    grid, kw, _ = load
    steps_minutes = np.full(len(grid), grid.step_minutes)
    return historian.history(area.id, grid.times, kw, steps_minutes, area.weather)


def unlike(histories: dict[str, History], count: int) -> list[str]:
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
    truths: Sequence[Floats], found: Sequence[Forecast], ahead: int, settings: Settings
) -> dict[str, float]:
    """Of one day ahead. Each area's day counts alike, if half of it was read."""
    figures, errors = defaultdict(list), [np.array([np.nan])]
    for days, forecast in zip(truths, found, strict=True):
        truth, (low, kw, high) = days[ahead], forecast.kw[:, ahead]
        if (read := ~np.isnan(truth)).mean() < 0.5:
            continue
        errors.append((kw - truth)[read])
        peak_miss_kw = day_figures(forecast, ahead, 0, settings)["peak_kw"] - truth[read].max()
        for name, value in {
            "mae": metrics.mae(truth, kw),
            "rmse": metrics.rmse(truth, kw) ** 2,
            "accuracy": 1 - metrics.known_mean(metrics.relative_errors(truth, kw) ** 2) ** 0.5,
            "peak_error": abs(peak_miss_kw) / (np.abs(truth[read]).max() or np.nan),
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


STUDY = Step("forecast_backtest", Scope.RECENT, publishes=("backtest",), lacks=lacks, study=study)
