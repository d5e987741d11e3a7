"""A page that needs nothing but itself. Its parts are compressed, and unpacked when looked at."""

import base64
import html
import json
import zlib
from collections.abc import Sequence
from importlib.resources import files
from pathlib import Path
from string import Template
from typing import Any

from taiqu.engine.failures import Failures
from taiqu.reporting.figures.charts import CONFIG, TEMPLATE
from taiqu.reporting.words import Wording


class Document:
    """Its parts are named `view/TAB`, `view/TAB/OFFICE`, `area/ID`, `brief` and `table/NAME`."""

    def __init__(self, words: Wording, footer: str) -> None:
        self.words, self.footer = words, footer
        self.packed: dict[str, str] = {}
        self.tabs: dict[str, str] = {}
        self.offices: Sequence[str] = ()
        self.packed_bytes = 0
        self.failures: Failures = {}  # The areas whose views could not be drawn.

    def add(self, name: str, part: Any) -> None:
        self.add_packed(name, pack(part))

    def add_packed(self, name: str, packed: str) -> None:
        self.packed[name] = packed
        self.packed_bytes += len(packed)

    def write(self, path: Path) -> None:
        views = (name.removeprefix("view/") for name in self.packed if name.startswith("view/"))
        # Areas' views come last in the file, so that the first screen need not wait for them.
        late = {name: part for name, part in self.packed.items() if name.startswith("area/")}
        contents = {
            "home": next(views),
            "tabs": self.tabs,
            "offices": list(self.offices),
            "words": self.words.templates("page_"),
            "template": TEMPLATE,
            "config": CONFIG,
            "packed": {name: part for name, part in self.packed.items() if name not in late},
        }
        text = Template(_asset("page.html")).substitute(
            lang="zh-CN" if self.words.lang == "zh" else "en",
            title=html.escape(self.words("title")),
            needs_browser=html.escape(self.words("needs_browser")),
            footer=html.escape(self.footer),
            style=_asset("page.css"),
            contents=_embedded(contents),
            areas=_embedded(late),
            script=_asset("table.js") + _asset("page.js"),
            plotly=(files("plotly") / "package_data" / "plotly.min.js").read_text("utf-8"),
        )
        path.write_text(text, "utf-8")


def pack(part: Any) -> str:
    text = json.dumps(part, ensure_ascii=False, allow_nan=False, separators=(",", ":"))
    return base64.b64encode(zlib.compress(text.encode())).decode()


def unpack(packed: str) -> Any:
    return json.loads(zlib.decompress(base64.b64decode(packed)))


def _embedded(value: Any) -> str:
    """With no "<", an id cannot close the script element."""
    return json.dumps(value).replace("<", "\\u003c")


def _asset(name: str) -> str:
    return (files("taiqu.reporting.page") / "assets" / name).read_text("utf-8")
