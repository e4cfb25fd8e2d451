"""A problem as the page shows it before any run: the truth, the measurement and the baselines."""

import threading
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any, Self

import numpy as np
import torch

from langevin_lab.diagnostics.scores import psnr
from langevin_lab.errors import InputError
from langevin_lab.jobs import Job, Jobs
from langevin_lab.methods.direct import classical
from langevin_lab.methods.survey import survey
from langevin_lab.problem import Problem, channels_last
from langevin_lab.registry import METHODS
from langevin_lab.run import Run
from langevin_lab.settings import Settings
from langevin_lab.ui import wording
from langevin_lab.ui.snapshot import Snapshot

_asides = Jobs(workers=1, stored=0, threads=1)  # apart from the users' queue, so that they never hold up a run
_lock = threading.Lock()
_CPU = torch.device("cpu")


@dataclass(eq=False)
class Scene:
    """It holds no operator, so stored runs can keep theirs."""

    measurement: np.ndarray  # one plane of it, to look at
    measurement_title: str
    truth: np.ndarray | None = None
    classical: np.ndarray | None = None
    classical_name: str = "Classical"
    classical_psnr: float | None = None
    facts: dict[str, Any] = field(default_factory=dict)  # what reading an uploaded measurement found
    _jobs: dict[str, Job[Snapshot]] = field(default_factory=dict, repr=False)

    @classmethod
    def of(cls, problem: Problem, operator: str) -> Self:
        with torch.no_grad():
            image = channels_last(classical(problem.data(_CPU)))
        shown = picture(problem.measurement.numpy(), problem.operator.axes, image.ndim == 3)
        name = "FBP" if operator in METHODS["fbp"].operators else "Classical"
        if problem.truth is None:
            return cls(*shown, None, image.numpy(), name, facts=problem.facts)
        return cls(*shown, problem.truth.numpy(), image.numpy(), name, float(psnr(image, problem.truth)))

    @property
    def tv(self) -> Snapshot | None:
        return self._answer("tv")

    @property
    def tv_psnr(self) -> float | None:
        return self.tv.last("psnr") if self.tv else None

    @property
    def noise(self) -> dict[str, Any]:
        """What a run will take the noise to be, once that is known."""
        return answer.facts if (answer := self._answer("noise")) else {}

    @property
    def words(self) -> str:
        """What was found in an uploaded measurement."""
        job = self._jobs.get("noise")
        return wording.findings(self.facts, self.noise, job.error) if job else ""

    def plan_tv(self, problem: Problem, settings: Settings) -> None:
        if "tv" not in self._jobs:
            chosen = Settings.of(method="tv", operator=settings.operator, device=settings.device)
            self._plan("tv", Job(lambda: Run(problem, chosen), _estimate))

    def plan_noise(self, problem: Problem) -> None:
        self._plan("noise", Job.once(lambda: _noise(problem)))

    def drop_waiting(self) -> None:
        """Give up the work that has not started, since nobody is looking."""
        with _lock:
            for name in [name for name, job in self._jobs.items() if job.state == "queued"]:
                self._jobs.pop(name).stop()

    def _plan(self, name: str, job: Job[Snapshot]) -> None:
        """Have a job done in the background, once."""
        with _lock, suppress(InputError):  # the queue is full, so a later run will ask again
            if name not in self._jobs:
                _asides.submit(job)
                self._jobs[name] = job

    def _answer(self, name: str) -> Snapshot | None:
        job = self._jobs.get(name)
        return job.snapshot if job and job.state == "finished" else None


def _estimate(run: Run) -> Snapshot:
    update = run.update()
    return Snapshot({"estimate": update.estimate, "psnr": np.array([update.psnr])}, {})


def _noise(problem: Problem) -> Snapshot:
    """The noise of the file's own bins, before any were averaged, since that is how a user gives it."""
    with torch.no_grad():
        data = survey(problem.data(_CPU))
    facts, binning = data.facts(), problem.facts.get("binning", 1)
    photons = {"noise_photons": facts["noise_photons"] / binning} if "noise_photons" in facts else {}
    return Snapshot({}, facts | photons | {"noise_sigma": data.sigma * data.unit * binning**0.5})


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
