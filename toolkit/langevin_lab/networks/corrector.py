"""The tiny network of the `fast` preset, and of the trained baselines."""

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


class _Detour(nn.Sequential):
    """Adds what the coarser levels make of its input."""

    def __init__(self, width: int, levels: int) -> None:
        deeper = [_Detour(2 * width, levels - 1)] if levels > 1 else []
        super().__init__(_layers(width, 2 * width, 2 * width, stride=2), *deeper, Conv(2 * width, width, 1))

    def forward(self, x: Tensor) -> Tensor:
        return x + interpolate(super().forward(x), x.shape[-2:])


class Corrector(nn.Module):
    """A U-Net. Its inputs and outputs have about unit size, so it needs no batch norm."""

    def __init__(self, inputs: int, outputs: int, width: int, generator: torch.Generator, levels: int = 2) -> None:
        super().__init__()
        self.first = _layers(inputs, width, width)
        self.coarse = _Detour(width, levels - 1)
        self.last = _layers(width, width, width)
        self.head = Conv(width, outputs, 1)
        initialise(self, generator)
        self.head.weight.data *= 0.1  # so that it starts by changing little

    def forward(self, x: Tensor) -> Tensor:
        return self.head(self.last(self.coarse(self.first(x))))
