"""Many areas' views, shared among the workers. A view that cannot be drawn costs only itself."""

from collections.abc import Iterator, Sequence
from functools import partial

from taiqu.core.messages import Message
from taiqu.core.settings import Settings
from taiqu.engine.execution.workers import Workers
from taiqu.engine.failures import Failures, failure
from taiqu.engine.results.opened import Results
from taiqu.reporting.data.area import read_areas
from taiqu.reporting.data.tables import ResultTables
from taiqu.reporting.page import blocks
from taiqu.reporting.page.area import area_view
from taiqu.reporting.page.document import pack

FEWEST_AREAS = 8  # In a share, since each share passes over every table.
MOST_SHARES = 8
Drawn = tuple[str, str, Failures]  # An area, its packed view, and why that is blank if it is.


def draw_areas(
    stored: ResultTables, areas: Sequence[str], workers: Workers, room_bytes: float = float("inf")
) -> list[Drawn]:
    """In the order of `areas`, until they fill the room."""
    shares = max(min(workers.running, len(areas) // FEWEST_AREAS, MOST_SHARES), 1)
    calls = [
        partial(_share, stored.results, stored.settings, areas[number::shares], room_bytes)
        for number in range(shares if areas else 0)
    ]
    if shares == 1:
        parts = [call() for call in calls]
    else:
        parts = workers.values(calls, Message("report.drawing"))
    found = {drawn[0]: drawn for part in parts for drawn in part}
    return list(_fitting((found[area] for area in areas), room_bytes))


def _share(
    results: Results, settings: Settings, areas: Sequence[str], room_bytes: float
) -> list[Drawn]:
    return list(_fitting(_drawn(ResultTables(results, settings), areas), room_bytes))


def _fitting(views: Iterator[Drawn], room_bytes: float) -> Iterator[Drawn]:
    for drawn in views:
        yield drawn
        if (room_bytes := room_bytes - len(drawn[1])) < 0:
            return


def _drawn(stored: ResultTables, areas: Sequence[str]) -> Iterator[Drawn]:
    failed, words = stored.results.failed, stored.words
    for detail in read_areas(stored, areas):
        area, faults = detail.facts["area"], {}
        banner = words("area_failed", cause=failed[area]) if area in failed else None
        try:
            packed = pack(area_view(detail, banner))
        except Exception as error:
            faults[area] = failure("report", error)
            cause = Message.from_record(faults[area]["cause"])
            packed = pack(blocks.view(area, "", [blocks.banner(words("undrawn", cause=cause))]))
        yield area, packed, faults
