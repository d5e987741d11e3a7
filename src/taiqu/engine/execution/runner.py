"""Steps over the whole fleet: fit on a sample, then every batch that is not already on disk."""

import hashlib
from bisect import bisect_left, bisect_right
from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import NamedTuple
from uuid import uuid4

import polars as pl

from taiqu.core.calendar import Span
from taiqu.core.messages import InputError, Message
from taiqu.core.step import Batch, Model, Outcome, Scope, Step
from taiqu.engine.cache import code_digest, digest, read_json, rows_digest, sweep, write_json
from taiqu.engine.execution.models import Models, fitting_facts, stored_models, write_models
from taiqu.engine.execution.plan import batches, periods, recent_window, sample_slots
from taiqu.engine.execution.tasks import (
    STORED,
    Task,
    Work,
    about_piece,
    halves,
    load_batch,
    only,
)
from taiqu.engine.execution.workers import Workers, one_thread
from taiqu.engine.failures import Failures, contained, failure, is_disk_error
from taiqu.engine.store.fleet import Fleet
from taiqu.engine.store.index import METERED
from taiqu.engine.store.tables import METER_TABLES

# A step sees these tables only by declaring them, so their mere presence is no part of its key.
DECLARED_TABLES = {"events", "answers"}


class Plan(NamedTuple):
    """What every batch does for one step and period."""

    step: Step
    period: Span
    model: Model
    key: str


@dataclass
class Runner:
    fleet: Fleet
    work: Path
    models: Path
    workers: Workers
    pieces: dict[Step, list[tuple[range, Path]]] = field(default_factory=lambda: defaultdict(list))
    studies: dict[Step, Outcome] = field(default_factory=dict)
    failures: Failures = field(default_factory=dict)
    notes: list[Message] = field(default_factory=list)

    def run(self, steps: Sequence[Step]) -> None:
        """`steps` come after those that they read. Meter steps share one pass over the arrays."""
        context = self.fleet.context
        ranges = batches(self.fleet.store, context.load_span, context.settings)
        self._pass([step for step in steps if step.scope != Scope.TOTALS], ranges)
        for step in steps:
            if step.scope == Scope.TOTALS:
                self._pass([step], ranges)

    def tidy(self) -> None:
        """Drop the pieces that this run replaced. Other steps' pieces stay, for other verbs."""
        record = self.work / "pieces.json"
        known = read_json(record) if record.exists() else {}
        known |= {s.name: [path.name for _, path in pieces] for s, pieces in self.pieces.items()}
        write_json(record, known)
        sweep(self.work / "pieces", {name for names in known.values() for name in names})

    def _pass(self, steps: list[Step], ranges: list[range]) -> None:
        models = {}
        for step in steps:
            with contained(step.name, self.failures):
                if step.study:
                    study = partial(step.study, self._sample(step), self.fleet.context)
                    self.studies[step] = one_thread(study)
                if step.run:
                    models[step] = self._models(step)
        windows: dict[Span | None, list[Plan]] = defaultdict(list)
        for step, own in models.items():
            for period, window in self._periods(step):
                model = own.serving(period.last)
                windows[window].append(Plan(step, period, model, self._key(step, model, window)))
        tasks = [task for slots in ranges for task in self._tasks(slots, windows)]
        tasks.sort(key=lambda task: -task.rows)  # So that the workers end together.
        what = Message("fleet.working", steps=", ".join(step.name for step in models))
        for position, error in self.workers.attempt(tasks, what):
            if is_disk_error(error):  # Going on would replace whole results by partial ones.
                raise error
            lost = [work.step.name for work in tasks[position].work if not work.piece.exists()]
            areas = tasks[position].store.areas["area"]
            self.failures |= dict.fromkeys(areas, failure(", ".join(lost), error))
        for task in tasks:
            for work in task.work:
                self.failures |= (about_piece(work.piece) or {}).get("failures", {})

    def _tasks(self, slots: range, windows: dict[Span | None, list[Plan]]) -> Iterable[Task]:
        """A task per window, for the steps whose piece is absent or has areas that failed."""
        context, store = self.fleet.context, self.fleet.store.part(slots)
        for window, wanted in windows.items():
            part = store.during(window) if window else store
            earlier = [piece for plan in wanted for piece in self._earlier(plan.step, slots)]
            totals = {name for plan in wanted for name in plan.step.reads if name in STORED}
            inputs = (
                part.digest(METER_TABLES if window else ("weather", *totals), window),
                [(piece.name, about_piece(piece)) for piece in earlier],
            )
            work = []
            for step, period, model, key in wanted:
                declared = [rows_digest(rows) for rows in part.area_rows(step.reads).values()]
                piece = self.work / "pieces" / digest(key, period, window, inputs, declared)
                self.pieces[step].append((slots, piece))
                if (about := about_piece(piece)) is None or about["failures"]:
                    work.append(Work(step, model, period, piece))
            if work:
                yield Task(store, context, window, earlier, work, int(part.index["rows"].sum()))

    def _periods(self, step: Step) -> Sequence[tuple[Span, Span | None]]:
        span, settings = step.span(self.fleet.context), self.fleet.context.settings
        if step.scope == Scope.MONTHS:
            return periods(span, settings)
        recent = recent_window(span, settings)
        return [(recent, recent)] if step.scope == Scope.RECENT else [(span, None)]

    def _earlier(self, step: Step, slots: range) -> list[Path]:
        found = []
        for before in step.after if step.scope == Scope.TOTALS else ():
            pieces = self.pieces.get(before, [])  # In order of their slots.
            start = bisect_right(pieces, slots.start, key=lambda piece: piece[0].stop)
            stop = bisect_left(pieces, slots.stop, key=lambda piece: piece[0].start)
            found += [path for _, path in pieces[start:stop]]
        return found

    def _key(self, step: Step, model: Model, window: Span | None) -> str:
        """All that a step's results depend on, but for the batch's own rows."""
        context = self.fleet.context
        dates = (context.span, context.as_of, context.last_month, context.settings.as_of)
        files = {name: hashlib.sha256(content).hexdigest() for name, content in model.items()}
        if window and step.scope == Scope.MONTHS:  # A new day leaves the closed months alone.
            return digest(self._setup(step), files, min(context.span.last, window.last))
        return digest(self._setup(step), files, dates)

    def _setup(self, step: Step) -> str:
        context = self.fleet.context
        return digest(
            code_digest(),
            step.name,
            context.settings.values(set(step.setting_keys) - {"as_of"}),
            # The caller's own method may have changed since the last run, so nothing is reused.
            uuid4() if step.narrowed(context).settings.has_own_method else None,
            (context.calendar, context.timezone, context.channels),
            (sorted(context.tables - DECLARED_TABLES), sorted(context.roles)),
        )

    def _models(self, step: Step) -> Models:
        if not step.fit:
            return Models({})
        context, folder = self.fleet.context, self.models / step.name
        if step.narrowed(context).settings.has_own_method:  # Its model is never stored.
            return Models(self._fitted(step))
        inputs = [source["sha256"] for source in self.fleet.inputs]
        areas = len(self.fleet.store.areas)
        facts = fitting_facts(context, self._setup(step), inputs, areas, self.fleet.last_day)
        stored, fresh = stored_models(folder, facts, context)
        if stored and fresh:
            self.notes.append(Message("fleet.model_reused", step=step.name))
            return stored
        model = self._fitted(step)
        closed = max((period.last for period, _ in self._periods(step)[:-1]), default=None)
        models = stored.succeeded_by(model, closed) if stored else Models(model)
        write_models(folder, models, facts)
        return models

    def _fitted(self, step: Step) -> Model:
        """An area that breaks the fit is avoided by fitting on half the sample."""
        assert step.fit
        sample, context, first_error = self._sample(step), step.narrowed(self.fleet.context), None
        for part in (sample, *halves(sample)):
            try:
                return one_thread(partial(step.fit, part, context))
            except InputError:
                raise
            except Exception as error:
                first_error = first_error or error
        assert first_error
        raise first_error

    def _sample(self, step: Step) -> Batch:
        context, store = self.fleet.context, self.fleet.store
        window = (
            None
            if step.scope == Scope.TOTALS
            else recent_window(step.span(context), context.settings)
        )
        tables = METERED if window else (*METERED, *STORED)
        slots = sample_slots(store, tables, step.sample_areas, window)
        part = store.part(slots).during(window) if window else store.part(slots)
        batch, _ = load_batch(part, context, window, set(step.reads), self._earlier(step, slots))
        used = part.index.filter(pl.col("table").is_in(tables))["slot"]
        return only(
            batch,
            part.areas.filter(pl.col("slot").is_in(used.implode()))["area"].to_list(),
            batch.strays[: step.sample_areas],
        )
