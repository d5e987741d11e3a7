"""The archive's past. An export shows only today, so each one is compared with the last.

The history has a numbered line for each state that a meter was seen in: in an area with a
multiplier, or not `listed` at all. A line after the first is a change. It holds from `valid_from`
or, with none, it corrects the line before it.
"""

from dataclasses import dataclass
from datetime import date
from io import BytesIO

import polars as pl

from taiqu.core.records import RECORDS, RUNS, WHOLE, run_days, unsaved_run
from taiqu.core.tables import DATE, TEXT, Tables, conform
from taiqu.engine.hashed import among, own_copy, repeated, split
from taiqu.engine.ingest.archive.sheets import AREA, LINE, METER, RATIOS, STATE, VALID_FROM
from taiqu.engine.records.database import Records

FACTS = [name for name in LINE if name not in ("meter", "valid_from", "conflict")]
DATING = {
    "valid_from": DATE,
    "basis": TEXT,  # What dated the change; empty until something has.
    "settled": pl.Boolean(),
    "seen_on": DATE,  # The last day of the first run that had this line...
    "seen_before": DATE,  # ...and of the run before that one.
}
HISTORY = (
    {"meter": TEXT, "number": WHOLE, "listed": pl.Boolean()}
    | {name: LINE[name] for name in FACTS}
    | DATING
)
KEY = ["meter", "number"]
NUMBER, LISTED, BASIS = pl.col("number"), pl.col("listed"), pl.col("basis")
LINES_PER_BLOB = 1_000_000
DAWN = pl.date(1, 1, 1)


def earlier(name: str) -> pl.Expr:
    """A column of the line before, in a table from `with_earlier`."""
    return pl.col(f"{name}_before")


@dataclass(frozen=True)
class Past:
    """The history as the records have it, and the runs that compared an archive with it."""

    lines: pl.DataFrame
    runs: pl.DataFrame
    news: tuple[bytes, ...] | None = None  # After `of_changed`: the other meters' new lines.

    @staticmethod
    def read(records: Records | None) -> "Past":
        lines = pl.DataFrame(schema=HISTORY)
        if records is None:
            return Past(lines, pl.DataFrame(schema=RUNS))
        lines = pl.concat([lines, *map(pl.read_parquet, records.read("archives")["lines"])])
        revised, others = split(lines, repeated(lines[KEY]))
        lines = pl.concat([others, revised.unique(KEY, keep="last")])
        return Past(lines, records.read("archive_runs"))

    def of_changed(self, history: pl.DataFrame) -> tuple["Past", pl.DataFrame]:
        """Both with only the few meters that ever changed. The others need no dating."""
        meters = history.filter(NUMBER == 1)["meter"]
        changed, others = split(history, among(history["meter"], meters))
        news = None if history.is_empty() else self._blobs(others)
        lines = own_copy(self.lines.filter(among(self.lines["meter"], meters)))
        return Past(lines, self.runs, news), own_copy(changed)

    def last_day(self, areas: pl.DataFrame) -> date | None:
        """The last day on which these areas' archive was compared."""
        return max(run_days(self.runs, areas), default=None)

    def additions(self, history: pl.DataFrame, areas: pl.DataFrame, day: date) -> Tables:
        """The rows that bring the records up to `history`. A run for an earlier day adds none."""
        if self.news is None or day < (self.last_day(areas) or day):
            return {}
        blobs = [(day, blob) for blob in (*self.news, *self._blobs(history))]
        return {
            "archives": pl.DataFrame(blobs, RECORDS["archives"], orient="row"),
            "archive_runs": unsaved_run(self.runs, areas, day),
        }

    def _blobs(self, history: pl.DataFrame) -> tuple[bytes, ...]:
        """The lines that the records lack, as Parquet."""
        news, blobs = history.filter(~among(history.select(*HISTORY), self.lines)), []
        for part in news.iter_slices(LINES_PER_BLOB):
            part.sort(KEY).write_parquet(blob := BytesIO())
            blobs.append(blob.getvalue())
        return tuple(blobs)


def _last_lines(history: pl.DataFrame) -> pl.DataFrame:
    followed = history.filter(NUMBER > 0).select("meter", NUMBER - 1)
    return split(history, among(history[KEY], followed))[1]


def without_outdated(rows: pl.DataFrame, past: pl.DataFrame) -> pl.DataFrame:
    """Where an old export lies beside a newer one, a meter's rows from the newer.

    The old rows are those that the history has seen; a row that it has not seen is newer still.
    """
    undated = pl.col("installed").is_null() | (pl.col("installed").n_unique().over("meter") == 1)
    twice = rows.filter(repeated(rows["meter"])).drop_nulls(STATE)
    if twice.is_empty() or past.is_empty():
        return rows
    twice = twice.filter(undated)
    seen = past.filter(among(past["meter"], twice["meter"])).filter(LISTED)
    seen = seen.group_by("meter", *STATE).agg(pl.max("number"))
    twice = twice.join(seen, on=["meter", *STATE], how="left")
    newest = NUMBER.fill_null(2**62).max().over("meter")
    return rows.join(twice.filter(newest > NUMBER), on=["meter", *STATE], how="anti")


def compared(past: pl.DataFrame, lines: pl.DataFrame) -> pl.DataFrame:
    """The history with tonight's `lines`. Its new changes have no `basis` yet.

    An area that tonight's archive leaves out is taken to be unchanged. A meter with several lines
    states its own past, and is not followed.
    """
    tonight = split(lines, repeated(lines["meter"]))[1].select("meter", *FACTS)
    if past.is_empty():
        return conform(tonight.with_columns(number=0, listed=True), HISTORY)
    last = _last_lines(past)
    known_area = AREA.is_in(last["area"].unique().implode())
    # Nearly all lines are as they were, and stay as the past has them.
    old, new = last.select("meter", *FACTS, "listed"), tonight.with_columns(listed=True)
    last, tonight = last.filter(~among(old, new)), tonight.filter(~among(new, old))
    if last.is_empty() and tonight.is_empty():
        return past
    both = tonight.join(last, on="meter", how="left", suffix="_before")
    differs = pl.any_horizontal(pl.col(name) != earlier(name) for name in STATE)
    areas = lines["area"].unique().implode()
    renumbered = (~known_area & ~earlier("area").is_in(areas)).fill_null(False)
    changed = (differs & ~renumbered) | ~LISTED | (NUMBER.is_null() & known_area)
    changed = changed.fill_null(False)

    # An empty cell is no change, and the value is remembered for the next one.
    same = both.remove(changed).with_columns(
        *(pl.coalesce(name, earlier(name)) for name in ("area", *RATIOS)),
        NUMBER.fill_null(0),
        listed=True,
    )
    new = both.filter(changed)
    absent = new.filter(NUMBER.is_null()).select("meter", number=0, listed=False)
    new = new.select("meter", *FACTS, NUMBER.fill_null(0) + 1, listed=True, settled=False)
    gone = last.filter(LISTED, AREA.is_in(areas))
    gone = gone.filter(~among(gone["meter"], lines["meter"]))
    gone = gone.select("meter", "customer", NUMBER + 1, listed=False, settled=False)
    # A change is final once another follows it.
    older = split(past, among(past[KEY], same[KEY]))[1].with_columns(
        settled=pl.col("settled") | METER.is_in(pl.concat([new["meter"], gone["meter"]]).implode())
    )
    parts = (older, same, absent, new, gone)
    return pl.concat(conform(part, HISTORY).select(*HISTORY) for part in parts)


def with_earlier(history: pl.DataFrame) -> pl.DataFrame:
    """The changes, each beside the line before it, which holds from `valid_from_before`."""
    changed = history.filter(METER.is_in(history.filter(NUMBER == 1)["meter"].implode())).sort(KEY)
    before = changed.select(
        pl.col("listed", *FACTS).name.suffix("_before"),
        "meter",
        NUMBER + 1,
        valid_from_before=VALID_FROM.forward_fill().over("meter"),
    )
    return changed.join(before, on=KEY, maintain_order="left")


def dated_by_rows(history: pl.DataFrame, changes: pl.DataFrame) -> pl.DataFrame:
    """Date the changes that a dated row or an installation date speaks of. These overrule."""
    if history.is_empty():
        return history
    own = with_earlier(history).filter(LISTED)
    later = earlier("valid_from").fill_null(DAWN) < VALID_FROM
    installed = own.filter(pl.col("installed") > earlier("installed").fill_null(DAWN))
    installed = installed.with_columns(valid_from="installed").filter(
        # An installation date that was typed in long after tells nothing about a later change.
        later & (~earlier("listed") | earlier("installed").is_not_null())
    )
    rows = own.drop("valid_from").join(changes, on="meter", suffix="_row")
    fits = (pl.col(name) == pl.col(f"{name}_row") for name in STATE)
    tells = (
        pl.col(name).ne_missing(earlier(name)) & pl.col(f"{name}_row").is_not_null()
        for name in STATE
    )
    rows = rows.filter(*(fit.fill_null(True) for fit in fits), pl.any_horizontal(tells), later)
    dates = pl.concat(part.select(*KEY, "valid_from") for part in (installed, rows))
    dates = dates.group_by(KEY).agg(VALID_FROM.max())
    return history.update(dates.with_columns(basis=pl.lit("dated_row"), settled=True), on=KEY)


def with_past(lines: pl.DataFrame, history: pl.DataFrame) -> pl.DataFrame:
    """Tonight's lines, with the earlier lines of the meters that have changed or gone.

    Until it is dated, a meter that was added counts from the start, and any other change waits.
    So the readings stay where they were stored while the change is being dated.
    """
    if history.is_empty():
        return lines
    changed, areas = history.filter(NUMBER == 1).select("meter"), lines["area"].unique().implode()
    lines, others = split(lines, among(lines["meter"], changed["meter"]))
    changed = changed.join(lines.filter(METER.is_duplicated()), on="meter", how="anti")
    own = history.join(changed, on="meter", how="semi").sort(KEY)
    gone = own.filter(~LISTED.last().over("meter"), AREA.is_in(areas))
    own = own.filter(METER.is_in(pl.concat([lines["meter"], gone["meter"]]).implode()))
    is_last = NUMBER.max().over("meter") == NUMBER
    own = own.with_columns(is_last=is_last).filter(
        (NUMBER == 0) | BASIS.is_not_null() | ~LISTED.shift().over("meter")
    )
    tonight = lines.join(changed, on="meter", how="semi").with_columns(is_last=True)
    own = own.with_columns(conflict=False).update(
        tonight.drop("valid_from"), on=["meter", "is_last"], include_nulls=True
    )
    own = own.with_columns(start=VALID_FROM.forward_fill().fill_null(DAWN).over("meter"))
    own = own.with_columns(end=pl.col("start").cum_min(reverse=True).shift(-1).over("meter"))
    start, end = pl.col("start"), pl.col("end")
    own = own.remove(~LISTED | (end <= start) | ~AREA.is_in(areas)).with_columns(
        installed=pl.when(start > DAWN).then(start).otherwise("installed"),
        removed=pl.min_horizontal("removed", end),
        valid_from=pl.lit(None, DATE),
    )
    return pl.concat([others, lines.join(changed, on="meter", how="anti"), own.select(*LINE)])
