"""A verb from start to finish: ingest, fit, batches, fleet pass, reports, commit."""

import os
from collections.abc import Callable, Mapping, Sequence
from contextlib import nullcontext
from pathlib import Path
from typing import Any

import polars as pl

from taiqu.core.messages import InputError, Message
from taiqu.core.settings import Settings, validated
from taiqu.core.step import Context, Step
from taiqu.engine.cache import scan
from taiqu.engine.execution.publish import fleet_pass, prepare, write_tables
from taiqu.engine.execution.runner import Runner
from taiqu.engine.execution.workers import Workers
from taiqu.engine.failures import Failures, contained
from taiqu.engine.ingest.fleet import ingest
from taiqu.engine.ingest.sources import find_sources
from taiqu.engine.records.database import Records
from taiqu.engine.results.folder import Folder, open_results, writing
from taiqu.engine.results.manifest import Manifest, read_manifest
from taiqu.engine.results.parts import scan_table
from taiqu.jobs import in_order, lacking, steps_by_job
from taiqu.pipeline.filled_reports import with_report_answers
from taiqu.pipeline.manifest import JobRecord, heading, joined, made_with, run_facts, still_current
from taiqu.pipeline.summary import failure_notes, reading_notes
from taiqu.results import Results

DEMO_EXPORTS = "exports"
REPORTS = ("report.html", "report.xlsx")
FLEET_TABLES = ("inputs", "areas", "meters", "archive_changes")  # Every verb writes these.


def execute(
    verb: str,
    inputs: Sequence[Any],
    out: Path,
    settings: Settings,
    first_notes: Sequence[Message] = (),
    running: Workers | None = None,
) -> Results:
    wanted = steps_by_job(verb, settings)
    paths = [Path(given) for given in inputs if isinstance(given, str | os.PathLike)]
    shared = nullcontext(running) if running else Workers(settings)
    with writing(out, paths) as folder, shared as workers:
        records = Records(folder.path)
        balanced = any(job.endswith(("loss", "outlook")) for job in wanted)
        sources = find_sources(inputs, folder.work)
        workers.expect(sum(source.size_bytes for source in sources if not source.refusal))
        workers.preload([f"taiqu.jobs.{job.split()[-1]}" for job in wanted])
        fleet = ingest(sources, settings, folder.work, workers, records, balanced)
        possible, skipped = _possible(verb, wanted, fleet.context)
        asked = [step for steps in possible.values() for step in steps]
        tables = [*dict.fromkeys(name for step in asked for name in step.publishes), *FLEET_TABLES]
        folder.claim([f"{name}.parquet" for name in tables] + list(REPORTS) * (verb == "run"))

        steps = in_order(asked, fleet.context)
        if any(step.prepare for step in steps):
            fleet = with_report_answers(fleet, folder, records)
        runner = Runner(fleet, folder.work, folder.models(), workers)
        prepared = prepare(runner, steps, records)
        runner.run(steps)
        gathered = fleet_pass(runner, steps, prepared)
        write_tables(gathered, tables, runner, folder.staged)

        jobs = {}
        for job, own in possible.items():
            said = [note for step in in_order(own, fleet.context) for note in gathered.notes[step]]
            jobs[job] = JobRecord(
                made_with(verb, own, settings, _staged(folder)), said + skipped[job]
            )
        earlier = read_manifest(folder.path) or heading(verb, settings)
        kept = still_current(earlier, run_facts(verb, fleet, {}), jobs)
        _keep_other_backtests(folder, kept)
        input_notes = [*first_notes, *reading_notes(fleet), *runner.notes, *_revisions(folder)]
        used = {source["sha256"] for source in fleet.inputs}
        passed_over = {s.name: s.sha256 for s in sources if s.sha256 and s.sha256 not in used}

        def staged_manifest(entries: Callable[[Manifest], dict[str, Any]]) -> Manifest:
            facts = run_facts(verb, fleet, runner.failures) | {"passed_over": passed_over}
            return joined(kept, facts, jobs, input_notes, entries(facts), _staged(folder))

        with contained("report", runner.failures), folder.all_or_none() as drafts:
            # The reports need only the new files' names, so these are not hashed yet.
            listed = staged_manifest(
                lambda facts: {n: {"data": facts["data"]} for n in _staged(folder)}
            )
            new = Results(folder.staged, listed).as_reported()
            undrawn = _present(new, settings, drafts, workers, reports=verb == "run")
            runner.failures |= undrawn | runner.failures
        job_notes = dict.fromkeys(note for record in jobs.values() for note in record.notes)
        notes = [*input_notes, *job_notes, *failure_notes(runner.failures), *folder.set_aside()]
        records.append(gathered.records)  # First, so that no published case is unknown to them.
        results = _commit(folder, staged_manifest(folder.entries), notes, out)
        runner.tidy()
    return results


def redraw(
    out: Path, areas: Sequence[str], offices: Sequence[str], options: dict[str, Any]
) -> Results:
    """Reports from stored results, under the settings that those were made with."""
    from taiqu.reporting import write_reports

    open_results(out)  # Refuses another kind of folder before anything is written there.
    with writing(out, []) as folder:
        results = Results(out)
        shown = results.as_reported()
        settings = validated(shown.manifest["settings"] | options, stored=True)
        with Workers(settings) as idle:  # Never started, so a stored cluster is not called.
            undrawn = write_reports(shown, settings, folder.staged, idle, areas, offices)
        written = Message("fleet.written", folder=out, files=", ".join(_staged(folder)))
        notes = [*failure_notes(undrawn), *folder.set_aside(), written]
        manifest = results.manifest | {"files": folder.entries(results.manifest)}
        folder.commit(manifest)
    ended = {"notes": [note.record() for note in notes], "failures": undrawn}
    return Results(out, manifest | ended | {"settings": settings.model_dump(mode="json")})


def _possible(
    verb: str, jobs: Mapping[str, Sequence[Step]], context: Context
) -> tuple[dict[str, list[Step]], dict[str, list[Message]]]:
    """Each job's steps that the inputs allow, and a line if its main step is not among them."""
    possible, skipped = {}, {}
    for job, steps in jobs.items():
        possible[job] = [step for step in steps if not lacking(step, context)]
        reason = lacking(steps[0], context)
        if reason and verb != "run":
            raise InputError(Message("fleet.cannot", job=verb, reason=reason))
        skipped[job] = [Message("fleet.skipped", job=job, reason=reason)] if reason else []
    return possible, skipped


def _staged(folder: Folder) -> list[str]:
    return sorted(path.name for path in folder.staged.iterdir())


def _keep_other_backtests(folder: Folder, kept: Manifest) -> None:
    """Back-tests of several jobs share one table."""
    new, old = (place / "backtest.parquet" for place in (folder.staged, folder.path))
    others = [job.removeprefix("backtest ") for job in kept["jobs"] if job.startswith("backtest ")]
    if new.exists() and old.exists():
        rows = [scan(old).filter(pl.col("job").is_in(others)), scan(new)]
        pl.concat(rows, how="diagonal_relaxed").collect().write_parquet(new)


def _revisions(folder: Folder) -> list[Message]:
    """Stage the daily loss figures that differ from those published before, current or not."""
    places = (folder.path, folder.staged)
    if "loss.parquet" not in folder.owned or not all((p / "loss.parquet").exists() for p in places):
        return []
    from taiqu.jobs.loss.balance.revisions import revised

    table = revised(*(scan_table(place / "loss.parquet") for place in places))
    table.write_parquet(folder.staged / "revisions.parquet")
    return [Message("fleet.revised", count=len(table))] if len(table) else []


def _present(
    new: Results, settings: Settings, folder: Path, workers: Workers, reports: bool
) -> Failures:
    if settings.format != "parquet":
        from taiqu.reporting import export_table

        for name in new:
            export_table(new, name, settings, folder)
    if not reports:
        return {}
    from taiqu.reporting import write_reports

    return write_reports(new, settings, folder, workers, long_tables=False)


def _commit(folder: Folder, manifest: Manifest, notes: list[Message], out: Path) -> Results:
    entries = manifest["files"].items()
    if older := [name for name, entry in entries if not entry["data"] and name != DEMO_EXPORTS]:
        notes.append(Message("fleet.older_files", files=", ".join(older)))
    notes.append(Message("fleet.written", folder=out, files=", ".join(_staged(folder))))
    folder.commit(manifest | {"notes": [note.record() for note in notes]})
    return Results(folder.path)
