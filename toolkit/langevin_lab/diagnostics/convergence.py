"""Rank-normalised split R-hat and bulk effective sample size (Vehtari et al., 2021).

Draws are (chain, draw, ...). A quantity that never moves within a chain gives NaN: it is frozen, not mixed.
"""

import math

import torch
from numpy.typing import ArrayLike
from torch import Tensor

from langevin_lab.diagnostics.chain import autocovariance
from langevin_lab.operators.base import as_tensor

MIXED = 1.1  # R-hat


def rhat(draws: ArrayLike | Tensor) -> Tensor:
    """The larger of the R-hats for the centre and for the tails."""
    values = as_tensor(draws).double()
    halves = _split(values)
    folded = (halves - halves.flatten(0, 1).quantile(0.5, dim=0)).abs()
    return _unless_frozen(values, _rhat(_normal_scores(halves)).fmax(_rhat(_normal_scores(folded))))


def ess(draws: ArrayLike | Tensor) -> Tensor:
    values = as_tensor(draws).double()
    scores = _normal_scores(_split(values))
    chains, length = scores.shape[:2]
    covariance = autocovariance(scores.movedim(1, 0)).mean(1)
    within = covariance[0] * length / (length - 1)
    rho = 1 - (within - covariance) / (covariance[0] + scores.mean(1).var(0))
    rho[0] = 1
    # Geyer's rule: sum neighbouring pairs of lags until one is not positive, and never let them rise.
    count = max((length - 1) // 2, 1)
    evens = rho[: 2 * count : 2]
    pairs = evens + rho[1 : 2 * count : 2]
    summed = (pairs > 0).cumprod(0).bool()
    summed[-1] = False
    last = summed.sum(0, keepdim=True)
    tail = evens.gather(0, last)[0]
    tail = torch.where(pairs.gather(0, last)[0] >= 0, tail, tail.clamp(min=0))
    time = -1 + 2 * (pairs.cummin(0).values * summed).sum(0) + tail
    return _unless_frozen(values, chains * length / time.clamp(min=1 / math.log10(chains * length)))


def summary(samples: Tensor, pixels: int = 256) -> dict[str, float | str]:
    """The median R-hat and effective sample size over a spread of pixels, and a verdict in words."""
    flat = samples.flatten(2)
    picks = (
        torch.arange(min(pixels, flat.shape[2]), dtype=torch.float64) * (math.sqrt(5) - 1) / 2 % 1 * flat.shape[2]
    ).long()
    draws = flat[..., picks].cpu()
    typical = float(rhat(draws).nanmedian())
    verdict = "frozen" if math.isnan(typical) else "mixed" if typical < MIXED else "not stationary"
    return {"rhat": typical, "ess": float(ess(draws).nanmedian()), "convergence": verdict}


def _split(values: Tensor) -> Tensor:
    half = values.shape[1] // 2
    if half < 2:
        raise ValueError(f"there are {values.shape[1]} draws in a chain; give at least 4")
    return torch.cat([values[:, :half], values[:, -half:]])


def _normal_scores(values: Tensor) -> Tensor:
    pooled = values.flatten(0, 1).movedim(0, -1).contiguous()
    ordered = pooled.sort().values
    ranks = (torch.searchsorted(ordered, pooled) + torch.searchsorted(ordered, pooled, right=True) + 1).double() / 2
    return torch.special.ndtri((ranks - 0.375) / (pooled.shape[-1] + 0.25)).movedim(-1, 0).reshape(values.shape)


def _rhat(scores: Tensor) -> Tensor:
    length = scores.shape[1]
    return (scores.mean(1).var(0) / scores.var(1).mean(0) + (length - 1) / length).sqrt()


def _unless_frozen(values: Tensor, statistic: Tensor) -> Tensor:
    return statistic.masked_fill((values == values[:, :1]).all(1).any(0), math.nan)
