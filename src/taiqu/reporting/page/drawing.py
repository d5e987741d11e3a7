"""Many areas' views. A view that cannot be drawn costs only itself."""

from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

from taiqu.core.messages import Message
from taiqu.engine.failures import Failures, failure
from taiqu.reporting.data.area import read_areas
from taiqu.reporting.data.tables import ResultTables
from taiqu.reporting.page import blocks
from taiqu.reporting.page.area import area_view
from taiqu.reporting.page.document import pack


class PackedView(NamedTuple):
    area: str
    packed: str
    failures: Failures  # Why the view is blank, if it is.


def until_full(views: Iterable[PackedView], room_bytes: float) -> Iterator[PackedView]:
    for view in views if room_bytes >= 0 else ():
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
