"""The paper's algorithm: sample the weights of an untrained network that draws the image from fixed noise."""

import copy
import math
from typing import Any

import torch
from torch import Tensor, nn

from langevin_lab.errors import InputError
from langevin_lab.hardware import Graphed, uses_bfloat16
from langevin_lab.methods.sampling import Sampling
from langevin_lab.methods.weight_target import WeightTarget
from langevin_lab.networks import FlatNetwork, SkipUNet, initialise
from langevin_lab.networks.skip_unet import INPUT_CHANNELS
from langevin_lab.problem import Data
from langevin_lab.samplers import Chain, Sampler
from langevin_lab.settings import Settings
from langevin_lab.streams import stream


class WeightChain(Sampling):
    """Samples ∝ exp(−L/h), with L = ‖y − Φf(θ)‖²/M + λ‖θ‖² and h = 2σ²/M."""

    bounded = True
    width: int
    levels: int
    length: float  # as a share of the paper's iterations
    decay_constant: float

    def __init__(
        self, data: Data, settings: Settings, sampler: Sampler, chain: int = 0, network: nn.Module | None = None
    ) -> None:
        iterations, burn_in = (round(self.length * n) for n in data.operator.schedule)
        super().__init__(data, settings, iterations, burn_in)
        start = stream(settings.seed, "network", chain)
        # A user's network has no float32 last layer, so it gets bfloat16 only on request.
        precision = "float32" if network is not None and settings.precision == "auto" else settings.precision
        module = self._build(start) if network is None else copy.deepcopy(network)
        flat = FlatNetwork(module, data.device, bfloat16=uses_bfloat16(precision, data.device))
        self._sampler = sampler
        self._target = WeightTarget(flat, self._misfit, self._weight_decay(), 2 * data.sigma**2 / data.count)
        self._target.inputs = _fixed_input(module, data, start)
        self.chain = Chain(flat.weights.clone(), stream(settings.seed, "chain", chain, device=data.device))
        # Users' code may ask the device for values, which a capture forbids.
        ours = all(type(part).__module__.startswith("langevin_lab.") for part in (sampler, module))
        self._advance = Graphed(self._move, self.chain.generator, capture=ours and data.operator.capturable)

    def advance(self) -> None:
        self._advance()

    def facts(self) -> dict[str, Any]:
        return super().facts() | {"weight_decay": self._target.weight_decay}

    def _move(self) -> None:
        output, misfit = self._target.advance(self.chain, self._sampler)
        self.offer(output.reshape(self._data.shape), misfit)

    def _misfit(self, output: Tensor) -> Tensor:
        if output.numel() != self.sample.numel():
            raise InputError(f"the network's output has shape {tuple(output.shape)}; make it {(1, *self._data.shape)}")
        return self._data.misfit(output.reshape(self._data.shape))

    def _build(self, generator: torch.Generator) -> nn.Module:
        # Batch norm needs more than one pixel at the coarsest level.
        levels = min(self.levels, math.ceil(math.log2(max(self._data.operator.shape))) - 1)
        return initialise(SkipUNet(len(self._data.y), self.width, levels), generator)

    def _weight_decay(self) -> float:
        """The paper's best values follow λ ∝ σ⁴, down to its 1e-6 for CT. The other factors make the rule unitless."""
        data = self._data
        if not isinstance(self._settings.weight_decay, str):
            return self._settings.weight_decay
        if data.sigma == 0:
            return 0.0
        linear, _ = data.operator.linearise(torch.full_like(self.sample[0], 0.5), data.y[0])
        return max(self.decay_constant * data.sigma**4 * self.sample.numel() / (data.count * linear.norm**2), 1e-6)


class Paper(WeightChain):
    width, levels, length, decay_constant = 128, 5, 1.0, 14.0


class Small(WeightChain):
    width, levels, length, decay_constant = 32, 4, 0.15, 14.0


def _fixed_input(module: nn.Module, data: Data, generator: torch.Generator) -> Tensor:
    """U(0, 0.1) noise, with as many channels as the first convolution takes."""
    channels = next((m.in_channels for m in module.modules() if isinstance(m, nn.Conv2d)), INPUT_CHANNELS)
    noise = 0.1 * torch.rand(1, channels, *data.operator.shape, generator=generator)
    return noise.to(data.device, memory_format=torch.channels_last)
