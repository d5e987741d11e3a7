"""Where a head meter's curve is not the area's load."""

import numpy as np

from taiqu.core.area import Area, Curves
from taiqu.core.arrays import Floats, Mask
from taiqu.quality.daily import curve_kwh, register_kwh, rough_loss_kwh
from taiqu.quality.detectors import STANDBY, stuck

STUCK_HOURS = 6
SOME_KWH = 10  # A smaller difference in a day may be rounding behind a large multiplier.
FAR_SHARE = 0.5


def false_values(area: Area, heads: Curves) -> Mask:
    """[row, time]: values that are stuck, and days on which the curve shows nothing beside other
    signs of load, or is far from registers that the customers bear out."""
    grid, listed = heads.grid, area.meters.listed[heads.rows]
    held = stuck(heads.values, STUCK_HOURS / grid.step_hours, STANDBY["kw"])
    # A load that is mostly constant is taken at its word.
    held &= 2 * held.sum(axis=1, keepdims=True) < (~np.isnan(heads.values)).sum(
        axis=1, keepdims=True
    )
    curve, registers = curve_kwh(area, [heads])[heads.rows], register_kwh(area)
    register = registers[heads.rows]
    no_power = grid.daily_sum(np.abs(np.nan_to_num(heads.values))) * grid.step_hours < 1
    doubtful = _far(curve, register) | (no_power & np.isnan(register) & ~np.isnan(curve))
    if not doubtful.any():
        return held
    kwh = np.where(np.isnan(registers), curve_kwh(area), registers)
    is_head = area.meters.role == "head"
    head_kwh = np.where(area.meters.listed, kwh, 0)[is_head].sum(axis=0)
    sales_kwh = head_kwh - rough_loss_kwh(area, kwh)
    borne_out = (sales_kwh != 0) & ~_far(head_kwh, sales_kwh) & ~np.isnan(register)
    dead = no_power & (np.abs(np.where(np.isnan(register), sales_kwh, register)) > SOME_KWH)
    return held | grid.by_interval(doubtful & listed & (borne_out | dead))


def _far(kwh: Floats, other_kwh: Floats) -> Mask:
    larger_kwh = np.maximum(np.abs(kwh), np.abs(other_kwh))
    return np.abs(kwh - other_kwh) > np.maximum(FAR_SHARE * larger_kwh, SOME_KWH)
