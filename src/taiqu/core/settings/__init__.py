"""Every option and threshold, from defaults, a TOML file and the caller, in that order."""

import os
import tomllib
from collections import defaultdict
from collections.abc import Iterable, Mapping
from datetime import date
from pathlib import Path
from typing import Any, Literal, Self, get_args

from pydantic import Field, ValidationError, field_serializer, field_validator

from taiqu.core.messages import InputError, Language, Message, locale_language
from taiqu.core.options import Job as Job
from taiqu.core.settings.check import CheckSettings
from taiqu.core.settings.forecast import ForecastSettings
from taiqu.core.settings.loss import LossSettings
from taiqu.core.settings.outlook import OutlookSettings
from taiqu.core.settings.reading import ReadingOptions as ReadingOptions
from taiqu.core.settings.repair import RepairSettings
from taiqu.core.settings.report import ReportSettings
from taiqu.core.settings.section import Section
from taiqu.core.settings.supply import SupplySettings


class Settings(ReadingOptions):
    method: dict[Job, Any] = Field(default={}, validate_default=True)
    """Each job's method, by name or as the caller's own object; `auto` where none is given."""
    job: Job | None = None
    """The job that `backtest` scores."""
    as_of: date | None = None
    """The last day of readings to use."""
    days: int = Field(default=1, ge=1, le=14)
    """Days of load to forecast."""
    months: int = Field(default=1, ge=1, le=24)
    """Months of supply to forecast."""
    country: str | None = None
    """The holiday calendar, as a code such as CN."""
    holidays: tuple[date, ...] = ()
    """Days off beyond the country's calendar."""
    working_days: tuple[date, ...] = ()
    """Make-up working days beyond the country's calendar."""
    format: Literal["parquet", "csv", "xlsx"] = "parquet"
    """The format of result tables."""
    lang: Language = Field(default_factory=locale_language)
    """The language of messages and reports."""
    seed: int = Field(default=0, ge=0, lt=2**31)
    """Seeds every random choice."""
    workers: int | None = Field(default=None, ge=1, le=256)
    """Local processes; by default one per core, where the work is large enough."""
    scheduler: str | None = None
    """The address of a Dask scheduler."""
    refit: bool = False
    """Fit the pooled models again, even if the stored ones are fresh."""
    refit_days: int = Field(default=28, ge=1)
    """The age, in days of data, at which a stored model is fitted again."""
    recent_days: int = Field(default=70, ge=14, le=190)
    """The days of meter data that diagnosis, fitting and back-tests look at."""
    batch_rows: int = Field(default=16_000_000, ge=1)
    """About how many input rows of one channel a worker holds at a time, at the most."""

    check: CheckSettings = CheckSettings.model_construct()
    repair: RepairSettings = RepairSettings.model_construct()
    forecast: ForecastSettings = ForecastSettings.model_construct()
    supply: SupplySettings = SupplySettings.model_construct()
    loss: LossSettings = LossSettings.model_construct()
    outlook: OutlookSettings = OutlookSettings.model_construct()
    report: ReportSettings = ReportSettings.model_construct()

    @field_validator("method")
    @classmethod
    def _every_job(cls, given: dict[Job, Any]) -> dict[Job, Any]:
        return {job: given.get(job, "auto") for job in get_args(Job)}

    @field_serializer("method")
    def _by_name(self, methods: dict[Job, Any]) -> dict[Job, str]:
        return {job: method_name(method) for job, method in methods.items()}

    def method_for(self, job: Job) -> Any:
        return self.method[job]

    @property
    def has_own_method(self) -> bool:
        """Whether a method is the caller's object, which may differ from one call to the next."""
        return not all(isinstance(each, str) for each in vars(self).get("method", {}).values())

    def only(self, keys: Iterable[str]) -> Self:
        """A copy with just these keys, such as `loss.high_above`. Reading any other raises."""
        return _narrowed(self, _as_tree(keys))

    def values(self, keys: Iterable[str]) -> dict[str, Any]:
        """These settings as JSON values. A table's are listed one by one, as `loss.high_above`."""
        flat: dict[str, Any] = {}
        for key, value in self.model_dump(mode="json", include=_as_tree(keys)).items():
            is_table = key == "method" or isinstance(getattr(self, key), Section)
            flat |= {f"{key}.{name}": value[name] for name in value} if is_table else {key: value}
        return flat


# What the files say depends on these.
READING_KEYS = tuple(ReadingOptions.model_fields)
# Every step depends on these: they shape its arrays, its calendar or its sample.
COMMON_KEYS = (
    *READING_KEYS,
    *("check", "country", "holidays", "working_days", "recent_days", "seed"),
)


def method_name(method: Any) -> str:
    """What results call a method: its name, its `name` attribute, or else its class."""
    return method if isinstance(method, str) else getattr(method, "name", type(method).__name__)


def _as_tree(keys: Iterable[str]) -> dict[str, Any]:
    """As pydantic's `include` takes them: True for a whole setting, a set for part of a table."""
    parts: dict[str, set[str]] = defaultdict(set)
    for key in keys:
        table, _, name = key.partition(".")
        parts[table].add(name)
    return {table: "" in names or names for table, names in parts.items()}


def _narrowed(settings: Any, tree: Mapping[str, Any]) -> Any:
    if isinstance(settings, dict):
        return {name: settings[name] for name in tree}
    narrow = settings.model_copy()
    vars(narrow).clear()
    for name, part in tree.items():
        value = getattr(settings, name)
        vars(narrow)[name] = value if part is True else _narrowed(value, dict.fromkeys(part, True))
    return narrow


def read_toml(path: str | os.PathLike[str]) -> dict[str, Any]:
    try:
        found = tomllib.loads(Path(path).read_text(encoding="utf-8-sig"))
    except (OSError, ValueError) as error:
        raise InputError(Message("core.bad_config", file=path, cause=error)) from error
    return {key.replace("-", "_"): value for key, value in found.items()}


def validated(values: Mapping[str, Any], stored: bool = False) -> Settings:
    """`stored` values may be an earlier release's, with keys that are no longer used."""
    try:
        return Settings.model_validate(values, extra="ignore" if stored else "forbid")
    except ValidationError as error:
        first = error.errors()[0]
        key = ".".join(map(str, first["loc"]))
        if first["type"] == "extra_forbidden":
            raise InputError(Message("core.unknown_setting", key=key)) from error
        message = Message("core.bad_setting", key=key, value=first["input"], cause=first["msg"])
        raise InputError(message) from error
