"""A table's rows as runs of one meter's evenly spaced stamps, which are far fewer than rows."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, fields, replace
from typing import NamedTuple

import numpy as np
import polars as pl

from taiqu.core.arrays import Floats, Ints, Mask, ranges
from taiqu.core.tables import CHANNELS

RUN = ("series", "first", "step_us", "rows")


class Block(NamedTuple):
    """Some rows of a table."""

    runs: pl.DataFrame  # `RUN`. A run with no `series` is left out.
    values: pl.DataFrame  # A row for each of the runs' rows.

    @staticmethod
    def of_rows(table: pl.DataFrame) -> "Block":
        """From `series`, `time` and values, with each row as a run of its own."""
        alone = {"step_us": pl.lit(0, pl.Int64), "rows": pl.lit(1, pl.Int64)}
        return Block(table.select("series", first="time").with_columns(**alone), table)

    def valued(self, channel: str) -> Mask:
        """[run]: those that have any value of this channel."""
        if channel not in self.values.columns or not self.values[channel].count():
            return np.zeros(len(self.runs), bool)
        named, lengths = self.runs["series"].is_not_null().to_numpy(), self.runs["rows"].to_numpy()
        if not (values := self.values[channel]).has_nulls():
            return named
        known = values.is_not_null().to_numpy()
        return named & np.logical_or.reduceat(known, np.cumsum(lengths) - lengths)

    def only(self, runs: Mask, channels: Sequence[str]) -> "Block":
        whole = Block(self.runs.select(RUN), self.values.select(channels))
        if runs.all():
            return whole
        rows = runs.repeat(self.runs["rows"].to_numpy())
        return Block(whole.runs.filter(runs), whole.values.filter(rows))


def by_channel(
    blocks: Sequence[Block], listing: pl.DataFrame
) -> list[tuple["Runs", dict[str, Floats]]]:
    """Each channel's values, with only the runs that have any. Most meters lack most channels.

    Channels that have the same runs share them.
    """
    groups: dict[tuple[bytes, ...], list[str]] = defaultdict(list)
    for channel in CHANNELS:
        if any(channel in block.values.columns for block in blocks):
            groups[tuple(block.valued(channel).tobytes() for block in blocks)].append(channel)
    found = []
    for masks, channels in groups.items():
        chosen = (
            (block, np.frombuffer(mask, bool)) for block, mask in zip(blocks, masks, strict=True)
        )
        if parts := [block.only(mask, channels) for block, mask in chosen if mask.any()]:
            runs, values = map(pl.concat, zip(*parts, strict=True))
            found.append((Runs.of(runs, listing), {c.name: c.to_numpy() for c in values}))
    return found


@dataclass(frozen=True)
class Runs:
    """An entry for each run. Its stamps rise."""

    meter: Ints
    first_us: Ints
    step_us: Ints
    length: Ints
    start: Ints  # Its first row in the table.

    @staticmethod
    def of(runs: pl.DataFrame, listing: pl.DataFrame) -> "Runs":
        """A block's runs, sorted by the `number` that `listing` gives to each `series`.

        Those with none are left out.
        """
        number = runs.select("series").join(listing, on="series", how="left", maintain_order="left")
        meter, length = number["number"].fill_null(-1).to_numpy(), runs["rows"].cast(int).to_numpy()
        first_us, step_us = (runs[name].to_numpy().view(np.int64) for name in ("first", "step_us"))
        found = Runs(meter, first_us, step_us, length, np.cumsum(length) - length)
        found = found.split((found.step_us <= 0) & (length > 1))
        count = len(found.meter)
        order = np.sort(found.meter * count + np.arange(count))  # Faster than a stable argsort.
        return found[order[np.searchsorted(order, 0) :] % max(count, 1)]

    def __getitem__(self, picks: Ints | Mask | slice) -> "Runs":
        return Runs(*(getattr(self, field.name)[picks] for field in fields(self)))

    @property
    def last_us(self) -> Ints:
        return self.first_us + self.step_us * (self.length - 1)

    def split(self, chosen: Mask) -> "Runs":
        """With each row of the chosen runs as a run of its own."""
        if not chosen.any():
            return self
        counts = np.where(chosen, self.length, 1)
        each, place = self[np.arange(len(counts)).repeat(counts)], ranges(0 * counts, counts)
        length = np.where(chosen, 1, self.length).repeat(counts)
        first_us = each.first_us + place * each.step_us
        return replace(each, first_us=first_us, length=length, start=each.start + place)

    def of_meters(self, first: int, end: int) -> "Runs":
        """Those of the meters `first:end`, which are numbered from 0. Sorted by time too."""
        runs = self[slice(*np.searchsorted(self.meter, (first, end)))]
        runs = replace(runs, meter=runs.meter - first)
        if runs._follow(runs.first_us[:-1] - 1):
            return runs
        return runs[np.lexsort((runs.first_us, runs.meter))]

    def within(self, start_us: int, end_us: int) -> "Runs":
        if self.first_us.min(initial=start_us) >= start_us and (self.last_us < end_us).all():
            return self
        step_us = self.step_us.clip(1)
        skipped, end = (
            (-((self.first_us - bound) // step_us)).clip(0, self.length)
            for bound in (start_us, end_us)
        )
        first_us, start = self.first_us + skipped * self.step_us, self.start + skipped
        return replace(self, first_us=first_us, length=end - skipped, start=start)[end > skipped]

    @property
    def disjoint(self) -> bool:
        """Whether each of a meter's runs ends before the next begins."""
        return self._follow(self.last_us[:-1])

    def _follow(self, ends_us: Ints) -> bool:
        return bool(((self.first_us[1:] > ends_us) | (self.meter[1:] != self.meter[:-1])).all())

    def rows(self) -> tuple[Ints, Ints, Ints]:
        """Each row's meter, stamp and place in the table, sorted by meter and time."""
        each = self.split(self.length > 1)
        if not self.disjoint:
            each = each[np.lexsort((each.start, each.first_us, each.meter))]
        return each.meter, each.first_us, each.start
