from collections import defaultdict
from pathlib import Path

import polars as pl
import pytest

from taiqu.core.settings import ReadingOptions
from taiqu.readers import read_file, read_frame
from taiqu.readers.piece import InputPart, Piece
from taiqu.readers.questions import UnrelatedError


def _read(*sources, **options):
    """The plain tables of some files or frames, and under `notes` the codes of their notes.

    A fault or a question is raised. An unrelated part only adds its reason to the notes.
    """
    found, notes = defaultdict(list), []
    for source in sources:
        given = ReadingOptions(**options)
        as_frame = [InputPart(["frame"], read_frame(source, "frame", given))]
        for part in read_file(source, given) if isinstance(source, Path) else as_frame:
            try:
                pieces = list(part.pieces)
            except UnrelatedError as error:
                pieces = [Piece("problems", pl.DataFrame(), (error.message,))]
            for piece in pieces:
                notes += [note.code.removeprefix("read.") for note in piece.notes]
                if len(piece.frame):
                    found[piece.table].append(piece.frame.cast({pl.Categorical: pl.String}))
    return {name: pl.concat(parts, how="diagonal") for name, parts in found.items()} | {
        "notes": notes
    }


@pytest.fixture(scope="session")
def read():
    return _read


@pytest.fixture
def read_text(tmp_path):
    def read(text, name="a.csv", written_as="utf-8", **options):
        (tmp_path / name).write_bytes(text.encode(written_as))
        return _read(tmp_path / name, **options)

    return read
