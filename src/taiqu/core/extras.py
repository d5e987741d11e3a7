"""Methods are imported when asked for, so that an absent extra costs only its own methods."""

from collections.abc import Mapping
from importlib import import_module
from typing import Any

from taiqu.core.messages import InputError, Message

EXTRAS = {
    "torch": "neural",
    "safetensors": "neural",
    "chronos": "chronos",
    "distributed": "cluster",
}


def import_needed(module: str) -> Any:
    try:
        return import_module(module)
    except ModuleNotFoundError as error:
        if error.name not in EXTRAS:
            raise
        message = Message("core.needs_extra", package=error.name, extra=EXTRAS[error.name])
        raise InputError(message) from error
    except OSError as error:  # LightGBM's wheels leave OpenMP to the system.
        raise InputError(Message("core.needs_library", cause=error)) from error


def find_method(registry: Mapping[str, str], name: str) -> Any:
    """The method that a job's registry lists as `package.module` or `package.module:object`."""
    if name not in registry:
        raise InputError(Message("core.unknown_method", name=name, known=", ".join(registry)))
    module, _, member = registry[name].partition(":")
    return getattr(import_needed(module), member) if member else import_needed(module)
