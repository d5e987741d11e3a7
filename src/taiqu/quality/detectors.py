"""Arrays in, masks out. A detector changes nothing. Arrays are [row, time], with NaN for a gap."""

import numpy as np

from taiqu.core.area import Curves
from taiqu.core.arrays import Floats, Ints, Mask, ranges, ratio, row_counts, runs
from taiqu.core.settings.check import CheckSettings

NOTHING_KW = 0.011  # Ten watts are noise, or standby.
NOTHING_SHARE = 0.001  # The same for a large meter, of its usual peak.
STANDBY = {"kw": 0.25, "kvar": 0.25, "amps": 1.0, "volts": 0.0}  # Such loads are truly steady.
STUCK_CHANCE = 1e-7
FEWEST_LEVELS = 8  # Different values in a day, for a repeat of it to be no accident.


def lasting(state: Mask, unknown: Mask, length: float) -> Mask:
    """Spells of `state` that last `length` cells or more. Unknown cells do not end a spell, but
    it must be seen on half that length."""
    flagged = np.zeros(state.shape, bool)
    if not len(rows := np.flatnonzero(2 * row_counts(state) >= max(length, 1))):
        return flagged
    line, starts, ends = runs(state[rows] | unknown[rows])
    long = ends - starts >= length
    for row, start, end in zip(rows[line[long]], starts[long], ends[long], strict=True):
        seen = start + np.flatnonzero(state[row, start:end])
        if len(seen) and seen[-1] - seen[0] + 1 >= length and 2 * len(seen) >= length:
            flagged[row, seen[0] : seen[-1] + 1] = True
    return flagged


def usual_peak(values: Floats, per_day: int) -> Floats:
    """[row]: the ninth decile of the daily peaks in size, on days of any use. 0 without any."""
    block = max(min(per_day, values.shape[1] // 8), 1)  # A short history has its days cut up.
    starts = np.arange(0, values.shape[1], block)
    peaks = np.fmax.reduceat(np.abs(values), starts, axis=1)
    peaks = -np.sort(-np.where(peaks > NOTHING_KW, peaks, 0), axis=1)
    rank = np.ceil(0.1 * (np.count_nonzero(peaks, axis=1) - 1)).astype(int)
    return peaks[np.arange(len(peaks)), rank]


def spikes(kw: Floats, peak_kw: Floats, settings: CheckSettings) -> Mask:
    limit_kw = np.maximum(settings.spike_factor * peak_kw, peak_kw + settings.spike_floor_kw)
    return (kw > limit_kw[:, None]) | (kw < -limit_kw[:, None])


def dead(kw: Floats, peak_kw: Floats, length: float) -> Mask:
    """No power for `length` intervals or more. Noise about zero is no power."""
    least_kw = np.maximum(NOTHING_SHARE * peak_kw, NOTHING_KW)[:, None]
    return lasting((kw <= least_kw) & (kw >= -least_kw), np.isnan(kw), length)


def stuck(values: Floats, length: float, floor: float) -> Mask:
    """One value above `floor`, held for `length` intervals, and for longer than is likely given
    how often the meter repeats a value at other times."""
    flagged, length = np.zeros(values.shape, bool), max(length, 4)
    same = values[:, 1:] == values[:, :-1]
    repeated = same[:, 2:] & same[:, 1:-1] & same[:, :-2]
    rows = np.flatnonzero(row_counts(repeated) >= length / 4)
    repeated = repeated[rows] & (np.abs(values[rows, 3:]) > floor)
    for row in rows[row_counts(repeated) >= length / 4]:
        cells = np.flatnonzero(~np.isnan(values[row]))
        known = values[row, cells]
        high = np.abs(known[1:]) > floor
        repeats = (known[1:] == known[:-1]) & high
        _, starts, ends = runs(repeats[None])
        sizes = ends - starts
        repeat_rate = (repeats.sum() - sizes + 0.1) / (high.sum() - sizes + 1)
        long = (sizes + 1 >= length) & (repeat_rate**sizes < STUCK_CHANCE)
        flagged[row, cells[ranges(starts[long], sizes[long] + 1)]] = True
    return flagged


def copied_days(curves: Curves) -> Mask:
    """[row, day]: days that repeat an earlier day of the meter, value for value.

    Collection systems fill lost days so. A day with few different values can repeat by chance, as
    street lighting does, and a meter whose days mostly repeat is taken to be as regular as that.
    """
    days, hashes = curves.grid.to_days(curves.values), curves.day_hashes
    order = np.argsort(hashes, axis=1, kind="stable")
    rows, places = np.nonzero(np.diff(np.take_along_axis(hashes, order, axis=1)) == 0)
    copied, later = np.zeros(hashes.shape, bool), order[rows, places + 1]
    if not len(rows):
        return copied
    varied = np.count_nonzero(np.diff(np.sort(days[rows, later])) > 0, axis=1) >= FEWEST_LEVELS
    copied[rows[varied], later[varied]] = True
    rows = np.flatnonzero(copied.any(axis=1))
    read = np.count_nonzero(~np.isnan(days[rows]).all(axis=2), axis=1)
    copied[rows[2 * copied[rows].sum(axis=1) >= read]] = False
    return copied


def lost_phase(values: Floats, highest: Floats, share: float, floor: float, length: float) -> Mask:
    """A phase under `share` of the meter's highest phase, while that one is above `floor`."""
    judged = (highest > floor) & ~np.isnan(values)
    return lasting(judged & (values < share * highest), ~judged, length)


def disagree(curve_kwh: Floats, register_kwh: Floats, settings: CheckSettings) -> Mask:
    """[row, day]: curves and registers that differ the same way for days, or grossly on one.

    Curves are often instant values, so that a single day proves little.
    """
    excess_kwh, larger_kwh = curve_kwh - register_kwh, np.maximum(abs(curve_kwh), abs(register_kwh))
    share, unknown = ratio(excess_kwh, larger_kwh, 0), np.isnan(excess_kwh)
    flagged = (np.abs(share) > 0.75) & (np.abs(excess_kwh) > 10)
    for sign in (1, -1):
        off = (sign * share > settings.mismatch_share) & (sign * excess_kwh > 1)
        always = (off | unknown).all(axis=1) & (off.sum(axis=1) > 1)
        flagged |= off & (lasting(off, unknown, settings.mismatch_days) | always[:, None])
    return flagged


def lags(values: Floats, reference: Floats, most: int) -> Ints:
    """[row]: by how many intervals each row's changes come after the reference's.

    0 unless they clearly agree at that lag, and clearly do not without it.
    """
    changes, guide = np.diff(values, axis=1), np.diff(reference)
    known, usable = ~np.isnan(changes), ~np.isnan(guide)
    changes, guide = np.where(known, changes, 0), np.where(usable, guide, 0)
    if not len(guide):
        return np.zeros(len(values), int)
    shifted = np.lib.stride_tricks.sliding_window_view(np.pad(guide, most), len(guide))[::-1]
    scale = np.sqrt(np.einsum("rt,rt->r", changes, changes) * (guide @ guide))
    agreement = ratio(changes @ np.ascontiguousarray(shifted).T, scale[:, None], 0)
    best = agreement.max(axis=1)
    chance = 6 / np.sqrt(np.count_nonzero(known & usable, axis=1).clip(1))
    clear = (best > np.maximum(0.4, chance)) & (agreement[:, most] < 0.6 * best)
    return np.where(clear, agreement.argmax(axis=1) - most, 0)
