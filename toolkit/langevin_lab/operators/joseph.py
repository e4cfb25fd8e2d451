"""Joseph's projector as a sparse matrix."""

import math

import torch
from torch import Tensor
from torch.nn.functional import pad

from langevin_lab.operators.ct_geometry import Geometry
from langevin_lab.operators.sparse import Matrix


def matrix(geometry: Geometry) -> Matrix:
    """From flat images to flat sinograms."""
    shape, rays_a_bin = geometry.shape, geometry.rays_a_bin
    points, directions = geometry.split(rays_a_bin).rays()
    chunk = max(1, 2**19 // max(shape))
    parts = [_taps(shape, p, d) for p, d in zip(points.split(chunk), directions.split(chunk), strict=True)]
    counts, pixels, weights = (torch.cat(part) for part in zip(*parts, strict=True))
    del parts
    weights /= rays_a_bin
    starts = pad(counts.cumsum(0, dtype=torch.int32), (1, 0))[::rays_a_bin].contiguous()
    return Matrix(weights, pixels, starts, math.prod(shape))


def _taps(shape: tuple[int, int], points: Tensor, directions: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    """Each ray crosses every row, or every column, once, between two pixels that share its length there."""
    steep = directions[:, :1].abs() >= directions[:, 1:].abs()
    (start, start_across), (step, step_across) = (
        torch.where(steep, v, v.flip(1)).T[..., None] for v in (points, directions)
    )
    along = torch.arange(max(shape), dtype=torch.int32)
    position = start_across + (along - start) * (step_across / step)
    below = position.floor()
    share = (position - below).float()
    weights = torch.stack([1 - share, share], -1) / step.abs().float()[..., None]
    across = below.int()[..., None] + torch.arange(2, dtype=torch.int32)
    steep, along = steep[..., None], along[:, None]
    rows, columns = torch.where(steep, along, across), torch.where(steep, across, along)
    keep = (across >= 0) & (rows < shape[0]) & (columns < shape[1]) & (weights > 1e-6)
    return keep.sum((1, 2)), (rows * shape[1] + columns)[keep], weights[keep]
