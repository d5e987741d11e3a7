"""Messages are a stable code and its values. Language comes last, from `taiqu/wording`."""

import json
import tomllib
from collections.abc import Mapping
from functools import cache
from importlib.resources import files
from typing import Any, Literal

Language = Literal["zh", "en"]


@cache
def catalogue() -> Mapping[str, Mapping[str, str]]:
    """Templates by code and language. Entry `name` of `topic.toml` has the code `topic.name`."""
    return {
        f"{file.name.removesuffix('.toml')}.{name}": templates
        for file in (files("taiqu") / "wording").iterdir()
        if file.name.endswith(".toml")
        for name, templates in tomllib.loads(file.read_text(encoding="utf-8")).items()
    }


class Message:
    """Something to tell the user. Values are JSON values, dates, paths or other messages."""

    def __init__(self, code: str, /, **values: Any) -> None:
        self.code, self.values = code, values

    def text(self, lang: Language = "en") -> str:
        values = {k: v.text(lang) if isinstance(v, Message) else v for k, v in self.values.items()}
        return catalogue()[self.code][lang].format_map(values)

    def record(self) -> str:
        """As JSON, for a table column whose name ends in `_record`."""
        return json.dumps(self, default=_plain, ensure_ascii=False, separators=(",", ":"))

    @staticmethod
    def from_record(record: str) -> "Message":
        return json.loads(record, object_hook=lambda found: Message(found.pop("$"), **found))

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Message) and self.record() == other.record()

    def __hash__(self) -> int:
        return hash(self.record())

    def __repr__(self) -> str:
        return f"Message({self.record()})"


def _plain(value: Any) -> Any:
    if isinstance(value, Message):
        return {"$": value.code, **value.values}
    return value.item() if hasattr(value, "item") else str(value)


class InputError(Exception):
    """Input, settings or an output folder that cannot be used. The command exits 2."""

    def __init__(self, message: Message) -> None:
        super().__init__(message)
        self.message = message

    def lines(self, lang: Language = "en") -> list[str]:
        """A line for each cause."""
        return [" ".join(self.message.text(lang).splitlines())]

    def __str__(self) -> str:
        return "\n".join(self.lines())
