"""A number for each (area, meter) pair that the files name, and which pairs each intake holds.

Daily files name much the same meters. So the ids are kept once, and an intake keeps three bits
for each pair: whether it has plain values of it, values before the multiplier, or totals.
"""

import zlib
from collections.abc import Iterable, Sequence
from pathlib import Path

import numpy as np
import polars as pl

from taiqu.core.arrays import Ints, Mask
from taiqu.engine.cache import code_digest, rename, scan
from taiqu.engine.hashed import Finder, hashes_of, own_copy
from taiqu.engine.ingest.first_pass import KEYS, MEASURED, SOURCE
from taiqu.engine.ingest.intake import Intake
from taiqu.engine.store.index import METERED
from taiqu.engine.threads import in_threads

PLAIN, SCALED, TOTALLED = KINDS = range(3)
HELD = "pairs.bits"


def numbers_file(intake: Intake, piece: int) -> Path:
    """For each key of a piece: the number of its `pair`, and its `SOURCE`."""
    return intake.folder / f"{piece}.pairs.parquet"


def pairs_file(work: Path) -> Path:
    return work / "intake" / f"{code_digest()}.parquet"


class Pairs:
    """Pairs are only ever added, so a number keeps its meaning."""

    def __init__(self, work: Path) -> None:
        self._path = pairs_file(work)
        self._finder = Finder(hashes_of(self.ids()))

    def ids(self) -> pl.DataFrame:
        """A row for each number."""
        return scan(self._path).collect() if self._path.exists() else pl.DataFrame(schema=KEYS)

    def _numbers(self, ids: pl.DataFrame) -> Ints:
        return self._finder.find(hashes_of(ids.select(*KEYS)))

    def add(self, intakes: Iterable[Intake]) -> None:
        """Number the keys of the intakes that were just read."""
        new = [intake for intake in intakes if not (intake.folder / HELD).exists()]
        pieces = [(intake, piece) for intake in new for piece in intake.numbers(*MEASURED)]
        added = []
        for (intake, piece), (keys, numbers) in zip(
            pieces, in_threads(self._look_up, pieces), strict=True
        ):
            if len(unknown := np.flatnonzero(numbers < 0)):
                ids = keys.select(*KEYS)[unknown]
                self._finder, firsts = self._finder.extended(hashes_of(ids))
                numbers[unknown] = self._numbers(ids)
                added.append(own_copy(ids[firsts]))
            numbered = keys.select(SOURCE).with_columns(pair=numbers.astype(np.uint32))
            numbered.write_parquet(numbers_file(intake, piece), compression="lz4")
        if added:
            ids = pl.concat([self.ids(), *added])
            ids.write_parquet(scratch := self._path.with_suffix(".tmp"), statistics=False)
            rename(scratch, self._path)
        for _ in in_threads(self._mark, new):  # Only now, or a crash would orphan the numbers.
            pass

    def held(self, intakes: Iterable[Intake]) -> Mask:
        """[pair, kind]: whether any of these intakes has it."""
        bits = np.zeros(-(-len(KINDS) * len(self._finder) // 8), np.uint8)
        for intake in intakes:
            own = np.frombuffer(zlib.decompress((intake.folder / HELD).read_bytes()), np.uint8)
            bits[: len(own)] |= own
        flat = np.unpackbits(bits, count=len(KINDS) * len(self._finder))
        return flat.view(bool).reshape(-1, len(KINDS))

    def seen(self, intakes: Sequence[Intake]) -> tuple[pl.DataFrame, pl.Series]:
        """The pairs with readings or registers, each with its number as `pair` and whether any are
        `scaled`; and the areas with totals."""
        held, ids = self.held(intakes), self.ids().rechunk().with_row_index("pair")
        metered = ids.with_columns(scaled=held[:, SCALED]).filter(held[:, PLAIN] | held[:, SCALED])
        return metered, ids["area"].filter(held[:, TOTALLED])

    def _look_up(self, place: tuple[Intake, int]) -> tuple[pl.DataFrame, Ints]:
        keys = scan(place[0].keys(place[1])).collect()
        return keys, self._numbers(keys)

    def _mark(self, intake: Intake) -> None:
        held = np.zeros((len(self._finder), len(KINDS)), bool)
        for number in intake.numbers(*MEASURED):
            piece = intake.pieces[number]
            kind = TOTALLED if piece["table"] not in METERED else int(piece["scaled"])
            held[scan(numbers_file(intake, number)).collect()["pair"].to_numpy(), kind] = True
        scratch = intake.folder / "pairs.tmp"
        scratch.write_bytes(zlib.compress(np.packbits(held).tobytes(), 1))
        rename(scratch, intake.folder / HELD)
        for number in intake.numbers(*METERED):
            intake.keys(number).unlink()
