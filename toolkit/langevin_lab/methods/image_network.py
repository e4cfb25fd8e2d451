"""An untrained network that draws the image from fixed noise, and the loss on its weights."""

import copy
import math
from dataclasses import dataclass

import torch
from torch import Tensor, nn

from langevin_lab.errors import InputError
from langevin_lab.hardware import uses_bfloat16
from langevin_lab.methods.primal_dual import linear
from langevin_lab.methods.weight_target import WeightTarget
from langevin_lab.networks import FlatNetwork, SkipUNet, initialise
from langevin_lab.networks.skip_unet import INPUT_CHANNELS
from langevin_lab.problem import Data
from langevin_lab.settings import Settings
from langevin_lab.streams import stream


@dataclass(frozen=True)
class Design:
    """A size of the paper's network, with the run that suits it."""

    width: int
    levels: int
    decay_constant: float
    published: bool  # it runs as long as the paper does

    def schedule(self, data: Data) -> tuple[int, int]:
        """Iterations and burn-in. A small network gets about a minute of a CPU, up to 256²."""
        if self.published:
            return data.operator.schedule
        most = min(max(0.15 * data.operator.schedule[0], 2000), 3000)
        length = round(max(min(most, most * 128**2 / math.prod(data.operator.shape)), 1000))
        return length, length * 7 // 10

    def weight_decay(self, data: Data, settings: Settings) -> float:
        """The paper's best values follow λ ∝ σ⁴, down to its 1e-6 for CT. The rest carries that to any operator."""
        if not isinstance(settings.weight_decay, str):
            return settings.weight_decay
        if data.sigma == 0:
            return 0.0
        norm = linear(data.linearised(torch.full(data.shape, 0.5, device=data.device))).norm
        return max(self.decay_constant * data.sigma**4 * math.prod(data.shape) / (data.count * norm**2), 1e-6)

    def target(
        self, data: Data, settings: Settings, decay: float, temperature: float, chain: int, network: nn.Module | None
    ) -> WeightTarget:
        generator, precision = stream(settings.seed, "network", chain), settings.precision
        if network is None:
            # Batch norm needs more than one pixel at the coarsest level.
            levels = min(self.levels, math.ceil(math.log2(max(data.operator.shape))) - 1)
            module: nn.Module = initialise(SkipUNet(len(data.y), self.width, levels), generator)
        else:  # it has no float32 last layer, so it gets bfloat16 only on request
            module, precision = copy.deepcopy(network), "float32" if precision == "auto" else precision

        def misfit(output: Tensor) -> Tensor:
            if output.numel() != math.prod(data.shape):
                raise InputError(f"the network's output has shape {tuple(output.shape)}; make it {(1, *data.shape)}")
            return data.misfit(output.reshape(data.shape))

        flat = FlatNetwork(module, data.device, bfloat16=uses_bfloat16(precision, data.device))
        target = WeightTarget(flat, misfit, decay, temperature)
        channels = next((m.in_channels for m in module.modules() if isinstance(m, nn.Conv2d)), INPUT_CHANNELS)
        noise = 0.1 * torch.rand(1, channels, *data.operator.shape, generator=generator)
        target.inputs = noise.to(data.device, memory_format=torch.channels_last)
        return target


PAPER = Design(width=128, levels=5, decay_constant=14.0, published=True)
SMALL = Design(width=32, levels=4, decay_constant=0.01, published=False)


def design_for(settings: Settings) -> Design:
    """The baselines run on the small network, unless the preset is `paper`."""
    return PAPER if settings.preset == "paper" else SMALL
