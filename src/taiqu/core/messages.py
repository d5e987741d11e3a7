"""Messages are a stable code and its values. Language comes last, from `taiqu/wording`."""

import json
import locale
import os
import re
import tomllib
from collections.abc import Mapping
from functools import cache
from importlib.resources import files
from typing import Any, Literal, NamedTuple

Language = Literal["zh", "en"]


WORDING = files("taiqu") / "wording"


def locale_language() -> Language:
    name = os.environ.get("LC_ALL") or os.environ.get("LANG") or locale.getlocale()[0] or ""
    return "zh" if name.lower().startswith(("zh", "chinese")) else "en"


@cache
def catalogue() -> Mapping[str, Mapping[str, str]]:
    """Templates by code and language. Entry `name` of `topic.toml` has the code `topic.name`."""
    names = [file.name for file in WORDING.iterdir() if file.name.endswith(".toml")]
    topics = [name.removesuffix(".toml") for name in names]
    return {f"{topic}.{name}": each for topic in topics for name, each in _topic(topic).items()}


@cache
def _topic(topic: str) -> Mapping[str, Mapping[str, str]]:
    return tomllib.loads((WORDING / f"{topic}.toml").read_text(encoding="utf-8"))


class Message:
    """Something to tell the user. Values are JSON values, dates, paths or other messages."""

    def __init__(self, code: str, /, **values: Any) -> None:
        self.code, self.values = code, values

    def text(self, lang: Language = "en") -> str:
        values = {name: _shown(value, lang) for name, value in self.values.items()}
        topic, _, name = self.code.partition(".")
        return _topic(topic)[name][lang].format_map(values)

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


class _Codes(NamedTuple):
    """Text that a template may have put into words: `{name:job}` looks up `term.job_NAME`."""

    text: str
    lang: Language

    def __format__(self, spec: str) -> str:
        if not spec.isidentifier():
            return format(self.text, spec)

        def term(code: re.Match[str]) -> str:
            return _topic("term").get(f"{spec}_{code[0]}", {}).get(self.lang, code[0])

        return re.sub(r"[a-z][a-z_-]*", term, self.text)


def _shown(value: Any, lang: Language) -> Any:
    if isinstance(value, Message):
        return value.text(lang)
    return _Codes(value, lang) if isinstance(value, str) else value


def _plain(value: Any) -> Any:
    if isinstance(value, Message):
        return {"$": value.code, **value.values}
    return value.item() if hasattr(value, "item") else str(value)


class InputError(Exception):
    """Input, settings or an output folder that cannot be used. The command exits 2.

    Examples
    --------
    >>> import taiqu
    >>> try:
    ...     taiqu.check("exports", days=0)
    ... except taiqu.InputError as error:
    ...     print(error.message.code, error.lines("zh")[0][:8])
    core.bad_setting 设置项 days
    """

    def __init__(self, message: Message) -> None:
        super().__init__(message)
        self.message = message

    def lines(self, lang: Language = "en") -> list[str]:
        """A line for each cause."""
        return [" ".join(self.message.text(lang).splitlines())]

    def __str__(self) -> str:
        return "\n".join(self.lines())
