"""Many areas' views, shared among the workers. A view that cannot be drawn costs only itself."""

from collections.abc import Iterator, Sequence
from functools import partial
from typing import NamedTuple

from taiqu.core.messages import Message
from taiqu.core.settings import Settings
from taiqu.engine.execution.workers import Workers
from taiqu.engine.failures import Failures, failure
from taiqu.engine.results.opened import StoredResults
from taiqu.reporting.data.area import read_areas
from taiqu.reporting.data.tables import ResultTables
from taiqu.reporting.page import blocks
from taiqu.reporting.page.area import area_view
from taiqu.reporting.page.document import pack

FEWEST_AREAS = 8  # In a share, since each share passes over every table.
MOST_SHARES = 8


class PackedView(NamedTuple):
    area: str
    packed: str
    failures: Failures  # Why the view is blank, if it is.


def draw_areas(
    stored: ResultTables, areas: Sequence[str], workers: Workers, room_bytes: float = float("inf")
) -> list[PackedView]:
    """In the order of `areas`, until they fill the room."""
    shares = min(workers.running, len(areas) // FEWEST_AREAS, MOST_SHARES)
    if shares <= 1:
        return list(_fitting(packed_views(stored, areas), room_bytes))
    share = partial(_share, stored.results, stored.settings, stored.office, room_bytes)
    calls = [partial(share, areas[number::shares]) for number in range(shares)]
    parts = workers.values(calls, Message("report.drawing"))
    views = {view.area: view for part in parts for view in part}
    return list(_fitting((views[area] for area in areas), room_bytes))


def _share(
    results: StoredResults,
    settings: Settings,
    office: str | None,
    room_bytes: float,
    areas: list[str],
) -> list[PackedView]:
    return list(_fitting(packed_views(ResultTables(results, settings, office), areas), room_bytes))


def _fitting(views: Iterator[PackedView], room_bytes: float) -> Iterator[PackedView]:
    for view in views:
        yield view
        if (room_bytes := room_bytes - len(view.packed)) < 0:
            return


def packed_views(stored: ResultTables, areas: Sequence[str]) -> Iterator[PackedView]:
    failed, words = stored.results.failed, stored.words
    for data in read_areas(stored, areas):
        area, failures = data.facts["area"], {}
        banner = words("area_failed", cause=failed[area]) if area in failed else None
        try:
            packed = pack(area_view(data, banner))
        except Exception as error:
            failures[area] = failure("report", error)
            cause = Message.from_record(failures[area]["cause"])
            packed = pack(blocks.view(area, "", [blocks.banner(words("undrawn", cause=cause))]))
        yield PackedView(area, packed, failures)
