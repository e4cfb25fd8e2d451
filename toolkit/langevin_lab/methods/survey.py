"""A first look at a measurement: its scale, its sign and, if that is not given, its noise."""

import math
from dataclasses import replace

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import avg_pool1d

from langevin_lab.errors import InputError
from langevin_lab.methods import noise_curve
from langevin_lab.methods.direct import classical
from langevin_lab.methods.primal_dual import PrimalDual, linear, usual_weight
from langevin_lab.noise import PATTERN_RANGE, Gaussian
from langevin_lab.operators import Blur, CodedDiffraction, Denoise, Inpaint, Tomography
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
        data = replace(_with_noise(data), estimated=True)
    if not (needs_noise and data.operator.homogeneous):
        return data
    if bounded and data.peak is not None:
        return data.scaled(1 / data.peak)
    image = pilot(data)
    if data.peak is None and not isinstance(data.operator, CodedDiffraction):  # there, positivity fixes the sign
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
    if isinstance(data.operator, Tomography):
        return _with_scan_noise(data)
    plain = data.pattern is None and not data.y.is_complex()
    seen, pictured = data.masked(torch.ones_like(data.y.real)) > 0, isinstance(data.operator, Denoise | Blur | Inpaint)
    if plain and pictured and (curve := noise_curve.of_picture(data.y, data.operator.observed)):
        return replace(data, noise=noise_curve.law(curve, data.y[seen]))
    sigma, image = _residual_noise(data, 0.03 * data.rms)
    if plain:
        squares = (data.y - data.operator.forward(image))[seen].square()
        # A pixel's own noise must not decide its level.
        levels = data.operator.forward(blur(image) if data.y.shape == image.shape else image)[seen]
        curve = noise_curve.grouped(levels.cpu(), (squares * sigma**2 / squares.mean().clamp(min=1e-30)).cpu())
        if curve and not isinstance(noise := noise_curve.law(curve, data.y[seen]), Gaussian):
            return replace(data, noise=noise)
    return data.with_sigma(sigma)


def _with_scan_noise(data: Data) -> Data:
    """Detail inflates the differences along the detector, and a scanner's faults inflate the views' inconsistency."""
    curve, spare = noise_curve.of_sinogram(data), noise_curve.inconsistency(data)
    rough = math.sqrt(np.average(curve.variances, weights=curve.counts)) if curve else 0.03 * data.rms
    sigma = spare if curve and spare is not None and spare < 1.15 * rough else _residual_noise(data, rough)[0]
    if curve and data.pattern is None and rough < 1.2 * sigma:  # the differences are mostly noise
        if rate := noise_curve.growth(curve):
            smooth = avg_pool1d(data.y, 5, 1, 2, count_include_pad=False).clamp(curve.levels[0], 1.2 * curve.levels[-1])
            data = data.patterned((rate * (smooth - smooth.min())).clamp(max=math.log(PATTERN_RANGE)).exp())
            sigma = (noise_curve.inconsistency(data) or sigma) if sigma == spare else sigma
        elif not isinstance(noise := noise_curve.law(curve, data.y), Gaussian):
            return replace(data, noise=noise)
    return data.with_sigma(max(sigma, 1e-5 * data.rms))


def _residual_noise(data: Data, sigma: float) -> tuple[float, Tensor]:
    """The σ at which TV, weighted for that σ, leaves a residual of that σ; and TV's image. It starts from `sigma`.

    The residual is divided by its degrees of freedom, which a twin solve on a nudged measurement counts.
    """
    image, least = classical(data), 1e-5 * data.rms
    for turn in range(6):
        sigma = max(sigma, least)
        local = replace(data.with_sigma(sigma), nonnegative=data.peak is not None).linearised(image)
        sizes = local.likelihood.variance(local.y).sqrt()
        nudge = local.masked(normal_like(local.y, stream(0, "noise estimate")))
        y = torch.stack([local.y, local.y + 0.3 * sizes * nudge])
        image, twin = _solve(local, torch.stack([image, image]), y, 30)
        residual = (local.y - linear(local).forward(image)) / sizes
        unfitted = nudge - linear(local).forward(twin - image) / (0.3 * sizes)
        freedom = inner(nudge, unfitted).clamp(min=0.02 * local.count)
        sigma *= (change := float((inner(residual, residual) / freedom).sqrt()))
        if turn and abs(change - 1) < 0.02:
            break
    return max(sigma, least), image
