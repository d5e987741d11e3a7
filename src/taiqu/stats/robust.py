"""Location and scale that outliers do not move. Gaps (NaN) are passed over."""

import numpy as np

from taiqu.core.arrays import Floats

MAD_TO_DEVIATION = 1.4826  # For normal values.


def known_median(values: Floats) -> Floats:
    """Along the last axis; NaN where no value is known.

    On many short rows this is far faster than `np.nanmedian`, and it does not warn.
    """
    if not values.shape[-1]:
        return np.full(values.shape[:-1], np.nan)
    counts = (~np.isnan(values)).sum(axis=-1, keepdims=True)
    middle = np.concatenate([(counts - 1).clip(0) // 2, counts // 2], axis=-1)
    return np.take_along_axis(np.sort(values), middle, axis=-1).mean(axis=-1)


def robust_scale(values: Floats) -> Floats:
    """The standard deviation along the last axis, from the median absolute deviation."""
    return MAD_TO_DEVIATION * known_median(np.abs(values - known_median(values)[..., None]))
