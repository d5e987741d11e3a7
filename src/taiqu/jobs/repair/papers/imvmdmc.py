"""IMVMDMC: a gap takes the value of the most similar record in its K-means set.

Li, Wei, Gan, Wang and Mo, "Identification of missing voltage data by multi-dimensional correlation
analysis". A record is a time step. docs/repair.md lists where this departs from the paper.
"""

import warnings
from dataclasses import dataclass

import numpy as np
from scipy.spatial.distance import cdist
from sklearn.cluster import KMeans
from sklearn.exceptions import ConvergenceWarning

from taiqu.core.arrays import Floats, Ints, Mask, ratio
from taiqu.jobs.repair.panel import Panel
from taiqu.jobs.repair.papers.attributes import attributes_for
from taiqu.jobs.repair.point import PointRepair
from taiqu.stats.association import entropy_weights, unit_scaled

ALPHA, BETA, PSI = 0.3, 0.5, 0.6  # Related, strongly related, and the least similarity accepted.
WEAK_ATTRIBUTES = 3
SET_RECORDS, MOST_SETS = 400, 64
CANDIDATES = 5
KERNEL_RECORDS, KERNEL_CLUSTERS, KERNEL_ROUNDS = 300, 4, 20
INLIER_SHARE = 0.99
CHUNK = 1024


def error_expectation(closeness: Floats) -> Floats:
    """Equation 5, as Cov² / (Var X Var Y): the share of expected squared error that X removes."""
    return closeness**2


def strong_attributes(closeness: Floats) -> Ints:
    """Of those whose |r| is past α, those past β; failing any, the best three. |r| descends."""
    related = np.flatnonzero(closeness > ALPHA)
    strong = related[error_expectation(closeness[related]) > BETA]
    return strong if len(strong) else related[:WEAK_ATTRIBUTES]


def similarity(queries: Floats, records: Floats, weights: Floats) -> Floats:
    """[query, record]: Σ w (1 - |difference|) over a query's known attributes, with Σ w = 1.

    An attribute that only the record lacks counts as wholly unlike.
    """
    alike = np.zeros((len(queries), len(records)))
    for weight, asked, stored in zip(weights, queries.T, records.T, strict=True):
        alike += weight * np.fmax(1 - np.abs(asked[:, None] - stored), 0)
    return ratio(alike, (~np.isnan(queries) @ weights)[:, None], 0)


@dataclass(frozen=True, eq=False)
class KernelClusters:
    """Kernel k-means with a Gaussian kernel, on a bounded sample of records."""

    records: Floats
    width: float
    shares: Floats  # [record, cluster]: 1 / size for members.
    tightness: Floats  # [cluster]: the mean kernel between members.
    limits: Floats  # [cluster]: the distance past which a record is an outlier.

    @staticmethod
    def of(records: Floats, rng: np.random.Generator) -> "KernelClusters":
        records = records[rng.permutation(len(records))[:KERNEL_RECORDS]]
        squares = cdist(records, records, "sqeuclidean")
        width = float(np.median(squares)) + 1e-9
        kernel, label = np.exp(-squares / width), squares[:KERNEL_CLUSTERS].argmin(axis=0)
        for _ in range(KERNEL_ROUNDS):
            members = np.equal.outer(label, np.unique(label))
            shares = members / members.sum(axis=0)
            tightness = (shares * (kernel @ shares)).sum(axis=0)
            distances, before = 1 - 2 * kernel @ shares + tightness, label
            if ((label := distances.argmin(axis=1)) == before).all():
                break
        limits = np.nanquantile(np.where(members, distances, np.nan), INLIER_SHARE, axis=0)
        return KernelClusters(records, width, shares, tightness, limits + 1e-9)

    def outliers(self, records: Floats) -> Mask:
        kernel = np.exp(-cdist(records, self.records, "sqeuclidean") / self.width)
        distances = 1 - 2 * kernel @ self.shares + self.tightness
        return distances.min(axis=1) > self.limits[distances.argmin(axis=1)]


def _checked(queries: Floats, records: Floats, alike: Floats, check: KernelClusters) -> Ints:
    """Each query's most similar record whose value does not make it an outlier, or -1.

    A query that is an outlier with every value tried is one by its measured attributes. That says
    nothing against a value, so it keeps the most similar.
    """
    chosen = np.where(alike.max(axis=1) >= PSI, alike.argmax(axis=1), -1)
    waiting = np.arange(len(queries))
    for _ in range(CANDIDATES):
        best, similar = alike.argmax(axis=1), alike.max(axis=1) >= PSI
        trial, asked = records[best], queries[waiting]
        trial[:, :-1] = np.where(np.isnan(asked), trial[:, :-1], asked)
        accepted = similar & ~check.outliers(trial)
        chosen[waiting[accepted]] = best[accepted]
        alike[np.arange(len(best)), best] = -1
        waiting, alike = waiting[similar & ~accepted], alike[similar & ~accepted]
    return chosen


def donors(target: Floats, attributes: Floats, queries: Floats, seed: int) -> Ints:
    """For each query, the record whose target it takes, or -1. All are scaled from 0 to 1."""
    weights, rng = entropy_weights(attributes.T), np.random.default_rng(seed)
    whole = np.column_stack(
        [np.where(np.isnan(attributes), np.nanmean(attributes, axis=0), attributes), target]
    )
    sets = KMeans(np.clip(len(whole) // SET_RECORDS, 1, MOST_SETS), n_init=1, random_state=seed)
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", ConvergenceWarning)  # Fewer distinct records than sets.
        labels = sets.fit_predict(whole)
    used = np.unique(labels)
    apart = np.nansum((queries[:, None] - sets.cluster_centers_[used, :-1]) ** 2, axis=2)
    joins, check = used[apart.argmin(axis=1)], KernelClusters.of(whole, rng)
    chosen = np.full(len(queries), -1)
    for label in np.unique(joins):
        members, joined = np.flatnonzero(labels == label), np.flatnonzero(joins == label)
        for waiting in np.split(joined, range(CHUNK, len(joined), CHUNK)):
            alike = similarity(queries[waiting], attributes[members], weights)
            asked = queries[waiting]
            chosen[waiting] = np.append(members, -1)[_checked(asked, whole[members], alike, check)]
    return chosen


class Imvmdmc(PointRepair):
    def estimate(self, panel: Panel) -> Floats:
        parts = []
        for series, attributes, closeness in attributes_for(panel):
            target, records = panel.values[series], attributes[strong_attributes(closeness)].T
            known, queries = ~np.isnan(target), records[panel.wanted[series]]
            chosen = np.full(len(queries), -1)
            if records.size:
                chosen = donors(unit_scaled(target[known]), records[known], queries, panel.seed)
            parts.append(np.append(target[known], np.nan)[chosen])
        return np.concatenate(parts)
