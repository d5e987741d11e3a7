"""Why a part is not read: it is not for us, it is at fault, or the user must say how to read it.

A plain `InputError` is a fault. The choices of a question are options for that file alone.
"""

from collections.abc import Iterable, Iterator, Sequence
from typing import Any

from taiqu.core.messages import InputError, Message
from taiqu.core.questions import Choice, Question, QuestionError
from taiqu.readers.piece import InputPart, Piece

SKIP = Choice(Message("read.as_skipped"), {"skip": True})


class UnrelatedError(InputError):
    """A part that holds nothing to read, and in which nothing is wrong."""


class UnrecognisedError(QuestionError):
    """Questions about a table that shows no sign of meter data. They are asked only if no other
    input is usable."""


def unrelated(code: str, place: str, **values: Any) -> UnrelatedError:
    return UnrelatedError(Message(f"read.{code}", file=place, **values))


def refused(error: InputError, *places: str) -> InputPart:
    def pieces() -> Iterator[Piece]:
        yield from ()
        raise error

    return InputPart(places, pieces())


def question(
    code: str,
    place: str,
    choices: Sequence[Choice],
    column: str | None = None,
    sample_rows: Sequence[Sequence[str]] = (),
    **values: Any,
) -> QuestionError:
    message = Message(f"read.{code}", file=place, column=column, **values)
    return QuestionError(Question(message, [*choices, SKIP], place, column, sample_rows))


def column_choices(header: str, names: Iterable[str]) -> list[Choice]:
    return [Choice(Message(f"read.as_{name}"), {"column": {header: name}}) for name in names]


def unit_choices(units: Iterable[str] = ("kw", "w", "mw", "kwh", "volts", "amps")) -> list[Choice]:
    return [Choice(Message(f"read.as_{unit}"), {"unit": unit}) for unit in units]


def zone_choices(*zones: str) -> list[Choice]:
    return [Choice(Message("read.as_zone", zone=zone), {"timezone": zone}) for zone in zones]
