"""The Python interface."""

import os
import runpy
from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

from torch import nn

from langevin_lab.checkpoints import Own, Stored, keep
from langevin_lab.errors import InputError
from langevin_lab.io.files import PathLike, check_output, checkpoint_path, reading
from langevin_lab.io.result import MAX_RESULT_BYTES, Result
from langevin_lab.io.tensors import AnyPrior, load_prior
from langevin_lab.measurements import Measurements, make_problem
from langevin_lab.operators import Operator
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
    out: PathLike | None = None,
    overwrite: bool = False,
    **settings: Any,
) -> Run:
    """Start a run whose loop the caller owns. It yields an `Update` a step, and has `result()`.

    `method` is a name, or your own sampler. With no `problem`, one is simulated from `image=` and the other settings.
    `out` names a result file that is rewritten every few seconds, for `resume`.
    """
    sampler = None
    if out is not None:
        check_output(out, overwrite=overwrite)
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
    run = Run(problem, chosen, sampler, network, None if prior is None else prior.for_method(chosen.method))
    return run if out is None else keep(run, out, overwrite=overwrite)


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


def resume(
    path: PathLike,
    *,
    iterations: int | None = None,
    method: Any = None,
    network: nn.Module | None = None,
    operator: Operator | None = None,
) -> Run | Training:
    """The run or training that a file holds, ready to go on: `resume(path).finish()`. It writes to the same file.

    `iterations` lengthens a run. A file holds no code, so give again any sampler, network or operator of your own.
    """
    if (checkpoint := training_checkpoint(path)) is not None:
        if (iterations, method, network, operator) != (None,) * 4:
            raise InputError("training goes on with the settings that it began with; give only its file")
        training = Training.resume(checkpoint)
        training.checkpoint = partial(training.save_checkpoint, checkpoint)
        return training
    stored = Stored(path)
    if method is not None and "method" in stored.recipe["own"]:
        method = _own_sampler(_load_class(method) if isinstance(method, str) else method, stored.settings)
    run = keep(stored.reopen(Own(method, network, operator), iterations), path, overwrite=True)
    run.defer_checkpoint()
    return run


def training_checkpoint(path: PathLike) -> Path | None:
    """The checkpoint that `path` is or has beside it, unless it is a run's result."""
    import h5py

    if h5py.is_hdf5(path):
        return None
    if checkpoint_path(path).exists():
        return checkpoint_path(path)
    if not os.path.isfile(path):
        raise InputError(f"{path} is not there; give the --out of a run that reached its first checkpoint")
    with reading(path, "a result or a checkpoint", MAX_RESULT_BYTES) as file, file.open("rb") as content:
        return file if content.read(9).endswith(b"{") else None  # safetensors starts with a length, then JSON


def _with_noise(problem: Problem, settings: Settings) -> Problem:
    if not isinstance(problem, Problem):
        raise InputError(f"found a {type(problem).__name__} for the problem; give Problem(operator, measurement)")
    noise: dict[str, Any] = settings.given(NOISE_SETTINGS)
    if not noise or noise in (problem.noise_settings(), {name: problem.origin.get(name) for name in noise}):
        return problem
    variance = None if "photons" in noise else problem.variance
    noise = dict.fromkeys(NOISE_SETTINGS) | noise
    return replace(problem, **noise, variance=variance, origin={})


def _load_class(method: str) -> Any:
    if ":" not in method:
        raise InputError(f"method is {method!r}; give your own sampler as file.py:Class")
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
