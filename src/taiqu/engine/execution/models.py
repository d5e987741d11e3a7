"""Pooled models in the results folder: kept between runs, and fitted again by data date.

A model that has only aged goes on serving the months that had closed by then, so that a new one
does not compute the whole history again.
"""

from collections.abc import Sequence
from dataclasses import dataclass, field
from datetime import date
from pathlib import Path
from typing import Any

from taiqu.core.step import Context, Model
from taiqu.engine.cache import building, read_json, write_json
from taiqu.engine.results.manifest import FORMAT_VERSION

ABOUT = "about.json"
SAME_INPUTS_SHARE = 0.8  # Of the files that a model was fitted on, so many must still be given.
GROWTH = 1.5  # A history or a fleet that has grown by this factor gets a new model.


@dataclass(frozen=True)
class Models:
    """A step's latest model, and its earlier ones by the last day that each serves."""

    latest: Model
    earlier: dict[date, Model] = field(default_factory=dict)

    def serving(self, day: date) -> Model:
        ends = sorted(end for end in self.earlier if day <= end)
        return self.earlier[ends[0]] if ends else self.latest

    def succeeded_by(self, model: Model, closed: date | None) -> "Models":
        """`closed` is the last day of the last closed month, if the step goes by months."""
        return Models(model, ({closed: self.latest} if closed else {}) | self.earlier)


def fitting_facts(
    context: Context, key: str, inputs: Sequence[str], areas: int, seen: date
) -> dict[str, Any]:
    """`key` stands for the settings and the code; `inputs` are the files' hashes; `seen` is the
    last day of any table but weather."""
    return {
        "format_version": FORMAT_VERSION,
        "key": key,
        "fitted_through": str(max(context.span.last, context.last_month)),
        "seen_through": str(seen),
        "days": len(context.span),
        "areas": areas,
        "inputs": list(inputs),
    }


def stored_models(
    folder: Path, now: dict[str, Any], context: Context
) -> tuple[Models | None, bool]:
    """The stored models, unless they are of other data or have seen later days; and whether the
    latest is still fresh."""
    if context.settings.refit or not (folder / ABOUT).exists():
        return None, False
    then = read_json(folder / ABOUT)
    if (
        then["key"] != now["key"]
        or any(then[day] > now[day] for day in ("fitted_through", "seen_through"))
        or len(set(then["inputs"]) & set(now["inputs"])) < SAME_INPUTS_SHARE * len(then["inputs"])
    ):
        return None, False
    today, fitted = (date.fromisoformat(facts["fitted_through"]) for facts in (now, then))
    fresh = (today - fitted).days < context.settings.refit_days and all(
        now[size] <= GROWTH * then[size] for size in ("days", "areas")
    )
    earlier = {
        date.fromisoformat(end): _read(folder / end, names)
        for end, names in then["earlier"].items()
    }
    return Models(_read(folder, then["files"]), earlier), fresh


def write_models(folder: Path, models: Models, facts: dict[str, Any]) -> None:
    with building(folder) as scratch:
        earlier = {
            str(end): _write(scratch / str(end), each) for end, each in models.earlier.items()
        }
        write_json(
            scratch / ABOUT, facts | {"files": _write(scratch, models.latest), "earlier": earlier}
        )


def _read(folder: Path, names: Sequence[str]) -> Model:
    return {name: (folder / name).read_bytes() for name in names}


def _write(folder: Path, model: Model) -> list[str]:
    folder.mkdir(exist_ok=True)
    for name, content in model.items():
        (folder / name).write_bytes(content)
    return sorted(model)
