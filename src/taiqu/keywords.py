"""The options as real keywords, in each verb's signature and docstring."""

import inspect
from collections.abc import Callable
from typing import Any, TypeVar

from taiqu.core.messages import Message
from taiqu.core.options import Options, Table

Verb = TypeVar("Verb", bound=Callable[..., Any])

INPUTS = """inputs
        Files, folders of files, and polars or pandas frames. Tables are known by their columns.
    """
OUT = """out
        The results folder; by default a temporary one that lasts as long as the program.
    """


def with_options(verb: Verb) -> Verb:
    """Show each of the `Options` as a keyword in the verb's signature and docstring."""
    signature = inspect.signature(verb)
    *leading, _ = signature.parameters.values()
    keywords, described = [], INPUTS * ("inputs" in signature.parameters) + OUT
    for name, hint in Options.__annotations__.items():
        kind = hint.__origin__ if hasattr(hint, "__metadata__") else hint
        keyword = inspect.Parameter(name, inspect.Parameter.KEYWORD_ONLY, default=None)
        keywords.append(keyword.replace(annotation=kind))
        about = Message("option.table" if kind == Table | None else f"option.{name}", name=name)
        described += f"{name}\n        {about.text()}\n    "
    verb.__signature__ = signature.replace(parameters=[*leading, *keywords])  # type: ignore[attr-defined]
    verb.__doc__ = (verb.__doc__ or "").replace("{options}", described.rstrip())
    return verb
