import sys
from importlib.util import find_spec

import numpy as np
import pytest
from forecast.loads import forecast, heads, history_of, household_kw, miss

import taiqu
from taiqu.core.messages import InputError
from taiqu.core.settings import Settings
from taiqu.jobs.forecast.methods import METHODS, bounded_forecast
from taiqu.jobs.forecast.papers import rbf
from taiqu.jobs.forecast.papers.windows import WindowForecast


def test_last_week_means_seven_calendar_days_across_a_gap():
    kw = np.repeat(np.arange(1.0, 18)[:, None], 24, axis=1)
    kw[9] = np.nan
    assert forecast(history_of(kw, 3), "last-week")[1, :, 0].tolist() == [8, 9, 3]


def test_rbf_responses_equal_the_textbook_solution():
    rng = np.random.default_rng(0)
    inputs, outputs = rng.normal(size=(6, 3)), rng.normal(size=(5, 2))
    hidden = np.exp(-((inputs[:, None] - inputs) ** 2).sum(axis=2) / (2 * 3**2))
    assert rbf.activations(inputs, 3) == pytest.approx(hidden)
    weights = np.linalg.solve(hidden[:5, :5] + 0.1 * np.eye(5), outputs - outputs.mean(axis=0))
    found = rbf.responses(hidden, outputs, np.array([0.1]))
    assert found[0] == pytest.approx(outputs.mean(axis=0) + hidden[5:, :5] @ weights)


def test_the_decoder_sums_differences_from_the_last_reading():
    class Repeating(WindowForecast):
        differenced_inputs = differenced_outputs = True

        def network(self, windows):
            assert windows.inputs == pytest.approx(windows.outputs[0, 0])  # A ramp's differences.
            return np.tile(windows.outputs[0], (len(windows.inputs) - windows.training, 1))

    kw = np.arange(20 * 24.0).reshape(20, 24)
    found = Repeating(Settings()).predict(history_of(kw))
    assert found.kw[1, 0] == pytest.approx(kw[-1])


@pytest.mark.parametrize("name", ["diff-rbf", "rbf", "bp", "lstm"])
def test_the_papers_methods_learn_the_weekend_through_gaps_and_spikes(name):
    if name in ("bp", "lstm"):
        pytest.importorskip("torch")
    kw = household_kw(62, noise=0.01)  # It ends on a Saturday.
    given = kw.copy()
    given[20, 3:9], given[50, 12] = np.nan, 5000
    found = forecast(history_of(given), name)
    assert miss(found, kw[-1]) < 0.05  # Friday's load would miss by 0.17.
    assert (found == forecast(history_of(given), name)).all()


@pytest.mark.parametrize(("inputs", "varying"), [("levels", True), ("differences", False)])
def test_diff_rbf_takes_levels_or_the_papers_differences(inputs, varying):
    class Watched(rbf.DiffRbf):
        def network(self, windows):
            assert (np.ptp(windows.inputs) > 1) == varying  # A ramp's differences are all alike.
            return super().network(windows)

    kw = np.arange(20 * 24.0).reshape(20, 24)
    found = Watched(Settings(forecast={"diff_rbf_inputs": inputs})).predict(history_of(kw))
    assert found.kw[1, 0] == pytest.approx(kw[-1])


def test_a_short_history_falls_back_and_says_so():
    results = taiqu.forecast(heads(a=household_kw(4)), method="diff-rbf", workers=1)
    assert results.forecast_peaks["method"].to_list() == ["last-week"]
    assert "which got last-week: 1" in results.summary()


def test_chronos_without_its_package_names_the_extra(monkeypatch):
    monkeypatch.setitem(sys.modules, "chronos", None)
    monkeypatch.delitem(sys.modules, "taiqu.jobs.forecast.chronos", raising=False)
    with pytest.raises(InputError, match=r"\[chronos\]"):
        taiqu.forecast(heads(a=household_kw(4)), method="chronos", workers=1)


@pytest.mark.skipif(not find_spec("chronos"), reason="needs the chronos extra")
def test_chronos_loads_from_a_folder_and_blends_with_auto(tmp_path):
    from chronos.chronos2 import Chronos2CoreConfig, Chronos2Model

    shape = {"input_patch_size": 16, "output_patch_size": 16, "input_patch_stride": 16}
    deciles = [tenth / 10 for tenth in range(1, 10)]
    tiny = shape | {"context_length": 512, "quantiles": deciles, "max_output_patches": 8}
    config = Chronos2CoreConfig(d_model=8, d_kv=4, d_ff=8, num_layers=1, num_heads=2)
    config.chronos_config = tiny | {"use_reg_token": True}
    Chronos2Model(config).save_pretrained(tmp_path / "model")  # Random weights, and no network.

    def made(name, folder):
        settings = Settings(days=2, forecast={"chronos_model": str(tmp_path / folder)})
        return bounded_forecast(METHODS.create(settings, name).fit([history]), history).kw

    kw = household_kw(20)
    history = history_of(kw, 2, temp_c=kw / 10)
    ours, theirs, blend = (made(name, "model") for name in ("auto", "chronos", "blend"))
    assert theirs.shape == (3, 2, 24)
    assert (np.minimum(ours, theirs)[1] <= blend[1]).all()
    assert (blend[1] <= np.maximum(ours, theirs)[1]).all()
    (tmp_path / "empty").mkdir()
    with pytest.raises(InputError, match="chronos_model"):
        made("chronos", "empty")
