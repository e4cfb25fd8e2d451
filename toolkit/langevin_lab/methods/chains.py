"""Several independent chains, stepped together and pooled."""

from dataclasses import replace
from typing import Any

import torch
from torch import Tensor

from langevin_lab.diagnostics.intervals import ErrorModel
from langevin_lab.methods.base import Method
from langevin_lab.methods.sampling import Sampling
from langevin_lab.problem import Data
from langevin_lab.settings import Settings


class Chains(Sampling):
    """The trace and the current sample are the first chain's. The mean and the std are those of all samples."""

    def __init__(self, data: Data, settings: Settings, members: list[Sampling]) -> None:
        Method.__init__(self, data, settings, members[0].iterations)  # the members keep the moments and samples
        self.members, self._burn_in = members, members[0].burn_in
        self.spread = members[0].spread  # type: ignore[misc]

    def lengthen(self, iterations: int) -> None:
        super().lengthen(iterations)
        for member in self.members:
            member.lengthen(iterations)

    def step(self) -> None:
        for member in self.members:
            member.step()
        first = self.members[0]
        self.iteration, self.sample, self.loss = first.iteration, first.sample, first.loss

    @property
    def stage(self) -> str:
        return self.members[0].stage

    @property
    def estimate(self) -> Tensor:
        return torch.stack([member.estimate for member in self.members]).mean(0)

    @property
    def std(self) -> Tensor:
        mean = self.estimate
        return torch.stack([member.std**2 + (member.estimate - mean) ** 2 for member in self.members]).mean(0).sqrt()

    @property
    def errors(self) -> ErrorModel | None:
        models = [errors for member in self.members if (errors := member.errors) is not None]
        if not models:
            return None
        parts = ("centre", "scale", "spectrum")
        pooled: dict[str, Any] = {
            part: torch.stack([getattr(model, part) for model in models]).mean(0) for part in parts
        }
        return replace(models[0], **pooled)

    @property
    def samples(self) -> Tensor:
        return torch.cat([member.samples for member in self.members])

    @property
    def sample_iterations(self) -> Tensor:
        return self.members[0].sample_iterations

    def facts(self) -> dict[str, Any]:
        facts = [member.facts() for member in self.members]
        return facts[0] | {"samples_left_out": sum(each["samples_left_out"] for each in facts)}

    def failure(self) -> str | None:
        return next(filter(None, (member.failure() for member in self.members)), None)
