"""What all trainers share: a schedule that a time limit can hurry, and Adam on a flat vector."""

from dataclasses import dataclass

import torch
from torch import Tensor

from langevin_lab.methods.base import Task
from langevin_lab.priors.ridge import Ridge
from langevin_lab.priors.variation import blur
from langevin_lab.problem import Data
from langevin_lab.samplers import AdamLD, Chain
from langevin_lab.streams import normal_like, stream


@dataclass(frozen=True)
class _Known:
    """A target whose gradient has already been worked out."""

    value: Tensor
    temperature: Tensor

    def loss(self, position: Tensor) -> Tensor:
        return (self.value * position).sum()

    def gradient(self, position: Tensor) -> Tensor:
        return self.value


def adam_step(chain: Chain, gradient: Tensor, rate: float) -> None:
    """Adam is Adam-LD at zero temperature."""
    chain.advance(AdamLD(rate, friction=0.1), _Known(gradient, gradient.new_zeros(())))


class Learner(Task):
    """Fits parameters to frames like `data.y`. Each step sets `loss`, the misfit of the frames that it used."""

    rate: float

    def __init__(self, data: Data, theta: Tensor, iterations: int, seed: int) -> None:
        super().__init__(iterations)
        self._data = data
        self.optimiser = Chain(theta, stream(seed, "training", device=data.device))
        self.loss = self.balance = torch.zeros((), device=data.device)
        self.time_used = 0.0  # the share of a time limit; it hurries the schedule

    @property
    def progress(self) -> float:
        return max(self.iteration / self.iterations, self.time_used)

    @property
    def done(self) -> bool:
        return self.progress >= 1

    def descend(self, theta: Tensor, gradient: Tensor, warmth: float, progress: float) -> None:
        """Moves `theta` in place. The rate rises with `warmth`, and falls over the second half."""
        self.optimiser.position = theta
        self.optimiser.schedule.fill_(min(warmth, 1, max(2 * (1 - progress), 0.02)))
        adam_step(self.optimiser, gradient, self.rate)

    def failure(self) -> str | None:
        sound = self.loss.isfinite() & self.optimiser.position.isfinite().all()
        return None if sound else "training stopped being finite; check the operator and the noise level"


def stretch(data: Data, unit: float) -> float:
    """The factor from the data's scale to that of a model trained at `unit`.

    A model knows the intensities that it was trained on. Data in quite other units is taken to peak at 1.
    """
    ratio = data.unit / unit
    return ratio if 0.05 < ratio < 4 else 1.0


def detail_noise(data: Data) -> float:
    """The noise as the image's finest detail feels it. Blur raises it without bound."""
    flat = torch.full(data.shape, 0.5, device=data.device)
    probe = normal_like(flat[0], stream(0, "probe"))
    for _ in range(3):
        probe = probe - blur(probe)
    seen = data.linearised(flat).operator.forward(probe).norm() / probe.norm()
    return data.sigma / max(float(seen), 1e-12)


def suited[P](prior: P, data: Data) -> P | Ridge:
    """Tuning spoils a regulariser for detail that its data hid, so data that shows more gets the untuned one."""
    if not isinstance(prior, Ridge) or prior.fallback is None:
        return prior
    tuned_at, untuned = prior.fallback
    return prior if detail_noise(data) * stretch(data, prior.unit) > tuned_at / 2 else untuned
