"""The reports' wording in one language, from the catalogue."""

from dataclasses import dataclass
from string import digits
from typing import Any

from taiqu.core.messages import Language, Message, catalogue
from taiqu.core.tables import QUANTITIES

SUFFIXES = ("_p10", "_p90", "_before")
# Columns of codes, and the prefix of each code's wording in term.toml.
CODED = {
    **dict.fromkeys(("loss_class", "loss_class_before", "last_loss_class"), "class"),
    "outlook_class": "class",
    **dict.fromkeys(("check", "warning"), "check"),
    **dict.fromkeys(("driver", "target"), "quantity"),
    **dict.fromkeys(("outcome", "recorded_outcome"), "outcome"),
    "code": "problem",
    "tables": "table",
    "billing_method": "billing",
    "change_kind": "kind",
    **{
        name: name
        for name in (
            *("cause", "action", "role", "source", "metric", "pattern", "job", "method", "unit"),
            *("state", "verdict", "basis", "change", "status", "group"),
        )
    },
}


@dataclass(frozen=True)
class Wording:
    lang: Language

    def __call__(self, name: str, /, **values: Any) -> str:
        return Message(f"report.{name}", **values).text(self.lang)

    def heading(self, column: str) -> str:
        """A column's name for people, with its unit."""
        if f"heading.{column}" not in catalogue():
            for suffix in SUFFIXES:
                if column.endswith(suffix):
                    stem = self.heading(column.removesuffix(suffix))
                    return self(f"heading{suffix}", heading=stem)
        return Message(f"heading.{column}").text(self.lang)

    def term(self, column: str, code: str) -> str:
        """A value of a coded column. One with no wording, such as a weather column, stays."""
        if ", " in code:
            return ", ".join(self.term(column, one) for one in code.split(", "))
        stem, number = code.rstrip(digits), code[len(code.rstrip(digits)) :]
        if templates := catalogue().get(f"term.{CODED[column]}_{stem}{'N' * bool(number)}"):
            return templates[self.lang].format(number=number)
        metric, _, quantity = code.rpartition("_")
        if column == "metric" and quantity in QUANTITIES:
            return f"{self.term('metric', metric)} · {self.term('driver', quantity)}"
        if column == "group":  # Of hit rates: a cause, or a band of confidence such as 0.95-0.99.
            return self("confidence_band", band=code) if number else self.term("cause", code)
        return code

    def for_script(self) -> dict[str, str]:
        """Every topic's `page_` entries, and the outcomes of a case, for the page's script."""
        entries = {}
        for code, templates in sorted(catalogue().items()):
            name = code.partition(".")[2]
            if name.startswith("page_") or code.startswith("term.outcome_"):
                entries[name.removeprefix("page_")] = templates[self.lang]
        return entries
