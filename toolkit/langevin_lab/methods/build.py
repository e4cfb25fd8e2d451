"""From settings to a method that is ready to step."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from torch import nn

from langevin_lab.errors import InputError
from langevin_lab.methods.base import Method
from langevin_lab.methods.chains import Chains
from langevin_lab.methods.learner import suited
from langevin_lab.methods.sampling import Sampling
from langevin_lab.methods.survey import survey
from langevin_lab.methods.tiles import Tiles
from langevin_lab.methods.tiling import plan, survey_windows
from langevin_lab.operators import Operator
from langevin_lab.priors.restorer import Restorer
from langevin_lab.priors.ridge import Ridge
from langevin_lab.problem import Data
from langevin_lab.registry import METHODS, OPERATORS, PRESETS, SAMPLERS, Entry
from langevin_lab.samplers import Sampler
from langevin_lab.settings import Settings


def build(
    data: Data,
    settings: Settings,
    sampler: Sampler | None = None,
    network: nn.Module | None = None,
    prior: Ridge | Restorer | None = None,
    surveyed: Mapping[str, Any] | None = None,
) -> tuple[Method, Data]:
    """The method, and the scaled data that it works on. `surveyed` holds that data's fields, if they are known."""
    extras: dict[str, Any] = {} if network is None else {"network": network}
    if sampler is None and settings.method in METHODS:
        entry = METHODS[settings.method]
        check_operator(settings.method, entry, data.operator)
        kind = entry.load()
    else:
        kind = PRESETS[settings.preset].load()
        if sampler is None:
            entry = SAMPLERS[settings.method]
            defaults = {name: value for name, value in kind.sampler_defaults.items() if name in entry.settings}
            sampler = entry.load()(**defaults | settings.given(entry.settings))
        extras["sampler"] = sampler
    if network is not None and not kind.bounded:
        raise InputError("your own network draws the image itself; use it with a sampler in preset small, dip or adam")

    def make(part: Data) -> Method:
        if settings.chains > 1 and issubclass(kind, Sampling):
            return Chains(part, settings, [kind(part, settings, chain=n, **extras) for n in range(settings.chains)])
        return kind(part, settings, **extras)

    def look(part: Data) -> Data:
        if not kind.needs_scale:
            return part.scaled(1 / (part.rms or 1))
        return survey(part, bounded=kind.bounded, needs_noise=kind.needs_noise)

    # The user's own network may draw one size of image only.
    if tiling := plan(data, settings.tile) if network is None else None:
        data = survey_windows(data, look)
    else:
        data = look(data) if surveyed is None else replace(data, **surveyed)
    if prior is not None:
        extras["prior"] = suited(prior, data)
    return Tiles(data, settings, tiling, make) if tiling else make(data), data


def check_operator(name: str, entry: Entry, operator: Operator) -> None:
    if entry.operators and not any(isinstance(operator, OPERATORS[kind].load()) for kind in entry.operators):
        raise InputError(f"method {name} needs operator {' or '.join(entry.operators)}; give another method")
