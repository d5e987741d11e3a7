"""A verb from start to finish: ingest, fit, batches, fleet pass, reports, commit."""

import os
from collections.abc import Sequence
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

from taiqu._version import __version__
from taiqu.core.messages import InputError, Message
from taiqu.core.settings import Settings, validated
from taiqu.core.step import Context, Step
from taiqu.engine.cache import digest
from taiqu.engine.execution.publish import fleet_pass, write_tables
from taiqu.engine.execution.runner import Runner
from taiqu.engine.execution.workers import Workers
from taiqu.engine.failures import Failures, contained
from taiqu.engine.ingest.fleet import Fleet, ingest
from taiqu.engine.ingest.sources import find_sources
from taiqu.engine.results.folder import Folder, open_results, writing
from taiqu.engine.results.opened import FORMAT_VERSION, Results, read_manifest
from taiqu.engine.results.revisions import revised
from taiqu.jobs import in_order, lacking, steps_by_job
from taiqu.summary import failure_notes, reading_notes

DEMO_EXPORTS = "exports"
REPORTS = ("report.html", "report.xlsx")


def execute(verb: str, inputs: Sequence[Any], out: Path, settings: Settings) -> Results:
    jobs = steps_by_job(verb, settings)
    paths = [Path(given) for given in inputs if isinstance(given, str | os.PathLike)]
    with writing(out, paths) as folder, Workers(settings) as workers:
        fleet = ingest(find_sources(inputs, folder.work), settings, folder.work, workers)
        asked, skipped = _possible(jobs, fleet.context)
        tables = list(dict.fromkeys(name for step in asked for name in step.publishes))
        tables += ["areas", "meters"]
        folder.claim([f"{name}.parquet" for name in tables] + list(REPORTS) * (verb == "run"))

        steps = in_order(asked, fleet.context)
        runner = Runner(fleet, folder.work, folder.models(), workers)
        runner.run(steps)
        gathered = fleet_pass(runner, steps)
        write_tables(gathered, tables, runner, folder.staged)

        notes = [*reading_notes(fleet), *runner.notes, *gathered.notes, *skipped]
        manifest = _manifest(verb, fleet, runner.failures)
        notes += _revisions(folder, _staged(folder, manifest, notes))
        with contained("report", runner.failures), folder.all_or_none() as scratch:
            new = _staged(folder, manifest, notes + failure_notes(runner.failures))
            undrawn = _present(new, settings, scratch, workers, reports=verb == "run")
            runner.failures |= undrawn | runner.failures
        manifest = _manifest(verb, fleet, runner.failures)
        results = _commit(folder, manifest, notes + failure_notes(runner.failures), out)
        runner.tidy()
    return results


def demo(out: Path, settings: Settings, areas: int | None) -> Results:
    from taiqu.simulate import write_demo

    with writing(out, []) as folder:
        folder.claim([DEMO_EXPORTS])
        (folder.staged / DEMO_EXPORTS).mkdir()
        write_demo(folder.staged / DEMO_EXPORTS, settings.seed, areas)
        folder.set_aside()
        manifest = read_manifest(folder.path) or _heading("demo", settings)
        folder.commit(manifest | {"files": folder.entries(_heading("demo", settings))})
    return execute("run", [out / DEMO_EXPORTS], out, settings)


def redraw(out: Path, areas: Sequence[str], options: dict[str, Any]) -> Results:
    """Reports from stored results, under the settings of the run that stored them."""
    from taiqu.reporting import write_reports

    open_results(out)  # Refuses another kind of folder before anything is written there.
    with writing(out, []) as folder:
        results = Results(out)
        settings = validated(results.manifest["settings"] | options, stored=True)
        with Workers(settings) as idle:  # Never started, so a stored cluster is not called.
            undrawn = write_reports(results, settings, folder.staged, idle, areas)
        names = ", ".join(sorted(path.name for path in folder.staged.iterdir()))
        written = Message("fleet.written", folder=out, files=names)
        notes = [*failure_notes(undrawn), *folder.set_aside(), written]
        manifest = results.manifest | {"files": folder.entries(results.manifest)}
        folder.commit(manifest)
    shown = {"notes": [note.record() for note in notes], "failures": undrawn}
    return Results(out, manifest | shown | {"settings": settings.model_dump(mode="json")})


def _possible(
    jobs: dict[str, tuple[Step, ...]], context: Context
) -> tuple[list[Step], list[Message]]:
    """The steps that the inputs allow, and a line for each job whose main step they do not."""
    asked, skipped = [], []
    for job, steps in jobs.items():
        reasons = [lacking(step, context) for step in steps]
        asked += [step for step, reason in zip(steps, reasons, strict=True) if not reason]
        if reasons[0]:
            if len(jobs) == 1:
                raise InputError(Message("fleet.cannot", job=job, reason=reasons[0]))
            skipped.append(Message("fleet.skipped", job=job, reason=reasons[0]))
    return asked, skipped


def _heading(verb: str, settings: Settings) -> dict[str, Any]:
    return {
        "product": "taiqu",
        "product_version": __version__,
        "format_version": FORMAT_VERSION,
        "written": datetime.now(UTC).isoformat(timespec="seconds"),
        "verb": verb,
        "settings": settings.model_dump(mode="json"),
        "data": None,
        "notes": [],
        "failures": {},
    }


def _manifest(verb: str, fleet: Fleet, failures: Failures) -> dict[str, Any]:
    context = fleet.context
    status = {
        area: "failed" if area in failures else "ok" for area in fleet.store.areas["area"].sort()
    }
    return _heading(verb, context.settings) | {
        "data": digest(sorted(source["sha256"] for source in fleet.inputs), context.settings.as_of),
        "inputs": fleet.inputs,
        "country": context.calendar.country,
        "timezone": context.timezone,
        "first_day": str(context.span.first),
        "last_day": str(context.span.last),
        "as_of": str(context.as_of),
        "areas": status,
        "failures": failures,
    }


def _staged(folder: Folder, manifest: dict[str, Any], notes: Sequence[Message]) -> Results:
    """The new tables, before they are committed."""
    files = {path.name: {"data": manifest["data"]} for path in folder.staged.iterdir()}
    return Results(folder.staged, manifest | {"files": files, "notes": [n.record() for n in notes]})


def _revisions(folder: Folder, new: Results) -> list[Message]:
    earlier = folder.owned.get("loss.parquet")
    if "loss" not in new or not earlier or not (folder.path / "loss.parquet").exists():
        return []
    old = Results(folder.path, {"data": earlier["data"], "files": folder.owned})
    table = revised(old.scan("loss"), new.scan("loss"))
    table.write_parquet(folder.staged / "revisions.parquet")
    return [Message("fleet.revised", count=len(table))]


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

    return write_reports(new, settings, folder, workers)


def _commit(folder: Folder, manifest: dict[str, Any], notes: list[Message], out: Path) -> Results:
    names = sorted(path.name for path in folder.staged.iterdir())
    notes = notes + folder.set_aside()
    files, stems = folder.entries(manifest), {Path(name).stem for name in names}
    if older := [
        name
        for name, entry in files.items()
        if name not in (*names, DEMO_EXPORTS)
        and (entry["data"] != manifest["data"] or Path(name).stem in stems)
    ]:
        notes.append(Message("fleet.older_files", files=", ".join(older)))
    notes.append(Message("fleet.written", folder=out, files=", ".join(names)))
    folder.commit(manifest | {"files": files, "notes": [note.record() for note in notes]})
    return Results(folder.path)
