"""What a reader gives: pieces of plain tables, and how it read them."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field

import polars as pl

from taiqu.core.messages import Message

PIECE_ROWS = 1_000_000  # Readers keep pieces near this size, to bound memory.

# Boolean columns that leave a decision to `quality`, which sees all files together.
SIDE_UNKNOWN = "side_unknown"  # On readings: a utility's curve, perhaps before the multiplier.
SECONDARY = "secondary"  # Before the multiplier, unless the registers show otherwise.
DAY_UNKNOWN = "day_unknown"  # On registers: dated D and stamped D 00:00, but may close day D.
BILLED = "billed"  # On registers: from a bill, whose day is less sure than a daily reading's.
FEED_IN = "feed_in"  # On meters: a customer's meter listed only as a feed-in gate (上网关口).

# On readings: power out of the customer, which `quality` takes from `kw` at the same time.
EXPORT_KW = "kw_out"
REVISION = "revision"  # On readings: when this version was issued, as a number that rises.
# On registers, in place of readings: the energy of the `PERIOD_DAYS` that end at `time`.
PERIOD_DAYS = "period_days"
PERIOD_KWH = {"kwh": "period_import_kwh", "kwh_out": "period_export_kwh"}


@dataclass(frozen=True)
class Piece:
    """Rows of one plain table, in the types of `core.tables`, with only the columns given.

    `time` is never null and carries its zone, if it has one. `meter` is String or Categorical;
    without it a row is its area's head meter. Numbers are Float64, and a gap is null.
    The table `problems` (see `core.tables.PROBLEMS`; `file` is added later) reports rows
    that were left out or changed.
    """

    table: str
    frame: pl.DataFrame
    notes: tuple[Message, ...] = ()  # For the summary. Repeats within a file are dropped.
    chinese: bool = False  # Whether the headers were.
    # On a part's last piece: by place, how many rows were used, and how many set aside.
    row_counts: Mapping[str, tuple[int, int]] = field(default_factory=dict)


@dataclass(frozen=True)
class InputPart:
    """What is read, or passed over, as a whole: a file, a zip member, or a table's sheets.

    Its pieces are made as they are asked for, and may raise `InputError`. They must be used up
    before the next part is asked for.
    """

    places: Sequence[str]  # Such as `a.zip/b.xlsx [Sheet1]`.
    pieces: Iterable[Piece]
