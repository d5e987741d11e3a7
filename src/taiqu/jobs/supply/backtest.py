"""Each method on the user's own last months, from what was known before each of them."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import TypeAlias

import numpy as np
import polars as pl

from taiqu.core.arrays import Floats
from taiqu.core.messages import InputError, Message
from taiqu.core.settings import Settings, method_name
from taiqu.evaluate.backtest import Fold, run_backtest
from taiqu.evaluate.metrics import Scores, backtest_table, bias, coverage, known_mean, mape
from taiqu.jobs.supply.history import SupplyHistory, SupplyMethod
from taiqu.jobs.supply.methods import METHODS
from taiqu.jobs.supply.reconcile import months_ahead, reconcile_days

ALWAYS = ("auto", "last-year")
COMPANIONS = {"gan-resnet": ("even-resnet", "resnet", "cnn")}
NETWORKS = ("gan-resnet", *COMPANIONS["gan-resnet"])
SPLIT_EVERY_MONTHS = 3
Test: TypeAlias = tuple[SupplyHistory, Floats]  # What a method is given, and the true kWh.


def backtest(sample: list[SupplyHistory], settings: Settings) -> tuple[pl.DataFrame, list[Message]]:
    asked = method_name(choice := settings.method_for("supply"))
    choices = [*ALWAYS, choice, *COMPANIONS.get(asked, ())]
    count = settings.supply.backtest_network_areas if asked in NETWORKS else None
    sample = sorted(sample, key=lambda history: -len(history.seen_months))[:count]

    ahead = run_backtest(METHODS, choices, list(_month_folds(sample, settings)), _month, settings)
    scores: Scores = {key: _month_scores(*np.array(t.results).T) for key, t in ahead.items()}
    splits = run_backtest(METHODS, choices, list(_split_folds(sample)), _split, settings)
    for key, trial in splits.items():
        days, months, counts = np.array(trial.results).T
        errors = {"mape": known_mean(days), "unscaled_month_mape": known_mean(months)}
        scores[key] = errors | {"count": counts.sum()}
    if not scores:
        raise InputError(Message("supply.too_short"))
    notes = [
        Message(
            f"supply.scored_{pattern}",
            method=asked,
            ours=figures["mape"],
            rule=scores["last-year", pattern]["mape"],
            count=int(figures["count"]),
        )
        for (name, pattern), figures in scores.items()
        if name == asked
    ]
    return backtest_table("supply", scores, {}), notes


def _month_folds(sample: Sequence[SupplyHistory], settings: Settings) -> Iterator[Fold[Test]]:
    """For each of the last months, one without its weather and, if there is any, one with it."""
    for back in range(1, settings.supply.backtest_months + 1):
        given = [
            (past, history.totals_kwh[history.timeline.origin - back])
            for history in sample
            if not (past := history.earlier(back)).is_stale(settings.supply.stale_months)
        ]
        patterns = {
            "weather_unknown": [(_without_coming_weather(past), kwh) for past, kwh in given]
        }
        if any(np.isfinite(past.temp_c[past.timeline.window.stop :]).any() for past, _ in given):
            patterns["weather_given"] = given
        for pattern, tests in patterns.items():
            known = [(past, kwh) for past, kwh in tests if not np.isnan(kwh)]
            if known:
                yield Fold([past for past, _ in tests], {pattern: known})


def _without_coming_weather(history: SupplyHistory) -> SupplyHistory:
    later = history.timeline.month >= history.timeline.origin
    temp_c, rain_mm = (np.where(later, np.nan, v) for v in (history.temp_c, history.rain_mm))
    return replace(history, temp_c=temp_c, rain_mm=rain_mm)


def _month(method: SupplyMethod, test: Test) -> Floats:
    """The truth, the forecast, its P10 and its P90."""
    history, true_kwh = test
    return np.r_[true_kwh, months_ahead(history, method.predict(history))[:, 0]]


def _month_scores(truth: Floats, middle: Floats, low: Floats, high: Floats) -> dict[str, float]:
    error = mape(truth, middle)
    return {
        "mape": error,
        "accuracy": 1 - error,
        "bias": bias(truth, middle),
        "covered": coverage(truth, low, high),
        "count": len(truth),
    }


def _split_folds(sample: Sequence[SupplyHistory]) -> Iterator[Fold[Test]]:
    """Every third fully known month is given as a total alone. The truth is NaN on other days."""
    tests = []
    for history in sample:
        timeline, months = history.timeline, np.zeros(len(history.month_kwh), bool)
        whole = np.flatnonzero(history.unknown_days[: timeline.origin] == 0)
        months[whole[::SPLIT_EVERY_MONTHS]] = True
        if (hidden := months[timeline.month]).any():
            given = replace(
                history,
                day_kwh=np.where(hidden, np.nan, history.day_kwh),
                month_kwh=np.where(months, history.known_kwh, history.month_kwh),
            )
            tests.append((given, np.where(hidden, history.day_kwh, np.nan)))
    if tests:
        yield Fold([given for given, _ in tests], {"split": tests})


def _split(method: SupplyMethod, test: Test) -> tuple[float, float, int]:
    """The error of the split days and of their months before scaling, and the count of days."""
    history, true_kwh = test
    estimate_kwh, sums = method.predict(history).day_kwh, history.timeline.monthly_sum
    days = mape(true_kwh, reconcile_days(history, estimate_kwh).day_kwh)
    return days, mape(sums(true_kwh), sums(estimate_kwh)), int(np.isfinite(true_kwh).sum())
