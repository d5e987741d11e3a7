"""Which meters and areas there are, from the meters and areas tables and the ids in all others."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import reduce
from operator import mul

import polars as pl

from taiqu.core.area import NO_AREA
from taiqu.core.messages import Message
from taiqu.core.tables import SCHEMAS, conform
from taiqu.engine.cache import scan
from taiqu.engine.ingest.intake import KEYS, Intake
from taiqu.engine.ingest.routing import METERED, PAIR, route_table, slots_of

ONLY_AREA = "all"  # Its name where no area is given anywhere.
AREA, METER, MULTIPLIER = pl.col("area"), pl.col("meter"), pl.col("multiplier")


@dataclass(frozen=True)
class Archive:
    meters: pl.DataFrame  # The meters table's dated lines, with `series` and `slot`.
    areas: pl.DataFrame  # The areas table, a row for every area, with `slot`.
    routes: pl.DataFrame  # Where the rows of each (area, meter) pair go: see `route_table`.
    roles_given: bool
    problems: pl.DataFrame
    notes: list[Message]


def build_archive(intakes: Sequence[Intake], seed: int) -> Archive:
    given = [frame for intake in intakes for frame in intake.frames("meters")]
    multiplied = any({"multiplier", "ct", "pt"} & set(frame.columns) for frame in given)
    lines = _lines(given)
    seen = _seen(intakes, *METERED)
    facts = conform(
        pl.concat(
            [pl.DataFrame(), *(f for i in intakes for f in i.frames("areas"))], how="diagonal"
        ),
        SCHEMAS["areas"],
    )
    facts = facts.drop_nulls("area").group_by("area").agg(_agreed(pl.exclude("area")))
    default = NO_AREA
    if not lines["area"].count() and not seen["area"].count():
        default = facts["area"][0] if len(facts) == 1 else ONLY_AREA

    meters = _complete(lines, seen, default)
    ambiguous = _ambiguous(meters, seen)
    # A meter that the table omits needs no multiplier unless its values come before one.
    plain = pl.col("unlisted") & ~METER.is_in(seen.filter("scaled")["meter"].drop_nulls().implode())
    meters = meters.with_columns(
        multiplier=pl.when(ambiguous)
        .then(None)
        .when(plain | (not multiplied))
        .then(1.0)
        .otherwise("multiplier"),
        conflict=pl.col("conflict") | ambiguous,
        role=pl.col("role").fill_null(
            pl.when(AREA == METER).then(pl.lit("head")).otherwise(pl.lit("customer"))
        ),
        series=pl.struct(PAIR).hash(),
    )
    place = pl.when(AREA == NO_AREA).then(METER).otherwise(AREA)
    totals = _seen(intakes, "daily", "monthly")
    ids = pl.concat([frame["area"] for frame in (meters, facts, totals)]).drop_nulls().unique()
    slots = slots_of(pl.concat([ids, meters.filter(AREA == NO_AREA)["meter"]]).unique(), seed)
    meters = meters.join(slots, left_on=place, right_on="id").drop("id")
    meters = meters.sort("slot", *PAIR, "installed")
    areas = slots.rename({"id": "area"}).filter(AREA.is_in(ids.implode()), AREA != NO_AREA)
    areas = areas.join(facts, on="area", how="left").sort("slot", "area")

    notes = []
    if not multiplied and seen["scaled"].any():
        notes.append(Message("fleet.no_multipliers"))
    if default != NO_AREA and len(meters):
        notes.append(Message("fleet.one_area", area=default, count=meters["meter"].n_unique()))
    return Archive(
        meters.drop("unlisted", "conflict"),
        areas,
        route_table(seen.select(PAIR), meters),
        bool(lines["role"].count() or seen["meter"].has_nulls()),
        _problems(meters, listed=len(lines) > 0),
        notes,
    )


def _seen(intakes: Iterable[Intake], *tables: str) -> pl.DataFrame:
    """The (area, meter) pairs in these tables. Most daily files list the same ones."""
    paths = {i.pieces[n]["keys"]: i.keys(n) for i in intakes for n in i.numbers(*tables)}.values()
    if not paths:
        return pl.DataFrame(schema=KEYS | {"scaled": pl.Boolean()})
    return scan(*paths).group_by(PAIR).agg(pl.col("scaled").any()).collect(engine="streaming")


def _agreed(column: pl.Expr) -> pl.Expr:
    """The value that a group's rows give, or null if they differ."""
    return pl.when(column.min() == column.max()).then(column.min())


def _lines(given: list[pl.DataFrame]) -> pl.DataFrame:
    """The meters tables merged to a line per meter, area and installation date."""
    frames = [_plain(pl.DataFrame(schema=SCHEMAS["meters"])), *map(_plain, given)]
    lines = pl.concat(frames).drop_nulls("meter").unique()
    if lines["meter"].is_unique().all():
        return lines.drop("dates").with_columns(conflict=False)
    # A line that gives no area or date adds its columns to the lines that do.
    lines = lines.with_columns(AREA.fill_null(_agreed(AREA).over("meter")))
    values, lasting = pl.col("role", "multiplier", "ct", "pt", "phase"), pl.col("role", "phase")
    undated = pl.col("installed").is_null() & pl.col("removed").is_null()
    lines = lines.with_columns(values.fill_null(_agreed(pl.when(undated).then(values)).over(PAIR)))
    lines = lines.with_columns(lasting.fill_null(_agreed(lasting).over(PAIR)))
    # With a ratio that no dated line has, it tells of the time before them. If its sheet has no
    # dates at all, it contradicts them.
    ratios = lines.remove(undated).group_by(PAIR).agg(dated="multiplier")
    lines = lines.join(ratios, on=PAIR, how="left")
    other = (~pl.col("dated").list.contains(MULTIPLIER) & MULTIPLIER.is_not_null()).fill_null(False)
    lines = lines.with_columns(conflict=(other & ~pl.col("dates")).any().over(PAIR))
    lines = lines.filter(~undated | pl.col("dated").is_null() | (other & pl.col("dates")))
    differ = pl.any_horizontal(pl.col("role", "multiplier").drop_nulls().n_unique() > 1)
    lines = lines.group_by(*PAIR, "installed").agg(
        _agreed(values), pl.max("removed"), conflict=differ | pl.col("conflict").any()
    )
    return lines.with_columns(multiplier=pl.when(~pl.col("conflict")).then(MULTIPLIER))


def _plain(sheet: pl.DataFrame) -> pl.DataFrame:
    """A meters table with its multiplier worked out, and whether it has a column for `dates`."""
    ratios = [pl.col(name) for name in ("ct", "pt") if name in sheet.columns]
    multiplier = pl.coalesce(MULTIPLIER, reduce(mul, ratios)) if ratios else MULTIPLIER
    lines = conform(sheet, SCHEMAS["meters"]).select(*SCHEMAS["meters"])
    return lines.with_columns(
        multiplier=pl.when(multiplier > 0).then(multiplier), dates="installed" in sheet.columns
    )


def _complete(lines: pl.DataFrame, seen: pl.DataFrame, default: str) -> pl.DataFrame:
    """The lines, with one more for each meter that only the readings name."""
    heads = lines.filter(role="head").select("area")
    headless = seen.filter(METER.is_null()).join(heads, on="area", how="anti")
    named = pl.concat([seen.drop_nulls("meter"), headless.with_columns(meter=AREA)]).select(PAIR)
    homes = named.group_by("meter").agg(home=_agreed(AREA))
    added = named.join(lines, on="meter", how="anti").with_columns(unlisted=True)
    meters = pl.concat([lines, added], how="diagonal").join(homes, on="meter", how="left")
    meters = meters.with_columns(
        pl.coalesce("area", "home", pl.lit(default)),
        pl.col("unlisted", "conflict").fill_null(False),
    )
    meters = meters.drop("home").unique([*PAIR, "installed"])
    # A later line ends the one before it.
    later = meters.drop_nulls("installed").select("meter", until="installed").unique()
    start = pl.col("installed").fill_null(pl.date(1, 1, 1))
    meters = meters.with_columns(start=start).sort("start")
    meters = meters.join_asof(
        later.sort("until"),
        left_on="start",
        right_on="until",
        by="meter",
        strategy="forward",
        allow_exact_matches=False,
        check_sortedness=False,
    )
    return meters.with_columns(removed=pl.min_horizontal("removed", "until")).drop("start", "until")


def _ambiguous(meters: pl.DataFrame, seen: pl.DataFrame) -> pl.Expr:
    """Listed in two areas at once, while its readings do not say which."""
    twice = meters.filter(pl.struct("meter", "installed").is_duplicated())
    return METER.is_in(
        twice.join(seen.filter(AREA.is_null()), on="meter", how="semi")["meter"].implode()
    )


def _problems(meters: pl.DataFrame, listed: bool) -> pl.DataFrame:
    found = {
        "no_area": AREA == NO_AREA,
        "not_in_archive": pl.col("unlisted") & (AREA != NO_AREA) & (AREA != METER) & listed,
        "conflicting_archive": pl.col("conflict"),
    }
    return pl.concat(
        meters.filter(rows)
        .select(PAIR)
        .unique()
        .with_columns(code=pl.lit(code), message_record=pl.lit(Message(f"fleet.{code}").record()))
        for code, rows in found.items()
    )
