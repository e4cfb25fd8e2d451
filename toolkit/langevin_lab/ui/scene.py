"""A problem as the page shows it before any run: the truth, the measurement and the baselines."""

import threading
from dataclasses import dataclass, field
from functools import lru_cache
from typing import Any

import numpy as np
import torch

from langevin_lab.diagnostics.scores import psnr
from langevin_lab.errors import InputError
from langevin_lab.io.result import Result
from langevin_lab.jobs import Job, Jobs
from langevin_lab.measurements import make_problem
from langevin_lab.methods.direct import classical
from langevin_lab.problem import Problem, channels_last
from langevin_lab.registry import METHODS, OPERATORS
from langevin_lab.run import Run
from langevin_lab.settings import GROUPS, NOISE_SETTINGS, Settings
from langevin_lab.ui.allowed import LIMITS, checked
from langevin_lab.ui.snapshot import Snapshot
from langevin_lab.ui.uploads import read_image

_PROBLEM_SETTINGS = (*GROUPS["Image"], *GROUPS["Operator"], *NOISE_SETTINGS)
_baselines = Jobs(workers=1, stored=0)  # apart from the users' queue, so that they never hold up a run
_lock = threading.Lock()


@dataclass(eq=False)
class Scene:
    """It holds no operator, so stored runs can keep theirs."""

    measurement: np.ndarray  # one plane of it, to look at
    measurement_title: str
    truth: np.ndarray | None = None
    classical: np.ndarray | None = None
    classical_name: str = "Classical"
    classical_psnr: float | None = None
    _tv: Job[Snapshot] | None = field(default=None, repr=False)

    @property
    def tv(self) -> Snapshot | None:
        return self._tv.snapshot if self._tv and self._tv.state == "finished" else None

    @property
    def tv_psnr(self) -> float | None:
        return self.tv.last("psnr") if self.tv else None

    def plan_tv(self, problem: Problem, settings: Settings) -> None:
        """Have TV's answer worked out in the background, once."""
        with _lock:
            if self._tv is None and "tv" in METHODS:
                chosen = Settings.of(method="tv", operator=settings.operator, device=settings.device)
                self._tv = Job(lambda: Run(problem, chosen), _answer)
                try:
                    _baselines.submit(self._tv)
                except InputError:  # the queue is full, so a later run will ask again
                    self._tv = None


def prepare(image: str, settings: Settings) -> tuple[Problem, Scene]:
    """The problem that these settings describe. Runs on the same problem get the same objects."""
    return _prepare(image, problem_values(settings))


def problem_values(settings: Settings) -> tuple[tuple[str, Any], ...]:
    """The settings that a simulated measurement depends on, in a form that can key a cache."""
    return tuple((settings.given(_PROBLEM_SETTINGS) | {"noise_seed": settings.measurement_seed}).items())


def scene_of(result: Result) -> Scene:
    """A result does not store the baselines, so its problem is simulated again where that gives the same data."""
    truth = result.truth if "truth" in result else None
    variable = result.dataset.measurement
    measurement = variable.values @ np.array([1, 1j]) if "real_imaginary" in variable.dims else variable.values
    try:
        settings = checked({name: result.settings.get(name) for name in (*_PROBLEM_SETTINGS, "seed", "noise_seed")})
        if truth is not None and max(truth.shape) <= LIMITS["size"]:
            problem = make_problem(settings, truth)
            again = problem.measurement.numpy()
            if again.shape == measurement.shape and np.allclose(again, measurement, rtol=1e-3, atol=1e-5):
                scene = _scene(problem, settings)
                scene.plan_tv(problem, settings)
                return scene
    except InputError:
        pass  # too large for the app, or not one of its operators: it is shown without baselines
    return Scene(*picture(measurement, tuple(map(str, variable.dims)), result.estimate.ndim == 3), truth)


cached_image = lru_cache(maxsize=8)(read_image)


@lru_cache(maxsize=4)
def _prepare(image: str, values: tuple[tuple[str, Any], ...]) -> tuple[Problem, Scene]:
    settings = Settings.of(**dict(values))
    pixels = cached_image(image, settings.size, crop=settings.crop, grey=not OPERATORS[settings.operator].colour)
    problem = make_problem(settings, pixels)
    return problem, _scene(problem, settings)


def _answer(run: Run) -> Snapshot:
    update = run.update()
    return Snapshot({"estimate": update.estimate, "psnr": np.array([update.psnr])}, {})


def _scene(problem: Problem, settings: Settings) -> Scene:
    with torch.no_grad():
        image = channels_last(classical(problem.data(torch.device("cpu"))))
    shown = picture(problem.measurement.numpy(), problem.operator.axes, image.ndim == 3)
    name = "FBP" if settings.operator in METHODS["fbp"].operators else "Classical"
    return Scene(*shown, problem.truth.numpy(), image.numpy(), name, float(psnr(image, problem.truth)))


def picture(values: np.ndarray, axes: tuple[str, ...], colour: bool) -> tuple[np.ndarray, str]:
    title = "Measurement"
    while values.ndim > 2 + colour:
        values = values[0]
    if np.iscomplexobj(values) or any("frequency" in axis for axis in axes):
        values = np.log10(np.abs(values).mean(-1) + 1e-3 if colour else np.abs(values) + 1e-3)
        title += ", log₁₀ |·|"
        if _in_corners(values):
            values = np.fft.fftshift(values)
    return np.atleast_2d(values).astype(np.float32), title


def _in_corners(spectrum: np.ndarray) -> bool:
    return bool(spectrum[0, 0] > spectrum[spectrum.shape[0] // 2, spectrum.shape[1] // 2])
