"""A results folder, opened for reading."""

from collections.abc import Collection, Iterator, Mapping
from pathlib import Path
from typing import Any, Self

import polars as pl

from taiqu.core.calendar import Span
from taiqu.core.messages import InputError, Language, Message
from taiqu.engine.results.manifest import current_files, read_manifest
from taiqu.engine.results.parts import scan_table


class StoredResults(Mapping[str, pl.DataFrame | pl.LazyFrame]):
    """The current tables by name, and the summary of the last run."""

    def __init__(self, folder: Path | str, manifest: dict[str, Any] | None = None) -> None:
        self.folder = Path(folder)
        if not (found := manifest or read_manifest(self.folder)):
            raise InputError(Message("fleet.no_results", folder=folder))
        self.manifest = found

    def scan(
        self, name: str, areas: Collection[str] | None = None, days: Span | None = None
    ) -> pl.LazyFrame:
        """With `areas`, only their rows. For a table in parts that is far faster than a filter.

        `days` only spares the parts of other days, so some of their rows may remain.
        """
        if name not in self:
            raise KeyError(name)
        return scan_table(self.folder / f"{name}.parquet", areas, days)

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

    def as_reported(self) -> Self:
        """With the settings, notes and failures of every run whose tables are still current."""
        return type(self)(self.folder, self.manifest | self.manifest["report"])

    def __eq__(self, other: object) -> bool:
        """The same run in the same folder. A Mapping would compare every table, and raise."""
        if not isinstance(other, StoredResults):
            return NotImplemented
        return self.folder.resolve() == other.folder.resolve() and self.manifest == other.manifest

    def __getitem__(self, name: str) -> pl.DataFrame | pl.LazyFrame:
        return self.scan(name) if (self.folder / f"{name}.parquet").is_dir() else self.read(name)

    def __getattr__(self, name: str) -> pl.DataFrame | pl.LazyFrame:
        if "manifest" not in vars(self) or name not in self:
            raise AttributeError(name)
        return self[name]

    def __iter__(self) -> Iterator[str]:
        names = current_files(self.manifest)
        return (name.removesuffix(".parquet") for name in names if name.endswith(".parquet"))

    def __contains__(self, name: object) -> bool:
        return name in set(iter(self))

    def __len__(self) -> int:
        return sum(1 for _ in self)

    def __repr__(self) -> str:
        return f"{type(self).__name__}({str(self.folder)!r}: {', '.join(self)})"
