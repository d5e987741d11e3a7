"""What holds for any readings and any gaps."""

import numpy as np
import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from polars.testing import assert_frame_equal
from repair_support import archive, holed, homes, readings, registers, repaired, wide, with_head
from support import assert_same_results

import taiqu
from taiqu.jobs.repair.auto import training
from taiqu.jobs.repair.auto.training import MOST_ROUNDS
from taiqu.simulate import Scenario, simulate


@st.composite
def areas(draw):
    """True kW with a head meter last, and gaps that spare each meter's first two readings."""
    seed, meters, days = (draw(st.integers(*ends)) for ends in ((0, 999), (1, 5), (1, 6)))
    rng, kw = np.random.default_rng(seed), homes(meters, days, seed=seed)
    kw[0] = draw(st.sampled_from([kw[0], kw[0] - 0.6, 0 * kw[0] + 0.5, kw[0] * (kw[0] > 0.5)]))
    kw = with_head(kw, seed)
    gaps = rng.random(kw.shape) < draw(st.sampled_from([0.02, 0.3, 0.8]))
    start = rng.integers(kw.shape[1])
    gaps[draw(st.sampled_from([0, -1, slice(None)])), start : start + 30] = True
    gaps[:, :2] = gaps[0, -1] = False
    return kw, gaps


@settings(max_examples=15)
@given(areas())
def test_readings_stay_and_fills_are_possible_and_meet_the_registers(area):
    kw, gaps = area
    table = repaired(
        readings(kw=holed(kw, gaps)), archive(len(kw), head=True), registers(kw, export=True)
    )
    filled, p10, p90 = (wide(table, name) for name in ("kw", "kw_p10", "kw_p90"))
    assert (filled[~gaps] == kw[~gaps]).all()
    assert (wide(table, "kw_source") == np.where(gaps, "estimated", "measured")).all()
    assert ((p10 <= filled) & (filled <= p90))[gaps].all()
    forwards = (kw >= 0).all(axis=1)
    assert (p10[gaps & forwards[:, None]] >= 0).all()
    for row in np.flatnonzero(forwards | (holed(kw, gaps) < 0).any(axis=1)):
        assert filled[row].reshape(-1, 24).sum(1) == pytest.approx(
            kw[row].reshape(-1, 24).sum(1), abs=0.01
        )


@settings(max_examples=4)
@given(areas())
def test_neither_row_order_nor_a_second_repair_changes_anything(area):
    kw, gaps = area
    seen = readings(kw=holed(kw, gaps), volts=holed(232 - kw, gaps[::-1]))
    others = archive(len(kw), head=True), registers(kw)
    first = repaired(seen, *others)
    shuffled = (table.sample(fraction=1, shuffle=True, seed=1) for table in (seen, *others))
    assert_frame_equal(repaired(*shuffled), first, check_exact=True)
    assert_frame_equal(repaired(first, *others), first, check_exact=True)


def test_a_simulated_fleet_is_repaired_alike_in_any_batches_with_honest_bands(monkeypatch):
    monkeypatch.setattr(training, "MOST_ROUNDS", MOST_ROUNDS)  # Bands need the whole training.
    others = simulate(Scenario(areas=3, meters=12, days=21, incidents=False)).tables
    read = others.pop("readings")
    hidden = pl.Series(np.random.default_rng(0).random(len(read)) < 0.05)
    tables = read.filter(~hidden), *others.values()
    results = taiqu.repair(*tables, workers=1)
    assert_same_results(results, taiqu.repair(*tables, workers=1, batch_rows=1))
    rows = results.read("repaired").join(read.filter(hidden), on=["meter", "time"])
    for channel in ("kw", "volts"):
        true, filled = rows[f"{channel}_right"], rows[channel]
        assert 0.7 < true.is_between(rows[f"{channel}_p10"], rows[f"{channel}_p90"]).mean() < 0.92
        assert filled.sum() == pytest.approx(true.sum(), rel=0.005)
