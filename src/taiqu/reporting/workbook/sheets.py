"""`report.xlsx`: the lists and figures that the analyst passes on."""

from collections.abc import Iterator
from pathlib import Path

import polars as pl

from taiqu.evaluate.metrics import BACKTEST
from taiqu.reporting.columns import column_formats, worded
from taiqu.reporting.data.lists import BALANCE, WHO, FleetLists
from taiqu.reporting.data.tables import EMPTY, ResultTables, filled
from taiqu.reporting.data.totals import CLASS_COUNTS
from taiqu.reporting.figures.studies import MEASURES
from taiqu.reporting.workbook.exports import export
from taiqu.reporting.workbook.xlsx import ColumnFormat, Sheet, write_xlsx

TO_FILL_IN = ("inspector", "inspected_on", "found")
MONTH_DAYS = ("days", "high_days", "negative_days", "uncomputable_days", "bad_months")
CURVE = ("time", "kw", "kw_p10", "kw_p90")


def write_workbook(listings: FleetLists, path: Path) -> None:
    stored, words, sheets = listings.stored, listings.stored.words, []
    overflow: dict[str, str] = {}  # The tables too long for one workbook, and what About says.
    for name, rows in _tables(listings, overflow):
        on_paper = name == "worklist"
        if len(rows) or (rows.width and name in ("worklist", "warnings")):
            rows = worded(rows, words)
            fields = column_formats(
                rows, [words.heading(column) for column in rows.columns], on_paper
            )
            sheets.append(Sheet(words(f"sheet_{name}"), rows, fields, ruled=on_paper))
    for name in overflow:
        export(stored.results.scan(name), path.with_stem(f"{path.stem}-{name}"))
    about = pl.DataFrame({"note": [*overflow.values(), words("workbook_note"), *stored.run_notes]})
    sheets.append(
        Sheet(words("sheet_about"), about, [ColumnFormat(words("notes"), "@", 130, True)])
    )
    write_xlsx(path, sheets)


def _tables(listings: FleetLists, overflow: dict[str, str]) -> Iterator[tuple[str, pl.DataFrame]]:
    stored = listings.stored
    if listings.worklist.width:
        blank = {name: pl.lit(None, pl.String) for name in TO_FILL_IN}
        rows = listings.worklist.with_columns(action="cause")
        yield "worklist", filled(rows, rows.columns).with_columns(**blank)
    yield "warnings", filled(listings.warnings, listings.warnings.columns)
    yield "areas", listings.areas
    day = ("date", *BALANCE, "loss_class", "bad_days", "reason")
    yield "loss", _history(stored, "loss", day, overflow)
    month = ("month", *BALANCE, "loss_class", *MONTH_DAYS, "reason")
    yield "loss_monthly", _history(stored, "loss_monthly", month, overflow)
    if len(offices := stored.read("loss_offices")):
        for period, when in (("day", "date"), ("month", "month")):
            rows = offices.filter(period=period).rename({"date": when})
            yield f"offices_{period}", filled(rows, ("office", when, *BALANCE, *CLASS_COUNTS))
    yield "operating", filled(listings.operating, listings.operating.columns)
    yield "peaks", filled(listings.peaks, listings.peaks.columns)
    if stored.count("forecast") > stored.settings.report.workbook_rows:
        overflow["forecast"] = stored.words("workbook_left_out", table="forecast")
    else:
        yield "forecast", _history(stored, "forecast", CURVE, overflow)
    yield "supply", listings.supply
    yield "supply_offices", listings.supply_offices
    yield "outlook", listings.outlook
    yield "backtest", filled(stored.read("backtest"), list(BACKTEST))
    yield "relations", filled(stored.read("relations"), (*WHO, "target", "driver", *MEASURES))


def _history(
    stored: ResultTables, name: str, columns: tuple[str, ...], overflow: dict[str, str]
) -> pl.DataFrame:
    """A table by area and by `columns[0]`: whole, or from a date that leaves few enough rows."""
    if name not in stored:
        return EMPTY
    rows, when, most = stored.scan(name), columns[0], stored.settings.report.workbook_rows
    if stored.count(name) > most:
        counts = rows.group_by(when).len().collect().sort(when, descending=True)
        first = counts[when][max((counts["len"].cum_sum() <= most).sum() - 1, 0)]  # type: ignore[index]
        rows = rows.filter(pl.col(when) >= first)
        sheet = stored.words(f"sheet_{name}")
        overflow[name] = stored.words("workbook_from", sheet=sheet, first=first, table=name)
    table = stored.collect(stored.named(rows)).sort("area", when)
    return filled(table, (*WHO, *columns))
