"""Total variation, with its weight chosen from the measurement alone."""

from typing import Any

import torch
from torch import Tensor

from langevin_lab.methods.base import Method, Task
from langevin_lab.methods.direct import classical
from langevin_lab.methods.primal_dual import PrimalDual, linear, usual_steps, usual_weight
from langevin_lab.operators import LinearOperator
from langevin_lab.problem import Data
from langevin_lab.settings import Settings
from langevin_lab.streams import normal_like, stream

DETAIL_VARIANCE = 0.05  # a generous guess for an image with peak 1; it only damps what the noise drowns


def back_project(data: Data, residual: Tensor, variance: float) -> Tensor:
    """The Wiener estimate of an image of white `variance` from its measurement, `residual`."""
    operator = linear(data)
    return (
        operator.transpose(operator.precondition(residual, data.sigma**2 / variance)) / operator.preconditioned_norm**2
    )


class WeightSearch(Task):
    """Solves at three weights, moves them towards the lowest risk, and repeats with a finer spacing.

    The risk is Stein's unbiased estimate (SURE). Each weight has a twin on a nudged measurement, which shows
    how much of the noise it fits.
    """

    NUDGE = 0.3  # of the noise

    def __init__(self, data: Data, spacings: tuple[float, ...], seed: int, *, oriented: bool) -> None:
        """`spacings` are each round's ratio between neighbouring weights."""
        self._data, self._spacings, self._seed, self._oriented = data, spacings, seed, oriented
        self.anchor = classical(data)  # where a non-linear operator is linearised
        self._local: tuple[Tensor, Data] | None = None
        self._round = round(0.75 * usual_steps(self.local))
        super().__init__(len(spacings) * self._round)
        self.weight = usual_weight(self.local)
        self.solver = PrimalDual(self.anchor.expand(6, *data.shape), self.local.y.expand(6, *self.local.y.shape))

    @property
    def local(self) -> Data:
        if self._local is None or self._local[0] is not self.anchor:
            self._local = self.anchor, self._data.linearised(self.anchor)
        return self._local[1]

    @property
    def image(self) -> Tensor:
        return self.solver.image[1]

    def follow(self, earlier: "WeightSearch") -> None:
        """Start from where another search ended."""
        self.anchor, self.weight = earlier.anchor, earlier.weight
        self.solver.restore(earlier.solver.state(), self._data.device)

    def advance(self) -> None:
        index, step = divmod(self.iteration - 1, self._round)
        if step == 0:
            self.solver.y = torch.stack([self.local.y] * 3 + [self.local.y + self.NUDGE * self._noise()] * 3)
        spacing = self._spacings[index]
        weights = self.weight * self.anchor.new_tensor([1 / spacing, 1, spacing] * 2)
        self.solver.step(self.local, weights, oriented=self._oriented)
        if step == self._round - 1:
            low, middle, high = risks = self._risks()
            best, bend = risks.index(min(risks)), low - 2 * middle + high
            move = (low - high) / (2 * bend) if bend > 0 else 1.5 * (best - 1)
            self.weight *= spacing ** max(-1.5, min(move, 1.5))
            self.solver.select(torch.tensor([best] * 3 + [best + 3] * 3))
            self.anchor = self.image.clone()

    def _noise(self) -> Tensor:
        local = self.local
        return (
            local.masked(normal_like(local.y, stream(self._seed, "risk"))) * local.likelihood.variance(local.y).sqrt()
        )

    def _risks(self) -> list[float]:
        local, operator = self.local, linear(self.local)
        fitted, twins = operator.forward(self.solver.image).split(3)
        residual = fitted - local.y
        optimism = (twins - fitted) * (2 / self.NUDGE)
        # The preconditioner turns an error in the measurement into about the error in the image.
        damping = local.sigma**2 / DETAIL_VARIANCE
        risks = operator.precondition(residual, damping).conj() * residual
        risks += operator.precondition(self._noise(), damping).conj() * optimism
        return risks.real.flatten(1).double().sum(1).tolist()


class TotalVariation(Method):
    """Minimises ½‖Φx − y‖² + w·TV(x)."""

    def __init__(self, data: Data, settings: Settings) -> None:
        # A non-linear operator is linearised once a round, and the first rounds' risks still hold that error.
        spacings = (2, 2, 1.5, 1.3) if isinstance(data.operator, LinearOperator) else (2, 2, 1.5, 1.5, 1.5, 1.5, 1.3)
        self.search = WeightSearch(data, spacings, settings.seed, oriented=False)
        super().__init__(data, settings, self.search.iterations + 3 * usual_steps(self.search.local))

    def advance(self) -> None:
        search = self.search
        if not search.done:
            search.step()
        else:
            if (self.iteration - search.iterations) % 10 == 1:
                search.anchor = self.sample.clone()
                search.solver.select(torch.tensor([0]))
                search.solver.y = search.local.y[None]
            search.solver.step(search.local, self.loss.new_tensor(search.weight))
        self.show(search.solver.image[0 if search.done else 1])

    def facts(self) -> dict[str, Any]:
        return {"tv_weight": self.search.weight * self._data.unit}
