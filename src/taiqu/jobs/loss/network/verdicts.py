"""From a fitted balance to each meter's error, band and verdict."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from taiqu.core.arrays import Dates, Floats, Mask, Texts
from taiqu.core.stacking import Columns
from taiqu.core.tables import DATE, NUMBER, TEXT
from taiqu.jobs.loss.network.regression.balance import BalanceFit
from taiqu.jobs.loss.network.regression.gains import Gains

SCHEMA = {
    "meter": TEXT,
    "error": NUMBER,
    "error_p10": NUMBER,
    "error_p90": NUMBER,
    "verdict": TEXT,
    "probability": NUMBER,
    "since": DATE,
}
VERDICTS = ("out_of_tolerance", "within", "unknown")
MOST_GAP_SHARE = 0.3  # With more estimates, a meter's readings say nothing of it.
IDLE_DAYS = 7  # A meter that has shown nothing for so long may have stopped.
FOREIGN_MARGIN = 0.3  # A gain near -1 is that of a meter which the area does not feed.
MOST_MEDIAN_GAIN = 0.05  # Beyond it most meters are not sound, which the fit presumes.
WITHIN_LIKELIHOOD = 0.8
WIDEST_SD = 0.2  # With a wider likelihood the band would only repeat the prior.
DIGITS = 5


@dataclass(frozen=True, eq=False)
class MeterErrors:
    """The customers' meters that the balance can speak of."""

    meters: Texts
    gains: Gains
    since: Dates  # The first day with this error: that of the data, unless the error changed.
    changed: Mask
    steady: Mask  # No sign that it has changed again.

    @cached_property
    def quantiles(self) -> Floats:
        """[3, meter]: the errors' P10, median and P90."""
        return np.sort(self.gains.error_quantile(np.array([[0.1], [0.5], [0.9]])), axis=0)

    def columns(self, tolerance: float, confidence: float) -> Columns:
        """`out_of_tolerance` takes this confidence. For `within` the prior is not enough."""
        probability = self.gains.probability_beyond(tolerance)
        within = self.steady & (self.gains.likelihood_within(tolerance) >= WITHIN_LIKELIHOOD)
        verdict = np.select([probability >= confidence, within], VERDICTS[:2], VERDICTS[2])
        low, error, high = self.quantiles
        figures = (values.round(DIGITS) for values in (error, low, high))
        values = (self.meters, *figures, verdict, probability.round(3), self.since)
        return dict(zip(SCHEMA, values, strict=True))


def meter_errors(meters: Texts, fit: BalanceFit, dates: Dates, usable: Mask) -> MeterErrors:
    """`dates` is [time], as fitted; `usable` marks the customers that were read and in use."""
    gain, _ = fit.gains.moments()
    fed = np.abs(1 + gain) > FOREIGN_MARGIN
    rows = usable & fed & (fit.gains.sd < WIDEST_SD * np.maximum(gain, 1))
    if len(gain) > 2 and np.median(np.abs(gain)) > MOST_MEDIAN_GAIN:
        rows[:] = False
    since = fit.since[rows]
    return MeterErrors(meters[rows], fit.gains[rows], dates[since], since > 0, fit.steady[rows])
