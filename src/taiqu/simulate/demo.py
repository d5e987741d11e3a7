"""The demo fleet, written as a utility's exports."""

from datetime import date, timedelta
from pathlib import Path

import polars as pl

from taiqu.core.messages import Message
from taiqu.core.tables import Tables
from taiqu.simulate import exports
from taiqu.simulate.fleet import joined, small_tables, stream, weather
from taiqu.simulate.scenario import FAULTS, Scenario, area_id

ENCODING = "gb18030"
README = "README.md"
MENDED, REVERSED = 0, 6  # Two areas that are otherwise sound.
DEMO_FAULTS = tuple(
    {MENDED: "meter_under", REVERSED: "meter_reversed"}.get(n, cause)
    for n, cause in enumerate(FAULTS)
)
VISITS = {  # By area: the outcome, and the crew's note.
    MENDED: ("confirmed", "模拟：电表少计，已处理"),
    FAULTS.index("meter_under"): ("confirmed", "模拟：电表少计，等待更换"),
    FAULTS.index("meter_stopped"): ("confirmed", "模拟：电表停走，等待更换"),
    FAULTS.index("unexplained"): ("not_found", "模拟：沿线巡查未见异常"),
}


def demo_scenario(seed: int, areas: int | None = None) -> Scenario:
    return Scenario(
        areas or Scenario.areas,
        seed=seed,
        size_spread=0.3,
        faults=DEMO_FAULTS,
        mended=(MENDED,),
        customers=True,
        events=True,
    )


def write_demo(folder: Path, seed: int, areas: int | None = None) -> None:
    """Write the demo fleet into the empty `folder`, with a README of what was planted."""
    scenario, kept = demo_scenario(seed, areas), []
    for part in stream(scenario):
        for name, table in exports.collection_tables(part.tables).items():
            _append_csv(folder / f"{name}.csv", table)
        kept.append(small_tables(part) | part.truth)
    tables = joined(kept)
    _append_csv(folder / "气象数据.csv", exports.weather_sheet(weather(scenario)))
    _append_csv(folder / "电表事件.csv", exports.events_sheet(tables["events"]))
    for office in tables["areas"]["office"].unique():
        _write_book(folder / f"{office}.xlsx", office, exports.office_sheets(tables, office))
    (folder / README).write_text(_readme(scenario, tables), encoding="utf-8")


def day_before_visits() -> date:
    """The last day of the run whose worklist the demo's crews went out with."""
    return Scenario().mended_on - timedelta(2)


def write_answers(folder: Path, worklist: pl.DataFrame) -> None:
    """Write what crews would find on visiting a few areas of that run's worklist."""
    visits = pl.DataFrame(
        [
            (area_id(number), outcome, note, Scenario().mended_on if number == MENDED else None)
            for number, (outcome, note) in VISITS.items()
        ],
        ["area", "outcome", "note", "fixed_on"],
        orient="row",
    )
    largest = worklist.drop_nulls("case").sort("rank").unique("area", keep="first")
    answers = largest.select("area", "case", by="manager").join(visits, on="area").sort("area")
    _append_csv(folder / "核查结果.csv", exports.answers_sheet(answers))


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
        values = {"area": area_id(MENDED), "day": scenario.mended_on}
        message = Message(code, areas=scenario.areas, seed=scenario.seed, **values)
        return f"{message.text('zh')}\n\n{message.text('en')}"

    faults = truth["faults"].with_columns(pl.col("kwh_per_day").round(1))
    parts = [both("demo.about"), both("demo.faults"), _markdown(faults), both("demo.visits")]
    parts += [both("demo.incidents"), _markdown(truth["incidents"])]
    return "\n\n".join(parts) + "\n"


def _markdown(table: pl.DataFrame) -> str:
    lines = [table.columns, ["---"] * table.width, *table.rows()]
    return "\n".join(
        f"| {' | '.join('' if c is None else str(c) for c in line)} |" for line in lines
    )
