import numpy as np
import polars as pl
import pytest
from repair_support import holed, homes, readings
from support import START

import taiqu
from taiqu.core import fill
from taiqu.core.arrays import runs
from taiqu.core.calendar import Calendar, Span
from taiqu.core.grid import grid_of
from taiqu.core.messages import InputError
from taiqu.evaluate import masks
from taiqu.jobs.repair.auto import AutoRepair

SPAN = Span(START.date(), START.date()).widened(0, 27)
GRID = grid_of(SPAN, 60)


def test_masks_have_their_share_and_shape():
    rng = np.random.default_rng(0)
    assert masks.at_random(rng, 50, GRID, 0.3).mean() == pytest.approx(0.3, abs=0.01)
    row, start, end = runs(masks.whole_days(rng, 16, GRID, 3, 1 / 8, from_day=21))
    assert (len(set(row)), set(end - start), set(start % 24)) == (2, {72}, {0})
    assert start.min() >= 21 * 24
    mixed = masks.mixed_runs(rng, 200, GRID, 0.1)
    assert mixed.mean() == pytest.approx(0.1, abs=0.015)
    assert (masks.shifted(mixed, GRID, 0)[:, 24:] == mixed[:, :-24]).all()


def test_the_trade_rules_draw_lines_across_short_gaps_and_use_like_days_in_long_ones():
    values = np.tile(np.arange(24.0) ** 2, (1, 28))
    filled = fill.by_rules(holed(values, (0, 2), np.s_[0, 30:40]), GRID, Calendar().days(SPAN))
    assert filled[0, 2] == (1 + 9) / 2
    assert filled[0, 30:40] == pytest.approx(values[0, 30:40])


def test_every_pattern_is_scored_on_days_that_no_model_has_seen(monkeypatch):
    kw, taught, fit = homes(4, 28), [], AutoRepair.fit
    monkeypatch.setattr(
        AutoRepair, "fit", lambda self, panels: taught.extend(panels) or fit(self, panels)
    )
    seen = readings(kw=holed(kw, np.s_[1, 400:420]), volts=235 - kw)
    results = taiqu.backtest(seen, job="repair", repair={"backtest_methods": ("auto", "linear")})
    assert [np.isnan(panel.values[:, 21 * 24 :]).all() for panel in taught] == [True]
    table = results.read("backtest")
    assert set(table["pattern"]) == {"fit", "real"} | {f"days{n}" for n in range(1, 8)} | {
        f"random{n}0" for n in range(1, 6)
    }
    names = set(table.filter(method="auto", pattern="days2")["metric"])
    assert names > {"mae", "mape", "rmse", "bias", "seconds", "rmse_volts", "accuracy_volts"}
    errors = dict(table.filter(metric="rmse").group_by("method").agg(pl.mean("value")).rows())
    assert 0 < errors["auto"] < errors["linear"]
    assert "best first: auto" in results.summary()


def test_a_single_day_is_too_short():
    with pytest.raises(InputError, match="two days"):
        taiqu.backtest(readings(kw=homes(2, 1)), job="repair")
