"""Mending the border of a blurred image, into which light has come from a scene that it does not show."""

from collections.abc import Callable
from dataclasses import replace

import torch
from torch import Tensor
from torch.nn.functional import pad

from langevin_lab.operators import Blur
from langevin_lab.operators.base import inner
from langevin_lab.problem import Data
from langevin_lab.streams import stream

SLOPE = 0.06  # between neighbouring pixels of a photograph, over its peak
USUAL_NOISE = 0.005  # over the peak, for when the noise is not known yet
STEPS = 80


def mended(data: Data, cuts: tuple[bool, bool, bool, bool]) -> Data:
    """`Blur` takes the scene to go on as its mirror image. Where it does not, deblurring rings far into the image.

    So at the `cuts` (top, bottom, left, right), the values that see past the edge are replaced by the blur of a
    smooth image that fits all the others.
    """
    operator, peak = data.operator, float(data.y.abs().max())
    if not isinstance(operator, Blur) or not any(cuts) or not peak:
        return data
    (down, across), (rows, columns) = operator.margins, operator.shape
    kept = torch.zeros(operator.shape, dtype=torch.bool, device=data.device)
    kept[down * cuts[0] : rows - down * cuts[1], across * cuts[2] : columns - across * cuts[3]] = True
    stiffness = (max(USUAL_NOISE if data.noise is None else data.sigma / peak, 1e-3) / SLOPE) ** 2

    def normal(x: Tensor) -> Tensor:
        return operator.transpose(kept * operator.forward(x)) + stiffness * _bend(x)

    y = data.y / peak
    fill = peak * operator.forward(_conjugate_gradients(normal, operator.transpose(kept * y), y))
    if data.noise is not None:
        fill = data.noise.draw(fill, stream(0, "borders"))
    return replace(data, y=torch.where(kept, data.y, fill))


def _bend(x: Tensor) -> Tensor:
    """The gradient of ½‖∇x‖²."""
    wide = pad(x, (1, 1, 1, 1), "replicate")
    return 4 * x - wide[:, :-2, 1:-1] - wide[:, 2:, 1:-1] - wide[:, 1:-1, :-2] - wide[:, 1:-1, 2:]


def _conjugate_gradients(apply: Callable[[Tensor], Tensor], target: Tensor, x: Tensor) -> Tensor:
    direction = residual = target - apply(x)
    size = inner(residual, residual)
    for _ in range(STEPS):
        moved = apply(direction)
        rate = size / inner(direction, moved).clamp(min=1e-30)
        x, residual = x + rate * direction, residual - rate * moved
        before, size = size, inner(residual, residual)
        direction = residual + size / before.clamp(min=1e-30) * direction
    return x
