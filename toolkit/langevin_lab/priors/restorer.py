"""A small U-Net that maps a poor image to a better one: the model of `ei`, and the baselines' denoiser."""

from typing import Self

import torch
from torch import Tensor

from langevin_lab.hardware import uses_bfloat16
from langevin_lab.networks import FlatNetwork
from langevin_lab.networks.corrector import Corrector
from langevin_lab.priors.variation import blur
from langevin_lab.state import Stateful
from langevin_lab.streams import stream

WIDTH, LEVELS = 16, 3


class Restorer(Stateful):
    """Its weights are the flat vector `theta`. Images are (batch, channel, row, column), with a peak near 1."""

    def __init__(self, channels: int, unit: float, device: torch.device, seed: int = 0) -> None:
        """`unit` is the user's intensity that counts as 1."""
        self.channels, self.unit = channels, unit
        module = Corrector(2 * channels + 1, channels, WIDTH, stream(seed, "restorer"), LEVELS)
        self._network = FlatNetwork(module, device, bfloat16=uses_bfloat16("auto", device))
        self.theta = self._network.weights.clone()

    def to(self, device: torch.device) -> Self:
        """A copy, since runs that share a process must not share a network."""
        moved = type(self)(self.channels, self.unit, device)
        moved.theta.copy_(self.theta)
        return moved

    def __call__(self, x: Tensor, level: Tensor) -> Tensor:
        """`level` is the size of the error in each image, or in all."""
        level = level.view(-1, 1, 1, 1)
        if x.shape[1] > self.channels:
            return torch.cat([self(channel, level) for channel in x.split(1, 1)], 1)
        if x.shape[1] < self.channels:
            return self(x.expand(-1, self.channels, -1, -1), level).mean(1, keepdim=True)
        inputs = torch.cat([2 * x, (x - blur(blur(x))) / level, (5 * level).expand_as(x[:, :1])], 1)
        return x + level * self._network(self.theta, inputs)

    def gradient(self, loss: Tensor) -> Tensor:
        """Of a loss on this restorer's outputs, in `theta`."""
        return self._network.gradient(loss)
