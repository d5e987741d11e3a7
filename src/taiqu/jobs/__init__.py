"""A package per job. `STEPS` and `BACKTEST` list its steps, the main one first."""

from collections.abc import Iterable, Iterator

from taiqu.core.extras import import_needed
from taiqu.core.messages import InputError, Message
from taiqu.core.settings import Settings
from taiqu.core.step import Context, Scope, Step

CHAIN = ("check", "repair", "forecast", "supply", "loss", "outlook")


def steps_by_job(verb: str, settings: Settings) -> dict[str, tuple[Step, ...]]:
    if verb == "backtest":
        if settings.job is None:
            raise InputError(Message("fleet.which_job"))
        return {f"{verb} {settings.job}": import_needed(f"taiqu.jobs.{settings.job}").BACKTEST}
    jobs = CHAIN if verb == "run" else (verb,)
    return {job: import_needed(f"taiqu.jobs.{job}").STEPS for job in jobs}


def lacking(step: Step, context: Context) -> Message | None:
    """Why a step cannot run on these inputs."""
    if reason := step.lacks(context):
        return reason
    if step.scope != Scope.TOTALS and not context.tables & {"readings", "registers"}:
        return Message("fleet.lacks_meter_data")
    return None


def with_earlier(step: Step) -> list[Step]:
    """The step and all that it builds on."""
    return [*(found for before in step.after for found in with_earlier(before)), step]


def in_order(steps: Iterable[Step], context: Context) -> list[Step]:
    """The steps that can run, each once, after those that it reads."""

    def walk(step: Step) -> Iterator[Step]:
        if not lacking(step, context):
            for before in step.after:
                yield from walk(before)
            yield step

    return list(dict.fromkeys(found for step in steps for found in walk(step)))
