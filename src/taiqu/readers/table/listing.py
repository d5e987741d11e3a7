"""The meters and areas tables, from an archive or from the columns that any sheet embeds."""

import re
from collections.abc import Iterator
from datetime import date

import polars as pl

from taiqu.core.settings import ReadingOptions
from taiqu.core.tables import SCHEMAS
from taiqu.readers.headers.column import Column
from taiqu.readers.headers.glossary import LIMITS, PERSONAL, RATIOS, TOTALS, folded, key_of
from taiqu.readers.ids import usable_ids
from taiqu.readers.piece import FEED_IN, Piece
from taiqu.readers.table.columns import Columns
from taiqu.readers.table.roles import ROLE_COLUMNS, roles_of

DATES = ("installed", "removed", "valid_from")
METER_FACTS = (*RATIOS, "phase", *DATES)
AREA_FACTS = ("name", "capacity_kva", "customers", "office", "manager", *LIMITS)
NUMBERS = (*RATIOS, "capacity_kva", "customers", *LIMITS)
NEVER_IN_SERVICE = date(1900, 1, 1)  # As the removal date of a meter that is to be ignored.


class Listing:
    """Collects those columns from each chunk of a sheet."""

    def __init__(self, columns: Columns, options: ReadingOptions) -> None:
        self._columns, self._options = columns, options
        self._ids, self._dated = columns.ids, bool(columns.when)
        meter = self._ids.get("meter")
        self._meter_facts = self._meter_columns(meter)
        self._roles = columns.named(*ROLE_COLUMNS) if meter else []
        self._customer = self._customer_columns(meter)
        self._area_facts = self._area_columns(meter)
        others = [] if self._dated else columns.named("meter")
        self._aliases = [c for c in others if c != meter and key_of(c.header) != "id"]
        self._named = [*self._meter_facts, *self._customer, *self._area_facts]
        self.columns = [*self._named, *self._roles, *self._aliases]
        self.of_meters = [*self._meter_facts, *self._roles, *self._customer]
        self.numbers = [column for column in self._named if column.name in NUMBERS]
        self.dates = [column for column in self._named if column.name in DATES]
        self.has_ratio = any(column.name in RATIOS for column in self._meter_facts)
        self.has_facts = bool(self._meter_facts or self._roles or self._area_facts)
        placed = meter and "area" in self._ids and not meter.plain
        self._lists_meters = bool(
            self._meter_facts or self._roles or (placed if self._dated else meter)
        )
        self._frames: dict[str, list[pl.DataFrame]] = {}

    def collect(self, rows: pl.DataFrame) -> None:
        """`rows` has the ids, `time`, `numbers` and `dates` by name, and other columns by key."""
        if not self.columns and not self._lists_meters:
            return
        texts = [c for c in self._named if c not in self.numbers and c not in self.dates]
        rows = rows.with_columns(
            *(_text(column).alias(str(column.name)) for column in texts), *map(_text, self._roles)
        )
        if "customer" in _names(texts):
            rows = rows.with_columns(usable_ids(rows["customer"]))
        day = [pl.col("time").dt.date()] if self._dated else []
        if self._lists_meters:
            facts = [*_names(self._meter_facts), *(column.key for column in self._roles)]
            lines = rows.select(*self._ids, *facts, *(day or _names(self._customer)))
            if "meter" not in self._ids:  # The rows are those of an area's head meter.
                area = pl.col("area") if self._ids else pl.lit(self._columns.sheet.name)
                lines = lines.with_columns(area=area, meter=area, role=pl.lit("head"))
            self._keep("meters", _changes(lines) if self._dated else lines)
        if self._dated and self._customer:
            links = rows.group_by(*self._ids, "customer")
            self._keep("customer_links", links.agg(first_day=day[0].min(), last_day=day[0].max()))
        for column in self._aliases:
            self._keep("meter_aliases", rows.select("meter", alias=usable_ids(rows[column.key])))
        if self._area_facts:
            self._keep("areas", _latest(rows.select("area", *_names(self._area_facts), *day)))

    def pieces(self) -> Iterator[Piece]:
        tables = {table: pl.concat(frames) for table, frames in self._frames.items()}
        if (lines := tables.get("meters")) is not None:
            lines = self._with_roles(lines) if self._roles else lines
            if "phase" in lines.columns:
                lines = lines.with_columns(pl.col("phase").str.strip_suffix("相"))
            yield Piece("meters", self._dated_lines(lines) if self._dated else lines)
        if (links := tables.get("customer_links")) is not None:
            pairs = links.drop_nulls(["meter", "customer"]).group_by(*self._ids, "customer")
            links = pairs.agg(pl.min("first_day"), pl.max("last_day"))
            yield Piece("customer_links", links.sort(pl.all()))
        if (aliases := tables.get("meter_aliases")) is not None:
            aliases = aliases.filter(pl.col("meter") != pl.col("alias"))
            yield Piece("meter_aliases", aliases.unique(maintain_order=True))
        if (areas := tables.get("areas")) is not None:
            areas = _latest(areas).drop("time", strict=False).drop_nulls("area")
            yield Piece("areas", _with_fractions(areas.sort(pl.all())))

    def _keep(self, table: str, rows: pl.DataFrame) -> None:
        self._frames.setdefault(table, []).append(rows)

    def _meter_columns(self, meter: Column | None) -> list[Column]:
        if meter is None:  # Only the ratio on a head meter's own values is a meter's.
            own_values = self._dated and not self._columns.get(*TOTALS)
            return self._columns.each(*RATIOS) if own_values else []
        # On a row of values, a phase says what the values are and not how the meter is wired.
        return [c for c in self._columns.each(*METER_FACTS) if c.name != "phase" or not self._dated]

    def _customer_columns(self, meter: Column | None) -> list[Column]:
        if meter is None or (self._dated and meter.name == "customer"):
            return []
        personal = PERSONAL if self._options.customer_details and not self._dated else ()
        return self._columns.each("customer", *personal)

    def _area_columns(self, meter: Column | None) -> list[Column]:
        if "area" not in self._ids:
            return []
        if meter is None:  # A multiplier in a list of areas is that of their head meters.
            return self._columns.each(*AREA_FACTS, *([] if self._dated else ["multiplier"]))
        # Beside a meter, these bare words describe the customer.
        bare = "name" if self._dated else "name|capacity|rating|kva|(额定)?容量"
        facts = self._columns.each(*AREA_FACTS)
        return [c for c in facts if not re.fullmatch(rf"({bare})(\W.*)?", folded(c.header))]

    def _with_roles(self, lines: pl.DataFrame) -> pl.DataFrame:
        """One meter may have a line for each of its uses. Its use for sales then stands for all."""
        role, roles = pl.col("role"), roles_of(lines, self._columns, self._options)
        lines = lines.drop(column.key for column in self._roles).with_columns(roles)
        if self._columns.get("is_head"):
            lines = lines.with_columns(role.fill_null("customer"))
        if (roles == "ignore").any():
            lines = lines.remove(role == "ignore", (role != "ignore").any().over("meter"))
            earlier = pl.col("removed") if "removed" in lines.columns else None
            removed = pl.when(role == "ignore").then(NEVER_IN_SERVICE).otherwise(earlier)
            lines = lines.with_columns(role.replace("ignore", "customer"), removed=removed)
        if (roles == FEED_IN).any():
            lines = lines.remove(role == FEED_IN, (role == "customer").any().over("meter"))
            feeds_in = (role == FEED_IN).alias(FEED_IN)
            lines = lines.with_columns(feeds_in, role.replace(FEED_IN, "customer"))
        return lines

    def _dated_lines(self, lines: pl.DataFrame) -> pl.DataFrame:
        """A line per meter, and one more from each day on which its area or ratio differs."""
        known = pl.all_horizontal(pl.exclude("time", "role", FEED_IN, *DATES).is_not_null())
        lines = _changes(lines.filter(known | ~known.any().over("meter")))
        if not self._meter_facts and not self._roles:
            # The readings already name each area; only a move needs its date.
            lines = lines.filter(pl.col("meter").is_duplicated())
        since = pl.when(pl.col("time") > pl.min("time").over("meter")).then("time")
        given = ["installed"] if "installed" in lines.columns else []
        lines = lines.with_columns(installed=pl.coalesce(since, *given))
        return lines.select(name for name in (*SCHEMAS["meters"], FEED_IN) if name in lines.columns)


def _names(columns: list[Column]) -> list[str]:
    return [str(column.name) for column in columns]


def _text(column: Column) -> pl.Expr:
    return pl.col(column.key).cast(pl.String).str.strip_chars().replace("", None)


def _with_fractions(areas: pl.DataFrame) -> pl.DataFrame:
    """No limit is 50%, or under 0.5%, so the numbers' size tells per cent from fractions."""
    for name in set(LIMITS) & set(areas.columns):
        sizes = pl.col(name).abs().filter(pl.col(name) != 0)
        per_cent = sizes.median() >= (0.1 if name == "negative_below" else 0.5)
        areas = areas.with_columns(pl.col(name) / pl.when(per_cent).then(100).otherwise(1))
    return areas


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
