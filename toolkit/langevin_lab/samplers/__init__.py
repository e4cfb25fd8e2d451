"""Langevin samplers. Each is a frozen dataclass with one method, `step(chain, target)`."""

from langevin_lab.samplers.adam_ld import AdamLD
from langevin_lab.samplers.base import Chain, Sampler, Target
from langevin_lab.samplers.corrected import CorrectedAdamLD
from langevin_lab.samplers.harness import GaussianTarget, check_gaussian, sample_gaussian
from langevin_lab.samplers.leimkuhler_matthews import LeimkuhlerMatthews
from langevin_lab.samplers.p_ld import PLD
from langevin_lab.samplers.sgld import SGLD
from langevin_lab.samplers.sgm_ld import SGmLD
from langevin_lab.samplers.sk_rock import SKROCK

ULA = SGLD  # the same kernel, under the name that it has in pixel space

__all__ = [
    "PLD",
    "SGLD",
    "SKROCK",
    "ULA",
    "AdamLD",
    "Chain",
    "CorrectedAdamLD",
    "GaussianTarget",
    "LeimkuhlerMatthews",
    "SGmLD",
    "Sampler",
    "Target",
    "check_gaussian",
    "sample_gaussian",
]
