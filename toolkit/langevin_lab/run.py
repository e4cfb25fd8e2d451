"""The one loop. The command line, Python and the apps all drive a `Run`."""

import math
import time
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import TYPE_CHECKING

import numpy as np
import torch
from torch import Tensor, nn

from langevin_lab.diagnostics.scores import psnr
from langevin_lab.diagnostics.streaming import Store
from langevin_lab.hardware import pick_device
from langevin_lab.methods.build import build
from langevin_lab.problem import Problem, channels_first, channels_last
from langevin_lab.samplers import Sampler
from langevin_lab.settings import Settings
from langevin_lab.state import Stateful

if TYPE_CHECKING:
    from langevin_lab.io.result import Result

FRAMES = 16  # estimates kept for replay
CHECK_EVERY = 50  # on CUDA, steps between the checks that wait for the device


@dataclass(frozen=True)
class Update:
    """One step of a run. Values are fetched from the device only when they are read."""

    iteration: int
    iterations: int
    stage: str
    run: "Run" = field(repr=False)

    @property
    def loss(self) -> float:
        """The data misfit of this step's sample. It is near σ² at the noise floor."""
        return float(self.run.history["loss"][self.iteration - 1]) * self.run.scale**2

    @property
    def psnr(self) -> float | None:
        """Of the estimate at this step, if there is a truth."""
        return float(self.run.history["psnr"][self.iteration - 1]) if "psnr" in self.run.history else None

    @property
    def estimate(self) -> np.ndarray:
        """The run's latest estimate."""
        return self.run.to_user(self.run.method.estimate)


class Run(Stateful):
    """A method at work on a problem. Iterate over it, and call `result()` at any time."""

    def __init__(
        self, problem: Problem, settings: Settings, sampler: Sampler | None = None, network: nn.Module | None = None
    ) -> None:
        started = time.perf_counter()
        self.problem, self.settings = problem, settings
        self.device = pick_device(settings.device)
        with torch.no_grad():
            self.method, self.data, self.scale = build(problem.data(self.device), settings, sampler, network)
        self._truth = None if problem.truth is None else channels_first(problem.truth, 2).to(self.device)
        names = ("loss",) if self._truth is None else ("loss", "psnr", "sample_psnr")
        self.history = {name: torch.full((self.iterations,), math.nan, device=self.device) for name in names}
        self.history["elapsed"] = torch.zeros(self.iterations, dtype=torch.float64)
        self.frames = Store(self.method.sample, FRAMES, self.iterations)
        self.status, self.advice = "running", ""
        self.seconds = time.perf_counter() - started

    @property
    def iteration(self) -> int:
        return self.method.iteration

    @property
    def iterations(self) -> int:
        return self.method.iterations

    def step(self) -> Update:
        started = time.perf_counter()
        with torch.no_grad():
            self.method.step()
            self._record()
            if self.device.type == "cpu" or self.iteration % CHECK_EVERY == 0 or self.method.done:
                self.advice = self.method.failure() or ""
        if self.advice or self.method.done:
            self.status = "diverged" if self.advice else "finished"
        self.seconds += time.perf_counter() - started
        self.history["elapsed"][self.iteration - 1] = self.seconds
        return Update(self.iteration, self.iterations, self.method.stage, self)

    def stop(self) -> None:
        """End the run after its current step. A signal handler or another thread may call this."""
        if self.status == "running":
            self.status = "stopped"

    def __iter__(self) -> Iterator[Update]:
        return self

    def __next__(self) -> Update:
        if self.status != "running":
            raise StopIteration
        return self.step()

    def finish(self) -> "Result":
        for _ in self:
            pass
        return self.result()

    def result(self) -> "Result":
        from langevin_lab.describe import describe

        return describe(self)

    def to_user(self, images: Tensor) -> np.ndarray:
        """The method's images, in the user's units and with any colour axis last."""
        return channels_last(images * self.scale, -3).cpu().numpy()

    def _record(self) -> None:
        index, estimate = self.iteration - 1, self.method.estimate
        self.history["loss"][index] = self.method.loss
        self.frames.add(estimate)
        if self._truth is not None:
            self.history["psnr"][index] = psnr(estimate * self.scale, self._truth)
            self.history["sample_psnr"][index] = psnr(self.method.sample * self.scale, self._truth)
