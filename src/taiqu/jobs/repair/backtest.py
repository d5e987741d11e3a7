"""Scores the methods on the user's own data, by hiding readings and filling them again."""

import time
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from itertools import product

import numpy as np

from taiqu.core.area import Area
from taiqu.core.arrays import Floats, Mask
from taiqu.core.messages import InputError, Message
from taiqu.core.progress import track
from taiqu.core.settings import Settings
from taiqu.core.step import Batch, Context, Model, Outcome
from taiqu.core.tables import QUANTITIES, quantity_of
from taiqu.evaluate import masks, metrics
from taiqu.jobs.repair.engine import practice_panels, repair_area
from taiqu.jobs.repair.methods import METHODS, method_named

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


def _first_tested_day(days: int) -> int:
    return days - min(max(round(TESTED_SHARE * days), FEWEST_TESTED_DAYS), days // 2)


def _hidden(area: Area, pattern: str, rng: np.random.Generator) -> list[Mask]:
    """For each of the area's curves. A meter loses all its channels at once."""
    days, meters = len(area.days), np.unique(np.concatenate([c.rows for c in area.curves]))
    first = _first_tested_day(days)
    if pattern == "real":
        turn = (days - first - 0.5) / max(days - 1, 1)
        found = [
            masks.shifted(np.isnan(c.values) & area.expected(c), c.grid, turn) for c in area.curves
        ]
    else:
        fine = area.grid(int(np.gcd.reduce([c.grid.step_minutes for c in area.curves])))
        if pattern.startswith("random"):
            drawn = masks.at_random(rng, len(meters), fine, int(pattern[6:]) / 100)
        else:
            drawn = masks.whole_days(rng, len(meters), fine, int(pattern[4:]), METER_SHARE, first)
        found = [
            drawn[np.searchsorted(meters, c.rows), :: c.grid.step_minutes // fine.step_minutes]
            for c in area.curves
        ]
    return [
        mask & (c.grid.day >= first) & ~np.isnan(c.values)
        for mask, c in zip(found, area.curves, strict=True)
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


def _names(settings: Settings) -> tuple[list[str], list[Message]]:
    """The methods to score, and a line for each that is not installed."""
    chosen = [*settings.repair.backtest_methods]
    if not chosen and settings.method_for("repair") != "auto":
        chosen = ["auto", settings.method_for("repair")]
    names, notes = [], []
    for name in chosen or METHODS:
        try:
            method_named(name)
            names.append(name)
        except InputError as error:
            if chosen:
                raise
            notes.append(Message("repair.not_scored", method=name, reason=error.message))
    return names, notes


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


def _scores(
    trials: Sequence[tuple[Area, Sequence[Mask]]], name: str, model: Model, settings: Settings
) -> dict[str, float]:
    found: dict[str, list[Floats]] = defaultdict(list)
    seconds = 0.0
    for area, hidden in trials:
        holed, started = _without(area, hidden), time.process_time()
        repaired = repair_area(holed, name, model, settings, area.days.span)
        seconds += time.process_time() - started
        for curves, mask, own in zip(area.curves, hidden, repaired, strict=True):
            columns = np.array([curves.values.take(own.cells), own.value, own.p10, own.p90])
            found[quantity_of(curves.channel)].append(columns[:, mask.take(own.cells)])
    scores: dict[str, float] = {}
    leading = _leading(area for area, _ in trials)
    for quantity, parts in found.items():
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
        suffix = "" if quantity == leading else f"_{quantity}"
        scores |= {metric + suffix: figure for metric, figure in figures.items()}
    return scores | {"seconds": seconds / len(trials)}


def study(sample: Batch, context: Context) -> Outcome:
    settings, areas = context.settings, list(_bounded([*sample.areas, *sample.strays]))
    if not areas or len(areas[0].days) < 2:
        raise InputError(Message("repair.too_short"))
    days = len(areas[0].days)
    tested_days, (names, notes) = days - _first_tested_day(days), _names(settings)
    trials = {}
    for number, pattern in enumerate(PATTERNS):
        rng = np.random.default_rng([settings.seed, number])
        trial = [(area, _hidden(area, pattern, rng)) for area in areas]
        fits = not pattern.startswith("days") or int(pattern[4:]) <= tested_days
        if fits and any(mask.any() for _, hidden in trial for mask in hidden):
            trials[pattern] = trial

    panels, models, scores = practice_panels(map(_before_test, areas), settings), {}, {}
    tests = list(product(names, trials))
    for name, pattern in track(tests, Message("repair.scoring"), len(tests)):
        if name not in models:
            started = time.process_time()
            models[name] = method_named(name).fit(panels, settings)
            scores[name, "fit"] = {"seconds": time.process_time() - started}
        scores[name, pattern] = _scores(trials[pattern], name, models[name], settings)

    errors = {
        name: metrics.known_mean(np.array([scores[name, p].get("rmse", np.nan) for p in trials]))
        for name in models
    }
    if not errors:
        raise InputError(Message("repair.too_short"))
    ranking = ", ".join(
        f"{name} {errors[name]:.3g}" for name in sorted(errors, key=errors.__getitem__)
    )
    quantity = _leading(areas)
    notes.append(
        Message(
            "repair.ranking", areas=len(areas), days=tested_days, quantity=quantity, ranking=ranking
        )
    )
    return Outcome({"backtest": metrics.backtest_table("repair", scores)}, notes)
