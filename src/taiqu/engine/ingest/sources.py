"""The caller's inputs as a list of files and frames, each with a hash of its content."""

import hashlib
import os
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import polars as pl

from taiqu.core.messages import InputError, Message
from taiqu.core.progress import track
from taiqu.engine.cache import file_sha256, read_json, write_json
from taiqu.engine.results.folder import is_results_folder
from taiqu.readers import is_table_file

HASHING_THREADS = 2  # More would only make a hard disk seek.


@dataclass(frozen=True, eq=False)
class Source:
    name: str
    sha256: str
    content: Any  # A path, or a polars or pandas frame.
    named: bool  # By the caller, and not found in a folder: it must hold a table.


def find_sources(inputs: Sequence[Any], work: Path) -> list[Source]:
    """Sources in a fixed order. A file whose size and times are unchanged is not hashed again."""
    files: dict[Path, tuple[str, bool]] = {}
    sources = []
    for number, given in enumerate(inputs, 1):
        if not isinstance(given, str | os.PathLike):
            sources.append(_frame_source(given, f"frame{number}"))
        elif (path := Path(given)).is_dir():
            files |= {f.resolve(): (f.relative_to(path).as_posix(), False) for f in _scan(path)}
        elif path.is_file():
            files[path.resolve()] = (path.name, True)
        else:
            raise InputError(Message("fleet.no_such_input", file=path))
    record = work / "hashes.json"
    known, paths = read_json(record) if record.exists() else {}, sorted(files)
    with ThreadPoolExecutor(HASHING_THREADS) as threads:
        hashing = threads.map(partial(_hashed, known=known), paths)
        hashes = dict(track(hashing, Message("fleet.hashing"), len(paths)))
    write_json(record, hashes)
    return sources + [
        Source(files[path][0], sha256, path, files[path][1])
        for path, sha256 in zip(paths, hashes.values(), strict=True)
    ]


def _hashed(path: Path, known: dict[str, str]) -> tuple[str, str]:
    """A file's size, times and place, and the hash of its content."""
    try:
        stat = path.stat()
        state = f"{stat.st_size} {stat.st_mtime_ns} {stat.st_ctime_ns} {path.as_uri()}"
        return state, known.get(state) or file_sha256(path)
    except OSError as error:
        raise InputError(Message("fleet.unreadable", file=path, cause=error.strerror)) from error


def _scan(folder: Path) -> Iterator[Path]:
    if is_results_folder(folder):
        raise InputError(Message("fleet.input_is_results", folder=folder))
    for parent, folders, names in os.walk(folder):
        folders[:] = [f for f in folders if f[0] != "." and not is_results_folder(Path(parent, f))]
        # Excel keeps a lock file, named ~$..., beside each open workbook.
        paths = (Path(parent, name) for name in names if not name.startswith((".", "~$")))
        yield from filter(is_table_file, paths)


def _frame_source(frame: Any, name: str) -> Source:
    if isinstance(frame, pl.DataFrame | pl.LazyFrame):
        frame = frame.lazy().collect()
        heading, rows = frame.schema, frame.hash_rows() if frame.width else pl.Series([0])
    elif type(frame).__module__.startswith("pandas"):
        from pandas.util import hash_pandas_object

        heading, rows = frame.dtypes.to_dict(), hash_pandas_object(frame)
    else:
        raise InputError(Message("fleet.not_an_input", kind=type(frame).__name__))
    content = hashlib.sha256(str(heading).encode() + rows.to_numpy().tobytes())
    return Source(name, content.hexdigest(), frame, named=True)
