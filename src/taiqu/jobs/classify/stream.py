"""The differential RBF paper's stream classifier: a weighted ensemble, tested on each new block.

Duan, Xiang, Wu, Lu, Li and Sun. A member's MSE is the mean of (1 - p(true area))² on the block,
its weight is 1 / (MSE + ε), and one that does worse than chance, Σ p(c)(1 - p(c))², is replaced.
"""

from dataclasses import dataclass

import numpy as np

from taiqu.core.arrays import Floats, Ints, Mask
from taiqu.jobs.classify.member import Member

EPSILON = 1e-3
HALF_LIVES_DAYS = (14, 4, 40, 8, 24)
MEMBER_HOURS = 18
LINEAR_SHARE = 0.2  # Of the office's mean load: curves are on a log scale above it.


@dataclass(frozen=True, eq=False)
class Verdicts:
    """[day, curve] each: the areas' curves, and then the unlabelled ones."""

    area: Ints  # -1 where nothing was predicted.
    probability: Floats
    own_probability: Floats
    distance: Floats  # From the predicted area; about 1 for its own curves.
    suspect: Mask  # It looks like an area whose own curve looks like another's, too.


def chance_mse(labels: Ints) -> float:
    shares = np.bincount(labels) / len(labels)
    return float((shares * (1 - shares) ** 2).sum())


class Ensemble:
    def __init__(self, areas: int, size: int, seed: int) -> None:
        self._areas, self._random = areas, np.random.default_rng(seed)
        self.members = [self._new_member(place) for place in range(size)]
        self.weights = np.ones(size)

    def _new_member(self, place: int) -> Member:
        hours = np.sort(self._random.permutation(24)[:MEMBER_HOURS])
        return Member(self._areas, hours, HALF_LIVES_DAYS[place % len(HALF_LIVES_DAYS)])

    def test(self, curves: Floats, others: Floats, working: bool) -> tuple[Floats, Floats, Floats]:
        """Probabilities and distances [curve, area], and each member's p(label) [member, area]."""
        shape = (len(curves) + len(others), len(curves))
        probabilities, distances, own = np.zeros(shape), np.zeros(shape), []
        for member, weight in zip(self.members, self.weights / self.weights.sum(), strict=True):
            likelihoods, apart = member.scores(curves, others, working)
            found = np.exp(likelihoods - likelihoods.max(axis=1, keepdims=True))
            found /= found.sum(axis=1, keepdims=True)
            probabilities += weight * found
            distances += weight * apart
            own.append(found.diagonal())
        return probabilities, distances, np.array(own)

    def reweigh(self, own: Floats, labels: Ints) -> None:
        """From each member's probabilities of the true labels, [member, record]."""
        mse, chance = ((1 - own) ** 2).mean(axis=1), chance_mse(labels)
        for place in np.flatnonzero((mse > chance) & (chance > 0)):
            self.members[place], mse[place] = self._new_member(int(place)), chance
        self.weights = 1 / (mse + EPSILON)


def classify(
    kw: Floats, areas: int, working: Mask, block_days: int, ensemble: Ensemble
) -> Verdicts:
    """`kw` is [day, curve, hour]. A block is judged only by what was learnt from earlier ones."""
    shape = kw.shape[:2]
    probability, own_probability, distance = np.full((3, *shape), np.nan)
    found = Verdicts(
        np.full(shape, -1), probability, own_probability, distance, np.zeros(shape, bool)
    )
    read_days = np.flatnonzero(np.isfinite(kw[:, :areas, 0]).any(axis=1))
    scale_kw = LINEAR_SHARE * np.nanmean(np.abs(kw[read_days[:block_days], :areas]))
    curves = np.arcsinh(kw / (scale_kw or 1))
    for start in range(0, len(read_days), block_days):
        block, own, labels = read_days[start : start + block_days], [], []
        for day in block if start else ():
            by_member = _judge(ensemble, curves[day], areas, bool(working[day]), found, day)
            trusted = np.flatnonzero((found.area[day] >= 0)[:areas] & ~found.suspect[day, :areas])
            own.append(by_member[:, trusted])
            labels.append(trusted)
        if sum(map(len, labels)):
            ensemble.reweigh(np.concatenate(own, axis=1), np.concatenate(labels))
        for day in block:
            # Learning from swapped terminals would make the swap look right within a week or two.
            taught = np.where(found.suspect[day, :areas, None], np.nan, curves[day, :areas])
            for member in ensemble.members:
                member.learn(taught, bool(working[day]))
    return found


def _judge(
    ensemble: Ensemble, curves: Floats, areas: int, working: bool, found: Verdicts, day: int
) -> Floats:
    """Enters one day's verdicts, and gives each member's probabilities of the labels."""
    probabilities, distances, own = ensemble.test(curves[:areas], curves[areas:], working)
    judged = ~np.isnan(curves[:, 0])
    judged[:areas] &= np.any([member.known for member in ensemble.members], axis=0)
    rows = np.flatnonzero(judged)
    best = found.area[day, rows] = probabilities[rows].argmax(axis=1)
    found.probability[day, rows] = probabilities[rows, best]
    found.distance[day, rows] = distances[rows, best]
    found.own_probability[day, :areas] = probabilities.diagonal()
    astray = judged[:areas] & (found.area[day, :areas] != np.arange(areas))
    found.suspect[day, :areas] = astray & astray[found.area[day, :areas]]
    return own
