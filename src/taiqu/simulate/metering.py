"""What the meters and the collection system make of the truth."""

from dataclasses import dataclass

import numpy as np

from taiqu.core.arrays import Floats, Mask, ranges
from taiqu.simulate.scenario import Scenario
from taiqu.simulate.site import site_of
from taiqu.simulate.truth import HEAD, Planted, Truth, fault_start, truth_of

CAPACITIES_KVA = np.outer([1, 10, 100], [10, 12.5, 16, 20, 25, 31.5, 40, 50, 63, 80]).ravel()
CT_RATIOS = np.array([10, 15, 20, 30, 40, 60, 80, 100, 120, 160, 200, 300, 400, 600])
PEAK_LOADING = {10: 1.2, 15: 0.95}  # Usual peak over capacity, for two areas in sixteen.
DIRECT_KW = 25  # A customer who draws more has current transformers.
DIAL_KWH = 1_000_000
SENTINEL = -9999.0
GAINS = {
    "meter_under": 0.35,
    "meter_over": 1.8,
    "meter_stopped": 0,
    "meter_reversed": -1,
    "head_ratio": 2 / 3,
}


@dataclass(frozen=True, eq=False)
class Metered:
    """Rows as in `Truth`. Curves are on the primary side, registers before the multiplier."""

    truth: Truth
    capacity_kva: float
    multiplier: Floats
    kw: Floats  # [meter, time]
    volts: Floats | None  # [customer, time]
    head: dict[str, Floats]
    unread: Mask  # [meter, time]
    daily_kwh: Floats  # [direction, meter, day], as the meters counted it; primary.
    registers: Floats  # [direction, meter, midnight]; NaN where unread.
    planted: list[Planted]

    @property
    def misplaced(self) -> Mask:
        """The meter that the archive lists in the next area."""
        rows = [each.row for each in self.planted if each.code == "wrong_area"]
        return np.isin(np.arange(len(self.kw)), np.array(rows))


def metered_area(scenario: Scenario, number: int) -> Metered:
    truth, grid = truth_of(scenario, site_of(scenario, number)), scenario.grid
    random, count = scenario.random("meters", number), len(truth.kw)
    peak_kw = np.abs(truth.kw).max(axis=1)
    capacity_kva = _capacity_kva(scenario, truth, random.uniform(0.45, 0.9))
    multiplier = np.where(peak_kw > DIRECT_KW, 20.0, 1.0)
    multiplier[HEAD] = CT_RATIOS[np.searchsorted(CT_RATIOS[:-1], 0.3 * capacity_kva)]
    kw = truth.kw * (1 + random.normal(0, 0.002, (count, 1)))  # Within their accuracy class.
    head = dict(truth.head)
    unread = _gaps(scenario.random("gaps", number), kw.shape, scenario.gap_share, grid.per_day)
    unread[1::2, truth.outage] = True  # Some meters log nothing without power.
    skipped = random.random((count, scenario.days + 1)) < scenario.gap_share / 5
    skipped[HEAD] = False
    planted = truth.planted + _plant_fault(scenario, truth, kw, head, unread, skipped)

    daily_kwh = np.array([grid.daily_sum(kw.clip(0)), -grid.daily_sum(kw.clip(max=0))])
    daily_kwh *= grid.step_hours
    opening = daily_kwh.mean(axis=2, keepdims=True) * random.uniform(200, 2500, (count, 1))
    registers = np.concatenate([opening, daily_kwh], axis=2).cumsum(axis=2) / multiplier[:, None]
    kw += random.normal(0, 0.002, len(grid)) * kw * (np.arange(count) == HEAD)[:, None]
    if scenario.incidents:
        planted += _plant_incident(scenario, truth, kw, unread, registers, planted)
    registers = np.where(multiplier[:, None] > 1, registers.round(4), registers.round(2))
    registers[:, skipped] = np.nan
    volts = None
    if scenario.voltages and scenario.curves:
        error = random.normal(0, 0.3, (len(truth.volts), 1)) + 0.4 * random.random(
            truth.volts.shape
        )
        volts = np.where(truth.outage, 0, truth.volts + error).round(1)
    head = {name: values.round(1 if "volts" in name else 3) for name, values in head.items()}
    return Metered(
        truth,
        capacity_kva,
        multiplier,
        kw.round(3),
        volts,
        head,
        unread,
        daily_kwh,
        registers,
        planted,
    )


def _capacity_kva(scenario: Scenario, truth: Truth, peak_share: float) -> float:
    """The rating nearest to one that the peak fills to this share. A few have been outgrown."""
    kw = np.abs(truth.kw[HEAD])
    wanted_kva = kw.max() / peak_share
    if loading := PEAK_LOADING.get(truth.site.number % 16):
        last_week = scenario.grid.to_days(kw)[-7:]
        wanted_kva = np.quantile(last_week.mean(axis=0), 0.9) / loading
    return float(CAPACITIES_KVA[np.abs(np.log(CAPACITIES_KVA / max(wanted_kva, 1))).argmin()])


def _gaps(random: np.random.Generator, shape: tuple[int, ...], share: float, per_day: int) -> Mask:
    """Single readings, hours and whole days, mostly of one meter and at times of them all."""
    unread = np.zeros(shape, bool)
    for part, length in ((0.3, 1), (0.3, max(per_day // 12, 1)), (0.3, per_day)):
        starts = random.integers(
            unread.size, size=random.poisson(share * part * unread.size / length)
        )
        lengths = random.integers(1, 2 * length, len(starts))
        unread.flat[ranges(starts, lengths) % unread.size] = True
    length = max(per_day // 16, 1)
    for start in random.integers(shape[1], size=random.poisson(share * 0.1 * shape[1] / length)):
        unread[:, start : start + length] = True
    return unread


def _plant_fault(
    scenario: Scenario,
    truth: Truth,
    kw: Floats,
    head: dict[str, Floats],
    unread: Mask,
    skipped: Mask,
) -> list[Planted]:
    """Make a meter misread, in place. The fault strikes one of the larger customers."""
    site, grid = truth.site, scenario.grid
    cause, start = scenario.fault(site.number), fault_start(scenario, site.number)
    use_kw = truth.kw[1 : 1 + len(site.kind), start:].mean(axis=1) * (site.panels_kw == 0)
    row = 1 + int(scenario.random("fault", site.number).choice(np.argsort(-use_kw)[:2]))
    end = len(grid)
    if cause in GAINS:
        if site.number in scenario.mended:
            end = (scenario.mended_on - scenario.span.first).days * grid.per_day
        row = HEAD if cause == "head_ratio" else row
        unseen_kw = (1 - GAINS[cause]) * kw[row, start:end].mean() * (-1 if row == HEAD else 1)
        kw[row, start:end] *= GAINS[cause]
        if row == HEAD:
            gain = np.ones(len(grid))
            gain[start:end] = GAINS[cause]
            head |= {name: values * gain for name, values in head.items() if "volts" not in name}
    elif cause == "wrong_area":
        start, unseen_kw = 0, kw[row].mean()
    elif cause == "missing_reads":
        unseen_kw = kw[row, start:].mean()
        unread[row, start:] = skipped[row, grid.day[start] + 1 :] = True
    elif cause == "clock_offset":  # The head meter's clock runs two hours slow.
        row, start, unseen_kw, late = HEAD, 0, 0, round(2 / grid.step_hours)
        kw[HEAD] = np.roll(kw[HEAD], -late)
        head |= {name: np.roll(values, -late) for name, values in head.items()}
    else:
        return []
    return [Planted(cause, row, start, end, 24 * unseen_kw)]


def _plant_incident(
    scenario: Scenario,
    truth: Truth,
    kw: Floats,
    unread: Mask,
    registers: Floats,
    planted: list[Planted],
) -> list[Planted]:
    """Spoil one customer's data in place, in a way that changes nobody's true energy."""
    site, per_day = truth.site, scenario.grid.per_day
    random = scenario.random("incident", site.number)
    plain = set(1 + np.flatnonzero(site.panels_kw == 0)) - {each.row for each in planted}
    if not plain or scenario.days < 7:
        return []
    row, day = int(random.choice(sorted(plain))), int(random.integers(2, scenario.days - 2))
    start, dial = day * per_day, registers[0, row]
    match site.number % 8:
        case 0:
            dial[day + 1 :] -= (dial[day] + dial[day + 1]) / 2
            return [Planted("meter_change", row, start, start + per_day)]
        case 1:
            dial[:] = (dial - (dial[day] + dial[day + 1]) / 2) % DIAL_KWH
            return [Planted("register_rollover", row, start, start + per_day)]
        case 2:
            dial[day] = 0
            return [Planted("register_glitch", row, start, start + 1)]
        case 3 if scenario.curves:
            kw[row, start : start + 3], unread[row, start : start + 3] = SENTINEL, False
            return [Planted("sentinel", row, start, start + 3)]
    return []
