"""Minimises ½‖Ax − y‖² + w·R(x) for a batch of measurements, where R is TV or structure-tensor TV."""

import torch
from torch import Tensor

from langevin_lab.noise import Gaussian
from langevin_lab.operators import LinearOperator
from langevin_lab.priors import variation
from langevin_lab.problem import Data
from langevin_lab.state import Stateful

RELAXATION = 1.7
EDGE_POWER = 0.8  # 0.5 would be convex; more keeps edges sharper
EDGE_REFRESH = 5  # steps between updates of the structure tensor


def pixel_noise(data: Data) -> float:
    """The noise as one pixel feels it. The floor keeps step sizes finite when there is none."""
    return max(data.sigma / linear(data).gain ** 0.5, 1e-4)


def linear(data: Data) -> LinearOperator:
    assert isinstance(data.operator, LinearOperator), "solvers take linearised data"
    return data.operator


def usual_weight(data: Data) -> float:
    """A TV weight that is within a factor of about two of the best, for an image with peak 1."""
    return 2 * linear(data).gain * pixel_noise(data) ** 1.45


def usual_steps(data: Data) -> int:
    """About how many steps the solver needs. Clean data pins the image harder, and takes more."""
    return round(20 * linear(data).patience * max(1, 0.015 / pixel_noise(data)) ** 0.3)


class PrimalDual(Stateful):
    """The over-relaxed primal-dual hybrid gradient method, preconditioned by the operator."""

    def __init__(self, x: Tensor, y: Tensor) -> None:
        self.image, self.x, self.y = x, x.clone(), y
        self.data_dual = torch.zeros_like(y)
        self.slope_dual = x.new_zeros(2, *x.shape)
        self.damping = x.new_zeros(0)
        self.oriented_steps = 0

    def step(self, data: Data, weight: Tensor, *, oriented: bool = False) -> None:
        """`weight` has one value for each image, or one for all. `oriented` takes structure-tensor TV."""
        operator, noise = linear(data), pixel_noise(data)
        weight = weight.view(-1, 1, 1, 1)
        stride = (0.009 if oriented else 0.018) * noise**0.4 * operator.patience
        tau = stride / weight  # the slope dual is about `weight` long
        pull = variation.add_slopes_adjoint(operator.transpose(self.data_dual), self.slope_dual)
        self.image = self.x.addcmul(pull, tau, value=-1)
        if data.nonnegative:
            self.image.clamp_(min=0)
        ahead = self.x.lerp(self.image, 2.0)
        self.x.lerp_(self.image, RELAXATION)
        # Stability leaves 1/τ to share: two thirds for the slopes, whose norm² is 8, and a third for the data.
        self._step_slopes(ahead, 1 / (12 * tau), weight, noise, oriented=oriented)
        self._step_data(ahead, data, 3 * operator.preconditioned_norm**2 * tau)

    def select(self, indices: Tensor) -> None:
        """Carry on with these images of the batch."""
        self.image, self.x, self.y, self.data_dual = (v[indices] for v in (self.image, self.x, self.y, self.data_dual))
        self.slope_dual = self.slope_dual[:, indices].contiguous()
        self.oriented_steps = 0

    def _step_slopes(self, ahead: Tensor, rate: Tensor, weight: Tensor, noise: float, *, oriented: bool) -> None:
        field = self.slope_dual.addcmul(variation.slopes(ahead), rate)
        if oriented:
            if self.oriented_steps % EDGE_REFRESH == 0:
                stiffness = rate / (0.25 * weight * noise**0.2)  # so that TV's best weight suits this form too
                self.damping = variation.edge_damping(self.image, stiffness, 0.012 * noise**0.3, EDGE_POWER)
            self.oriented_steps += 1
        field = variation.damp(field, self.damping) if oriented else variation.clip_length(field, weight)
        self.slope_dual.lerp_(field, RELAXATION)

    def _step_data(self, ahead: Tensor, data: Data, inertia: Tensor) -> None:
        operator = linear(data)
        inertia = inertia.view(-1, *[1] * (self.y.ndim - 1))
        give, most = self.data_dual, torch.ones_like(inertia)
        if not isinstance(data.likelihood, Gaussian):  # at the fixed point, this is the likelihood's own gradient
            variance = data.likelihood.variance(operator.forward(self.image)) / data.sigma**2
            give, most = give * variance, variance.max()
        gap = operator.forward(ahead) - self.y - give
        self.data_dual.addcdiv_(operator.precondition(gap, most / inertia), inertia, value=RELAXATION)
