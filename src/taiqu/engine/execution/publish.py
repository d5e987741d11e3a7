"""The fleet pass, and the result tables that come of it."""

from collections import defaultdict
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from pathlib import Path

import polars as pl

from taiqu.core.messages import Message
from taiqu.core.records import CASE_RECORDS
from taiqu.core.step import Outcome, Step
from taiqu.core.tables import TEXT, Tables
from taiqu.engine.execution.runner import Runner
from taiqu.engine.execution.workers import one_thread
from taiqu.engine.failures import WHOLE_FLEET, contained
from taiqu.engine.records.database import Records
from taiqu.engine.results.outward import inward, outward, worded
from taiqu.engine.results.parts import Part, joined, write_parts

ONE_FILE_ROWS = 2_000_000  # A larger table is a folder of parts.


@dataclass
class Gathered:
    """Each table, as the batches' files or as a frame from the fleet pass."""

    files: dict[str, list[Part]] = field(default_factory=lambda: defaultdict(list))
    frames: dict[str, pl.DataFrame | pl.LazyFrame] = field(default_factory=dict)
    notes: dict[Step, list[Message]] = field(default_factory=lambda: defaultdict(list))
    records: Tables = field(default_factory=dict)  # The rows to add.

    @cached_property
    def scans(self) -> dict[str, pl.LazyFrame]:
        return {name: joined(files) for name, files in self.files.items()}

    def lazy(self) -> dict[str, pl.LazyFrame]:
        return {name: inward(rows) for name, rows in self.scans.items()} | _lazy(self.frames)

    def add(self, step: Step, outcome: Outcome) -> None:
        self.frames |= outcome.tables
        self.notes[step] += outcome.notes
        self.records |= outcome.records


def _lazy(frames: Mapping[str, pl.DataFrame | pl.LazyFrame]) -> dict[str, pl.LazyFrame]:
    return {name: frame.lazy() for name, frame in frames.items()}


def prepare(runner: Runner, steps: Sequence[Step], records: Records) -> Gathered:
    """What comes before the batches. The runner's store gains the tables that steps read."""
    fleet = runner.fleet
    gathered = Gathered(frames=dict(fleet.tables), records=dict(fleet.records))
    gathered.frames["areas"] = fleet.store.areas.drop("slot").sort("area")
    if any(step.prepare for step in steps):
        gathered.frames |= {f"recorded_{name}": records.read(name) for name in CASE_RECORDS}
    store, read = fleet.store, {name for step in steps for name in step.reads}
    for step in steps:
        if step.prepare:
            with contained(step.name, runner.failures):
                gathered.add(step, outcome := step.prepare(_lazy(gathered.frames), fleet.context))
                for name in read & outcome.tables.keys():
                    store = store.with_table(name, outcome.tables[name].lazy().collect())
    runner.fleet = replace(fleet, store=store)
    return gathered


def fleet_pass(runner: Runner, steps: Sequence[Step], gathered: Gathered) -> Gathered:
    fleet = runner.fleet
    gathered.frames |= {
        "meters": fleet.store.meters.drop("slot", "series").sort("area", "meter", "installed"),
        "input_problems": fleet.problems,
        "failed_areas": pl.DataFrame({"area": list(runner.failures)}, {"area": TEXT}),
    }
    for step in steps:
        for slots, piece in runner.finished(step):
            for name, part in piece.parts(runner.folder, slots):
                gathered.files[name].append(part)
    for step in steps:
        gathered.add(step, runner.studies.get(step, Outcome()))
        if step.finish and WHOLE_FLEET + step.name not in runner.failures:
            with contained(step.name, runner.failures):
                gathered.add(step, one_thread(partial(step.finish, gathered.lazy(), fleet.context)))
    return gathered


def write_tables(gathered: Gathered, names: Collection[str], runner: Runner, folder: Path) -> None:
    timezone, lang = runner.fleet.context.timezone, runner.fleet.context.settings.lang
    for name in names:
        target, files = folder / f"{name}.parquet", gathered.files.get(name)
        frame, small = gathered.frames.get(name), sum(p.rows for p in files or ()) <= ONE_FILE_ROWS
        if isinstance(frame, pl.DataFrame):
            worded(outward(frame, timezone), lang).write_parquet(target, compression_level=1)
        elif frame is not None and not small:
            frame.sink_parquet(target, compression_level=1)
        elif files and small:
            table = worded((gathered.scans[name] if frame is None else frame).collect(), lang)
            order = [key for key in ("area", "meter") if key in table.columns]
            table.sort(pl.col(order).cast(pl.String), maintain_order=True).write_parquet(
                target, compression_level=1
            )
        elif files:
            schema = gathered.scans[name].collect_schema()
            write_parts(files, schema, target, lang, runner.fleet.context.settings.seed)
