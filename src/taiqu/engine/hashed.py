"""Finding ids among millions by their 64-bit hashes: ten times as fast as joining on the text."""

from copy import copy

import numpy as np
import polars as pl

from taiqu.core.arrays import Ints, Mask

CACHED_HASHES = 1000


def hashes_of(ids: pl.Series | pl.DataFrame) -> Ints:
    return (ids.hash() if isinstance(ids, pl.Series) else ids.hash_rows()).to_numpy()


def among(ids: pl.Series | pl.DataFrame, others: pl.Series | pl.DataFrame) -> Mask:
    """Whether each id, or row, is one of the others. Null is a value like any other."""
    if ids.is_empty() or others.is_empty():
        return np.zeros(len(ids), bool)
    return Finder(hashes_of(others)).find(hashes_of(ids)) >= 0


def repeated(ids: pl.Series | pl.DataFrame) -> Mask:
    """Whether each id, or row, comes more than once."""
    in_order = np.sort(hashes := hashes_of(ids))
    return Finder(in_order[1:][in_order[1:] == in_order[:-1]]).find(hashes) >= 0


def split(rows: pl.DataFrame, few: Mask) -> tuple[pl.DataFrame, pl.DataFrame]:
    """These rows, and the others, which are not copied if they are all."""
    return (rows.filter(few), rows.filter(~few)) if few.any() else (rows.clear(), rows)


class Finder:
    """The position of each of some hashes."""

    def __init__(self, hashes: Ints) -> None:
        self._positions = np.argsort(hashes).astype(np.int32)
        self._sorted = hashes[self._positions]

    def __len__(self) -> int:
        return len(self._sorted)

    def find(self, hashes: Ints) -> Ints:
        """-1 for one that is not among them."""
        found = np.full(len(hashes), -1, np.int32)
        if len(self):
            # In a large table, a search in order is several times faster.
            order = np.argsort(hashes) if len(self) > CACHED_HASHES else slice(None)
            wanted = hashes[order]
            at = np.searchsorted(self._sorted, wanted).clip(max=len(self) - 1)
            found[order] = np.where(self._sorted[at] == wanted, self._positions[at], -1)
        return found

    def extended(self, hashes: Ints) -> tuple["Finder", Ints]:
        """With those that are new to it, and where each of those first comes in `hashes`."""
        unknown = np.flatnonzero(self.find(hashes) < 0)
        new, firsts = np.unique(hashes[unknown], return_index=True)
        order = np.argsort(firsts)
        positions = np.empty(len(new), np.int32)
        positions[order] = len(self) + np.arange(len(new))
        at, longer = np.searchsorted(self._sorted, new), copy(self)
        longer._sorted = np.insert(self._sorted, at, new)
        longer._positions = np.insert(self._positions, at, positions)
        return longer, unknown[firsts[order]]


def own_copy(rows: pl.DataFrame) -> pl.DataFrame:
    """A few rows would otherwise keep all the text of the table that they came from in memory."""
    return rows.with_columns(pl.col(pl.String) + "")


def gathered(rows: pl.DataFrame, order: pl.Series | Ints) -> pl.DataFrame:
    """The rows in this order. `rows` is emptied a column at a time, so it is never held twice."""
    return pl.DataFrame([rows.drop_in_place(name).rechunk()[order] for name in rows.columns])
