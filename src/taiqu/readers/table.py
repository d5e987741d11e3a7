"""A sheet's rows with their ids, stamps and numbers read, for any layout to arrange."""

from collections.abc import Iterator, Sequence
from functools import cached_property
from typing import Any

import polars as pl

from taiqu.core.messages import InputError, Message
from taiqu.core.settings import ReadingOptions
from taiqu.core.tables import TIME
from taiqu.readers.columns import Column, Columns
from taiqu.readers.faults import Faults, shown
from taiqu.readers.glossary import WEATHER
from taiqu.readers.ids import TOTAL, clean_ids, is_total
from taiqu.readers.listing import DATES, Listing
from taiqu.readers.numbers import (
    is_blank,
    tidy,
)
from taiqu.readers.quantities import Quantities
from taiqu.readers.sheet import OVERFLOW, ROW, Sheet
from taiqu.readers.stamps import (
    by_distinct,
    clock_text,
    orders_fitting,
    parse_stamps,
    stamp_parts,
    year_first_stamps,
)


class Table:
    """Also gathers what the sheet says on the way: notes, faults, and its archive columns."""

    def __init__(self, sheet: Sheet, options: ReadingOptions) -> None:
        self.sheet, self.options = sheet, options
        self.columns = Columns(sheet, options)
        self.listing = Listing(self.columns)
        self.faults = Faults()
        self.notes: list[Message] = []
        self.used: set[int] = set()
        self._parsed = pl.Series([None], dtype=pl.Date), pl.DataFrame()
        self._quantities = Quantities(options, self.faults)

    def refusal(self, code: str, **values: Any) -> InputError:
        return InputError(Message(f"read.{code}", file=self.sheet.place, **values))

    def note(self, code: str, **values: Any) -> None:
        self.notes.append(Message(f"read.{code}", **values))

    def rows(
        self, values: Sequence[Column] = (), labels: Sequence[Column] = ()
    ) -> Iterator[pl.DataFrame]:
        """Chunks with `area`, `meter` and `time` as far as given (see `parse_stamps`), the archive
        columns by name, and by key the `values` in plain units and the `labels` as they are."""
        when, ids = self.columns.when, self.columns.ids
        listing, quantities = self.listing, self._quantities
        texts = [*(when.columns if when else ()), *ids.values(), *labels, *listing.columns]
        self.used |= {column.index for column in (*texts, *values)}
        if self.sheet.origin != "typed":
            texts.append(self.columns.all[0])  # Where a totals row says so.
            quantities.look_at(self.sheet.sample, [*values[:100], *listing.numbers])
        if comma := quantities.decimal == ",":
            self.note("decimal_comma")
        numbers = {column.index for column in values if not comma}
        wanted = {column.index for column in (*texts, *values)}
        for place, raw in self.sheet.chunks(wanted, numbers):
            keys = [clean_ids(raw[c.key], place, c.header).alias(n) for n, c in ids.items()]
            frame = raw.with_columns(*keys, *(self._stamps(raw) if when else ()))
            frame = self._usable(frame, values, place)
            if len(frame):
                frame = quantities.read(frame, values, place)
                frame = quantities.read(frame, listing.numbers, place)
                frame = frame.with_columns(self._listed(frame, place))
                listing.collect(frame)
                yield frame

    def first_rows(self, values: Sequence[Column] = ()) -> pl.DataFrame | None:
        return next(self.rows(values), None)

    def stamps(self) -> Iterator[pl.DataFrame]:
        """A quicker pass, over the stamps alone."""
        wanted = [column.index for column in self.columns.when.columns] if self.columns.when else []
        return (self._stamps(raw) for _, raw in self.sheet.chunks(wanted, ()))

    def parsed_stamps(self, cells: pl.Series) -> pl.DataFrame:
        if isinstance(cells.dtype, pl.Datetime):
            return cells.dt.cast_time_unit("us").to_frame("time")
        if cells.dtype == pl.Date:
            return cells.cast(TIME).to_frame("time")

        def parse(distinct: pl.Series) -> pl.DataFrame:
            if (quick := year_first_stamps(distinct)) is not None:
                return quick
            parts = stamp_parts(distinct)
            return parse_stamps(parts, self._date_order if parts["open"].any() else None)

        # A small file's passes all meet the same cells.
        if not cells.equals(self._parsed[0], check_dtypes=True):
            self._parsed = cells, by_distinct(cells.cast(pl.String), parse)
        return self._parsed[1]

    def _stamps(self, raw: pl.DataFrame) -> pl.DataFrame:
        assert self.columns.when
        main, second = self.columns.when.main, self.columns.when.second
        if second is None:
            return self.parsed_stamps(raw[main.key])
        day = raw[main.key].cast(pl.String).str.replace(r"[ T]0?0:00[:.0]*$|\.0$", "")
        rest = by_distinct(raw[second.key].cast(pl.String), lambda c: clock_text(c).to_frame())
        joint = "-" if second.name == "month" else " "
        return self.parsed_stamps(day + joint + rest.to_series())

    @cached_property
    def _date_order(self) -> str:
        """From as much of the file as it takes to tell."""
        if self.options.date_order:
            return self.options.date_order
        dated = self.columns.each(*DATES, "end", "fixed_on")
        dated += [self.columns.when.main] if self.columns.when else []
        seen, orders = pl.DataFrame(), []
        for _, raw in self.sheet.chunks([column.index for column in dated], ()):
            cells = pl.concat(raw[column.key].cast(pl.String).unique() for column in dated)
            seen = pl.concat([seen, stamp_parts(cells).filter("open")], how="diagonal")
            seen = seen.unique(["a", "b", "c"], keep="first", maintain_order=True)
            if len(orders := orders_fitting(seen)) == 1:
                break
        readings = pl.DataFrame({order: parse_stamps(seen, order)["time"] for order in orders})
        differ = readings.select(pl.any_horizontal(pl.all().ne_missing(pl.first()))).to_series()
        if differ.any():
            choices = " / ".join(f"--date-order {order}" for order in orders)
            raise self.refusal(
                "ask_date_order", value=seen["text"].filter(differ).min(), options=choices
            )
        self.note(f"order_{orders[0]}")
        return orders[0]

    def _usable(self, frame: pl.DataFrame, values: Sequence[Column], place: str) -> pl.DataFrame:
        """Without empty rows, totals, repeated headers and footers, and rows that are at fault."""
        when, ids = self.columns.when, self.columns.ids
        checks = [("bad_stamp", pl.col("time").is_null(), when.main)] if when else []
        if ids:
            column = ids.get("meter") or ids["area"]
            # In the plain tables, a row with an area and no meter is the head meter.
            names = list(ids) if when and column.plain else [max(ids)]
            if "meter" in ids or not self.columns.get(*WEATHER):
                checks.append(("no_id", pl.all_horizontal(pl.col(names).is_null()), column))
        if OVERFLOW in frame.columns and frame[OVERFLOW].count():
            spilt = ~is_blank(tidy(frame[OVERFLOW]))
            checks.append(("long_row", pl.lit(spilt), Column(0, "", self.columns.all[0].meaning)))
        total = pl.any_horizontal(False, *(pl.col(name).eq_missing(TOTAL) for name in ids))
        if not when and ids:  # With no stamp to give them away.
            last = ids[max(ids)]
            total |= pl.col(last.key).cast(pl.String).str.contains("[:：`]").fill_null(False) & (
                pl.sum_horizontal(pl.col(r"^\d+$").is_not_null()) == 1
            )
            total |= pl.col(max(ids)).eq_missing(last.header)
        odd = frame.select(total | pl.any_horizontal(False, *(test for _, test, _ in checks)))
        if not odd.to_series().any():
            return frame
        tests = {code: test for code, test, _ in checks}
        suspects = frame.with_columns(**tests).filter(odd.to_series(), ~total)
        suspects = suspects.filter(self._hold_data(suspects, values))
        for code, _, column in checks:
            if len(found := suspects.filter(code)):
                about = {"row": found[ROW][0], "column": column.header}
                cause = Message(
                    f"read.{code}", file=place, value=shown(found[column.key][0]), **about
                )
                self.faults.add(cause, len(found), len(frame))
        return frame.remove(odd.to_series())

    def _hold_data(self, rows: pl.DataFrame, values: Sequence[Column]) -> pl.Series:
        cells = [c.key for c in values or self.listing.columns or self.columns.ids.values()]
        numeric = r"^\W*\d[\d.,]*\s*\S{0,4}\s*$" if self.columns.when else r"\w"
        filled = pl.any_horizontal(pl.col(cells).cast(pl.String).str.contains(numeric))
        holds = rows.select(filled.fill_null(False)).to_series()
        for column in self.columns.all:
            if column.key in rows.columns and column not in values[1:]:
                text = rows[column.key].cast(pl.String).str.strip_chars()
                repeated = text.eq_missing(column.header) & (column.name is not None)
                holds &= ~(is_total(text) | repeated)
        return holds

    def _listed(self, frame: pl.DataFrame, place: str) -> list[pl.Series]:
        """The archive's numbers and dates, under their names."""
        found = [frame[column.key].alias(str(column.name)) for column in self.listing.numbers]
        for column in self.listing.dates:
            dates = self.parsed_stamps(cells := frame[column.key])["time"].dt.date()
            # A date left out would silently put a meter in service, so none is tolerated.
            if len(bad := frame.filter(dates.is_null() & ~is_blank(tidy(cells)))):
                about = {"row": bad[ROW][0], "value": shown(bad[column.key][0])}
                raise InputError(
                    Message("read.bad_stamp", file=place, column=column.header, **about)
                )
            found.append(dates.alias(str(column.name)))
        return found
