from datetime import date

import numpy as np
import polars as pl
import pytest
from numpy.testing import assert_allclose
from support import assert_same_results

import taiqu
from taiqu import methods
from taiqu.core.messages import InputError
from taiqu.jobs.outlook.clusters import best_centres

CHANCES = ["p_normal", "p_high", "p_negative", "p_uncomputable"]
QUICK = {"gan_steps": 60, "generated_rows": 300, "network_epochs": 12}


def monthly(rates, names=None):
    """From [area, month] rates up to June 2025. NaN is a month without sales."""
    rates = np.atleast_2d(np.array(rates, float))
    months = (np.datetime64("2025-07") + np.arange(-rates.shape[1], 0)).astype("M8[D]")
    names = names or [f"a{n:03}" for n in range(len(rates))]
    keys = {"area": np.repeat(names, len(months)), "month": np.tile(months, len(rates))}
    values = {"supply_kwh": 1000.0, "sales_kwh": 1000 * (1 - rates.ravel())}
    return pl.DataFrame(keys | values).fill_nan(None)


def fleet_rates(areas=150, months=26):
    """Levels of their own, and reads that slip into the next month."""
    rng = np.random.default_rng(0)
    slips = rng.normal(0, 0.015, (areas, months + 1))
    return rng.choice([-0.06, 0.05, 0.05, 0.16], (areas, 1)) + np.diff(slips)


@pytest.fixture
def run(tmp_path_factory):
    def call(*inputs, verb=taiqu.outlook, **options):
        results = verb(*inputs, out=tmp_path_factory.mktemp("out"), workers=1, **options)
        assert not results.failed, results.manifest["failures"]
        return results

    return call


def test_auto_learns_that_slipped_reads_come_back(run):
    rates = fleet_rates()
    found = run(monthly(rates[:, :-1])).outlook
    assert found["month"].unique().to_list() == [date(2025, 7, 1)]
    middle, low, high = found.select("loss_rate", "loss_rate_p10", "loss_rate_p90").to_numpy().T
    truth = rates[:, -1]
    # Without the pay-back, nothing beats the area's mean.
    assert np.abs(middle - truth).mean() < 0.9 * np.abs(rates[:, :-1].mean(axis=1) - truth).mean()
    assert 0.7 < ((low <= truth) & (truth <= high)).mean() < 0.9
    assert_allclose(found.select(CHANCES).to_numpy().sum(axis=1), 1)
    assert found["p_high"].mean() == pytest.approx((truth > 0.1).mean(), abs=0.03)


def test_a_few_areas_need_no_training(run):
    usual = list(0.04 + 0.002 * np.sin(np.arange(9) * 2.4))
    gone = [0.04] * 3 + [np.nan] * 9
    rates = [[*usual, 0.04, 0.04, 0.04], [*usual, 0.2, 0.2, 0.2], [0.04] * 8 + [np.nan] * 4, gone]
    found = run(monthly(rates)).outlook
    assert found["loss_class"].to_list() == ["normal", "high", "uncomputable", "uncomputable"]
    assert found["loss_rate"].to_list() == pytest.approx([0.04, 0.2, 0.04, None], abs=0.005)
    assert found["reason"].is_null().to_list() == [True, True, True, False]


def test_an_offices_own_limits_set_class_and_chances(run):
    areas = pl.DataFrame({"area": ["a", "b"], "office": ["strict", "other"]})
    limits = {"offices": {"strict": {"high_above": 0.05}}}
    found = run(monthly([[0.075] * 12] * 2, ["a", "b"]), areas, loss=limits).outlook
    assert found["loss_class"].to_list() == ["high", "normal"]
    assert found["p_high"][0] > 0.9 > 0.1 > found["p_high"][1]


def days(last, fault_from):
    dates = pl.date_range(date(2025, 1, 1), last, eager=True)
    sales_kwh = np.where(dates >= fault_from, 80.0, 96.0)
    return pl.DataFrame({"area": "a", "date": dates, "supply_kwh": 100.0, "sales_kwh": sales_kwh})


def test_daily_figures_show_a_fault_that_has_just_begun(run):
    row = run(days(date(2025, 6, 30), date(2025, 6, 24))).outlook.row(0, named=True)
    assert (row["last_loss_class"], row["loss_class"]) == ("normal", "high")
    # Ten days in all, and no whole month.
    found = run(days(date(2025, 1, 10), date(2025, 1, 1))).outlook
    assert found["loss_rate"].to_list() == pytest.approx([0.2, 0.2])


def test_the_month_under_way_counts_its_known_days_and_the_next_month_follows(run):
    results = run(days(date(2025, 7, 30), date(2025, 7, 21)))
    july, august = results.outlook.to_dicts()
    assert (july["month"], august["month"]) == (date(2025, 7, 1), date(2025, 8, 1))
    assert (july["measured_share"], august["measured_share"]) == (pytest.approx(30 / 31), 0)
    # Twenty days at 4%, ten at 20%, and one to come.
    assert (20 * 4 + 10 * 20 + 4) / 3100 < july["loss_rate"] < (20 * 4 + 11 * 20) / 3100
    assert (july["loss_class"], july["p_uncomputable"], august["loss_class"]) == (
        "normal",
        0,
        "high",
    )
    assert july["last_loss_rate"] == august["last_loss_rate"] == pytest.approx(0.04)
    assert "2025-07 is under way: 97%" in results.summary()
    assert "Outlook for 2025-08: 1 areas high" in results.summary()


def test_the_next_months_band_is_wider_while_little_of_this_one_is_known(run):
    table = run(monthly(fleet_rates(3, 12)), as_of=date(2025, 6, 2)).outlook
    assert table["month"].to_list() == [date(2025, 6, 1), date(2025, 7, 1)] * 3
    june, july = (table["loss_rate_p90"] - table["loss_rate_p10"]).to_numpy().reshape(3, 2).T
    assert (july > june).all()


def test_rates_alone_serve(run):
    table = monthly([[0.12] * 5]).select("area", "month", loss_rate=0.12)
    assert run(table).outlook["loss_rate"].item() == pytest.approx(0.12)


def test_supply_alone_gives_no_outlook_and_says_why(run):
    found = run(monthly([[0.1] * 5]).drop("sales_kwh"))
    assert found.outlook["loss_class"].to_list() == ["uncomputable"]
    assert "needs both supply and sales" in found.summary()


def test_last_month_repeats_it(run):
    found = run(monthly([[0.2, 0.03], [0.03, -0.02], [0.3, np.nan]]), method="last-month").outlook
    assert found["loss_rate"].to_list() == pytest.approx([0.03, -0.02, 0.3])
    assert found["loss_class"].to_list() == ["normal", "negative", "uncomputable"]


def test_results_do_not_depend_on_row_order_or_batches(run, monkeypatch):
    table = monthly(fleet_rates(24))
    whole = run(table)
    monkeypatch.setattr("taiqu.engine.execution.plan.BATCH_AREAS", 5)
    assert_same_results(whole, run(table.reverse()))


def test_backtest_by_hand(run):
    """The last month's changes cannot be foreseen, so a leak would show as a catch."""
    rates = [[0.04] * 6 + [last] for last in (0.04, 0.04, 0.3, -0.1, np.nan)] + [[0.2] * 7]
    found = run(monthly(rates), verb=taiqu.backtest, job="outlook", outlook={"backtest_months": 1})
    for method in ("auto", "last-month"):
        scores = dict(found.backtest.filter(method=method).select("metric", "value").rows())
        expected = {
            "mae": (0.26 + 0.14) / 5,
            "accuracy": 3 / 6,
            "recall": (1 + 0.5 + 0 + 0) / 4,
            "recall_high": 0.5,
            "newly_bad": 2,
            "newly_bad_caught": 0,
            "count": 6,
        }
        assert {name: scores[name] for name in expected} == pytest.approx(expected, abs=1e-3)
    assert found.backtest.filter(method="always-normal", metric="accuracy")["value"].item() == 2 / 6


def test_backtest_refuses_one_month(run):
    with pytest.raises(InputError, match="two whole months"):
        run(monthly([[0.04]]), verb=taiqu.backtest, job="outlook")


def test_silhouette_finds_the_number_of_clusters():
    rng = np.random.default_rng(0)
    points = np.repeat([[0, 0], [5, 0], [9, 9]], 50, axis=0) + rng.normal(0, 0.2, (150, 2))
    assert sorted(best_centres(points, 20, 0).round().tolist()) == [[0, 0], [5, 0], [9, 9]]
    assert len(best_centres(points, 80, 0)) == 1


@pytest.mark.parametrize("method", ["gan-bp", "bp"])
def test_the_papers_perceptrons_tell_the_classes_apart(run, method):
    pytest.importorskip("torch")
    rates = fleet_rates()
    table = monthly(rates[:, :-1])
    sizes = table.select(pl.col("area").unique(maintain_order=True)).with_columns(
        customers=20 + 200 * (pl.int_range(pl.len()) % 2), capacity_kva=400
    )
    found = run(table, sizes, method=method, outlook=QUICK).outlook
    truth = np.select([rates[:, -1] < 0, rates[:, -1] > 0.1], ["negative", "high"], "normal")
    assert found["method"].unique().to_list() == [method]
    assert (found["loss_class"].to_numpy() == truth).mean() > 0.9
    assert np.abs(found["loss_rate"].to_numpy() - rates[:, -1]).mean() < 0.025
    assert_allclose(found.select(CHANCES).to_numpy().sum(axis=1), 1)


def test_as_published_the_clusters_take_the_last_months_supply_and_weights_start_within_1():
    pytest.importorskip("torch")
    from taiqu.jobs.outlook import gan_bp

    table = monthly([[0.04] * 6]).with_columns(supply_kwh=pl.Series([1000.0] * 4 + [1240, 1000]))
    cases = []

    class Spy:
        def fit(self, sample):
            cases.append(sample)

        def predict(self, sample):
            return sample.latest_rate

    methods.LossForecaster(Spy()).fit(table)
    june = cases[-1][np.array([-1])]
    assert gan_bp._columns(june, True)[0, gan_bp.SIZE][0] == pytest.approx(1240 / 31)
    assert gan_bp._columns(june, False)[0, gan_bp.SIZE][0] == pytest.approx(1000 / 30)
    assert 0.99 < gan_bp._build(True)[2].weight.abs().max() <= 1
    assert gan_bp._build(False)[2].weight.abs().max() <= 64**-0.5


def test_too_few_months_for_a_network_is_said(run):
    pytest.importorskip("torch")
    found = run(monthly([[0.04] * 6]), method="gan-bp")
    assert found.outlook["method"].item() == "last-month"
    assert "too few area-months to train gan-bp" in found.summary()
