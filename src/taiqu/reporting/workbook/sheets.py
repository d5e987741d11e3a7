"""`report.xlsx`: the lists that the analyst passes on. A sheet always has the same columns."""

from dataclasses import replace
from datetime import date
from pathlib import Path

import polars as pl
import polars.selectors as cs

from taiqu.core.tables import OUTCOMES
from taiqu.engine.results.outward import RECORD
from taiqu.reporting.columns import worded
from taiqu.reporting.data.lists import FleetLists
from taiqu.reporting.data.tables import count
from taiqu.reporting.words import Wording
from taiqu.reporting.workbook.exports import export
from taiqu.reporting.workbook.formats import column_formats
from taiqu.reporting.workbook.xlsx import ColumnFormat, Sheet, write_xlsx

SHEETS = (  # After the worklist.
    *("warnings", "areas", "unread", "loss", "loss_monthly", "offices_day", "offices_month"),
    *("month_fleet", "month_offices", "month_managers"),
    *("cases", "findings", "back_billing", "hit_rate", "archive_changes", "operating"),
    *("meter_errors", "technical_loss", "phase_moves", "peaks", "forecast", "supply"),
    *("supply_offices", "outlook", "backtest", "relations", "inputs"),
)
HISTORIES = {"loss": "date", "loss_monthly": "month", "forecast": "time"}
TO_FILL_IN = {"outcome": pl.String, "fixed_on": pl.Date, "by": pl.String, "note": pl.String}
UNREAD_ROWS = 100_000  # On a bad day, most of a city's meters lack a reading or two.
BLANK_WIDTH = 16
ABOUT_WIDTH = 130


def write_workbook(lists: FleetLists, path: Path, long_tables: bool = True) -> None:
    stored, words = lists.stored, lists.stored.words
    sheets, notes = [_worklist(lists)] if lists.computed("worklist") else [], []
    for name in filter(lists.computed, SHEETS):
        title, rows = words(f"sheet_{name}"), lists.scan(name)
        if name in HISTORIES and count(stored.scan(name)) > stored.settings.report.workbook_rows:
            beside = path.with_stem(f"{path.stem}-{name}")
            if long_tables:
                export(stored.as_stored(name), beside)
            whole = words("workbook_beside" if long_tables else "workbook_ask", file=beside.name)
            if name == "forecast":
                notes.append(words("workbook_left_out", sheet=title, whole=whole))
                continue
            first = _first_that_fits(lists, name)
            rows = rows.filter(pl.col(HISTORIES[name]) >= first)
            notes.append(words("workbook_from", sheet=title, first=first, whole=whole))
        if name in HISTORIES:  # Millions of rows, with few distinct texts.
            rows = rows.with_columns((cs.string() - cs.ends_with(RECORD)).cast(pl.Categorical))
        table = stored.collect(rows.head(UNREAD_ROWS + 1) if name == "unread" else rows)
        if name == "unread" and len(table) > UNREAD_ROWS:
            table = table.head(UNREAD_ROWS)
            notes.append(words("workbook_first", sheet=title, shown=UNREAD_ROWS))
        table = table.sort("area", HISTORIES[name]) if name in HISTORIES else table
        sheets.append(_sheet(title, worded(table, words), words))
    about = pl.DataFrame({"note": [*notes, words("workbook_note"), *stored.run_notes]})
    formats = [ColumnFormat(words("notes"), "@", ABOUT_WIDTH, wrap=True)]
    write_xlsx(path, [*sheets, Sheet(words("sheet_about"), about, formats)])


def write_list(rows: pl.DataFrame, words: Wording, path: Path) -> None:
    write_xlsx(path, [_sheet(words("sheet_list"), rows, words)])


def _sheet(title: str, rows: pl.DataFrame, words: Wording, on_paper: bool = False) -> Sheet:
    formats = column_formats(rows, [words.heading(name) for name in rows.columns], on_paper)
    return Sheet(title, rows, formats, ruled=on_paper)


def _worklist(lists: FleetLists) -> Sheet:
    """With blank columns for the crews. Filled in, the sheet is read back as `answers`."""
    words = lists.stored.words
    rows = worded(lists["worklist"].drop("state", "assigned_to", "remark"), words)
    rows = rows.with_columns(pl.lit(None, kind).alias(name) for name, kind in TO_FILL_IN.items())
    sheet = _sheet(words("sheet_worklist"), rows, words, on_paper=True)
    menus = {"outcome": [words.term("outcome", code) for code in OUTCOMES]}
    formats = [
        replace(column, width=BLANK_WIDTH, menu=menus.get(name, ()))
        if name in TO_FILL_IN
        else column
        for name, column in zip(rows.columns, sheet.formats, strict=True)
    ]
    return replace(sheet, formats=formats)


def _first_that_fits(lists: FleetLists, name: str) -> date:
    """The earliest date from which a history has few enough rows; at least its last."""
    when, most = HISTORIES[name], lists.stored.settings.report.workbook_rows
    counts = lists.stored.scan(name).group_by(when).len().collect().sort(when, descending=True)
    first: date = counts[when][max(len(counts.filter(pl.col("len").cum_sum() <= most)) - 1, 0)]
    return first
