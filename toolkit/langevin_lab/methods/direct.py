import torch
from torch import Tensor

from langevin_lab.methods.base import Method
from langevin_lab.problem import Data
from langevin_lab.settings import Settings


class Direct(Method):
    """The operator's own classical inverse, which for CT is filtered back-projection."""

    estimator = "fbp"
    needs_noise = needs_scale = False

    def __init__(self, data: Data, settings: Settings) -> None:
        super().__init__(data, settings, 1)

    def advance(self) -> None:
        self.show(classical(self._data))


def classical(data: Data) -> Tensor:
    """A quick reconstruction with no prior."""
    return torch.stack([data.operator.invert(y) for y in data.y])
