"""K-Means++ with the number of clusters chosen by silhouette."""

import numpy as np

from taiqu.core.arrays import Floats, Ints

MOST_CLUSTERS = 6
SILHOUETTE_ROWS = 2000


def nearest(points: Floats, centres: Floats) -> Ints:
    return np.square(points[:, None] - centres).sum(axis=2).argmin(axis=1)


def best_centres(points: Floats, least_rows: int, seed: int) -> Floats:
    """[cluster, column]. A split that leaves a cluster with under `least_rows` is passed over."""
    from sklearn.cluster import KMeans
    from sklearn.metrics import silhouette_score

    best_score, best = -np.inf, points.mean(axis=0, keepdims=True)
    for count in range(2, min(MOST_CLUSTERS, len(np.unique(points, axis=0))) + 1):
        means = KMeans(count, init="k-means++", n_init=2, random_state=seed).fit(points)
        if np.bincount(means.labels_, minlength=count).min() >= least_rows:
            score = silhouette_score(
                points, means.labels_, sample_size=SILHOUETTE_ROWS, random_state=seed
            )
            if score > best_score:
                best_score, best = score, means.cluster_centers_
    return best
