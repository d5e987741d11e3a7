"""The command's options, each described once, and the verbs that take them."""

from inspect import Parameter
from pathlib import Path
from typing import Annotated, Any

import typer


def _option(name: str, kind: Any, metavar: str | None, text: str) -> Parameter:
    option = typer.Option(f"--{name.replace('_', '-')}", metavar=metavar, help=text)
    return Parameter(
        name, Parameter.KEYWORD_ONLY, default=None, annotation=Annotated[kind | None, option]
    )


def _required(name: str, kind: Any, described: Any) -> Parameter:
    return Parameter(name, Parameter.KEYWORD_ONLY, annotation=Annotated[kind, described])


_ALL = (
    _required("inputs", list[Path], typer.Argument(help="Files, or folders of files.")),
    _required("folder", Path, typer.Argument(help="A results folder.")),
    _required("out", Path, typer.Option(metavar="DIR", help="The results folder.")),
    _option("method", list[str], "NAME", "auto by default; run takes JOB=NAME."),
    _option("job", str, "JOB", "repair, forecast, supply or outlook."),
    _option("days", int, "N", "Days of load to forecast (1)."),
    _option("months", int, "N", "Months of supply to forecast (1)."),
    _option("areas", int, "N", "How many areas to simulate."),
    _option("area", list[str], "ID", "Draw this area's page."),
    _option("as_of", str, "DATE", "The last day of readings to use, as 2026-03-31."),
    _option("country", str, "CC", "Holiday calendar; CN when the headers are Chinese."),
    _option("calendar", Path, "FILE", "TOML with your own holidays and working_days."),
    _option("column", list[str], "HEADER=NAME", "Name a column that taiqu does not know."),
    _option("unit", str, "NAME", "What a wide file holds: kw, mw, kwh, volts or amps."),
    _option("stamps", str, "start|end", "Which end of its interval a stamp names."),
    _option("timezone", str, "ZONE", "The zone of stamps that carry none."),
    _option("date_order", str, "dmy|mdy|ymd", "How to read dates such as 01/02/2024."),
    _option("encoding", str, "NAME", "The encoding of text files, such as gb18030."),
    _option("decimal", str, ".|,", "The decimal mark of numbers such as 1,234."),
    _option("side", str, "primary|secondary", "Whether curves already carry the multiplier."),
    _option("register_day", str, "opens|closes", "What a register with only a date does to it."),
    _option("config", Path, "FILE", "TOML with thresholds, and any of these options."),
    _option("format", str, "parquet|csv|xlsx", "Write the tables in this format too."),
    _option("lang", str, "zh|en", "The language; by default the system's."),
    _option("seed", int, "N", "The random seed (0)."),
    _option("workers", int, "N", "Local processes; by default one per core."),
    _option("scheduler", str, "ADDRESS", "Run on this Dask cluster."),
    _option("refit", bool, None, "Fit the pooled models again."),
)
OPTIONS = {parameter.name: parameter for parameter in _ALL}

_READING = (
    "column",
    "unit",
    "stamps",
    "timezone",
    "date_order",
    "encoding",
    "decimal",
    "side",
    "register_day",
)
_RUNNING = ("config", "format", "lang", "seed", "workers", "scheduler", "refit")
_COMMON = ("as_of", "country", "calendar", *_RUNNING)


def _verb(*own: str) -> tuple[str, ...]:
    return ("inputs", "out", *own, *_READING, *_COMMON)


OPTIONS_OF = {
    "run": _verb("method", "days", "months"),
    "demo": ("out", "areas", "method", "days", "months", *_COMMON),
    "check": _verb(),
    "repair": _verb("method"),
    "forecast": _verb("method", "days"),
    "supply": _verb("method", "months"),
    "loss": _verb(),
    "outlook": _verb("method"),
    "backtest": _verb("job", "method", "days", "months"),
    "relate": _verb(),
    "classify": _verb(),
    "report": ("folder", "area", "lang"),
}
