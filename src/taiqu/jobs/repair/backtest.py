"""Scores the methods on the user's own data, by hiding readings and filling them again."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import polars as pl

from taiqu.core.area import Area
from taiqu.core.arrays import Floats, Mask
from taiqu.core.messages import InputError, Message
from taiqu.core.settings import Settings
from taiqu.core.tables import QUANTITIES, quantity_of
from taiqu.evaluate import masks, metrics
from taiqu.evaluate.backtest import Fold, run_backtest
from taiqu.jobs.repair.gaps import repair_area, training_panels
from taiqu.jobs.repair.methods import METHODS
from taiqu.jobs.repair.panel import RepairMethod
from taiqu.quality.detectors import copied_days

PATTERNS = (
    *(f"random{n}" for n in (10, 20, 30, 40, 50)),
    *(f"days{n}" for n in range(1, 8)),
    "real",
)
TESTED_SHARE = 0.25  # The last days, as in the RU-Net paper. Models learn from the days before.
FEWEST_TESTED_DAYS = 7
METER_SHARE = 1 / 8  # So many meters lose whole days.
MOST_CELLS = 1_000_000
CLOSE = 0.01  # The IMVMDMC paper's accuracy: the share of voltages within this of the truth.
UNITS = {"kw": "kW", "kvar": "kvar", "volts": "V", "amps": "A"}


def _first_tested_day(days: int) -> int:
    return days - min(max(round(TESTED_SHARE * days), FEWEST_TESTED_DAYS), days // 2)


def _hidden(area: Area, pattern: str, rng: np.random.Generator) -> list[Mask]:
    """For each of the area's curves. A meter loses all its channels at once."""
    days, meters = len(area.days), np.unique(np.concatenate([c.rows for c in area.curves]))
    first = _first_tested_day(days)
    if pattern == "real":
        turn = (days - first - 0.5) / max(days - 1, 1)
        hidden = [
            masks.shifted(np.isnan(c.values) & area.expected(c), c.grid, turn) for c in area.curves
        ]
    else:
        fine = area.grid(int(np.gcd.reduce([c.grid.step_minutes for c in area.curves])))
        if pattern.startswith("random"):
            drawn = masks.at_random(rng, len(meters), fine, int(pattern[6:]) / 100)
        else:
            drawn = masks.whole_days(rng, len(meters), fine, int(pattern[4:]), METER_SHARE, first)
        hidden = [
            drawn[np.searchsorted(meters, c.rows), :: c.grid.step_minutes // fine.step_minutes]
            for c in area.curves
        ]
    return [
        mask & (c.grid.day >= first) & ~np.isnan(c.values)
        for mask, c in zip(hidden, area.curves, strict=True)
    ]


def _without(area: Area, hidden: Sequence[Mask]) -> Area:
    pairs = zip(area.curves, hidden, strict=True)
    return replace(
        area, curves=tuple(replace(c, values=np.where(h, np.nan, c.values)) for c, h in pairs)
    )


def _before_test(area: Area) -> Area:
    """The area as if its readings ended where the tested days begin."""
    first = _first_tested_day(len(area.days))
    grid = area.curves[0].grid
    cut = _without(area, [c.grid.day >= first for c in area.curves])
    return replace(cut, last_time=grid.times[grid.edges[first] - 1])


def _choices(settings: Settings) -> tuple[list[Any], list[Message]]:
    """The methods to score, and a line for each that is not installed."""
    listed, asked = settings.repair.backtest_methods, settings.method_for("repair")
    if asked != "auto":
        return [*(listed or ["auto"]), asked], []
    choices, notes = [], []
    for name in listed or METHODS.paths:
        try:
            METHODS.create(settings, name)
            choices.append(name)
        except InputError as error:
            if listed:
                raise
            notes.append(Message("repair.not_scored", method=name, reason=error.message))
    return choices, notes


def _bounded(areas: Sequence[Area]) -> Iterator[Area]:
    cells = 0
    for area in areas:
        if area.curves and cells < MOST_CELLS:
            cells += sum(curves.values.size for curves in area.curves)
            yield area


def _leading(areas: Iterable[Area]) -> str:
    """The quantity whose metrics carry no suffix: power, if there is any."""
    present = {quantity_of(curves.channel) for area in areas for curves in area.curves}
    return next(quantity for quantity in QUANTITIES if quantity in present)


def _refilled(method: RepairMethod, test: tuple[Area, list[Mask]]) -> list[tuple[str, Floats]]:
    """For each channel, its quantity and the hidden cells' truth, estimate, P10 and P90."""
    area, hidden = test
    repaired, results = repair_area(_without(area, hidden), method, area.days.span), []
    for curves, mask, fill in zip(area.curves, hidden, repaired, strict=True):
        columns = np.array([curves.values.take(fill.cells), fill.value, fill.p10, fill.p90])
        results.append((quantity_of(curves.channel), columns[:, mask.take(fill.cells)]))
    return results


def _scores(results: Iterable[list[tuple[str, Floats]]], leading: str) -> dict[str, float]:
    by_quantity: dict[str, list[Floats]] = defaultdict(list)
    for quantity, columns in (channel for area in results for channel in area):
        by_quantity[quantity].append(columns)
    scores: dict[str, float] = {}
    for quantity, parts in by_quantity.items():
        truth, value, p10, p90 = np.concatenate(parts, axis=1)
        if not len(truth):
            continue
        figures = {
            f.__name__: f(truth, value)
            for f in (metrics.mae, metrics.mape, metrics.rmse, metrics.bias)
        }
        figures["covered"] = metrics.coverage(truth, p10, p90)
        if quantity == "volts":
            figures["accuracy"] = float(np.mean(np.abs(value - truth) <= CLOSE * truth))
        scores |= {metric + _suffix(quantity, leading): x for metric, x in figures.items()}
    return scores


def _suffix(quantity: str, leading: str) -> str:
    return "" if quantity == leading else f"_{quantity}"


def backtest(sample: Sequence[Area], settings: Settings) -> tuple[pl.DataFrame, list[Message]]:
    areas = [
        _without(a, [c.grid.by_interval(copied_days(c)) for c in a.curves])
        for a in _bounded(sample)
    ]
    if not areas or (days := len(areas[0].days)) < 2:
        raise InputError(Message("repair.too_short"))
    tested_days, tests = days - _first_tested_day(days), {}
    for number, pattern in enumerate(PATTERNS):
        rng = np.random.default_rng([settings.seed, number])
        drawn = [(area, _hidden(area, pattern, rng)) for area in areas]
        fits = not pattern.startswith("days") or int(pattern[4:]) <= tested_days
        if fits and any(mask.any() for _, hidden in drawn for mask in hidden):
            tests[pattern] = drawn
    if not tests:
        raise InputError(Message("repair.too_short"))

    fold = Fold(training_panels(map(_before_test, areas), settings), tests)
    (choices, notes), leading = _choices(settings), _leading(areas)
    scores: metrics.Scores = {}
    errors = defaultdict(list)
    for (name, pattern), trial in run_backtest(
        METHODS, choices, [fold], _refilled, settings
    ).items():
        seconds = trial.predict_seconds / len(areas)
        scores[name, "fit"] = {"seconds": trial.fit_seconds}
        scores[name, pattern] = _scores(trial.results, leading) | {"seconds": seconds}
        errors[name].append(scores[name, pattern].get("rmse", np.nan))

    means = {name: metrics.known_mean(np.array(values)) for name, values in errors.items()}
    ranking = ", ".join(
        f"{name} {means[name]:.3g}" for name in sorted(means, key=means.__getitem__)
    )
    about = {"areas": len(areas), "days": tested_days, "quantity": UNITS[leading]}
    units = {
        metric + _suffix(quantity, leading): unit
        for quantity, unit in UNITS.items()
        for metric in ("mae", "rmse")
    }
    notes.append(Message("repair.ranking", ranking=ranking, **about))
    return metrics.backtest_table("repair", scores, units), notes
