"""The problem that a request describes: simulated from an image, or read from an uploaded measurement."""

from collections.abc import Mapping
from contextlib import ExitStack
from dataclasses import dataclass, field
from functools import lru_cache
from typing import Any

import numpy as np

from langevin_lab.errors import InputError
from langevin_lab.io.images import BUILT_IN, load_image
from langevin_lab.measurements import Measurements, make_operator, make_problem
from langevin_lab.operators import Operator
from langevin_lab.problem import Problem
from langevin_lab.registry import OPERATORS
from langevin_lab.settings import FILE_SETTINGS, Settings
from langevin_lab.ui import uploads
from langevin_lab.ui.allowed import LIMITS, MEASURED_LIMITS
from langevin_lab.ui.request import Request, Values
from langevin_lab.ui.scene import Scene

MAX_VALUES = 2**22  # in one measurement, as it is reconstructed


@dataclass(frozen=True, eq=False)
class Subject:
    problem: Problem
    scene: Scene
    chosen: Mapping[str, Any] = field(default_factory=dict)  # the settings that the app filled in

    @property
    def nbytes(self) -> int:
        return self.problem.measurement.nbytes


def subject_of(request: Request) -> Subject:
    """Requests for the same measurement get the same object."""
    return (_simulate if request.simulated else _read)(*request.problem)


@lru_cache(maxsize=8)
def read_image(source: str, size: int | None, *, crop: bool, grey: bool) -> np.ndarray:
    if source in BUILT_IN:
        return load_image(source, size, crop=crop, grey=grey)
    with uploads.find(source).on_disk() as path:
        return load_image(path, size, crop=crop, grey=grey)


@lru_cache(maxsize=4)
def _simulate(source: str, values: Values) -> Subject:
    settings = Settings.of(**dict(values))
    entry = OPERATORS[settings.operator]
    image = read_image(source, settings.size, crop=settings.crop, grey=not entry.colour)
    own = settings.given(("operator", *entry.settings, *(("noise_seed",) if entry.random else ())))
    problem = make_problem(settings, image, _operator(image.shape[:2], tuple(own.items())))
    return Subject(problem, Scene.of(problem, settings.operator))


@lru_cache(maxsize=2)
def _operator(shape: tuple[int, int], values: Values) -> Operator:
    """A projector takes far longer to build than to use, and most changes leave it as it is."""
    return make_operator(Settings.of(**dict(values)), shape)


@lru_cache(maxsize=4)
def _read(source: str, values: Values) -> Subject:
    given = {name: value for name, value in values if name == "operator" or value != Settings.param[name].default}
    with ExitStack() as stack:
        path = stack.enter_context(uploads.find(source).on_disk())
        for name in given.keys() & FILE_SETTINGS:
            given[name] = str(stack.enter_context(uploads.find(given[name]).on_disk()))
        chosen: dict[str, Any] = {"size": LIMITS["size"]} if given["operator"] == "ct" and "size" not in given else {}
        problem, place = _middle(Measurements(path, given | chosen))
        if chosen and problem.measurement.shape[-1] < chosen["size"]:  # a narrow detector keeps its own pitch
            problem, place = _middle(Measurements(path, given | (chosen := {})))
        _check_size(problem.operator, path.name)
    return Subject(problem, Scene.of(problem, given["operator"]), chosen | place)


def _middle(found: Measurements) -> tuple[Problem, dict[str, int]]:
    """The only measurement; or the middle one of a stack, with the setting that picks it."""
    return found[len(found) // 2], {"slice": len(found) // 2} if found.many else {}


def _check_size(operator: Operator, name: str) -> None:
    (rows, columns), side = operator.shape, MEASURED_LIMITS["size"]
    if rows * columns > side**2:
        raise InputError(
            f"{name} would give {rows:,}×{columns:,} pixels, and the app takes at most {side}×{side}; "
            "check the operator, or use the command line for more"
        )
    if (count := operator.blank.numel()) > MAX_VALUES:
        raise InputError(
            f"{name} has {count:,} values a slice, and the app takes at most {MAX_VALUES:,}; "
            "keep fewer views with every, or use the command line for more"
        )
