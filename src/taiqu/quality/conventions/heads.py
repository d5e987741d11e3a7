"""Head meters against their customers: which meter is the head, and whether the two can both be
right. When most of a fleet fails to balance, the files were misread."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import polars as pl

from taiqu.core.area import Area, Energy
from taiqu.core.arrays import Floats, ratio
from taiqu.core.grid import restep
from taiqu.core.messages import Message
from taiqu.core.questions import Choice, Question
from taiqu.quality.daily import curve_kwh, register_kwh
from taiqu.stats.robust import known_median

HEAD_RATIOS = (0.9, 1.25)  # A head meter over its customers' sum: their loss lies between.
HEAD_SCATTER = 0.04  # Of that ratio over time. A mere large customer scatters far more.
# Supply over sales, or its inverse, that few true areas reach; and that no true area reaches.
ODD_RATIO, ABSURD_RATIO, UNIT_RATIO = 1.4, 3.3, 300
FEWEST_ODD_AREAS, FEWEST_CUSTOMERS = 4, 3
MOSTLY_READ = 0.9
SHOWN_AREAS = 4
ACCEPT = Choice(Message("problem.choice_accept"), {"check": {"accept_imbalance": True}})


def matching_meter(area: Area) -> int | None:
    """The row of a meter that follows the sum of all the others, if one does."""
    if len(area.meters) < 3:
        return None
    hourly, kw = area.grid(60), None
    for curves in area.power():
        kw = np.full((len(area.meters), len(hourly)), np.nan) if kw is None else kw
        kw[curves.rows] = restep(curves.values, curves.grid, hourly)
    for values, fewest in ((kw, 6), (register_kwh(area), 3)):
        if values is not None and (row := _follows_sum(values, fewest)) is not None:
            return row
    return None


def _follows_sum(values: Floats, fewest: int) -> int | None:
    """Judged at the times when the meters that report make up nearly all of the usual sum."""
    known = ~np.isnan(values)
    means = ratio(np.nansum(values, axis=1), known.sum(axis=1), 0)
    shares = ratio(means, means.sum() - means)
    for row in np.flatnonzero((shares > 0.7) & (shares < 1.5) & (np.count_nonzero(means) > 2)):
        others = np.arange(len(means)) != row
        present = np.abs(means[others]) @ known[others]
        ratios = ratio(values[row], np.nansum(values[others], axis=0))
        ratios = ratios[(present >= 0.95 * present.max()) & ~np.isnan(ratios)]
        if len(ratios) >= fewest:
            typical = np.median(ratios)
            steady = np.median(np.abs(ratios - typical)) < HEAD_SCATTER * min(1, len(ratios) / 12)
            if HEAD_RATIOS[0] <= typical <= HEAD_RATIOS[1] and steady:
                return int(row)
    return None


def head_question(areas: Sequence[Area], roles_given: bool) -> Question | None:
    """`areas` have no head meter, or many. Stated roles are doubted only if most areas match."""
    matches = [(area, row) for area in areas if (row := matching_meter(area)) is not None]
    doubted = len(matches) > 1 and 2 * len(matches) > len(areas) if roles_given else bool(matches)
    if not doubted:
        return None
    rows = [["area", "meter", "others"]]
    rows += [
        [a.id, str(a.meters.ids[row]), str(len(a.meters) - 1)] for a, row in matches[:SHOWN_AREAS]
    ]
    area, meter, count = rows[1]
    choices = [
        Choice(Message(f"problem.choice_head_{name}"), {"check": {"head_meter": name}})
        for name in ("matching", "as_listed")
    ]
    message = Message("problem.ask_head", area=area, meter=meter, count=int(count))
    return Question(message, choices, sample_rows=rows)


@dataclass(frozen=True)
class RoughBalance:
    """An area's mean day, from the meters that were read."""

    area: str
    supply_kwh: float
    sales_kwh: float  # NaN if no customer shows energy.
    customers: int  # 0 for an area that has only totals.
    complete: bool  # Whether nearly all its customers were read.
    head_multiplier: float

    @property
    def ratio(self) -> float:
        return self.supply_kwh / self.sales_kwh


def rough_balance(area: Area) -> RoughBalance | None:
    """None unless the head meter shows energy."""
    meters = area.meters
    imported, exported = _mean_day(area, area.imported), _mean_day(area, area.exported)
    if (unread := np.isnan(imported)).any() and area.power():
        net_kwh = known_median(curve_kwh(area))
        imported = np.where(unread, net_kwh.clip(0), imported)
        exported = np.where(unread, (-net_kwh).clip(0), exported)
    heads, customers = (
        (meters.role == role) & meters.listed[:, -1] for role in ("head", "customer")
    )
    head_kwh, bought_kwh = imported[heads].sum(), np.nansum(imported[customers])
    if not head_kwh > 0:
        return None
    return RoughBalance(
        area.id,
        head_kwh + np.nansum(exported[customers]),
        bought_kwh + np.nansum(exported[heads]) if bought_kwh > 0 else np.nan,
        int(customers.sum()),
        np.isfinite(imported[customers]).sum() >= MOSTLY_READ * customers.sum(),
        meters.multiplier[heads, -1].max(),
    )


def _mean_day(area: Area, energy: Energy | None) -> Floats:
    """[meter]: kWh a day from its first register reading to its last, but for unknown steps."""
    if energy is None:
        return np.full(len(area.meters), np.nan)
    rows, days = np.nonzero(~np.isnan(energy.total_kwh))
    same = (np.diff(rows) == 0) & (np.diff(energy.segment[rows, days]) == 0)
    kwh, lengths = (
        np.bincount(rows[1:][same], np.diff(values)[same], len(area.meters))
        for values in (energy.total_kwh[rows, days], days)
    )
    return ratio(kwh, lengths)


def totals_balances(rows: pl.DataFrame) -> list[RoughBalance]:
    """From rows of the `daily` or `monthly` table."""
    both = rows.filter(pl.col("supply_kwh") > 0, pl.col("sales_kwh") > 0).group_by("area")
    medians = both.agg(pl.median("supply_kwh", "sales_kwh")).sort("area")
    return [
        RoughBalance(area, supply, sales, 0, True, 1.0)
        for area, supply, sales in medians.iter_rows()
    ]


def balance_question(balances: Sequence[RoughBalance], balanced: bool) -> Question | None:
    """Asked when so many areas fail to balance that the fault must be in the reading.

    Unless the run is `balanced`, it asks only what would make the head meters' own figures wrong.
    """
    # With customers unread, only a head that is far too low shows anything.
    judged = [
        each for each in balances if each.ratio < (np.inf if each.complete else 1 / ABSURD_RATIO)
    ]
    low = [each for each in judged if each.ratio < 1 / ABSURD_RATIO]
    high = [each for each in judged if each.ratio > ABSURD_RATIO]
    unmultiplied = [each for each in low if each.head_multiplier == 1 and each.customers]
    twice = [each for each in high if 0.8 < each.ratio / each.head_multiplier < ODD_RATIO]
    odd = [
        each
        for each in judged
        if each.customers >= FEWEST_CUSTOMERS and not 1 / ODD_RATIO < each.ratio < ODD_RATIO
    ]

    def widespread(areas: Sequence[RoughBalance], share: float = 0.5, fewest: int = 2) -> bool:
        """One area may have a fault of its own, unless it is off by a whole unit."""
        by_a_unit = any(not 1 / UNIT_RATIO < each.ratio < UNIT_RATIO for each in areas)
        return len(areas) > share * len(judged) and (len(areas) >= fewest or by_a_unit)

    none_given = all(each.head_multiplier == 1 for each in balances)
    if widespread(unmultiplied, *((0.2, 1) if none_given else (0.5, 2))):
        return _question("no_multiplier", unmultiplied, judged)
    if widespread(twice, fewest=1):
        return _question("multiplied_twice", twice, judged)
    if widespread(absurd := low + high * balanced):
        return _question("imbalance", absurd, judged)
    if balanced and widespread(odd, 0.7, FEWEST_ODD_AREAS):
        return _question("imbalance", odd, judged)
    return None


def _question(
    cause: str, areas: Sequence[RoughBalance], judged: Sequence[RoughBalance]
) -> Question:
    shown = sorted(areas, key=lambda each: each.area)[:SHOWN_AREAS]
    rows = [
        [a.area, f"{a.supply_kwh:.1f}", f"{a.sales_kwh:.1f}", f"{a.head_multiplier:g}"]
        for a in shown
    ]
    message = Message(
        "problem.ask_balance",
        count=len(areas),
        judged=len(judged),
        area=shown[0].area,
        supply=shown[0].supply_kwh,
        sales=shown[0].sales_kwh,
        cause=Message(f"problem.cause_{cause}"),
    )
    choices = [ACCEPT]
    if cause == "multiplied_twice":
        primary = {"check": {"primary_registers": True}}
        choices.insert(0, Choice(Message("problem.choice_primary_registers"), primary))
    return Question(
        message, choices, sample_rows=[["area", "supply_kwh", "sales_kwh", "multiplier"], *rows]
    )
