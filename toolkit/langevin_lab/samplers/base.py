"""The shape that every sampler has."""

from typing import Protocol

import torch
from torch import Tensor

from langevin_lab.state import Stateful


class Target(Protocol):
    """The density ∝ exp(−loss / temperature)."""

    @property
    def temperature(self) -> Tensor: ...

    def loss(self, position: Tensor) -> Tensor: ...

    def gradient(self, position: Tensor) -> Tensor: ...


class Chain(Stateful):
    """All that changes as a sampler runs. Numbers are tensors, because a CUDA graph freezes Python's."""

    def __init__(self, position: Tensor, generator: torch.Generator) -> None:
        self.position = position
        self.generator = generator
        self.schedule = position.new_ones(())  # multiplies the step size
        self.steps = position.new_zeros(())  # counts from 1 during a step
        self.buffers: dict[str, Tensor] = {}

    def buffer(self, name: str) -> Tensor:
        """A tensor like the position that lasts from step to step, such as a momentum. It starts at zero."""
        if name not in self.buffers:
            self.buffers[name] = torch.zeros_like(self.position)
        return self.buffers[name]

    def normal(self) -> Tensor:
        return torch.empty_like(self.position).normal_(generator=self.generator)

    def advance(self, sampler: "Sampler", target: Target) -> None:
        self.steps += 1
        sampler.step(self, target)


class Sampler(Protocol):
    def step(self, chain: Chain, target: Target) -> None:
        """Move `chain.position` in place."""


def preconditioned(
    rate: Tensor, chain: Chain, gradient: Tensor, beta: float, epsilon: float, *, debias: bool
) -> Tensor:
    """rate·G with G = 1/(√m + ε), after the update m ← βm + (1 − β)g². Debiasing divides m by 1 − βᵗ."""
    root = chain.buffer("square").mul_(beta).addcmul_(gradient, gradient, value=1 - beta).sqrt()
    bias = (1 - beta**chain.steps).sqrt() if debias else 1.0  # kept among the scalars, to spare a pass over the weights
    return torch.div(rate * bias, root.add_(epsilon * bias), out=root)
