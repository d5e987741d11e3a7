"""A row per event that a meter recorded, such as an opened cover."""

import re
from collections.abc import Iterator

import polars as pl

from taiqu.core.tables import TEXT, TIME
from taiqu.readers.headers.glossary import folded, plain_word
from taiqu.readers.piece import Piece
from taiqu.readers.table.rows import Table
from taiqu.readers.table.timeline import Timeline
from taiqu.readers.table.zones import in_zone


def holds_events(table: Table) -> bool:
    return bool(table.columns.get("event") and table.columns.ids)


def read(table: Table) -> Iterator[Piece]:
    columns, timeline = table.columns, Timeline(table)
    event, until = columns.get("event"), columns.get("end")
    assert event and columns.when
    until = None if until in columns.when.columns else until
    for rows in timeline.rows([], [event, *filter(None, [until])], strict=False):
        cells = rows[event.key].cast(TEXT).str.strip_chars()
        names = {cell: _event(cell) for cell in cells.drop_nulls().unique()}
        end = pl.lit(None, TIME)
        if until:
            end = pl.lit(table.parsed_stamps(rows[until.key])["time"]).dt.replace_time_zone(None)
        end = in_zone(end, timeline.zone) if timeline.zone else end
        events = rows.select(*columns.ids, "time", end=end, event=cells.replace(names))
        yield Piece("events", events.filter(pl.col("event") != ""))


def _event(cell: str) -> str:
    """Its plain name, whatever the phase, or else the cell as it is."""
    bare = re.sub(r"^(电能?表)?([abc]相)?|\([abc]相?\)$|(事件|记录|告警| event)$", "", folded(cell))
    return plain_word("events", bare) or cell
