"""Which meters and areas there are, from the meters and areas tables and the ids in all others."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path

import polars as pl

from taiqu.core.area import NO_AREA
from taiqu.core.messages import Message
from taiqu.core.tables import DATE, PROBLEMS, SCHEMAS, TEXT, Tables, agreed
from taiqu.engine.hashed import Finder, among, gathered, hashes_of, repeated, split
from taiqu.engine.ingest.archive import customers, history, sheets
from taiqu.engine.ingest.archive.changes import changes_table, with_dated_rows
from taiqu.engine.ingest.archive.history import DAWN, Past
from taiqu.engine.ingest.archive.listings import listings
from taiqu.engine.ingest.archive.sheets import AREA, METER, MULTIPLIER, RATIOS
from taiqu.engine.ingest.intake import Intake
from taiqu.engine.ingest.pairs import Pairs
from taiqu.engine.ingest.routing import PAIR, route_table, slots_of
from taiqu.engine.records.database import Records
from taiqu.readers.piece import FEED_IN

ONLY_AREA = "all"  # Its name where no area is given anywhere.
# What the readings show against a meter's lines: that it had gone by `gone_on`, or that what was
# assumed of the days before `unknown_until` is wrong.
AMENDMENTS = {"meter": TEXT, "gone_on": DATE, "unknown_until": DATE}


@dataclass(frozen=True)
class Given:
    """What tonight's inputs and the records say."""

    lines: pl.DataFrame
    dated_rows: pl.DataFrame
    multiplied: bool  # Whether any meters table has a column for the multiplier.
    facts: pl.DataFrame  # A row per area.
    problems: pl.DataFrame
    seen: pl.DataFrame  # The (area, meter) pairs that have readings: see `Pairs.seen`.
    totalled: pl.Series  # The areas that have daily or monthly totals.
    spans: pl.DataFrame  # See `customers.reading_spans`.
    aliases: pl.DataFrame
    details: list[pl.DataFrame]  # The tables that may name customers.
    lost: pl.DataFrame  # Lines with a stand-in id, for rows whose own is unusable.
    past: Past
    seed: int


@dataclass(frozen=True)
class Archive:
    given: Given
    history: pl.DataFrame  # See `history`. Of the meters that ever changed.
    meters: pl.DataFrame  # The meters table's dated lines, with `series` and `slot`.
    assumed: pl.DataFrame  # The lines that are only assumed to hold before `assumed_until`.
    areas: pl.DataFrame  # The areas table, a row for every area, with `slot`.
    routes: pl.DataFrame  # Where the rows of each (area, meter) pair go: see `route_table`.
    roles_given: bool
    problems: pl.DataFrame
    notes: list[Message]
    tables: Tables  # `customers`, with names and addresses, and `archive_changes`.
    records: Tables = field(default_factory=dict)  # The rows to add to the records.

    @property
    def undated(self) -> bool:
        """Whether it has a change that nothing has dated yet."""
        return not self.history.filter(history.NUMBER > 0, history.BASIS.is_null()).is_empty()


def build_archive(
    intakes: Sequence[Intake], pairs: Pairs, work: Path, seed: int, records: Records | None = None
) -> Archive:
    """The archive before `dating` has looked at the readings."""
    tables, past = listings(intakes, work / "listings"), Past.read(records)
    multiplied = any(set(RATIOS) & set(frame.columns) for frame in tables["meters"])
    details = customers.with_details([*tables["customer_links"], *tables["meters"]])
    # Popped, as a city's archive is too large to keep in several forms.
    lines, dated_rows = sheets.split_changes(sheets.sheet_rows(tables.pop("meters")))
    lines = sheets.merged_lines(history.without_outdated(lines, past.lines))
    reported = [frame for intake in intakes for frame in intake.frames("problems")]
    problems = customers.stacked(reported, PROBLEMS)
    dates = {"installed": pl.col("start").dt.date(), "removed": pl.col("end").dt.date()}
    lost = problems.filter(code="meter_lost").select(*PAIR, **dates).unique(PAIR)
    whole = split(lines, among(lines["area"], lost["area"]))[1]  # Or a meter would seem gone.
    past, known = past.of_changed(history.compared(past.lines, whole))
    del whole
    given = Given(
        lines,
        dated_rows,
        multiplied,
        *sheets.area_facts(tables["areas"]),
        *pairs.seen(intakes),
        customers.reading_spans(customers.stacked(tables["customer_links"], customers.LINKS)),
        customers.stacked(tables["meter_aliases"], customers.ALIASES),
        details,
        lost,
        past,
        seed,
    )
    known = history.dated_by_rows(known, dated_rows)
    return assemble(given, known, pl.DataFrame(schema=AMENDMENTS))


def assemble(given: Given, known: pl.DataFrame, amendments: pl.DataFrame) -> Archive:
    """The archive that tonight's inputs give with this history."""
    lines, seen = history.with_past(given.lines, known), given.seen
    # A meter that has left the archive is listed only for the sake of its readings.
    left = known["meter"].filter(~among(known["meter"], given.lines["meter"]))
    lines = split(lines, among(lines["meter"], left.filter(~among(left, seen["meter"]))))[1]
    lines, by_rows = with_dated_rows(lines, given.dated_rows)
    lines, by_links = customers.with_predecessors(lines, given.spans)
    lines = _amended(lines, amendments)
    if len(ids := customers.other_ids(lines, given.aliases, seen["meter"])):
        seen = seen.with_columns(METER.replace(ids["alias"], ids["meter"]))
    default, listed, roles_given = NO_AREA, len(lines) > 0, lines["role"].count() > 0
    if not lines["area"].count() and not seen["area"].count():
        default = given.facts["area"][0] if len(given.facts) == 1 else ONLY_AREA

    lines = _with_defaults(_complete(lines, seen, default), seen, given)
    lines = _with_lost(lines, given.lost)
    area_ids = pl.concat([lines["area"], given.facts["area"], given.totalled]).unique().drop_nulls()
    place = lines.select(pl.when(AREA == NO_AREA).then(METER).otherwise(AREA)).to_series()
    strays = lines["meter"].filter(lines["area"] == NO_AREA)
    slots = slots_of(pl.concat([area_ids, strays]).unique(), given.seed)
    lines = lines.with_columns(slots["slot"][Finder(hashes_of(slots["id"])).find(hashes_of(place))])
    areas = slots.rename({"id": "area"}).filter(AREA.is_in(area_ids.implode()), AREA != NO_AREA)
    facts = given.facts.select(*SCHEMAS["areas"])

    notes = []
    if not given.multiplied and not given.facts["multiplier"].count() and seen["scaled"].any():
        notes.append(Message("fleet.no_multipliers"))
    if default != NO_AREA and len(lines):
        notes.append(Message("fleet.one_area", area=default, count=lines["meter"].n_unique()))
    if len(ids):
        notes.append(Message("archive.other_ids", count=len(ids)))
    unknown = amendments.drop_nulls("unknown_until")["meter"]
    problems = pl.concat([given.problems, _problems(lines, listed, unknown)], how="diagonal")
    assumed, routes = lines.drop_nulls("assumed_until"), route_table(seen, lines)
    lines = lines.drop("unlisted", "conflict", "valid_from", "assumed_until")
    order = lines.select(pl.arg_sort_by("slot", *PAIR, "installed")).to_series()
    meters = gathered(lines, order)
    tables = {
        "customers": customers.customers_table(meters, given.details),
        "archive_changes": changes_table(known, by_rows, by_links),
    }
    return Archive(
        given,
        known,
        meters,
        assumed,
        areas.join(facts, on="area", how="left").sort("slot", "area"),
        routes,
        roles_given or seen["meter"].has_nulls(),
        problems,
        notes,
        tables,
    )


def _amended(lines: pl.DataFrame, amendments: pl.DataFrame) -> pl.DataFrame:
    """Where an assumed line is wrong, a meter behind transformers had an unknown multiplier, and
    any other was not yet in the area."""
    if amendments.is_empty():
        return lines
    lines = lines.join(amendments.group_by("meter").max(), on="meter", how="left")
    lines = lines.with_columns(removed=pl.min_horizontal("removed", "gone_on"))
    wrong = (pl.col("assumed_until") == pl.col("unknown_until")).fill_null(False)
    unknown = lines.filter(wrong, MULTIPLIER != 1).with_columns(pl.when(False).then(pl.col(RATIOS)))
    lines = lines.with_columns(
        installed=pl.when(wrong).then("unknown_until").otherwise("installed")
    )
    lines = lines.remove(wrong, pl.col("installed") >= pl.col("removed"))
    return pl.concat([unknown, lines]).drop("gone_on", "unknown_until")


def _complete(lines: pl.DataFrame, seen: pl.DataFrame, default: str) -> pl.DataFrame:
    """The lines, with one more for each meter that only the readings name."""
    unnamed, named = split(seen.select(PAIR), seen["meter"].is_null().to_numpy())
    heads = lines["area"].filter(lines["role"] == "head")
    headless = unnamed.filter(~among(unnamed["area"], heads)).with_columns(meter=AREA)
    named = pl.concat([named, headless])
    added = named.filter(~among(named["meter"], lines["meter"]))
    meters = lines.with_columns(unlisted=False)
    if len(added):
        meters = pl.concat([meters, added.with_columns(unlisted=True)], how="diagonal")
    if meters["area"].has_nulls():
        homeless = meters["meter"].filter(meters["area"].is_null())
        homes = named.filter(among(named["meter"], homeless)).group_by("meter").agg(agreed(AREA))
        home = METER.replace_strict(homes["meter"], homes["area"], default=None, return_dtype=TEXT)
        meters = meters.with_columns(pl.coalesce("area", home, pl.lit(default)))
    meters = meters.with_columns(pl.col("conflict", FEED_IN).fill_null(False))
    again, once = split(meters, repeated(meters["meter"]))
    return pl.concat([once, _in_turn(again.unique([*PAIR, "installed"]))]) if len(again) else once


def _in_turn(meters: pl.DataFrame) -> pl.DataFrame:
    """A meter's later line ends the one before it."""
    later = meters.drop_nulls("installed").select("meter", until="installed").unique()
    meters = meters.with_columns(start=pl.col("installed").fill_null(DAWN)).sort("start")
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


def _with_defaults(meters: pl.DataFrame, seen: pl.DataFrame, given: Given) -> pl.DataFrame:
    """With the role and the multiplier that a meter has where its lines give none."""
    # Listed in two areas at once, while its readings do not say which.
    twice = meters["meter"].filter(repeated(meters["meter", "installed"]))
    unplaced = seen["meter"].filter(seen["area"].is_null())
    ambiguous = METER.is_in(twice.filter(among(twice, unplaced)).implode())
    # A meter that the table omits needs no multiplier unless its values come before one.
    unlisted = meters["meter"].filter(meters["unlisted"])
    ids = seen.select(pl.coalesce("meter", "area")).to_series()
    own = seen["scaled"] & pl.Series(among(ids, unlisted))
    scaled, named = ids.filter(own).implode(), seen["meter"].filter(own).drop_nulls().implode()
    plain = pl.col("unlisted") & ~METER.is_in(named)
    heads = given.facts.filter(MULTIPLIER.is_not_null() | ~pl.col("head_agreed"))
    own_head = pl.col("unlisted") & (AREA == METER) & METER.is_in(scaled)
    return meters.with_columns(
        multiplier=pl.when(ambiguous)
        .then(None)
        .when(own_head & AREA.is_in(heads["area"].implode()))
        .then(AREA.replace_strict(heads["area"], heads["multiplier"], default=None))
        .when(plain | (not given.multiplied))
        .then(1.0)
        .otherwise("multiplier"),
        conflict=pl.col("conflict") | ambiguous,
        role=pl.col("role").fill_null(
            pl.when(AREA == METER).then(pl.lit("head")).otherwise(pl.lit("customer"))
        ),
        series=pl.struct(PAIR).hash(),
    )


def _with_lost(meters: pl.DataFrame, lost: pl.DataFrame) -> pl.DataFrame:
    """A stand-in has no multiplier, which makes its area uncomputable."""
    if lost.is_empty():
        return meters
    flags = dict.fromkeys(("unlisted", "conflict", FEED_IN), False)
    lines = lost.with_columns(role=pl.lit("customer"), series=pl.struct(PAIR).hash(), **flags)
    return pl.concat([meters, lines], how="diagonal")


def _problems(meters: pl.DataFrame, listed: bool, unknown_before: pl.Series) -> pl.DataFrame:
    found = {
        "fleet.no_area": AREA == NO_AREA,
        "fleet.not_in_archive": pl.col("unlisted") & (AREA != NO_AREA) & (AREA != METER) & listed,
        "fleet.conflicting_archive": pl.col("conflict"),
        "archive.unknown_past": METER.is_in(unknown_before.implode()),
    }
    return pl.concat(
        meters[PAIR]
        .filter(meters.select(rows).to_series())
        .unique()
        .with_columns(
            code=pl.lit(code.partition(".")[2]), message_record=pl.lit(Message(code).record())
        )
        for code, rows in found.items()
    )
