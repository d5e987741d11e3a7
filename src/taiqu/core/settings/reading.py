"""The settings that change how a file is read."""

from typing import Literal
from zoneinfo import available_timezones

from pydantic import Field, field_validator

from taiqu.core.settings.section import Section


class ReadingOptions(Section):
    """The options that change how a file is read."""

    column: dict[str, str] = {}
    """Names for headers that the glossary lacks."""
    unit: str | None = None
    """What a wide file's value columns hold."""
    stamps: Literal["start", "end"] | None = None
    """Which end of its interval a stamp names."""
    timezone: str | None = None
    """The zone of stamps that carry none."""
    date_order: Literal["dmy", "mdy", "ymd"] | None = None
    """How to read dates such as 01/02/2024."""
    encoding: str | None = None
    """The encoding of text files."""
    decimal: Literal[".", ","] | None = None
    """The decimal mark of numbers such as 1,234."""
    side: Literal["primary", "secondary"] | None = None
    """Whether a utility's curves already carry the multiplier."""
    sentinels: tuple[float, ...] = (-9999, 999999.99)
    """Numbers that stand for a missing value."""
    max_unpacked_gb: float = Field(default=20, gt=0)
    """The most that one zip or gzip file may hold."""

    @field_validator("timezone")
    @classmethod
    def _known_zone(cls, name: str | None) -> str | None:
        if name is not None and name not in available_timezones():
            raise ValueError("use a name such as Asia/Shanghai")
        return name

    @field_validator("encoding")
    @classmethod
    def _known_encoding(cls, name: str | None) -> str | None:
        try:
            "text".encode(name or "utf-8")
        except LookupError:
            raise ValueError("use a name such as gb18030 or cp1252") from None
        return name
