"""The network's methods on arrays, against values that are known by construction."""

from itertools import product

import numpy as np
from hypothesis import given, settings
from hypothesis import strategies as st
from pytest import approx

from taiqu.jobs.loss.network.history import daily_errors
from taiqu.jobs.loss.network.lag import aligned, clock_slips
from taiqu.jobs.loss.network.line_loss import complete, fit_resistance, line_loss
from taiqu.jobs.loss.network.moves import mean_imbalance, moved, plan_moves
from taiqu.jobs.loss.network.regression.gains import CUSTOMER_PRIOR, Gains, fit_gains
from taiqu.jobs.loss.network.regression.noise import block_means, haar


def test_resistances_survive_gaps_rounding_and_a_meter_without_voltage():
    random = np.random.default_rng(1)
    kw, distance = random.gamma(1, 1, (8, 1500)), np.linspace(0.001, 0.004, 8)
    true = np.minimum.outer(distance, distance)
    drop = ((true @ kw + random.normal(0, 0.002, (8, 1))) * 230).round(1) / 230
    drop[random.random(drop.shape) < 0.2] = drop[3] = np.nan
    resistance, _ = fit_resistance(kw, drop)
    assert np.argwhere(np.isnan(resistance)).tolist() == [[3, 3]]
    assert np.nanmax(np.abs(resistance - true)) < 5e-5
    assert line_loss(kw, complete(resistance)).sum() == approx(line_loss(kw, true).sum(), rel=0.01)


def test_a_clock_that_is_part_of_an_interval_off_is_found_and_set_right():
    fine = np.random.default_rng(2).gamma(0.5, 1, (6, 4000)).repeat(3, axis=1)
    true = fine.reshape(6, -1, 4).mean(axis=2)
    fine[2] = np.roll(fine[2], -1)
    shown = fine.reshape(6, -1, 4).mean(axis=2)
    slips = clock_slips(shown, true.sum(axis=0) - shown.sum(axis=0))
    assert slips == approx([0, 0, -0.25, 0, 0, 0], abs=0.1)
    assert np.abs(aligned(shown, slips) - true).mean() < np.abs(shown - true).mean()


@settings(max_examples=25, derandomize=True, deadline=None)
@given(st.integers(0, 6), st.integers(8, 15))
def test_wavelets_keep_the_sum_of_squares(levels, coarsest):
    values = np.random.default_rng(levels).normal(size=coarsest * 2**levels)
    wavelets = haar(values)
    assert np.square(wavelets).sum() == approx(np.square(values).sum())
    assert sum(map(len, block_means(values))) == len(wavelets)


def test_the_posterior_of_an_error_equals_a_sum_over_a_grid():
    estimate, sd = np.array([0.0, 0.025, 0.04, -0.1]), np.array([0.01, 0.006, 0.01, 0.03])
    gains = Gains(estimate, sd**2 / 2, sd**2 / 2, np.zeros(4, bool))
    gain = np.linspace(-0.5, 0.5, 200_001)[:, None]
    prior = sum(share / s * np.exp(-0.5 * (gain / s) ** 2) for share, s in CUSTOMER_PRIOR.T)
    density = prior * np.exp(-0.5 * ((gain - estimate) / sd) ** 2)
    density, error = density / density.sum(axis=0), 1 / (1 + gain) - 1
    beyond = (density * (np.abs(error) > 0.02)).sum(axis=0)
    assert gains.probability_beyond(0.02) == approx(beyond, abs=1e-3)
    assert (density * (error < gains.error_quantile(0.1))).sum(axis=0) == approx(0.1, abs=2e-3)


def test_two_meters_with_one_curve_share_the_doubt():
    """The data give only the sum of two gains, 10%: neither may be named."""
    precision = np.full((2, 2), 1e6)
    sites = None
    for _ in range(4):
        gains, sites = fit_gains(
            precision, precision @ [0.05, 0.05], np.zeros(2, bool), np.zeros(2), sites
        )
    assert (gains.probability_beyond(0.02) < 0.95).all()


def daily_history(days=400, customers=30, seed=0):
    random = np.random.default_rng(seed)
    season = 1 + 0.3 * np.cos(np.arange(days) / 58)
    kwh = random.gamma(6, 1.5, (customers, days)) * season
    head_kwh = kwh.sum(axis=0) * (1 + 0.02 * season + random.normal(0, 0.001, days))
    return head_kwh, kwh


def daily_verdicts(head_kwh, kwh):
    dates = np.datetime64("2025-01-01") + np.arange(len(head_kwh))
    meters = np.arange(len(kwh)).astype(str)
    found = daily_errors(meters, dates, head_kwh, kwh.round(2), np.zeros_like(kwh))
    columns = found.columns(0.02, 0.95)
    failed = columns["verdict"] == "out_of_tolerance"
    return {
        m: (e, s)
        for m, e, s in zip(*(columns[n][failed] for n in ("meter", "error", "since")), strict=True)
    }


def test_a_head_that_is_low_and_skips_days_puts_no_customer_out_of_tolerance():
    head_kwh, kwh = daily_history()
    head_kwh *= 0.98
    for day in range(10, 390, 23):
        head_kwh[day], head_kwh[day + 1] = 0, head_kwh[day] + head_kwh[day + 1]
    assert daily_verdicts(head_kwh, kwh) == {}
    kwh[4] *= 0.88
    [(meter, (error, _))] = daily_verdicts(head_kwh, kwh).items()
    assert (meter, error) == ("4", approx(-0.12, abs=0.02))


def test_an_error_that_starts_late_is_the_present_one():
    head_kwh, kwh = daily_history(seed=1)
    kwh[7, 250:] *= 1.3
    kwh[9, :150] *= 0.7  # Mended since.
    [(meter, (error, since))] = daily_verdicts(head_kwh, kwh).items()
    assert (meter, error) == ("7", approx(0.3, abs=0.04))
    assert abs(since - (np.datetime64("2025-01-01") + 250)) <= np.timedelta64(14, "D")


@settings(max_examples=40, derandomize=True, deadline=None)
@given(st.lists(st.tuples(st.floats(0.5, 6), st.integers(0, 2)), min_size=3, max_size=6))
def test_moves_never_harm_and_are_the_fewest_if_two_would_do(customers):
    kw, phase = np.array([[kw] for kw, _ in customers]), np.array([p for _, p in customers])
    phase_kw = 2 + np.eye(3)[phase].T @ kw

    def left(choice):
        return mean_imbalance(moved(phase_kw, kw, phase, np.array(choice)))

    new = plan_moves(phase_kw, kw, phase, goal=0.15)
    assert left(new) <= left(phase) + 1e-9
    counts = [(phase != c).sum() for c in product(range(3), repeat=len(kw)) if left(c) < 0.1499]
    if min(counts, default=9) <= 2:
        assert left(new) <= 0.15
        assert (new != phase).sum() <= min(counts)
