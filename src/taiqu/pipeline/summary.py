"""The lines that say how the inputs were read, and how the run ended."""

from collections import defaultdict
from collections.abc import Sequence
from typing import Any

from taiqu.core.messages import Message
from taiqu.engine.failures import WHOLE_FLEET, Failures
from taiqu.engine.store.fleet import Fleet

NAMED_FILES = 3  # Files that were read alike share a line.
NAMED_FAILURES = 5


def reading_notes(fleet: Fleet) -> list[Message]:
    alike: dict[tuple[tuple[str, ...], tuple[str, ...]], list[dict[str, Any]]] = defaultdict(list)
    for source in fleet.inputs:
        alike[tuple(t for t in source["rows"] if t != "problems"), tuple(source["notes"])].append(
            source
        )
    notes = []
    for (tables, records), sources in alike.items():
        files = _named([source["name"] for source in sources])
        for table in tables:
            rows = sum(source["rows"][table] for source in sources)
            notes.append(
                Message("fleet.read", files=files, table=Message(f"fleet.table_{table}"), rows=rows)
            )
        notes += [Message("fleet.detail", note=Message.from_record(record)) for record in records]
    store, span = fleet.store, fleet.context.span
    sizes = {"areas": len(store.areas), "meters": store.meters["series"].n_unique()}
    return [
        *notes,
        Message("fleet.extent", **sizes, first=span.first, last=span.last),
        *fleet.notes,
    ]


def failure_notes(failures: Failures) -> list[Message]:
    notes = [
        Message(
            "fleet.step_failed" if area == WHOLE_FLEET + found["step"] else "fleet.area_failed",
            area=area,
            step=found["step"],
            cause=Message.from_record(found["cause"]),
        )
        for area, found in sorted(failures.items())[:NAMED_FAILURES]
    ]
    return [*notes, Message("fleet.some_failed", count=len(failures))] if failures else []


def _named(names: Sequence[str]) -> Message | str:
    if len(names) <= NAMED_FILES:
        return ", ".join(names)
    return Message("fleet.many_files", first=names[0], last=names[-1], count=len(names))
