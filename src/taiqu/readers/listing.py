"""The meters and areas tables, from an archive or from the columns that any sheet embeds."""

import re
from collections.abc import Iterator

import polars as pl

from taiqu.core.messages import InputError, Message
from taiqu.core.tables import SCHEMAS
from taiqu.readers.columns import Columns
from taiqu.readers.faults import shown
from taiqu.readers.glossary import CELLS, LIMITS, ROLE_WORDS, TOTALS, folded
from taiqu.readers.ids import clean_ids
from taiqu.readers.piece import FEED_IN, Piece

RATIOS = ("multiplier", "ct", "pt")
DATES = ("installed", "removed", "valid_from")
METER_FACTS = ("role", *RATIOS, "phase", *DATES)
CUSTOMER_FACTS = ("customer", "customer_name", "address")
AREA_FACTS = ("name", "capacity_kva", "customers", "office", "manager", *LIMITS)


class Listing:
    def __init__(self, columns: Columns) -> None:
        self._sheet, self._ids, self._dated = columns.sheet, columns.ids, bool(columns.when)
        # On a row of values, a phase says what the values are and not how the meter is wired.
        names = [name for name in METER_FACTS if name != "phase" or not self._dated]
        if "meter" not in self._ids:  # Only the ratio on a head meter's own values is a meter's.
            own_values = self._dated and not columns.get(*TOTALS)
            names = list(RATIOS) if own_values else []
        else:
            names += CUSTOMER_FACTS
        names += AREA_FACTS if "area" in self._ids else []
        self.columns = columns.each(*names)
        if "meter" in self._ids and not self._dated:  # Such a table's `capacity` is a customer's.
            self.columns = [
                c for c in self.columns if c.name not in AREA_FACTS or _of_area(c.header)
            ]
        self._names = [str(column.name) for column in self.columns]
        self.numbers = [
            c for c in self.columns if c.name in (*RATIOS, "capacity_kva", "customers", *LIMITS)
        ]
        self.dates = [column for column in self.columns if column.name in DATES]
        self._own = [name for name in self._names if name in METER_FACTS]
        self._customer = [name for name in self._names if name in CUSTOMER_FACTS]
        self._links: list[pl.DataFrame] = []
        both = len(self._ids) == 2 and not self._ids["meter"].plain
        self._lists_meters = bool(self._own) or (both if self._dated else "meter" in self._ids)
        self._meters: list[pl.DataFrame] = []
        self._areas: list[pl.DataFrame] = []

    def factor(self, quantity: str) -> pl.Expr | None:
        """What takes a row's values to the primary side, if the sheet says."""
        given = {
            name: pl.when(pl.col(name) > 0).then(name) for name in RATIOS if name in self._names
        }
        if not given:
            return None
        ct, pt = (given.get(name, pl.lit(1.0)) for name in ("ct", "pt"))
        whole = given.get("multiplier", ct * pt)
        if quantity == "volts":
            return pt.fill_null(1.0)
        return given.get("ct", whole / pt) if quantity == "amps" else whole

    def collect(self, rows: pl.DataFrame) -> None:
        if not self.columns and not self._lists_meters:
            return
        texts = [c for c in self.columns if c not in self.numbers and c not in self.dates]
        rows = rows.with_columns(
            pl.col(c.key).cast(pl.String).str.strip_chars().replace("", None).alias(str(c.name))
            for c in texts
        )
        if "customer" in self._customer:
            rows = rows.with_columns(clean_ids(rows["customer"], self._sheet.place, "", False))
        if self._dated and any(
            c.name in CUSTOMER_FACTS and c not in self._ids.values() for c in self.columns
        ):
            self._links.append(_spans(rows.select(*self._ids, *self._customer, "time")))
        day = [pl.col("time").dt.date()] if self._dated else []
        if self._lists_meters:
            lines = rows.select(*self._ids, *self._own, *(day or self._customer))
            if "meter" not in self._ids:  # The rows are those of an area's head meter.
                area = pl.col("area") if self._ids else pl.lit(self._sheet.name)
                lines = lines.with_columns(area=area, meter=area, role=pl.lit("head"))
            self._meters.append(_changes(lines) if self._dated else lines)
        if facts := [name for name in self._names if name in AREA_FACTS]:
            self._areas.append(_latest(rows.select("area", *facts, *day)))

    def pieces(self) -> Iterator[Piece]:
        if self._meters:
            lines = self._tidied(pl.concat(self._meters))
            yield Piece("meters", self._dated_lines(lines) if self._dated else lines)
        if self._links:
            links = pl.concat(self._links).group_by(pl.exclude("first_day", "last_day"))
            links = links.agg(pl.min("first_day"), pl.max("last_day"))
            yield Piece("customer_links", links.drop_nulls("meter").sort(pl.all()))
        if self._areas:
            areas = _latest(pl.concat(self._areas)).drop("time", strict=False)
            yield Piece("areas", _with_fractions(areas.drop_nulls("area").sort("area")))

    def _tidied(self, lines: pl.DataFrame) -> pl.DataFrame:
        if "phase" in lines.columns:
            lines = lines.with_columns(pl.col("phase").str.strip_suffix("相"))
        if "role" in lines.columns and lines["role"].count():
            roles = {text: self._role(text) for text in lines["role"].drop_nulls().unique().sort()}
            lines = lines.with_columns(pl.col("role").replace(roles))
            if FEED_IN in roles.values():
                lines = _with_feed_in(lines)
        return lines

    def _role(self, text: str) -> str | None:
        words = folded(text)
        role = next(
            (role for role, pattern in ROLE_WORDS.items() if re.search(pattern, words)), None
        )
        # Under a header such as 电表类型, a cell need not name a role at all.
        strict = any(c.name == "role" and c.meaning.rank <= 0 for c in self.columns)
        if role is None and strict and words not in CELLS["missing"]:
            raise InputError(Message("read.bad_role", file=self._sheet.place, value=shown(text)))
        return role

    def _dated_lines(self, lines: pl.DataFrame) -> pl.DataFrame:
        """A line per meter, and one more from each day on which its area or ratio differs."""
        known = pl.all_horizontal(pl.exclude("time", "role", FEED_IN, *DATES).is_not_null())
        lines = _changes(lines.filter(known | ~known.any().over("meter")))
        if not self._own:  # The readings already name each area; only a move needs its date.
            lines = lines.filter(pl.col("meter").is_duplicated())
        since = pl.when(pl.col("time") > pl.min("time").over("meter")).then("time")
        given = ["installed"] if "installed" in lines.columns else []
        lines = lines.with_columns(installed=pl.coalesce(since, *given))
        return lines.select(name for name in (*SCHEMAS["meters"], FEED_IN) if name in lines.columns)


def _with_feed_in(lines: pl.DataFrame) -> pl.DataFrame:
    """A feed-in meter is a customer's. One that is listed for sales too needs only that line."""
    role = pl.col("role")
    lines = lines.remove(role == FEED_IN, (role == "customer").any().over("meter"))
    return lines.with_columns((role == FEED_IN).alias(FEED_IN), role.replace(FEED_IN, "customer"))


def _with_fractions(areas: pl.DataFrame) -> pl.DataFrame:
    """No limit is 50%, or under 0.5%, so the numbers' size tells per cent from fractions."""
    for name in set(LIMITS) & set(areas.columns):
        sizes = pl.col(name).abs().filter(pl.col(name) != 0)
        per_cent = sizes.median() >= (0.1 if name == "negative_below" else 0.5)
        areas = areas.with_columns(pl.col(name) / pl.when(per_cent).then(100).otherwise(1))
    return areas


def _spans(rows: pl.DataFrame) -> pl.DataFrame:
    day = pl.col("time").dt.date()
    return rows.group_by(pl.exclude("time")).agg(first_day=day.min(), last_day=day.max())


def _of_area(header: str) -> bool:
    return not re.fullmatch(r"(name|capacity|rating|kva|容量)(\W.*)?", folded(header))


def _changes(lines: pl.DataFrame) -> pl.DataFrame:
    """Each meter's first line, and each later one that differs from the one before."""
    facts = lines.drop_nulls("meter").group_by(pl.exclude("time")).agg(pl.min("time"))
    if facts["meter"].is_unique().all():
        return facts.select(lines.columns).sort("meter")
    lines = lines.drop_nulls("meter").sort("meter", "time", pl.exclude("meter", "time"))
    return lines.filter(pl.struct(pl.exclude("time")).rle_id().is_first_distinct())


def _latest(facts: pl.DataFrame) -> pl.DataFrame:
    if "time" not in facts.columns:
        return facts.unique()
    return facts.sort("time", pl.exclude("time")).group_by("area").agg(pl.all().drop_nulls().last())
