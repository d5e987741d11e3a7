"""The differential RBF paper's steps around a network, which `rbf`, `bp` and `lstm` share.

Fill gaps, remove noise, scale to [-1, 1], map the window before the origin to the window after
it, and scale back. Outputs that are first differences are summed from the last known value.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from taiqu.core.arrays import Floats
from taiqu.core.fill import linear
from taiqu.jobs.forecast.history import ERROR_DAYS, ForecastMethod, LoadForecast, LoadHistory
from taiqu.jobs.forecast.last_week import LastWeek, banded
from taiqu.jobs.forecast.past import FadingMeans, filled

MOST_WINDOWS = 180
FEWEST_WINDOWS = 5
HELD_OUT_SHARE = 0.25
SPIKE_FACTOR = 6  # From the running median, in mean steps from one reading to the next.


@dataclass(frozen=True, eq=False)
class Windows:
    """One a day, cut at the origin's time of day, the oldest first."""

    inputs: Floats  # [window + 1, point]; the last is the one that ends at the origin.
    day_types: Floats  # [window + 1, flag], of the first day forecast.
    outputs: Floats  # [window, point]
    training: int  # The windows after so many are the validation days.
    decode: Callable[[Floats], Floats]  # Errors of the outputs, as errors of the scaled load.
    per_day: int


class WindowForecast(ForecastMethod):
    """A method that trains one network for each area."""

    differenced_outputs = False

    @property
    def differenced_inputs(self) -> bool:
        return False

    def network(self, windows: Windows) -> Floats:
        """The outputs for the validation days, unseen in training, and then for the origin."""
        raise NotImplementedError

    def predict(self, history: LoadHistory) -> LoadForecast:
        known, per_day = history.known, history.per_day
        length = history.future.stop - history.future.start
        before = min(length, 7 * per_day)
        cuts = np.arange(known.stop, known.start + before, -per_day)[::-1]
        cuts = np.r_[cuts[cuts + length <= known.stop][-MOST_WINDOWS:], known.stop]
        if len(cuts) <= FEWEST_WINDOWS:
            return replace(LastWeek(self.settings).predict(history), fallback="last-week")

        first = cuts[0] - before - 1
        kw = _cleaned(history)[first : known.stop]
        middle, half = (kw.max() + kw.min()) / 2, (kw.max() - kw.min()) / 2
        scaled, at = (kw - middle) / (half or 1), cuts[:, None] - first
        differences = np.diff(scaled, prepend=np.nan)
        held_out = min(max(round(HELD_OUT_SHARE * len(cuts)), 2), ERROR_DAYS)
        days = (cuts + length - history.ahead_days * per_day) // per_day
        days[-1] = history.wanted_days.start
        weekdays = history.days.weekday[days, None] == np.arange(7)
        windows = Windows(
            (differences if self.differenced_inputs else scaled)[at + np.arange(-before, 0)],
            np.c_[history.days.working[days], weekdays / 2],
            (differences if self.differenced_outputs else scaled)[at[:-1] + np.arange(length)],
            len(cuts) - 1 - held_out,
            lambda values: values.cumsum(axis=-1) if self.differenced_outputs else values,
            per_day,
        )
        outputs = windows.decode(self.network(windows))
        if self.differenced_outputs:
            outputs += scaled[at[windows.training :] - 1]
        outputs = middle + half * outputs

        truth = history.kw.ravel()[cuts[windows.training : -1, None] + np.arange(length)]
        errors = np.full((history.ahead_days, ERROR_DAYS, per_day), np.nan)
        errors[:, -held_out:] = history.wanted(truth - outputs[:-1]).swapaxes(0, 1)
        return banded(history, history.wanted(outputs[-1]), errors)


def _cleaned(history: LoadHistory) -> Floats:
    """Up to the last reading: gaps follow the recent profile, and spikes give way to the median."""
    profile = linear(FadingMeans(history.kw).mean(7).astype(float).reshape(1, -1))[0]
    departure = linear(history.kw.reshape(1, -1) - profile)[0]
    kw = filled(history.kw.ravel(), profile + departure)[: history.known.stop]
    median = np.median(sliding_window_view(np.pad(kw, 2, "reflect"), 5), axis=1)
    step_kw = np.abs(np.diff(kw[history.known])).mean()
    return np.where(np.abs(kw - median) > SPIKE_FACTOR * step_kw, median, kw)
