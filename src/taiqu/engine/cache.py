"""Work on disk is a folder named by a hash of all that it depends on, and appears whole."""

import hashlib
import json
import os
import shutil
import time
from collections.abc import Callable, Collection, Iterator
from contextlib import contextmanager, suppress
from functools import cache, partial
from pathlib import Path
from typing import Any, TypeVar
from uuid import uuid4

import polars as pl

Value = TypeVar("Value")

RETRY_PAUSES_S = (0.01, 0.05, 0.2, 0.5, 1, 1, 1, 2, 2, 2)


def digest(*parts: Any) -> str:
    return hashlib.sha256(json.dumps(parts, default=str, sort_keys=True).encode()).hexdigest()[:24]


def file_sha256(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def rows_digest(frame: pl.DataFrame) -> tuple[list[str], int, int]:
    """The same for the same rows in any order: their hashes are summed, and the sum wraps."""
    return frame.columns, len(frame), int(frame.hash_rows().sum())


@cache
def code_digest() -> str:
    """Changes with the product's code, and with polars' build, whose hashes are in the keys."""
    root = Path(__file__).parents[1]
    code = hashlib.sha256()
    for folder, _, names in sorted(os.walk(root)):
        for name in sorted(name for name in names if name.endswith((".py", ".toml", ".json"))):
            code.update(Path(folder, name).read_bytes())
    return digest(pl.__version__, pl.get_index_type(), code.hexdigest())


def retry_while_locked(action: Callable[[], Value]) -> Value:
    """On Windows, a virus scanner or the search indexer holds a new file for a moment."""
    for pause_s in RETRY_PAUSES_S:
        with suppress(PermissionError):
            return action()
        time.sleep(pause_s)
    return action()


def rename(source: Path, target: Path) -> None:
    """Move a file or a folder. A file at `target` is replaced."""
    retry_while_locked(partial(source.replace, target))


def remove(path: Path) -> None:
    if path.is_dir() and not path.is_symlink():
        retry_while_locked(partial(shutil.rmtree, path))
    else:
        retry_while_locked(partial(path.unlink, missing_ok=True))


@contextmanager
def scratch_folder(parent: Path) -> Iterator[Path]:
    """A temporary folder with its parent's permissions.

    `TemporaryDirectory` is private to its owner, and on Windows so is all that is moved out of it.
    """
    scratch = parent / f"tmp{uuid4().hex[:12]}"
    scratch.mkdir(parents=True)
    try:
        yield scratch
    finally:
        shutil.rmtree(scratch, ignore_errors=True)


@contextmanager
def building(folder: Path) -> Iterator[Path]:
    """A scratch folder that takes the place of `folder` if the block ends well."""
    with scratch_folder(folder.parent) as scratch:
        (scratch / "new").mkdir()
        yield scratch / "new"
        if folder.exists():
            rename(folder, scratch / "old")
        rename(scratch / "new", folder)


def sweep(parent: Path, keep: Collection[str]) -> None:
    """Remove the work that no result depends on any more. What is in use stays until next time."""
    unused = [path for path in parent.glob("*") if path.name not in keep]
    if unused:
        with scratch_folder(parent) as trash:  # Half a folder must not keep its name.
            for path in unused:
                with suppress(PermissionError):
                    path.replace(trash / path.name)


def read_json(path: Path) -> Any:
    return json.loads(path.read_bytes())


def write_json(path: Path, value: Any) -> None:
    scratch = path.with_suffix(".tmp")
    scratch.write_text(json.dumps(value, indent=1, default=str, ensure_ascii=False), "utf-8")
    rename(scratch, path)


def scan(*paths: Path | str) -> pl.LazyFrame:
    """Parquet files by their exact names: a user's folder may have [ or = in its own."""
    return pl.scan_parquet([str(path) for path in paths], glob=False, hive_partitioning=False)
