"""K-Means++, a GAN and a perceptron per cluster (Fang, Qiu, Ji, Xia, Gong and Zhou).

Rates are first mapped onto the default class limits, so that one network serves areas whose
limits differ.
"""

import json
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn.functional import cross_entropy

from taiqu.core.arrays import Floats, Ints, ratio
from taiqu.core.settings.loss import LossSettings
from taiqu.jobs.loss import CLASSES
from taiqu.jobs.outlook.cases import (
    UNCOMPUTABLE,
    WINDOW_MONTHS,
    AreaMonths,
    OutlookMethod,
    RateForecast,
    classes_of,
    latest_known,
)
from taiqu.jobs.outlook.clusters import best_centres, nearest
from taiqu.jobs.outlook.last_month import LastMonth
from taiqu.neural import training
from taiqu.neural.blocks import perceptron
from taiqu.neural.gan import train_gan
from taiqu.stats.robust import known_median

FILE = "scales.json"
DEFAULT = LossSettings.model_validate({})
LEAST_ROWS = 200  # For a cluster's networks.
TAIL_SHARE = 0.005  # Min-max scaling leaves out so much at each end.
HELD_OUT_SHARE = 0.15  # The latest real rows, which stop the training.
QUANTILES = (0.5, 0.1, 0.9)
RATE, EARLIER, SIZE = 0, slice(1, 5), slice(5, 7)  # Of `_columns`.


def _build(as_published: bool = False) -> nn.Module:
    """From the three earlier rates, capacity, and whether last month had a rate."""
    net = perceptron(5, 64, 128, len(CLASSES) + len(QUANTILES))
    if as_published:
        for hidden in net[:-1].parameters():
            nn.init.uniform_(hidden, -1, 1)
    return net


def _loss(net: nn.Module, inputs: Tensor, classes: Tensor, rate: Tensor) -> Tensor:
    scores, rates = net(inputs).split(len(CLASSES), dim=1)
    error, level = rate[:, None] - rates, inputs.new_tensor(QUANTILES)
    pinball = torch.maximum(level * error, (level - 1) * error).sum(dim=1)
    return cross_entropy(scores, classes) + (pinball * (classes != UNCOMPUTABLE)).mean()


def _stretch(cases: AreaMonths) -> Floats:
    """How much wider each area's normal class is than the default."""
    return np.diff(cases.limits)[:, 0] / (DEFAULT.high_above - DEFAULT.negative_below)


def _columns(cases: AreaMonths, as_published: bool) -> Floats:
    """The month's rate; last month's, last year's and the year's so far; capacity; size."""
    latest = cases.latest_rate
    year_months = (cases.month.astype("M8[M]").astype(int) - 1) % 12 + 1
    in_year = np.arange(WINDOW_MONTHS, 0, -1) <= year_months[:, None]
    weights = np.nan_to_num(cases.supply_kwh, nan=1) * (in_year & ~np.isnan(cases.rates))
    so_far = ratio(np.nansum(cases.rates * weights, axis=1), weights.sum(axis=1))
    earlier = [np.where(np.isnan(rate), latest, rate) for rate in (cases.rates[:, -12], so_far)]
    rates = (np.array([cases.true_rate, latest, *earlier]) - cases.limits[:, 0]) / _stretch(cases)
    supply_kwh = (latest_known if as_published else known_median)(cases.supply_kwh)
    sizes = (cases.capacity_kva, supply_kwh, cases.customers)
    return np.column_stack([*(DEFAULT.negative_below + rates), *sizes])


@dataclass(frozen=True, eq=False)
class MinMaxScale:
    """Min-max scaling of `_columns` to (-1, 1). An unknown size takes the fleet's median."""

    low: Floats
    usual: Floats
    high: Floats

    def scaled(self, columns: Floats) -> Floats:
        known = np.where(np.isnan(columns), self.usual, columns)
        return ratio(2 * known - self.low - self.high, self.high - self.low, 0).clip(-2, 2)

    def rate(self, scaled: Floats) -> Floats:
        return self.low[RATE] + (scaled + 1) * (self.high - self.low)[RATE] / 2


def _inputs(scaled: Floats, last_class: Ints) -> Floats:
    return np.c_[scaled[:, EARLIER], last_class == UNCOMPUTABLE]


class BpOutlook(OutlookMethod):
    generates = False

    def fit(self, cases: AreaMonths) -> Self:
        possible = cases[~(np.abs(cases.true_rate) > 1) & (np.abs(cases.latest_rate) <= 1)]
        if (possible.true_class != UNCOMPUTABLE).sum() < LEAST_ROWS:
            self.model = LastMonth(self.settings).fit(cases).model
            return self
        cases = possible[np.argsort(possible.month, kind="stable")]
        columns = _columns(cases, self.settings.outlook.as_published)
        columns[:, np.isnan(columns).all(axis=0)] = 0
        scales = MinMaxScale(*np.nanquantile(columns, [TAIL_SHARE, 0.5, 1 - TAIL_SHARE], axis=0))
        scaled = scales.scaled(columns)
        centres = best_centres(
            scaled[cases.true_class != UNCOMPUTABLE, SIZE], LEAST_ROWS, self.settings.seed
        )
        cluster = nearest(scaled[:, SIZE], centres)
        stored = [part.tolist() for part in (centres, scales.low, scales.usual, scales.high)]
        self.model = {FILE: json.dumps(stored).encode()} | {
            f"{k}.safetensors": self._trained(cases[cluster == k], scaled[cluster == k], scales)
            for k in range(len(centres))
        }
        return self

    def _trained(self, cases: AreaMonths, scaled: Floats, scales: MinMaxScale) -> bytes:
        options, cut = self.settings.outlook, round(len(cases) * (1 - HELD_OUT_SHARE))
        real = (_inputs(scaled, cases.last_class), cases.true_class, scaled[:, RATE])
        rows: training.Rows = [part[:cut] for part in real]
        examples = scaled[:cut, : EARLIER.stop][cases.true_class[:cut] != UNCOMPUTABLE]
        if self.generates and len(examples):
            gan = train_gan(
                examples, np.zeros((len(examples), 0)), options.gan_steps, self.settings.seed
            )
            made = gan.generate(np.zeros((options.generated_rows, 0)), self.settings.seed)
            limits = np.array([DEFAULT.negative_below, DEFAULT.high_above])
            classes = classes_of(scales.rate(made[:, RATE]), limits)
            added = (_inputs(made, np.zeros(len(made), int)), classes, made[:, RATE])
            rows = [np.concatenate(pair) for pair in zip(rows, added, strict=True)]
        trained = training.train(
            lambda: _build(options.as_published),
            _loss,
            rows,
            training.Schedule(
                options.network_epochs, batch_rows=128, learning_rate=0.001, patience=6
            ),
            seed=self.settings.seed,
            name=self.label,
            held_out=[part[cut:] for part in real],
        )
        return training.to_bytes(trained.net)

    def predict(self, cases: AreaMonths) -> RateForecast:
        if FILE not in self.model:
            return replace(
                LastMonth(self.settings, self.model).predict(cases), fallback="last-month"
            )
        centres, *bounds = map(np.array, json.loads(self.model[FILE]))
        scales = MinMaxScale(*bounds)
        scaled = scales.scaled(_columns(cases, self.settings.outlook.as_published))
        inputs, cluster = _inputs(scaled, cases.last_class), nearest(scaled[:, SIZE], centres)
        outputs = np.zeros((len(cases), len(CLASSES) + len(QUANTILES)))
        for k in np.unique(cluster):
            net = training.from_bytes(_build, self.model[f"{k}.safetensors"])
            outputs[cluster == k] = training.predict(net, inputs[cluster == k])
        scores, quantiles = np.hsplit(outputs, [len(CLASSES)])
        odds = np.exp(scores - scores.max(axis=1, keepdims=True))
        rates = scales.rate(np.sort(quantiles).T[[1, 0, 2]]) - DEFAULT.negative_below
        rates = cases.limits[:, 0] + rates * _stretch(cases)
        return RateForecast(rates, odds / odds.sum(axis=1, keepdims=True), odds.argmax(axis=1))


class GanBp(BpOutlook):
    generates = True
