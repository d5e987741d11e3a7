"""The pieces that a view of the page is made of. `assets/page.js` shows each kind."""

from collections.abc import Iterable, Sequence
from typing import Any

import polars as pl

from taiqu.reporting.columns import page_columns
from taiqu.reporting.figures.charts import Chart, Json
from taiqu.reporting.words import Wording


def view(title: str, subtitle: str, blocks: Iterable[Json | None]) -> Json:
    return {"title": title, "subtitle": subtitle, "blocks": [block for block in blocks if block]}


def section(title: str, *blocks: Json | None) -> list[Json | None]:
    """Blocks under a heading, or nothing if there are none."""
    return [{"kind": "heading", "title": title}, *blocks] if any(blocks) else []


def banner(text: str) -> Json:
    return {"kind": "banner", "title": text}


def lines(title: str, texts: Sequence[str]) -> Json | None:
    return {"kind": "lines", "title": title, "lines": texts} if texts else None


def tile(label: str, value: str, note: str = "", alert: bool = False, **link: Any) -> Json:
    """`link` is the `view` that it leads to, and that view's `query`."""
    return {"label": label, "value": value, "note": note, "alert": alert} | link


def tiles(found: Iterable[Json]) -> Json | None:
    return {"kind": "tiles", "tiles": listed} if (listed := list(found)) else None


def figure(drawn: Chart | None, width: str = "") -> Json | None:
    if drawn is None:
        return None
    variants = list(drawn.variants.items())
    return vars(drawn) | {"kind": "figure", "variants": variants, "width": width}


def paired(*figures: Chart | None) -> list[Json | None]:
    """Two to a row; an odd one out takes a row of its own."""
    found = [drawn for drawn in figures if drawn]
    paired_count = len(found) // 2 * 2
    return [figure(drawn, "half" if n < paired_count else "") for n, drawn in enumerate(found)]


def table(title: str, rows: pl.DataFrame, words: Wording, /, **options: Any) -> Json | None:
    """A table that travels with its view."""
    if rows.is_empty():
        return None
    return {"kind": "table", "title": title, "columns": page_columns(rows, words)} | options


def shared_table(name: str, words: Wording) -> Json:
    """A table that the page holds once, for all the views that show it."""
    source, empty = f"table/{name}", words("none")
    return {"kind": "table", "title": words(name), "source": source, "empty": empty}
