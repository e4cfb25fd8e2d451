"""Fitting a regulariser to its MAP estimate: against truths, or against the measurements themselves."""

import math
from dataclasses import replace

import torch
from torch import Tensor

from langevin_lab.methods.primal_dual import linear
from langevin_lab.methods.trainer import Trainer
from langevin_lab.methods.tv import DETAIL_VARIANCE
from langevin_lab.operators.base import inner
from langevin_lab.priors.ridge import Ridge
from langevin_lab.problem import Data
from langevin_lab.streams import normal_like, stream


class Unrolled(Trainer):
    """Differentiates a score through a few descent steps from each frame's last estimate."""

    rate, settling = 0.02, 1
    STEPS = 6

    def score(self, x: Tensor, turn: int) -> Tensor:
        raise NotImplementedError

    def direction(self, turn: int) -> Tensor:
        chain, metric = self.posteriors[turn], self.metric()
        with torch.enable_grad():
            theta = self.prior.theta.detach().requires_grad_()
            x = before = chain.images
            for _ in range(self.STEPS):
                ahead = x + 0.7 * (x - before)
                pull = self.prior.gradient(ahead, theta) + self._likelihood.gradient(ahead, self._frames[turn])
                before, x = x, ahead - metric.newton(pull)
            (gradient,) = torch.autograd.grad(self.score(x, turn), theta)
        chain.images = x.detach()
        return gradient


class Supervised(Unrolled):
    """The baseline: it raises the mean PSNR against clean images."""

    def __init__(self, data: Data, frames: Tensor, prior: Ridge, iterations: int, seed: int, truths: Tensor) -> None:
        super().__init__(data, frames, prior, iterations, seed)
        self._truths = truths.split(len(self._frames[0]))

    def score(self, x: Tensor, turn: int) -> Tensor:
        return (x - self._truths[turn]).square().mean((1, 2, 3)).add(1e-12).log().mean()


class Recorrupted(Unrolled):
    """Splits each measurement into y + αn and y − n/α, whose noises are uncorrelated (Pang et al., 2021).

    The estimate from the first is scored against the second, which on average is as good as the clean measurement.
    """

    SPLIT = 0.7  # α
    rate = 0.01  # the score is noisy, and a higher rate fits its noise

    def __init__(self, data: Data, frames: Tensor, prior: Ridge, iterations: int, seed: int) -> None:
        noise = data.masked(normal_like(frames, stream(seed, "split"))) * data.likelihood.variance(frames).sqrt()
        noisier = replace(data, noise=data.likelihood.louder(math.hypot(1, self.SPLIT)))
        super().__init__(noisier, frames + self.SPLIT * noise, prior, iterations, seed)
        self._held_out = (frames - noise / self.SPLIT).split(len(self._frames[0]))

    def score(self, x: Tensor, turn: int) -> Tensor:
        operator = linear(self._data)
        residual = operator.forward(x) - self._held_out[turn]
        damping = max(self._data.sigma**2 / DETAIL_VARIANCE, 1e-6)
        return inner(residual, operator.precondition(residual, damping)) / len(x)
