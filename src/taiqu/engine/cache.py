"""Work on disk is a folder named by a hash of all that it depends on, and appears whole."""

import hashlib
import json
import shutil
import tempfile
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from functools import cache
from pathlib import Path
from typing import Any

import polars as pl

import taiqu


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
    """Changes with the product's code, and with polars, whose hashes are part of the keys."""
    root = Path(taiqu.__file__).parent
    sources = sorted(path for path in root.rglob("*") if path.suffix in (".py", ".toml"))
    return digest(pl.__version__, [file_sha256(path) for path in sources])


@contextmanager
def building(folder: Path) -> Iterator[Path]:
    """A scratch folder that takes the place of `folder` if the block ends well."""
    folder.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=folder.parent, ignore_cleanup_errors=True) as parent:
        scratch = Path(parent, "new")  # Not the private parent: a cluster's workers read it too.
        scratch.mkdir()
        yield scratch
        remove(folder)
        scratch.rename(folder)


def remove(path: Path) -> None:
    if path.is_dir() and not path.is_symlink():
        shutil.rmtree(path)
    else:
        path.unlink(missing_ok=True)


def sweep(parent: Path, keep: Collection[str]) -> None:
    """Remove the work that no result depends on any more."""
    for path in parent.glob("*"):
        if path.name not in keep:
            remove(path)


def read_json(path: Path) -> Any:
    return json.loads(path.read_bytes())


def write_json(path: Path, value: Any) -> None:
    scratch = path.with_suffix(".tmp")
    scratch.write_text(json.dumps(value, indent=1, default=str, ensure_ascii=False), "utf-8")
    scratch.replace(path)


def scan(*paths: Path) -> pl.LazyFrame:
    """Parquet files by their exact names: a user's folder may have [ or = in its own."""
    return pl.scan_parquet(list(paths), glob=False, hive_partitioning=False)
