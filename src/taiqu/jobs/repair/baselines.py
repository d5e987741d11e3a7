"""The methods that the papers compare with, and the trade's two simplest."""

import numpy as np

from taiqu.core import fill
from taiqu.core.arrays import Floats
from taiqu.core.step import Model
from taiqu.jobs.repair.attributes import attributes_for
from taiqu.jobs.repair.panel import Panel
from taiqu.jobs.repair.plain import Plain, standardised

NEIGHBOURS = 10
TREES, TREE_ROWS = 20, 1000


def _linear(panel: Panel, model: Model) -> Floats:
    return fill.linear(panel.values)[panel.wanted]


def _like_day(panel: Panel, model: Model) -> Floats:
    return fill.like_day(panel.values, panel.grid, panel.days)[panel.wanted]


def _cubic(panel: Panel, model: Model) -> Floats:
    """A cubic spline through a series' readings. It has no answer beyond the first and last."""
    from scipy.interpolate import CubicSpline

    filled = panel.values.copy()
    for series in np.flatnonzero(panel.wanted.any(axis=1)):
        known, gaps = (
            np.flatnonzero(~np.isnan(filled[series])),
            np.flatnonzero(panel.wanted[series]),
        )
        if len(known) > 1:
            filled[series, gaps] = CubicSpline(known, filled[series, known], extrapolate=False)(
                gaps
            )
    return filled[panel.wanted]


def _knn(panel: Panel, model: Model) -> Floats:
    """The mean over the time steps at which the panel's other series were most alike."""
    from sklearn.impute import KNNImputer

    scaled, mean, deviation = standardised(panel.values)
    steps = panel.wanted.any(axis=0)
    imputer = KNNImputer(n_neighbors=NEIGHBOURS).fit(scaled.T)
    scaled[:, steps] = imputer.transform(scaled[:, steps].T).T
    return (mean + deviation * scaled)[panel.wanted]


def _forest(panel: Panel, model: Model) -> Floats:
    """A random forest per series, on the attributes that go most closely with it."""
    from sklearn.ensemble import RandomForestRegressor

    parts = []
    for series, attributes, _ in attributes_for(panel):
        target, records = panel.values[series], np.nan_to_num(attributes.T, nan=0.5)
        known = ~np.isnan(target)
        forest = RandomForestRegressor(
            TREES,
            min_samples_leaf=3,
            max_features=0.5,
            max_samples=min(TREE_ROWS, int(known.sum())),
            random_state=panel.seed,
        )
        parts.append(
            forest.fit(records[known], target[known]).predict(records[panel.wanted[series]])
        )
    return np.concatenate(parts)


LINEAR, LIKE_DAY, CUBIC = Plain(_linear), Plain(_like_day), Plain(_cubic)
KNN, FOREST = Plain(_knn), Plain(_forest)
