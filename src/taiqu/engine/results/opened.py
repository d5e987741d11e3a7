"""A results folder, opened for reading."""

from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

import polars as pl

from taiqu.core.messages import InputError, Language, Message
from taiqu.engine.cache import read_json, scan

FORMAT_VERSION = 1
MANIFEST = "manifest.json"


def read_manifest(folder: Path) -> dict[str, Any] | None:
    """None if the folder has no manifest that this product wrote."""
    try:
        manifest = read_json(folder / MANIFEST)
    except (OSError, ValueError):
        return None
    if not isinstance(manifest, dict) or manifest.get("product") != "taiqu":
        return None
    if manifest["format_version"] > FORMAT_VERSION:
        raise InputError(
            Message("fleet.newer_format", folder=folder, version=manifest["product_version"])
        )
    return manifest


class Results(Mapping[str, pl.DataFrame | pl.LazyFrame]):
    """Tables by name, as `results["loss"]` or `results.loss`.

    A table that was stored in parts, for its size, comes as a LazyFrame; any other as a DataFrame.
    `scan` always gives the first kind, and `read` the second.
    """

    def __init__(self, folder: Path | str, manifest: dict[str, Any] | None = None) -> None:
        self.folder = Path(folder)
        if not (found := manifest or read_manifest(self.folder)):
            raise InputError(Message("fleet.no_results", folder=folder))
        self.manifest = found

    def scan(self, name: str) -> pl.LazyFrame:
        if name not in self:
            raise KeyError(name)
        path = self.folder / f"{name}.parquet"
        return scan(*sorted(path.iterdir())) if path.is_dir() else scan(path)

    def read(self, name: str) -> pl.DataFrame:
        return self.scan(name).collect()

    @property
    def failed(self) -> dict[str, Message]:
        """The areas that failed, each with its cause."""
        failures = self.manifest["failures"]
        return {area: Message.from_record(found["cause"]) for area, found in failures.items()}

    @property
    def notes(self) -> list[Message]:
        return [Message.from_record(record) for record in self.manifest["notes"]]

    def summary(self, lang: Language | None = None) -> str:
        lang = lang or self.manifest["settings"]["lang"]
        return "\n".join(note.text(lang) for note in self.notes)

    def plot(
        self,
        name: str | None = None,
        area: str | None = None,
        choice: str | None = None,
        lang: Language | None = None,
    ) -> Any:
        """One of the report's figures, as a Plotly figure: the fleet's, or that of one `area`.

        `choice` is an entry of the figure's menu in the report, such as an office or a meter.
        """
        from taiqu.reporting.notebook import plot

        return plot(self, name, area, choice, lang)

    def __getitem__(self, name: str) -> pl.DataFrame | pl.LazyFrame:
        return self.scan(name) if (self.folder / f"{name}.parquet").is_dir() else self.read(name)

    def __getattr__(self, name: str) -> pl.DataFrame | pl.LazyFrame:
        if "manifest" not in vars(self) or name not in self:
            raise AttributeError(name)
        return self[name]

    def __iter__(self) -> Iterator[str]:
        """Tables left by a run on other inputs are not among them."""
        for name, entry in self.manifest["files"].items():
            if name.endswith(".parquet") and entry["data"] == self.manifest["data"]:
                yield name.removesuffix(".parquet")

    def __contains__(self, name: object) -> bool:
        return name in set(iter(self))

    def __len__(self) -> int:
        return sum(1 for _ in self)

    def __repr__(self) -> str:
        return f"Results({str(self.folder)!r}: {', '.join(self)})"
