"""The caller's inputs as a list of files and frames, each with a hash of its content."""

import hashlib
import os
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property, partial
from pathlib import Path
from typing import Any

import polars as pl

from taiqu.core.messages import InputError, Message
from taiqu.core.progress import track
from taiqu.engine.cache import file_sha256, read_json, write_json
from taiqu.engine.results.folder import is_results_folder
from taiqu.engine.results.manifest import read_manifest
from taiqu.readers.files.packed import TABLE_SUFFIX, reason_to_pass_over
from taiqu.readers.questions import unrelated

HASHES = "hashes.json"
HASHING_THREADS = 2  # More would only make a hard disk seek.

Listed = tuple[Path, str, InputError | None]  # A file or folder, its name, and why it is not read.


@dataclass(frozen=True, eq=False)
class Source:
    name: str
    sha256: str  # Empty if it is refused.
    content: Any  # A path, or a polars or pandas frame.
    refusal: InputError | None = None  # Why it is not opened.

    @cached_property
    def size_bytes(self) -> int:
        """For a frame, about that of a file with its rows."""
        if isinstance(self.content, Path):
            with suppress(OSError):  # Reading it will say what is wrong.
                return self.content.stat().st_size
            return 0
        return self.content.shape[0] * self.content.shape[1]


def find_sources(inputs: Sequence[Any], work: Path) -> list[Source]:
    """Sources in a fixed order. A file whose size and times are unchanged is not hashed again."""
    frames = [
        _frame_source(given, f"frame{number}")
        for number, given in enumerate(inputs, 1)
        if not isinstance(given, str | os.PathLike)
    ]
    record, listed = work / HASHES, _listed(inputs)
    known = read_json(record) if record.exists() else {}
    with ThreadPoolExecutor(HASHING_THREADS) as threads:
        hashing = threads.map(partial(_hashed, known=known), listed)
        hashed = list(track(hashing, Message("fleet.hashing"), len(listed)))
    write_json(record, {state: source.sha256 for state, source in hashed if state})
    return frames + [source for _, source in hashed]


def input_files(inputs: Sequence[Any]) -> dict[Path, str]:
    """The files that a run would try to read, and their names."""
    return {path: name for path, name, refusal in _listed(inputs) if refusal is None}


def file_state(path: Path) -> str:
    """A file's size, times and place: its key in `HASHES`."""
    stat = path.stat()
    return f"{stat.st_size} {stat.st_mtime_ns} {stat.st_ctime_ns} {path.as_uri()}"


def _listed(inputs: Sequence[Any]) -> list[Listed]:
    listed: list[Listed] = []
    for path in (Path(given) for given in inputs if isinstance(given, str | os.PathLike)):
        if path.is_file():
            listed.append((path, path.name, None))
        elif not path.is_dir():
            raise InputError(Message("fleet.no_such_input", file=path))
        elif is_results_folder(path):
            raise InputError(Message("fleet.input_is_results", folder=path))
        else:
            listed += _scan(path, "", set())
    # A file that the caller names is read, even if a scan would pass it over.
    listed.sort(key=lambda entry: entry[2] is None)
    by_path = {path.resolve(): (name, refusal) for path, name, refusal in listed}
    return [(path, *by_path[path]) for path in sorted(by_path)]


def _scan(folder: Path, prefix: str, visited: set[Path]) -> Iterator[Listed]:
    """Linked folders are followed, each once."""
    visited.add(folder.resolve())
    try:
        paths = sorted(folder.iterdir())
    except OSError as error:
        yield folder, prefix or folder.name, _unreadable(prefix or folder.name, error)
        return
    for path in paths:
        name = prefix + path.name
        if not path.is_dir():
            yield path, name, reason_to_pass_over(name)
        elif path.name.startswith("."):
            yield path, f"{name}/", unrelated("temporary", f"{name}/")
        elif is_results_folder(path):
            yield from _within_results(path, f"{name}/")
        elif path.resolve() not in visited:
            yield from _scan(path, f"{name}/", visited)


def _within_results(folder: Path, prefix: str) -> Iterator[Listed]:
    """A table that is not the product's own may be an export, or else a copy of a result."""
    yield folder, prefix, unrelated("results_folder", prefix)
    owned = (read_manifest(folder) or {}).get("files", {})
    for path in sorted(folder.iterdir()):
        if path.name not in owned and path.name[0] != ".":
            for file in [path] if path.is_file() else sorted(path.rglob("*")):
                if TABLE_SUFFIX.fullmatch(file.suffix):
                    name = prefix + file.relative_to(folder).as_posix()
                    yield file, name, unrelated("within_results", name)


def _hashed(listed: Listed, known: dict[str, str]) -> tuple[str, Source]:
    path, name, refusal = listed
    if refusal is None and path.exists() and not path.is_file():  # Such as a pipe.
        refusal = unrelated("no_table", name)
    try:
        state = "" if refusal else file_state(path)
        sha256 = state and (known.get(state) or file_sha256(path))
    except OSError as error:
        return "", Source(name, "", path, _unreadable(name, error))
    return state, Source(name, sha256, path, refusal)


def _unreadable(name: str, error: OSError) -> InputError:
    return InputError(Message("fleet.unreadable", file=name, cause=error.strerror))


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
    return Source(name, content.hexdigest(), frame)
