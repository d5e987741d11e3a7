"""Delimited text, in blocks of lines."""

import csv
import re
from collections.abc import Collection, Iterator
from contextlib import suppress
from dataclasses import replace
from itertools import chain, islice
from typing import Any

import polars as pl

from taiqu.core.settings import ReadingOptions
from taiqu.readers.ahead import ahead
from taiqu.readers.files.packed import check_size
from taiqu.readers.files.text import Text
from taiqu.readers.sheet import (
    OVERFLOW,
    ROW,
    TOP_ROWS,
    Heading,
    InputSheet,
    check_width,
    find_heading,
    footnotes,
)

BLOCK_CHARS = 24_000_000
TOP_LINES = 4 * TOP_ROWS
SEPARATORS = "\t;|,"  # On a tie the rarer wins: commas also occur within numbers.
QUICK_NULLS = ["NULL", "null", "-", "--", "FFFFFF"]  # Others take the slower path.


def text_sheet(text: Text, top: list[str], options: ReadingOptions) -> InputSheet | None:
    """From the file's first lines. None if they are not a table."""
    splits = [
        split for mark in SEPARATORS if (split := _split(top, mark, text.file.place, options))
    ]
    if not (splits := splits or list(filter(None, [_split(top, " ", text.file.place, options)]))):
        return None
    separator, heading, skipped, rows = max(splits, key=lambda split: split[1].known)
    width = len(heading.headers)
    if not text.file.is_table or separator == " ":
        regular = [len(row) > 1 and any(map(str.isdigit, "".join(row))) for row in rows if any(row)]
        if 2 * sum(regular) <= len(regular):  # Prose that happens to hold a known word.
            return None

    is_whole = _is_whole(top, skipped, rows, width)
    nulls = sorted(set(QUICK_NULLS).intersection(chain.from_iterable(rows)))

    def chunks(
        columns: Collection[int], numbers: Collection[int]
    ) -> Iterator[tuple[str, pl.DataFrame]]:
        if is_whole:
            given = ((n, sample.to_series(n)) for n in sorted({*columns, *numbers}))
            cells = [_as_numbers(column) if n in numbers else column for n, column in given]
            yield text.file.place, pl.DataFrame(cells).with_row_index(ROW, skipped + 1)
            return
        schema = {str(n): pl.Float64 if n in numbers else pl.String for n in range(width)}
        used, row = [*map(str, sorted({*columns, *numbers})), OVERFLOW], skipped + 1
        frames = _frames(text, separator, skipped, schema | {OVERFLOW: pl.String}, used, nulls)
        for frame in chain(islice(frames, 1), ahead(frames, lambda _: True)):
            yield text.file.place, frame.with_row_index(ROW, row)
            row += len(frame)

    padded = [row + [""] * (width - len(row)) for row in rows]
    sample = pl.DataFrame(
        [pl.Series(str(n), [row[n] or None for row in padded], pl.String) for n in range(width)]
    )
    place, name = text.file.place, text.file.name.stem
    titles = {place: f"{heading.titles} {footnotes(rows)}"}
    return InputSheet(place, name, heading.headers, chunks, sample, titles, "text")


def _is_whole(top: list[str], skipped: int, rows: list[list[str]], width: int) -> bool:
    """Whether the first `rows` are all of a file, and so regular that any parser would agree."""
    lines = top[skipped:]
    plain = all(len(row) == width for row in rows) and '"' not in "".join(lines)
    return plain and 0 < len(rows) == len(lines) and len(top) < TOP_LINES


def _as_numbers(cells: pl.Series) -> pl.Series:
    """If all of them are clean."""
    numbers = cells.cast(pl.Float64, strict=False)
    return numbers if numbers.null_count() == cells.null_count() else cells


def top_lines(text: Text) -> list[str]:
    return list(islice(text.lines(), TOP_LINES))


def _split(
    top: list[str], separator: str, place: str, options: ReadingOptions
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
    if (heading := find_heading(rows[:TOP_ROWS], options)) is None:
        return None
    # The header's own line says how many cells a row may have.
    del heading.headers[max(map(len, rows[: heading.first_row or 1][-2:])) :]
    return separator, heading, ends[heading.first_row], rows[heading.first_row :]


def _frames(
    text: Text,
    separator: str,
    skipped: int,
    schema: dict[str, Any],
    used: list[str],
    nulls: list[str],
) -> Iterator[pl.DataFrame]:
    """The `used` columns of the lines after the first `skipped`.

    Decoding GB18030 takes longer than parsing it. Its characters hold no byte below "0", so its
    bytes can be split as they are, and only the cells that are used need decoding.
    """
    undecoded = text.encoding in ("gb18030", "gbk") and separator != "|"
    header, all_ascii = separator.join(schema) + "\n", undecoded
    for block in _blocks(replace(text, encoding="latin-1") if undecoded else text, skipped, header):
        if separator == " ":
            block = re.sub(r"(?m)^ +| +$|(?<= ) +", "", block)
        if all_ascii:
            frame = _parsed(block.encode("latin-1"), separator, schema, used, nulls)
            all_ascii = not any(map(len, map(_beyond_ascii, frame.select(pl.col(pl.String)))))
        if not all_ascii:
            frame = _parsed(block.encode(), separator, schema, used, nulls)
        if undecoded and not all_ascii:
            with text.decoding():
                cells = frame.select(pl.col(pl.String))
                frame = frame.with_columns(_decoded(column, text) for column in cells)
        yield frame


def _blocks(text: Text, skipped: int, header: str) -> Iterator[str]:
    with text.open() as stream:
        for _ in range(skipped):
            text.line(stream)
        size = 0
        # The first block is smaller, since layouts read it again to look at the values.
        while block := stream.read(BLOCK_CHARS if size else BLOCK_CHARS // 12):
            block = "".join((header, block.lstrip("\ufeff"), text.line(stream)))
            if '"' in block and block.count('"') % 2:  # A quoted cell may go on to another line.
                for line in islice(iter(lambda: text.line(stream), ""), TOP_ROWS):
                    block += line
                    if line.count('"') % 2:
                        break
            check_size(size := size + len(block), text.file.limit_gb, text.file.place)
            yield block


def _parsed(
    source: bytes, separator: str, schema: dict[str, Any], used: list[str], nulls: list[str]
) -> pl.DataFrame:
    """Numbers are parsed here where all of them are clean, which is several times faster."""

    def read(kinds: dict[str, Any], missing: list[str], quote: str | None) -> pl.DataFrame:
        scan = pl.scan_csv(
            source,
            separator=separator,
            quote_char=quote,
            schema=kinds,
            null_values=missing or None,
            truncate_ragged_lines=True,
            encoding="utf8-lossy",
        )
        return scan.select(used).collect()

    texts, quote = dict.fromkeys(schema, pl.String), '"' if b'"' in source else None
    # Each word for a missing value slows the parser, so those of the first rows are tried first.
    for kinds, missing in ((schema, nulls), (schema, QUICK_NULLS), (texts, [])):
        with suppress(pl.exceptions.ComputeError):
            return read(kinds, missing, quote)
    return read(texts, [], None)  # A stray quote is part of its cell.


def _beyond_ascii(cells: pl.Series) -> pl.Series:
    return cells.filter(cells.str.len_bytes() > cells.str.len_chars()).unique()


def _decoded(cells: pl.Series, text: Text) -> pl.Series:
    if not len(wide := _beyond_ascii(cells)):
        return cells
    return cells.replace(
        wide, [cell.encode("latin-1").decode(text.encoding, text.errors) for cell in wide.to_list()]
    )
