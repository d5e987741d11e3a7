"""Layers that more than one network uses."""

from itertools import pairwise

from torch import Tensor, nn


def perceptron(*widths: int, leak: float = 0.0) -> nn.Sequential:
    """Dense layers from the first width to the last, with ReLU between them."""
    layers = [
        layer for pair in pairwise(widths) for layer in (nn.Linear(*pair), nn.LeakyReLU(leak))
    ]
    return nn.Sequential(*layers[:-1])


def convolution(
    inputs: int, outputs: int, normalised: bool = True, transposed: bool = False
) -> nn.Sequential:
    """Kernel 3 over [row, channel, length], keeping the length, then batch normalisation."""
    kind = nn.ConvTranspose1d if transposed else nn.Conv1d
    layer = kind(inputs, outputs, 3, padding=1, bias=not normalised)
    return nn.Sequential(layer, nn.BatchNorm1d(outputs)) if normalised else nn.Sequential(layer)


class ResidualBlock(nn.Module):
    """relu(x + F(x)), where F is two convolutions with a ReLU between them.

    `normalised` says which of the two is followed by batch normalisation. The second one's scale
    starts at zero, so a deep stack starts as the identity.
    """

    def __init__(
        self,
        inputs: int,
        outputs: int,
        normalised: tuple[bool, bool] = (True, True),
        transposed: bool = False,
    ) -> None:
        super().__init__()
        self.first = convolution(inputs, outputs, normalised[0], transposed)
        self.second = convolution(outputs, outputs, normalised[1], transposed)
        self.shortcut = nn.Identity() if inputs == outputs else nn.Conv1d(inputs, outputs, 1)
        if isinstance(scale := self.second[-1], nn.BatchNorm1d):
            nn.init.zeros_(scale.weight)

    def forward(self, values: Tensor) -> Tensor:
        return (self.shortcut(values) + self.second(self.first(values).relu())).relu()
