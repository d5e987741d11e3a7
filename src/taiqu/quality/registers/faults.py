"""Read one meter's register where it falls or leaps: glitch, rollover, new meter or fault."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np

from taiqu.core.arrays import DAY, DAY_US, Floats, Ints, Mask, Times
from taiqu.core.messages import Message

ROUNDING_KWH = 0.011  # A fall of one last digit is rounding.
SMALLEST_ROLLOVER_KWH = 10_000  # No register has fewer than four digits.
LEAP_FACTOR = 5
SMALLEST_RUNAWAY_KWH = 240  # A day, on the primary side.
SMALLEST_FALSE_START_KWH = 50


@dataclass(frozen=True)
class RunawayLimits:
    """For one meter, in kWh a day before the multiplier."""

    runaway_factor: float
    smallest_runaway_kwh: float
    ceiling_kwh: float


@dataclass
class RegisterSeries:
    """One meter's readings in order. `events` are (code, start, end, values)."""

    times: Times
    kwh: Floats
    events: list[tuple[str, np.datetime64, np.datetime64, dict[str, Any]]] = field(
        default_factory=list
    )

    def read(self, limits: RunawayLimits) -> tuple[Times, Floats, Ints]:
        """Times, a total that continues across rollovers, and a segment number that rises
        wherever the energy between two readings is unknown."""
        self._resolve_conflicts()
        self._drop_glitches(limits)
        steps, daily_kwh = np.diff(self.kwh), per_day(self.times, self.kwh)
        added, unknown = np.zeros(len(self.kwh)), np.zeros(len(self.kwh), bool)
        for i in np.flatnonzero(steps < -ROUNDING_KWH).tolist():
            code, added[i + 1] = self._classify_fall(i, daily_kwh)
            unknown[i + 1] = not added[i + 1]
            self._note(code, i)
        fast_kwh = max(limits.runaway_factor * _median_rise(daily_kwh), limits.smallest_runaway_kwh)
        for i in np.flatnonzero(daily_kwh > fast_kwh).tolist():
            unknown[i + 1] = daily_kwh[i] > limits.ceiling_kwh
            outcome = Message("problem.left_out" if unknown[i + 1] else "problem.as_read")
            self._note("register_runaway", i, outcome=outcome)
        return self.times, self.kwh + added.cumsum(), unknown.cumsum()

    def _note(self, code: str, i: int, **values: Any) -> None:
        values |= {"before": self.kwh[i].item(), "after": self.kwh[i + 1].item()}
        self.events.append((code, self.times[i], self.times[i + 1], values))

    def _drop(self, code: str, dropped: Mask) -> None:
        for time, kwh in zip(self.times[dropped], self.kwh[dropped].tolist(), strict=True):
            self.events.append((code, time, time, {"value": kwh}))
        self.times, self.kwh = self.times[~dropped], self.kwh[~dropped]

    def _resolve_conflicts(self) -> None:
        """Of different readings at one instant keep the one in line with its neighbours, or the
        old meter's last and the new meter's first."""
        order = np.lexsort((-self.kwh, self.times))
        kwh, times = self.kwh[order], self.times[order]
        fresh = np.r_[True, (kwh[1:] != kwh[:-1]) | (times[1:] != times[:-1])]
        self.kwh, self.times = kwh, times = kwh[fresh], times[fresh]
        _, firsts, counts = np.unique(times, return_index=True, return_counts=True)
        dropped = np.zeros(len(kwh), bool)
        for first, end in zip(firsts[counts > 1], (firsts + counts)[counts > 1], strict=True):
            before = kwh[first - 1] if first else 0
            after, tied = kwh[end] if end < len(kwh) else np.inf, kwh[first:end]
            if len(tied) == 2 and tied[1] <= after < before <= tied[0]:
                continue
            in_line = (before <= tied) & (tied <= after)
            dropped[first:end] = ~in_line | (in_line.sum() > 1)
        self._drop("conflicting_registers", dropped)

    def _drop_glitches(self, limits: RunawayLimits) -> None:
        """Readings out of line, after which the register goes on from where it was."""
        kwh, daily_kwh = self.kwh, per_day(self.times, self.kwh)
        if not len(daily_kwh):
            return
        usual_kwh, dropped = _median_rise(daily_kwh), np.zeros(len(kwh), bool)
        leaps = daily_kwh > LEAP_FACTOR * usual_kwh
        for i in np.flatnonzero(np.diff(kwh) < -ROUNDING_KWH).tolist():
            if dropped[i] or dropped[i + 1] or self.times[i] == self.times[i + 1]:
                continue
            # Either the readings after the fall are too low, or those before it too high.
            spells = []
            if (back := i + 1 + int(np.argmax(kwh[i + 1 :] >= kwh[i]))) > i + 1:
                if back == i + 2 or leaps[back - 1] or kwh[back - 1] == 0:
                    spells.append(slice(i + 1, back))
            elif not kwh[i + 1 :].any():
                spells.append(slice(i + 1, len(kwh)))
            rise = i + 1 - int(np.argmax(kwh[i::-1] <= kwh[i + 1]))
            lone = rise == i and (kwh[i + 2 : i + 3] >= kwh[i + 1]).all()
            if rise <= i and kwh[rise - 1] > 0 and (lone or leaps[rise - 1]):
                spells.insert(0 if leaps[rise - 1] else len(spells), slice(rise, i + 1))
            if spells:
                dropped[min(spells, key=lambda spell: spell.stop - spell.start)] = True
        if first := int(np.argmax(kwh > 0)):  # Leading zeros are false if a leap follows them.
            least_kwh = max(limits.runaway_factor * usual_kwh, SMALLEST_FALSE_START_KWH)
            dropped[:first] |= daily_kwh[first - 1] > least_kwh
        self._drop("register_glitch", dropped)

    def _classify_fall(self, i: int, daily_kwh: Floats) -> tuple[str, float]:
        """What a lasting fall is, and the kWh that make the total run on, if that is known."""
        before, after = self.kwh[i], self.kwh[i + 1]
        days = (self.times[i + 1] - self.times[i]) / DAY
        if not days:
            return "meter_change", before - after
        rollover_kwh = 10 ** np.ceil(np.log10(before))
        nearby = daily_kwh[max(i - 7, 0) : i + 8]
        nearby = nearby[nearby >= 0]
        plausible_kwh = (
            3 * max(days, 1) * (np.quantile(nearby, 0.8) if len(nearby) else rollover_kwh / 3000)
        )
        if rollover_kwh >= SMALLEST_ROLLOVER_KWH and rollover_kwh - before + after <= plausible_kwh:
            return "register_rollover", rollover_kwh
        restarted = after < min(before / 2, max(plausible_kwh, before / 10))
        return "meter_change" if restarted else "register_backward", 0


def per_day(times: Times, kwh: Floats) -> Floats:
    """Each step in kWh a day. A step of under a day counts as a whole day's."""
    return np.diff(kwh) / np.maximum(np.diff(times.view(np.int64)) / DAY_US, 1)


def _median_rise(daily_kwh: Floats) -> float:
    rising = np.sort(daily_kwh[daily_kwh > 0])
    return float(rising[(len(rising) - 1) // 2]) if len(rising) else 0.0
