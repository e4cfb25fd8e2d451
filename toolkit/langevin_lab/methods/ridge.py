"""Reconstruction under a ridge regulariser. With none given, one is learned from the measurement in hand."""

import math
from functools import cached_property

from torch import Tensor

from langevin_lab.diagnostics.intervals import ErrorModel, correlation_spectrum
from langevin_lab.methods.base import Method
from langevin_lab.methods.learner import stretch
from langevin_lab.methods.pixel_space import Likelihood, Metric, PixelChain
from langevin_lab.methods.sampling import Sampling
from langevin_lab.methods.sapg import SAPG
from langevin_lab.methods.survey import pilot
from langevin_lab.noise import Poisson
from langevin_lab.priors.ridge import Ridge
from langevin_lab.problem import Data
from langevin_lab.samplers import LeimkuhlerMatthews
from langevin_lab.settings import Settings
from langevin_lab.state import Stateful
from langevin_lab.streams import stream

LEARNING_STEPS = 400
FREEDOM, T_SCALE = 6.0, 0.7  # real errors are more peaked than the samples, and have heavier tails


class Posterior(Stateful):
    """The gradient of −log p(x|y), once any learning is done."""

    def __init__(self, data: Data, settings: Settings, prior: Ridge | None, iterations: int, *, for_map: bool) -> None:
        self._data, self._likelihood = data, Likelihood(data)
        self.trainer = None
        if prior is None:
            prior = Ridge.initial(len(data.y), data.unit, data.device)
            self.trainer = SAPG(data, data.y[None], prior, min(LEARNING_STEPS, 8 * iterations), settings.seed)
        self._given, self._for_map = prior.to(data.device, len(data.y)), for_map
        self._stretch = stretch(data, prior.unit)

    @property
    def learning(self) -> bool:
        return self.trainer is not None and not self.trainer.done

    @cached_property
    def _prior(self) -> Ridge:
        return self.trainer.for_map() if self.trainer and self._for_map else self._given

    @cached_property
    def metric(self) -> Metric:
        return self._likelihood.metric(self._stretch**2 * self._prior.curvature(self._data.operator.shape))

    def learn(self, share: float) -> Tensor:
        assert self.trainer is not None
        self.trainer.keep_pace(share)
        return self.trainer.posteriors[0].images

    def gradient(self, x: Tensor) -> Tensor:
        return self._stretch * self._prior.gradient(self._stretch * x) + self._likelihood.gradient(
            x, self._data.y[None]
        )


class RidgeMAP(Method):
    """Preconditioned descent with Nesterov's momentum, on a convex problem."""

    def __init__(self, data: Data, settings: Settings, prior: Ridge | None = None) -> None:
        steps = settings.iterations or (60 if prior else 300)
        super().__init__(data, settings, steps)
        self.posterior = Posterior(data, settings, prior, steps, for_map=True)
        self.x = self.before = pilot(data)[None]
        self.momentum_steps = 0

    @property
    def stage(self) -> str:
        return "learning the prior" if self.posterior.learning else "solving"

    def advance(self) -> None:
        if self.posterior.learning:
            self.posterior.learn(self.iteration / (0.7 * self.iterations))
        else:
            self.momentum_steps += 1
            ahead = self.x + min(self.momentum_steps / (self.momentum_steps + 3), 0.9) * (self.x - self.before)
            self.before, self.x = self.x, ahead - 0.7 * self.posterior.metric.newton(self.posterior.gradient(ahead))
        self.show(self.x[0].clamp(min=self._data.floor))


class RidgeMMSE(Sampling):
    """The mean of a Langevin chain on the pixels. Its spread is a posterior's, so it gives its own intervals."""

    can_saturate = False

    def __init__(self, data: Data, settings: Settings, prior: Ridge | None = None, chain: int = 0) -> None:
        super().__init__(data, settings, *((1500, 100) if prior else (1800, 400)))
        self.posterior = Posterior(data, settings, prior, self.iterations, for_map=False)
        self.chain = PixelChain(pilot(data)[None], stream(settings.seed, "chain", chain, device=data.device))

    def advance(self) -> None:
        posterior = self.posterior
        if posterior.learning:
            self.chain.images = posterior.learn(self.iteration / max(0.85 * self.burn_in, 1))
            self.show(self.chain.images[0])
            return
        reflect = isinstance(self._data.noise, Poisson)
        self.chain.move(LeimkuhlerMatthews(), posterior.gradient, posterior.metric, reflect=reflect)
        self.offer(self.chain.images[0], self._data.misfit(self.chain.images[0]))

    @property
    def errors(self) -> ErrorModel | None:
        if len(self.store.kept) < 8:
            return None
        scale = self.std.clamp(min=1e-9)
        some = self.store.kept[:: math.ceil(len(self.store.kept) / 32)]
        return ErrorModel(
            self.estimate,
            T_SCALE * scale,
            correlation_spectrum((some - self.estimate) / scale),
            FREEDOM,
            self._data.floor,
        )
