"""The one training loop, and the way from a network to bytes and back."""

import math
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from copy import deepcopy
from dataclasses import dataclass
from typing import Any, Generic, TypeAlias, TypeVar

import numpy as np
import safetensors.torch
import torch
from numpy.typing import NDArray
from torch import Tensor, nn

from taiqu.core.arrays import Floats
from taiqu.core.messages import Message
from taiqu.core.pace import paced
from taiqu.core.progress import track

Net = TypeVar("Net", bound=nn.Module)
Rows: TypeAlias = Sequence[NDArray[Any]]  # Arrays that share their first axis.

DEVICE = torch.device("cuda" if torch.cuda.is_available() else "cpu")
CHUNK_ROWS = 256
LARGEST_GRADIENT = 5.0


@dataclass(frozen=True)
class Schedule:
    """Adam, with a rate that falls along a cosine to zero at the last epoch."""

    epochs: int
    batch_rows: int = 64
    learning_rate: float = 1e-3
    epoch_rows: int | None = None  # An epoch draws at most so many rows, which bounds the time.
    patience: int = 10  # Epochs without a better held-out loss before stopping.
    weight_decay: float = 0.0
    momentum: float = 0.9


@dataclass(frozen=True)
class Trained(Generic[Net]):
    net: Net  # In evaluation mode, with the weights of its best epoch.
    held_out_loss: float  # NaN without held-out rows.
    epochs: int


@contextmanager
def repeatable(seed: int = 0) -> Iterator[None]:
    """Seeded and on one thread, as sums depend on the thread count. Puts both back afterwards."""
    threads, cudnn = torch.get_num_threads(), torch.backends.cudnn
    torch.set_num_threads(1)
    try:
        devices = [DEVICE] if DEVICE.type == "cuda" else []
        with torch.random.fork_rng(devices), cudnn.flags(cudnn.enabled, deterministic=True):
            torch.default_generator.manual_seed(seed)
            if devices:
                torch.cuda.manual_seed(seed)
            yield
    finally:
        torch.set_num_threads(threads)


def tensor(values: NDArray[Any]) -> Tensor:
    """On the device. Floats become 32-bit; masks and integers keep their type."""
    kind = np.float32 if values.dtype.kind == "f" else values.dtype
    return torch.from_numpy(np.array(values, kind, order="C")).to(DEVICE)


def train(
    build: Callable[[], Net],
    loss: Callable[..., Tensor],
    rows: Rows,
    schedule: Schedule,
    *,
    seed: int,
    name: str,
    held_out: Rows = (),
) -> Trained[Net]:
    """Builds a network and minimises `loss(net, *tensors)`, a mean over some of the `rows`.

    `loss` may draw masks or noise from torch's generator. Held-out rows get the same draws in
    every epoch, so their losses compare. Without held-out rows every epoch is run.
    """
    with repeatable(seed):
        net, data = build().to(DEVICE), [tensor(column) for column in rows]
        checks = [tensor(column) for column in held_out if len(column)]
        optimiser = torch.optim.AdamW(
            net.parameters(),
            betas=(schedule.momentum, 0.999),
            weight_decay=schedule.weight_decay,
            fused=True,
        )
        best_loss, best_epoch, best_state, epoch = math.inf, 0, None, 0
        what = Message("neural.training", name=name)
        epochs = track(range(1, schedule.epochs + 1), what, schedule.epochs)
        for epoch in paced(epochs, what, schedule.epochs):
            fall = (1 + math.cos(math.pi * (epoch - 1) / schedule.epochs)) / 2
            optimiser.param_groups[0]["lr"] = schedule.learning_rate * fall
            net.train()
            order = torch.randperm(len(data[0]))[: schedule.epoch_rows]
            # Even batches: a last one of a single row would break batch normalisation.
            for picks in order.tensor_split(max(len(order) // schedule.batch_rows, 1)):
                optimiser.zero_grad()
                torch.autograd.backward(loss(net, *(column[picks] for column in data)))
                nn.utils.clip_grad_norm_(net.parameters(), LARGEST_GRADIENT, foreach=True)
                optimiser.step()
            if not checks:
                continue
            if (now := _held_out_loss(net, loss, checks, seed)) < best_loss:
                best_loss, best_epoch, best_state = now, epoch, deepcopy(net.state_dict())
            elif epoch - best_epoch >= schedule.patience:
                break
    if best_state is not None:
        net.load_state_dict(best_state)
    return Trained(net.eval(), best_loss if checks else math.nan, epoch)


def _held_out_loss(
    net: nn.Module, loss: Callable[..., Tensor], data: list[Tensor], seed: int
) -> float:
    net.eval()
    with repeatable(seed), torch.no_grad():
        chunks = zip(*(torch.split(column, CHUNK_ROWS) for column in data), strict=True)
        return sum(float(loss(net, *chunk)) * len(chunk[0]) for chunk in chunks) / len(data[0])


def predict(net: nn.Module, *inputs: NDArray[Any], chunk_rows: int = CHUNK_ROWS) -> Floats:
    """`net(*inputs)`. Chunks are padded to one size, so no row's result depends on the others."""
    count, parts = len(inputs[0]), []
    with repeatable(), torch.no_grad():
        net.eval()
        for start in range(0, max(count, 1), chunk_rows):
            chunk = [column[start : start + chunk_rows] for column in inputs]
            padded = (np.resize(part, (chunk_rows, *part.shape[1:])) for part in chunk)
            parts.append(net(*map(tensor, padded)).cpu().numpy())
    return np.concatenate(parts, dtype=np.float64)[:count]


def to_bytes(net: nn.Module) -> bytes:
    """The weights and buffers, as safetensors."""
    state = {name: value.cpu().contiguous().clone() for name, value in net.state_dict().items()}
    return safetensors.torch.save(state)


def from_bytes(build: Callable[[], Net], content: bytes) -> Net:
    with repeatable():
        net = build()
    net.load_state_dict(safetensors.torch.load(content))
    return net.to(DEVICE).eval()
