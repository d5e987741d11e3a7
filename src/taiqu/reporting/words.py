"""The reports' wording in one language, from the catalogue."""

from dataclasses import dataclass
from string import digits
from typing import Any

from taiqu.core.messages import Language, Message, catalogue
from taiqu.core.tables import QUANTITIES

SUFFIXES = ("_p10", "_p90", "_before")
# Columns of codes, and the prefix of each code's wording.
CODED = {
    "loss_class": "class",
    "loss_class_before": "class",
    "last_loss_class": "class",
    "outlook_class": "class",
    "cause": "cause",
    "action": "action",
    "check": "check",
    "warning": "check",
    "role": "role",
    "source": "source",
    "code": "problem",
    "metric": "metric",
    "pattern": "pattern",
    "driver": "quantity",
    "target": "quantity",
}


@dataclass(frozen=True)
class Wording:
    lang: Language

    def __call__(self, name: str, /, **values: Any) -> str:
        return Message(f"report.{name}", **values).text(self.lang)

    def heading(self, column: str) -> str:
        """A column's name for people, with its unit."""
        for suffix in SUFFIXES:
            if column.endswith(suffix):
                return self(f"heading{suffix}", heading=self.heading(column.removesuffix(suffix)))
        return Message(f"heading.{column}").text(self.lang)

    def term(self, column: str, code: str) -> str:
        """A value of a coded column. One with no wording, such as a weather column, stays."""
        stem, number = code.rstrip(digits), code[len(code.rstrip(digits)) :]
        if templates := catalogue().get(f"term.{CODED[column]}_{stem}{'N' * bool(number)}"):
            return templates[self.lang].format(number=number)
        metric, _, quantity = code.rpartition("_")
        if column == "metric" and quantity in QUANTITIES:
            return f"{self.term('metric', metric)} · {self.term('driver', quantity)}"
        return code

    def templates(self, prefix: str) -> dict[str, str]:
        """Entries for the page's script to fill in."""
        start = f"report.{prefix}"
        return {
            code.removeprefix(start): templates[self.lang]
            for code, templates in sorted(catalogue().items())
            if code.startswith(start)
        }
