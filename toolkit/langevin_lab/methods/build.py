"""From settings to a method that is ready to step."""

from typing import Any

from torch import nn

from langevin_lab.errors import InputError
from langevin_lab.methods.base import Method
from langevin_lab.methods.survey import survey
from langevin_lab.problem import Data
from langevin_lab.registry import METHODS, OPERATORS, PRESETS, SAMPLERS
from langevin_lab.samplers import Sampler
from langevin_lab.settings import Settings


def build(
    data: Data, settings: Settings, sampler: Sampler | None = None, network: nn.Module | None = None
) -> tuple[Method, Data, float]:
    """The method, the scaled data that it works on, and the scale that turns its images into the user's units."""
    extras: dict[str, Any] = {} if network is None else {"network": network}
    if sampler is None and settings.method in METHODS:
        entry = METHODS[settings.method]
        if entry.operators and not any(isinstance(data.operator, OPERATORS[name].load()) for name in entry.operators):
            raise InputError(f"method {settings.method} needs operator {' or '.join(entry.operators)}; try method tv")
        kind = entry.load()
    else:
        if sampler is None:
            entry = SAMPLERS[settings.method]
            sampler = entry.load()(**settings.given(entry.settings))
        kind = PRESETS[settings.preset].load()
        extras["sampler"] = sampler
    data, scale = survey(data, bounded=kind.bounded, needs_noise=kind.needs_noise)
    return kind(data, settings, **extras), data, scale
