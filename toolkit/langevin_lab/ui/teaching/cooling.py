"""Any sampler at a lower temperature than its target's."""

from dataclasses import dataclass

from torch import Tensor

from langevin_lab.samplers import Chain, Sampler, Target


@dataclass(frozen=True)
class Cooled:
    """`sampler` at `factor` times the temperature. At 0 it is the optimiser that the sampler came from."""

    sampler: Sampler
    factor: float

    def step(self, chain: Chain, target: Target) -> None:
        self.sampler.step(chain, _AtTemperature(target, self.factor * target.temperature))


@dataclass(frozen=True)
class _AtTemperature:
    target: Target
    temperature: Tensor

    def loss(self, position: Tensor) -> Tensor:
        return self.target.loss(position)

    def gradient(self, position: Tensor) -> Tensor:
        return self.target.gradient(position)
