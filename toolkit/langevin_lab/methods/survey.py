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


def survey(data: Data, *, bounded: bool, needs_noise: bool) -> tuple[Data, float]:
    """The data scaled so that its image spans about [0, 1], and the scale that was taken out."""
    if not data.operator.homogeneous:  # it cannot be rescaled, so its images are taken to be in [0, 1]
        return (_with_noise(data) if data.noise is None and needs_noise else data), 1.0
    if data.rms == 0:
        return replace(data, noise=data.noise or Gaussian(0.0)), 1.0
    unit = data.scaled(1 / data.rms)
    scale = data.rms * (float(blur(blur(classical(unit))).abs().max()) or 1.0)
    rough = data.scaled(1 / scale)
    if not needs_noise:
        return rough, scale
    if rough.noise is None:
        rough = _with_noise(rough)
    if bounded and rough.peak is not None:
        return rough.scaled(1 / rough.peak), scale * rough.peak
    pilot = _pilot(rough)
    if rough.peak is None:
        signed = replace(rough, nonnegative=False)
        free = _pilot(signed)
        if rough.misfit(pilot) > 1.5 * rough.misfit(free) + 1e-3 * rough.rms**2:
            rough, pilot = signed, free
    if bounded and not rough.nonnegative:
        raise InputError("the image has negative values, which the paper's network cannot draw; use preset fast")
    peak = max(float(pilot.abs().max()), 0.1) * (HEADROOM if bounded else 1)
    return rough.scaled(1 / peak), scale * peak


def _pilot(data: Data) -> Tensor:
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
