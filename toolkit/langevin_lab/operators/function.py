"""Any differentiable torch function as an operator."""

from collections.abc import Callable

import torch
from torch import Tensor

from langevin_lab.errors import InputError
from langevin_lab.operators.base import LinearOperator, Operator, Size
from langevin_lab.streams import stream


class Function(Operator):
    def __init__(self, function: Callable[[Tensor], Tensor], size: Size, home: torch.device | str) -> None:
        super().__init__(size)
        self.function, self.home = function, home

    def forward(self, x: Tensor) -> Tensor:
        y = torch.stack([self.function(image) for image in x.reshape(-1, *self.shape).to(self.home)])
        return y.reshape(*x.shape[:-2], *y.shape[1:]).to(x.device)


class LinearFunction(Function, LinearOperator):
    pass


def from_function(function: Callable[[Tensor], Tensor], size: Size, *, device: torch.device | str = "cpu") -> Operator:
    """An operator from a function of one (row, column) image. Linearity is detected.

    The function is always called on `device`, where its own constants are, whichever device the run uses.
    """
    candidate = Function(function, size, device)
    a, b = torch.rand(2, *candidate.shape, generator=stream(0, "linearity")).to(device)
    at_a = function(a.requires_grad_())
    if not isinstance(at_a, Tensor) or not at_a.requires_grad:
        raise InputError("the function's output has no gradient; write it with torch operations on its argument")

    def agree(left: Tensor, right: Tensor) -> bool:
        return bool((left - right).norm() <= 1e-4 * right.norm())

    with torch.no_grad():
        if agree(function(2 * a - 3 * b), 2 * at_a - 3 * function(b)):
            return LinearFunction(function, size, device)
        candidate.homogeneous = agree(function(3 * a), 3 * at_a)
    return candidate
