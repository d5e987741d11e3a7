"""Each method on the user's own last months, from what was known before each of them."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import replace
from datetime import date

import numpy as np

from taiqu.core.arrays import Floats, Mask
from taiqu.core.messages import InputError, Message
from taiqu.core.progress import track
from taiqu.core.settings import Settings
from taiqu.core.step import Batch, Context, Outcome
from taiqu.evaluate.metrics import backtest_table, bias, coverage, known_mean, mape
from taiqu.jobs.supply.history import History, histories
from taiqu.jobs.supply.methods import method_named
from taiqu.jobs.supply.settle import months_ahead, settle_days

ALWAYS = ("auto", "last-year")
COMPANIONS = {"gan-resnet": ("even-resnet", "resnet", "cnn")}
SPLIT_EVERY_MONTHS = 3
Scores = dict[tuple[str, str], dict[str, float]]


def study(batch: Batch, context: Context) -> Outcome:
    settings, asked = context.settings, context.settings.method_for("supply")
    names = list(dict.fromkeys([*ALWAYS, asked, *COMPANIONS.get(asked, ())]))
    count = None if asked in ALWAYS else settings.supply.backtest_network_areas
    whole = sorted(
        histories(batch, context, context.last_month, 1), key=lambda one: -len(one.seen_months)
    )[:count]
    areas = {history.area for history in whole}

    found: dict[tuple[str, str], list[Floats]] = defaultdict(list)
    targets = np.datetime64(context.last_month, "M") - np.arange(settings.supply.backtest_months)
    for target in track(targets, Message("supply.testing"), len(targets)):
        truth = {h.area: h.totals_kwh[h.timeline.months == target][0] for h in whole}
        before: date = (target - 1).astype("M8[D]").item()
        known = [_at_origin(h) for h in histories(batch, context, before, 1) if h.area in areas]
        known = [h for h in known if not h.is_stale(settings.supply.stale_months)]
        for pattern, cases in _weather_patterns(known):
            for name in names:
                method = method_named(name)
                model = method.fit(cases)
                for case in cases:
                    if not np.isnan(truth[case.area]):
                        ahead_kwh = months_ahead(case, method.forecast(case, model, settings))
                        found[name, pattern].append(np.r_[truth[case.area], ahead_kwh[:, 0]])
    scores = {key: _month_scores(*np.array(rows).T) for key, rows in found.items()}
    scores |= _split_scores(whole, names, settings)
    if not scores:
        raise InputError(Message("supply.too_short"))
    notes = [
        Message(
            f"supply.tested_{pattern}",
            ours=one["mape"],
            rule=scores["last-year", pattern]["mape"],
            count=int(one["count"]),
        )
        for (name, pattern), one in scores.items()
        if name == "auto"
    ]
    return Outcome({"backtest": backtest_table("supply", scores)}, notes)


def _at_origin(history: History) -> History:
    """Without later days, nor the last month's filled ones: filling draws on the next month."""
    month, origin = history.timeline.month, history.timeline.origin
    hidden = (month >= origin) | (history.estimated & (month == origin - 1))
    return replace(history, day_kwh=np.where(hidden, np.nan, history.day_kwh))


def _weather_patterns(cases: list[History]) -> Iterator[tuple[str, list[History]]]:
    def blinded(history: History) -> History:
        later = history.timeline.month >= history.timeline.origin
        temp_c, rain_mm = (np.where(later, np.nan, v) for v in (history.temp_c, history.rain_mm))
        return replace(history, temp_c=temp_c, rain_mm=rain_mm)

    yield "weather_unknown", [blinded(case) for case in cases]
    if any(np.isfinite(case.temp_c[case.timeline.window.stop :]).any() for case in cases):
        yield "weather_given", cases


def _month_scores(truth: Floats, middle: Floats, low: Floats, high: Floats) -> dict[str, float]:
    error = mape(truth, middle)
    return {
        "mape": error,
        "accuracy": 1 - error,
        "bias": bias(truth, middle),
        "covered": coverage(truth, low, high),
        "count": len(truth),
    }


def _split_scores(whole: Sequence[History], names: Sequence[str], settings: Settings) -> Scores:
    """Every third fully known month is given as a total alone, and its days are compared."""
    cases: list[tuple[History, Floats, Mask]] = []
    for history in whole:
        timeline, months = history.timeline, np.zeros(len(history.month_kwh), bool)
        months[
            np.flatnonzero(history.unknown_days[: timeline.origin] == 0)[::SPLIT_EVERY_MONTHS]
        ] = True
        if months.any():
            hidden = months[timeline.month]
            case = replace(
                history,
                day_kwh=np.where(hidden, np.nan, history.day_kwh),
                month_kwh=np.where(months, history.known_kwh, history.month_kwh),
            )
            cases.append((case, history.day_kwh, hidden))
    scores: Scores = {}
    for name in names if cases else ():
        method = method_named(name)
        model, figures = method.fit([case for case, _, _ in cases]), defaultdict(list)
        for case, truth_kwh, hidden in cases:
            estimate, edges = method.forecast(case, model, settings), case.timeline.edges
            split_kwh = settle_days(case, estimate.day_kwh).day_kwh
            sums = [
                case.timeline.monthly_sum(v)[hidden[edges[:-1]]]
                for v in (truth_kwh, estimate.day_kwh)
            ]
            figures["mape"].append(mape(truth_kwh[hidden], split_kwh[hidden]))
            figures["unscaled_month_mape"].append(mape(*sums))
        means = {metric: known_mean(np.array(values)) for metric, values in figures.items()}
        scores[name, "split"] = means | {"count": sum(int(hidden.sum()) for *_, hidden in cases)}
    return scores
