"""Each verb's arguments and flags, as Typer takes them."""

from inspect import Parameter
from pathlib import Path
from typing import Annotated, Any

import typer

from taiqu.core.messages import Language, Message
from taiqu.core.options import COMPUTING, READING, Flag, Options

VERBS = (
    *("desk", "run", "demo", "check", "repair", "forecast", "supply", "loss", "outlook"),
    *("backtest", "relate", "classify", "report"),
)
# What is not among the `Options`, and what the desk takes of them.
OWN_FLAGS = {
    "desk": {
        "out": Flag("DIR", kind=Path),
        "config": Flag("FILE", kind=Path),
        "port": Flag("N", kind=int),
        "no_browser": Flag(None, kind=bool),
        "lang": Flag("zh|en"),
    },
    "demo": {"areas": Flag("N", kind=int)},
    "report": {"area": Flag("ID", kind=list[str]), "office": Flag("NAME", kind=list[str])},
}


def parameters(verb: str, lang: Language) -> list[Parameter]:
    def described(name: str) -> str:
        return Message(f"option.{name}").text(lang)

    def parameter(name: str, kind: Any, about: Any, required: bool = False) -> Parameter:
        default = Parameter.empty if required else None
        kind = kind if required else kind | None
        return Parameter(
            name, Parameter.KEYWORD_ONLY, default=default, annotation=Annotated[kind, about]
        )

    leading = []
    if verb == "report":
        folder = typer.Argument(metavar="DIR", help=described("folder"))
        leading.append(parameter("folder", Path, folder, required=True))
    if verb in (*READING, "desk"):
        inputs = typer.Argument(metavar="INPUT", help=described("inputs"))
        leading.append(parameter("inputs", list[Path], inputs, required=verb != "desk"))
    if verb in COMPUTING:
        out = typer.Option(metavar="DIR", help=described("out"))
        leading.append(parameter("out", Path, out, required=True))
    shared = {
        name: flag
        for name, hint in Options.__annotations__.items()
        for flag in getattr(hint, "__metadata__", ())
        if verb in flag.verbs
    }
    return leading + [
        parameter(name, flag.kind, typer.Option(spelled, metavar=flag.metavar, help=text))
        for name, flag in (OWN_FLAGS.get(verb, {}) | shared).items()
        for spelled, text in [(f"--{name.replace('_', '-')}", described(name))]
    ]
