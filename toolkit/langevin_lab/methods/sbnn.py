"""The self-supervised Bayesian neural network (Pang, Quan and Ji, 2020): Gaussian weights, by variational inference."""

import math
from typing import ClassVar

import torch
from torch import nn

from langevin_lab.methods.image_network import design_for
from langevin_lab.methods.learner import adam_step
from langevin_lab.methods.weight_chain import WeightChain
from langevin_lab.problem import Data
from langevin_lab.samplers import Chain, Target
from langevin_lab.settings import Settings
from langevin_lab.state import Stateful

DRAWS = 100
FIRST_STD = 1e-3


class Variational(Stateful):
    """Draws θ = μ + σξ, and then moves μ and log σ by Adam, down E[L(θ)] − h Σ log σ."""

    fit: Chain

    def __init__(self, rate: float) -> None:
        self._rate = rate

    def step(self, chain: Chain, target: Target) -> None:
        mean, log_std = self.fit.position
        offset = log_std.exp() * chain.normal()
        torch.add(mean, offset, out=chain.position)
        gradient = target.gradient(chain.position)
        adam_step(self.fit, torch.stack([gradient, gradient * offset - target.temperature]), self._rate)


class SBNN(WeightChain):
    """Burn-in fits the weights' means and stds. The estimate is the mean of the draws after it."""

    spread: ClassVar = {"long_name": "std of the variational posterior", "is_posterior": "no"}

    def __init__(self, data: Data, settings: Settings, chain: int = 0, network: nn.Module | None = None) -> None:
        self.design = design_for(settings)
        length = settings.iterations or self.design.schedule(data)[0]
        self.variational = Variational(settings.step_size or (1e-4 if self.design.published else 3e-3))
        settings = settings.replace(iterations=length, burn_in=max(length - DRAWS, length // 2))
        super().__init__(data, settings, self.variational, chain, network)
        start = self.chain.position
        self.variational.fit = Chain(
            torch.stack([start, torch.full_like(start, math.log(FIRST_STD))]), self.chain.generator
        )

    def advance(self) -> None:
        if self.iteration == self.burn_in + 1:
            self.variational.fit.schedule.zero_()
        super().advance()
