"""What became of each input, and what it held."""

from dataclasses import dataclass, field
from typing import Any

from taiqu.core.messages import InputError, Message
from taiqu.readers.questions import UnrecognisedError, UnrelatedError

PLAIN_REASONS = ("read.no_table", "read.temporary", "read.own_report", "read.skipped")


@dataclass(frozen=True)
class Account:
    """What became of one file, sheet or zip member."""

    place: str
    tables: list[str] = field(default_factory=list)
    rows_used: int = 0
    rows_set_aside: int = 0
    reason: str | None = None  # Why it was passed over, as a message's record.
    at_fault: bool = False
    unasked: bool = False  # Whether there is a question about it that was not put.
    brief: bool = False  # Whether its name is all that the summary needs to give.

    @staticmethod
    def of_refusal(place: str, error: InputError) -> "Account":
        unasked = isinstance(error, UnrecognisedError)
        return Account(
            place,
            reason=(
                Message("read.unrecognised", file=place) if unasked else error.message
            ).record(),
            at_fault=not unasked and not isinstance(error, UnrelatedError),
            unasked=unasked,
            brief=error.message.code in PLAIN_REASONS,
        )


@dataclass
class Contents:
    """Of one file or frame."""

    accounts: list[Account] = field(default_factory=list)
    rows: dict[str, int] = field(default_factory=dict)  # By table.
    notes: list[str] = field(default_factory=list)  # The reader's, as messages' records.
    channels: list[str] = field(default_factory=list)  # The columns of its readings.
    zones: list[str | None] = field(default_factory=list)  # Of its stamps.
    chinese: bool = False  # Whether its headers were.
    valued: bool = False  # Whether it has any measured value.
    scaled: bool = False  # Whether its values may need a multiplier.

    @staticmethod
    def from_json(record: dict[str, Any]) -> "Contents":
        contents = Contents(**record)
        contents.accounts = [Account(**each) for each in record["accounts"]]
        return contents

    def add(self, other: "Contents") -> None:
        self.accounts += other.accounts
        for table, count in other.rows.items():
            self.rows[table] = self.rows.get(table, 0) + count
        self.notes = list(dict.fromkeys(self.notes + other.notes))
        self.channels = list(dict.fromkeys(self.channels + other.channels))
        self.zones = list(dict.fromkeys(self.zones + other.zones))
        self.chinese |= other.chinese
        self.valued |= other.valued
        self.scaled |= other.scaled
