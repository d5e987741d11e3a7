"""Daily and monthly totals against what an area could supply."""

from datetime import date, timedelta

import polars as pl

from taiqu.core.settings.check import CheckSettings
from taiqu.core.tables import NUMBER, TEXT, WHEN, conform
from taiqu.quality.limits.placeholders import is_placeholder

ENERGIES = ("supply_kwh", "sales_kwh")
TIMES_MEDIAN = 5  # So that a wrong capacity, or the totals of a whole region, lose nothing.
TIMES_HIGH, FEWEST_VALUES = 20, 8  # Against the area's own ninth decile.
PART_SHARE = 0.5


def impossible_totals(
    rows: pl.DataFrame, table: str, areas: pl.DataFrame, settings: CheckSettings
) -> pl.DataFrame:
    """The cells of `daily` or `monthly` rows that cannot be true: area, date, `column`, `value`.

    They are placeholders such as 99999999, more than the transformer could carry, and slips of
    the decimal point that the row's other energy does not share. Each must also be far from the
    area's usual value.
    """
    capacity, keys = areas.select("area", "capacity_kva"), ["area", WHEN[table]]
    if (rows := _of_uneven_areas(rows)).is_empty():
        return conform(rows[keys], {**rows[keys].schema, "column": TEXT, "value": NUMBER})
    rows = rows.join(capacity, on="area", how="left", maintain_order="left")
    most_kw = pl.col("capacity_kva").replace(0, None) * settings.impossible_load_ratio
    most_kwh = most_kw.fill_null(settings.largest_area_kw) * 24 * (31 if table == "monthly" else 1)
    flags = {}
    for name, other in zip(ENERGIES, reversed(ENERGIES), strict=True):
        value, size = pl.col(name), pl.col(name).abs()
        negative_code = (value < 0) & is_placeholder(value, fewest_digits=2)
        placeholder = is_placeholder(value, fewest_digits=4) | negative_code
        usable = pl.when(~placeholder & (size > 0) & value.is_finite()).then(size)
        usual = usable.quantile(0.5, "lower").over("area")
        high = pl.when(usable.count() >= FEWEST_VALUES).then(usable.quantile(0.9, "lower"))
        far = (size > TIMES_MEDIAN * usual) | (value < 0) & (value.median().over("area") > 0)
        alone = (size > 2 * pl.col(other).abs()).fill_null(True)
        flags[name] = (
            value.is_infinite()
            | (placeholder & far.fill_null(size > 1e5))
            | ((size > most_kwh) & (size > TIMES_MEDIAN * usual))
            | ((size > TIMES_HIGH * high.over("area")) & alone)
        )
    if "loss_rate" in rows.columns:
        rate = pl.col("loss_rate")
        flags["loss_rate"] = (rate > 1) | ((rate < -9) & is_placeholder(100 * rate, 3))
    cells = rows.select(*keys, *(pl.when(flag).then(name) for name, flag in flags.items()))
    return cells.unpivot(index=keys, variable_name="column").drop_nulls("value")


def _of_uneven_areas(rows: pl.DataFrame) -> pl.DataFrame:
    """The distinct rows of the few areas that may have such a cell."""
    tests = []
    for value in map(pl.col, ENERGIES):
        most = value.max()
        tests += [
            most > TIMES_MEDIAN * value.quantile(0.5, "lower"),
            value.min() < 0,
            is_placeholder(most, 4),
        ]
    if "loss_rate" in rows.columns:
        tests.append(pl.col("loss_rate").abs().max() > 1)
    areas = rows.group_by("area").agg(uneven=pl.any_horizontal(tests)).filter("uneven")
    return rows.join(areas, on="area", how="semi").unique()


def ends_in_part_period(rows: pl.DataFrame, table: str, last: date, finer: date | None) -> bool:
    """Whether most areas' total for the day or month `last` covers only a part of it.

    It is then far below each of the seven days before it, or below both the month before and the
    same month of the year before. `finer` is the last day of data with a shorter step.
    """
    when, kwh, share = pl.col(WHEN[table]), pl.coalesce(ENERGIES), PART_SHARE
    if table == "daily":
        earlier = when.is_between(last - timedelta(7), last, "left")
    else:
        earlier = when.is_in(
            [(last - timedelta(1)).replace(day=1), last.replace(year=last.year - 1)]
        )
        if finer and (finer + timedelta(1)).replace(day=1) == last:  # The month is under way.
            share = (1 + (finer - last).days / 31) / 2
    areas = rows.filter(kwh > 0).group_by("area")
    ratios = areas.agg(ratio=kwh.filter(when == last).max() / kwh.filter(earlier).min())["ratio"]
    # One or two areas may truly fall so far, as pumps do when the season ends.
    enough = ratios.count() > 2 or share != PART_SHARE
    return enough and 2 * (ratios < share).sum() > ratios.count()
