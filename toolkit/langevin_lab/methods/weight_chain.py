"""The paper's algorithm: sample the weights of an untrained network that draws the image."""

from typing import Any

from torch import nn

from langevin_lab.diagnostics.intervals import ErrorModel
from langevin_lab.hardware import Graphed, is_ours
from langevin_lab.methods.fast import Fast
from langevin_lab.methods.image_network import PAPER, SMALL, Design
from langevin_lab.methods.sampling import Sampling
from langevin_lab.problem import Data
from langevin_lab.samplers import AdamLD, Chain, Sampler
from langevin_lab.settings import Settings
from langevin_lab.streams import stream


class WeightChain(Sampling):
    """Samples ∝ exp(−L/h), with L = ‖y − Φf(θ)‖²/M + λ‖θ‖² and h = 2σ²/M.

    Its spread is too narrow to be an error bar, so a short `fast` run beside it, the witness, gives the intervals.
    """

    bounded = True
    design: Design

    def __init__(
        self, data: Data, settings: Settings, sampler: Sampler, chain: int = 0, network: nn.Module | None = None
    ) -> None:
        super().__init__(data, settings, *self.design.schedule(data))
        decay, temperature = self.design.weight_decay(data, settings), 2 * data.sigma**2 / data.count
        self._sampler, self._target = sampler, self.design.target(data, settings, decay, temperature, chain, network)
        generator = stream(settings.seed, "chain", chain, device=data.device)
        self.chain = Chain(self._target.network.weights.clone(), generator)
        ours = network is None and is_ours(sampler)
        self._advance = Graphed(self._move, generator, capture=ours and data.operator.capturable)
        self.witness = None
        if settings.level and chain == 0:
            length = min(max(self.iterations // 2, 100), 600)
            brief = Settings.of(**settings.given(("seed", "level", "precision")), iterations=length, keep_samples=0)
            self.witness = Fast(data, brief, AdamLD(**Fast.sampler_defaults))

    def advance(self) -> None:
        self._advance()
        if self.witness is not None:
            self.witness.keep_pace((self.iteration - self.burn_in) / (self.iterations - self.burn_in))

    @property
    def errors(self) -> ErrorModel | None:
        return None if self.witness is None else self.witness.errors

    def facts(self) -> dict[str, Any]:
        return super().facts() | {"weight_decay": self._target.weight_decay}

    def _move(self) -> None:
        output, misfit = self._target.advance(self.chain, self._sampler)
        self.offer(output.reshape(self._data.shape), misfit)


class Paper(WeightChain):
    design = PAPER


class Small(WeightChain):
    design = SMALL
