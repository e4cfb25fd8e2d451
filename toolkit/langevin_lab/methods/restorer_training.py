"""Training the networks of the baselines: equivariant imaging, and a denoiser."""

from dataclasses import replace

import torch
from torch import Tensor

from langevin_lab.methods.learner import Learner
from langevin_lab.methods.primal_dual import linear
from langevin_lab.methods.rehearsal import copies, patches, turn
from langevin_lab.methods.survey import pilot
from langevin_lab.methods.tv import DETAIL_VARIANCE, WeightSearch, back_project
from langevin_lab.operators.base import inner
from langevin_lab.priors.restorer import Restorer
from langevin_lab.problem import Data
from langevin_lab.streams import normal_like

INVERSE_ERROR = 0.05  # about the error of an operator's classical inverse
NOISE_LEVELS = (1 / 255, 64 / 255)  # that the denoiser is trained for


class RestorerTrainer(Learner):
    rate = 2e-3
    usual_iterations: int

    def __init__(
        self, data: Data, frames: Tensor, iterations: int | None, seed: int, truths: Tensor | None = None
    ) -> None:
        """`frames` are measurements like `data.y`, stacked. `truths` makes the training supervised."""
        self.restorer = Restorer(len(data.y), data.unit, data.device, seed)
        super().__init__(data, self.restorer.theta, iterations or self.usual_iterations, seed)
        self._frames, self._truths = frames, truths

    def advance(self) -> None:
        with torch.enable_grad():
            gradient = self.restorer.gradient(self.objective())
        self.descend(self.restorer.theta, gradient, self.iteration / 30, self.progress)

    def objective(self) -> Tensor:
        raise NotImplementedError


class EquivariantImaging(RestorerTrainer):
    """Chen, Tachella and Davies (2021, 2022). With x = f(y) and a random rotation T, it minimises

        SURE(Ax, y) + α‖f(A T x + noise) − T x‖².

    Without noise, SURE is the plain misfit and this is EI; with it, REI. Its supervised twin minimises ‖x − truth‖².
    """

    usual_iterations = 2000
    weight = 1.0  # α; both terms are in the image's units

    def objective(self) -> Tensor:
        data, generator, index = self._data, self.optimiser.generator, (self.iteration - 1) % len(self._frames)
        operator, y = linear(data), self._frames[index][None]
        x = restore(self.restorer, data, y)
        self.loss = replace(data, y=y[0]).misfit(x[0].detach())
        if self._truths is not None:
            return (x - self._truths[index]).square().mean()
        turned = copies(x[0].detach(), 1, (1.0, 1.0), generator).clamp(min=data.floor)
        again = restore(self.restorer, data, data.masked(data.likelihood.draw(operator.forward(turned), generator)))
        noise = data.masked(normal_like(y, generator)) * data.likelihood.variance(y).sqrt()
        optimism = (restore(self.restorer, data, y + WeightSearch.NUDGE * noise) - x) * (2 / WeightSearch.NUDGE)
        # Back-projection puts the misfit in the image's units, so that one α suits every operator.
        residual = operator.forward(x.detach()) - y
        pull, probe = (back_project(data, values, DETAIL_VARIANCE) for values in (residual, noise))
        risk = 2 * inner(pull, x) + inner(probe, optimism)  # it has SURE's gradient
        return risk / x.numel() + self.weight * (again - turned).square().mean()


class Denoiser(RestorerTrainer):
    """Removes white Gaussian noise of a given level. With no truths, it learns on zoomed-out TV reconstructions."""

    usual_iterations = 4000
    PATCHES, SIDE = 8, 40

    def __init__(
        self, data: Data, frames: Tensor, iterations: int | None, seed: int, truths: Tensor | None = None
    ) -> None:
        super().__init__(data, frames, iterations, seed, truths)
        if truths is None:
            count, generator = max(1, 8 // len(frames)), self.optimiser.generator
            truths = torch.cat([copies(pilot(replace(data, y=y)), count, (0.6, 0.9), generator) for y in frames])
        self._pool = truths.movedim(1, -1).contiguous()

    def objective(self) -> Tensor:
        generator, (low, high) = self.optimiser.generator, NOISE_LEVELS
        clean = turn(patches(self._pool, self.PATCHES, self.SIDE, generator), self.iteration % 8)
        level = low + (high - low) * torch.rand(self.PATCHES, 1, 1, 1, generator=generator, device=clean.device)
        error = self.restorer(clean + level * normal_like(clean, generator), level) - clean
        self.loss = (error.detach() / level).square().mean() * self._data.sigma**2  # the share of noise that is left
        return (error.square() / level).mean()


def restore(restorer: Restorer, data: Data, y: Tensor) -> Tensor:
    """f(y) for a batch of measurements: the network, applied to the classical inverse."""
    with torch.no_grad():
        start = linear(data).invert(y)
    return restorer(start, start.new_full((), INVERSE_ERROR))
