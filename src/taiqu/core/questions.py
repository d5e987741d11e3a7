"""What the data cannot settle and the user can. A run asks all its questions at once."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from taiqu.core.messages import InputError, Language, Message


@dataclass(frozen=True)
class Choice:
    """One answer to a question.

    Attributes
    ----------
    label
        The answer in words.
    settings
        What a settings file must hold to give this answer, such as `{"side": "primary"}`.
    """

    label: Message
    settings: Mapping[str, Any]


@dataclass(frozen=True)
class Question:
    """Something that decides figures, such as a unit or the meaning of a column.

    Attributes
    ----------
    message
        The question in words, with the option that answers it.
    choices
        The possible answers.
    file, column
        Where it arose, if in one place.
    sample_rows
        A few rows of cells that show the matter, the headers first.
    """

    message: Message
    choices: Sequence[Choice] = ()
    file: str | None = None
    column: str | None = None
    sample_rows: Sequence[Sequence[str]] = ()

    @property
    def code(self) -> str:
        return self.message.code


class QuestionError(InputError):
    """A run cannot go on until its `questions` are answered. The command exits 2."""

    def __init__(self, *questions: Question) -> None:
        super().__init__(questions[0].message)
        self.args = self.questions = questions

    def lines(self, lang: Language = "en") -> list[str]:
        return [" ".join(asked.message.text(lang).splitlines()) for asked in self.questions]
