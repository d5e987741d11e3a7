"""Open a file of any kind, and the files inside a zip or gzip."""

import gzip
import io
import re
import zipfile
import zlib
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from pathlib import Path, PurePosixPath
from typing import IO, Any

from taiqu.core.messages import InputError, Message
from taiqu.readers.piece import InputPart
from taiqu.readers.questions import refused, unrelated

# A file with one of these suffixes is at fault if it holds no table. Any other suffix is tried.
TABLE_SUFFIX = re.compile(r"\.(csv|tsv|nem12|xls[xmb]?|et|ods|parquet|zip|gz)", re.IGNORECASE)
_OTHER_SUFFIX = re.compile(
    r"\.(jpe?g|png|gif|bmp|tiff?|svg|ico|mp[34]|pdf|ofd|docx?|wps|odt|rtf|html?|pptx?|md|toml|json|ya?ml|ini"
    r"|cfg|log|py|ipynb|sql|js|css|bat|cmd|sh|exe|dll|msi|iso|lnk|url|db|sqlite)"
)
_COPY_SUFFIX = re.compile(r"\.(bak|old|orig|tmp|part|partial|crdownload|download)")
_UNOPENED_SUFFIX = re.compile(r"\.(rar|7z|tar|tgz|bz2|xz|mdb|accdb|dbf)")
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

    @property
    def is_table(self) -> bool:
        """Whether its suffix says so."""
        return bool(TABLE_SUFFIX.fullmatch(self.name.suffix))

    def start(self, size: int) -> bytes:
        with self.open() as stream:
            return stream.read(size)

    def content(self) -> bytes:
        content = self.start(MOST_HELD_GB * GB + 1)
        check_size(len(content), MOST_HELD_GB, self.place, "read.too_large_to_hold")
        return content


def reason_to_pass_over(place: str) -> InputError | None:
    """Why a file is not worth opening, going by its name."""
    path = PurePosixPath(place)
    suffix = path.suffix.lower()
    if _UNOPENED_SUFFIX.fullmatch(suffix):
        return InputError(Message("read.unopened_kind", file=place, suffix=suffix))
    # Excel keeps a lock file, named ~$..., beside each open workbook.
    if _COPY_SUFFIX.fullmatch(suffix) or path.name.startswith((".", "~$")):
        return unrelated("temporary", place)
    return unrelated("no_table", place) if _OTHER_SUFFIX.fullmatch(suffix) else None


def check_size(size: int, limit_gb: float | None, place: str, code: str = "read.too_large") -> None:
    if limit_gb is not None and size > limit_gb * GB:
        raise InputError(Message(code, file=place, limit=limit_gb))


@contextmanager
def refusing(place: str, *faults: type[BaseException]) -> Iterator[None]:
    """A library's complaint about a file, as a one-line cause."""
    try:
        yield
    except faults as error:
        cause = (
            getattr(error, "strerror", None)
            or (str(error).splitlines() or [type(error).__name__])[0][:120]
        )
        raise InputError(Message("read.damaged", file=place, cause=cause)) from error


def members(path: Path, name: str, limit_gb: float) -> Iterator[Member | InputPart]:
    """The files to read, and a refusal for each that cannot be."""
    file = Member(name, PurePosixPath(path.name), partial(path.open, "rb"), path=path)
    return _unpacked(file, limit_gb, 0)


def _unpacked(file: Member, limit_gb: float, depth: int) -> Iterator[Member | InputPart]:
    try:
        with refusing(file.place, *DAMAGE):
            magic = file.start(4)
            if not magic.startswith((b"\x1f\x8b", b"PK\x03\x04", b"PK\x05\x06")):
                yield file
            elif depth > DEEPEST:
                raise InputError(Message("read.too_deep", file=file.place))
            elif magic.startswith(b"\x1f\x8b"):
                name = file.name.with_suffix("") if file.name.suffix.lower() == ".gz" else file.name
                inner = Member(file.place, name, partial(_gunzipped, file), limit_gb)
                yield from _unpacked(inner, limit_gb, depth + 1)
            else:
                yield from _unzipped(file, limit_gb, depth)
    except InputError as error:
        yield refused(error, file.place)


def _unzipped(file: Member, limit_gb: float, depth: int) -> Iterator[Member | InputPart]:
    with zipfile.ZipFile(file.path or io.BytesIO(file.content())) as archive:
        if {"xl/workbook.xml", "xl/workbook.bin", "content.xml"} & set(archive.namelist()):
            yield file
            return
        if not (entries := [entry for entry in archive.infolist() if not entry.is_dir()]):
            raise InputError(Message("read.empty", file=file.place))
        check_size(sum(entry.file_size for entry in entries), limit_gb, file.place)
        for entry in sorted(entries, key=lambda entry: entry.filename):
            place = f"{file.place}/{(name := PurePosixPath(_name_of(entry)))}"
            if reason := reason_to_pass_over(place):
                yield refused(reason, place)
            elif entry.flag_bits & 1:
                yield refused(InputError(Message("read.password", file=place)), place)
            else:
                inner = Member(place, name, partial(archive.open, entry), limit_gb)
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
