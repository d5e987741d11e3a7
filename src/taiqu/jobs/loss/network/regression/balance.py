"""What the regression takes, and what it gives."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from taiqu.core.arrays import Floats, Ints, Mask
from taiqu.jobs.loss.network.regression.gains import Gains


@dataclass(frozen=True, eq=False)
class Terms:
    """Regressors [term, time], and the normal prior on each one's coefficient."""

    values: Floats
    mean: float
    sd: Floats | float
    adapts: bool = False  # Whether the spread of its coefficients may rescale `sd`.
    relative: bool = False  # Whether `sd` follows the size of the fitted line loss.


@dataclass(frozen=True, eq=False)
class Balance:
    """Series [time] or [customer, time], in kW. A time is an interval or a day."""

    loss: Floats  # NaN where the head was not read; nothing else has gaps.
    readings: Floats
    line: Sequence[Terms]  # The first is the line loss as a whole.
    allowance: Floats  # [customer]: the standard deviation of line loss that can pass for gain.
    resolution: Floats  # [customer]: the least step of its readings.
    gap_variance: Floats  # Of the estimates among the readings.
    effect: Ints  # The hour of the day, or the day of the week: each gets a level of its own.
    season: Ints  # The same for times at which routines are alike, such as working days' noons.
    cycle: Ints  # The day or the week, through which a routine keeps its level.


@dataclass(frozen=True, eq=False)
class BalanceFit:
    gains: Gains  # [customer]: relative to the sound meters, each since its last change.
    since: Ints  # [customer]: the time of that change, or 0.
    steady: Mask  # [customer]: no sign of a later change.
    noisy: bool  # Whether noise in the readings biases most gains too much.
    line_kw: Floats  # [time], as a sound head meter would show it.
    excess_kw: Floats  # [time]: the loss that is due to neither the lines nor meters' errors.
    excess_sd_kw: float  # Of its mean, as far as the meters' errors leave it unknown.


def resolution(readings: Floats) -> Floats:
    """Each row's least step, as far as a low quantile of its changes shows it.

    >>> resolution(np.array([[0.0, 0.5, 0.5, 2.0, 1.5], [1.0, 1.0, 1.0, 1.0, 1.0]]))
    array([0.5, 0. ])
    """
    steps = np.abs(np.diff(readings))
    steps = np.sort(np.where(steps > 1e-4, steps, np.inf), axis=1)
    low = steps[np.arange(len(steps)), np.isfinite(steps).sum(axis=1) // 20]
    return np.where(np.isfinite(low), low, 0)
