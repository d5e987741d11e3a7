"""An area's customers and habits: all that stays the same from day to day."""

from dataclasses import dataclass

import numpy as np

from taiqu.core.arrays import Floats, Ints
from taiqu.simulate.noise import bell_curve, smooth_noise
from taiqu.simulate.scenario import Scenario

HOME, SHOP, WORKSHOP = range(3)
THREE_PHASE = 3  # After phases A, B and C.
MEAN_KW = np.array([0.3, 0.9, 2.2])
DAY_OFF_FACTOR = np.array([1.08, 1.05, 0.45])
THERMAL_FACTOR = np.array([1, 0.7, 0.15])
# By kind of place: its share of homes, shops and workshops, and how much its homes' use changes
# over the Spring Festival, when people leave the towns for their villages.
PLACES = (
    ("小区", (0.92, 0.08, 0), -0.25),
    ("村", (0.9, 0.05, 0.05), 0.55),
    ("街", (0.62, 0.3, 0.08), -0.1),
)
NAMES = "东湖 西塘 南桥 北港 新河 青山 柳湾 石门 金沙 白云 梅林 双溪 长乐 永安 太平 丰收".split()  # noqa: SIM905
OFFICES = ("城东供电所", "城西供电所", "河湾供电所")
AREAS_PER_OFFICE = 200


@dataclass(frozen=True, eq=False)
class Site:
    """Arrays run over the customers."""

    number: int
    name: str
    office: str
    kind: Ints
    phase: Ints
    mean_kw: Floats  # On a mild working day.
    thermal: Floats  # [customer, 2]: the share added by a degree of heating, and of cooling.
    panels_kw: Floats  # Rooftop solar, behind the customer's meter.
    level: Floats  # [kind, day of the history]: calendar, growth and the area's own drift.
    late_hours: float  # How much later than usual the area's day runs.
    line_loss: float  # The share lost in the lines at a usual load.


def site_of(scenario: Scenario, number: int) -> Site:
    random = scenario.random("site", number)
    place, shares, festival = PLACES[random.integers(len(PLACES))]
    meters = round(scenario.meters * (1 + scenario.size_spread * random.uniform(-1, 1)))
    roofs = (meters + 4) // 12 if number % 3 == 0 else 0  # Each also has a generation meter.
    count = max(meters - roofs, 1)
    kind = random.choice(3, count, p=shares)
    kind[:roofs] = HOME
    mean_kw = MEAN_KW[kind] * random.lognormal(-0.1, 0.45, count)
    thermal = np.array([0.05, 0.13]) * random.lognormal(0, 0.3, 2)
    thermal = thermal * THERMAL_FACTOR[kind, None] * random.gamma(3, 1 / 3, (count, 2))
    panels_kw = np.where(np.arange(count) < roofs, random.uniform(3, 9, count), 0)
    phase = np.where((mean_kw > 1.2) | (panels_kw > 0), THREE_PHASE, random.permutation(count) % 3)
    line_loss = random.uniform(0.01, 0.028)
    if scenario.fault(number) == "technical":
        line_loss = random.uniform(0.125, 0.14)
    district, position = divmod(number, len(OFFICES) * AREAS_PER_OFFICE)
    return Site(
        number,
        f"{NAMES[number % len(NAMES)]}{place}{number // len(NAMES) + 1}号台区",
        (f"第{district + 1}" if district else "") + OFFICES[position // 2 % len(OFFICES)],
        kind,
        phase,
        mean_kw,
        thermal,
        panels_kw,
        _level(scenario, random, festival * random.uniform(0.6, 1.4)),
        random.normal(0, 0.4),
        line_loss,
    )


def _level(scenario: Scenario, random: np.random.Generator, festival: float) -> Floats:
    days = scenario.history
    level = np.where(days.working, 1, DAY_OFF_FACTOR[:, None])
    level *= 1 + np.outer([festival, -0.55, -0.9], bell_curve(days.from_festival_days, 2, 6.5))
    growth = random.normal(0.04, 0.03) * np.arange(-len(days), 0) / 365
    drift = 0.03 * smooth_noise(random, (len(days),), 120) + 0.02 * smooth_noise(
        random, (len(days),), 3
    )
    return level * np.exp(growth + drift)
