"""Open a file of any kind, and the files inside a zip or gzip."""

import gzip
import io
import zipfile
import zlib
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from pathlib import Path, PurePosixPath
from typing import IO, Any

from taiqu.core.messages import InputError, Message

SUFFIXES = frozenset(
    {".csv", ".tsv", ".txt", ".nem12", ".xlsx", ".xlsm", ".xls", ".parquet", ".zip", ".gz"}
)
MOST_HELD_GB = 1  # Workbooks, and packed Parquet, are unpacked into memory.
DEEPEST = 2  # Archives within archives.
GB = 10**9
DAMAGE = (OSError, EOFError, zlib.error, zipfile.BadZipFile, NotImplementedError)


@dataclass(frozen=True)
class Member:
    place: str  # For messages.
    name: PurePosixPath
    open: Callable[[], Any]  # Gives a new binary stream.
    limit_gb: float | None = None  # If packed.
    path: Path | None = None  # If not.

    def start(self, size: int) -> bytes:
        with self.open() as stream:
            return stream.read(size)

    def content(self) -> bytes:
        content = self.start(MOST_HELD_GB * GB + 1)
        check_size(len(content), MOST_HELD_GB, self.place, "read.too_large_to_hold")
        return content


def check_size(size: int, limit_gb: float | None, place: str, code: str = "read.too_large") -> None:
    if limit_gb is not None and size > limit_gb * GB:
        raise InputError(Message(code, file=place, limit=limit_gb))


@contextmanager
def refusing(place: str, *faults: type[BaseException]) -> Iterator[None]:
    """A library's complaint about a file, as a one-line cause."""
    try:
        yield
    except faults as error:
        cause = (str(error).splitlines() or [type(error).__name__])[0][:120]
        raise InputError(Message("read.damaged", file=place, cause=cause)) from error


def members(path: Path, limit_gb: float) -> Iterator[Member]:
    file = Member(path.name, PurePosixPath(path.name), partial(path.open, "rb"), path=path)
    return _unpacked(file, limit_gb, 0)


def is_workbook(archive: zipfile.ZipFile) -> bool:
    return "xl/workbook.xml" in archive.namelist()


def _unpacked(file: Member, limit_gb: float, depth: int) -> Iterator[Member]:
    magic = file.start(4)
    if not magic.startswith((b"\x1f\x8b", b"PK\x03\x04")):
        yield file
    elif depth > DEEPEST:
        raise InputError(Message("read.too_deep", file=file.place))
    elif magic.startswith(b"\x1f\x8b"):
        name = PurePosixPath(file.name.stem) if file.name.suffix.lower() == ".gz" else file.name
        inner = Member(file.place, name, partial(_gunzipped, file), limit_gb)
        yield from _unpacked(inner, limit_gb, depth + 1)
    else:
        with zipfile.ZipFile(file.path or io.BytesIO(file.content())) as archive:
            if is_workbook(archive):
                yield file
                return
            check_size(sum(entry.file_size for entry in archive.infolist()), limit_gb, file.place)
            for entry in sorted(archive.infolist(), key=lambda entry: entry.filename):
                name = PurePosixPath(_name_of(entry))
                if name.suffix.lower() in SUFFIXES and not name.name.startswith((".", "~$")):
                    if entry.flag_bits & 1:
                        raise InputError(Message("read.password", file=file.place))
                    opener = partial(archive.open, entry)
                    inner = Member(f"{file.place}/{name}", name, opener, limit_gb)
                    yield from _unpacked(inner, limit_gb, depth + 1)


@contextmanager
def _gunzipped(file: Member) -> Iterator[IO[bytes] | gzip.GzipFile]:
    with file.open() as packed, gzip.GzipFile(fileobj=packed) as stream:
        yield stream


def _name_of(entry: zipfile.ZipInfo) -> str:
    """Chinese Windows writes names in GBK, which the zip format cannot mark."""
    marked_utf8 = entry.flag_bits & 0x800
    if marked_utf8:
        return entry.filename
    return entry.filename.encode("cp437", "replace").decode("gb18030", "replace")
