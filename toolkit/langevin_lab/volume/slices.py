"""One slice's work. A worker reads its slice and writes its result, so only names pass between processes."""

import functools
import json
import threading
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from langevin_lab import api
from langevin_lab.checkpoints import ResultFile
from langevin_lab.errors import InputError
from langevin_lab.measurements import Measurements
from langevin_lab.problem import Problem
from langevin_lab.run import Run
from langevin_lab.volume.folder import peek


@dataclass(frozen=True)
class Task:
    source: str
    given: str  # the settings, as JSON
    job: str
    index: int
    path: Path
    resumed: bool


def perform(task: Task, source: Measurements | None = None, stop: threading.Event | None = None) -> tuple[str, str]:
    """The run's status and advice."""
    run = _resume(task) if task.resumed else _start(task, source or _opened(task.source, task.given))
    run.checkpoint = ResultFile(run, task.path, overwrite=True, lean=True)
    run.defer_checkpoint()  # a quick slice is written once
    for _ in run:
        if stop is not None and stop.is_set():
            run.stop()
    return run.status, run.advice


def standing(path: Path, job: str, source: Measurements, index: int) -> tuple[str, str]:
    """A slice's status and advice: `waiting` if it has no file, and `foreign` if that is another run's."""
    if not path.exists():
        return "waiting", ""
    try:
        expected = _inputs(source[index])
    except InputError:  # the result is all that is left of this slice
        expected = {}
    found = peek(path, expected)
    if found is None or found.attrs.get("job") != job:
        return "foreign", ""
    same = all(name in found.variables and _agree(found.variables[name].values, it) for name, it in expected.items())
    return (str(found.attrs["status"]), str(found.attrs.get("advice", ""))) if same else ("foreign", "")


def _start(task: Task, source: Measurements) -> Run:
    problem = source[task.index]
    problem.facts = problem.facts | {"job": task.job}
    return api.iterate(problem, **source.settings.changed())


def _resume(task: Task) -> Run:
    run = api.resume(task.path, method=own_sampler(json.loads(task.given)))
    assert isinstance(run, Run)
    return run


def own_sampler(given: dict[str, Any]) -> str | None:
    return method if ":" in (method := str(given.get("method", ""))) else None


@functools.lru_cache(1)
def _opened(source: str, given: str) -> Measurements:
    """Once for each worker, which lasts for one pass."""
    return Measurements(source, json.loads(given))


def _inputs(problem: Problem) -> dict[str, np.ndarray]:
    arrays = {"measurement": problem.measurement, **problem.operator.arrays()}
    return {name: values.cpu().numpy() for name, values in arrays.items()}


def _agree(stored: np.ndarray, given: np.ndarray) -> bool:
    """To rounding, which differs between numbers of threads."""
    if np.iscomplexobj(given):
        given = np.stack([given.real, given.imag], -1)
    return stored.shape == given.shape and np.allclose(stored, given, 1e-5, 1e-6 * np.abs(given).max(initial=0))
