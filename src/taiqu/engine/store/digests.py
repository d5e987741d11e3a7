"""Hashes of a store's rows by slot, from which any batch's key follows without reading a file."""

from collections.abc import Collection
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np
import polars as pl
from numpy.typing import NDArray

from taiqu.core.calendar import Span
from taiqu.engine.cache import rows_digest
from taiqu.engine.store.index import EVERYWHERE, METERED
from taiqu.engine.store.tables import TOTALS, Store

Sums = NDArray[np.uint64]  # [slot + 1]: the hashes of all earlier slots' rows. The sum wraps.


@dataclass
class Digests:
    store: Store
    _sums: dict[tuple[str, Span | None], Sums] = field(default_factory=dict)

    def of(self, slots: range, tables: Collection[str], window: Span | None) -> list[object]:
        """Changes with any row of these tables in the window, and with the archive as it stood."""
        names = [*tables, *(f"impossible_{table}" for table in TOTALS if table in tables)]
        digests: list[object] = [self.store.spans.get(t) for t in TOTALS if t in tables]
        for name in ("meters", "areas", *names):
            if (name, window) not in self._sums:
                self._sums[name, window] = self._summed(name, window)
            sums = self._sums[name, window]
            own, shared = int(sums[slots.stop]) - int(sums[slots.start]), int(sums[-1])
            digests.append((own % 2**64, shared))
        return digests

    def _summed(self, name: str, window: Span | None) -> Sums:
        """The last entry stands for the rows that all slots share."""
        hashes = self._hashes(name, window).group_by("slot").agg(pl.sum("digest"))
        sums = np.zeros(EVERYWHERE + 2, np.uint64)
        sums[hashes["slot"].cast(pl.Int64).to_numpy() + 1] = hashes["digest"].to_numpy()
        if name == "weather":  # It is often one file that grows, so its rows are hashed.
            rows = self._shared_weather
            rows = rows.filter(self.store.within(name, window)) if window else rows
            sums[-1] = rows_digest(rows)[-1]
        np.cumsum(sums[:-1], out=sums[:-1])
        return sums

    def _hashes(self, name: str, window: Span | None) -> pl.DataFrame:
        """Each row's or index line's `slot` and `digest`."""
        store = self.store
        if name in (*METERED, *TOTALS, "weather"):
            lines = store.overlap(name, window) if window else pl.col("table") == name
            return store.index.lazy().filter(lines).select("slot", "digest").collect()
        if name == "meters":
            rows = self._meters
            if window:
                removed = pl.when(pl.col("removed") <= window.last).then("removed")
                rows = rows.remove(pl.col("installed") > window.last).with_columns(removed)
        elif name == "areas":
            rows = store.areas_during(window) if window else store.areas
        else:
            rows = store.by_area.get(name, store.areas.clear())
        return rows.select("slot", digest=rows.hash_rows())

    @cached_property
    def _meters(self) -> pl.DataFrame:
        """The archive, with all that no window changes as one hash."""
        meters = self.store.meters
        return meters.select("slot", "installed", "removed", meters.drop("removed").hash_rows())

    @cached_property
    def _shared_weather(self) -> pl.DataFrame:
        return self.store.part(range(0)).read("weather")
