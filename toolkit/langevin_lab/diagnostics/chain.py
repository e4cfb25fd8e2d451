"""The diagnostics of the paper's section 5.1, from stored samples of shape (draw, channel, row, column)."""

import torch
from torch import Tensor

# Fourier coefficients by the variance of their magnitude, under the paper's names.
DIRECTIONS = {"slowest": 0.0, "median-0.25": 0.25, "median-0.50": 0.5, "fastest": 1.0}


def sample_mse(samples: Tensor, mean: Tensor) -> Tensor:
    """Each sample's mean squared distance from the MMSE estimate."""
    return (samples - mean).square_().flatten(1).mean(1)


def autocovariance(series: Tensor) -> Tensor:
    """Along the first axis, for every lag."""
    centred = (series - series[0]).double()
    centred -= centred.mean(0)
    power = torch.fft.rfft(centred, 2 * len(series), dim=0).abs().square()
    return torch.fft.irfft(power, dim=0)[: len(series)] / len(series)


def autocorrelation(series: Tensor) -> Tensor:
    """A series that never moves is correlated at 1, not mixed."""
    covariance = autocovariance(series)
    return torch.where(covariance[0] > 0, covariance / covariance[0], 1).float()


def fourier_acf(samples: Tensor) -> Tensor:
    """The autocorrelation of four Fourier magnitudes, as (lag, direction)."""
    magnitudes = torch.fft.rfft2(samples.mean(1)).abs().flatten(1)
    order = (magnitudes - magnitudes.mean(0)).square_().sum(0).argsort()
    return autocorrelation(magnitudes[:, order[[round(q * (len(order) - 1)) for q in DIRECTIONS.values()]]])


def std_convergence(samples: Tensor) -> Tensor:
    """The RMSE between the std map of the first k samples and that of all, for each k."""
    centred = samples.flatten(1) - samples.flatten(1).mean(0)
    count = torch.arange(1, len(samples) + 1, device=samples.device)[:, None]
    running = (centred.square().cumsum_(0).div_(count) - centred.cumsum_(0).div_(count).square_()).clamp_(min=0).sqrt_()
    return (running - running[-1]).square_().mean(1).sqrt()
