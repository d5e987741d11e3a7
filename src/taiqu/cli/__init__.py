"""The `taiqu` command: each verb of `taiqu.api`, with its options, summary and exit status."""

import inspect
import io
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Annotated, Any

import typer

from taiqu import api
from taiqu._version import __version__
from taiqu.cli.options import OPTIONS, OPTIONS_OF
from taiqu.core.messages import InputError

UNUSABLE_INPUT, SOME_AREAS_FAILED = 2, 3

app = typer.Typer(
    help="Repair, forecasts and line loss for low-voltage transformer areas (台区).",
    no_args_is_help=True,
    add_completion=False,
    rich_markup_mode=None,  # Plain help starts in half the time.
    pretty_exceptions_enable=False,
)


@app.callback(invoke_without_command=True)
def _before(
    version: Annotated[bool, typer.Option("--version", help="Show the version.")] = False,
) -> None:
    if version:
        print(f"taiqu {__version__}")
        raise typer.Exit


def _command(verb: str) -> Callable[..., None]:
    function = getattr(api, verb)

    def command(inputs: list[Path] | None = None, **options: Any) -> None:
        from taiqu.cli.bars import progress_bars
        from taiqu.options import language_for

        given = {name: value for name, value in options.items() if value is not None}
        lang = language_for(given)
        try:
            with progress_bars(lang):
                results = function(*(inputs or ()), **given)
        except InputError as error:
            print(*error.lines(lang), sep="\n", file=sys.stderr)
            raise typer.Exit(UNUSABLE_INPUT) from error
        print(results.summary())
        if results.failed:
            raise typer.Exit(SOME_AREAS_FAILED)

    command.__doc__ = function.__doc__
    command.__signature__ = inspect.Signature([OPTIONS[name] for name in OPTIONS_OF[verb]])  # type: ignore[attr-defined]
    return command


def main() -> None:
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):  # A console may lack Chinese, or × and ±.
            stream.reconfigure(errors="backslashreplace")
    app(prog_name="taiqu")


for _verb in OPTIONS_OF:
    app.command(_verb)(_command(_verb))
