"""The demo fleet, written as a utility's exports."""

from pathlib import Path

import polars as pl

from taiqu.core.messages import Message
from taiqu.core.tables import Tables
from taiqu.simulate import exports
from taiqu.simulate.fleet import joined, stream, weather
from taiqu.simulate.scenario import Scenario

ENCODING = "gb18030"


def demo_scenario(seed: int, areas: int | None = None) -> Scenario:
    return Scenario(areas or Scenario.areas, seed=seed, size_spread=0.3)


def write_demo(folder: Path, seed: int, areas: int | None = None) -> None:
    """Write the demo fleet into the empty `folder`, with a README of what was planted."""
    scenario, kept = demo_scenario(seed, areas), []
    for part in stream(scenario):
        for name, table in exports.collection_tables(part.tables).items():
            _append_csv(folder / f"{name}.csv", table)
        kept.append(
            {name: part.tables[name] for name in ("areas", "meters", "monthly")} | part.truth
        )
    tables = joined(kept)
    _append_csv(folder / "气象数据.csv", exports.weather_sheet(weather(scenario)))
    for office in tables["areas"]["office"].unique():
        _write_book(folder / f"{office}.xlsx", office, exports.office_sheets(tables, office))
    (folder / "README.md").write_text(_readme(scenario, tables), encoding="utf-8")


def _append_csv(path: Path, table: pl.DataFrame) -> None:
    text = table.write_csv(include_header=not path.exists(), line_terminator="\r\n")
    with path.open("ab") as file:
        file.write(text.encode(ENCODING))


def _write_book(path: Path, office: str, sheets: Tables) -> None:
    from xlsxwriter import Workbook

    with Workbook(path) as book:
        # A fixed date keeps the file's bytes, and so its stored results, the same for a seed.
        book.set_properties({"created": Scenario.last_day})
        for name, table in sheets.items():
            sheet = book.add_worksheet(name)
            sheet.set_column(0, table.width, 20)
            for number, row in enumerate(
                [[f"{office}{name}（模拟数据）"], table.columns, *table.rows()]
            ):
                sheet.write_row(number, 0, row)


def _readme(scenario: Scenario, truth: Tables) -> str:
    def both(code: str) -> str:
        message = Message(code, areas=scenario.areas, seed=scenario.seed)
        return f"{message.text('zh')}\n\n{message.text('en')}"

    faults = truth["faults"].with_columns(pl.col("kwh_per_day").round(1))
    parts = [both("demo.about"), both("demo.faults"), _markdown(faults)]
    parts += [both("demo.incidents"), _markdown(truth["incidents"])]
    return "\n\n".join(parts) + "\n"


def _markdown(table: pl.DataFrame) -> str:
    lines = [table.columns, ["---"] * table.width, *table.rows()]
    return "\n".join(
        f"| {' | '.join('' if c is None else str(c) for c in line)} |" for line in lines
    )
