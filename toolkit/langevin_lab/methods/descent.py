import torch

from langevin_lab.methods.base import Method
from langevin_lab.methods.primal_dual import linear
from langevin_lab.problem import Data
from langevin_lab.settings import Settings


class PixelDescent(Method):
    """Gradient descent on ‖Φx − y‖² from a flat image, with no prior. For phase retrieval this is Wirtinger flow."""

    estimator = "least squares"
    needs_noise = False

    def __init__(self, data: Data, settings: Settings) -> None:
        super().__init__(data, settings, settings.iterations or 200)
        self.sample += 0.5
        self._rate = 1 / linear(data.linearised(self.sample)).norm ** 2

    def advance(self) -> None:
        with torch.enable_grad():
            x = self.sample.clone().requires_grad_()
            (gradient,) = torch.autograd.grad(self._data.misfit(x) * self._data.count / 2, x)
        self.show(self.sample - self._rate * gradient)
