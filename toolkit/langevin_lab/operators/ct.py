"""Parallel-beam computed tomography."""

import math
from typing import Any

import torch
from numpy.typing import ArrayLike
from torch import Tensor
from torch.nn.functional import grid_sample

from langevin_lab.errors import InputError
from langevin_lab.operators import joseph
from langevin_lab.operators.base import LinearOperator, Size, as_tensor
from langevin_lab.settings import MAX_VIEWS

MAX_PIXEL_VIEWS = 100_000_000  # the two matrices take about 30 bytes for each


class ParallelBeam(LinearOperator):
    """Line integrals, in pixels, as a (view, bin) sinogram. The geometry is that of scikit-image's `radon`.

    `angles` are in degrees, and replace `views`. The rotation axis is at pixel `n // 2` and bin `bins // 2`.
    """

    axes = ("view", "bin")
    capturable = True
    default_snr = 50.0

    def __init__(
        self, size: Size, views: int = 50, *, angles: ArrayLike | None = None, bins: int | None = None
    ) -> None:
        super().__init__(size)
        given = None if angles is None else as_tensor(angles).double().flatten().cpu()
        self.views = views if given is None else len(given)
        if not 1 <= self.views <= MAX_VIEWS:
            raise InputError(f"there are {self.views:,} views; give 1 to {MAX_VIEWS:,}")
        if math.prod(self.shape) * self.views > MAX_PIXEL_VIEWS:
            raise InputError(
                f"{self.shape[0]}×{self.shape[1]} pixels times {self.views:,} views is past the limit of "
                f"{MAX_PIXEL_VIEWS:,}; give a smaller size or fewer views"
            )
        self.angles = torch.arange(views, dtype=torch.float64) * (180 / views) if given is None else given
        if not self.angles.isfinite().all():
            raise InputError("some angles are not finite numbers; give one angle a view, in degrees")
        self.bins = math.ceil(math.sqrt(2) * max(self.shape)) if bins is None else int(bins)
        if not 2 <= self.bins <= 2 * max(self.shape) + 2:
            raise InputError(f"there are {self.bins:,} bins; give 2 to {2 * max(self.shape) + 2:,}, or a larger image")
        self.matrix, self.matrix_t = joseph.matrices(self.shape, *self._rays())
        self.padded = 64 * math.ceil(self.bins / 32)  # twice the detector, so that filters do not wrap round
        self.ramp = _ramp(self.padded)

    @classmethod
    def fitting(cls, measured: tuple[int, ...], size: int | None) -> tuple[tuple[int, int], dict[str, Any]]:
        views, bins = measured[-2:]
        if size not in (None, bins):
            raise InputError(
                f"size is {size}, but a sinogram of {bins} bins is reconstructed at {bins}×{bins}; leave it out"
            )
        return (bins, bins), {"views": views, "bins": bins}

    def _rays(self) -> tuple[Tensor, Tensor]:
        theta = self.angles.deg2rad()[:, None]
        offsets = torch.arange(self.bins) - self.bins // 2
        points = torch.stack(
            [self.shape[0] // 2 - offsets * theta.sin(), self.shape[1] // 2 + offsets * theta.cos()], -1
        )
        directions = torch.stack([theta.cos(), theta.sin()], -1).expand_as(points)
        return points.flatten(0, 1), directions.flatten(0, 1)

    def forward(self, x: Tensor) -> Tensor:
        y = joseph.product(x.reshape(-1, math.prod(self.shape)), self.matrix, self.matrix_t)
        return y.reshape(*x.shape[:-2], self.views, self.bins)

    def transpose(self, y: Tensor) -> Tensor:
        x = joseph.product(y.reshape(-1, self.views * self.bins), self.matrix_t, self.matrix)
        return x.reshape(*y.shape[:-2], *self.shape)

    def precondition(self, y: Tensor, damping: Tensor | float) -> Tensor:
        # Views overlap at low frequencies, where AAᵀ is an inverse ramp. At high ones each stands alone.
        spectrum = self.views / (math.pi * self.ramp) + 0.5 * max(self.shape)
        return self._filter(y, 1 / (spectrum + damping))

    def fbp(self, y: ArrayLike | Tensor) -> Tensor:
        """Filtered back-projection with the ramp filter."""
        y = as_tensor(y)
        return self.to(y.device).invert(y)

    def invert(self, y: Tensor) -> Tensor:
        # Interpolating for each pixel avoids the moiré that the ray-driven transpose leaves.
        filtered = self._filter(y, self.ramp).reshape(-1, self.views, 1, self.bins).transpose(0, 1)
        rows, columns = (torch.arange(n, device=y.device, dtype=y.dtype) - n // 2 for n in self.shape)
        image = y.new_zeros(filtered.shape[1], *self.shape)
        chunk = max(1, 2**20 // image.numel())
        for views, theta in zip(filtered.split(chunk), self.angles.deg2rad().to(y.dtype).split(chunk), strict=True):
            bins = columns * theta.cos()[:, None, None] - rows[:, None] * theta.sin()[:, None, None] + self.bins // 2
            grid = torch.stack([(2 * bins + 1) / self.bins - 1, torch.zeros_like(bins)], -1)
            image += grid_sample(views, grid, align_corners=False).sum(0)
        return image.reshape(*y.shape[:-2], *self.shape) * (math.pi / self.views)

    def _filter(self, y: Tensor, response: Tensor) -> Tensor:
        return torch.fft.irfft(torch.fft.rfft(y, self.padded) * response, self.padded)[..., : self.bins]

    def arrays(self) -> dict[str, Tensor]:
        return {"angles": self.angles, "bins": torch.tensor(self.bins)}

    def options(self) -> dict[str, Any]:
        return {"views": self.views}


def _ramp(length: int) -> Tensor:
    """|f| in cycles a bin, from the band-limited kernel, which has no bias at f = 0."""
    lag = torch.fft.fftfreq(length, 1 / length, dtype=torch.float64).round()
    kernel = torch.where(lag % 2 == 1, -1 / (math.pi * lag) ** 2, 0.25 * (lag == 0))
    return torch.fft.rfft(kernel).real.float()
