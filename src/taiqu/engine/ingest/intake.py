"""Inputs as the first pass leaves them: a folder for each large one or bundle of small ones."""

import json
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from datetime import date
from functools import cached_property
from pathlib import Path
from typing import Any

import polars as pl

from taiqu.core.messages import Message
from taiqu.core.questions import Question, QuestionError
from taiqu.core.settings import ReadingOptions
from taiqu.core.tables import WHEN
from taiqu.engine.cache import building, code_digest, digest, read_json, scan
from taiqu.engine.execution.workers import Call, Workers
from taiqu.engine.ingest.accounts import Contents
from taiqu.engine.ingest.first_pass import SOURCE, PieceWriter, keys_file, rows_file
from taiqu.engine.ingest.sources import Source
from taiqu.engine.store.index import NAME
from taiqu.readers import read_file, read_frame
from taiqu.readers.piece import InputPart

SMALL_BYTES = 1_000_000  # A folder of its own would cost a smaller file more than its rows do.
BUNDLE_BYTES, BUNDLE_SOURCES = 8_000_000, 256  # If one file changes, its bundle is read again.
LARGE_BYTES, UNEVEN_FACTOR = 20_000_000, 1.4  # The factor is over a worker's even share.
FEW_INTAKES = 8
ABOUT = "about.json"


@dataclass(frozen=True, eq=False)
class Intake:
    """Some sources as read. Their rows are in numbered pieces, each of one table."""

    by_key: Mapping[str, Source]
    options: ReadingOptions
    folder: Path

    @staticmethod
    def of(sources: Sequence[Source], options: ReadingOptions, work: Path) -> "Intake":
        by_key = {source_key(source, options): source for source in sources}
        return Intake(by_key, options, work / "intake" / digest(*by_key))

    @property
    def sources(self) -> list[Source]:
        return list(self.by_key.values())

    @cached_property
    def _about(self) -> dict[str, Any]:
        return read_json(self.folder / ABOUT)

    @cached_property
    def contents(self) -> dict[str, Contents]:
        """By the key of each source."""
        return {key: Contents.from_json(each) for key, each in self._about["contents"].items()}

    @property
    def pieces(self) -> list[dict[str, Any]]:
        """Each one's `table`, and if dated its numbers of `rows`, `runs` and `keys`, its value
        `columns`, its `last_day`, and whether it is `scaled`."""
        return self._about["pieces"]

    def last_day(self, *tables: str) -> date:
        days = (piece["last_day"] for piece in self.pieces if piece["table"] in tables)
        return max(map(date.fromisoformat, days), default=date.min)

    @cached_property
    def names(self) -> pl.Series:
        """Of the sources, which the pieces give by number."""
        return pl.Series("file", [source.name for source in self.sources], NAME)

    def numbers(self, *tables: str) -> list[int]:
        return [n for n, piece in enumerate(self.pieces) if piece["table"] in tables]

    def rows(self, number: int) -> Path:
        return rows_file(self.folder, number)

    def keys(self, number: int) -> Path:
        return keys_file(self.folder, number)

    def frames(self, table: str) -> Iterator[pl.DataFrame]:
        """The pieces of an undated table, with the name of each row's `file`."""
        for number in self.numbers(table):
            rows = scan(self.rows(number)).collect()
            yield rows.drop(SOURCE).with_columns(self.names[rows[SOURCE]])

    def read(self, ask_all: bool = False) -> list[Question]:
        """Fill the folder, unless there are questions. `ask_all` also asks about unrecognised
        tables, which are otherwise passed over."""
        with suppress(QuestionError), building(self.folder) as scratch:
            writer = PieceWriter(scratch, ask_all)
            contents = {
                key: writer.add(number, _parts(source, _options_for(source, self.options)))
                for number, (key, source) in enumerate(self.by_key.items())
            }
            if writer.questions:
                raise QuestionError(*writer.questions)
            about = {"contents": contents, "pieces": writer.finish()}
            text = json.dumps(about, default=vars, ensure_ascii=False, separators=(",", ":"))
            (scratch / ABOUT).write_text(text, "utf-8")
        return writer.questions


def source_key(source: Source, options: ReadingOptions) -> str:
    read_as = _options_for(source, options).model_dump_json()
    return digest(source.name, source.sha256, code_digest(), read_as)


def intakes_for(by_key: Mapping[str, Source], options: ReadingOptions, work: Path) -> list[Intake]:
    """The folders whose sources are all still given, and new intakes for the other sources."""
    left, intakes = dict(by_key), []
    for path in (work / "intake").glob(f"*/{ABOUT}"):
        about = read_json(path)
        if (keys := about.get("contents")) and all(key in left for key in keys):
            intakes.append(Intake({key: left.pop(key) for key in keys}, options, path.parent))
            vars(intakes[-1])["_about"] = about  # So that it is not read twice.
    intakes += [Intake.of(bundle, options, work) for bundle in _bundles(list(left.values()))]
    return sorted(intakes, key=lambda intake: intake.sources[0].name)


def in_months(intakes: Sequence[Intake]) -> list[list[Intake]]:
    """Those whose rows end in one month together, where they are many. Each of the others alone.

    What is worked out for a month stays valid, so a night opens few files of a long history.
    """
    months = defaultdict(list)
    for intake in intakes:
        months[intake.last_day(*WHEN).replace(day=1)].append(intake)
    many = [group for group in months.values() if len(group) > FEW_INTAKES]
    return many + [[i] for group in months.values() if len(group) <= FEW_INTAKES for i in group]


def for_each(calls: Mapping[Intake, Call], workers: Workers, what: Message) -> list[Any]:
    """The values of a call for each intake, in any order.

    A worker has one core. So a file that would keep the others waiting is left to this process,
    which shares it among threads.
    """
    sizes = {intake: sum(source.size_bytes for source in intake.sources) for intake in calls}
    large = [intake for intake, size in sizes.items() if size > LARGE_BYTES]
    alone = [i for i in large if sizes[i] * workers.count > UNEVEN_FACTOR * sum(sizes.values())]
    rounds = [[call for i, call in calls.items() if i not in alone], *([calls[i]] for i in alone)]
    return [value for together in rounds for value in workers.require(together, what)]


def _bundles(sources: Sequence[Source]) -> Iterator[list[Source]]:
    bundle: list[Source] = []
    size = 0
    for source in sources:
        if source.size_bytes > SMALL_BYTES:
            yield [source]
            continue
        if len(bundle) == BUNDLE_SOURCES or size + source.size_bytes > BUNDLE_BYTES:
            yield bundle
            bundle, size = [], 0
        bundle.append(source)
        size += source.size_bytes
    if bundle:
        yield bundle


def _parts(source: Source, options: ReadingOptions) -> Iterator[InputPart]:
    if isinstance(source.content, Path):
        return read_file(source.content, options, source.name)
    return iter([InputPart([source.name], read_frame(source.content, source.name, options))])


def _options_for(source: Source, options: ReadingOptions) -> ReadingOptions:
    """Without the answers for other files, so that those do not make it be read again."""
    if options.file and source.name.lower().endswith((".csv", ".parquet")):
        return options.model_copy(update={"file": dict(options.entries_for(source.name))})
    return options
