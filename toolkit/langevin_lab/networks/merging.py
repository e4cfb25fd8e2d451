"""Bilinear upsampling, batch norm and a 3×3 convolution in one, with a quarter of the arithmetic.

Upsampling mixes pixels and the convolution's taps mix channels, so the two commute. The channels are mixed on the
coarse grid, once for each tap, and a sparse matrix then upsamples, shifts and adds the nine products.
"""

from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn.functional import batch_norm, conv2d, embedding_bag, interpolate

from langevin_lab.operators.sparse import LinearMap


class Merge:
    """`convolution(norm(cat(skip, upsampled coarse)))` without the bias, for one image on the CPU."""

    def __init__(self, coarse: tuple[int, ...], fine: tuple[int, ...]) -> None:
        from scipy.sparse import csr_array, eye_array, hstack, kron  # slow to load

        rows, columns = (
            csr_array(interpolate(torch.eye(few)[None], many, mode="linear")[0].T.float().numpy())
            for few, many in zip(coarse, fine, strict=True)
        )
        down, across = ([eye_array(up.shape[0], k=k, dtype="f") @ up for k in (-1, 0, 1)] for up in (rows, columns))
        by_tap = hstack([kron(a, b, "csr") for a in down for b in across], "csr")
        self.spread = _Sparse(by_tap[:, np.arange(by_tap.shape[1]).reshape(9, -1).T.ravel()])
        # UᵀU over the number of fine pixels gives the moments of Ux without forming it.
        self.gram = _Sparse(kron(rows.T @ rows / fine[0], columns.T @ columns / fine[1], "csr"))

    def __call__(self, skip: Tensor, coarse: Tensor, norm: nn.BatchNorm2d, convolution: nn.Conv2d) -> Tensor:
        thin, size = skip.shape[1], skip.shape[2:]
        pixels = coarse[0].movedim(0, -1).flatten(0, 1).float()
        smoothed = self.gram.apply(pixels)
        mean = smoothed.sum(0)
        variance = ((pixels * smoothed).sum(0) - mean.square()).clamp(min=0)
        scale = norm.weight[thin:] * (variance + norm.eps).rsqrt()
        taps = convolution.weight[:, thin:].permute(1, 2, 3, 0).flatten(1)
        products = torch.addcmul(norm.bias[thin:] - mean * scale, pixels, scale) @ taps
        wide = self.spread.apply(products.view(-1, convolution.out_channels))
        skip = batch_norm(skip, None, None, norm.weight[:thin], norm.bias[:thin], training=True, eps=norm.eps)
        return conv2d(skip, convolution.weight[:, :thin], padding=1).add_(wide.view(1, *size, -1).movedim(-1, 1))


class _Sparse(LinearMap):
    """Multiplies (pixel, channel) arrays from the left, in bfloat16 too, which torch's sparse matrices do not."""

    def __init__(self, matrix: Any) -> None:
        self.rows, self.columns = matrix, matrix.T.tocsr()

    def forward(self, x: Tensor) -> Tensor:
        return _multiply(self.rows, x)

    def transpose(self, y: Tensor) -> Tensor:
        return _multiply(self.columns, y)


def _multiply(matrix: Any, x: Tensor) -> Tensor:
    indices, starts, values = map(torch.from_numpy, (matrix.indices, matrix.indptr[:-1], matrix.data))
    return embedding_bag(indices, x.contiguous(), starts, mode="sum", per_sample_weights=values.to(x.dtype))
