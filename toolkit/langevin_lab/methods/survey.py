"""A first look at a measurement: its scale, its sign and, if that is not given, its noise."""

from dataclasses import replace

import torch
from torch import Tensor

from langevin_lab.errors import InputError
from langevin_lab.methods.direct import classical
from langevin_lab.methods.primal_dual import PrimalDual, linear, usual_weight
from langevin_lab.noise import Gaussian
from langevin_lab.operators.base import inner
from langevin_lab.priors.variation import blur
from langevin_lab.problem import Data
from langevin_lab.streams import normal_like, stream

HEADROOM = 1.25  # smoothing lowers an image's peak, and a sigmoid never reaches its own


def survey(data: Data, *, bounded: bool = False, needs_noise: bool = True) -> Data:
    """The data, scaled so that its image spans about [0, 1]."""
    if data.rms == 0:
        return replace(data, noise=data.noise or Gaussian(0.0))
    if data.operator.homogeneous:  # any other cannot be rescaled, so its images are taken to be in [0, 1]
        data = data.scaled(1 / data.rms)
        data = data.scaled(1 / (float(blur(blur(classical(data))).abs().max()) or 1.0))
    if needs_noise and data.noise is None:
        data = _with_noise(data)
    if not (needs_noise and data.operator.homogeneous):
        return data
    if bounded and data.peak is not None:
        return data.scaled(1 / data.peak)
    image = pilot(data)
    if data.peak is None:
        signed = replace(data, nonnegative=False)
        free = pilot(signed)
        if data.misfit(image) > 1.5 * data.misfit(free) + 1e-3 * data.rms**2:
            data, image = signed, free
    if bounded and not data.nonnegative:
        raise InputError("the image has negative values, which the paper's network cannot draw; use preset fast")
    return data.scaled(1 / (max(float(image.abs().max()), 0.1) * (HEADROOM if bounded else 1)))


def pilot(data: Data) -> Tensor:
    """A quick TV solution at the usual weight."""
    start = classical(data)
    local = data.linearised(start)
    return _solve(local, start[None], local.y[None])[0]


def _solve(local: Data, start: Tensor, y: Tensor, steps: int = 20) -> Tensor:
    solver, weight = PrimalDual(start, y), start.new_tensor(usual_weight(local))
    for _ in range(steps):
        solver.step(local, weight)
    return solver.image


def _with_noise(data: Data) -> Data:
    """Finds the σ at which TV, weighted for that σ, leaves a residual of that σ.

    The residual is divided by its degrees of freedom, which a twin solve on a nudged measurement counts.
    """
    image, sigma = classical(data), 0.03 * data.rms
    for _ in range(6):
        local = replace(data, noise=Gaussian(sigma), nonnegative=data.peak is not None).linearised(image)
        nudge = local.masked(normal_like(local.y, stream(0, "noise estimate")))
        y = torch.stack([local.y, local.y + 0.3 * sigma * nudge])
        image, twin = _solve(local, torch.stack([image, image]), y, 30)
        residual = local.y - linear(local).forward(image)
        unfitted = nudge - linear(local).forward(twin - image) / (0.3 * sigma)
        freedom = inner(nudge, unfitted).clamp(min=0.02 * local.count)
        sigma = max(float((inner(residual, residual) / freedom).sqrt()), 1e-5 * data.rms)
    return replace(data, noise=Gaussian(sigma))
