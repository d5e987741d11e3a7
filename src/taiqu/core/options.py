"""The options of the verbs, as a caller spells them.

The Python keywords and the command's flags are both made from `Options`, and a settings file has
the same keys. `Settings` holds their checked values, and `wording/option.toml` describes them.
This module imports nothing heavy, so that `import taiqu` and `taiqu --help` are quick.
"""

from collections.abc import Mapping, Sequence
from datetime import date
from os import PathLike
from typing import Annotated, Any, Literal, NamedTuple, TypeAlias, TypedDict

from taiqu.core.messages import Language

Place: TypeAlias = str | PathLike[str]
Table: TypeAlias = Mapping[str, Any]  # A table of the settings file, such as `[loss]`.
Pairs: TypeAlias = Mapping[str, str] | Sequence[str]  # A dict, or texts as `KEY=VALUE`.
Job: TypeAlias = Literal["repair", "forecast", "supply", "outlook"]

FITTING = ("run", "demo", "repair", "forecast", "supply", "outlook", "backtest")
READING = ("run", "check", "loss", "relate", "classify", *FITTING[2:])
COMPUTING = ("demo", *READING)


class Flag(NamedTuple):
    """Marks an option that these verbs also take on the command line."""

    metavar: str | None
    verbs: Sequence[str] = COMPUTING
    kind: Any = str


class Options(TypedDict, total=False):
    method: Annotated[object, Flag("NAME", FITTING, list[str])]
    job: Annotated[Job | None, Flag("JOB", ("backtest",))]
    days: Annotated[int | None, Flag("N", ("run", "demo", "forecast", "backtest"), int)]
    months: Annotated[int | None, Flag("N", ("run", "demo", "supply", "backtest"), int)]

    column: Annotated[Pairs | None, Flag("HEADER=NAME", READING, list[str])]
    role: Annotated[Pairs | None, Flag("WORD=ROLE", READING, list[str])]
    file: Mapping[str, Table] | None
    customer_details: bool | None
    unit: Annotated[str | None, Flag("NAME", READING)]
    stamps: Annotated[Literal["start", "end"] | None, Flag("start|end", READING)]
    timezone: Annotated[str | None, Flag("ZONE", READING)]
    date_order: Annotated[Literal["dmy", "mdy", "ymd"] | None, Flag("dmy|mdy|ymd", READING)]
    encoding: Annotated[str | None, Flag("NAME", READING)]
    decimal: Annotated[Literal[".", ","] | None, Flag(".|,", READING)]
    side: Annotated[Literal["primary", "secondary"] | None, Flag("primary|secondary", READING)]
    register_day: Annotated[Literal["opens", "closes"] | None, Flag("opens|closes", READING)]
    sentinels: Sequence[float] | None
    max_unpacked_gb: float | None

    as_of: Annotated[date | str | None, Flag("DATE")]
    country: Annotated[str | None, Flag("CC")]
    calendar: Annotated[Place | None, Flag("FILE")]
    holidays: Sequence[date | str] | None
    working_days: Sequence[date | str] | None
    recent_days: int | None

    config: Annotated[Place | None, Flag("FILE")]
    format: Annotated[Literal["parquet", "csv", "xlsx"] | None, Flag("parquet|csv|xlsx")]
    lang: Annotated[Language | None, Flag("zh|en", (*COMPUTING, "report"))]
    seed: Annotated[int | None, Flag("N", kind=int)]
    workers: Annotated[int | None, Flag("N", kind=int)]
    scheduler: Annotated[str | None, Flag("ADDRESS")]
    batch_rows: int | None
    refit: Annotated[bool | None, Flag(None, kind=bool)]
    refit_days: int | None

    check: Table | None
    repair: Table | None
    forecast: Table | None
    supply: Table | None
    loss: Table | None
    outlook: Table | None
    report: Table | None
