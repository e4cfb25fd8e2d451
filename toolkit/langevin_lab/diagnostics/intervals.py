"""Intervals for pixels and for the means of regions."""

from dataclasses import dataclass, replace
from typing import NamedTuple

import torch
from torch import Tensor


class Region(NamedTuple):
    """The mean of a region and its interval. In colour, channels are averaged."""

    mean: float
    lower: float
    upper: float


@dataclass(frozen=True)
class ErrorModel:
    """The truth is `centre` + `scale` × u. Each pixel of u follows Student's t. `spectrum` gives the correlation.

    `centre` and `scale` are (channel, row, column). `spectrum` is on the grid of `rfft2`, for the channels' mean.
    """

    centre: Tensor
    scale: Tensor
    spectrum: Tensor
    freedom: float  # of the t distribution
    floor: float  # the least value that the truth can have

    def scaled(self, factor: float) -> "ErrorModel":
        return replace(self, centre=self.centre * factor, scale=self.scale * factor)

    def interval(self, estimate: Tensor, level: float) -> tuple[Tensor, Tensor]:
        """The central `level` percent for each pixel, stretched where it would miss `estimate`."""
        return self._bounds(estimate, self.centre, self.scale, level)

    def region(self, estimate: Tensor, mask: Tensor, level: float) -> Region:
        """The mean over `mask`. Its variance is wᵀCw, which the spectrum of the correlation C makes a sum."""
        weights = mask / mask.sum()
        power = torch.fft.rfft2(weights).abs().square() * self.spectrum * (weights * self.scale.square()).mean(0).sum()
        scale = torch.fft.irfft2(power, mask.shape)[0, 0].clamp(min=0).sqrt()
        mean, centre = ((image.mean(0) * weights).sum() for image in (estimate, self.centre))
        return Region(*map(float, (mean, *self._bounds(mean, centre, scale, level))))

    def _bounds(self, estimate: Tensor, centre: Tensor, scale: Tensor, level: float) -> tuple[Tensor, Tensor]:
        from scipy.special import stdtrit

        half = scale * float(stdtrit(self.freedom, 0.5 + level / 200))
        return (centre - half).clamp(min=self.floor).minimum(estimate), (centre + half).maximum(estimate)


def correlation_spectrum(errors: Tensor) -> Tensor:
    """The spectrum of the correlation of error fields, (draw, channel, row, column)."""
    power = torch.fft.rfft2(errors.mean(1), norm="ortho").abs().square().mean(0)
    return power / errors.square().mean().clamp(min=1e-30)
