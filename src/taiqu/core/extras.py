"""Imports that wait until they are needed. An absent optional package says how to install it."""

import gc
from importlib import import_module
from typing import Any

from taiqu.core.messages import InputError, Message

EXTRAS = {
    "torch": "neural",
    "safetensors": "neural",
    "chronos": "chronos",
    "distributed": "cluster",
}


def collect_garbage_seldom() -> None:
    """For a process of our own. By default each full collection walks all that was imported."""
    gc.set_threshold(50_000)


def import_needed(module: str) -> Any:
    collecting = gc.isenabled()
    gc.disable()  # Imports leave no garbage, and looking for it takes a tenth of their time.
    try:
        return import_module(module)
    except ModuleNotFoundError as error:
        if error.name not in EXTRAS:
            raise
        message = Message("core.needs_extra", package=error.name, extra=EXTRAS[error.name])
        raise InputError(message) from error
    except OSError as error:  # PyTorch needs the system's C++ runtime.
        raise InputError(Message("core.needs_library", cause=error)) from error
    finally:
        if collecting:
            gc.enable()
