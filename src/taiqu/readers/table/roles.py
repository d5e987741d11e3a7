"""Each meter's role, from an archive's words. One that the glossary lacks is asked about."""

import polars as pl

from taiqu.core.messages import Message
from taiqu.core.questions import Choice, Question, QuestionError
from taiqu.core.settings import ReadingOptions
from taiqu.readers.faults import shown
from taiqu.readers.headers.column import Column
from taiqu.readers.headers.glossary import CELLS, GLOSSARY, folded, hints_at, key_of, role_of
from taiqu.readers.table.columns import Columns

ROLE_COLUMNS = ("is_main", "role", "is_head", "customer_class")  # The first to name a role decides.
ANSWERS = ("customer", "head", "generator", "feed_in", "ignore")
CODED = ("主用途类型", "usagetypecode")
UNSTATED = "unstated"
MOST_HEADS = 3  # A word that an area has more often than this is not believed to mean its head.
MOST_ASKED = 12


def roles_of(lines: pl.DataFrame, columns: Columns, options: ReadingOptions) -> pl.Series:
    """From the role columns of `lines`, by key. Null where they name no role."""
    given = {key_of(word): role for word, role in options.role.items()}
    roles = pl.Series("role", [None] * len(lines), pl.String)
    unknown: list[tuple[Column, str]] = []
    for column in sorted(columns.named(*ROLE_COLUMNS), key=lambda c: not c.by_option):
        cells = lines[column.key]
        meant = {
            word: given.get(key_of(word)) or _role(word, column)
            for word in cells.drop_nulls().unique().sort()
        }
        for word in _too_many_heads(lines, column, meant):
            meant[word] = given.get(key_of(word))
        named = any(role not in (None, UNSTATED) for role in meant.values())
        unknown += [
            (column, word)
            for word, role in meant.items()
            if role is None and _matters(word, column, named)
        ]
        stated = {word: role for word, role in meant.items() if role != UNSTATED}
        roles = roles.fill_null(cells.replace_strict(stated, default=None, return_dtype=pl.String))
    open_lines = lines.filter(roles.is_null())
    questions = [
        _question(columns, column, word, rows)
        for column, word in unknown[:1000]
        if len(rows := open_lines.filter(pl.col(column.key) == word))
    ]
    if questions:
        raise QuestionError(*questions[:MOST_ASKED])
    return roles


def _role(word: str, column: Column) -> str | None:
    text = folded(word).removesuffix(".0")
    if text in CELLS["missing"]:
        return UNSTATED
    if column.name == "is_head" and text in (*CELLS["yes"], *CELLS["no"]):
        return "head" if text in CELLS["yes"] else UNSTATED
    if column.name == "is_main":  # A check meter measures the same energy again.
        return "ignore" if text in CELLS["no"] else UNSTATED
    if text.isdecimal() and key_of(column.header) in CODED:
        return GLOSSARY["usage_codes"].get(text.zfill(2))
    return role_of(word)


def _too_many_heads(lines: pl.DataFrame, column: Column, meant: dict[str, str | None]) -> list[str]:
    words = [word for word, role in meant.items() if role == "head" and word != "head"]
    if "area" not in lines.columns or not words:
        return []
    heads = lines.filter(pl.col(column.key).is_in(words)).drop_nulls("area")
    counts = heads.group_by(column.key, "area").agg(pl.n_unique("meter"))
    typical = counts.group_by(column.key).agg(pl.median("meter"))
    return typical.filter(pl.col("meter") > MOST_HEADS)[column.key].to_list()


def _matters(word: str, column: Column, others_named: bool) -> bool:
    """Under a header such as 电表类型, a column need not hold roles at all."""
    holds_roles = column.meaning.rank <= 0 or (others_named and column.name != "customer_class")
    return holds_roles or hints_at("role", word)


def _question(columns: Columns, column: Column, word: str, rows: pl.DataFrame) -> Question:
    place, header = columns.sheet.place, shown(column.header)
    count = rows["meter"].n_unique()
    rows = rows.rename({name: c.key for name, c in columns.ids.items() if name in rows.columns})
    return Question(
        Message("read.ask_role", file=place, column=header, value=shown(word), count=count),
        [Choice(Message(f"read.as_role_{role}"), {"role": {word: role}}) for role in ANSWERS],
        place,
        header,
        columns.sample_rows([column], rows),
    )
