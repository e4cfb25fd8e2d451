"""The Python interface."""

import os
import runpy
from collections.abc import Sequence
from functools import partial
from typing import Any

from torch import nn

from langevin_lab.errors import InputError
from langevin_lab.io.files import PathLike, check_output, reading
from langevin_lab.io.result import Result
from langevin_lab.io.tensors import AnyPrior, load_prior
from langevin_lab.measurements import Measurements, make_problem
from langevin_lab.problem import Problem
from langevin_lab.registry import SAMPLERS
from langevin_lab.run import Run
from langevin_lab.samplers import Sampler
from langevin_lab.settings import NOISE_SETTINGS, Settings
from langevin_lab.training import Training, TruthFolder


def iterate(
    problem: Problem | None = None,
    method: Any = "adam-ld",
    *,
    network: nn.Module | None = None,
    prior: AnyPrior | PathLike | None = None,
    **settings: Any,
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
    chosen = Settings.of(method=method, prior=None if isinstance(prior, AnyPrior) else prior, **settings)
    if prior is not None and not isinstance(prior, AnyPrior):
        prior = load_prior(prior)
    if ":" in method:
        sampler = _own_sampler(sampler or _load_class(method), chosen)
    problem = make_problem(chosen) if problem is None else _with_noise(problem, chosen)
    return Run(problem, chosen, sampler, network, None if prior is None else prior.for_method(chosen.method))


def reconstruct(problem: Problem | None = None, method: Any = "adam-ld", **settings: Any) -> Result:
    """Run a method to its end. The arguments are those of `iterate`."""
    return iterate(problem, method, **settings).finish()


def iterate_training(
    measurements: PathLike | Sequence[Problem],
    method: str = "ridge",
    *,
    truths: Any = None,
    checkpoint: PathLike | None = None,
    **settings: Any,
) -> Training:
    """Start learning a regulariser from a folder or stack of measurements, or from problems. The caller owns the loop.

    `method` is ridge, or a baseline's network: ei or denoiser.
    `truths`, a folder or a list of clean images, trains the supervised baseline instead.
    `checkpoint` names a file that is rewritten every few seconds, for `resume`.
    """
    if isinstance(measurements, str | os.PathLike):
        source = Measurements(measurements, settings)
        training = Training(
            source,
            source.settings,
            TruthFolder(truths, source) if isinstance(truths, str | os.PathLike) else truths,
            method,
        )
    else:
        chosen = Settings.of(**settings)
        training = Training([_with_noise(problem, chosen) for problem in measurements], chosen, truths, method)
    if checkpoint is not None:
        training.checkpoint = partial(training.save_checkpoint, check_output(checkpoint, overwrite=False))
    return training


def train(measurements: PathLike | Sequence[Problem], method: str = "ridge", **settings: Any) -> AnyPrior:
    """Learn a regulariser. The arguments are those of `iterate_training`."""
    return iterate_training(measurements, method, **settings).finish()


def resume(checkpoint: PathLike) -> Training:
    """The training that a checkpoint holds, ready to go on: `resume(path).finish()`."""
    training = Training.resume(checkpoint)
    training.checkpoint = partial(training.save_checkpoint, checkpoint)
    return training


def _with_noise(problem: Problem, settings: Settings) -> Problem:
    if not isinstance(problem, Problem):
        raise InputError(f"found a {type(problem).__name__} for the problem; give Problem(operator, measurement)")
    noise: dict[str, Any] = settings.given(NOISE_SETTINGS)
    if not noise or noise in (problem.noise_settings(), {name: problem.origin.get(name) for name in noise}):
        return problem
    return Problem(problem.operator, problem.measurement, truth=problem.truth, peak=problem.peak, **noise)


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
