"""The noise as a measurement alone shows it: its variance at each level of the signal, and the law that fits."""

import math
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import avg_pool1d, conv1d

from langevin_lab.noise import Camera, Gaussian, Noise, Poisson
from langevin_lab.operators.ct import Tomography
from langevin_lab.operators.moments import harmonics, polynomials
from langevin_lab.priors.cosines import cosines
from langevin_lab.problem import Data

GROUPS = 8  # levels of the signal
BLOCK, MOST_BLOCKS = 8, 60_000
DIFFERENCE = 8  # the order of the one that is taken along a detector
DOUBT = 0.08  # of a variance, beside its sampling error: some detail always passes for noise
CONTRAST = 2.0  # the least ratio of variances that is taken for more than detail


class Curve(NamedTuple):
    """For each group of values: their mean, their noise's variance, and how many independent values gave that."""

    levels: np.ndarray
    variances: np.ndarray
    counts: np.ndarray

    @property
    def weights(self) -> np.ndarray:
        """Of the variances' logarithms."""
        return 1 / (2 / self.counts + DOUBT**2)

    def misfit(self, predicted: np.ndarray) -> float:
        """χ², at the best common factor."""
        if predicted.min() <= 0:
            return math.inf
        gaps = np.log(self.variances / predicted)
        return float(self.weights @ (gaps - np.average(gaps, weights=self.weights)) ** 2)


def grouped(levels: Tensor, squares: Tensor, worth: float = 1.0) -> Curve | None:
    """From squared samples of the noise, each `worth` that many independent ones."""
    parts = [(levels[group], squares[group]) for group in _groups(levels, 200 / worth)]
    return _curve([(float(level.mean()), float(square.mean()), worth * len(level)) for level, square in parts])


def _groups(levels: Tensor, least: float) -> tuple[Tensor, ...]:
    return levels.argsort(stable=True).tensor_split(int(min(max(len(levels) // least, 1), GROUPS)))


def _curve(points: list[tuple[float, float, float]]) -> Curve | None:
    kept = [point for point in points if point[1] > 0]
    return Curve(*np.array(kept).T) if kept else None


def of_picture(y: Tensor, observed: Tensor | None = None) -> Curve | None:
    """From the finest detail of the blocks that have the least coarse detail (after Ponomarenko et al.).

    White noise is independent from one scale to another, so that choice does not favour quiet noise.
    """
    side = BLOCK if observed is None else min(max(math.ceil((32 / float(observed.mean())) ** 0.5), 6), 16)
    if min(y.shape[-2:]) < 2 * side:
        return None
    stride = max(2, math.ceil(math.sqrt(y.numel() / (MOST_BLOCKS if observed is None else MOST_BLOCKS / 10))))

    def cut(values: Tensor) -> Tensor:
        return values.unfold(-2, side, stride).unfold(-2, side, stride).reshape(-1, side**2).cpu().double()

    basis, order = cosines(side).double(), (torch.arange(side)[:, None] + torch.arange(side)).flatten()
    basis = torch.kron(basis, basis)
    if observed is None:
        power = (cut(y) @ basis.T).square()
        levels, coarse, fine = cut(y).mean(1), power[:, (order > 1) & (order < 9)].mean(1), power[:, order >= 9].mean(1)
    else:
        levels, coarse, fine = _fit_blocks(cut(y), cut(observed.expand(y.shape)), basis[(order > 0) & (order < 5)])
    lively = fine > 1e-12 * levels**2  # not saturated or blank
    return _flattest(levels[lively], coarse[lively], fine[lively], 20 * min(2.5 * (stride / side) ** 2, 1))


def _fit_blocks(blocks: Tensor, seen: Tensor, basis: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    """Of each block with gaps: its mean, and the mean squares that smooth shapes do and do not explain."""
    blocks, seen = (v[seen.sum(1) >= len(basis) + 8] for v in (blocks, seen))
    count = seen.sum(1, keepdim=True)
    levels = (blocks * seen).sum(1, keepdim=True) / count
    varying, shapes = (blocks - levels) * seen, (basis - (seen @ basis.T / count)[..., None]) * seen[:, None]
    sizes, directions = torch.linalg.eigh(shapes @ shapes.mT)
    along = (directions.mT @ shapes @ varying[..., None])[..., 0].square()
    explained, rank = torch.where(sizes > 1e-9, along / sizes, 0).sum(1), (sizes > 1e-9).sum(1)
    return levels[:, 0], explained / rank, (varying.square().sum(1) - explained) / (count[:, 0] - 1 - rank)


def _flattest(levels: Tensor, coarse: Tensor, fine: Tensor, worth: float) -> Curve | None:
    points = []
    for group in _groups(levels, 1000 / worth) if len(levels) else ():
        order = group[coarse[group].argsort(stable=True)]
        count = math.ceil(len(group) / 10)
        chosen = order[: max(count, int((coarse[group] < 1.3 * fine[order[:count]].mean()).sum()))]
        points.append((float(levels[chosen].mean()), float(fine[chosen].mean()), worth * len(chosen)))
    return _curve(points)


def of_sinogram(data: Data) -> Curve | None:
    """From high differences along the detector. They hold the object's finest detail too."""
    if data.y.shape[-1] <= 2 * DIFFERENCE:
        return None
    y, seen = (v.cpu().double().flatten(0, -2)[:, None] for v in (data.y, data.masked(torch.ones_like(data.y))))
    every = math.ceil(y.numel() / 2**20)
    y, seen = y[::every], seen[::every]
    taps = y.new_tensor([(-1) ** n * math.comb(DIFFERENCE, n) for n in range(DIFFERENCE + 1)])
    squares = conv1d(y, taps[None, None] / taps.norm()).square()
    levels, shares = (avg_pool1d(v, DIFFERENCE + 1, 1) for v in (y, seen))
    usable = (shares > 0.99) & (squares > 0)
    return grouped(levels[usable], squares[usable], worth=0.25)


def inconsistency(data: Data) -> float | None:
    """The σ that the views of a parallel beam leave between them. No detail counts, but any fault of the scan does."""
    operator = data.operator
    if not isinstance(operator, Tomography) or operator.geometry.fan or operator.observed is not None:
        return None
    every = math.ceil(operator.views / 256)
    y, angles = data.y[:, ::every].cpu().double().numpy(), operator.angles.cpu().numpy()[::every]
    pattern = np.ones_like(y) if data.pattern is None else data.pattern[:, ::every].cpu().double().numpy()
    basis = polynomials(operator.bins, operator.center, min(len(angles), int(2.5 * operator.bins**0.5), 48))
    moments, variances = y @ basis, pattern @ basis**2
    total = freedom = 0.0
    for degree in range(2, basis.shape[1]):  # the first two mostly show a source that flickers or an axis that wobbles
        allowed = harmonics(angles, degree)
        if spare := len(y) * (len(angles) - allowed.shape[1]):
            left = moments[..., degree] - moments[..., degree] @ allowed @ allowed.T
            total += spare * (left**2).sum() / (variances[..., degree] * (1 - (allowed**2).sum(1))).sum()
            freedom += spare
    return math.sqrt(total / freedom) if freedom >= 150 else None


def growth(curve: Curve) -> float:
    """The rate at which the variance grows exponentially with the level, as after a logarithm; 0 if it does not."""
    if len(curve.levels) < 4 or not np.ptp(curve.levels):
        return 0.0
    rate = float(np.polyfit(curve.levels, np.log(curve.variances), 1, w=curve.weights**0.5)[0])
    if rate * np.ptp(curve.levels) < math.log(CONTRAST):
        return 0.0
    misfit = curve.misfit(np.exp(rate * (curve.levels - curve.levels.max())))
    return rate if misfit < min(curve.misfit(np.ones_like(curve.levels)) - 12, curve.misfit(curve.levels)) else 0.0


def law(curve: Curve, y: Tensor) -> Noise:
    """White, Poisson or a camera's mix of the two: the simplest that fits."""
    levels, variances, _ = curve
    white = Gaussian(math.sqrt(np.average(variances, weights=curve.counts)))
    if len(levels) < 3 or not np.ptp(levels):
        return white
    flat, counted = curve.misfit(np.ones_like(levels)), curve.misfit(levels) if y.min() >= 0 else math.inf
    line = variances
    for _ in range(3):
        slope, base = np.polyfit(levels, variances, 1, w=curve.weights**0.5 / line)
        line = (base + slope * levels).clip(min=variances.min() / 2)
    mixed = curve.misfit(line) if slope > 0 and line.max() > CONTRAST * line.min() else math.inf
    if counted < flat:
        gain, step = math.exp(np.average(np.log(variances / levels), weights=curve.weights)), _quantum(y)
        if 0.7 * step < min(gain, np.quantile(variances / levels, 0.25)) < 1.4 * step:
            return Poisson(1 / step)
        if counted < min(flat - 6, flat / 2, mixed + 6):
            return Poisson(1 / gain)
    if mixed < min(flat - 12, flat / 3):
        least = float(max(base + slope * min(levels[0], max(float(y.min()), 0)), line.min() / 4))
        return Camera(float(slope), float((least - base) / slope), math.sqrt(least))
    return white


def _quantum(y: Tensor) -> float:
    """The step between the values if they come in steps, as counts times a gain do; or else 0."""
    steps = y.flatten()[:: math.ceil(y.numel() / 2**18)].unique().double().diff()
    return float(steps.median()) if len(steps) > 2 and steps.min() > 0.9 * steps.median() else 0.0
