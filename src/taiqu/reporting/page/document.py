"""The page as HTML: one file with its parts packed inside, or a frame that fetches them."""

import base64
import html
import json
import zlib
from collections.abc import Iterable, Mapping
from datetime import datetime
from importlib.resources import files
from pathlib import Path
from string import Template
from typing import Any

from pydantic_core import to_json

from taiqu.core.messages import Language
from taiqu.reporting.data.list_specs import WHO
from taiqu.reporting.figures.charts import CONFIG, TEMPLATE, Json
from taiqu.reporting.words import Wording

SCRIPTS = ("page.js", "table.js", "blocks.js", "screens.js")
AREA_PARTS = ("area/", "days/", "curves/")  # Last in the file, so the first screen need not wait.
ZLIB_LEVEL = 4  # The default, 6, takes over twice as long for 7% fewer bytes.
Packed = dict[str, str]  # Parts by name.


def write_html(path: Path, words: Wording, packed: Packed) -> None:
    """A page that needs nothing but itself. Each part is unpacked when it is looked at."""
    path.write_bytes(_html(words, packed).encode())


def served_html(lang: Language, script: str = "", style: str = "") -> str:
    """The page with no data in it. It fetches each of `Report`'s parts from `part?name=NAME`.

    `script` runs after the page's own and before the first view is shown, so it can set `hooks`.
    """
    return _html(Wording(lang), None, script, style)


def _html(words: Wording, packed: Packed | None, script: str = "", style: str = "") -> str:
    late = {name: part for name, part in (packed or {}).items() if name.startswith(AREA_PARTS)}
    frame = {
        "served": packed is None,
        "words": words.for_script(),
        "template": TEMPLATE,
        "config": CONFIG,
        "packed": {name: part for name, part in (packed or {}).items() if name not in late},
    }
    return Template(_asset("page.html")).substitute(
        lang="zh-CN" if words.lang == "zh" else "en",
        connect="'self'" if packed is None else "'none'",
        title=html.escape(words("title")),
        needs_browser=html.escape(words("needs_browser")),
        style=_asset("page.css") + _asset("print.css") + style,
        contents=_embedded(frame),
        areas=_embedded(late),
        script="".join(map(_asset, SCRIPTS)),
        host_script=script,
        plotly=(files("plotly") / "package_data" / "plotly.min.js").read_text("utf-8"),
    )


def footer(manifest: dict[str, Any], words: Wording) -> str:
    written = datetime.fromisoformat(manifest["written"]).astimezone()
    return words("footer", version=manifest["product_version"], written=written)


def by_area_number(table: Json, numbers: Mapping[str, int]) -> Json:
    """A list with each area's row number in the list of areas, in place of its id, name and office.

    Those three are half the bytes of most lists. The page's script puts them back.
    """
    ids = next((column["values"] for column in table["columns"] if column["name"] == "area"), None)
    if ids is None or not numbers.keys() >= set(ids) - {None}:
        return table
    columns = [one | {"values": None} if one["name"] in WHO else one for one in table["columns"]]
    return table | {"columns": columns, "area_numbers": [numbers.get(area) for area in ids]}


def pack(part: Any) -> str:
    """pydantic's encoder spells numbers several times as fast as the standard library's."""
    text = to_json(part, inf_nan_mode="null")
    return base64.b64encode(zlib.compress(text, ZLIB_LEVEL)).decode()


def fitting(parts: Iterable[tuple[str, str]], room_bytes: float) -> Packed:
    """The first of the packed parts, up to the one for which there is no room."""
    kept = {}
    for name, packed in parts:
        if (room_bytes := room_bytes - len(packed)) < 0:
            break
        kept[name] = packed
    return kept


def size(parts: Packed) -> int:
    return sum(map(len, parts.values()))


def unpack(packed: str) -> Any:
    return json.loads(zlib.decompress(base64.b64decode(packed)))


def _embedded(value: Any) -> str:
    """With no "<", an id cannot close the script element."""
    return json.dumps(value).replace("<", "\\u003c")


def _asset(name: str) -> str:
    return (files("taiqu.reporting.page") / "assets" / name).read_text("utf-8")
