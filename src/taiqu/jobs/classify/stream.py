"""The differential RBF paper's stream classifier: a weighted ensemble, tested on each new block.

Duan, Xiang, Wu, Lu, Li and Sun. A member's MSE is the mean of (1 - p(true area))² on the block,
its weight is 1 / (MSE + ε), and one that does worse than chance, Σ p(c)(1 - p(c))², is replaced.
"""

from dataclasses import dataclass

import numpy as np

from taiqu.core.arrays import Floats, Ints, Mask
from taiqu.jobs.classify.member import Discriminant

EPSILON = 1e-3
HALF_LIVES_DAYS = (14, 4, 40, 8, 24)
MEMBER_HOURS = 18
LINEAR_SHARE = 0.2  # Of the office's mean load: curves are on a log scale above it.


@dataclass(frozen=True, eq=False)
class Classification:
    """[day, curve] each: the areas' curves, and then the unlabelled ones."""

    area: Ints  # -1 where nothing was predicted.
    probability: Floats
    own_probability: Floats
    distance: Floats  # From the predicted area; about 1 for its own curves.
    suspect: Mask  # It looks like another area, whose own curve does not look like itself either.


def chance_mse(labels: Ints) -> float:
    shares = np.bincount(labels) / len(labels)
    return float((shares * (1 - shares) ** 2).sum())


class Ensemble:
    def __init__(self, areas: int, size: int, seed: int) -> None:
        self._areas, self._random = areas, np.random.default_rng(seed)
        self.members = [self._new_member(place) for place in range(size)]
        self.weights = np.ones(size)

    def _new_member(self, place: int) -> Discriminant:
        hours = np.sort(self._random.permutation(24)[:MEMBER_HOURS])
        return Discriminant(self._areas, hours, HALF_LIVES_DAYS[place % len(HALF_LIVES_DAYS)])

    def test(self, curves: Floats, others: Floats, working: bool) -> tuple[Floats, Floats, Floats]:
        """Probabilities and distances [curve, area], and each member's p(label) [member, area]."""
        shape = (len(curves) + len(others), len(curves))
        (probabilities, distances), of_label = np.zeros((2, *shape), np.float32), []
        weights = (self.weights / self.weights.sum()).tolist()
        for member, weight in zip(self.members, weights, strict=True):
            chances, apart = member.scores(curves, others, working)
            probabilities += weight * chances
            distances += weight * apart
            of_label.append(chances.diagonal().astype(float))
        return probabilities, distances, np.array(of_label)

    def reweigh(self, of_label: Floats, labels: Ints) -> None:
        """From each member's probabilities of the true labels, [member, record]."""
        mse, chance = ((1 - of_label) ** 2).mean(axis=1), chance_mse(labels)
        for place in np.flatnonzero((mse > chance) & (chance > 0)):
            self.members[place], mse[place] = self._new_member(int(place)), chance
        self.weights = 1 / (mse + EPSILON)


def classify(
    kw: Floats, areas: int, working: Mask, block_days: int, ensemble: Ensemble
) -> Classification:
    """`kw` is [day, curve, hour]. A block is judged only by what was learnt from earlier ones."""
    shape = kw.shape[:2]
    probability, own_probability, distance = np.full((3, *shape), np.nan)
    result = Classification(
        np.full(shape, -1), probability, own_probability, distance, np.zeros(shape, bool)
    )
    read_days = np.flatnonzero(np.isfinite(kw[:, :areas, 0]).any(axis=1))
    scale_kw = LINEAR_SHARE * np.nanmean(np.abs(kw[read_days[:block_days], :areas]))
    curves = np.arcsinh(kw / (scale_kw or 1))
    for start in range(0, len(read_days), block_days):
        block, of_label, labels = read_days[start : start + block_days], [], []
        for day in block if start else ():
            by_member = _judge(ensemble, curves[day], areas, bool(working[day]), result, day)
            trusted = np.flatnonzero((result.area[day] >= 0)[:areas] & ~result.suspect[day, :areas])
            of_label.append(by_member[:, trusted])
            labels.append(trusted)
        if sum(map(len, labels)):
            ensemble.reweigh(np.concatenate(of_label, axis=1), np.concatenate(labels))
        for day in block:
            # Learning from swapped terminals would make the swap look right within a week or two.
            training = np.where(result.suspect[day, :areas, None], np.nan, curves[day, :areas])
            for member in ensemble.members:
                member.learn(training, bool(working[day]))
    return result


def _judge(
    ensemble: Ensemble, curves: Floats, areas: int, working: bool, result: Classification, day: int
) -> Floats:
    """Enters one day's verdicts, and gives each member's probabilities of the labels."""
    probabilities, distances, of_label = ensemble.test(curves[:areas], curves[areas:], working)
    judged = ~np.isnan(curves[:, 0])
    judged[:areas] &= np.any([member.known for member in ensemble.members], axis=0)
    rows = np.flatnonzero(judged)
    best = result.area[day, rows] = probabilities.argmax(axis=1)[rows]
    result.probability[day, rows] = probabilities[rows, best].clip(max=1)
    result.distance[day, rows] = distances[rows, best]
    result.own_probability[day, :areas] = probabilities.diagonal().clip(max=1)
    mismatched = judged[:areas] & (result.area[day, :areas] != np.arange(areas))
    result.suspect[day, :areas] = mismatched & mismatched[result.area[day, :areas]]
    return of_label
