"""The methods that the papers compare with, and the trade's two simplest."""

import numpy as np

from taiqu.core import fill
from taiqu.core.arrays import Floats
from taiqu.jobs.repair.panel import Panel
from taiqu.jobs.repair.papers.attributes import attributes_for
from taiqu.jobs.repair.point import PointRepair, standardised

NEIGHBOURS = 10
TREES, TREE_ROWS = 20, 1000


class Linear(PointRepair):
    def estimate(self, panel: Panel) -> Floats:
        return fill.linear(panel.values)[panel.wanted]


class LikeDay(PointRepair):
    def estimate(self, panel: Panel) -> Floats:
        return fill.like_day(panel.values, panel.grid, panel.days)[panel.wanted]


class Cubic(PointRepair):
    """A cubic spline through a series' readings. It has no answer beyond the first and last."""

    def estimate(self, panel: Panel) -> Floats:
        from scipy.interpolate import CubicSpline

        filled = panel.values.copy()
        for series, wanted in zip(filled, panel.wanted, strict=True):
            if wanted.any() and len(known := np.flatnonzero(~np.isnan(series))) > 1:
                spline = CubicSpline(known, series[known], extrapolate=False)
                series[wanted] = spline(np.flatnonzero(wanted))
        return filled[panel.wanted]


class NearestNeighbours(PointRepair):
    """The mean over the times at which the panel's other series were most alike."""

    def estimate(self, panel: Panel) -> Floats:
        from sklearn.impute import KNNImputer

        scaled, mean, deviation = standardised(panel.values)
        times = panel.wanted.any(axis=0)
        imputer = KNNImputer(n_neighbors=NEIGHBOURS).fit(scaled.T)
        scaled[:, times] = imputer.transform(scaled[:, times].T).T
        return (mean + deviation * scaled)[panel.wanted]


class RandomForest(PointRepair):
    """A forest per series, on the attributes that correlate best with it."""

    def estimate(self, panel: Panel) -> Floats:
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
            ).fit(records[known], target[known])
            parts.append(forest.predict(records[panel.wanted[series]]))
        return np.concatenate(parts)
