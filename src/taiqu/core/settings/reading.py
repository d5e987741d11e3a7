"""The settings that change how a file is read."""

import re
from collections.abc import Mapping
from typing import Any, Literal, Self
from zoneinfo import available_timezones

from pydantic import Field, field_validator

from taiqu.core.settings.section import Section


class LayoutOptions(Section):
    """What can be said of all files, or of some."""

    column: dict[str, str] = {}
    """Names for headers that the glossary lacks."""
    role: dict[str, Literal["head", "customer", "generator", "feed_in", "ignore"]] = {}
    """Roles for words that the glossary lacks."""
    unit: str | None = None
    """What a wide file's value columns hold."""
    stamps: Literal["start", "end"] | None = None
    """Which end of its interval a stamp names."""
    date_order: Literal["dmy", "mdy", "ymd"] | None = None
    """How to read dates such as 01/02/2024."""
    encoding: str | None = None
    """The encoding of text files."""
    decimal: Literal[".", ","] | None = None
    """The decimal mark of numbers such as 1,234."""
    side: Literal["primary", "secondary"] | None = None
    """Whether a utility's curves already carry the multiplier."""
    register_day: Literal["opens", "closes"] | None = None
    """Whether a register dated D opens or closes day D."""

    @field_validator("encoding")
    @classmethod
    def _known_encoding(cls, name: str | None) -> str | None:
        try:
            "text".encode(name or "utf-8")
        except LookupError:
            raise ValueError("use a name such as gb18030 or cp1252") from None
        return name


class FileOptions(LayoutOptions):
    skip: bool = False
    """Leave these files out."""


class ReadingOptions(LayoutOptions):
    """The options that change how a file is read."""

    timezone: str | None = None
    """The zone of stamps that carry none."""
    sentinels: tuple[float, ...] = (-9999, 999999.99)
    """Numbers that stand for a missing value."""
    customer_details: bool = True
    """Read customers' names and addresses, for work orders."""
    max_unpacked_gb: float = Field(default=20, gt=0)
    """The most that one zip or gzip file may hold."""
    file: dict[str, FileOptions] = {}
    """Options for some files only, by a name in which * stands for any text."""

    @field_validator("timezone")
    @classmethod
    def _known_zone(cls, name: str | None) -> str | None:
        if name is not None and name not in available_timezones():
            raise ValueError("use a name such as Asia/Shanghai")
        return name

    def entries_for(self, place: str) -> Mapping[str, FileOptions]:
        """The `file` entries that name this file, sheet or zip member, the most exact last."""
        patterns = sorted(self.file, key=lambda pattern: len(pattern.replace("*", "")))
        return {pattern: self.file[pattern] for pattern in patterns if _names(pattern, place)}

    def skips(self, place: str) -> bool:
        return any(entry.skip for entry in self.entries_for(place).values())

    def for_file(self, place: str) -> Self:
        """With a file's own options in place of the general ones.

        A general `secondary` is left out: it applies to utilities' curves only, after reading.
        """
        options = self.updated({"side": None}) if self.side == "secondary" else self
        for entry in self.entries_for(place).values():
            options = options.updated(entry.model_dump(exclude={"skip"}, exclude_none=True))
        return options

    def updated(self, changes: Mapping[str, Any]) -> Self:
        merged = {
            name: getattr(self, name) | value if isinstance(value, dict) else value
            for name, value in changes.items()
        }
        return self.model_copy(update=merged)


def _names(pattern: str, place: str) -> bool:
    """A name also covers the same name in a subfolder, and the sheets or members within it."""
    text = re.escape(pattern.replace("\\", "/")).replace(r"\*", ".*")
    return bool(re.fullmatch(rf"(?is)(.*/)?{text}(/.*| \[.*\])?", place))
