"""A sheet's own loss and loss rate, which show how to read its energies, and check them.

Supply is all that came into an area, and sales all that left it, to customers or back to the grid.
"""

from collections.abc import Iterable, Mapping, Sequence
from itertools import product

import numpy as np
import polars as pl

from taiqu.core.arrays import Floats, Ints, Mask, ratio
from taiqu.core.messages import Message
from taiqu.core.questions import Choice
from taiqu.readers.headers.column import Column
from taiqu.readers.numbers import last_digit
from taiqu.readers.questions import column_choices
from taiqu.readers.sheet import ROW
from taiqu.readers.table.rows import Table

PLACE = "#place"
Share = tuple[int, int]  # Of a further energy, in supply and in sales.
NEITHER, IN_SUPPLY, IN_SALES, OFF_SUPPLY = (0, 0), (1, 0), (0, 1), (-1, 0)
NOTES = {IN_SUPPLY: "in_supply", IN_SALES: "in_sales", OFF_SUPPLY: "off_supply"}
LARGEST_ERROR = 0.05  # In choosing shares, a row counts as no more wrong than this.
RATE_SLACK = 0.01  # Beyond rounding. A stated rate that is further off contradicts the energies.
JUDGED_ROWS = 20_000


class Statement:
    """`rows` has `area`, a date or month, and by key the `named` columns and the `others`."""

    def __init__(
        self,
        table: Table,
        rows: pl.DataFrame,
        named: Mapping[str, Column],
        others: Sequence[Column],
    ) -> None:
        self._table, self.rows, self._named = table, rows, named
        self._rate_column = named.get("loss_rate") or named.get("loss_rate_pct")
        self._supply, self._sales, self._loss = (
            self._values(named.get(name)) for name in ("supply_kwh", "sales_kwh", "loss_kwh")
        )
        self._rate = self._values(self._rate_column)
        self._both = {"supply_kwh", "sales_kwh"} <= named.keys()
        if "sales_kwh" not in named:
            self._sales = self._supply - self._loss
        elif "supply_kwh" not in named:
            self._supply = self._sales + self._loss
        others = [c for c in others if self._both and np.nansum(np.abs(self._values(c)))]
        self.rate_scale = self._settle(others)

    def totals(self, monthly: bool) -> pl.DataFrame:
        """A plain table, in which a row that contradicts itself is empty."""
        supply, sales, rate = self._supply, self._sales, self._rate / self.rate_scale
        wrong = self._contradicted()
        if not monthly and not self._both:
            sales = np.where(np.isnan(sales), supply * (1 - rate), sales)
            supply = np.where(np.isnan(supply), ratio(sales, 1 - rate), supply)
        values = {"supply_kwh": supply, "sales_kwh": sales}
        values |= {"loss_rate": rate} if monthly else {}
        stated = {*self._named, *(["loss_rate"] if self._rate_column else [])}
        return self.rows.select("area", "month" if monthly else "date").with_columns(
            pl.Series(name, np.where(wrong, np.nan, cells), nan_to_null=True)
            for name, cells in values.items()
            if name in stated or not np.isnan(cells).all()
        )

    def _values(self, column: Column | None) -> Floats:
        return self.rows[column.key].to_numpy() if column else np.full(len(self.rows), np.nan)

    def _settle(self, others: Sequence[Column]) -> float:
        """Add the other energies where they belong. Gives what to divide the rates by."""
        extras = np.zeros((len(others), len(self.rows)))
        for kwh, column in zip(extras, others, strict=True):
            kwh[:] = np.nan_to_num(self._values(column))
        shares, scale = self._best_fit(others, extras) or (map(self._usual_share, others), None)
        for column, share, kwh in zip(others, shares, extras, strict=True):
            if share is None:
                choices = column_choices(column.header, ("feed_in_kwh", "sent_out_kwh", "ignore"))
                raise self._table.question("ask_energy", choices, column)
            self._supply, self._sales = self._supply + share[0] * kwh, self._sales + share[1] * kwh
            if share != NEITHER:
                self._table.note(NOTES[share], column=column.header)
        return scale or self._usual_scale()

    def _best_fit(
        self, others: Sequence[Column], extras: Floats
    ) -> tuple[Iterable[Share | None], float | None] | None:
        """The other energies' shares and the rates' scale that give the stated loss, if any do."""
        stated = ~np.isnan(self._rate) | (self._both & ~np.isnan(self._loss))
        stated &= (self._supply > 0) & ~np.isnan(self._sales)
        rows = np.flatnonzero(stated & extras.any(axis=0) if others else stated)[:JUDGED_ROWS]
        if not len(rows):
            return None
        options = [
            [self._usual_share(c) or NEITHER, *(() if c.by_option else (NEITHER, *NOTES))]
            for c in others
        ]
        given = self._rate_column and self._rate_column.by_option
        fits = list(product(product(*options), [self._usual_scale()] if given else [100, 1]))
        errors = np.array([self._error(extras, rows, *fit) for fit in fits])
        # Of those that fit alike, the first is what the headers say.
        shares, scale = fits[int(np.argmax(errors <= errors.min() + 1e-4))]
        if errors.min() >= RATE_SLACK:
            return None
        return shares, scale if np.nansum(np.abs(self._rate[rows])) else None

    def _usual_share(self, column: Column) -> Share | None:
        """What the headers alone say. 供电量 may or may not be net of what was sent out."""
        gross = self._named["supply_kwh"].name == "input_kwh" or column.meaning.rank <= 0
        if column.name == "feed_in_kwh":
            return IN_SUPPLY
        return IN_SALES if column.name == "sent_out_kwh" and gross else None

    def _usual_scale(self) -> float:
        """100 for per cent, and 1 for the fractions that Excel shows with a % sign."""
        column, columns = self._rate_column or self._named.get("last_rate_pct"), self._table.columns
        sizes = np.abs(self._values(column))
        if column is None or not len(sizes := sizes[sizes > 0]):
            return 100
        if column.name == "loss_rate":
            return 100 if np.median(sizes) > 1 and not column.by_option else 1
        signed = columns.cells(column).str.ends_with("%").any()
        headed = column.meaning.unit and columns.sheet.origin != "workbook"
        if column.by_option or signed or headed or (sizes.max() >= 1 and np.median(sizes) >= 0.5):
            return 100
        choices = column_choices(column.header, ("loss_rate", "loss_rate_pct"))
        raise self._table.question("ask_percent", choices, column)

    def _error(self, extras: Floats, rows: Ints, shares: Sequence[Share], scale: float) -> float:
        added = np.array(shares, float).reshape(-1, 2).T @ extras[:, rows]
        supply, sales = self._supply[rows] + added[0], self._sales[rows] + added[1]
        errors = [ratio(supply - sales, supply) - self._rate[rows] / scale]
        errors += [ratio(supply - sales - self._loss[rows], supply)] * self._both
        sizes = np.minimum(np.abs(np.concatenate(errors)), LARGEST_ERROR)
        return LARGEST_ERROR if np.isnan(sizes).all() else float(np.nanmean(sizes))

    def _contradicted(self) -> Mask:
        """The rows whose energies agree with neither their stated loss nor their stated rate."""
        supply, sales, rate = self._supply, self._sales, self._rate / self.rate_scale
        loss = supply - sales
        slack = RATE_SLACK + ratio(np.full(len(supply), self._rounding_kwh()), supply)
        # Some sheets divide by sales.
        errors = np.fmin(np.abs(ratio(loss, supply) - rate), np.abs(ratio(loss, sales) - rate))
        if self._both:
            errors = np.fmin(errors, np.abs(ratio(loss - self._loss, supply)))
        checked = ~np.isnan(errors) & (supply > 0)
        wrong = checked & (errors > slack)
        if 2 * wrong.sum() > checked.sum():
            raise self._which_to_believe()
        shown = {
            "stated": np.where(np.isnan(rate), ratio(self._loss, supply), rate),
            "computed": ratio(loss, supply),
        }
        rows = self.rows.select(ROW, PLACE, "area").with_columns(**shown).filter(wrong)
        for (place,), of_place in rows.partition_by(PLACE, as_dict=True, include_key=False).items():
            self._table.faults.add("rate_differs", place, of_place, code="rate_differs")
        self._table.set_aside(int(wrong.sum()))
        return wrong

    def _rounding_kwh(self) -> float:
        column = self._named.get("supply_kwh") or self._named.get("sales_kwh")
        factor = column.meaning.unit.factor if column and column.meaning.unit else 1
        return factor * last_digit(self.rows[column.key].drop_nulls() / factor) if column else 0

    def _which_to_believe(self) -> Exception:
        stated = [c for c in (self._rate_column, self._both and self._named.get("loss_kwh")) if c]
        other = self._named["sales_kwh" if self._both else "loss_kwh"]
        choices = [
            Choice(Message(f"read.as_{code}"), {"column": {c.header: "ignore" for c in ignored}})
            for code, ignored in (("energies_right", stated), ("loss_right", [other]))
        ]
        return self._table.question("ask_stated_loss", choices, *stated, other=other.header)
