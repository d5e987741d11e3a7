"""The pieces that a view of the page is made of. `assets/blocks.js` shows each kind."""

from collections.abc import Iterable, Sequence
from typing import Any

import polars as pl

from taiqu.reporting.columns import AS_GIVEN, precision, stamp_format
from taiqu.reporting.data.totals import Totals
from taiqu.reporting.figures.charts import CLASS_COLOURS, GREY, Chart, Json, rounded
from taiqu.reporting.words import CODED, Wording

Blocks = list[Json | None]
SHORT_ROWS = 10
STAMP_UNITS = {"%Y-%m": "M", "%Y-%m-%d": "D", "%Y-%m-%d %H:%M": "m"}  # NumPy's.
PROSE = (
    *("evidence", "action", "reason", "message", "shortlist", "note", "remark", "working"),
    *("customer_name", "address"),
)
MENUS = (
    *("loss_class", "cause", "check", "warning", "code", "role", "source", "metric", "pattern"),
    *("state", "verdict", "change", "job", "month", "status", "manager"),
)


def view(title: str, subtitle: str, blocks: Iterable[Json | None]) -> Json:
    return {"title": title, "subtitle": subtitle, "blocks": [block for block in blocks if block]}


def section(title: str, *blocks: Json | None) -> Blocks:
    """Blocks under a heading, or nothing if there are none."""
    return [{"kind": "heading", "title": title}, *blocks] if any(blocks) else []


def banner(text: str) -> Json:
    return {"kind": "banner", "title": text}


def lines(title: str, texts: Sequence[str]) -> Json | None:
    return {"kind": "lines", "title": title, "lines": texts} if texts else None


def tile(label: str, value: str, note: str = "", alert: bool = False, **link: Any) -> Json:
    """`link` is the `view` that it leads to, and that view's `query`."""
    return {"label": label, "value": value, "note": note, "alert": alert} | link


def tiles(each: Iterable[Json]) -> Json | None:
    return {"kind": "tiles", "tiles": listed} if (listed := list(each)) else None


def figure(chart: Chart | None, width: str = "") -> Json | None:
    if chart is None:
        return None
    variants = list(chart.variants.items())
    return vars(chart) | {"kind": "figure", "variants": variants, "width": width}


def paired(*charts: Chart | None) -> Blocks:
    """Two to a row; an odd one out takes a row of its own."""
    present = [chart for chart in charts if chart]
    paired_count = len(present) // 2 * 2
    return [figure(chart, "half" if n < paired_count else "") for n, chart in enumerate(present)]


def table(title: str, rows: pl.DataFrame, words: Wording, /, **options: Any) -> Json | None:
    """A table that travels with its view. `assets/table.js` lists the options."""
    if rows.is_empty():
        return None
    return {"kind": "table", "title": title, "columns": columns(rows, words)} | options


def fleet_list(totals: Totals, name: str, if_empty: bool = False, **options: Any) -> Json | None:
    """One of the fleet's lists, which the page holds once for all the views that show it.

    With `if_empty`, a list that was computed is shown even if it has no rows.
    """
    if not (totals.lists.computed(name) if if_empty else totals.lists.has_rows(name)):
        return None
    block = {"kind": "table", "id": name, "title": totals.words(name), "source": f"table/{name}"}
    return block | {"searched": True, "rows": SHORT_ROWS} | options


def columns(rows: pl.DataFrame, words: Wording) -> list[Json]:
    """A table's columns for the page's script."""
    return [_column(series, words) for series in rows]


def _column(series: pl.Series, words: Wording) -> Json:
    name, kind = series.name, series.dtype
    column: Json = {"name": name, "heading": words.heading(name)}
    values: list[Any]
    if kind.is_numeric():
        digits, percent = precision(name, kind)
        column |= {"digits": digits, "percent": percent, "trimmed": name in AS_GIVEN}
        values = rounded(series, digits + 2 * percent) if kind.is_float() else series.to_list()
    elif kind.is_temporal():
        unit = STAMP_UNITS[stamp_format(name, kind)]
        stamps = series.to_numpy().astype(f"datetime64[{unit}]").astype(str).tolist()
        values = [None if stamp == "NaT" else stamp.replace("T", " ") for stamp in stamps]
    else:
        values = series.to_list()
        if name in CODED:
            terms = {code: code and words.term(name, code) for code in set(values)}
            values = [terms[code] for code in values]
    if CODED.get(name) == "class":
        colours = CLASS_COLOURS | {"late": GREY}
        column["colours"] = {words.term(name, code): colour for code, colour in colours.items()}
    return column | {"values": values, "prose": name in PROSE, "menu": name in MENUS}
