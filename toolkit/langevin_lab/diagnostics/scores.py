"""Scores against a truth with values in [0, 1]."""

from torch import Tensor


def psnr(image: Tensor, truth: Tensor) -> Tensor:
    """In dB, with peak 1."""
    return -10 * (image - truth).square().mean().clamp(min=1e-30).log10()
