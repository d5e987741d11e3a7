"""Read every input, ask all questions at once, and account for each file, sheet and member."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any

import polars as pl

from taiqu.core.messages import InputError, Language, Message
from taiqu.core.questions import Choice, Question, QuestionError
from taiqu.core.settings import ReadingOptions, Settings
from taiqu.core.tables import PROBLEMS, TEXT, conform
from taiqu.engine.cache import sweep
from taiqu.engine.execution.workers import Workers
from taiqu.engine.ingest.accounts import Account, Contents
from taiqu.engine.ingest.intake import Intake, for_each, intakes_for, source_key
from taiqu.engine.ingest.pairs import pairs_file
from taiqu.engine.ingest.sources import Source
from taiqu.readers import check_options
from taiqu.readers.questions import SKIP, unrelated

INPUTS = {
    "file": TEXT,
    "part": TEXT,  # A sheet, or a member of a zip.
    "status": TEXT,  # `read` or `passed_over`.
    "tables": TEXT,
    "rows_used": pl.Int64(),
    "rows_set_aside": pl.Int64(),
    "reason_record": TEXT,
}
GENERAL_OPTIONS = ("role", "timezone")  # Answers that hold for all files.
# Reasons for passing over a file that leave open what it holds.
MAY_BE_ARCHIVE = (
    "read.damaged",
    "read.password",
    "read.unopened_kind",
    "read.too_",
    "read.no_ids",
    "read.long_row",
    "fleet.unreadable",
)
MOST_CAUSES = 20
MOST_NAMED = 5  # Files for each reason, in the summary.


@dataclass(frozen=True)
class Inputs:
    intakes: list[Intake]  # Those that gave a table, if only of problems.
    contents: dict[Source, Contents]  # The same, by source and in their order.
    table: pl.DataFrame  # See `INPUTS`.
    problems: pl.DataFrame
    notes: list[Message]  # On what was passed over.


class NothingUsableError(InputError):
    """With a line for each input."""

    def __init__(self, *causes: Message) -> None:
        super().__init__(causes[0])
        self.args = causes

    def lines(self, lang: Language = "en") -> list[str]:
        return [line for cause in self.args for line in InputError(cause).lines(lang)]


def take_in(sources: Sequence[Source], settings: Settings, work: Path, workers: Workers) -> Inputs:
    options = ReadingOptions(**settings.model_dump(include=set(ReadingOptions.model_fields)))
    check_options(options)
    # The same file given twice is read once.
    by_key = {source_key(source, options): source for source in sources if not source.refusal}
    intakes = intakes_for(by_key, options, work)
    sweep(work / "intake", {pairs_file(work).name, *(intake.folder.name for intake in intakes)})
    _read(by_key.values(), [i for i in intakes if not i.folder.exists()], workers, ask_all=False)
    of_key = {key: each for intake in intakes for key, each in intake.contents.items()}
    contents = {source: of_key[key] for key, source in by_key.items()}
    accounts = [(s.name, account) for s, each in contents.items() for account in each.accounts]
    for name, refusal in ((source.name, source.refusal) for source in sources if source.refusal):
        refusal = unrelated("skipped", name) if options.skips(name) else refusal
        accounts.append((name, Account.of_refusal(name, refusal)))
    accounts.sort(key=lambda pair: pair[0])
    problems = _problems(intakes, accounts)
    if not any(each.valued for each in contents.values()):
        names = {name for name, account in accounts if account.unasked}
        unasked = [i for i in intakes if any(source.name in names for source in i.sources)]
        _read(by_key.values(), unasked, workers, ask_all=True)
        _refuse(accounts, problems)
    if not any("meters" in each.rows for each in contents.values()):
        _ask_if_archive_is_lost(contents.values(), accounts)
    return Inputs(
        [intake for intake in intakes if intake.pieces],
        {source: each for source, each in contents.items() if each.rows},
        _table(accounts),
        problems,
        list(_notes(accounts)),
    )


def _read(
    sources: Iterable[Source], unread: Sequence[Intake], workers: Workers, ask_all: bool
) -> None:
    asked = for_each(
        {i: partial(i.read, ask_all) for i in unread}, workers, Message("fleet.reading")
    )
    if questions := [question for of_intake in asked for question in of_intake]:
        names = [source.name for source in sources]
        raise QuestionError(*_gathered(sorted(questions, key=lambda q: str(q.file)), names))


def _gathered(questions: Sequence[Question], names: Sequence[str]) -> Iterator[Question]:
    """Files whose names differ only in a date or a number are asked once."""
    alike: dict[tuple[str, ...], list[Question]] = defaultdict(list)
    for question in questions:
        answers = [dict(choice.settings) for choice in question.choices if choice != SKIP]
        if answers and all(map(_is_general, answers)):
            alike["", question.code, repr(answers)].append(question)
        else:
            headers = repr(question.sample_rows[:1])
            alike[_pattern(str(question.file)), question.code, repr(answers), headers].append(
                question
            )
    kin = Counter(map(_pattern, names))
    for (pattern, *_), group in alike.items():
        first, places = group[0], [str(question.file) for question in group]
        # A pattern also answers for tomorrow's file, but must not catch one that differs.
        count = max((n for name, n in kin.items() if pattern.startswith(name)), default=0)
        fits = len(places) >= count or first.code == "read.ask_date_order"
        patterns = [pattern] if fits and re.search(r"[^\W\d_].*\.", pattern) else places
        choices = [_for_files(c, places if c == SKIP else patterns) for c in first.choices]
        values = first.message.values
        if len(group) > 1:
            values = values | {
                "file": Message("read.and_others", file=first.file, count=len(group) - 1)
            }
        yield replace(first, message=Message(first.code, **values), choices=choices)


def _pattern(place: str) -> str:
    return re.sub(r"\d{4,}([-_.年月]\d\d?(?!\d))*[月日]?", "*", place)


def _is_general(settings: Mapping[str, Any]) -> bool:
    return settings.keys() <= set(GENERAL_OPTIONS)


def _for_files(choice: Choice, patterns: Sequence[str]) -> Choice:
    if _is_general(choice.settings):
        return choice
    return replace(choice, settings={"file": {name: dict(choice.settings) for name in patterns}})


def _refuse(accounts: Sequence[tuple[str, Account]], problems: pl.DataFrame) -> None:
    """With no values to compute from, say what became of each table."""
    records = [a.reason for _, a in accounts if a.reason and (not a.brief or len(accounts) == 1)]
    records += problems["message_record"].head(MOST_CAUSES).to_list()
    if causes := list(dict.fromkeys(records))[:MOST_CAUSES]:
        raise NothingUsableError(*map(Message.from_record, causes))


def _ask_if_archive_is_lost(
    contents: Iterable[Contents], accounts: Sequence[tuple[str, Account]]
) -> None:
    """Without an archive each multiplier is 1, which is wrong if a faulty file holds it."""
    questions = []
    for account in (account for _, account in accounts if account.at_fault):
        cause, place = Message.from_record(str(account.reason)), account.place
        if cause.code.startswith(MAY_BE_ARCHIVE):
            message = Message("read.ask_lost_archive", cause=cause, file=place)
            questions.append(Question(message, [_for_files(SKIP, [place])], place))
    if questions and any(each.scaled for each in contents):
        raise QuestionError(*questions[:MOST_CAUSES])


def _problems(intakes: Sequence[Intake], accounts: Sequence[tuple[str, Account]]) -> pl.DataFrame:
    frames = [frame for intake in intakes for frame in intake.frames("problems")]
    faulty = [
        {"code": "unusable_file", "count": 1, "file": file, "message_record": account.reason}
        for file, account in accounts
        if account.at_fault
    ]
    return pl.concat(
        conform(frame, PROBLEMS) for frame in (pl.DataFrame(faulty, PROBLEMS), *frames)
    )


def _table(accounts: Sequence[tuple[str, Account]]) -> pl.DataFrame:
    def part(file: str, place: str) -> str | None:
        return re.sub(r"^/|^ \[(.*)\]$", r"\1", place.removeprefix(file)) or None

    rows = [
        (
            file,
            part(file, account.place),
            "read" if account.tables else "passed_over",
            ", ".join(account.tables) or None,
            account.rows_used,
            account.rows_set_aside,
            account.reason,
        )
        for file, account in accounts
    ]
    return pl.DataFrame(rows, INPUTS, orient="row")


def _notes(accounts: Sequence[tuple[str, Account]]) -> Iterator[Message]:
    """Files of other kinds share a line. Each table that was passed over has its own."""
    by_code: dict[str, list[Message]] = defaultdict(list)
    for _, account in accounts:
        if account.reason and not account.brief:
            reason = Message.from_record(account.reason)
            by_code[reason.code].append(reason)
    for reasons in by_code.values():
        yield from (Message("read.passed_over", cause=reason) for reason in reasons[:MOST_NAMED])
        if len(reasons) > MOST_NAMED:
            yield Message("read.more_passed_over", count=len(reasons) - MOST_NAMED)
    tabled = {file for file, account in accounts if account.tables}
    names = (
        account.place if file in tabled else file for file, account in accounts if account.brief
    )
    if others := list(dict.fromkeys(names)):
        files = ", ".join(others[:MOST_NAMED]) + ", …" * (len(others) > MOST_NAMED)
        yield Message("read.others_passed_over", files=files)
