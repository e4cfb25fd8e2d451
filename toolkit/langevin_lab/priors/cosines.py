"""Orthonormal cosine bases. Across three channels they separate brightness from two hues."""

import math

import torch
from torch import Tensor


def cosines(length: int) -> Tensor:
    """One wave a row, the constant first."""
    place = torch.arange(length, dtype=torch.float64)
    waves = (math.pi / length * (place + 0.5) * place[:, None]).cos()
    return (waves / waves.norm(dim=1, keepdim=True)).float()


def cosine_filters(side: int) -> Tensor:
    """The 2-D basis as convolution weights, from low frequencies to high."""
    waves, order = cosines(side), torch.arange(side)
    filters = torch.einsum("ai,bj->abij", waves, waves).reshape(-1, 1, side, side)
    return filters[(order + order[:, None]).flatten().argsort(stable=True)]


class CosineTransform:
    """The transform along channels, rows and columns. It suits mirrored borders as the FFT suits periodic ones."""

    def __init__(self, shape: tuple[int, ...], device: torch.device) -> None:
        self.hue, self.down, self.right = (cosines(n).to(device) for n in shape)

    def __call__(self, x: Tensor) -> Tensor:
        return self.down @ (self.hue @ x.flatten(-2)).view(x.shape) @ self.right.T

    def inverse(self, spectrum: Tensor) -> Tensor:
        return self.down.T @ (self.hue.T @ spectrum.flatten(-2)).view(spectrum.shape) @ self.right
