"""The store's folders, and the small tables that describe all of them together."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import numpy as np
import polars as pl

from taiqu.core.messages import InputError, Message
from taiqu.core.tables import WHEN
from taiqu.engine.cache import building, digest, scan, sweep
from taiqu.engine.execution.workers import Workers
from taiqu.engine.hashed import gathered
from taiqu.engine.ingest.day_counts import SAMPLE
from taiqu.engine.ingest.intake import Intake, for_each, in_months
from taiqu.engine.ingest.pairs import Pairs
from taiqu.engine.ingest.regroup import merged_spans, regroup
from taiqu.engine.ingest.routing import Router


@dataclass(frozen=True)
class Catalog:
    folder: Path
    index: pl.DataFrame  # See `INDEX`. Sorted by slot.
    spans: pl.DataFrame  # See `SPANS`.
    day_totals: pl.DataFrame

    def day_sample(self, wanted: pl.Expr) -> pl.DataFrame:
        """The `OWNER_DAYS` of the first slots, for some values of `table` and `date`."""
        names = self.day_totals.filter(wanted)["folder"].unique().sort()
        folders = [self.folder / name for name in names]
        if not folders:
            return pl.DataFrame(schema=SAMPLE)
        return _of_each(folders, "day_sample").filter(wanted).collect()


def regrouped(
    intakes: Sequence[Intake],
    routes: pl.DataFrame,
    pairs: Pairs,
    router: Router,
    store: Path,
    workers: Workers,
) -> Catalog:
    """Sort the intakes into the store. New routes move only the files that they touch."""
    folders = {
        store / digest(intake.folder.name, router.seed, router.timezone): intake
        for intake in intakes
        if intake.numbers(*WHEN)
    }
    stored = {folder: intake for folder, intake in folders.items() if folder.exists()}
    outdated = set(router.outdated(routes, pairs, list(stored.values())))
    kept = {folder for folder, intake in stored.items() if intake not in outdated}
    summaries = _summaries(folders, store)
    whole = {summary for summary, members in summaries.items() if kept.issuperset(members)}
    sweep(store, {folder.name for folder in kept | whole})
    router.save(routes)

    missing = {folder: intake for folder, intake in folders.items() if folder not in kept}
    # Rows that were stored before, under another archive, have left their intake.
    gone = [i for i in missing.values() if not all(i.rows(n).exists() for n in i.numbers(*WHEN))]
    for_each({intake: intake.read for intake in gone}, workers, Message("fleet.reading"))
    pairs.add(gone)
    calls = {i: partial(regroup, i, router, folder) for folder, i in missing.items()}
    for_each(calls, workers, Message("fleet.regrouping"))
    for summary, members in summaries.items():
        if not summary.exists():
            _summarise(members, summary)
    return _read(list(summaries), store)


def _summaries(folders: dict[Path, Intake], store: Path) -> dict[Path, list[Path]]:
    """The folders that describe the store, each with those that it stands for."""
    of_intake = {intake: folder for folder, intake in folders.items()}
    groups = ([of_intake[intake] for intake in group] for group in in_months(list(of_intake)))
    return {
        store / digest(*(folder.name for folder in group)) if len(group) > 1 else group[0]: group
        for group in groups
    }


def _summarise(members: Sequence[Path], summary: Path) -> None:
    with building(summary) as scratch:
        for name in ("index", "spans", "day_totals"):
            rows = _of_each(members, name).collect()
            rows = merged_spans(rows) if name == "spans" else rows
            rows.write_parquet(scratch / f"{name}.parquet", compression="lz4", statistics=False)


def _read(folders: Sequence[Path], store: Path) -> Catalog:
    if not folders:
        raise InputError(Message("fleet.no_data"))
    index, spans, totals = (
        _of_each(folders, name).collect() for name in ("index", "spans", "day_totals")
    )
    order = np.argsort(index["slot"].to_numpy(), kind="stable").astype(np.uint32)
    # Merged, so that it makes no difference which files were bundled or summarised.
    return Catalog(store, gathered(index, order), merged_spans(spans), totals)


def _of_each(folders: Sequence[Path], name: str) -> pl.LazyFrame:
    return scan(*(folder / f"{name}.parquet" for folder in folders))
