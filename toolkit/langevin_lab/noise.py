"""Noise models. Each can score a prediction, and simulate itself."""

from dataclasses import dataclass
from typing import Self

import torch
from torch import Tensor

from langevin_lab.streams import normal_like


def squared(values: Tensor) -> Tensor:
    return values.real.square() + values.imag.square() if values.is_complex() else values.square()


@dataclass(frozen=True)
class Gaussian:
    """White noise of standard deviation `sigma`, in each part of a complex value."""

    sigma: float

    def variance(self, mean: Tensor) -> Tensor:
        return torch.full_like(mean.real, self.sigma**2)

    def draw(self, mean: Tensor, generator: torch.Generator) -> Tensor:
        return mean + self.sigma * normal_like(mean, generator)

    def misfit(self, mean: Tensor, y: Tensor, sigma: float) -> Tensor:
        """2σ² times each value's negative log-likelihood, zero at a perfect fit."""
        return squared(mean - y)

    def scaled(self, factor: float) -> Self:
        return type(self)(self.sigma * factor)

    def louder(self, factor: float) -> Self:
        """With `factor` times the standard deviation, on the same signal."""
        return self.scaled(factor)


@dataclass(frozen=True)
class Poisson:
    """Photon noise. A measurement is counts / `photons`."""

    photons: float
    BACKGROUND = 0.01  # counts; keeps the logarithm finite in the dark

    def variance(self, mean: Tensor) -> Tensor:
        return (mean.clamp(min=0) * self.photons + self.BACKGROUND) / self.photons**2

    def draw(self, mean: Tensor, generator: torch.Generator) -> Tensor:
        rate = (mean.clamp(min=0) * self.photons).to(generator.device)
        return torch.poisson(rate, generator=generator).to(mean.device) / self.photons

    def misfit(self, mean: Tensor, y: Tensor, sigma: float) -> Tensor:
        """2σ² times each value's negative log-likelihood, zero at a perfect fit. σ is the typical noise."""
        rate, counts = (v.clamp(min=0) * self.photons + self.BACKGROUND for v in (mean, y))
        excess = (rate - counts) / counts
        near = counts * (excess - excess.clamp(min=-0.5).log1p())  # keeps its digits at high counts
        return 2 * sigma**2 * torch.where(excess > -0.5, near, rate - counts - counts * (rate / counts).log())

    def scaled(self, factor: float) -> Self:
        return type(self)(self.photons / factor)

    def louder(self, factor: float) -> Self:
        return self.scaled(factor**2)


type Noise = Gaussian | Poisson
