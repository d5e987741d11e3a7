"""A gap's Gaussian conditional on its own series' readings, under an autoregression."""

from dataclasses import dataclass

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from scipy.linalg import solveh_banded

from taiqu.core.arrays import Floats, Ints

ORDER = 8
MOST_CORRELATION = 0.995
SHRINK_ERRORS = 3  # Partial correlations within so many standard errors of 0 are shrunk.
UNPAIRED_VARIANCE = 24  # 6 for a second difference of the variogram, times 4 for each lag's error.


def windows(table: Floats, series: Ints, time: Ints, reach: int) -> Floats:
    """[cell, 2 × reach + 1]: the values around each cell, and 0 beyond the ends."""
    padded = np.zeros((len(table), table.shape[1] + 2 * reach), table.dtype)
    padded[:, reach:-reach] = table
    return sliding_window_view(padded.ravel(), 2 * reach + 1)[series * padded.shape[1] + time]


@dataclass(frozen=True, eq=False)
class GapCells:
    """Flat places in [series, time], for each cell without a reading."""

    cell: Ints
    series: Ints
    before: Ints  # Of the last reading before it; its own if there is none.
    after: Ints

    @staticmethod
    def of(known: Floats) -> "GapCells":
        cell, length = np.flatnonzero(known == 0), known.shape[1]
        series = cell // length
        starts = np.flatnonzero(np.diff(cell + series, prepend=-2) != 1)
        sizes = np.diff(starts, append=len(cell))
        first, end = cell[starts], cell[starts] + sizes
        before = np.where((first % length == 0).repeat(sizes), cell, (first - 1).repeat(sizes))
        return GapCells(
            cell,
            series,
            before,
            np.where((end % length == 0).repeat(sizes), cell, end.repeat(sizes)),
        )


def bridged(values: Floats, known: Floats, gaps: GapCells) -> Floats:
    """`values`, which is 0 in gaps, filled in place by a first-order autoregression."""
    correlation = autocorrelation(values, known, 1)[:, 1].clip(0.01, MOST_CORRELATION)
    fade = np.log(correlation).astype(values.dtype)[gaps.series]
    early, late = (
        np.exp(fade * np.abs(end - gaps.cell).astype(values.dtype)) * (end != gaps.cell)
        for end in (gaps.before, gaps.after)
    )
    pull = early * (1 - late**2) * values.take(gaps.before)
    pull += late * (1 - early**2) * values.take(gaps.after)
    values.put(gaps.cell, pull / (1 - (early * late) ** 2))
    return values


def autocorrelation(values: Floats, known: Floats, lags: int = ORDER) -> Floats:
    """[series, lag] from the variogram, which gaps disturb least. `values` is 0 in gaps."""
    squares = values * values
    variance = np.vecdot(values, values) / np.vecdot(known, known) + 1e-12
    correlation = np.zeros((len(values), lags + 1))
    correlation[:, 0] = 1
    for lag in range(1, min(lags + 1, values.shape[1])):
        early, late = np.s_[:, :-lag], np.s_[:, lag:]
        pairs = np.vecdot(known[early], known[late])
        sizes = np.vecdot(squares[early], known[late]) + np.vecdot(known[early], squares[late])
        apart = sizes / 2 - np.vecdot(values[early], values[late])
        correlation[:, lag] = (pairs - apart / variance) / np.maximum(pairs, 1)
    return correlation


def whitening(correlation: Floats, readings: Floats, unpaired: Floats) -> tuple[Floats, Floats]:
    """Levinson's recursion: each series' filter [series, lag], and the variance that it leaves.

    `unpaired` is the share of the readings that a gap follows.
    """
    taps, innovation = np.zeros(correlation.shape), np.ones(len(correlation))
    taps[:, 0] = 1
    for lag in range(1, ORDER + 1):
        partial = -(taps[:, :lag] * correlation[:, lag:0:-1]).sum(axis=1) / innovation
        partial = (
            partial.clip(-MOST_CORRELATION, MOST_CORRELATION)
            if lag == 1
            else partial.clip(-0.7, 0.7)
        )
        # Scattered gaps leave each lag other pairs, and a smooth series magnifies the difference.
        magnified = ((1 - correlation[:, lag]) / innovation) ** 2
        variance = (1 + UNPAIRED_VARIANCE * unpaired * magnified) / readings
        partial *= partial**2 / (partial**2 + SHRINK_ERRORS**2 * variance * (lag > 1) + 1e-12)
        taps[:, : lag + 1] += partial[:, None] * taps[:, lag::-1]
        innovation *= 1 - partial**2
    return taps, innovation


@dataclass(frozen=True, eq=False)
class Autoregression:
    """All gaps of all series at once: their precision matrix is banded, so one solve is exact."""

    series: Ints
    time: Ints
    links: Ints  # [k, gap]: where in `precision` each gap's tie to the k-th next gap lies.
    precision: Floats  # [series, lag], and a last column of zeros.
    corner: Floats  # [series, step, step] from an end: what `precision` owes to steps beyond it.
    summary: Floats  # [series, 5]: a lone gap's log deviation, then some autocorrelations.

    @staticmethod
    def of(values: Floats, known: Floats) -> "Autoregression":
        """From series that are 0 where `known` is."""
        cell = np.flatnonzero(known == 0)
        series = cell // known.shape[1]
        time = cell - series * known.shape[1]
        place = series * (known.shape[1] + ORDER) + time
        ahead = np.concatenate([place, np.full(ORDER + 1, np.iinfo(place.dtype).max)])
        apart = sliding_window_view(ahead, len(place))[: ORDER + 1] - place
        links = series * (ORDER + 2) + np.minimum(apart, ORDER + 1)
        return Autoregression(series, time, links, *_fitted(values, known))

    def refitted(self, values: Floats, known: Floats) -> "Autoregression":
        """For other series with the same gaps."""
        return Autoregression(self.series, self.time, self.links, *_fitted(values, known))

    def filled(self, values: Floats) -> Floats:
        """A copy of `values`, which is 0 in gaps, with their conditional means."""
        result = values.copy()
        if len(self.series):
            both_ways = self.precision[:, np.abs(np.arange(-ORDER, ORDER + 1))].astype(values.dtype)
            around = windows(values, self.series, self.time, ORDER)
            drive = -np.einsum("ij,ij->i", both_ways.take(self.series, axis=0), around)
            band = self.precision.take(self.links[: len(drive)])
            if (length := values.shape[1]) >= ORDER:
                self._free_end(self.time, values[:, :ORDER], band, drive)
                self._free_end(length - 1 - self.time, values[:, ::-1][:, :ORDER], band, drive)
            result[self.series, self.time] = solveh_banded(
                band, drive, overwrite_ab=True, lower=True, check_finite=False
            )
        return result

    def _free_end(self, steps: Ints, edge: Floats, band: Floats, drive: Floats) -> None:
        """Corrects the equations of gaps near an end, which would take the steps beyond it as 0.

        `steps` is each gap's distance from that end, and `edge` the values from it inwards.
        """
        near = np.flatnonzero(steps < ORDER)
        series = self.series[near]
        rows = self.corner[series, steps[near]]
        drive[near] += np.vecdot(rows, edge[series])
        first, second = np.nonzero(np.triu(np.equal.outer(series, series)))
        band[near[second] - near[first], near[first]] -= rows[first, steps[near[second]]]


def _fitted(values: Floats, known: Floats) -> tuple[Floats, Floats, Floats]:
    correlation = autocorrelation(values, known)
    readings = np.vecdot(known, known)
    unpaired = 1 - np.vecdot(known[:, 1:], known[:, :-1]) / readings
    taps, innovation = whitening(correlation, readings, unpaired)
    precision = np.zeros((len(taps), ORDER + 2))
    for lag in range(ORDER + 1):
        precision[:, lag] = np.vecdot(taps[:, lag:], taps[:, : ORDER + 1 - lag])
    precision[:, 0] += 1e-7
    lone = np.log(innovation / precision[:, 0] + 1e-6) / 2
    beyond = sliding_window_view(np.pad(taps[:, 1:], ((0, 0), (0, ORDER - 1))), ORDER, axis=1)
    summary = np.column_stack([lone, 2 * correlation[:, [1, 2, 4, 8]].clip(-1, 1)])
    return precision, beyond @ beyond.mT, summary
