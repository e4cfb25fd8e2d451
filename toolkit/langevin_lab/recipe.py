"""The parts of a run as JSON values and tensors, and back. Rebuilding one loads no code but this package's."""

import dataclasses
from collections.abc import Mapping
from typing import Any

import torch
from torch import Tensor

from langevin_lab import noise, operators
from langevin_lab.errors import InputError
from langevin_lab.hardware import is_ours, pick_device
from langevin_lab.operators import Operator
from langevin_lab.priors.restorer import Restorer
from langevin_lab.priors.ridge import KNOTS, SIDE, Ridge
from langevin_lab.problem import Data
from langevin_lab.registry import OPERATORS
from langevin_lab.settings import Settings

MAX_THREADS = 1024

type Recipe = dict[str, Any]


def under(prefix: str, tensors: Mapping[str, Tensor]) -> dict[str, Any]:
    return {name.removeprefix(prefix): value for name, value in tensors.items() if name.startswith(prefix)}


def prefixed(prefix: str, tensors: Mapping[str, Tensor]) -> dict[str, Tensor]:
    return {f"{prefix}{name}": value for name, value in tensors.items()}


def of_operator(operator: Operator) -> Recipe | None:
    """With `operator.arrays()`, all that defines it. None for the user's own."""
    if not is_ours(operator) or type(operator).__name__ not in _operator_classes():
        return None
    kind, arrays = type(operator).__name__, list(operator.arrays())
    return {"kind": kind, "shape": operator.shape, "options": operator.options(), "arrays": arrays}


def operator_from(recipe: Recipe, tensors: Mapping[str, Tensor]) -> Operator:
    arrays = {name: tensors[name] for name in recipe["arrays"]}
    return _operator_classes()[recipe["kind"]](tuple(recipe["shape"]), **recipe["options"] | arrays)


def of_machine(device: torch.device) -> Recipe:
    return {"device": device.type, "threads": torch.get_num_threads()}


def on_machine(recipe: Recipe, settings: Settings) -> Settings:
    """Go back to the same kind of device, whose generators the state holds, and the same number of threads."""
    if recipe["device"] == "cuda" and not torch.cuda.is_available():
        raise InputError("the run was on CUDA, and torch finds no CUDA device here; resume it where there is one")
    torch.set_num_threads(min(recipe["threads"], MAX_THREADS))  # sums round differently on another number
    same = pick_device(settings.device).type == recipe["device"]
    return settings if same else settings.replace(device=recipe["device"])


def prior_from(kind: str, state: Mapping[str, Tensor]) -> Ridge | Restorer:
    """From its `state()`. A prior's own file holds it normalised, which can change the last bit."""
    cpu = torch.device("cpu")
    prior: Ridge | Restorer
    if kind == Restorer.__name__:
        prior = Restorer({1: 1, 3: 3}[int(state["channels"])], 1.0, cpu)
    else:
        hues = state["hues"]
        prior = Ridge(torch.ones(len(hues), SIDE, SIDE), torch.ones(len(hues), len(KNOTS)), hues)
    prior.restore(state, cpu)
    return prior


def fields(source: Any, *left_out: str) -> tuple[Recipe, dict[str, Tensor]]:
    """A dataclass's fields: those that are not tensors, and those that are."""
    values = {field.name: getattr(source, field.name) for field in dataclasses.fields(source)}
    tensors = {name: value for name, value in values.items() if isinstance(value, Tensor)}
    return {name: value for name, value in values.items() if name not in (*tensors, *left_out)}, tensors


def of_data(data: Data) -> tuple[Recipe, dict[str, Tensor]]:
    """What the survey found, which is slow to find again on a large scan."""
    recipe, tensors = fields(data, "operator", "noise")
    if data.noise is None:
        return recipe | {"noise": None}, tensors
    plain, arrays = fields(data.noise)
    return recipe | {"noise": (type(data.noise).__name__, plain)}, tensors | prefixed("noise.", arrays)


def data_from(recipe: Recipe, tensors: Mapping[str, Tensor], device: torch.device) -> dict[str, Any]:
    """The fields of a `Data`, but for its operator."""
    tensors = {name: value.to(device) for name, value in tensors.items()}
    found = recipe | {name: value for name, value in tensors.items() if "." not in name}
    if recipe["noise"] is not None:
        kind, plain = recipe["noise"]
        models = {name: item for name, item in vars(noise).items() if dataclasses.is_dataclass(item)}
        found["noise"] = models[kind](**plain, **under("noise.", tensors))  # type: ignore[operator]
    return found


def _operator_classes() -> dict[str, type[Operator]]:
    found = [*(getattr(operators, name) for name in operators.__all__), *(entry.load() for entry in OPERATORS.values())]
    return {kind.__name__: kind for kind in found if isinstance(kind, type) and issubclass(kind, Operator)}
