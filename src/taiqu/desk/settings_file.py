"""The settings file, as the desk edits it: the user's own keys, comments and order stay."""

from collections.abc import Iterator, Mapping, MutableMapping, Sequence
from dataclasses import dataclass
from functools import reduce
from operator import attrgetter, getitem
from pathlib import Path
from threading import Lock
from typing import Any, TypeAlias

import tomlkit
from pydantic import ValidationError

from taiqu.core.messages import InputError, Language, Message
from taiqu.core.settings import Settings, read_toml, validated
from taiqu.engine.cache import rename
from taiqu.options import settings_for

Key: TypeAlias = tuple[str, ...]  # The tables that lead to a setting, and then its name.

PER_CENT, PLAIN = 100, 1
THRESHOLDS = {  # Each with the factor from its value to the number on the screen.
    "loss.high_above": PER_CENT,
    "loss.negative_below": PER_CENT,
    "loss.most_estimated_share": PER_CENT,
    "loss.least_kwh_per_day": PLAIN,
    "loss.naming_confidence": PER_CENT,
    "loss.missing_days": PLAIN,
    "loss.heavy_load_share": PER_CENT,
    "loss.overload_share": PER_CENT,
    "forecast.reverse_overload_share": PER_CENT,
    "loss.imbalance_limit": PER_CENT,
    "loss.operating_hours": PLAIN,
    "forecast.power_factor": PLAIN,
    "days": PLAIN,
    "months": PLAIN,
    "workers": PLAIN,
}
BOUNDS = {"gt": ">", "ge": "≥", "lt": "<", "le": "≤"}
_writing = Lock()


def leaves(table: Mapping[str, Any], above: Key = ()) -> Iterator[tuple[Key, Any]]:
    for name, value in table.items():
        if isinstance(value, Mapping):
            yield from leaves(value, (*above, name))
        else:
            yield (*above, name), value


@dataclass(frozen=True)
class SettingsFile:
    path: Path

    @property
    def existing(self) -> Path | None:
        return self.path if self.path.is_file() else None

    def change(self, values: Mapping[Key, Any], comments: Mapping[Key, str] = {}) -> None:
        """None removes a key. The file is replaced only if the command would accept the new one."""
        with _writing:
            document = self._document()
            for key, value in values.items():
                _put(document, key, value, comments.get(key, ""))
            self.path.parent.mkdir(parents=True, exist_ok=True)
            draft = self.path.with_name(f".{self.path.name}")
            draft.write_text(tomlkit.dumps(document), "utf-8")
            try:
                settings_for("run", {"config": draft})
                rename(draft, self.path)
            finally:
                draft.unlink(missing_ok=True)

    def answer(self, choices: Sequence[tuple[Mapping[str, Any], str]]) -> None:
        """Merge each choice's settings. Its words go beside them, as a comment."""
        values = {key: value for settings, _ in choices for key, value in leaves(settings)}
        words = {key: text for settings, text in choices for key, _ in leaves(settings)}
        self.change(values, words)

    def set_thresholds(self, shown: Mapping[str, float | None]) -> None:
        """Values are as on the screen. None restores the default."""
        values: dict[Key, Any] = {}
        for name, number in shown.items():
            value = None if number is None else round(number / THRESHOLDS[name], 10)
            values[tuple(name.split("."))] = None if value is None else _checked(name, value)
        self.change(values)

    def thresholds(self, lang: Language) -> list[dict[str, Any]]:
        chosen, defaults = (_shown(each) for each in (self._settings(), Settings()))
        return [
            {
                "name": name,
                "label": Message(f"desk.threshold_{name.rpartition('.')[2]}").text(lang),
                "unit": "%" if scale == PER_CENT else "",
                "value": chosen[name],
                "default": defaults[name],
            }
            for name, scale in THRESHOLDS.items()
        ]

    def differs_from(self, stored: Mapping[str, Any]) -> bool:
        """Whether a run with the `stored` settings had other thresholds."""
        now, then = _shown(self._settings()), _shown(validated(stored, stored=True))
        return any(now[name] != then[name] for name in THRESHOLDS if name != "workers")

    def _settings(self) -> Settings:
        return settings_for("run", {"config": self.existing})

    def others(self) -> list[dict[str, Any]]:
        """The answers to questions, and whatever was written by hand."""
        document = self._document()
        return [
            {
                "key": key,
                "text": f"{'.'.join(key)} = {item.as_string()}",
                "comment": item.trivia.comment.lstrip("# "),
            }
            for key, _ in leaves(document)
            for item in [_item(document, key)]
            if ".".join(key) not in (*THRESHOLDS, "lang")
        ]

    def _document(self) -> tomlkit.TOMLDocument:
        if not self.existing:
            return tomlkit.document()
        read_toml(self.path)  # Words a fault as the command does.
        return tomlkit.parse(self.path.read_text("utf-8-sig"))


def _shown(settings: Settings) -> dict[str, float | None]:
    values = {name: attrgetter(name)(settings) for name in THRESHOLDS}
    return {name: value and round(value * THRESHOLDS[name], 8) for name, value in values.items()}


def _item(table: Any, key: Key) -> Any:
    """A value with its comment. Indexing would give a bare `bool`, without it."""
    table = reduce(getitem, key[:-1], table)
    return table.item(key[-1]) if hasattr(table, "item") else tomlkit.item(table[key[-1]])


def _put(table: MutableMapping[str, Any], key: Key, value: Any, comment: str) -> None:
    name, *below = key
    if below:
        if name not in table:
            table[name] = tomlkit.table(is_super_table=len(below) > 1)
        _put(table[name], tuple(below), value, comment)
        if not table[name]:
            del table[name]
    elif value is None:
        table.pop(name, None)
    else:
        item = tomlkit.item(value)
        words = "".join(letter if letter.isprintable() else " " for letter in comment)
        table[name] = item.comment(words) if words else item


def _checked(name: str, value: float) -> float:
    """A threshold's value. The settings' own refusals are in English, and in fractions."""
    *tables, key = name.split(".")
    section, label = type(reduce(getattr, tables, Settings())), Message(f"desk.threshold_{key}")
    try:
        return getattr(section.model_validate({key: value}), key)
    except ValidationError as error:
        if error.errors()[0]["type"] == "int_from_float":
            raise InputError(Message("desk.not_whole", name=label)) from error
        limits = ", ".join(
            f"{sign} {getattr(bound, kind) * THRESHOLDS[name]:g}"
            for bound in section.model_fields[key].metadata
            for kind, sign in BOUNDS.items()
            if hasattr(bound, kind)
        )
        raise InputError(Message("desk.out_of_range", name=label, range=limits)) from error
