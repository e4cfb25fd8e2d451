"""Noise models. Each can score a prediction, and simulate itself."""

from dataclasses import dataclass
from typing import Any, Self

import torch
from torch import Tensor

from langevin_lab.streams import normal_like

PATTERN_RANGE = 100.0  # the most that one ray's variance is let exceed another's; past it, solvers slow down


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

    def facts(self) -> dict[str, Any]:
        return {"noise_model": "gaussian"}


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

    def facts(self) -> dict[str, Any]:
        return {"noise_model": "poisson", "noise_gain": 1 / self.photons, "noise_photons": self.photons}


class _Weighted:
    """Gaussian noise whose variance differs from value to value."""

    def variance(self, mean: Tensor) -> Tensor:
        raise NotImplementedError

    def draw(self, mean: Tensor, generator: torch.Generator) -> Tensor:
        return mean + self.variance(mean).sqrt() * normal_like(mean, generator)

    def misfit(self, mean: Tensor, y: Tensor, sigma: float) -> Tensor:
        # A gradient through the weights would favour predictions that excuse their own errors.
        return squared(mean - y) * (sigma**2 / self.variance(mean.detach()))


@dataclass(frozen=True, eq=False)
class Uneven(_Weighted):
    """Its variance is `sigma`² times a `pattern` whose mean is 1: in a scan, the reciprocal of each ray's count."""

    sigma: float
    pattern: Tensor

    def variance(self, mean: Tensor) -> Tensor:
        return (self.sigma**2 * self.pattern).expand(mean.shape)

    def scaled(self, factor: float) -> Self:
        return type(self)(self.sigma * factor, self.pattern)

    def louder(self, factor: float) -> Self:
        return self.scaled(factor)

    def facts(self) -> dict[str, Any]:
        return {"noise_model": "uneven gaussian"}


@dataclass(frozen=True)
class Camera(_Weighted):
    """Photon noise in a camera's units: the variance is `floor`² up to the level `dark`, and then grows by `gain`."""

    gain: float
    dark: float
    floor: float

    def variance(self, mean: Tensor) -> Tensor:
        return self.floor**2 + self.gain * (mean - self.dark).clamp(min=0)

    def scaled(self, factor: float) -> Self:
        return type(self)(self.gain * factor, self.dark * factor, self.floor * factor)

    def louder(self, factor: float) -> Self:
        return type(self)(self.gain * factor**2, self.dark, self.floor * factor)

    def facts(self) -> dict[str, Any]:
        return {"noise_model": "poisson and gaussian", "noise_gain": self.gain, "noise_floor": self.floor}


type Noise = Gaussian | Poisson | Uneven | Camera
