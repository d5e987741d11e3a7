"""One batch through its steps. Each step's tables go to a piece of their own."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import groupby
from pathlib import Path

from taiqu.core.area import NO_AREA, Area
from taiqu.core.calendar import Span
from taiqu.core.messages import InputError
from taiqu.core.step import Batch, Context, Model, Segmented, Step
from taiqu.core.tables import Tables
from taiqu.engine.cache import digest
from taiqu.engine.execution.loading import earlier_tables, halves, load_batch
from taiqu.engine.execution.pieces import read_piece, write_piece
from taiqu.engine.execution.segments import fingerprints, maturity
from taiqu.engine.failures import Failures, failure
from taiqu.engine.store.tables import Store


@dataclass(frozen=True)
class Work:
    step: Step
    context: Context  # Narrowed to the step, and for a weekly one cut at the batch's turn.
    model: Model
    period: Span
    segments: Sequence[Span]  # Of the period, for a segmented step.
    setup: str  # The code, settings, model and slots, as a hash.
    earlier: Sequence[str]  # The pieces of earlier steps for these areas.
    piece: str

    def with_earlier(self, batch: Batch, folder: Path) -> Batch:
        """The batch with the tables that the step reads from the pieces in `folder`."""
        pieces = [piece for name in self.earlier if (piece := read_piece(folder, name))]
        tables = earlier_tables(pieces, folder, self.step, self.context, batch)
        return replace(batch, tables=batch.tables | tables)

    def tables(self, batch: Batch, spans: Sequence[Span]) -> Iterator[Tables]:
        """Run the step on consecutive spans. One that is not segmented takes only its period."""
        batch, run = replace(batch, period=Span(spans[0].first, spans[-1].last)), self.step.run
        assert run
        if isinstance(run, Segmented):
            yield from run.run(batch, spans, self.model, self.context)
        else:
            yield run(batch, self.model, self.context)


@dataclass(frozen=True)
class Task:
    store: Store  # The batch's part of it.
    context: Context
    window: Span | None  # None in the TOTALS scope.
    folder: Path  # Of all pieces.
    work: Sequence[Work]

    @property
    def size(self) -> int:
        """A rough measure of its time."""
        return len(self.store.meters) * sum(len(work.period) for work in self.work)

    def __call__(self) -> None:
        reads = {name for work in self.work for name in work.step.reads}
        batch, unbuilt = load_batch(self.store, self.context, self.window, reads)
        for work in self.work:
            given, failures = work.with_earlier(batch, self.folder), dict(unbuilt)
            if isinstance(run := work.step.run, Segmented):
                names = self._segments(work, run, given, failures)
                self._write(work.piece, work.period, [], failures, names)
            else:
                [parts] = _isolated(work, given, [work.period], failures)
                self._write(work.piece, work.period, parts, failures)

    def _segments(self, work: Work, run: Segmented, batch: Batch, failures: Failures) -> list[str]:
        """Make the segments that are not on disk, and give the names of all."""
        try:
            names, stale = self._stale(work, run, [*batch.areas, *batch.strays])
        except Exception:  # All are made, and that finds the area at fault.
            names = {segment: digest(work.piece, segment) for segment in work.segments}
            stale = set(names)
        for segments in (list(group) for due, group in groupby(names, stale.__contains__) if due):
            made = _isolated(work, batch, segments, failures)
            for segment, parts in zip(segments, made, strict=True):
                self._write(names[segment], segment, parts, failures)
        return list(names.values())

    def _stale(
        self, work: Work, run: Segmented, areas: Sequence[Area]
    ) -> tuple[dict[Span, str], set[Span]]:
        """Each segment's name, and the segments that must be made."""
        assert self.window
        names, stale = {}, set()
        hashes = fingerprints(areas, work.segments, run, work.context)
        for segment, fingerprint in zip(work.segments, hashes, strict=True):
            stage = maturity(segment, self.window, run)
            content = fingerprint if stage else work.piece
            names[segment] = digest(work.setup, segment, stage, content)
            known = read_piece(self.folder, names[segment])
            if not known or known.failures or known.made_through > self.window.last:
                stale.add(segment)
        if len(stale) < len(names):
            reached = {run.reach(area, segment) for area in areas for segment in stale}
            stale |= {segment for segment in names if any(segment & days for days in reached)}
        return names, stale

    def _write(
        self,
        name: str,
        days: Span,
        parts: Sequence[Tables],
        failures: Failures,
        segments: Sequence[str] = (),
    ) -> None:
        last, timezone = (self.window or days).last, self.context.timezone
        write_piece(self.folder / name, days, last, parts, failures, timezone, segments)


def _isolated(
    work: Work, batch: Batch, spans: Sequence[Span], failures: Failures
) -> Iterator[list[Tables]]:
    """Each span's tables. If the step raises, the batch is halved until the area at fault is
    alone, and then a span has the tables of each share that did not fail."""
    done = 0
    try:
        for tables in work.tables(batch, spans):
            yield [tables]
            done += 1
    except InputError:
        raise
    except Exception as error:
        if not (shares := halves(batch)):
            area = next(iter(batch.tables["areas"]["area"]), NO_AREA)
            failures[area] = failure(work.step.name, error)
        each = [_isolated(work, share, spans[done:], failures) for share in shares]
        for _ in spans[done:]:
            yield [tables for share in each for tables in next(share)]
