"""Learning a regulariser from measurements alone, by the stochastic approximation proximal gradient method."""

from torch import Tensor

from langevin_lab.methods.pixel_space import Metric, PixelChain
from langevin_lab.methods.trainer import Trainer
from langevin_lab.methods.unrolled import Recorrupted, Supervised
from langevin_lab.operators import LinearOperator
from langevin_lab.priors.cosines import CosineTransform
from langevin_lab.priors.ridge import Ridge
from langevin_lab.problem import Data
from langevin_lab.samplers import LeimkuhlerMatthews

ITERATIONS, SUPERVISED_ITERATIONS = 900, 250
DREAMS, DREAM_SIDE = 2, 64  # the images of the prior chain
TUNING_PIXELS = 100_000, 300_000  # on fewer, tuning would fit the noise; from the second on, it has its full rate
MAP_STRENGTH = 0.55  # a posterior's mode is smoother than its samples, so MAP wants a weaker prior


class SAPG(Trainer):
    """Ascends the measurements' marginal likelihood: θ ← θ + δ [∇_θ g(X̄) − ∇_θ g(X)].

    X̄ is a Langevin chain on the prior, and X one on each measurement's posterior.
    """

    rate, settling = 0.005, 8

    def __init__(self, data: Data, frames: Tensor, prior: Ridge, iterations: int, seed: int) -> None:
        super().__init__(data, frames, prior, iterations, seed)
        shape = (len(data.y), DREAM_SIDE, DREAM_SIDE)
        self.dream = PixelChain(frames.real.new_zeros(DREAMS, *shape), self.optimiser.generator)
        self._transform = CosineTransform(shape, data.device)

    def direction(self, turn: int) -> Tensor:
        kernel, found = LeimkuhlerMatthews(), []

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
        self.dream.move(kernel, pull, Metric(self._transform, self.prior.curvature((DREAM_SIDE, DREAM_SIDE))))
        (posterior, posterior_strain), (prior, prior_strain) = found
        self.balance = posterior_strain / prior_strain.clamp(min=0.1)
        return posterior - prior

    def for_map(self) -> Ridge:
        return self.prior.weighted(MAP_STRENGTH)


class TunedSAPG(SAPG):
    """SAPG, and then a copy of its regulariser tuned for MAP estimates, still with no clean image."""

    SHARE = 0.75  # of the iterations, for SAPG

    def __init__(self, data: Data, frames: Tensor, prior: Ridge, iterations: int, seed: int) -> None:
        super().__init__(data, frames, prior, iterations, seed)
        self.tuner = Recorrupted(data, frames, super().for_map(), iterations, seed)
        self.tuner.rate *= min(_pixels(data, frames) / TUNING_PIXELS[1], 1)

    def advance(self) -> None:
        if self.progress <= self.SHARE:
            self.learn(self.progress / self.SHARE)
            return
        if self.tuner.iteration == 0:
            self.tuner.prior = super().for_map()
        self.tuner.iteration += 1
        self.tuner.learn((self.progress - self.SHARE) / (1 - self.SHARE))

    def for_map(self) -> Ridge:
        return self.tuner.prior if self.tuner.iteration else super().for_map()

    def failure(self) -> str | None:
        return super().failure() or self.tuner.failure()


def ridge_trainer(data: Data, frames: Tensor, iterations: int | None, seed: int, truths: Tensor | None) -> Trainer:
    prior = Ridge.initial(len(data.y), data.unit, data.device)
    if truths is not None:
        return Supervised(data, frames, prior, iterations or SUPERVISED_ITERATIONS, seed, truths)
    kind = (
        TunedSAPG if isinstance(data.operator, LinearOperator) and _pixels(data, frames) >= TUNING_PIXELS[0] else SAPG
    )
    return kind(data, frames, prior, iterations or ITERATIONS, seed)


def _pixels(data: Data, frames: Tensor) -> int:
    return len(frames) * data.operator.shape[0] * data.operator.shape[1]
