"""The deep image prior's U-Net (Ulyanov, Vedaldi and Lempitsky, 2018)."""

from typing import Literal

import torch
from torch import Tensor, nn
from torch.nn.functional import interpolate

type Padding = Literal["zeros", "reflect"]
INPUT_CHANNELS = 32


def block(inputs: int, outputs: int, kernel: int = 3, stride: int = 1, padding: Padding = "zeros") -> nn.Sequential:
    return nn.Sequential(
        nn.Conv2d(inputs, outputs, kernel, stride, kernel // 2, padding_mode=padding),
        nn.BatchNorm2d(outputs, track_running_stats=False),
        nn.LeakyReLU(0.2, inplace=True),
    )


class Level(nn.Module):
    """One scale: down by a strided convolution, through the coarser levels, and up beside a thin skip."""

    def __init__(self, inputs: int, width: int, levels: int, skip: int, padding: Padding) -> None:
        super().__init__()
        self.skip = block(inputs, skip, 1)
        self.down = nn.Sequential(block(inputs, width, 3, 2, padding), block(width, width, 3, 1, padding))
        self.coarser = Level(width, width, levels - 1, skip, padding) if levels > 1 else nn.Identity()
        self.up = nn.Sequential(
            nn.BatchNorm2d(skip + width, track_running_stats=False),
            block(skip + width, width, 3, 1, padding),
            block(width, width, 1),
        )

    def forward(self, x: Tensor) -> Tensor:
        coarse = interpolate(self.coarser(self.down(x)), x.shape[-2:], mode="bilinear")
        return self.up(torch.cat([self.skip(x), coarse], 1))


class SkipUNet(nn.Module):
    """Maps 32 channels of noise to an image in (0, 1). The defaults are the paper's 2,217,573 weights."""

    def __init__(
        self, channels: int = 1, width: int = 128, levels: int = 5, skip: int = 4, padding: Padding = "zeros"
    ) -> None:
        super().__init__()
        self.body = Level(INPUT_CHANNELS, width, levels, skip, padding)
        self.head = nn.Conv2d(width, channels, 1)

    def forward(self, z: Tensor) -> Tensor:
        features = self.body(z)
        with torch.autocast(z.device.type, enabled=False):  # bfloat16 has too few digits for pixel values
            return self.head(features.float()).sigmoid()
