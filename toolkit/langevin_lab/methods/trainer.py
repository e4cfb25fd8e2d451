"""What the regulariser's trainers share: batches of frames with an image each, and Adam on the parameters."""

from dataclasses import dataclass, replace

import torch
from torch import Tensor

from langevin_lab.methods.base import Task
from langevin_lab.methods.pixel_space import Likelihood, Metric, PixelChain
from langevin_lab.methods.survey import pilot
from langevin_lab.priors.ridge import Ridge
from langevin_lab.problem import Data
from langevin_lab.samplers import AdamLD, Chain
from langevin_lab.streams import stream

BATCH_PIXELS = 40_000


@dataclass(frozen=True)
class _Known:
    """A target whose gradient has already been worked out."""

    value: Tensor
    temperature: Tensor

    def loss(self, position: Tensor) -> Tensor:
        return (self.value * position).sum()

    def gradient(self, position: Tensor) -> Tensor:
        return self.value


class Trainer(Task):
    """Moves a regulariser's parameters by Adam, on batches of frames in turn."""

    rate: float
    settling: int  # turns that each batch's images get before the parameters move

    def __init__(self, data: Data, frames: Tensor, prior: Ridge, iterations: int, seed: int) -> None:
        """`frames` are measurements like `data.y`, stacked."""
        super().__init__(iterations)
        self._data, self._likelihood, self.prior = data, Likelihood(data), prior
        self._frames = frames.split(max(1, BATCH_PIXELS // data.operator.shape[0] // data.operator.shape[1]))
        generator = stream(seed, "training", device=data.device)
        starts = [torch.stack([pilot(replace(data, y=y)) for y in batch]) for batch in self._frames]
        self.posteriors = [PixelChain(images, generator) for images in starts]
        self.optimiser = Chain(prior.theta, generator)
        self.loss = self.balance = torch.zeros((), device=data.device)
        self.time_used = 0.0  # the share of a time limit; it hurries the schedule

    @property
    def progress(self) -> float:
        return max(self.iteration / self.iterations, self.time_used)

    @property
    def done(self) -> bool:
        return self.progress >= 1

    def advance(self) -> None:
        self.learn(self.progress)

    def learn(self, progress: float) -> None:
        turn = (self.iteration - 1) % len(self.posteriors)
        gradient = self.direction(turn)
        pairs = zip(self._frames[turn], self.posteriors[turn].images, strict=True)
        self.loss = torch.stack([replace(self._data, y=y).misfit(x) for y, x in pairs]).mean()
        warmth = max(self.iteration / (self.settling * (len(self.posteriors) + 2)) - 1, 0)
        self.optimiser.position = self.prior.theta
        self.optimiser.schedule.fill_(min(warmth, 1, max(2 * (1 - progress), 0.02)))
        self.optimiser.advance(AdamLD(self.rate, friction=0.1), _Known(gradient, gradient.new_zeros(())))

    def direction(self, turn: int) -> Tensor:
        """The gradient to descend in θ, from one batch."""
        raise NotImplementedError

    def for_map(self) -> Ridge:
        """The regulariser that a MAP estimate should use."""
        return self.prior

    def metric(self) -> Metric:
        return self._likelihood.metric(self.prior.curvature(self._data.operator.shape))

    def failure(self) -> str | None:
        sound = self.loss.isfinite() & self.prior.theta.isfinite().all()
        return None if sound else "the chains stopped being finite; check the operator and the noise level"
