"""Accumulators that run inside a step: in place, in bounded memory, and without asking the device for a value."""

import math

import torch
from torch import Tensor

from langevin_lab.state import Stateful


class Moments(Stateful):
    """Each pixel's running mean and standard deviation, by Welford's method."""

    def __init__(self, like: Tensor) -> None:
        self.count = like.new_zeros((), dtype=torch.float64)
        self.mean = torch.zeros_like(like, dtype=torch.float64)
        self.squares = torch.zeros_like(self.mean)

    def add(self, sample: Tensor, admit: Tensor) -> None:
        """Count `sample` if `admit` is true. A sample that is left out may hold NaN."""
        self.count += admit
        deviation = torch.where(admit, sample - self.mean, 0)
        shift = deviation / self.count.clamp(min=1)
        self.mean += shift
        self.squares.addcmul_(deviation, deviation - shift)

    @property
    def std(self) -> Tensor:
        return (self.squares / self.count.clamp(min=1)).sqrt().float()


class Store(Stateful):
    """Evenly spaced images from a stream of any length. When it fills, it drops every second one."""

    def __init__(self, like: Tensor, capacity: int, expected: int) -> None:
        self.images = like.new_zeros(capacity + capacity % 2, *like.shape)
        self.stride = max(1, math.ceil(expected / len(self.images)))
        self.seen = 0

    def add(self, image: Tensor) -> None:
        if self.seen == self.stride * len(self.images):
            self.images[: len(self.images) // 2] = self.images[::2].clone()
            self.stride *= 2
        if self.seen % self.stride == 0:
            self.images[self.seen // self.stride] = image
        self.seen += 1

    @property
    def kept(self) -> Tensor:
        return self.images[: math.ceil(self.seen / self.stride)]

    @property
    def positions(self) -> Tensor:
        """Where each kept image stood in the stream, counted from 1."""
        return torch.arange(0, self.seen, self.stride) + 1


class Guard(Stateful):
    """Tells a chain's sound samples from those of a spike or a collapse, by their data misfit alone."""

    SPIKE = 10  # times the lowest typical misfit so far
    PATIENCE = 200  # unsound samples in a row

    def __init__(self, flat: Tensor, slack: float) -> None:
        """`flat` is the misfit of the best constant image. Misfits under `slack` are always sound."""
        self._flat, self._slack = flat, slack
        self.typical = torch.zeros_like(flat)  # a moving average of log misfit
        self.lowest_typical = torch.full_like(flat, math.inf)
        self.lowest = torch.full_like(flat, math.inf)
        self.strikes = torch.zeros_like(flat)

    def judge(self, misfit: Tensor) -> Tensor:
        level = (misfit + self._slack).log()
        spike = level > self.lowest_typical + math.log(self.SPIKE)
        stalled = (misfit > 1.5 * self._flat + self._slack) & (misfit >= self.lowest)
        sound = misfit.isfinite() & ~spike & ~stalled
        typical = torch.where(self.lowest.isinf(), level, self.typical.lerp(level, 0.02))
        self.typical.copy_(torch.where(sound, typical, self.typical))
        self.lowest_typical.copy_(self.lowest_typical.minimum(self.typical))
        self.lowest.copy_(self.lowest.fmin(misfit))
        self.strikes.copy_((self.strikes + 1) * ~sound + self.PATIENCE * ~misfit.isfinite())
        return sound

    @property
    def diverged(self) -> Tensor:
        return self.strikes >= self.PATIENCE
