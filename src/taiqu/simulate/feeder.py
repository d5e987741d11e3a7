"""A radial four-wire feeder, linearised about its nominal voltage.

With R[i, j] the resistance that the currents of customers i and j share, the voltage drops are
R x / V and the line loss is x' R x / (V cos φ)², for loads x.
"""

from dataclasses import dataclass

import numpy as np

from taiqu.core.arrays import Floats
from taiqu.simulate.noise import bell_curve, smooth_noise
from taiqu.simulate.scenario import Scenario
from taiqu.simulate.site import Site

NOMINAL_VOLTS = 230
POWER_FACTOR = 0.95
METER_KW = 0.0012  # What a meter itself draws.
PHASE_SHARES = np.vstack([np.eye(3), np.full(3, 1 / 3)])
# Currents on one phase share its wire and the neutral; on two, the neutral alone, 120° apart.
COUPLING = np.eye(3) + np.where(np.eye(3), 1, -0.5)
TRANSFORMER_DROP = 0.02  # At the area's peak.


@dataclass(frozen=True, eq=False)
class LoadFlow:
    loss_kw: Floats  # [time]
    head_kw: Floats  # [phase, time]
    head_volts: Floats  # [phase, time]
    volts: Floats  # [customer, time]


def load_flow(scenario: Scenario, site: Site, net_kw: Floats) -> LoadFlow:
    """The feeder's state under the customers' net loads, [customer, time]."""
    random, count = scenario.random("feeder", site.number), len(site.kind)
    shares = PHASE_SHARES[site.phase]
    branch, distance = random.integers(3, size=count), random.uniform(0.15, 1, count)
    path = np.minimum.outer(distance, distance) * np.equal.outer(branch, branch)
    path += 0.25 + np.diag(random.uniform(0.02, 0.1, count))  # The trunk, and service cables.
    drop = (path * (shares @ COUPLING @ shares.T)) @ net_kw
    loss_kw = np.einsum("mt,mt->t", drop, net_kw)
    scale = site.line_loss * np.abs(net_kw).sum() / max(loss_kw.sum(), 1e-9)
    loss_kw = loss_kw * scale + METER_KW * count

    phase_kw, grid = shares.T @ net_kw, scenario.grid
    # The medium-voltage side is common to the city, but for each area's tap and spur.
    city = 1.5 * smooth_noise(scenario.random("grid"), (len(grid),), 16)
    city -= 3 * bell_curve(grid.slot * grid.step_hours, 16, 5)
    local = 0.9 * smooth_noise(random, (len(grid),), 6) + 0.35 * smooth_noise(
        random, (3, len(grid)), 4
    )
    head_volts = random.uniform(230, 233.5) + random.normal(0, 0.5, (3, 1)) + city + local
    head_volts -= TRANSFORMER_DROP * NOMINAL_VOLTS * phase_kw / max(phase_kw.max(), 1e-9)
    # The caps stand in for inverters that trip, and for loads that give way as the voltage sags.
    sag_volts = (drop * (scale * POWER_FACTOR**2 * NOMINAL_VOLTS)).clip(-22, 65)
    return LoadFlow(loss_kw, phase_kw + loss_kw / 3, head_volts, shares @ head_volts - sag_volts)
