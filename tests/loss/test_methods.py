"""The diagnosis's fast forms against slow references."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from planted import DAYS, LATE, day, sound
from scipy.integrate import quad
from scipy.stats import multivariate_normal, norm

from taiqu.jobs.loss.diagnosis import DailyBalance
from taiqu.jobs.loss.diagnosis.inference import daysets
from taiqu.jobs.loss.diagnosis.inference.model import Fault, LossModel
from taiqu.jobs.loss.diagnosis.partners import PARTNERS, nearest


def model_of(area):
    return LossModel(DailyBalance.from_arrays(day(0), area.head, area.shown))


@settings(max_examples=5, deadline=None, derandomize=True)
@given(st.integers(0, 10_000))
def test_the_scans_equal_each_quadratic_form(seed):
    area = sound(seed, customers=3)
    fit = model_of(area).first_fit()
    sets = daysets.DaySets.of(DAYS, [(5, 20)], [(np.arange(DAYS) % 3 == 0, 1.0)])
    shapes = area.shown[:, None] * sets.members
    slow = np.einsum("msd,de,mse->ms", shapes, fit.precision, shapes)
    assert sets.information(area.shown, fit) == pytest.approx(slow, rel=1e-6)
    first, end = np.triu_indices(DAYS, daysets.LEAST_ENDED_DAYS)
    shapes = area.shown[0] * (np.arange(DAYS) >= first[:, None]) * (np.arange(DAYS) < end[:, None])
    slow = (shapes @ fit.weighted) ** 2 / (shapes @ fit.precision * shapes).sum(axis=1)
    assert daysets.interval_squares(area.shown[:1], fit)[0] == pytest.approx(slow, 1e-2, 1e-6)


def test_the_evidence_for_a_fault_equals_its_integral():
    area = sound(1, noise=0.2)
    area.shown[0, LATE] *= 0.8
    model, shape, prior = model_of(area), area.shown[0] * LATE, norm(0.3, 0.1)
    fault = Fault("meter_under", 0, LATE, shape, 0.2, 0.3, np.linspace(0, 1, 25), prior.logpdf)
    null = model.first_fit()
    fit = model.fit([fault], null.variances, iterations=0)
    loss = multivariate_normal(cov=np.linalg.inv(null.precision), allow_singular=True)
    kwh = model.balance.loss_kwh

    def ratio(size):
        return np.exp(loss.logpdf(kwh - size * shape) - loss.logpdf(kwh)) * prior.pdf(size)

    total = quad(ratio, 0, 1, points=[0.25])[0]
    assert fit.evidence - null.evidence == pytest.approx(np.log(total), abs=0.1)
    mean = quad(lambda size: size * ratio(size), 0, 1, points=[0.25])[0] / total
    assert fit.posterior(fault)[1] == pytest.approx(mean, rel=0.01)


def test_the_fit_finds_the_noise_and_the_odd_day():
    area = sound(2, noise=0)
    area.head += np.random.default_rng(0).normal(0, 0.5, DAYS)
    area.head[20] += 30
    model = model_of(area)
    variances = model.fit((), model.first_fit().variances).variances
    assert np.sqrt(variances.shared[0]) == pytest.approx(0.5, rel=0.35)
    assert np.flatnonzero(variances.day_factors > 10).tolist() == [20]


def test_partners_are_the_exact_nearest(monkeypatch):
    monkeypatch.setattr("taiqu.jobs.loss.diagnosis.partners.BLOCK_CELLS", 7_000)
    rng = np.random.default_rng(0)
    keys, wanted = rng.standard_normal((1000, 60)), rng.standard_normal((30, 60))
    assert (nearest(wanted, keys) == np.argsort(-wanted @ keys.T)[:, :PARTNERS]).all()
