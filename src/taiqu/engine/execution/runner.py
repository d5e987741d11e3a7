"""Steps over the whole fleet: fit on a sample, then every batch that is not already on disk."""

import hashlib
from bisect import bisect_left, bisect_right
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from pathlib import Path
from typing import NamedTuple
from uuid import uuid4

import polars as pl

from taiqu.core.calendar import Span
from taiqu.core.messages import InputError, Message
from taiqu.core.step import Batch, Context, Model, Outcome, Scope, Segmented, Step
from taiqu.engine.cache import code_digest, digest, read_json, sweep, write_json
from taiqu.engine.execution import plan
from taiqu.engine.execution.loading import earlier_tables, halves, load_batch, only
from taiqu.engine.execution.models import Models, fitting_facts, stored_models, write_models
from taiqu.engine.execution.pieces import Piece, read_piece
from taiqu.engine.execution.tasks import Task, Work
from taiqu.engine.execution.trial import announce_slow_methods
from taiqu.engine.execution.workers import Workers, one_thread
from taiqu.engine.failures import Failures, contained, failure, is_disk_error
from taiqu.engine.store.digests import Digests
from taiqu.engine.store.fleet import Fleet
from taiqu.engine.store.index import METERED
from taiqu.engine.store.tables import TOTALS

# A step sees these tables only by declaring them, so their mere presence is no part of its key.
DECLARED_TABLES = {"events", "answers"}


class Draft(NamedTuple):
    """What batches do for one step and period, before their own rows are known."""

    window: Span | None
    work: Work  # Its `piece` is the hash of all that the batches share.


@dataclass
class Runner:
    fleet: Fleet
    work: Path
    models: Path
    workers: Workers
    # Each step's batches and the names of their pieces, in order of slots and then of days.
    names: dict[Step, list[tuple[range, str]]] = field(default_factory=lambda: defaultdict(list))
    pieces: dict[str, Piece] = field(default_factory=dict)  # Those that are finished.
    studies: dict[Step, Outcome] = field(default_factory=dict)
    failures: Failures = field(default_factory=dict)
    notes: list[Message] = field(default_factory=list)
    _remade: set[str] = field(default_factory=set)  # The pieces that this run makes.

    @property
    def folder(self) -> Path:
        return self.work / "pieces"

    def run(self, steps: Sequence[Step]) -> None:
        """`steps` come after those that they read. Meter steps share one pass over the arrays."""
        store, context = self.fleet.store, self.fleet.context
        cut = (store, context.span, context.settings)
        if meter_steps := [step for step in steps if step.scope != Scope.TOTALS]:
            self._pass(meter_steps, plan.batches(*cut, len(context.channels)))
        waiting = [step for step in steps if step.scope == Scope.TOTALS]
        ranges = plan.totals_batches(*cut) if waiting else []
        while waiting:
            ready = [step for step in waiting if not set(step.after).intersection(waiting)]
            self._pass(ready, ranges)
            waiting = [step for step in waiting if step not in ready]

    def finished(self, step: Step) -> Iterator[tuple[range, Piece]]:
        for slots, name in self.names.get(step, ()):
            if name in self.pieces:
                yield slots, self.pieces[name]

    def tidy(self) -> None:
        """Drop the pieces that this run replaced. Other steps' pieces stay, for other verbs."""
        record = self.work / "pieces.json"
        known = read_json(record) if record.exists() else {}
        for step in self.names:
            known[step.name] = [name for _, piece in self.finished(step) for name in piece.names]
        write_json(record, known)
        sweep(self.folder, {name for names in known.values() for name in names})

    @cached_property
    def _digests(self) -> Digests:
        return Digests(self.fleet.store)

    def _pass(self, steps: list[Step], ranges: list[range]) -> None:
        models = {}
        for step in steps:
            with contained(step.name, self.failures):
                if step.study:
                    study = partial(step.study, self._sample(step), self.fleet.context)
                    self.studies[step] = one_thread(study)
                if step.run:
                    models[step] = self._models(step)
        setups, drafts, tasks = {step: self._setup(step) for step in models}, {}, []
        for slots in ranges:
            if (turn := self._context_on_turn(slots)).span not in drafts:
                drafts[turn.span] = [
                    draft
                    for step, own in models.items()
                    for draft in self._drafts(step, own, setups[step], turn)
                ]
            tasks += self._tasks(slots, drafts[turn.span])
        what = Message("fleet.working", steps=", ".join(step.name for step in models))
        for wave in _in_waves(tasks):
            self._attempt(wave, what)

    def _attempt(self, tasks: list[Task], what: Message) -> None:
        tasks.sort(key=lambda task: -task.size)  # So that the workers end together.
        announce_slow_methods(tasks, self.workers)
        errors = dict(self.workers.attempt(tasks, what))
        for position, task in enumerate(tasks):
            if (error := errors.get(position)) and is_disk_error(error):
                raise error  # Going on would replace whole results by partial ones.
            lost = [work.step.name for work in task.work if not self._found(work.piece)]
            if error:
                areas = task.store.areas["area"]
                self.failures |= dict.fromkeys(areas, failure(", ".join(lost), error))
            for work in task.work:
                self.failures |= piece.failures if (piece := self.pieces.get(work.piece)) else {}

    def _found(self, name: str) -> Piece | None:
        if piece := read_piece(self.folder, name):
            self.pieces[name] = piece
        return piece

    def _context_on_turn(self, slots: range) -> Context:
        """The context of this batch's weekly steps."""
        context = self.fleet.context
        if not plan.rotates(self.fleet.store, context.span, context.settings):
            return context
        span = Span(context.span.first, plan.last_turn(slots, context.span.last))
        return replace(context, span=span, load_span=span)

    def _drafts(self, step: Step, models: Models, setup: str, turn: Context) -> Iterator[Draft]:
        seen = turn if step.weekly else self.fleet.context
        context, periods = step.narrowed(seen), self._periods(step, seen)
        for period, window in periods:
            model = models.serving(period.last)
            files = {name: hashlib.sha256(content).hexdigest() for name, content in model.items()}
            if window and step.scope == Scope.MONTHS:  # A new day leaves the closed months alone.
                dates: object = min(context.span.last, window.last)
            elif step.weekly:
                dates = context.span
            else:
                dates = (context.span, context.as_of, context.last_month, turn.settings.as_of)
            settles = isinstance(step.run, Segmented) and plan.is_large(self.fleet.store)
            segments = plan.pentads(period) if settles and period == periods[-1][0] else [period]
            key = digest(setup, files, dates, period, window)
            work = Work(step, context, model, period, segments, digest(setup, files), (), key)
            yield Draft(window, work)

    def _tasks(self, slots: range, drafts: Sequence[Draft]) -> list[Task]:
        """A task per window, for the steps whose piece is absent or has areas that failed."""
        due: dict[Span | None, list[Work]] = defaultdict(list)
        for window, work in drafts:
            step, earlier = work.step, self._earlier(work.step, slots)
            tables = [*step.reads, *(METERED if window else ()), *["weather"] * (not step.weekly)]
            rows = self._digests.of(slots, tables, window or (work.period if step.weekly else None))
            # A piece that failed in part holds more once it is mended.
            finished = (self.pieces.get(name) for name in (() if window else earlier))
            failed = [piece and list(piece.failures) for piece in finished]
            name = digest(work.piece, rows, earlier, failed)
            self.names[step].append((slots, name))
            piece = self._found(name)
            if not piece or piece.failures or not self._remade.isdisjoint(earlier):
                self._remade.add(name)
                setup = digest(work.setup, slots)
                due[window].append(replace(work, setup=setup, earlier=earlier, piece=name))
        if not due:
            return []
        store, context = self.fleet.store.part(slots), self.fleet.context
        return [Task(store, context, window, self.folder, work) for window, work in due.items()]

    @staticmethod
    def _periods(step: Step, context: Context) -> Sequence[tuple[Span, Span | None]]:
        span, settings = step.span(context), context.settings
        if step.scope == Scope.MONTHS:
            return plan.periods(span, settings)
        recent = plan.recent_window(span, settings)
        return [(recent, recent)] if step.scope == Scope.RECENT else [(span, None)]

    def _earlier(self, step: Step, slots: range) -> list[str]:
        """The pieces that hold what a step reads of these slots."""
        found = []
        for before in step.after if step.reads else ():
            if step.scope == Scope.TOTALS or before.scope == step.scope == Scope.RECENT:
                names = self.names.get(before, [])
                start = bisect_right(names, slots.start, key=lambda pair: pair[0].stop)
                stop = bisect_left(names, slots.stop, key=lambda pair: pair[0].start)
                found += [name for _, name in names[start:stop]]
        return found

    def _setup(self, step: Step) -> str:
        """The code and settings that a step's results depend on."""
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
        closed = max((period.last for period, _ in self._periods(step, context)[:-1]), default=None)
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
        span = step.span(context)
        window = None if step.scope == Scope.TOTALS else plan.recent_window(span, context.settings)
        tables = METERED if window else (*METERED, *TOTALS)
        slots = plan.sample_slots(store, tables, step.sample_areas, window)
        part = store.part(slots).during(window) if window else store.part(slots)
        batch, _ = load_batch(part, context, window, step.reads)
        earlier = [self.pieces[name] for name in self._earlier(step, slots) if name in self.pieces]
        read = earlier_tables(earlier, self.folder, step, context, batch)
        used = part.index.filter(pl.col("table").is_in(tables))["slot"]
        return only(
            replace(batch, tables=batch.tables | read),
            part.areas.filter(pl.col("slot").is_in(used.implode()))["area"].to_list(),
            batch.strays[: step.sample_areas],
        )


def _in_waves(tasks: Sequence[Task]) -> tuple[list[Task], list[Task]]:
    """Those that can start at once, and those that read a piece of one of them."""
    makers = {work.piece: task for task in tasks for work in task.work}
    waves: tuple[list[Task], list[Task]] = [], []
    for task in tasks:
        needed = (makers.get(name, task) for work in task.work for name in work.earlier)
        waves[any(maker is not task for maker in needed)].append(task)
    return waves
