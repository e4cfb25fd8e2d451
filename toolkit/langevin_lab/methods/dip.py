"""The paper's two baselines that optimise the network instead of sampling it."""

from typing import Any

from torch import nn

from langevin_lab.hardware import Graphed
from langevin_lab.methods.base import Method
from langevin_lab.methods.image_network import design_for
from langevin_lab.problem import Data
from langevin_lab.samplers import AdamLD, Chain
from langevin_lab.settings import Settings
from langevin_lab.streams import stream


class DeepImagePrior(Method):
    """Plain Adam, which is Adam-LD at zero temperature, stopped when the misfit falls below 0.9σ²."""

    estimator = "early stop"
    bounded = True
    decays = False

    def __init__(self, data: Data, settings: Settings, network: nn.Module | None = None) -> None:
        design = design_for(settings)
        super().__init__(data, settings, settings.iterations or design.schedule(data)[0])
        decay = design.weight_decay(data, settings) if self.decays else 0.0
        self._target = design.target(data, settings, decay, 0.0, 0, network)
        self._adam = AdamLD(settings.step_size or 1e-2, friction=0.1, beta=0.999)
        self.chain = Chain(self._target.network.weights.clone(), stream(settings.seed, "chain", device=data.device))
        self._advance = Graphed(self._move, self.chain.generator, capture=network is None and data.operator.capturable)
        self.at_floor = False

    @property
    def done(self) -> bool:
        return self.at_floor or super().done

    def advance(self) -> None:
        self._advance()
        self.at_floor = bool(self.loss < 0.9 * self._data.sigma**2)

    def _move(self) -> None:
        output, misfit = self._target.advance(self.chain, self._adam)
        self.loss.copy_(misfit)
        self.sample.copy_(output.reshape(self._data.shape).where(misfit.isfinite(), self.sample))

    def facts(self) -> dict[str, Any]:
        return {"weight_decay": self._target.weight_decay}


class DecayedAdam(DeepImagePrior):
    decays = True
