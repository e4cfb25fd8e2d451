"""Convolution with a point-spread function."""

import math
from typing import Any

import torch
from numpy.typing import ArrayLike
from torch import Tensor

from langevin_lab.errors import InputError
from langevin_lab.operators.base import LinearOperator, Size, as_tensor


class Blur(LinearOperator):
    """Blur by a Gaussian of standard deviation `blur_width` pixels, or by `psf`, which is scaled to sum to 1.

    The scene is taken to continue as its mirror image, so opposite borders never mix. The centre of a PSF is
    pixel `n // 2`.
    """

    axes = ("row", "column")
    capturable = True
    schedule = (5_000, 2_000)
    default_snr = 20.0

    def __init__(self, size: Size, blur_width: float = 1.0, psf: ArrayLike | None = None) -> None:
        super().__init__(size)
        self.blur_width = blur_width
        self.psf = _gaussian(blur_width, self.shape) if psf is None else _normalised(psf, self.shape)
        self.margins = tuple(n // 2 for n in self.psf.shape)
        self.canvas = tuple(_smooth(n + 2 * m) for n, m in zip(self.shape, self.margins, strict=True))
        self.rows, self.columns = (
            mirrored(n, m, length) for n, m, length in zip(self.shape, self.margins, self.canvas, strict=True)
        )
        self.response = torch.fft.rfft2(self.psf, self.canvas)
        doubled = (2 * self.shape[0], 2 * self.shape[1])
        self.power = sum(torch.fft.rfft2(psf, doubled).abs().square() for psf in (self.psf, self.psf.flip(0))) / 2

    def forward(self, x: Tensor) -> Tensor:
        scene = x.index_select(-2, self.rows).index_select(-1, self.columns)
        return self._window(torch.fft.irfft2(torch.fft.rfft2(scene) * self.response, self.canvas))

    def transpose(self, y: Tensor) -> Tensor:
        scene = y.new_zeros(*y.shape[:-2], *self.canvas)
        self._window(scene).copy_(y)
        scene = torch.fft.irfft2(torch.fft.rfft2(scene) * self.response.conj(), self.canvas)
        folded = y.new_zeros(*y.shape[:-2], self.shape[0], self.canvas[1]).index_add_(-2, self.rows, scene)
        return torch.zeros_like(y).index_add_(-1, self.columns, folded)

    def precondition(self, y: Tensor, damping: Tensor | float) -> Tensor:
        # Exact for a symmetric PSF. The floor keeps it tame at the borders for any other.
        for axis in (-2, -1):
            y = torch.cat([y, y.flip(axis)], axis)
        spectrum = torch.fft.rfft2(y) / (self.power + 0.003 + damping)
        return torch.fft.irfft2(spectrum)[..., : self.shape[0], : self.shape[1]]

    def invert(self, y: Tensor) -> Tensor:
        """One step of Landweber's iteration from the blurred image."""
        return y + self.transpose(y - self.forward(y))

    def tile(self, shape: tuple[int, int]) -> "Blur | None":
        return Blur(shape, psf=self.psf) if max(self.margins) <= min(shape) // 8 else None

    def _window(self, scene: Tensor) -> Tensor:
        return scene.narrow(-2, 2 * self.margins[0], self.shape[0]).narrow(-1, 2 * self.margins[1], self.shape[1])

    def arrays(self) -> dict[str, Tensor]:
        return {"psf": self.psf}

    def options(self) -> dict[str, Any]:
        return {"blur_width": self.blur_width}


def _gaussian(width: float, shape: tuple[int, int]) -> Tensor:
    if not 0 < width <= min(shape) / 4:
        raise InputError(
            f"blur_width is {width:g}; give a number above 0 and at most {min(shape) / 4:g}, a quarter of the image"
        )
    reach = math.ceil(4 * width)
    line = (-0.5 * (torch.arange(-reach, reach + 1) / width) ** 2).exp()
    return line.outer(line) / line.sum() ** 2


def _normalised(psf: ArrayLike, shape: tuple[int, int]) -> Tensor:
    kernel = as_tensor(psf).cpu()
    if kernel.ndim != 2 or kernel.is_complex() or any(k > 2 * n + 1 for k, n in zip(kernel.shape, shape, strict=True)):
        raise InputError(
            f"the PSF has shape {tuple(kernel.shape)}; give one real grey image, at most twice the size of {shape}"
        )
    if not (kernel.isfinite().all() and kernel.sum() > 0):
        raise InputError(f"the PSF sums to {kernel.sum():g}; give finite values with a positive sum")
    # A stored PSF is taken as it is, so that a resumed run has the same bits.
    return kernel.float().clone() if abs(kernel.sum() - 1) < 1e-5 else (kernel / kernel.sum()).float()


def mirrored(length: int, margin: int, canvas: int, device: torch.device | None = None) -> Tensor:
    """The pixel that each place on the canvas shows."""
    place = (torch.arange(canvas, device=device) - margin) % (2 * length)
    return torch.minimum(place, 2 * length - 1 - place)


def _smooth(length: int) -> int:
    """The next length with no prime factor past 5, for a quick FFT."""
    return next(n for n in range(length, 2 * length + 1) if 30**16 % n == 0)
