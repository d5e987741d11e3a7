"""A run's manifest, and what it keeps of the earlier runs into the same folder."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

from taiqu._version import __version__
from taiqu.core.messages import Message
from taiqu.core.settings import COMMON_KEYS, READING_KEYS, Settings
from taiqu.core.step import Step
from taiqu.engine.cache import digest
from taiqu.engine.failures import Failures
from taiqu.engine.results.manifest import FORMAT_VERSION, Manifest, outdated_files
from taiqu.engine.store.fleet import Fleet
from taiqu.jobs import CHAIN, with_earlier
from taiqu.pipeline.summary import failure_notes

MadeWith = dict[str, Any]  # Settings by key, such as `loss.high_above`.


@dataclass(frozen=True)
class JobRecord:
    """What one job of a run gave."""

    made_with: Mapping[str, MadeWith]  # By table.
    notes: Sequence[Message]


def heading(verb: str, settings: Settings) -> Manifest:
    """A manifest with no results."""
    report = {"settings": settings.model_dump(mode="json"), "notes": [], "failures": {}}
    return {
        "product": "taiqu",
        "product_version": __version__,
        "format_version": FORMAT_VERSION,
        "written": datetime.now(UTC).isoformat(timespec="seconds"),
        "verb": verb,
        "data": None,
        **report,
        "files": {},
        "jobs": {},
        "report": report,
    }


def run_facts(verb: str, fleet: Fleet, failures: Failures) -> Manifest:
    context, settings = fleet.context, fleet.context.settings
    hashes = sorted(source["sha256"] for source in fleet.inputs)
    areas = fleet.store.areas["area"].sort()
    return heading(verb, settings) | {
        "data": digest(hashes, settings.as_of, settings.values(READING_KEYS)),
        "inputs": fleet.inputs,
        "country": context.calendar.country,
        "timezone": context.timezone,
        "first_day": str(context.span.first),
        "last_day": str(context.span.last),
        "as_of": str(context.as_of),
        "areas": {area: "failed" if area in failures else "ok" for area in areas},
        "failures": failures,
    }


def made_with(
    verb: str, steps: Iterable[Step], settings: Settings, written: Sequence[str]
) -> dict[str, MadeWith]:
    """The settings behind each table of these steps, beyond those that `data` stands for."""
    tables: dict[str, MadeWith] = {}
    for step in steps:
        keys = {key for each in with_earlier(step) for key in each.setting_keys}
        # A study tries other methods, and says in its own rows which.
        keys = (keys if _is_chain(verb) else set(COMMON_KEYS)) - {*READING_KEYS, "lang"}
        names = [name for name in step.publishes if f"{name}.parquet" in written]
        tables |= dict.fromkeys(names, settings.values(keys))
    return tables


def still_current(earlier: Manifest, facts: Manifest, jobs: Mapping[str, JobRecord]) -> Manifest:
    """The earlier manifest without the files and jobs that this run puts out of date."""
    used = _merged(jobs) if _is_chain(facts["verb"]) else {}
    outdated = outdated_files(earlier, facts["data"], used)
    written = {table for record in jobs.values() for table in record.made_with}
    for job in jobs.keys() & earlier["jobs"].keys():  # It may no longer give all that it gave.
        outdated |= {f"{table}.parquet" for table in set(earlier["jobs"][job]["tables"]) - written}
    files = {name: entry for name, entry in earlier["files"].items() if name not in outdated}
    kept = {
        job: record
        for job, record in earlier["jobs"].items()
        if earlier["data"] == facts["data"]
        and job not in jobs
        and all(f"{table}.parquet" in files for table in record["tables"])
    }
    return earlier | {"files": files, "jobs": kept}


def joined(
    kept: Manifest,
    facts: Manifest,
    jobs: Mapping[str, JobRecord],
    input_notes: Sequence[Message],
    files: Mapping[str, Any],
    written: Sequence[str],
) -> Manifest:
    """This run's manifest. `files` lists all that taiqu owns, and `written` this run's names."""
    by_table = {table: own for record in jobs.values() for table, own in record.made_with.items()}
    stems, entries = {Path(name).stem for name in written}, {}
    for name, entry in files.items():
        if name in written:
            entry = entry | {"made_with": by_table.get(Path(name).stem, _merged(jobs))}
        elif name not in kept["files"] or Path(name).stem in stems:  # Or in another format.
            entry = entry | {"data": None}
        entries[name] = entry
    records = kept["jobs"] | {
        job: {
            "tables": list(record.made_with),
            "notes": [note.record() for note in record.notes],
            "failures": facts["failures"],
        }
        for job, record in jobs.items()
    }
    failures = {
        area: why for record in records.values() for area, why in record["failures"].items()
    }
    ordered = [records[job] for job in dict.fromkeys([*CHAIN, *records]) if job in records]
    notes = [
        *(note.record() for note in input_notes),
        *dict.fromkeys(note for record in ordered for note in record["notes"]),
        *(note.record() for note in failure_notes(failures)),
    ]
    report = {"settings": _report_settings(kept, facts, jobs), "notes": notes, "failures": failures}
    return facts | {"files": entries, "jobs": records, "report": report}


def _report_settings(
    kept: Manifest, facts: Manifest, jobs: Mapping[str, JobRecord]
) -> dict[str, Any]:
    """This run's or, if earlier jobs' tables remain, theirs with what this run's job changes."""
    new, verb = facts["settings"], facts["verb"]
    if verb == "run" or not kept["jobs"]:
        return new
    settings = dict(kept["report"]["settings"])
    if verb in CHAIN:
        settings |= {verb: new[verb]}
        for key, value in _merged(jobs).items():
            table, _, name = key.partition(".")
            settings[table] = settings[table] | {name: value} if name else value
    return settings


def _merged(jobs: Mapping[str, JobRecord]) -> MadeWith:
    tables = (own for record in jobs.values() for own in record.made_with.values())
    return {key: value for own in tables for key, value in own.items()}


def _is_chain(verb: str) -> bool:
    return verb == "run" or verb in CHAIN
