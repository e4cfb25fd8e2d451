"""The baselines that apply a trained network. With none given, they train one on the measurement in hand."""

from typing import ClassVar

import torch
from torch import Tensor

from langevin_lab.methods.base import Method
from langevin_lab.methods.direct import classical
from langevin_lab.methods.learner import stretch
from langevin_lab.methods.primal_dual import linear
from langevin_lab.methods.restorer_training import (
    NOISE_LEVELS,
    Denoiser,
    EquivariantImaging,
    RestorerTrainer,
    restore,
)
from langevin_lab.methods.tv import back_project
from langevin_lab.operators import CodedDiffraction
from langevin_lab.priors.restorer import Restorer
from langevin_lab.problem import Data
from langevin_lab.settings import Settings
from langevin_lab.streams import normal_like, stream

LEARNING_STEPS = 400


class Restoring(Method):
    teacher: ClassVar[type[RestorerTrainer]]
    solving_steps: ClassVar[int]

    def __init__(self, data: Data, settings: Settings, prior: Restorer | None = None) -> None:
        learning = 0 if prior else LEARNING_STEPS
        super().__init__(data, settings, settings.iterations or learning + self.solving_steps)
        self._learning = self.iterations * learning // (learning + self.solving_steps)
        self._solving = self.iterations - self._learning
        self.trainer = None if prior else self.teacher(data, data.y[None], max(self._learning, 1), settings.seed)
        self._restorer = self.trainer.restorer if self.trainer else prior.to(data.device)  # type: ignore[union-attr]
        self.x = classical(data)

    @property
    def stage(self) -> str:
        return "training the network" if self.iteration <= self._learning else "solving"

    def advance(self) -> None:
        if self.trainer and self.iteration <= self._learning:
            self.trainer.step()
        else:
            self.solve((self.iteration - self._learning) / self._solving)
        self.show(self.x.clamp(min=self._data.floor))

    def solve(self, progress: float) -> None:
        """One step that improves `x`."""
        raise NotImplementedError


class Equivariant(Restoring):
    """One pass of a network that equivariant imaging, or its supervised twin, has trained."""

    estimator = "network"
    teacher, solving_steps = EquivariantImaging, 1

    def solve(self, progress: float) -> None:
        factor = stretch(self._data, self._restorer.unit)
        self.x = restore(self._restorer, self._data, factor * self._data.y[None])[0] / factor


class PrDeep(Restoring):
    """Regularisation by denoising (Metzler et al., 2018), by its fixed-point iteration:

    x ← argmin ‖y − Φx‖²/σ² + ‖x − D(x)‖²/v, with the denoiser D at four falling noise levels.
    """

    teacher, solving_steps = Denoiser, 100
    LEVELS = (50 / 255, 40 / 255, 20 / 255, 10 / 255)
    trust = 2.5  # v over the square of the level

    def solve(self, progress: float) -> None:
        level = self.LEVELS[min(int(progress * len(self.LEVELS)), len(self.LEVELS) - 1)]
        clean = self._restorer(self.x[None], self.x.new_full((), level))[0].clamp(min=self._data.floor)
        local = self._data.linearised(clean)
        self.x = clean + back_project(local, local.y - linear(local).forward(clean), self.trust * level**2)


class PrGAMP(Restoring):
    """Generalised approximate message passing with a denoiser (Metzler et al., 2016), for coded diffraction."""

    estimator = "mmse"
    teacher, solving_steps = Denoiser, 100
    damping = 0.1

    def __init__(self, data: Data, settings: Settings, prior: Restorer | None = None) -> None:
        super().__init__(data, settings, prior)
        self.damped = self.x.clone()
        self.variance = self.x.new_full((), 0.01)  # of a pixel of x
        self.score = torch.zeros_like(data.y, dtype=torch.complex64)
        self.curvature = self.x.new_zeros(())
        self.generator = stream(settings.seed, "divergence", device=data.device)

    def solve(self, progress: float) -> None:
        operator, share = self._data.operator, 1.0 if progress * self._solving < 1.5 else self.damping
        assert isinstance(operator, CodedDiffraction)
        power = operator.masks.abs().square()
        variance = self.variance * power.mean()
        score, curvature = self._from_magnitudes(operator.field(self.x) - variance * self.score, variance)
        self.score = self.score + share * (score - self.score)
        self.curvature, self.damped = self.curvature.lerp(curvature, share), self.damped.lerp(self.x, share)
        spread = 1 / (power.sum(0).mean() * self.curvature)  # of a complex pixel; a real one has half
        noisy = self.damped + spread * (torch.fft.ifft2(self.score, norm="ortho") * operator.masks.conj()).real.sum(-3)
        level, probe = (
            (spread / 2).sqrt().clamp(NOISE_LEVELS[0], 2 * NOISE_LEVELS[1]),
            normal_like(noisy, self.generator),
        )
        self.x, twin = self._restorer(torch.stack([noisy, noisy + 0.3 * level * probe]), level).clamp(min=0)
        divergence = ((twin - self.x) * probe).mean() / (0.3 * level)
        self.variance = self.variance.lerp(level**2 * divergence.clamp(0.01, 1), share)

    def _from_magnitudes(self, field: Tensor, variance: Tensor) -> tuple[Tensor, Tensor]:
        """The slope and mean curvature of log p(y), if the true field is `field` plus noise of `variance`."""
        gain = variance / (variance + 2 * self._data.sigma**2)
        radius = field.abs().lerp(self._data.y, gain).clamp(min=0)
        certainty = 2 * radius * field.abs() / variance  # of the phase, which follows a von Mises law
        mean = radius * torch.special.i1e(certainty) / torch.special.i0e(certainty)
        left = (radius**2 - mean**2).mean() + (1 - gain) * variance / 2
        return (mean * field.sgn() - field) / variance, (1 - left / variance).clamp(min=1e-4) / variance
