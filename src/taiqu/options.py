"""Settings from a verb's options, which the command and Python may spell in several ways."""

from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any, get_args

from taiqu.core.messages import InputError, Language, Message, locale_language
from taiqu.core.options import Job, Place
from taiqu.core.settings import Settings, read_toml, validated

SETTINGS_FILE = "settings.toml"


def kept_settings_file(out: Place | None, options: Mapping[str, Any]) -> Path | None:
    """The results folder's own settings file, which serves unless `config` names another."""
    if out is None or options.get("config") is not None:
        return None
    return path if (path := Path(out, SETTINGS_FILE)).is_file() else None


def settings_for(verb: str, options: Mapping[str, Any]) -> Settings:
    """The defaults, then the `config` file, then the `calendar` file, then the other options."""
    given = {name: value for name, value in options.items() if value is not None}
    layers = [read_toml(given.pop(name)) for name in ("config", "calendar") if name in given]
    job = (
        given.get("job") or (layers[0].get("job") if layers else None)
        if verb == "backtest"
        else verb
    )
    values: dict[str, Any] = {}
    for layer in (*layers, given):
        for name, value in layer.items():
            if name in ("method", "column", "role"):
                value = _pairs(
                    name, value, job if name == "method" and job in get_args(Job) else None
                )
            values[name] = _merged(values.get(name), value)
    return validated(values)


def _merged(old: Any, new: Any) -> Any:
    """A later layer overrides a table key by key."""
    if isinstance(old, Mapping) and isinstance(new, Mapping):
        return {**old, **{key: _merged(old.get(key), value) for key, value in new.items()}}
    return new


def language_for(options: Mapping[str, Any]) -> Language:
    """The language to refuse in, even if other settings are at fault."""
    with suppress(InputError):
        file = options.get("config") or kept_settings_file(options.get("out"), options)
        stored = read_toml(file) if file else {}
        if lang := options.get("lang") or stored.get("lang"):
            return validated({"lang": lang}).lang
    return locale_language()


def _pairs(option: str, value: Any, default_key: str | None) -> Any:
    """`KEY=VALUE`, or a list of those, as a dict."""
    if not isinstance(value, str | list | tuple):  # A dict, or the caller's own method.
        return {default_key: value} if default_key and not isinstance(value, Mapping) else value
    pairs = {}
    for text in [value] if isinstance(value, str) else value:
        key, _, name = str(text).rpartition("=")
        if key or default_key:
            pairs[key or default_key] = name
        elif (option, name) != ("method", "auto"):
            raise InputError(Message(f"fleet.{option}_needs_pair", value=text))
    return pairs
