"""A sheet's rows with their ids, stamps and numbers read, for any layout to arrange."""

from collections.abc import Iterable, Iterator, Sequence
from datetime import UTC, datetime
from functools import cached_property
from typing import Any

import polars as pl

from taiqu.core.messages import InputError, Message
from taiqu.core.questions import Choice, QuestionError
from taiqu.core.settings import ReadingOptions
from taiqu.core.tables import TIME
from taiqu.readers.faults import Faults, shown
from taiqu.readers.headers.column import Column
from taiqu.readers.headers.glossary import PERSONAL, RATIOS, WEATHER
from taiqu.readers.ids import RUINED, TOTAL, clean_ids, has_marks, is_total
from taiqu.readers.numbers import is_blank, tidy
from taiqu.readers.questions import question
from taiqu.readers.sheet import OVERFLOW, ROW, SOURCE_ROWS, UNUSED
from taiqu.readers.stamps import (
    by_distinct,
    joined_stamps,
    orders_fitting,
    parse_stamps,
    stamp_parts,
    year_first_stamps,
)
from taiqu.readers.table.columns import Columns
from taiqu.readers.table.listing import DATES, Listing
from taiqu.readers.table.quantities import Quantities, with_parts

# Beyond these, a stamp is a database's placeholder, such as 1970-01-01 or 9999-12-31.
EARLIEST_US, LATEST_US = (
    int(datetime(year, 1, 1, tzinfo=UTC).timestamp()) * 10**6 for year in (1975, 2099)
)
ABSURD = "#absurd"


class Table:
    """Also gathers what the sheet says on the way: notes, faults, and its archive columns."""

    def __init__(self, columns: Columns, options: ReadingOptions) -> None:
        self.columns, self.sheet, self.options = columns, columns.sheet, options
        self.listing = Listing(columns, options)
        self.faults = Faults(personal=bool(columns.get(*PERSONAL)))
        self.notes = list(self.sheet.notes)
        self.used: set[int] = set()
        self.place = self.sheet.place  # Of the chunk that was given last.
        # By place and chunk, since each pass counts again: the rows used, and those set aside.
        self._counts: dict[tuple[str, int], list[float]] = {}
        self._latest_counts = [0.0, 0.0]
        self._parsed = pl.Series([None], dtype=pl.Date), pl.DataFrame()
        self._quantities = Quantities(columns, options, self.faults)

    def refusal(self, code: str, **values: Any) -> InputError:
        return InputError(Message(f"read.{code}", file=self.sheet.place, **values))

    def no_rows(self) -> InputError:
        cause = self.faults.first()
        return InputError(cause) if cause else self.refusal("no_rows")

    def question(
        self, code: str, choices: Sequence[Choice], *about: Column, **values: Any
    ) -> QuestionError:
        """About these columns. The first is the message's `column`."""
        header = shown(about[0].header) if about else None
        sample = self.columns.sample_rows(about)
        return question(code, self.sheet.place, choices, header, sample, **values)

    def note(self, code: str, **values: Any) -> None:
        self.notes.append(Message(f"read.{code}", **values))

    def count(self, chunk: int, used: float, set_aside: float) -> None:
        self._counts[self.place, chunk] = self._latest_counts = [used, set_aside]

    def set_aside(self, rows: int) -> None:
        """Of the chunk that was given last."""
        self._latest_counts[0] -= rows
        self._latest_counts[1] += rows

    def row_counts(self) -> dict[str, tuple[int, int]]:
        totals: dict[str, tuple[float, float]] = {}
        for (place, _), (used, set_aside) in self._counts.items():
            before = totals.get(place, (0, 0))
            totals[place] = before[0] + used, before[1] + set_aside
        return {place: (max(round(a), 0), round(b)) for place, (a, b) in totals.items()}

    def rows(
        self, values: Sequence[Column] = (), labels: Sequence[Column] = ()
    ) -> Iterator[pl.DataFrame]:
        """Chunks with `area`, `meter` and `time` as far as given (see `parse_stamps`), the archive
        columns by name, and by key the `values` in plain units and the `labels` as they are."""
        when, ids, unit = self.columns.when, self.columns.ids, self.columns.unit
        listing, quantities, cells = self.listing, self._quantities, with_parts(values)
        texts = [*(when.columns if when else ()), *ids.values(), *labels, *listing.columns]
        texts += [unit] if unit else []
        self.used |= {column.index for column in (*texts, *cells)}
        if self.sheet.origin != "typed":
            texts.append(self.columns.all[0])  # Where a totals row says so.
            quantities.look_at(self.sheet.sample, [*cells[:100], *listing.numbers])
        if comma := quantities.decimal == ",":
            self.note("decimal_comma")
        numbers = {column.index for column in cells if not comma}
        wanted = {column.index for column in (*texts, *cells)}
        for chunk, (place, raw) in enumerate(self.sheet.chunks(wanted, numbers)):
            keys = [clean_ids(raw[column.key]).alias(name) for name, column in ids.items()]
            frame = raw.hstack([*keys, *(self._stamps(raw) if when else ())])
            self.place = place
            frame, set_aside = self._usable(frame, cells)
            self.count(chunk, _source_rows(frame), _source_rows(set_aside))
            if len(frame):
                frame = quantities.read(frame, values, place)
                frame = quantities.read(frame, listing.numbers, place)
                frame = frame.hstack(self._listed(frame))
                listing.collect(frame)
                yield frame

    def first_rows(self, values: Sequence[Column] = ()) -> pl.DataFrame | None:
        return next(self.rows(values), None)

    def stamps(self) -> Iterator[pl.DataFrame]:
        """A quicker pass, over the stamps alone."""
        wanted = [column.index for column in self.columns.when.columns] if self.columns.when else []
        chunks = self.sheet.chunks(wanted, ())
        parsed = (self._stamps(raw) for _, raw in chunks)
        return (each.drop(ABSURD) if ABSURD in each.columns else each for each in parsed)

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

    def dates(self, rows: pl.DataFrame, column: Column) -> pl.Series:
        """A column of dates that a row can do without. Those that are unreadable are reported."""
        dates = self.parsed_stamps(cells := rows[column.key])["time"].dt.date()
        self._report("bad_stamp", rows.filter(dates.is_null() & ~is_blank(tidy(cells))), column)
        sane = dates.cast(TIME).to_physical().is_between(EARLIEST_US, LATEST_US)
        return dates.set(~sane.fill_null(True), None)

    def _stamps(self, raw: pl.DataFrame) -> pl.DataFrame:
        when = self.columns.when
        assert when
        cells = raw[when.main.key]
        if when.before or when.after:
            days = [raw[column.key] for column in (*when.before, when.main)]
            cells = joined_stamps(days, [raw[column.key] for column in when.after])
        stamps = self.parsed_stamps(cells)
        micros = stamps["time"].to_physical()
        if not micros.count() or EARLIEST_US <= micros.min() <= micros.max() <= LATEST_US:  # type: ignore[operator]
            return stamps
        sane = pl.col("time").to_physical().is_between(EARLIEST_US, LATEST_US)
        return stamps.with_columns((~sane).alias(ABSURD), pl.when(sane).then("time"))

    @cached_property
    def _date_order(self) -> str:
        """From as much of the file as it takes to tell."""
        if self.options.date_order:
            return self.options.date_order
        dated = [self.columns.when.main] if self.columns.when else []
        dated += self.columns.each(*DATES, "end", "fixed_on")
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
            raise self.question(
                "ask_date_order",
                [Choice(Message(f"read.order_{order}"), {"date_order": order}) for order in orders],
                dated[0],
                value=seen["text"].filter(differ).min(),
                options=" / ".join(f"--date-order {order}" for order in orders),
            )
        self.note(f"order_{orders[0]}")
        return orders[0]

    def _usable(
        self, frame: pl.DataFrame, values: Sequence[Column]
    ) -> tuple[pl.DataFrame, pl.DataFrame]:
        """The rows to use, and those set aside. Totals, footers and empty rows are in neither."""
        ids = self.columns.ids
        if self.columns.when and _is_sound(frame, ids):
            return frame, frame.clear()
        checks = self._checks(frame)
        if len(ids) == 2 and (ruined := frame["area"].eq_missing(RUINED)).any():
            # A meter's row is of use without its area, which another sheet may give.
            self._report("ruined_id", frame.filter(ruined), ids["area"])
            frame = frame.with_columns(pl.col("area").replace(RUINED, None))
        total = pl.any_horizontal(False, *(pl.col(name).eq_missing(TOTAL) for name in ids))
        if not self.columns.when and ids:  # With no stamp to give them away.
            last = ids[max(ids)]
            total |= pl.col(last.key).cast(pl.String).str.contains("[:：`]").fill_null(False) & (
                pl.sum_horizontal(pl.col(r"^\d+$").is_not_null()) == 1
            )
            total |= pl.col(max(ids)).eq_missing(last.header)
            total |= pl.lit(is_total(frame["0"])) if "0" in frame.columns else False
        tests = {code: test for code, (test, _) in checks.items()}
        odd = frame.select(total | pl.any_horizontal(False, *tests.values())).to_series()
        if not odd.any():
            return frame, frame.clear()
        suspects = frame.with_columns(**tests).filter(odd, ~total)
        set_aside = left = suspects.filter(self._hold_data(suspects, values))
        for code, (_, column) in checks.items():
            faulty, left = left.filter(code), left.remove(code)
            if code == "long_row" and 2 * len(faulty) > len(frame):
                # The rows that are left would be those whose numbers happen to lack the separator.
                raise InputError(Message("read.long_row", file=self.place, row=faulty[ROW][0]))
            if code != UNUSED:
                self._report(code, faulty, column)
        if len(ids) == 2 and (not self.columns.when or self.columns.get("role", "is_head")):
            self.faults.add_lost_meters(self.place, set_aside.filter(self._is_meter_line()))
        return frame.remove(odd), set_aside

    def _checks(self, frame: pl.DataFrame) -> dict[str, tuple[pl.Expr, Column | None]]:
        """By the code of its message: which rows are at fault, and in which column."""
        when, ids = self.columns.when, self.columns.ids
        checks: dict[str, tuple[pl.Expr, Column | None]] = {}
        if UNUSED in frame.columns:
            checks[UNUSED] = pl.col(UNUSED), None
        if OVERFLOW in frame.columns and frame[OVERFLOW].count():
            checks["long_row"] = pl.lit(~is_blank(tidy(frame[OVERFLOW]))), None
        if when and ABSURD in frame.columns:
            checks["absurd_stamp"] = pl.col(ABSURD).fill_null(False), when.main
        if when:
            checks["bad_stamp"] = pl.col("time").is_null(), when.main
        if ids:
            owner = max(ids)  # The meter, or else the area.
            checks["ruined_id"] = pl.col(owner).eq_missing(RUINED), ids[owner]
            # In the plain tables, a row with an area and no meter is the head meter.
            names = list(ids) if when and ids[owner].plain else [owner]
            if owner == "meter" or not self.columns.get(*WEATHER):
                checks["no_id"] = pl.all_horizontal(pl.col(names).is_null()), ids[owner]
        return checks

    def _is_meter_line(self) -> pl.Expr:
        """Unlike a customer who has no meter, or a row of some other list that names meters."""
        facts = [column.key for column in self.columns.each("role", "is_head", *RATIOS)]
        if self.columns.when:
            return pl.col("meter").eq_missing(RUINED) & pl.col("time").is_not_null()
        if not facts and self.columns.unknown():
            return pl.lit(False)
        return pl.any_horizontal(pl.col("meter", *facts).is_not_null())

    def _report(self, code: str, rows: pl.DataFrame, column: Column | None) -> None:
        about = (
            {"column": pl.lit(shown(column.header)), "value": pl.col(column.key)} if column else {}
        )
        rows = rows.select(ROW, pl.col("^(area|meter)$"), **about)
        self.faults.add(
            code, self.place, rows, "stray_time" if code == "absurd_stamp" else "unreadable"
        )

    def _hold_data(self, rows: pl.DataFrame, values: Sequence[Column]) -> pl.Series:
        listing = self.listing
        # Without a meter, a row that only describes its area has lost nothing.
        described = listing.of_meters if "meter" in self.columns.ids else listing.columns
        cells = [c.key for c in values or described or self.columns.ids.values()]
        numeric = r"^\W*\d[\d.,]*\s*\S{0,4}\s*$" if values else r"\w"
        filled = pl.any_horizontal(
            pl.col(cells).cast(pl.String).str.contains(numeric), pl.col(f"^(ruined_id|{UNUSED})$")
        )
        holds = rows.select(filled.fill_null(False)).to_series()
        for column in self.columns.all:
            if column.key in rows.columns and column not in values[1:]:
                text = rows[column.key].cast(pl.String).str.strip_chars()
                repeated = text.eq_missing(column.header) & (column.name is not None)
                holds &= ~(is_total(text) | repeated)
        return holds

    def _listed(self, frame: pl.DataFrame) -> list[pl.Series]:
        """The archive's numbers and dates, under their names."""
        numbers = [frame[column.key].alias(str(column.name)) for column in self.listing.numbers]
        return numbers + [self.dates(frame, c).alias(str(c.name)) for c in self.listing.dates]


def _is_sound(frame: pl.DataFrame, ids: Iterable[str]) -> bool:
    """Whether no check of a dated table could find anything."""
    names = frame.columns
    return not (
        UNUSED in names
        or (OVERFLOW in names and frame[OVERFLOW].count())
        or frame["time"].has_nulls()
        or any(frame[name].has_nulls() or has_marks(frame[name]) for name in ids)
    )


def _source_rows(frame: pl.DataFrame) -> float:
    return float(frame[SOURCE_ROWS].sum()) if SOURCE_ROWS in frame.columns else len(frame)
