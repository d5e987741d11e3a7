"""Imports that need an optional package, and say how to install it when it is absent."""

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
