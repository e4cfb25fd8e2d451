"""Any differentiable torch function as an operator."""

from collections.abc import Callable

import torch
from torch import Tensor

from langevin_lab.errors import InputError
from langevin_lab.operators.base import LinearOperator, Operator, Size
from langevin_lab.streams import stream


class Function(Operator):
    def __init__(self, function: Callable[[Tensor], Tensor], size: Size) -> None:
        super().__init__(size)
        self.function = function

    def forward(self, x: Tensor) -> Tensor:
        y = torch.stack([self.function(image) for image in x.reshape(-1, *self.shape)])
        return y.reshape(*x.shape[:-2], *y.shape[1:])


class LinearFunction(Function, LinearOperator):
    pass


def from_function(function: Callable[[Tensor], Tensor], size: Size) -> Operator:
    """An operator from a function of one (row, column) image. Linearity is detected."""
    candidate = Function(function, size)
    a, b = torch.rand(2, *candidate.shape, generator=stream(0, "linearity"))
    at_a = function(a.requires_grad_())
    if not isinstance(at_a, Tensor) or not at_a.requires_grad:
        raise InputError("the function's output has no gradient; write it with torch operations on its argument")

    def agree(left: Tensor, right: Tensor) -> bool:
        return bool((left - right).norm() <= 1e-4 * right.norm())

    with torch.no_grad():
        if agree(function(2 * a - 3 * b), 2 * at_a - 3 * function(b)):
            return LinearFunction(function, size)
        candidate.homogeneous = agree(function(3 * a), 3 * at_a)
    return candidate
