"""What the regulariser's trainers share: batches of frames, with an image for each."""

from dataclasses import replace

import torch
from torch import Tensor

from langevin_lab.methods.learner import Learner
from langevin_lab.methods.pixel_space import Likelihood, Metric, PixelChain
from langevin_lab.methods.survey import pilot
from langevin_lab.priors.ridge import Ridge
from langevin_lab.problem import Data

BATCH_PIXELS = 40_000


class Trainer(Learner):
    """Moves a regulariser's parameters by Adam, on batches of frames in turn."""

    settling: int  # turns that each batch's images get before the parameters move

    def __init__(self, data: Data, frames: Tensor, prior: Ridge, iterations: int, seed: int) -> None:
        """`frames` are measurements like `data.y`, stacked."""
        super().__init__(data, prior.theta, iterations, seed)
        self._likelihood, self.prior = Likelihood(data), prior
        self._frames = frames.split(max(1, BATCH_PIXELS // data.operator.shape[0] // data.operator.shape[1]))
        starts = [torch.stack([pilot(replace(data, y=y)) for y in batch]) for batch in self._frames]
        self.posteriors = [PixelChain(images, self.optimiser.generator) for images in starts]

    def advance(self) -> None:
        self.learn(self.progress)

    def learn(self, progress: float) -> None:
        turn = (self.iteration - 1) % len(self.posteriors)
        gradient = self.direction(turn)
        pairs = zip(self._frames[turn], self.posteriors[turn].images, strict=True)
        self.loss = torch.stack([replace(self._data, y=y).misfit(x) for y, x in pairs]).mean()
        warmth = max(self.iteration / (self.settling * (len(self.posteriors) + 2)) - 1, 0)
        self.descend(self.prior.theta, gradient, warmth, progress)

    def direction(self, turn: int) -> Tensor:
        """The gradient to descend in θ, from one batch."""
        raise NotImplementedError

    def for_map(self) -> Ridge:
        """The regulariser that a MAP estimate should use."""
        return self.prior

    def metric(self) -> Metric:
        return self._likelihood.metric(self.prior.curvature(self._data.operator.shape))
