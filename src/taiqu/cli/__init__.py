"""The `taiqu` command: each verb of `taiqu.api`, with its options, summary and exit status."""

import gc
import inspect
import io
import os
import sys
from collections.abc import Callable, Sequence
from typing import Annotated, Any

import typer
from typer.core import TyperCommand, TyperGroup

from taiqu import api
from taiqu._version import __version__
from taiqu.cli.options import VERBS, parameters
from taiqu.core.extras import collect_garbage_seldom
from taiqu.core.messages import InputError, Language, Message, locale_language

UNUSABLE_INPUT, SOME_AREAS_FAILED = 2, 3
# What Typer itself writes into a help page, in English.
TYPER_PHRASES = ("usage", "arguments", "options", "commands", "required", "help")


def build_app(lang: Language, verbs: Sequence[str] = VERBS) -> typer.Typer:
    """The command, with its help in this language."""

    class Translated:
        def get_help(self, context: Any) -> str:
            page = super().get_help(context)  # type: ignore[misc]
            for phrase in (Message(f"command.{name}") for name in TYPER_PHRASES):
                page = page.replace(phrase.text("en"), phrase.text(lang))
            return page

    class Group(Translated, TyperGroup): ...

    class Command(Translated, TyperCommand): ...

    app = typer.Typer(
        cls=Group,
        help=Message("command.taiqu").text(lang),
        no_args_is_help=True,
        add_completion=False,
        rich_markup_mode=None,  # Plain help starts in half the time.
        pretty_exceptions_enable=False,
    )
    version_flag = typer.Option("--version", help=Message("option.version").text(lang))

    @app.callback(invoke_without_command=True)
    def before(version: Annotated[bool, version_flag] = False) -> None:
        if version:
            print(f"taiqu {__version__}")
            raise typer.Exit

    for verb in verbs:
        about = Message(f"command.{verb}").text(lang)
        app.command(verb, cls=Command, help=about)(_command(verb, lang))
    return app


def _command(verb: str, help_lang: Language) -> Callable[..., None]:
    def command(**options: Any) -> None:
        from taiqu.cli.bars import notices, progress_bars
        from taiqu.options import language_for

        inputs = options.pop("inputs", None) or ()
        given = {name: value for name, value in options.items() if value is not None}
        lang = language_for(given)
        try:
            if verb == "desk":
                api.desk(*inputs, **given)
                return
            with notices(lang), progress_bars(lang):
                results = getattr(api, verb)(*inputs, **given)
        except InputError as error:
            print(*error.lines(lang), sep="\n", file=sys.stderr)
            raise typer.Exit(UNUSABLE_INPUT) from error
        print(results.summary())
        if results.failed:
            raise typer.Exit(SOME_AREAS_FAILED)

    command.__signature__ = inspect.Signature(parameters(verb, help_lang))  # type: ignore[attr-defined]
    return command


def main() -> None:
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):  # A console may lack Chinese, or × and ±.
            stream.reconfigure(errors="backslashreplace")
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")  # As `one_thread` has it; idle ones spin.
    os.environ.setdefault("PYDANTIC_DISABLE_PLUGINS", "1")  # It would search every package.
    collect_garbage_seldom()
    named = [verb for verb in sys.argv[1:2] if verb in VERBS]
    try:
        build_app(locale_language(), named or VERBS)(prog_name="taiqu")
    finally:
        gc.freeze()  # Or Python's exit walks every object that the imports made.
