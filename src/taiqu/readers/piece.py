"""What a reader gives: pieces of plain tables, and how it read them."""

from dataclasses import dataclass

import polars as pl

from taiqu.core.messages import Message

PIECE_ROWS = 4_000_000  # Readers keep pieces near this size, to bound memory.

# Boolean columns that leave a question to `conventions`, which sees all files together.
SIDE_UNKNOWN = "side_unknown"  # On readings: a utility's curve, perhaps before the multiplier.
DAY_UNKNOWN = "day_unknown"  # On registers: dated D and stamped D 00:00, but may close day D.
# On readings: power out of the customer, which `conventions` takes from `kw` at the same time.
EXPORT_KW = "kw_out"
# On meters: a customer's meter that is listed only as a gate for feed-in (上网关口).
FEED_IN = "feed_in"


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
