"""The trainer's job: a training, and beside it a held-out image restored with each newer prior."""

import time
from dataclasses import dataclass

import numpy as np
import torch

from langevin_lab.api import iterate, iterate_training
from langevin_lab.io.tensors import AnyPrior
from langevin_lab.jobs import Job
from langevin_lab.methods.sapg import SAPG
from langevin_lab.problem import Problem, channels_last
from langevin_lab.run import Run
from langevin_lab.settings import NOISE_SETTINGS, Settings
from langevin_lab.training import Training
from langevin_lab.ui.course import SHOWN, Course, plan, spread
from langevin_lab.ui.figures import mosaic
from langevin_lab.ui.snapshot import Snapshot

RESPONSES = np.linspace(-0.3, 0.3, 121, dtype=np.float32)  # where the profiles are drawn; past the last knot
RESTORE_EVERY = 4  # seconds
RESTORING_STEPS = 4  # in each step of training, so that a restoration never freezes the page
_NOT_FOR_TRAINING = ("method", "size", *NOISE_SETTINGS)  # the measurements carry their own noise level


@dataclass(frozen=True, eq=False)
class Learned(Snapshot):
    prior: AnyPrior | None = None  # absent if training diverged


class Lesson:
    def __init__(self, course: Course, problems: list[Problem], held_out: Problem) -> None:
        given = {name: value for name, value in course.settings.changed().items() if name not in _NOT_FOR_TRAINING}
        self.training = iterate_training(problems, **given)
        self._course, self._held_out = course, held_out
        self._restoring: tuple[int, Run] | None = None  # with the iteration that its prior dates from
        self._due = 0.0
        self._scores: dict[int, float] = {}
        self._restored: dict[str, np.ndarray] = {}

    @property
    def status(self) -> str:
        return self.training.status

    def step(self) -> None:
        self.training.step()
        if self.training.iteration == 2:  # later than the first update, which must not wait
            self._course.held_out.plan_tv(self._held_out, self._course.settings)
        if self.status != "running":
            self._conclude()
        elif self._restoring or time.monotonic() >= self._due:
            self._restore()

    def stop(self) -> None:
        self.training.stop()
        self._conclude()

    def observe(self) -> Learned:
        training, update = self.training, self.training.update()
        arrays = {name: trace[: training.iteration].cpu().numpy().copy() for name, trace in training.history.items()}
        arrays["iteration"] = np.arange(1, training.iteration + 1)
        arrays |= {"restored_at": np.array(list(self._scores)), "psnr": np.array(list(self._scores.values()))}
        facts = {"iterations": training.iterations, "stage": "learning", "status": self.status}
        facts |= {"advice": training.advice, "fit": update.fit, "balance": update.balance}
        if self.status == "diverged":
            return Learned(arrays | self._restored, facts)
        return Learned(arrays | self._restored | _pictures(training), facts, prior=training.prior())

    def _conclude(self) -> None:
        """The last picture is that of the prior which the user downloads."""
        self._restoring = None
        while self.status != "diverged" and self.training.iteration not in self._scores:
            self._restore()

    def _restore(self) -> None:
        if self._restoring is None:
            run = iterate(self._held_out, "ridge-map", prior=self.training.prior())
            self._restoring = (self.training.iteration, run)
        at, run = self._restoring
        for _, update in zip(range(RESTORING_STEPS), run, strict=False):
            if run.status != "running":
                self._scores[at], self._restored = update.psnr or np.nan, {"estimate": update.estimate}
                self._restoring, self._due = None, time.monotonic() + RESTORE_EVERY


def lesson(images: str, settings: Settings) -> Job[Learned]:
    course, problems, held_out = plan(images, settings)
    return Job(lambda: Lesson(course, problems, held_out), Lesson.observe, course)


def _pictures(training: Training) -> dict[str, np.ndarray]:
    method = training.method
    assert isinstance(method, SAPG)
    filters = method.prior.parts()[0]
    posteriors = torch.cat([chain.images for chain in method.posteriors])
    dream = method.dream.images[:1]
    return {
        "filters": mosaic(_planes(filters / filters.abs().amax((1, 2, 3), keepdim=True))),
        "profiles": method.prior.profiles(torch.from_numpy(RESPONSES).to(training.device)).cpu().numpy(),
        "posterior": mosaic(_planes(posteriors[spread(SHOWN, len(posteriors))] * training.data.unit)),
        # The filters have zero mean, so the prior leaves each channel's own mean to wander.
        "dream": _planes((dream - dream.mean((2, 3), keepdim=True)) * training.data.unit)[0],
    }


def _planes(images: torch.Tensor) -> list[np.ndarray]:
    return list(channels_last(images, -3).cpu().numpy())
