"""The Python interface."""

import runpy
from typing import Any

from torch import nn

from langevin_lab.errors import InputError
from langevin_lab.io.files import reading
from langevin_lab.io.images import load_image
from langevin_lab.io.result import Result
from langevin_lab.operators import Operator
from langevin_lab.problem import Problem, simulate
from langevin_lab.registry import OPERATORS, SAMPLERS
from langevin_lab.run import Run
from langevin_lab.samplers import Sampler
from langevin_lab.settings import NOISE_SETTINGS, Settings


def make_operator(settings: Settings, shape: tuple[int, int]) -> Operator:
    """The operator that `settings` name, for images of `shape`."""
    entry = OPERATORS[settings.operator]
    seed = {"seed": settings.measurement_seed} if entry.random else {}
    return entry.load()(shape, **settings.given(entry.settings), **seed)


def make_problem(settings: Settings, image: Any = None) -> Problem:
    """The simulated problem that `settings` describe. `image`, if given, stands for the one that they name."""
    if image is None:
        if settings.image is None:
            raise InputError("there is no image; give a file or a built-in's name")
        grey = not OPERATORS[settings.operator].colour
        image = load_image(settings.image, settings.size, crop=settings.crop, grey=grey)
    operator = make_operator(settings, image.shape[:2])
    return simulate(image, operator, **settings.given(NOISE_SETTINGS), seed=settings.measurement_seed)


def iterate(
    problem: Problem | None = None, method: Any = "adam-ld", *, network: nn.Module | None = None, **settings: Any
) -> Run:
    """Start a run whose loop the caller owns. It yields an `Update` a step, and has `result()`.

    `method` is a name, or your own sampler. With no `problem`, one is simulated from `image=` and the other settings.
    """
    sampler = None
    if not isinstance(method, str):
        sampler = method
        kind = method if isinstance(method, type) else type(method)
        method = f"{kind.__module__}:{kind.__qualname__}"
    if network is not None:
        settings.setdefault("preset", "small")
    chosen = Settings.of(method=method, **settings)
    if problem is None:
        problem = make_problem(chosen)
    elif not isinstance(problem, Problem):
        raise InputError(f"found a {type(problem).__name__} for the problem; give Problem(operator, measurement)")
    elif noise := chosen.given(NOISE_SETTINGS):
        problem = Problem(problem.operator, problem.measurement, truth=problem.truth, peak=problem.peak, **noise)
    if ":" in method:
        sampler = _own_sampler(sampler or _load_class(method), chosen)
    return Run(problem, chosen, sampler, network)


def reconstruct(
    problem: Problem | None = None, method: Any = "adam-ld", *, network: nn.Module | None = None, **settings: Any
) -> Result:
    """Run a method to its end. The arguments are those of `iterate`."""
    return iterate(problem, method, network=network, **settings).finish()


def _load_class(method: str) -> Any:
    file, name = method.rsplit(":", 1)
    with reading(file, "a Python file") as path:
        found = runpy.run_path(str(path))
    if name not in found:
        raise InputError(f"{path.name} defines no {name!r}; give file.py:Class")
    return found[name]


def _own_sampler(sampler: Any, settings: Settings) -> Sampler:
    if not callable(getattr(sampler, "step", None)):
        raise InputError(f"{settings.method} is not a sampler; give it a method step(chain, target)")
    if not isinstance(sampler, type):
        return sampler
    try:
        return sampler(**settings.given(SAMPLERS["adam-ld"].settings))
    except TypeError as error:
        raise InputError(
            f"{settings.method} cannot be built ({error}); match its fields to the settings given"
        ) from error
