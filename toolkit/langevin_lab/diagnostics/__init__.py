"""Summaries of a chain: streamed in bounded memory, or plain functions of arrays."""

from langevin_lab.diagnostics.chain import autocorrelation, fourier_acf, sample_mse, std_convergence
from langevin_lab.diagnostics.convergence import ess, rhat
from langevin_lab.diagnostics.scores import psnr

__all__ = ["autocorrelation", "ess", "fourier_acf", "psnr", "rhat", "sample_mse", "std_convergence"]
