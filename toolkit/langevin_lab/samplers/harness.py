"""Checks a sampler on a Gaussian, where the right answer is known."""

from collections.abc import Sequence
from dataclasses import dataclass

import torch
from torch import Tensor

from langevin_lab.samplers.base import Chain, Sampler
from langevin_lab.streams import stream


@dataclass(frozen=True)
class GaussianTarget:
    """loss = Σ precision·θ²/2, so each coordinate has variance temperature / precision."""

    precision: Tensor
    temperature: Tensor

    def loss(self, position: Tensor) -> Tensor:
        return (self.precision * position.square()).sum() / 2

    def gradient(self, position: Tensor) -> Tensor:
        return self.precision * position


def sample_gaussian(
    sampler: Sampler,
    precisions: Sequence[float] = (1.0,),
    *,
    temperature: float = 1.0,
    steps: int = 4000,
    copies: int = 256,
    seed: int = 0,
) -> Tensor:
    """Draws from the second half of a chain, as (step, copy, precision). The chain starts on the target."""
    generator = stream(seed, "harness")
    precision = torch.tensor(precisions, dtype=torch.float32).repeat(copies)
    target = GaussianTarget(precision, torch.tensor(float(temperature)))
    chain = Chain(torch.randn(len(precision), generator=generator) * (temperature / precision).sqrt(), generator)
    draws = torch.empty(steps - steps // 2, len(precision))
    for step in range(-(steps // 2), len(draws)):
        chain.advance(sampler, target)
        draws[max(step, 0)] = chain.position
    return draws.unflatten(1, (copies, -1))


def check_gaussian(
    sampler: Sampler,
    precisions: Sequence[float] = (1.0,),
    *,
    variances: Sequence[float] | None = None,
    tolerance: float = 0.1,
    temperature: float = 1.0,
    steps: int = 4000,
) -> Tensor:
    """Raise `AssertionError` unless the sampled variances are within `tolerance` of `variances`.

    They default to the target's own. Returns sampled / expected for each precision.
    """
    expected = torch.tensor([temperature / k for k in precisions] if variances is None else variances)
    ratio = sample_gaussian(sampler, precisions, temperature=temperature, steps=steps).square().mean((0, 1)) / expected
    if not ((ratio - 1).abs() <= tolerance).all():
        found = ", ".join(f"{value:.3g}" for value in ratio)
        raise AssertionError(f"the variances are {found} times those expected; the tolerance is {tolerance:.0%}")
    return ratio
