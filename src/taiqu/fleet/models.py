"""Pooled models in the results folder: kept between runs, and fitted again by data date."""

from collections.abc import Sequence
from datetime import date
from pathlib import Path
from typing import Any

from taiqu.core.step import Context, Model
from taiqu.fleet.cache import read_json, write_json
from taiqu.fleet.results import FORMAT_VERSION

ABOUT = "about.json"
SAME_INPUTS_SHARE = 0.8  # Of the files that a model was fitted on, so many must still be given.
GROWTH = 1.5  # A history or a fleet that has grown by this factor gets a new model.


def fitting_facts(context: Context, key: str, inputs: Sequence[str], areas: int) -> dict[str, Any]:
    """`key` stands for the settings and the code; `inputs` are the files' hashes."""
    return {
        "format_version": FORMAT_VERSION,
        "key": key,
        "fitted_through": str(max(context.span.last, context.last_month)),  # Totals may run on.
        "days": len(context.span),
        "areas": areas,
        "inputs": list(inputs),
    }


def stored_model(folder: Path, now: dict[str, Any], context: Context) -> Model | None:
    """The stored model, unless it is stale, is of other data, or has seen later days."""
    if context.settings.refit or not (folder / ABOUT).exists():
        return None
    then = read_json(folder / ABOUT)
    if then["key"] != now["key"]:
        return None
    today, fitted = (date.fromisoformat(facts["fitted_through"]) for facts in (now, then))
    age_days = (today - fitted).days
    fresh = (
        0 <= age_days < context.settings.refit_days
        and all(now[size] <= GROWTH * then[size] for size in ("days", "areas"))
        and len(set(then["inputs"]) & set(now["inputs"])) >= SAME_INPUTS_SHARE * len(then["inputs"])
    )
    return {name: (folder / name).read_bytes() for name in then["files"]} if fresh else None


def write_model(folder: Path, model: Model, facts: dict[str, Any]) -> None:
    for name, content in model.items():
        (folder / name).write_bytes(content)
    write_json(folder / ABOUT, facts | {"files": sorted(model)})
