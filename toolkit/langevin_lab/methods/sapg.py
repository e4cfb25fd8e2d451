"""Learning a regulariser: from measurements alone by SAPG, or from truths as a baseline."""

from dataclasses import dataclass, replace

import torch
from torch import Tensor

from langevin_lab.methods.base import Task
from langevin_lab.methods.pixel_space import Likelihood, Metric, PixelChain
from langevin_lab.methods.survey import pilot
from langevin_lab.priors.cosines import CosineTransform
from langevin_lab.priors.ridge import Ridge
from langevin_lab.problem import Data
from langevin_lab.samplers import AdamLD, Chain, LeimkuhlerMatthews
from langevin_lab.streams import stream

S = dict(rate=0.005, batch=4, side=64, step=1.0, prior=2)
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

    stage = "learning"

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
        turn = (self.iteration - 1) % len(self.posteriors)
        gradient = self.direction(turn)
        self.loss = replace(self._data, y=self._frames[turn][0]).misfit(self.posteriors[turn].images[0])
        self.optimiser.position = self.prior.theta
        self.optimiser.schedule.fill_(
            min(max(self.iteration / (8 * len(self.posteriors) + 20) - 1, 0), 1, max(2 * (1 - self.progress), 0.02))
        )
        self.optimiser.advance(AdamLD(S["rate"], friction=0.1), _Known(gradient, gradient.new_zeros(())))

    def direction(self, turn: int) -> Tensor:
        """The gradient to descend in θ, from one batch."""
        raise NotImplementedError

    def metric(self) -> Metric:
        return self._likelihood.metric(self.prior.curvature(self._data.operator.shape))

    def failure(self) -> str | None:
        sound = self.loss.isfinite() & self.prior.theta.isfinite().all()
        return None if sound else "the chains stopped being finite; check the operator and the noise level"


class SAPG(Trainer):
    """Ascends the measurements' marginal likelihood: θ ← θ + δ [∇_θ g(X̄) − ∇_θ g(X)].

    X̄ is a Langevin chain on the prior, and X one on each measurement's posterior.
    """

    def __init__(self, data: Data, frames: Tensor, prior: Ridge, iterations: int, seed: int) -> None:
        super().__init__(data, frames, prior, iterations, seed)
        self.dream = PixelChain(
            frames.real.new_zeros(S["prior"], len(data.y), S["side"], S["side"]), self.optimiser.generator
        )
        self._transform = CosineTransform(self.dream.images.shape[1:], data.device)

    def direction(self, turn: int) -> Tensor:
        kernel, found = LeimkuhlerMatthews(S["step"]), []

        def pull(x: Tensor) -> Tensor:
            by_x, by_theta = self.prior.gradients(x)
            found.append((by_theta, (by_x * x).mean()))  # x·∇g averages 1 under the prior itself
            return by_x

        self.posteriors[turn].move(
            kernel,
            lambda x: pull(x) + self._likelihood.gradient(x, self._frames[turn]),
            self.metric(),
            reflect=self._likelihood.poisson is not None,
        )
        self.dream.move(kernel, pull, Metric(self._transform, self.prior.curvature(self.dream.images.shape[2:])))
        (posterior, posterior_strain), (prior, prior_strain) = found
        self.balance = posterior_strain / prior_strain.clamp(min=0.1)
        return posterior - prior


class Supervised(Trainer):
    """Fits the MAP estimate to the truth, through a few descent steps from the last estimate."""

    UNROLLED = 6

    def __init__(self, data: Data, frames: Tensor, prior: Ridge, iterations: int, seed: int, truths: Tensor) -> None:
        super().__init__(data, frames, prior, iterations, seed)
        self._truths = truths.split(len(self._frames[0]))

    def direction(self, turn: int) -> Tensor:
        chain, metric = self.posteriors[turn], self.metric()
        with torch.enable_grad():
            theta = self.prior.theta.detach().requires_grad_()
            x = before = chain.images
            for _ in range(self.UNROLLED):
                ahead = x + 0.7 * (x - before)
                pull = self.prior.gradient(ahead, theta=theta) + self._likelihood.gradient(ahead, self._frames[turn])
                before, x = x, ahead - metric.newton(pull)
            (gradient,) = torch.autograd.grad((x - self._truths[turn]).square().mean((1, 2, 3)).log().mean(), theta)
        chain.images = x.detach()
        return gradient
