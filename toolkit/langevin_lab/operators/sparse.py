"""Linear maps that carry their own transpose, and the sparse ones that projectors are made of."""

import copy
import warnings
from typing import Any, Self

import torch
from torch import Tensor

STORED_TAPS = 2**25  # at 16 bytes each; past this, taps are worked out afresh in each product
CHUNK_TAPS = 2**20


class Movable:
    def to(self, device: torch.device) -> Self:
        """A copy with its tensors on `device`."""
        moved = copy.copy(self)
        vars(moved).update({k: item.to(device) for k, item in vars(self).items() if isinstance(item, Tensor | Movable)})
        return moved


class LinearMap(Movable):
    """Acts on a batch, which is the first axis."""

    def forward(self, x: Tensor) -> Tensor:
        raise NotImplementedError

    def transpose(self, y: Tensor) -> Tensor:
        raise NotImplementedError

    def apply(self, values: Tensor, *, transposed: bool = False) -> Tensor:
        """The product, differentiably."""
        if values.requires_grad and torch.is_grad_enabled():
            return _Product.apply(values, self, transposed)
        with torch.autocast(values.device.type, enabled=False):
            return self.transpose(values) if transposed else self.forward(values)


class _Product(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, values: Tensor, linear: LinearMap, transposed: bool) -> Tensor:
        ctx.linear, ctx.transposed = linear, transposed
        return linear.apply(values.detach(), transposed=transposed)

    @staticmethod
    def backward(ctx: Any, *gradients: Tensor) -> tuple[Tensor, None, None]:
        return ctx.linear.apply(gradients[0], transposed=not ctx.transposed), None, None


class Matrix(LinearMap):
    """A CSR matrix, held twice, because a product with a transposed one is slow."""

    def __init__(self, weights: Tensor, indices: Tensor, starts: Tensor, inputs: int) -> None:
        from scipy.sparse import csr_array  # slow to load

        matrix = csr_array((weights.numpy(), indices.numpy(), starts.numpy()), shape=(len(starts) - 1, inputs))
        matrix.sum_duplicates()
        self.rows, self.columns = _to_torch(matrix), _to_torch(matrix.T.tocsr())

    def forward(self, x: Tensor) -> Tensor:
        return _multiply(self.rows, x)

    def transpose(self, y: Tensor) -> Tensor:
        return _multiply(self.columns, y)


class Taps(LinearMap):
    """Makes each value of a (view, sample) array as a weighted sum of `WIDTH` inputs. Both sides are flat."""

    WIDTH = 16

    def __init__(self, views: int, samples: int, inputs: int) -> None:
        self.views, self.samples, self.inputs = views, samples, inputs
        step = max(1, CHUNK_TAPS // (samples * self.WIDTH))
        self.chunks = [slice(start, start + step) for start in range(0, views, step)]

    def taps(self, views: slice) -> tuple[Tensor, Tensor]:
        """The inputs' int32 indices and their float32 weights, both (view, sample, ...)."""
        raise NotImplementedError

    def forward(self, x: Tensor) -> Tensor:
        y = x.new_empty(len(x), self.views, self.samples)
        for views in self.chunks:
            indices, weights = self._flat(views)
            for source, target in zip(x, y, strict=True):
                picked = source.index_select(0, indices).view_as(weights)
                target[views] = picked.mul_(weights).sum(1).view(-1, self.samples)
        return y.flatten(1)

    def transpose(self, y: Tensor) -> Tensor:
        x = y.new_zeros(len(y), self.inputs)
        for views in self.chunks:
            indices, weights = self._flat(views)
            for source, target in zip(y, x, strict=True):
                spread = source.view(self.views, -1)[views].reshape(-1, 1) * weights
                target.index_add_(0, indices, spread.flatten())
        return x

    def stored(self) -> LinearMap:
        """The same map as a matrix, which is faster, if that is small enough."""
        rows = self.views * self.samples
        if rows * self.WIDTH > STORED_TAPS:
            return self
        indices, weights = (torch.cat(parts) for parts in zip(*map(self._flat, self.chunks), strict=True))
        starts = torch.arange(rows + 1, dtype=torch.int32) * self.WIDTH
        return Matrix(weights.flatten(), indices, starts, self.inputs)

    def _flat(self, views: slice) -> tuple[Tensor, Tensor]:
        indices, weights = self.taps(views)
        return indices.flatten(), weights.reshape(-1, self.WIDTH)


def _to_torch(matrix: Any) -> Tensor:
    starts, columns = (torch.from_numpy(index).int() for index in (matrix.indptr, matrix.indices))
    with warnings.catch_warnings(action="ignore", category=UserWarning):  # "CSR support is in beta"
        return torch.sparse_csr_tensor(
            starts, columns, torch.from_numpy(matrix.data), matrix.shape, check_invariants=False
        )


def _multiply(matrix: Tensor, vectors: Tensor) -> Tensor:
    matrix = matrix.to(vectors.dtype)
    if len(vectors) == 1:
        return torch.mv(matrix, vectors[0].contiguous())[None]
    return (matrix @ vectors.T.contiguous()).T.contiguous()
