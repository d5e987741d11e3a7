"""A sheet's own loss and loss rate, which show how to read its energies, and check them.

Supply is all that came into an area, and sales all that left it, to customers or back to the grid.
"""

from collections.abc import Mapping, Sequence
from itertools import product

import numpy as np
import polars as pl

from taiqu.core.arrays import Floats, Mask, ratio
from taiqu.core.messages import Message
from taiqu.core.questions import Choice
from taiqu.readers.numbers import last_digit
from taiqu.readers.questions import column_choices
from taiqu.readers.sheet import ROW
from taiqu.readers.table.columns import Column
from taiqu.readers.table.rows import Table

PLACE = "#place"
# What a further energy may be, as its share in (supply, sales).
NEITHER, IN_SUPPLY, IN_SALES, OFF_SUPPLY = (0, 0), (1, 0), (0, 1), (-1, 0)
LARGEST_ERROR = 0.05  # In choosing a reading, a row counts as no more wrong than this.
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
        values = {"supply_kwh": supply, "sales_kwh": sales} | (
            {"loss_rate": rate} if monthly else {}
        )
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
        extras = np.nan_to_num([self._values(column) for column in others]).reshape(
            -1, len(self.rows)
        )
        stated = (~np.isnan(self._rate) | (self._both & ~np.isnan(self._loss))) & (self._supply > 0)
        stated &= ~np.isnan(self._sales)
        telling = np.flatnonzero(stated & extras.any(axis=0) if len(others) else stated)[
            :JUDGED_ROWS
        ]
        usual = [self._usual_place(column) for column in others]
        scales = (
            [self._usual_scale()] if self._rate_column and self._rate_column.by_option else [100, 1]
        )
        places, scale = usual, None
        if len(telling):
            options = [
                [own] if c.by_option else [own or NEITHER, NEITHER, IN_SUPPLY, IN_SALES, OFF_SUPPLY]
                for c, own in zip(others, usual, strict=True)
            ]
            readings = list(product(product(*options), scales))
            errors = np.array([self._error(extras, telling, *reading) for reading in readings])
            # Of readings that fit alike, the first is what the headers say.
            best = int(np.argmax(errors <= errors.min() + 1e-4))
            if errors[best] < RATE_SLACK:
                places = list(readings[best][0])
                scale = readings[best][1] if np.nansum(np.abs(self._rate[telling])) else None
        for column, place, kwh in zip(others, places, extras, strict=True):
            if place is None:
                choices = column_choices(column.header, ("feed_in_kwh", "sent_out_kwh", "ignore"))
                raise self._table.question("ask_energy", choices, column)
            self._supply, self._sales = self._supply + place[0] * kwh, self._sales + place[1] * kwh
            if place != NEITHER:
                code = {IN_SUPPLY: "in_supply", IN_SALES: "in_sales", OFF_SUPPLY: "off_supply"}[
                    place
                ]
                self._table.note(code, column=column.header)
        return scale or self._usual_scale()

    def _usual_place(self, column: Column) -> tuple[int, int] | None:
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

    def _error(
        self,
        extras: Floats,
        rows: np.ndarray,
        places: Sequence[tuple[int, int] | None],
        scale: float,
    ) -> float:
        shares = np.array(places, float).reshape(-1, 2).T @ extras[:, rows]
        supply, sales = self._supply[rows] + shares[0], self._sales[rows] + shares[1]
        errors = [ratio(supply - sales, supply) - self._rate[rows] / scale]
        errors += [ratio(supply - sales - self._loss[rows], supply)] * self._both
        sizes = np.abs(np.concatenate(errors))
        return (
            float(np.minimum(sizes[~np.isnan(sizes)], LARGEST_ERROR).mean())
            if (~np.isnan(sizes)).any()
            else LARGEST_ERROR
        )

    def _contradicted(self) -> Mask:
        """The rows whose energies agree with neither their stated loss nor their stated rate."""
        supply, sales, rate = self._supply, self._sales, self._rate / self.rate_scale
        loss = supply - sales
        slack = RATE_SLACK + ratio(np.full(len(supply), self._rounding_kwh()), supply)
        errors = np.abs(
            [ratio(loss, supply) - rate, ratio(loss, sales) - rate]
        )  # Some divide by sales.
        errors = np.fmin(*errors)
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
        for (place,), own in rows.partition_by(PLACE, as_dict=True, include_key=False).items():
            self._table.faults.add("rate_differs", place, own, code="rate_differs")
        self._table.set_aside(int(wrong.sum()))
        return wrong

    def _rounding_kwh(self) -> float:
        column = self._named.get("supply_kwh") or self._named.get("sales_kwh")
        factor = column.meaning.unit.factor if column and column.meaning.unit else 1
        return factor * last_digit(self.rows[column.key].drop_nulls() / factor) if column else 0

    def _which_to_believe(self) -> Exception:
        own = [c for c in (self._rate_column, self._both and self._named.get("loss_kwh")) if c]
        other = self._named["sales_kwh" if self._both else "loss_kwh"]
        choices = [
            Choice(Message(f"read.as_{code}"), {"column": {c.header: "ignore" for c in ignored}})
            for code, ignored in (("energies_right", own), ("loss_right", [other]))
        ]
        return self._table.question("ask_stated_loss", choices, *own, other=other.header)
