"""What the diagnosis assumes before it sees an area's data.

They are judgements, which no field data has checked. docs/diagnosis.md has the main ones.
"""

from dataclasses import dataclass
from functools import cache

import numpy as np

from taiqu.core.arrays import Floats, Ints


@dataclass(frozen=True)
class Incidence:
    """The share of areas with a fault of one cause, in a window of about two months."""

    older: float  # There from the first day.
    starts: float  # Starts within the window.
    intermittent: float  # Comes and goes.

    def start(self, first: Ints, count: int) -> Floats:
        """The odds of a start on these days, in a window of `count` days."""
        return np.where(first == 0, self.older, self.starts / count)

    def log_odds(self, first: Ints, end: Ints, count: int) -> Floats:
        """Of a fault from day `first` up to day `end`."""
        return np.log(self.start(first, count) * end_probability(first, end, count))


INCIDENCE = {
    "meter_under": Incidence(0.01, 0.02, 0.005),
    "meter_over": Incidence(0.001, 0.003, 0.0005),
    "wrong_area": Incidence(0.02, 0.003, 0.0001),
    # Without a start, these two cannot be told from line loss: see `LEVEL_CAUSES`.
    "head_ratio": Incidence(1e-4, 0.01, 0.001),
    "unmetered_load": Incidence(0.01, 0.03, 0.02),
}
ENDS = 0.25  # That a fault which starts on the first day ends within the window.
CHANGE_FACTOR = 10  # How much likelier an unseen load is to change than a new one to appear.
STOPPED_ODDS = 0.03  # Of a stopped meter against an empty home, when a meter goes to zero.
REVERSED_ODDS = 0.3  # Of reversed wiring, when a meter's import gives way to export.
OLDER_REVERSED_ODDS = 0.02  # The same for a meter that has only ever exported.
LIVE_CURVE_FACTOR = 200  # On those odds, if the meter's curve still shows use.
MENDING_DAYS = 14  # A meter's fault is seldom mended sooner.
# The share of unmetered loads that closely follow one customer, as a second workshop would; and
# their own variation over that which they share with it. All solar roofs follow one another.
LOOKALIKE, SOLAR_LOOKALIKE = (0.02, 0.5), (1.0, 0.1)
# A fault follows its meter only to within this share, since line loss grows with hidden load.
METER_VARIATION, HEAD_VARIATION, METER_VARIATION_LOG_SD = 0.015, 0.005, 1.2

# A fault adds a coefficient times the meter's readings to the loss. A meter that shows the
# share s of the truth has the coefficient 1 / s - 1.
COEFFICIENT_RANGE = {
    "meter_under": (0.03, 50.0),
    "meter_over": (-0.9, -0.03),
    "wrong_area": (-1.25, -0.95),
    "meter_reversed": (-2.6, -1.9),
    "meter_stopped": (0.1, 4.0),  # Times its usual use.
    "head_ratio": (-0.99, 4.0),  # Times the sales.
    "far_end": (0.01, 1.5),
}
LEAST_OLDER_ERROR = 0.3  # In logarithms. Smaller ones are left to `meter_errors`.
LEAST_HEAD_ERROR = 0.08  # A lost phase or a wrong ratio is larger.
# A sound customer's own line loss is about the area's rate, times 1 plus this times the share of
# the area's load that it has on its largest day.
FAR_END_PER_SHARE, FAR_END_LOG_SD = 12, 0.6

# An unmetered load, as a share of supply: the median, and the deviation of its logarithm.
UNMETERED_SHARE, UNMETERED_LOG_SD = 0.04, 1.2
# By kind: its probability, its sign, and the median and log deviation of its coefficient of
# variation from day to day.
UNMETERED_KINDS = (
    ("unmetered_load", 0.6, 1, 0.15, 0.8),
    ("unexplained", 0.15, 1, 1.0, 0.4),
    ("unregistered_generation", 0.15, -1, 0.45, 0.4),
    ("unexplained", 0.1, -1, 0.15, 1.5),
)
UNMETERED_VARIATION = 0.2
MIDDAY_FACTOR = 30.0  # For generation, if curves show the loss falling at midday; else against it.

MOST_TECHNICAL_RATE = 0.35
# For a loss that is out of limits on all days, by cause: the power of the load by which the loss
# grows, its standard deviation, and the ranges of the loss rate.
LEVEL_CAUSES = {
    "technical": (1.8, 0.35, [(0.0, MOST_TECHNICAL_RATE)]),
    "head_ratio": (1.0, 0.1, [(-np.inf, -0.15), (0.15, 1.0)]),  # Transformers' ratios differ more.
    "unmetered_load": (0.0, 0.3, [(0.0, 1.0)]),
}
OTHER_POWER_DENSITY = 0.05
USUAL_RATE = 0.03
HEAD_TOLERANCE = 0.025  # Meters within their class can make the rate this negative.
TIMING_ODDS = 0.15  # That meters are read at different times.

# The noise of a sound area's balance. Medians of its standard deviations, as shares of supply.
WHITE_SHARE, TIMING_SHARE, DRIFT_SHARE = 0.002, 0.0007, 0.0007
NOISE_LOG_SD = 2.5  # Of the logarithm of each variance.
POSITION_SD, POSITION_LOG_SD = 0.7, 1.5  # Of customers' own line loss, over the area's rate.
DAY_FREEDOM = 5  # Student's degrees of freedom for a day's noise.
TECHNICAL_RATES = (0.015, 0.12)

# A sound customer's use: the deviation of its mean between two stretches of days, and the
# probability that it changes by any amount on a given day.
USE_SHIFT_SD, USE_CHANGE_PER_DAY = 0.04, 0.004

# That a fault starts with an event of this kind at the meter.
EVENT_FAULTS = {
    "cover_open": 0.05,
    "voltage_loss": 0.2,
    "current_loss": 0.05,
    "reverse_flow": 0.05,
    "magnetic_field": 0.1,
    "neutral_current": 0.2,
}
STOP_EVENT_FACTOR = 100  # That probability times this multiplies the odds of a stop or a reversal.
FOREIGN_VOLTAGE = 0.5  # That a meter whose voltage does not follow the area's is fed elsewhere.
ENDS_AS_REPORTED = 0.8  # That a fault ends with its event or its repair.
# Where a wrongly listed meter's true area is.
SAME_OFFICE, NOT_IN_FLEET = 0.7, 0.2
MODEL_ERROR = 0.005  # That the cause is none that the model knows.


def log_coefficient(cause: str, coefficient: Floats) -> Floats:
    """The log density of a meter fault's coefficient, within its range."""
    low, high = COEFFICIENT_RANGE[cause]
    if cause == "meter_under":  # Any shown share is as likely as another.
        return -2 * np.log1p(coefficient)
    if cause == "meter_over":
        return -np.log((1 + coefficient) * np.log((1 + high) / (1 + low)))
    if cause == "head_ratio":
        small = np.abs(coefficient) < LEAST_HEAD_ERROR
        return np.where(small, -10, log_student(coefficient, 0.5))
    return np.full(np.shape(coefficient), -np.log(high - low))


def log_unmetered(kwh: Floats, supply_kwh: float) -> Floats:
    """The log density of an unmetered load's mean. Generation is below 0, and rarer."""
    size_kwh = np.abs(kwh) + 1e-6 * supply_kwh
    density = log_student(np.log(size_kwh / (UNMETERED_SHARE * supply_kwh)), UNMETERED_LOG_SD, 10)
    return density + np.log(np.where(kwh > 0, 0.75, 0.25) / size_kwh)


def log_far_end(coefficient: Floats, rate: Floats, peak_share: Floats) -> Floats:
    """The log density of a sound customer's own line loss, for either of its two shapes."""
    score = np.log(coefficient / (rate * (1 + FAR_END_PER_SHARE * peak_share))) / FAR_END_LOG_SD
    return -(score**2) / 2 - np.log(2 * np.sqrt(2 * np.pi) * FAR_END_LOG_SD * coefficient)


def end_probability(first: Ints, end: Ints, count: int) -> Floats:
    """A fault is as likely to end on one day as on another."""
    return np.where(end == count, 1 - ENDS * (count - first) / count, ENDS / count)


def mended_factor(days: Ints) -> Floats:
    """On the odds of a meter's fault that ended after so many days."""
    return np.minimum(days / MENDING_DAYS, 1) ** 2


@cache
def unmetered_intervals(count: int, earliest: int) -> tuple[Ints, Ints, Floats]:
    """Each interval of two days or more: its first day, its end, and an unmetered load's odds."""
    first, end = (days + earliest for days in np.triu_indices(count + 1 - earliest, 2))
    return first, end, INCIDENCE["unmetered_load"].log_odds(first, end, count)


def log_technical_rate(rate: Floats | float) -> Floats:
    """The log density of a sound area's loss rate, up to a constant.

    It is a few per cent, and below 0 only as far as the head meter's own error takes it.
    """
    return -2 * np.log1p(((rate - USUAL_RATE) / 0.06) ** 2) - 3 * np.clip(-rate / 0.015, 0, 1)


def log_student(value: Floats | float, scale: Floats | float, freedom: float = 4) -> Floats:
    """Student's log density. Its constant is within 7% of 0.38 for any freedom from 3."""
    return np.log(0.38 / scale) - (freedom + 1) / 2 * np.log1p((value / scale) ** 2 / freedom)
