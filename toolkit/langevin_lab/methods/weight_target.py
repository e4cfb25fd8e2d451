"""The density over a network's weights that the samplers explore."""

from collections.abc import Callable

import torch
from torch import Tensor

from langevin_lab.networks import FlatNetwork
from langevin_lab.samplers import Chain, Sampler


class WeightTarget:
    """L(θ) = misfit(f(inputs; θ)) + λ‖θ‖², at temperature h."""

    inputs: Tensor

    def __init__(
        self, network: FlatNetwork, misfit: Callable[[Tensor], Tensor], weight_decay: float, temperature: float
    ) -> None:
        self.network, self.misfit, self.weight_decay = network, misfit, weight_decay
        self.temperature = network.weights.new_tensor(temperature)
        self._chain: Chain | None = None
        self._seen: tuple[Tensor, Tensor] | None = None

    def loss(self, position: Tensor) -> Tensor:
        with torch.no_grad():
            return self._evaluate(position) + self.weight_decay * position.square().sum()

    def gradient(self, position: Tensor) -> Tensor:
        with torch.enable_grad():
            gradient = self.network.gradient(self._evaluate(position))
        return gradient.add_(position, alpha=2 * self.weight_decay)

    def advance(self, chain: Chain, sampler: Sampler) -> tuple[Tensor, Tensor]:
        """One step. Returns the output and misfit at a position of the chain, never at a mere proposal."""
        self._chain, self._seen = chain, None
        chain.advance(sampler, self)
        if self._seen is None:
            self.loss(chain.position)
        assert self._seen is not None
        return self._seen

    def _evaluate(self, position: Tensor) -> Tensor:
        output = self.network(position, self.inputs)
        misfit = self.misfit(output)
        if self._chain is not None and position is self._chain.position:
            self._seen = output.detach(), misfit.detach()
        return misfit
