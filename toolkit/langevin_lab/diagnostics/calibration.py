"""With a truth: were the error bars right? Images are (channel, row, column)."""

import torch
from torch import Tensor
from torch.nn.functional import avg_pool2d

from langevin_lab.diagnostics.intervals import ErrorModel

OBJECT = 0.05  # pixels of the truth above this count; empty background would make coverage easy
LEVELS = (10, 20, 30, 40, 50, 60, 70, 80, 90, 95, 99)
SCALES = (1, 2, 4, 8)


def object_pixels(truth: Tensor) -> Tensor:
    inside = truth > OBJECT
    return inside if inside.any() else ~inside


def coverage(lower: Tensor, upper: Tensor, truth: Tensor) -> float:
    """The share of the object's pixels that lie in their intervals."""
    return float(((lower <= truth) & (truth <= upper))[object_pixels(truth)].float().mean())


def sharpness(estimate: Tensor, lower: Tensor, upper: Tensor, truth: Tensor, level: float) -> float:
    """The interval score of Gneiting and Raftery, over that of the best constant width. Under 1 is better."""
    inside, penalty = object_pixels(truth), 200 / (100 - level)

    def score(low: Tensor, high: Tensor) -> Tensor:
        return (high - low + penalty * ((low - truth).relu() + (truth - high).relu()))[inside].mean()

    errors = (truth - estimate).abs()[inside]
    half = errors.kthvalue(max(round(level / 100 * len(errors)), 1)).values
    return float(score(lower, upper) / score(estimate - half, estimate + half))


def curve(errors: ErrorModel, estimate: Tensor, truth: Tensor) -> list[float]:
    """The coverage, in percent, at each of `LEVELS`."""
    return [100 * coverage(*errors.interval(estimate, level), truth) for level in LEVELS]


def error_by_width(half_width: Tensor, error: Tensor, level: float, bins: int = 10) -> tuple[Tensor, Tensor]:
    """For pixels grouped by half-width: its mean, and the error that `level` percent of them stay under."""
    groups = half_width.argsort().tensor_split(min(bins, len(error)))
    widths = torch.stack([half_width[group].mean() for group in groups])
    return widths, torch.stack([error[group].abs().quantile(level / 100) for group in groups])


def spread_about_truth(samples: Tensor, truth: Tensor) -> Tensor:
    """The maps of the paper's section 5.4: the samples' RMS distance from the truth.

    There is one for each of `SCALES`, after averaging over blocks of that side. Each has the image's size.
    """
    maps = []
    for side in SCALES:
        blocks = avg_pool2d(samples - truth, side, ceil_mode=True).square().mean(0).sqrt()
        maps.append(
            blocks.repeat_interleave(side, -2).repeat_interleave(side, -1)[:, : truth.shape[1], : truth.shape[2]]
        )
    return torch.stack(maps)
