"""Practice problems made from an image's own estimate, and the classical solver's answers to them."""

import math

import torch
from torch import Tensor
from torch.nn.functional import conv2d, conv_transpose2d, grid_sample, pad

from langevin_lab.methods.base import Task
from langevin_lab.methods.primal_dual import PrimalDual, linear, usual_steps
from langevin_lab.methods.tv import DETAIL_VARIANCE, back_project
from langevin_lab.priors.cosines import cosine_filters, cosines
from langevin_lab.priors.variation import blur
from langevin_lab.problem import Data

CLUES = 5  # images that the network gets for each channel


def detail(x: Tensor) -> Tensor:
    return x - blur(x)


def copies(image: Tensor, count: int, zooms: tuple[float, float], generator: torch.Generator) -> Tensor:
    """Turned, mirrored and zoomed-out views of `image`. Zooming out restores the fine detail that an estimate lacks."""
    height, width = image.shape[-2:]
    turn, zoom, mirror, down, right = torch.rand(5, count, 1, 1, generator=generator, device=image.device)
    angle, stretch = 2 * math.pi * turn, 1 / (zooms[0] + (zooms[1] - zooms[0]) * zoom)
    rows = (torch.arange(height, device=image.device)[:, None] - (height - 1) / 2) * stretch
    columns = (torch.arange(width, device=image.device) - (width - 1) / 2) * stretch * (mirror - 0.5).sign()
    x = (columns * angle.cos() - rows * angle.sin()) * 2 / width + 0.1 * (right - 0.5)
    y = (columns * angle.sin() + rows * angle.cos()) * 2 / height + 0.1 * (down - 0.5)
    views = image.expand(count, *image.shape)
    return grid_sample(views, torch.stack([x, y], -1), "bicubic", "reflection", align_corners=False)


def patch_odds(errors: Tensor, side: int) -> Tensor:
    """For `patches`: the running total, over all squares in order, of the (image, row, column) `errors` in each."""
    side = min(side, *errors.shape[1:])
    sums = pad((errors.abs().nan_to_num(0, 0).double() + 1e-6).cumsum(1).cumsum(2), (1, 0, 1, 0))
    bands = sums[:, side:] - sums[:, :-side]
    return (bands[..., side:] - bands[..., :-side]).flatten().cumsum(0)


def patches(pool: Tensor, count: int, side: int, generator: torch.Generator, odds: Tensor | None = None) -> Tensor:
    """Random squares, as (count, channel, row, column), from images whose channels are last. By default, all alike."""
    side = min(side, *pool.shape[1:3])
    windows = pool.unfold(1, side, 1).unfold(2, side, 1).movedim(3, -1)
    if odds is not None:
        draws = odds[-1] * torch.rand(count, generator=generator, device=pool.device, dtype=odds.dtype)
        return windows[torch.unravel_index(torch.searchsorted(odds, draws), windows.shape[:3])].movedim(-1, 1)
    draws = torch.randint(2**30, (3, count), generator=generator, device=pool.device)
    return windows[tuple(draw % n for draw, n in zip(draws, windows.shape, strict=False))].movedim(-1, 1)


def turn(x: Tensor, view: int, *, back: bool = False) -> Tensor:
    """One of the square's eight symmetries, or its inverse."""
    axes = [axis for bit, axis in ((1, -1), (2, -2)) if view & bit]
    if not view & 4:
        return x.flip(axes)
    return x.mT.flip(axes) if back else x.flip(axes).mT


class Solve(Task):
    """Takes a batch of measurements through TV and then structure-tensor TV, and gathers the network's clues."""

    def __init__(self, local: Data) -> None:
        super().__init__(2 * usual_steps(local))
        self.solver = PrimalDual(*torch.zeros(2, 0))
        self.weights = self.plain = self.clues = torch.zeros(0)

    def begin(self, local: Data, y: Tensor, weights: tuple[float, float]) -> None:
        self.iteration, self.weights = 0, y.real.new_tensor(weights)
        self.solver = PrimalDual(linear(local).invert(y), y)

    def pace(self, local: Data, share: float) -> None:
        self._local = local
        self.keep_pace(share)

    def advance(self) -> None:
        oriented = 2 * self.iteration > self.iterations
        self.solver.step(self._local, self.weights[int(oriented)], oriented=oriented)
        if not oriented:
            self.plain = self.solver.image
        if self.done:
            base, local = self.solver.image, self._local
            residual = back_project(local, self.solver.y - linear(local).forward(base), DETAIL_VARIANCE)
            textured = _threshold_cosines(base, residual, local)
            self.clues = torch.stack([base, detail(base), self.plain - base, residual, textured], 1)


def _threshold_cosines(base: Tensor, residual: Tensor, local: Data, side: int = 8) -> Tensor:
    """What thresholding in sliding cosine bases would add to `base`. It keeps the textures that TV erases."""
    bank, mixing = cosine_filters(side).to(base.device), cosines(base.shape[1]).to(base.device)
    boost = linear(local).boost
    results = []
    for image, rest in zip(base, boost * residual, strict=True):
        noisy = pad(torch.tensordot(mixing, image + rest, 1)[:, None], (side,) * 4, "replicate")
        coefficients = conv2d(noisy, bank, stride=2)
        keep = coefficients.abs() > 2.7 * rest.std()
        keep[:, 0] = True
        weight = 1 / keep.sum(1, keepdim=True)
        total = conv_transpose2d(coefficients * keep * weight, bank, stride=2)
        clean = (total / conv_transpose2d(weight, torch.ones_like(bank[:1]), stride=2))[:, 0, side:, side:]
        results.append(torch.tensordot(mixing.T, clean[:, : base.shape[2], : base.shape[3]], 1))
    return torch.stack(results) - base
