"""Loss in the lines, from customers' loads and voltages, with no drawing of the network.

With R[i, j] the resistance that the currents of customers i and j share, the voltage drops are
R I and the loss is I·R·I. Both are written here for loads in kW at the nominal voltage, so that R
is in 1 / kW: a drop as a share of the voltage, for each kW.
"""

import numpy as np

from taiqu.core.arrays import Floats, Mask, ratio, row_counts
from taiqu.jobs.loss.network.regression.balance import Terms
from taiqu.stats.matrices import symmetric_inverse

METER_KW = 0.0015  # What a meter itself draws.
RIDGE_KW2 = 2.0  # Draws the resistances of a steady customer towards its neighbours'.
USUAL_RATES = (0.02, 0.08)  # Without voltages, the line loss is first guessed within these.
OWN_RESISTANCE = 16.0  # A customer's whole path, over the part that two customers share on average.
# How well the parts of the loss are known, as shares of themselves: with voltages, and without.
WHOLE_SD, SQUARE_SD, CROSS_SD = (0.3, 1.0), (0.1, 1.4), (0.1, 2.1)
PAIR_SD = 4.0  # Two customers share a phase, or only the neutral, or nothing.
ALLOWANCE = (0.1, 0.5)  # Of a customer's own loss, what no term can tell from its meter's gain.
SAG_MEAN, SAG_SD = -0.1, 0.1  # The correction to what sagging voltages add, as a share of it.
SWING = 0.1  # What loads that vary within an interval add to their own loss.
LARGEST_CUSTOMERS = (24, 100)  # Those that get terms of their own: with voltages, and without.
LARGEST_PAIRS, PAIRED_CUSTOMERS = 120, 60


def fit_resistance(kw: Floats, drop: Floats) -> tuple[Floats, Floats]:
    """The network's resistances, by regressing each customer's voltage drop on all loads.

    Parameters
    ----------
    kw : [customer, time], kW, without gaps.
    drop : [customer, time], the fall in voltage from the head meter as a share of the nominal
        voltage; NaN in gaps. A constant error in a meter's voltage does no harm.

    Returns
    -------
    resistance : [customer, customer], 1 / kW, symmetric; NaN where neither has a voltage.
    residual : [customer, time], the drop that the loads do not explain; 0 in gaps.

    Two homes on one cable, the second twice as far away:

    >>> kw = np.random.default_rng(0).gamma(1, 3, (2, 500))
    >>> drop = np.array([[0.002, 0.002], [0.002, 0.004]]) @ kw + [[0.001], [-0.003]]
    >>> fit_resistance(kw, drop)[0].round(4)
    array([[0.002, 0.002],
           [0.002, 0.004]])
    """
    known = ~np.isnan(drop)
    share = row_counts(known)[:, None] / known.shape[1]
    load = kw - kw.mean(axis=1, keepdims=True)
    drop = np.where(known, drop, 0).astype(load.dtype)
    drop = known * (drop - ratio(drop.mean(axis=1, keepdims=True), share, 0).astype(load.dtype))
    # Each row of slopes is drawn towards its own mean, not towards zero.
    penalty = RIDGE_KW2 * (np.eye(len(kw)) - 0.999 / len(kw))
    covariance = symmetric_inverse(load @ load.T + penalty)
    slopes = ratio(drop @ load.T @ covariance, share, 0)
    residual = known * (drop - slopes.astype(load.dtype) @ load)
    # A second pass takes out what the gaps did.
    slopes += ratio(residual @ load.T @ covariance, share, 0) * (share < 1)
    noise = np.square(residual).mean(axis=1, keepdims=True)
    weight = ratio(share**2, (noise + 1e-12) * np.diag(covariance), 0)
    return ratio(weight * slopes + (weight * slopes).T, weight + weight.T), residual


def usual_resistance(kw: Floats, loss_kw: Floats) -> Floats:
    """Resistances [customer, customer], 1 / kW, that are alike for all and give about this loss.

    `kw` is [customer, time], and `loss_kw` is [time] with NaN in gaps. The loss is held within the
    usual rates, since it may hide a fault.
    """
    through_kw = np.abs(kw).mean(axis=1).sum()
    known_kw = loss_kw[~np.isnan(loss_kw)]
    mean_kw = known_kw.clip(*np.quantile(known_kw, (0.02, 0.98))).mean() if len(known_kw) else 0
    line_kw = np.clip(mean_kw - METER_KW * len(kw), *np.multiply(USUAL_RATES, through_kw))
    shape = 1 + (OWN_RESISTANCE - 1) * np.eye(len(kw))
    squares = np.square(kw.sum(axis=0)) + (OWN_RESISTANCE - 1) * np.square(kw).sum(axis=0)
    return np.asarray(shape * line_kw / squares.mean())


def complete(resistance: Floats) -> Floats:
    """With each unknown resistance replaced by the mean of the known ones of its kind."""
    own = np.eye(len(resistance), dtype=bool)
    known = ~np.isnan(resistance)
    usual_own, usual_shared = (
        resistance[kind & known].sum() / max((kind & known).sum(), 1) for kind in (own, ~own)
    )
    filled = np.where(known, resistance, np.where(own, usual_own, usual_shared))
    return np.where(own, filled.clip(0), filled)


def line_loss(kw: Floats, resistance: Floats) -> Floats:
    """The loss in the lines at each time, kW: Σᵢⱼ kwᵢ Rᵢⱼ kwⱼ.

    >>> line_loss(np.array([[10.0], [5.0]]), np.array([[0.002, 0.002], [0.002, 0.004]]))
    array([0.5])
    """
    return np.asarray(np.einsum("mt,mt->t", kw, resistance.astype(kw.dtype) @ kw))


def line_loss_terms(
    kw: Floats, resistance: Floats, measured: Mask, pairs: bool = True
) -> list[Terms]:
    """The line loss as regressors: the whole of it first, then the ways in which it may be off.

    `measured` marks the customers whose resistances come from their voltages. Reactive power,
    which is not modelled, leaves even those some tens of per cent off.
    """
    squares, resistance = np.square(kw), resistance.astype(kw.dtype)
    whole, own = kw * (resistance @ kw), np.diag(resistance)
    guessed = 1 - measured.mean()
    ranked = np.argsort(-np.vecdot(squares, squares) * own**2, kind="stable")
    large = ranked[: round(np.interp(guessed, (0, 1), LARGEST_CUSTOMERS))]
    whole_sd = float(np.interp(guessed, (0, 1), WHOLE_SD))
    own_loss = own[large, None] * squares[large]
    terms = [
        Terms(whole.sum(axis=0, keepdims=True), 1, whole_sd),
        Terms(own[None] @ squares, SWING, whole_sd),
        Terms(own_loss, 0, np.where(measured[large], *SQUARE_SD), relative=True),
        Terms(whole[large] - own_loss, 0, np.where(measured[large], *CROSS_SD), relative=True),
    ]
    if pairs and len(rows := ranked[~measured[ranked]][:PAIRED_CUSTOMERS]) > 1:
        first, second = np.triu_indices(len(rows), 1)
        powers, loads = squares[rows], kw[rows]
        spread = powers @ powers.T - (loads @ loads.T) ** 2 / kw.shape[1]
        top = np.argsort(-spread[first, second])[: int(LARGEST_PAIRS * guessed)]
        shared = np.diag(resistance).mean() / OWN_RESISTANCE
        terms.append(Terms((shared * loads)[first[top]] * loads[second[top]], 0, PAIR_SD, True))
    return terms


def sag_term(kw: Floats, resistance: Floats, whole: Terms) -> Terms:
    """The part of the `whole` line loss that comes of currents rising as the voltage sags.

    It is large only on a weak network, where the linear model is least to be trusted.
    """
    return Terms(whole.values - line_loss(kw, resistance), SAG_MEAN, SAG_SD)


def loss_allowance(kw: Floats, resistance: Floats, measured: Mask) -> Floats:
    """The standard deviation of the line loss that can pass for each meter's gain.

    A load that is either on or off is its own square, so the loss in its cable follows its meter
    exactly. That loss is Rᵢᵢ kw³ / kw² of the reading, and only part of it is known. The
    model is also linear, so it is off by about the square of the loss that a further kW adds.
    """
    squares = np.square(kw)
    usual_kw, usual_drop = (
        ratio(np.vecdot(squares, np.abs(values)), squares.sum(axis=1), 0)
        for values in (kw, resistance.astype(kw.dtype) @ kw)
    )
    own = np.where(measured, *ALLOWANCE) * np.diag(resistance) * usual_kw
    return np.hypot(own, (2 * usual_drop) ** 2 / 2)
