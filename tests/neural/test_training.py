import numpy as np
import pytest

torch = pytest.importorskip("torch")

from taiqu.core.progress import tracker  # noqa: E402
from taiqu.neural.blocks import ResidualBlock, perceptron  # noqa: E402
from taiqu.neural.gan import train_gan  # noqa: E402
from taiqu.neural.training import Schedule, from_bytes, predict, to_bytes, train  # noqa: E402

X = np.random.default_rng(0).normal(size=(129, 2))
Y = X @ [[2.0], [-1.0]] + 0.5


def build():
    return perceptron(2, 16, 1)


def squared(net, x, y):
    return (net(x) - y).square().mean()


def fitted(seed=0, epochs=5, loss=squared, **more):
    schedule = Schedule(epochs, 32, 0.03, patience=3)
    return train(build, loss, (X, Y), schedule, seed=seed, name="test", **more)


def test_learns_a_plane():
    assert predict(fitted(epochs=40).net, np.array([[1.0, 1.0]]))[0, 0] == pytest.approx(
        1.5, abs=0.1
    )


def test_the_seed_alone_decides_and_the_callers_state_is_kept():
    torch.manual_seed(1)
    state, threads = torch.get_rng_state(), torch.get_num_threads()
    first = to_bytes(fitted().net)
    assert torch.equal(torch.get_rng_state(), state)
    torch.manual_seed(2)
    torch.set_num_threads(2)
    try:
        assert to_bytes(fitted().net) == first != to_bytes(fitted(seed=1).net)
        assert torch.get_num_threads() == 2
    finally:
        torch.set_num_threads(threads)


def test_stops_early_and_keeps_the_best_epoch():
    trained = fitted(epochs=50, held_out=(X, -Y))
    assert trained.epochs == 4
    assert trained.held_out_loss == pytest.approx(np.mean((predict(trained.net, X) + Y) ** 2), 1e-5)


def test_held_out_rows_get_the_same_masks_every_epoch():
    drawn = {True: set(), False: set()}

    def masked(net, x, y):
        drawn[net.training].add(torch.rand(1).item())
        return squared(net, x, y)

    fitted(epochs=3, loss=masked, held_out=(X, Y))
    assert (len(drawn[True]), len(drawn[False])) == (12, 1)


def test_reports_progress():
    seen = []
    token = tracker.set(lambda items, what, total: seen.append((what.text(), total)) or iter(items))
    fitted(epochs=2)
    tracker.reset(token)
    assert seen == [("Training test", 2)]


def test_a_stored_network_gives_each_row_the_same_result_in_any_company():
    net = fitted().net
    stored = from_bytes(build, to_bytes(net))
    np.testing.assert_array_equal(predict(stored, X[7:10]), predict(net, X)[7:10])
    assert predict(stored, X[:0]).shape == (0, 1)


def test_a_residual_block_starts_as_its_shortcut():
    values = torch.rand(4, 3, 5)
    assert torch.equal(ResidualBlock(3, 3)(values), values)
    assert ResidualBlock(3, 8, (False, True))(values).shape == (4, 8, 5)


def test_the_gan_learns_a_conditional_mean_and_spread():
    rng = np.random.default_rng(0)
    given = rng.choice([-1.0, 1.0], (600, 1))
    gan = train_gan(50 + 10 * given + rng.normal(0, 3, (600, 1)), given, steps=500, seed=0)
    for condition, mean in ((-1.0, 40), (1.0, 60)):
        made = gan.generate(np.full((500, 1), condition), seed=1)
        assert made.mean() == pytest.approx(mean, abs=1.5)
        assert made.std() == pytest.approx(3, abs=1.5)
