"""The tiny network of the `fast` preset."""

from itertools import pairwise

import torch
from torch import Tensor, nn
from torch.nn.functional import interpolate

from langevin_lab.networks.layers import Conv, initialise


def _layers(*widths: int, stride: int = 1) -> nn.Sequential:
    layers: list[nn.Module] = []
    for inputs, outputs in pairwise(widths):
        layers += [Conv(inputs, outputs, 3, 1 if layers else stride), nn.LeakyReLU(0.2, inplace=True)]
    return nn.Sequential(*layers)


class Corrector(nn.Module):
    """A U-Net of two levels. Its inputs and outputs have about unit size, so it needs no batch norm."""

    def __init__(self, inputs: int, outputs: int, width: int, generator: torch.Generator) -> None:
        super().__init__()
        self.first = _layers(inputs, width, width)
        self.coarse = nn.Sequential(_layers(width, 2 * width, 2 * width, stride=2), Conv(2 * width, width, 1))
        self.last = _layers(width, width, width)
        self.head = Conv(width, outputs, 1)
        initialise(self, generator)
        self.head.weight.data *= 0.1  # so that it starts by changing little

    def forward(self, x: Tensor) -> Tensor:
        x = self.first(x)
        return self.head(self.last(x + interpolate(self.coarse(x), x.shape[-2:])))
