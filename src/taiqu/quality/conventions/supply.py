"""Each area's supply against its capacity, and as one table gives it against another."""

from collections.abc import Mapping
from itertools import combinations

import polars as pl

from taiqu.core.messages import Message
from taiqu.core.questions import Question
from taiqu.core.settings.check import CheckSettings
from taiqu.quality.conventions.heads import ACCEPT, SHOWN_AREAS

# The tables may cover different seasons, so only a whole unit or a multiplier counts.
FAR_RATIO = 10
DAYS_PER_ROW = {"daily": 1.0, "monthly": 30.4}


def totals_day_kwh(rows: pl.DataFrame, table: str) -> dict[str, float]:
    """Each area's usual supply in a day, from the `daily` or `monthly` rows."""
    areas = rows.filter(pl.col("supply_kwh") > 0).group_by("area")
    return dict(areas.agg(pl.median("supply_kwh") / DAYS_PER_ROW[table]).iter_rows())


def question(
    day_kwh: Mapping[str, Mapping[str, float]], areas: pl.DataFrame, settings: CheckSettings
) -> Question | None:
    """Asked if most areas fail. `day_kwh` has each one's usual day, by the table that gives it."""
    rated = areas.filter(pl.col("capacity_kva") > 0).select("area", 24 * pl.col("capacity_kva"))
    most_kwh = dict(rated.iter_rows())
    for table, given in day_kwh.items():
        pairs = {area: (given[area], most_kwh[area]) for area in given.keys() & most_kwh.keys()}
        over = {a: p for a, p in pairs.items() if p[0] > settings.impossible_load_ratio * p[1]}
        if len(over) > max(1, len(pairs) / 2):  # One capacity may just be mistyped.
            return _question("ask_capacity", table, "capacity", over, len(pairs))
    for (table, given), (other_table, other) in combinations(day_kwh.items(), 2):
        pairs = {area: (given[area], other[area]) for area in given.keys() & other.keys()}
        apart = {area: pair for area, pair in pairs.items() if max(pair) > FAR_RATIO * min(pair)}
        if len(apart) > len(pairs) / 2:
            return _question("ask_totals_unit", table, other_table, apart, len(pairs))
    return None


def _question(
    code: str, table: str, other: str, failed: Mapping[str, tuple[float, float]], judged: int
) -> Question:
    shown = sorted(failed.items())[:SHOWN_AREAS]
    area, (kwh, other_kwh) = shown[0]
    message = Message(
        f"problem.{code}",
        count=len(failed),
        judged=judged,
        area=area,
        kwh=kwh,
        other_kwh=other_kwh,
        table=Message(f"problem.source_{table}"),
        other=Message(f"problem.source_{other}"),
    )
    rows = [[area, *(f"{kwh:.1f}" for kwh in pair)] for area, pair in shown]
    return Question(message, [ACCEPT], sample_rows=[["area", table, other], *rows])
