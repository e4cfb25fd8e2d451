"""Joseph's projector as a pair of sparse matrices."""

import warnings
from typing import Any

import scipy.sparse
import torch
from torch import Tensor


def matrices(shape: tuple[int, int], points: Tensor, directions: Tensor) -> tuple[Tensor, Tensor]:
    """A and Aᵀ in CSR form, for rays through `points` along unit `directions`, both (ray, 2) as (row, column)."""
    chunk = max(1, 2**19 // max(shape))
    parts = [_taps(shape, p, d) for p, d in zip(points.split(chunk), directions.split(chunk), strict=True)]
    counts, pixels, weights = (torch.cat(part).numpy() for part in zip(*parts, strict=True))
    del parts
    starts = counts.cumsum(dtype="int32")
    size = (len(points), shape[0] * shape[1])
    forward = scipy.sparse.csr_array((weights, pixels, [0, *starts]), shape=size)
    forward.sort_indices()
    return _to_torch(forward), _to_torch(forward.T.tocsr())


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


def _to_torch(matrix: Any) -> Tensor:
    starts, columns = (torch.from_numpy(index).int() for index in (matrix.indptr, matrix.indices))
    with warnings.catch_warnings(action="ignore", category=UserWarning):  # "CSR support is in beta"
        return torch.sparse_csr_tensor(
            starts, columns, torch.from_numpy(matrix.data), matrix.shape, check_invariants=False
        )


def _multiply(vectors: Tensor, matrix: Tensor) -> Tensor:
    matrix = matrix.to(vectors.dtype)
    with torch.autocast(vectors.device.type, enabled=False):
        if len(vectors) == 1:
            return torch.mv(matrix, vectors[0].contiguous())[None]
        return (matrix @ vectors.T.contiguous()).T.contiguous()


class _Product(torch.autograd.Function):
    """A sparse product whose gradient uses the stored transpose."""

    @staticmethod
    def forward(ctx: Any, vectors: Tensor, matrix: Tensor, transpose: Tensor) -> Tensor:
        ctx.matrices = matrix, transpose
        return _multiply(vectors, matrix)

    @staticmethod
    def backward(ctx: Any, *gradients: Tensor) -> tuple[Tensor, None, None]:
        return product(gradients[0], *reversed(ctx.matrices)), None, None


def product(vectors: Tensor, matrix: Tensor, transpose: Tensor) -> Tensor:
    """`matrix` times each row of `vectors`, differentiably."""
    return _Product.apply(vectors, matrix, transpose) if vectors.requires_grad else _multiply(vectors, matrix)
