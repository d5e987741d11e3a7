"""Fast forms against slow references."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from taiqu.jobs.loss.diagnosis.daily import DailyModel, Term
from taiqu.jobs.loss.diagnosis.ledger import totals_ledger
from taiqu.jobs.loss.diagnosis.partners import PARTNERS, nearest


@settings(max_examples=10, deadline=None, derandomize=True)
@given(st.integers(0, 10_000), st.integers(10, 40))
def test_the_scan_equals_fitting_each_term(seed, days):
    rng = np.random.default_rng(seed)
    sales = rng.uniform(80, 120, days)
    ledger = totals_ledger(np.arange(days), sales + rng.uniform(1, 9, days), sales)
    model, rows = DailyModel(ledger, None), rng.uniform(0, 5, (2, days))
    sets = np.vstack([np.triu(np.ones((days, days))), np.arange(days) % 3 == 0])
    fit = model.fit([])
    products, information = (rows * fit.weighted) @ sets.T, fit.information(rows, sets)
    for chosen in (0, days // 2, days):
        term = Term("meter_under", sets[chosen] > 0, rows[1:] * sets[chosen])
        slow = model.fit([term])
        size = products[1, chosen] / information[1, chosen]
        assert slow.sizes[0] == pytest.approx(size, rel=1e-5)
        assert fit.squares - slow.squares == pytest.approx(size * products[1, chosen], abs=1e-3)


def test_hashing_finds_a_partner_among_many_in_any_office():
    rng = np.random.default_rng(0)
    keys = rng.standard_normal((10_000, 60), np.float32)
    wanted = keys[:200] + 0.6 * rng.standard_normal((200, 60), np.float32)
    offices = np.arange(len(keys)) % 50
    found = nearest(wanted, offices[1:201], keys, offices, seed=0)
    assert found.shape == (200, PARTNERS)
    assert (found == np.arange(200)[:, None]).any(axis=1).mean() > 0.95
