"""Each method, and its parts against slow references."""

import json
from dataclasses import replace

import numpy as np
import pytest
from repair_support import holed, homes, readings, repaired, rmse, wide
from scipy.linalg import toeplitz
from support import batch_of

from taiqu.core import fill
from taiqu.core.grid import grid_of
from taiqu.jobs.repair.auto import autoregression, peers, training
from taiqu.jobs.repair.auto import network as net
from taiqu.jobs.repair.auto.features import gap_features
from taiqu.jobs.repair.auto.network import CorrectionNetwork
from taiqu.jobs.repair.auto.training import MOST_ROUNDS, TrainingSet
from taiqu.jobs.repair.gaps import training_panels
from taiqu.jobs.repair.methods import METHODS
from taiqu.jobs.repair.papers import imvmdmc
from taiqu.simulate.appliances import homes_kw

NEURAL = ("runet", "autoencoder")


def panel_of(**channels):
    quick = {"epochs": 2, "runet_blocks": (2, 4), "runet_filters": (4,)}
    batch, context = batch_of(readings(**channels), repair=quick)
    [panel] = training_panels(batch.areas, context.settings)
    return panel, context.settings


def feeder_volts(seed=0):
    """Six voltages that share a wandering level."""
    rng = np.random.default_rng(seed)
    shared = np.convolve(rng.normal(size=365), np.ones(30) / 3, "valid") + rng.normal(size=336)
    return 230 + shared + rng.normal(0, 0.1, (6, 336))


@pytest.mark.parametrize("name", METHODS.paths)
def test_a_method_fills_any_panel_the_same_way_from_its_stored_model(name, monkeypatch):
    if name in NEURAL:
        runet = pytest.importorskip("taiqu.jobs.repair.papers.runet")
        monkeypatch.setattr(runet, "SCHEDULE", replace(runet.SCHEDULE, epoch_rows=48))
        monkeypatch.setattr(runet, "ROUNDS", 1)
    monkeypatch.setattr("taiqu.jobs.repair.point.CALIBRATION_ROUNDS", 1)
    kw = homes(3, 8)
    gaps = np.random.default_rng(0).random(kw.shape) < 0.1
    sample, settings = panel_of(kw=holed(kw, gaps))
    settings = settings.model_copy(update={"method": {"repair": name}})
    model = METHODS.fit([sample], settings)
    assert model == METHODS.fit([sample], settings)
    assert all(isinstance(content, bytes) for content in model.values())
    assert rmse(METHODS.load(model, settings).predict(sample).value, kw[gaps]) < 1.3 * kw.std()

    other, _ = panel_of(amps=holed(np.vstack([homes(1, 2), np.ones(48)]), np.s_[:, 5:9], (0, 0)))
    for stored in (model, METHODS.fit([], settings)):
        found = METHODS.load(stored, settings).predict(other)
        assert np.isfinite([found.value, found.below, found.above]).all()
        assert found.value[-4:] == pytest.approx(1)


def test_auto_beats_the_trade_rules_on_homes(monkeypatch):
    monkeypatch.setattr(training, "MOST_ROUNDS", MOST_ROUNDS)  # The full training.
    kw = homes(12, 21)
    gaps = np.random.default_rng(0).random(kw.shape) < 0.15
    panel, settings = panel_of(kw=holed(kw, gaps))
    ruled = fill.by_rules(panel.values, panel.grid, panel.days)[gaps]
    found = METHODS.create(settings).fit([panel]).predict(panel)
    assert rmse(found.value, kw[gaps]) < 0.9 * rmse(ruled, kw[gaps])


@pytest.mark.parametrize(("name", "volts_off"), [("auto", 0.2), ("imvmdmc", 0.6), ("knn", 0.6)])
def test_voltage_follows_the_neighbours_through_a_long_gap(name, volts_off):
    volts, gap = feeder_volts(), np.s_[0, 200:260]
    assert volts[gap].std() > 1
    filled = wide(repaired(readings(volts=holed(volts, gap)), method=name), "volts")
    assert rmse(filled[gap], volts[gap]) < volts_off


def test_voltage_follows_the_meters_own_current():
    amps, gap = np.random.default_rng(0).gamma(2, 5, (1, 336)), np.s_[0, 200:260]
    volts = 235 - 0.2 * amps
    filled = wide(repaired(readings(volts=holed(volts, gap), amps=amps)), "volts")
    assert rmse(filled[gap], volts[gap]) < 0.1 * volts.std()


def test_a_fallback_is_named():
    noise = np.random.default_rng(0).normal(230, 1, (1, 336))
    table = repaired(readings(volts=holed(noise, (0, 100))), method="imvmdmc")
    assert table["volts_method"][100] == "imvmdmc+rules"
    assert table["volts"][100] == pytest.approx(noise[0, [99, 101]].mean(), abs=0.005)


def test_the_banded_solve_is_the_gaussian_conditional():
    rng = np.random.default_rng(0)
    values = np.array([np.convolve(rng.normal(size=204), np.ones(5), "valid") for _ in range(2)])
    known = (rng.random(values.shape) > 0.3).astype(float)
    known[0, :2] = known[1, -3:] = 0
    conditional = autoregression.Autoregression.of(values * known, known)
    filled = conditional.filled(values * known)
    for row, gaps in enumerate(known == 0):
        # The series is the middle of a longer one, of which nothing else is known.
        longer = toeplitz(np.pad(conditional.precision[row], (0, 600))[:600])
        precision = np.linalg.inv(np.linalg.inv(longer)[200:400, 200:400])
        pull = precision[np.ix_(gaps, ~gaps)] @ values[row, ~gaps]
        assert filled[row, gaps] == pytest.approx(
            -np.linalg.solve(precision[np.ix_(gaps, gaps)], pull), abs=1e-4
        )


def test_levinson_recovers_a_first_order_autoregression():
    taps, left = autoregression.whitening(
        0.8 ** np.arange(autoregression.ORDER + 1.0)[None], np.array([1e6]), np.array([0.3])
    )
    assert taps[0] == pytest.approx([1, -0.8] + [0] * (autoregression.ORDER - 1), abs=1e-9)
    assert left == pytest.approx([0.36])


@pytest.mark.parametrize("width", [1, 3, 7, 13, 37])
def test_a_moving_mean_equals_the_mean_of_each_window(width):
    table = np.random.default_rng(0).normal(size=(2, 20))
    windows = (np.arange(20)[:, None] + np.arange(width) - width // 2).clip(0, 19)
    assert peers.moving_mean(table, width) == pytest.approx(table[:, windows].mean(axis=2))


def test_the_shipped_network_improves_on_the_gaussian_estimate_of_new_homes():
    """It fails if the network's inputs have changed and the weights were not remade."""
    panel, settings = panel_of(kw=homes(1, 14))
    grid = grid_of(panel.days.span, 15)
    batch, _ = batch_of(
        readings(96, kw=homes_kw(np.random.default_rng(5), grid, panel.days.working, 30))
    )
    [whole] = training_panels(batch.areas, settings)
    panel = whole.masked(np.random.default_rng(0).random(whole.values.shape) < 0.1)
    truth, found = whole.values[panel.wanted], METHODS.create(settings).predict(panel)
    assert rmse(found.value, truth) < 0.95 * rmse(gap_features(panel).base, truth)
    inside = (found.value - found.below <= truth) & (truth <= found.value + found.above)
    assert inside.mean() == pytest.approx(0.8, abs=0.05)


def test_the_ridge_finds_the_true_weights_and_skips_barred_series():
    rng = np.random.default_rng(0)
    band = rng.normal(size=(4, 20_000))
    band[0] = 2 * band[1] - band[2] + 0.1 * band[0]
    band[3] = band[0] + 0.01 * band[3]
    excluded = np.eye(4, dtype=bool)
    excluded[0, 3] = True
    weights, explained = peers.ridge_weights(band, excluded, np.array([0]), 20_000)
    assert weights[0] == pytest.approx([0, 2, -1, 0], abs=0.01)
    assert explained[0] > 0.99


def test_the_network_learns_which_candidate_to_trust_and_its_band():
    rng = np.random.default_rng(0)
    candidates, facts = (rng.normal(size=(rows, 12_000)).astype(np.float32) for rows in (2, 1))
    truth = np.where(facts[0] > 0, *candidates)
    target = truth + rng.normal(0, 0.5, len(truth))
    network = CorrectionNetwork.untrained(2, 1, rng)
    network.train(
        TrainingSet(
            candidates, facts, target, np.ones(len(target)), np.zeros(len(target)), len(target)
        ),
        rng,
        500,
    )
    mean, below, above, variance = CorrectionNetwork.from_bytes(network.to_bytes()).predict(
        candidates, facts
    )
    assert rmse(mean, truth) < 0.3
    assert np.mean((mean - below <= target) & (target <= mean + above)) == pytest.approx(
        0.8, abs=0.04
    )
    assert np.median(variance) == pytest.approx(0.25, rel=0.3)


def test_the_networks_gradients_equal_finite_differences_of_its_loss():
    rng = np.random.default_rng(0)
    shapes = [layer.shape for layer in CorrectionNetwork.untrained(2, 1, rng).layers]
    network = CorrectionNetwork([rng.normal(0, 0.1, shape) for shape in shapes])
    inputs, candidates = rng.normal(size=(3, 40)), rng.normal(size=(2, 40))
    target, weight, penalty = rng.normal(size=40), rng.random(40), rng.random(40)

    def outputs():
        mean, spreads = net._mean_and_spreads(network._forward(inputs)[-1], candidates)
        return mean, *spreads

    fixed_mean, *fixed = outputs()  # Each part of the loss holds the other parts' outputs fixed.
    error = target - fixed_mean

    def loss():
        mean, below, above, variance = outputs()
        squares = ((target - mean) ** 2 + penalty * mean**2) / 2
        total = squares * weight / np.sqrt(fixed[2] + net.VARIANCE_FLOOR)
        for reach, scale, side in ((below, fixed[0], -error), (above, fixed[1], error)):
            pinball = np.maximum(0.9 * (side - reach), 0.1 * (reach - side))
            total += 3 * net.SPREAD_WEIGHT * pinball / scale
        return (total + net.SPREAD_WEIGHT * (np.log(variance) + error**2 / variance) / 2).sum()

    gradients = network._gradients(inputs, candidates, target, weight, penalty)
    for layer, gradient in zip(network.layers, gradients, strict=True):
        for direction in rng.normal(0, 1e-7, (5, *layer.shape)):
            layer += direction
            ahead = loss()
            layer -= 2 * direction
            behind = loss()
            layer += direction
            assert (gradient * direction).sum() == pytest.approx(
                (ahead - behind) / 2, rel=1e-4, abs=0
            )


def test_imvmdmc_picks_attributes_and_weighs_similarity_as_the_paper_says():
    assert imvmdmc.strong_attributes(np.array([0.9, 0.71, 0.7, 0.4])).tolist() == [0, 1]
    assert imvmdmc.strong_attributes(np.array([0.5, 0.45, 0.4, 0.35])).tolist() == [0, 1, 2]
    queries, records = np.array([[0.5, 0.5], [np.nan, 0.2]]), np.array([[0.4, 0.9]])
    alike = imvmdmc.similarity(queries, records, np.array([0.75, 0.25]))
    assert alike[:, 0] == pytest.approx([0.75 * 0.9 + 0.25 * 0.6, 0.3])


def test_imvmdmc_rejects_an_outlying_donor_and_takes_the_next():
    attribute = np.linspace(0, 1, 399)
    target = attribute / 4
    target[200] = 1
    [donor] = imvmdmc.donors(target, attribute[:, None], attribute[[200], None], seed=0)
    assert donor in (199, 201)


def test_imvmdmc_fills_a_record_whose_measured_attributes_are_the_outlier():
    attributes = np.linspace(0, 0.3, 399)[:, None].repeat(2, axis=1)
    queries = np.array([[0.3, 0.9], [1, 1]])  # The second is less than ψ like any record.
    assert imvmdmc.donors(attributes[:, 0], attributes, queries, seed=0).tolist() == [398, -1]


def test_runet_samples_stack_three_steps_and_two_weeks():
    runet = pytest.importorskip("taiqu.jobs.repair.papers.runet")
    kw = homes(2, 16)
    panel, _ = panel_of(kw=holed(kw, (0, 348)))
    sampler = runet.ChannelSampler(panel, np.arange(2))
    early, late = sampler.at(np.array([200, 350]))
    assert late.shape == (16, 2 + 4)
    assert late[:6, 1] * kw[1].std() + kw[1].mean() == pytest.approx(
        kw[1, [350, 349, 348, 347, 182, 14]], abs=1e-5
    )
    assert late[6:12, 0].tolist() == [1, 1, 0, 1, 1, 1]
    assert early[6:12, 0].tolist() == [1, 1, 1, 1, 1, 0]


def test_runet_brings_the_day_type_to_each_of_96_customers():
    runet = pytest.importorskip("taiqu.jobs.repair.papers.runet")
    sampler = runet.ChannelSampler(panel_of(kw=homes(96, 2))[0], np.arange(96))
    before = sampler.at(np.array([30]))
    sampler.table[0, -1] += 1
    with runet.training.repeatable():
        network = runet.RUNet(blocks=6, filters=16)
    moved = np.subtract(
        *(runet.training.predict(network, s, chunk_rows=1) for s in (sampler.at(np.r_[30]), before))
    )
    assert moved.shape == (1, 100)
    assert moved.all()


@pytest.mark.parametrize("blocks", [2, 8])
def test_runet_goes_up_by_transposed_convolutions_at_any_depth_and_width(blocks):
    runet = pytest.importorskip("taiqu.jobs.repair.papers.runet")
    network = runet.RUNet(blocks, filters=2)
    assert sum(isinstance(one, runet.nn.ConvTranspose1d) for one in network.up.modules()) == blocks
    for rows in (5, 19):
        assert runet.training.predict(network, np.ones((1, 16, rows))).shape == (1, rows)


def test_runet_keeps_the_depth_and_width_that_validate_best(monkeypatch):
    runet = pytest.importorskip("taiqu.jobs.repair.papers.runet")

    def scored(build, *_, **__):
        loss = abs(build.keywords["blocks"] - 6) + build.keywords["filters"]
        return runet.training.Trained(build(), loss, 1)

    monkeypatch.setattr(runet.training, "train", scored)
    monkeypatch.setattr(runet, "ROUNDS", 1)
    batch, context = batch_of(readings(kw=homes(3, 8)))
    method = runet.RUNetRepair(context.settings)
    method.learn(training_panels(batch.areas, context.settings))
    assert json.loads(method.model[runet.SIZE]) == {"blocks": 6, "filters": 8}


def test_a_version_1_network_is_passed_over():
    pytest.importorskip("torch")
    panel, settings = panel_of(kw=holed(homes(2, 3), (0, 30)))
    old = {"shape.json": b'{"network": "runet", "filters": 8}', "weights.safetensors": b""}
    settings = settings.model_copy(update={"method": {"repair": "runet"}})
    found = METHODS.load(old | {"bands.json": b"{}"}, settings).predict(panel)
    assert found.fallback.tolist() == [True]
