"""The deep image prior's U-Net (Ulyanov, Vedaldi and Lempitsky, 2018), with zero padding."""

from typing import Any, cast

import torch
from torch import Tensor, nn
from torch.nn.functional import interpolate

from langevin_lab.networks.layers import Conv, block, norm, read_out
from langevin_lab.networks.merging import Merge

INPUT_CHANNELS = 32
MERGED_PIXELS = 1000  # from here up, `Merge` is the faster on a CPU


class Level(nn.Module):
    """One scale: down by a strided convolution, through the coarser levels, and up beside a thin skip."""

    def __init__(self, inputs: int, width: int, levels: int, skip: int) -> None:
        super().__init__()
        self.skip = block(inputs, skip, 1)
        self.down = nn.Sequential(block(inputs, width, stride=2), block(width, width))
        self.coarser = Level(width, width, levels - 1, skip) if levels > 1 else nn.Identity()
        self.up = nn.Sequential(norm(skip + width), block(skip + width, width), block(width, width, 1))
        self._merges: dict[torch.Size, Merge] = {}

    def forward(self, x: Tensor) -> Tensor:
        skip, coarse = self.skip(x), self.coarser(self.down(x))
        size = x.shape[-2:]
        if x.device.type != "cpu" or len(x) > 1 or size.numel() < MERGED_PIXELS:
            return self.up(torch.cat([skip, interpolate(coarse, size, mode="bilinear")], 1))
        if size not in self._merges:
            self._merges[size] = Merge(coarse.shape[-2:], size)
        first, (convolution, second, activation), last = cast(Any, self.up)
        return last(activation(second(self._merges[size](skip, coarse, first, convolution))))


class SkipUNet(nn.Module):
    """Maps 32 channels of noise to an image in (0, 1). The defaults are the paper's 2,217,573 weights.

    Pass it through `initialise` before use.
    """

    def __init__(self, channels: int = 1, width: int = 128, levels: int = 5, skip: int = 4) -> None:
        super().__init__()
        self.body = Level(INPUT_CHANNELS, width, levels, skip)
        self.head = Conv(width, channels, 1)

    def forward(self, z: Tensor) -> Tensor:
        return read_out(self.body(z), self.head).sigmoid()
