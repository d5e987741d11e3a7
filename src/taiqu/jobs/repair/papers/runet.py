"""RU-Net, a residual U-Net across an area's customers, and the autoencoder it is compared with.

Cui, Zhao, Qu, Song, Pu and Mi. A sample is one time step of one channel. The weights slide along
the customers, so one network serves areas of any size. docs/repair.md lists the departures.
"""

import json
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import lru_cache, partial
from itertools import pairwise, product
from typing import TypeAlias

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from taiqu.core.arrays import Floats, Ints
from taiqu.core.fill import by_rules
from taiqu.jobs.repair import holdout
from taiqu.jobs.repair.panel import Panel
from taiqu.jobs.repair.point import PointRepair, standardised
from taiqu.neural import training
from taiqu.neural.blocks import ResidualBlock, convolution

WEATHER = ("temp_c", "humidity_pct", "wind_ms")
STEPS_BEFORE, WEEKS_BEFORE = 3, 2
LAYERS = 1 + STEPS_BEFORE + WEEKS_BEFORE
INPUTS = 2 * LAYERS + len(WEATHER) + 1
AUTOENCODER_FILTERS = 16
MOST_DEVIATIONS = 10
ROUNDS, ROUND_SAMPLES, HIDDEN_SHARE = 12, 1000, 0.3
HELD_OUT_SAMPLES, CHUNK_SAMPLES = 384, 2048
SCHEDULE = training.Schedule(0, batch_rows=16, learning_rate=3e-3, epoch_rows=960, patience=4)
TRIAL_EPOCHS = 2
WEIGHTS, SIZE = "weights.safetensors", "size.json"

Size: TypeAlias = dict[str, int]  # A network's arguments.


class RUNet(nn.Module):
    """Half of the residual blocks go down and half up, with a shortcut across each mirrored pair.

    A block down convolves twice and pools. A block up upsamples, adds its mirror's feature maps,
    and then has two transposed convolutions.
    """

    def __init__(self, blocks: int, filters: int) -> None:
        super().__init__()
        widths = [filters * 2**level for level in range(blocks // 2)]
        self.down = nn.ModuleList(
            ResidualBlock(*pair, normalised=(level > 0, True))
            for level, pair in enumerate(pairwise([INPUTS, *widths]))
        )
        self.up = nn.ModuleList(
            ResidualBlock(*pair, transposed=True) for pair in pairwise([*widths[::-1], filters])
        )
        self.last = convolution(filters, 1, normalised=False)

    def forward(self, samples: Tensor) -> Tensor:
        state, mirrored = samples, []
        for block in self.down:
            mirrored.append(block(state))
            state = functional.max_pool1d(mirrored[-1], 2, ceil_mode=True)
        for block, mirror in zip(self.up, reversed(mirrored), strict=True):
            upsampled = functional.interpolate(state, scale_factor=2.0)
            state = block(upsampled[..., : mirror.shape[-1]] + mirror)
        return self.last(state)[:, 0] + samples[:, 0]


class Autoencoder(nn.Module):
    """A denoising convolutional autoencoder: one level down and up, with no shortcuts."""

    def __init__(self, filters: int) -> None:
        super().__init__()
        self.layers = nn.Sequential(
            *(convolution(INPUTS, filters, False), nn.ReLU(), nn.MaxPool1d(2, ceil_mode=True)),
            *(convolution(filters, 2 * filters, False), nn.ReLU()),
            *(nn.ConvTranspose1d(2 * filters, filters, 2, stride=2), nn.ReLU()),
            convolution(filters, 1, False),
        )

    def forward(self, samples: Tensor) -> Tensor:
        return self.layers(samples)[:, 0, : samples.shape[-1]]


class ChannelSampler:
    """One channel of a panel as samples: the customers, three weather rows and the day type."""

    def __init__(self, panel: Panel, series: Ints) -> None:
        grid, days = panel.grid, panel.days
        scaled, self.mean, self.deviation = standardised(panel.values[series])
        weather = np.array([panel.weather.on(name, grid) for name in WEATHER])
        weather[np.isnan(weather).all(axis=1)] = 0
        day_type = np.where(days.holiday, 2, ~days.working)[grid.day]
        rows = np.vstack([by_rules(scaled, grid, days), standardised(weather)[0], day_type])
        known = ~np.isnan(np.vstack([scaled, weather, day_type]))
        self.table = np.array(
            [np.nan_to_num(rows).clip(-MOST_DEVIATIONS, MOST_DEVIATIONS), known], np.float32
        )
        weeks = 7 * grid.per_day * np.arange(1, WEEKS_BEFORE + 1)
        self.lags = np.concatenate([np.arange(STEPS_BEFORE + 1), weeks])

    def at(self, times: Ints) -> Floats:
        """[sample, layer, row]: 6 layers of values and 6 of the mask, both 0 before the start.

        Four more layers repeat the weather and day type in every row, as a kernel that slides
        along the rows would bring them only to the last customers.
        """
        stacked = times[:, None] - self.lags
        samples = self.table[:, :, stacked.clip(0)] * (stacked >= 0)
        samples = samples.transpose(2, 0, 3, 1).reshape(len(times), 2 * LAYERS, -1)
        conditions = samples[:, 0, len(self.mean) :, None].repeat(samples.shape[-1], axis=2)
        return np.concatenate([samples, conditions], axis=1)


def _widened(rows: Floats, width: int) -> Floats:
    """The last axis padded with zeros, so that areas of different sizes share a batch."""
    return np.pad(rows, [(0, 0)] * (rows.ndim - 1) + [(0, width - rows.shape[-1])])


def _channels(panel: Panel) -> Iterator[tuple[Ints, Ints, ChannelSampler]]:
    """For each channel with gaps to fill: its series, the times of those gaps, and its samples."""
    for channel in np.unique(panel.channel[panel.wanted.any(axis=1)]):
        series = np.flatnonzero(panel.channel == channel)
        yield (
            series,
            np.flatnonzero(panel.wanted[series].any(axis=0)),
            ChannelSampler(panel, series),
        )


def _training_rows(
    panels: Sequence[Panel], visible_weight: float, seed: int
) -> tuple[list[Floats], list[Floats]]:
    """Samples, targets and loss weights: to train on, and from every fifth day to validate on."""
    rng, parts = np.random.default_rng(seed), []
    for panel, truth in holdout.masked_panels(panels, ROUNDS, seed, HIDDEN_SHARE):
        whole, cells = panel.values.copy(), panel.wanted.sum()
        whole[panel.wanted] = truth
        for series, times, sampler in _channels(panel):
            quota = 1 + ROUND_SAMPLES * panel.wanted[series].sum() // cells
            times = rng.permutation(times)[:quota]
            target = (whole[np.ix_(series, times)] - sampler.mean) / (sampler.deviation + 1e-9)
            weight = np.where(panel.wanted[np.ix_(series, times)], 1, visible_weight)
            weight[np.isnan(target)] = 0
            target = np.nan_to_num(target).clip(-MOST_DEVIATIONS, MOST_DEVIATIONS)
            parts.append((sampler.at(times), target.T, weight.T, panel.grid.day[times] % 5 == 4))
    if not parts:
        return [], []
    *columns, held = zip(*parts, strict=True)
    width = max(samples.shape[-1] for samples in columns[0])
    rows = [np.concatenate([_widened(part, width) for part in column]) for column in columns]
    order, held_out = rng.permutation(len(rows[0])), np.concatenate(held)
    picks = order[~held_out[order]], order[held_out[order]][:HELD_OUT_SAMPLES]
    return [column[picks[0]] for column in rows], [column[picks[1]] for column in rows]


def _loss(net: nn.Module, samples: Tensor, target: Tensor, weight: Tensor) -> Tensor:
    return torch.sum(weight * (net(samples) - target) ** 2) / weight.sum()


@lru_cache(maxsize=2)
def _stored(network: Callable[..., nn.Module], size: bytes, weights: bytes) -> nn.Module:
    return training.from_bytes(partial(network, **json.loads(size)), weights)


class RUNetRepair(PointRepair):
    network: Callable[..., nn.Module] = RUNet

    def sizes(self) -> list[Size]:
        """Those to try. The last is taken where there is nothing to validate on."""
        settings = self.settings.repair
        pairs = product(settings.runet_blocks, settings.runet_filters)
        return [{"blocks": blocks, "filters": filters} for blocks, filters in pairs]

    def learn(self, panels: Sequence[Panel]) -> None:
        seed, settings = self.settings.seed, self.settings.repair
        rows, held_out = _training_rows(panels, settings.visible_weight, seed)
        if not rows or len(rows[0]) < SCHEDULE.batch_rows:
            return

        def trained(size: Size, epochs: int) -> training.Trained[nn.Module]:
            build, schedule = partial(self.network, **size), replace(SCHEDULE, epochs=epochs)
            return training.train(
                build, _loss, rows, schedule, seed=seed, name=self.label, held_out=held_out
            )

        sizes, trial_epochs = self.sizes(), min(TRIAL_EPOCHS, settings.epochs)
        best = sizes[-1]
        if len(sizes) > 1 and len(held_out[0]):
            best = min(sizes, key=lambda size: trained(size, trial_epochs).held_out_loss)
        self.model = {
            WEIGHTS: training.to_bytes(trained(best, settings.epochs).net),
            SIZE: json.dumps(best).encode(),
        }

    def estimate(self, panel: Panel) -> Floats:
        filled = np.full(panel.values.shape, np.nan)
        for series, times, sampler in _channels(panel) if SIZE in self.model else ():
            net = _stored(self.network, self.model[SIZE], self.model[WEIGHTS])
            for chunk in np.split(times, range(CHUNK_SAMPLES, len(times), CHUNK_SAMPLES)):
                scaled = training.predict(net, sampler.at(chunk), chunk_rows=64)[:, : len(series)]
                filled[np.ix_(series, chunk)] = sampler.mean + sampler.deviation * scaled.T
        return filled[panel.wanted]


class AutoencoderRepair(RUNetRepair):
    network = Autoencoder

    def sizes(self) -> list[Size]:
        return [{"filters": AUTOENCODER_FILTERS}]
