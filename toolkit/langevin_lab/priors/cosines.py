"""Orthonormal cosine bases. Across three channels they separate brightness from two hues."""

import math

import torch
from torch import Tensor


def cosines(length: int) -> Tensor:
    """One wave a row, the constant first."""
    place = torch.arange(length)
    waves = (math.pi / length * (place + 0.5) * place[:, None]).cos()
    return waves / waves.norm(dim=1, keepdim=True)


def cosine_filters(side: int) -> Tensor:
    """The 2-D basis as convolution weights, from low frequencies to high."""
    waves, order = cosines(side), torch.arange(side)
    filters = torch.einsum("ai,bj->abij", waves, waves).reshape(-1, 1, side, side)
    return filters[(order + order[:, None]).flatten().argsort(stable=True)]
