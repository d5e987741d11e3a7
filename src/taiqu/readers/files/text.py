"""Delimited text, in blocks of lines."""

import csv
import io
import re
from collections.abc import Collection, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from itertools import islice
from typing import TextIO

import polars as pl
from charset_normalizer import from_bytes

from taiqu.core.messages import InputError, Message
from taiqu.core.settings import ReadingOptions
from taiqu.readers.files.packed import Member, check_size
from taiqu.readers.sheet import OVERFLOW, ROW, TOP_ROWS, Heading, Sheet, check_width, find_heading

BLOCK_CHARS = 16_000_000
LONGEST_LINE_CHARS = 1_000_000
SNIFFED_BYTES = 200_000
ENCODINGS = ["utf_8", "gb18030", "utf_16"]  # Single-byte ones fit any bytes, so they need naming.
SEPARATORS = "\t;|, "  # On a tie the rarer wins: commas also occur within numbers.
QUICK_NULLS = ["NULL", "null", "-", "--", "NA", "FFFFFF"]  # Others take the slower path.


@dataclass(frozen=True)
class Text:
    file: Member
    encoding: str

    @contextmanager
    def open(self) -> Iterator[TextIO]:
        try:
            with self.file.open() as stream:
                yield io.TextIOWrapper(stream, self.encoding)
        except UnicodeError as error:
            raise InputError(Message("read.encoding", file=self.file.place)) from error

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
                re.match(r"(?i)\W*<(html|table|!doctype|meta|head|style)", stream.read(200))
            )

    def line(self, stream: TextIO) -> str:
        line = stream.readline(LONGEST_LINE_CHARS)
        if len(line) == LONGEST_LINE_CHARS:
            limit = LONGEST_LINE_CHARS
            raise InputError(Message("read.line_too_long", file=self.file.place, limit=limit))
        return line


def text_of(file: Member, options: ReadingOptions) -> Text | None:
    """None for a .txt file, which may be anything, if it is not text in a likely encoding."""
    if options.encoding:
        return Text(file, options.encoding)
    start = file.start(SNIFFED_BYTES)
    if len(start) == SNIFFED_BYTES:  # End on a whole character.
        end = max(map(start.rfind, b"\n\r,;\t")) + 1
        start = start[: end + start.startswith(b"\0", end) * (end % 2)] or start
    best = from_bytes(start, cp_isolation=ENCODINGS, threshold=1).best()
    if best is None and file.name.suffix.lower() != ".txt":
        raise InputError(Message("read.encoding", file=file.place))
    return None if best is None else Text(file, best.encoding)


def text_sheet(text: Text, top: list[str]) -> Sheet | None:
    """From the file's first lines. None if they are not a table."""
    found = [split for mark in SEPARATORS if (split := _split(top, mark, text.file.place))]
    if not found:
        return None
    separator, heading, skipped, rows = max(found, key=lambda split: split[1].known)
    width = len(heading.headers)
    if text.file.name.suffix.lower() == ".txt" or separator == " ":
        regular = [len(row) > 1 and any(map(str.isdigit, "".join(row))) for row in rows if any(row)]
        if 2 * sum(regular) <= len(regular):  # Prose that happens to hold a known word.
            return None

    def chunks(
        columns: Collection[int], numbers: Collection[int]
    ) -> Iterator[tuple[str, pl.DataFrame]]:
        row = skipped + 1
        for block in _blocks(text, skipped):
            frame = _parsed(block, separator, width, columns, numbers)
            yield text.file.place, frame.with_row_index(ROW, row)
            row += len(frame)

    cells = [[cell or None for cell in (row + [""] * width)[:width]] for row in rows]
    sample = pl.DataFrame(cells, dict.fromkeys(map(str, range(width)), pl.String), orient="row")
    place, name = text.file.place, text.file.name.stem
    return Sheet(place, name, heading.headers, chunks, sample, heading.titles, "text")


def top_lines(text: Text) -> list[str]:
    return list(islice(text.lines(), 4 * TOP_ROWS))


def _split(
    top: list[str], separator: str, place: str
) -> tuple[str, Heading, int, list[list[str]]] | None:
    """The heading under one separator, the lines that it takes up, and the rows after it."""
    if not any(separator in line for line in top):
        return None
    lines = (line.strip() for line in top) if separator == " " else top
    reader = csv.reader(lines, delimiter=separator, skipinitialspace=True)
    rows, ends = [], [0]
    with suppress(csv.Error):
        for row in reader:
            rows.append(row)
            ends.append(reader.line_num)
    check_width(max(map(len, rows), default=0), place)
    if (heading := find_heading(rows[:TOP_ROWS])) is None:
        return None
    # The header's own line says how many cells a row may have.
    del heading.headers[max(map(len, rows[: heading.first_row or 1][-2:])) :]
    return separator, heading, ends[heading.first_row], rows[heading.first_row :]


def _blocks(text: Text, skipped: int) -> Iterator[bytes]:
    with text.open() as stream:
        for _ in range(skipped):
            text.line(stream)
        size = 0
        while block := stream.read(BLOCK_CHARS):
            block += text.line(stream)
            if '"' in block and block.count('"') % 2:  # A quoted cell may go on to another line.
                for line in islice(iter(lambda: text.line(stream), ""), TOP_ROWS):
                    block += line
                    if line.count('"') % 2:
                        break
            check_size(size := size + len(block), text.file.limit_gb, text.file.place)
            yield block.lstrip("\ufeff").encode()


def _parsed(
    block: bytes, separator: str, width: int, columns: Collection[int], numbers: Collection[int]
) -> pl.DataFrame:
    """Numbers are parsed here where all of them are clean, which is several times faster."""
    if separator == " ":
        block = re.sub(rb"(?m)^ +| +$|(?<= ) +", b"", block)
    names = [*map(str, range(width)), OVERFLOW]
    source = separator.join(names).encode() + b"\n" + block

    def read(parsed: Collection[int], quote: str | None) -> pl.DataFrame:
        typed = dict.fromkeys(map(str, parsed), pl.Float64)
        scan = pl.scan_csv(
            source,
            separator=separator,
            quote_char=quote,
            schema=dict.fromkeys(names, pl.String) | typed,
            null_values=[null for null in QUICK_NULLS if typed],
            truncate_ragged_lines=True,
        )
        return scan.select(*map(str, sorted({*columns, *numbers})), OVERFLOW).collect()

    with suppress(pl.exceptions.ComputeError):
        return read(numbers, '"' if b'"' in block else None)
    with suppress(pl.exceptions.ComputeError):
        return read((), '"')
    return read((), None)  # A stray quote is part of its cell.
