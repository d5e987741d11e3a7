"""NEM12, the Australian market's interval data: a 200 record per channel, a 300 per day."""

import csv
import re
from collections import defaultdict
from collections.abc import Iterable, Iterator
from datetime import date, datetime

import numpy as np
import polars as pl

from taiqu.core.arrays import MINUTE, Floats
from taiqu.core.grid import STEPS_MINUTES
from taiqu.core.messages import InputError, Message
from taiqu.core.settings import ReadingOptions
from taiqu.readers.faults import problem
from taiqu.readers.piece import PIECE_ROWS, Piece

MARKET_TIME = "Etc/GMT-10"  # All year, in every state.
# By the suffix's first letter: consumption and feed-in, and their reactive twins.
CHANNELS = {"E": ("kw", 1), "B": ("kw", -1), "Q": ("kvar", 1), "K": ("kvar", -1)}
FACTORS = {"": 0.001, "K": 1, "M": 1000}
_OPENING = re.compile(r'\W*(?:100\W+NEM12|200"?([,;\t])[ "]*\w{10,11}\W+[A-Z]\w)', re.IGNORECASE)


def is_nem12(top: list[str]) -> bool:
    return any(_OPENING.match(line) for line in top[:5]) and any(
        re.match(r'"?300\W+\d{8}|"?100\W+NEM12', line) for line in top
    )


def read(
    lines: Iterable[str], top: list[str], place: str, options: ReadingOptions
) -> Iterator[Piece]:
    separator = max(",;\t", key="".join(top).count)
    meters, estimated = _records(csv.reader(lines, delimiter=separator), separator, place)
    held: list[pl.DataFrame] = []
    size = 0
    for number, (meter, suffixes) in enumerate(meters.items(), 1):
        for name in ("kw", "kvar"):
            own = [
                days for suffix, days in suffixes.items() if CHANNELS[suffix[0]][0] == name and days
            ]
            if own:
                held.append(_net(own, name).with_columns(meter=pl.lit(meter)))
                size += len(held[-1])
        if held and (size >= PIECE_ROWS or number == len(meters)):
            rows = pl.concat(held, how="diagonal")
            if options.timezone:
                zoned = pl.col("time").dt.replace_time_zone(MARKET_TIME)
                rows = rows.with_columns(zoned.dt.convert_time_zone(options.timezone))
            yield Piece("readings", rows, (Message("read.nem12"),))
            held, size = [], 0
    for meter, count in estimated.items():
        if count:
            yield problem("estimated_values", count, meter)


def _records(
    reader: Iterable[list[str]], separator: str, place: str
) -> tuple[dict[str, dict[str, dict[date, Floats]]], dict[str, int]]:
    """Signed mean power by meter, suffix and day, and each meter's count of estimates."""
    meters: dict[str, dict[str, dict[date, Floats]]] = defaultdict(lambda: defaultdict(dict))
    estimated: dict[str, int] = defaultdict(int)
    meter, suffix, count, factor, raw, day = "", "", 0, 0.0, np.empty(0), np.empty(0)
    number = 0
    try:
        for number, row in enumerate(reader, 1):  # noqa: B007
            cells = [cell.strip(' "').upper() for cell in row] or [""]
            first, last, flag = 0, 0, ""
            if cells[0] == "200":
                meter, suffix, (count, factor) = cells[1], cells[4], _scale(cells)
                raw = day = np.empty(0)
            elif cells[0] == "300":
                if not count or not re.fullmatch(r"[ANVEFS]\d*", flag := cells[2 + count]):
                    raise ValueError
                texts = cells[2 : 2 + count]
                texts = texts if separator == "," else [text.replace(",", ".") for text in texts]
                raw = np.array([text or "nan" for text in texts], float) * factor
                day, last = np.full(count, np.nan), count
                if factor:  # A day that comes again is a revision.
                    meters[meter][suffix][datetime.strptime(cells[1], "%Y%m%d").date()] = day
            elif cells[0] == "400":
                first, last, flag = int(cells[1]) - 1, int(cells[2]), cells[3]
            # Only A is measured. V leaves it to the 400 records, and N is no value.
            day[first:last] = raw[first:last] if flag.startswith("A") else np.nan
            estimated[meter] += (last - first) * (bool(factor) and flag[:1] in ("E", "F", "S"))
    except (ValueError, IndexError, KeyError, csv.Error) as error:
        raise InputError(Message("read.bad_nem12", file=place, row=number)) from error
    return meters, estimated


def _scale(cells: list[str]) -> tuple[int, float]:
    """From a 200 record: values per day, and the factor to signed kW, or 0 for other channels."""
    minutes = int(cells[8])
    if minutes not in STEPS_MINUTES:
        raise ValueError
    unit = re.fullmatch(r"([KM]?)(?:W|VAR)(H?)", cells[7])
    if cells[4][0] not in CHANNELS:
        return 1440 // minutes, 0
    if unit is None:
        raise ValueError
    sign = CHANNELS[cells[4][0]][1]
    return 1440 // minutes, sign * FACTORS[unit[1]] * (60 / minutes if unit[2] else 1)


def _net(suffixes: list[dict[date, Floats]], name: str) -> pl.DataFrame:
    """The suffixes summed by time, at their coarsest step. Each counts from its first day to its
    last, and a day that it lacks in between is a gap."""
    dates = sorted(set().union(*suffixes))
    count = np.gcd.reduce([len(values) for days in suffixes for values in days.values()])
    total = np.zeros((len(dates), count))
    for days in suffixes:
        first, last = min(days), max(days)
        for row, day in enumerate(dates):
            if first <= day <= last:
                total[row] += days[day].reshape(count, -1).mean(axis=1) if day in days else np.nan
    times = np.array(dates, "datetime64[us]")[:, None] + np.arange(count) * (1440 // count) * MINUTE
    total[~np.isfinite(total)] = np.nan
    return pl.DataFrame({"time": times.ravel(), name: total.ravel()}, nan_to_null=True)
