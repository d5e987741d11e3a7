"""Bytes as lines of text."""

import io
import re
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import TextIO

from charset_normalizer import from_bytes

from taiqu.core.messages import InputError, Message
from taiqu.core.questions import Choice
from taiqu.core.settings import ReadingOptions
from taiqu.readers.files.packed import Member, check_size
from taiqu.readers.questions import UnrecognisedError, question, unrelated

LONGEST_LINE_CHARS = 1_000_000
SNIFFED_BYTES = 200_000
ENCODINGS = ["utf_8", "gb18030", "utf_16"]  # Single-byte ones fit any bytes, so they need naming.
ENCODING_CHOICES = [
    Choice(Message(f"read.as_{name}"), {"encoding": name})
    for name in ("gb18030", "utf_8", "cp1252", "big5")
]


@dataclass(frozen=True)
class Text:
    file: Member
    encoding: str
    errors: str = (
        "strict"  # In an encoding that the user has named, a bad byte costs only its cell.
    )

    @contextmanager
    def open(self) -> Iterator[TextIO]:
        with self.decoding(), self.file.open() as stream:
            yield io.TextIOWrapper(stream, self.encoding, self.errors)

    @contextmanager
    def decoding(self) -> Iterator[None]:
        try:
            yield
        except UnicodeError as error:
            raise question("encoding", self.file.place, ENCODING_CHOICES) from error

    def lines(self) -> Iterator[str]:
        with self.open() as stream:
            size = 0
            while line := self.line(stream):
                check_size(size := size + len(line), self.file.limit_gb, self.file.place)
                yield line.lstrip("\ufeff")

    def parts(self) -> Iterator[str]:
        with self.open() as stream:
            yield from iter(lambda: stream.read(LONGEST_LINE_CHARS), "")

    def is_page(self) -> bool:
        with self.open() as stream:
            return bool(
                re.match(r"(?i)\W*<(html|table|!doctype|meta|head|style|\?xml)", stream.read(200))
            )

    def line(self, stream: TextIO) -> str:
        line = stream.readline(LONGEST_LINE_CHARS)
        if len(line) == LONGEST_LINE_CHARS:
            limit = LONGEST_LINE_CHARS
            raise InputError(Message("read.line_too_long", file=self.file.place, limit=limit))
        return line


def text_of(file: Member, options: ReadingOptions) -> Text:
    if options.encoding:
        return Text(file, options.encoding, "replace")
    start = file.start(SNIFFED_BYTES)
    if len(start) == SNIFFED_BYTES:  # End on a whole character.
        end = max(map(start.rfind, b"\n\r,;\t")) + 1
        start = start[: end + start.startswith(b"\0", end) * (end % 2)] or start
    if fitting := [
        match.encoding for match in from_bytes(start, cp_isolation=ENCODINGS, threshold=1)
    ]:
        return Text(file, min(fitting, key=ENCODINGS.index))  # UTF-8 seldom fits by chance.
    if not file.is_table:  # It may be anything.
        raise unrelated("no_table", file.place)
    if b"\0" in start:
        raise InputError(Message("read.damaged", file=file.place, cause=Message("read.not_text")))
    asked = question("encoding", file.place, ENCODING_CHOICES)
    has_dates_or_ids = re.search(rb"\d[-/.]\d\d?[-/.]\d|\d{4}|\d[,;\t]", start)
    raise asked if has_dates_or_ids else UnrecognisedError(*asked.questions)
