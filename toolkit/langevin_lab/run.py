"""A reconstruction on the one loop. The command line, Python and the apps all drive a `Run`."""

import math
import time
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn.functional import pad

from langevin_lab.describe import describe
from langevin_lab.diagnostics.scores import psnr
from langevin_lab.diagnostics.streaming import Store
from langevin_lab.errors import InputError
from langevin_lab.hardware import pick_device
from langevin_lab.io.result import Result
from langevin_lab.loop import Loop
from langevin_lab.methods.base import Method
from langevin_lab.methods.build import build
from langevin_lab.methods.learner import suited
from langevin_lab.methods.tiles import Tiles
from langevin_lab.priors.restorer import Restorer
from langevin_lab.priors.ridge import Ridge
from langevin_lab.problem import Problem, channels_first, channels_last
from langevin_lab.samplers import Sampler
from langevin_lab.scope import method_settings
from langevin_lab.settings import Settings

FRAMES = 16  # estimates kept for replay
FRAME_VALUES = 2**22  # large images keep fewer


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

    def __str__(self) -> str:
        return f"{self.stage}, loss {self.loss:.3g}" + ("" if self.psnr is None else f", PSNR {self.psnr:.2f} dB")

    @property
    def estimate(self) -> np.ndarray:
        """The run's latest estimate."""
        return self.run.to_user(self.run.method.estimate)


class Run(Loop[Method, Update]):
    """A method at work on a problem. Iterate over it, and call `result()` at any time."""

    def __init__(
        self,
        problem: Problem,
        settings: Settings,
        sampler: Sampler | None = None,
        network: nn.Module | None = None,
        prior: Ridge | Restorer | None = None,
        surveyed: Mapping[str, Any] | None = None,
    ) -> None:
        started, device = time.perf_counter(), pick_device(settings.device)
        self.problem, self.settings = problem, settings
        with torch.no_grad():
            method, self.data = build(problem.data(device), settings, sampler, network, prior, surveyed)
        self._prior, self._ended = suited(prior, self.data), dict[tuple[int, str], Result]()
        self._own = [name for name, part in (("method", sampler), ("network", network)) if part is not None]
        self.sampler_state = getattr(sampler, "__dict__", {})  # any tensors and numbers that the user's sampler keeps
        self.scale, self.planned_iterations = self.data.unit, method.iterations
        self._truth = None if problem.truth is None else channels_first(problem.truth, 2).to(device)
        self.frames = None
        count = min(FRAMES, method.iterations, FRAME_VALUES // method.sample.numel()) // 2 * 2
        if count and not isinstance(method, Tiles):
            self.frames = Store(method.sample, count, method.iterations)
        super().__init__(method, device, ("loss",) if self._truth is None else ("loss", "psnr", "sample_psnr"), started)

    @property
    def truth(self) -> Tensor | None:
        """For scores alone, with its channels first."""
        return self._truth

    @property
    def prior(self) -> Ridge | Restorer | None:
        return self._prior

    @property
    def own_parts(self) -> list[str]:
        """The arguments that were the user's own code."""
        return self._own

    @property
    def can_lengthen(self) -> bool:
        return "iterations" in method_settings(self.settings.method) and not isinstance(self.method, Tiles)

    def check_length(self, iterations: int, planned: int) -> None:
        Settings.of(iterations=iterations)
        if iterations != planned and not self.can_lengthen:
            what = "a run in tiles" if isinstance(self.method, Tiles) else f"method {self.settings.method}"
            raise InputError(f"{what} cannot be lengthened; leave iterations out")
        if iterations < planned:
            raise InputError(f"iterations is {iterations:,}, but it counts the run's {planned:,} too; give more")

    def lengthen(self, iterations: int) -> None:
        """Take the run to `iterations` in all. Its burn-in stays, so a sampler gains samples."""
        self.check_length(iterations, self.iterations)
        extra = iterations - self.iterations
        self.history = {name: pad(trace, (0, extra), value=math.nan) for name, trace in self.history.items()}
        self.method.lengthen(iterations)
        if self.status == "finished" and not self.method.done:
            self.status = "running"

    def restore(self, state: Mapping[str, Tensor], device: torch.device) -> None:
        with torch.no_grad():
            self.method.seek(int(state["method.iteration"]))
        super().restore(state, device)

    def record(self) -> dict[str, Tensor]:
        values = {"loss": self.method.loss}
        if not self.method.changed:
            return {name: trace[self.iteration - 2] for name, trace in self.history.items()} | values
        estimate = self.method.estimate
        if self.frames is not None:
            self.frames.add(estimate)
        if self._truth is not None:
            values["psnr"] = psnr(estimate * self.scale, self._truth)
            values["sample_psnr"] = psnr(self.method.sample * self.scale, self._truth)
        return values

    def update(self) -> Update:
        return Update(self.iteration, self.iterations, self.method.stage, self)

    def finish(self) -> Result:
        self.exhaust()
        return self.result()

    def result(self) -> Result:
        if self.status == "running":
            return describe(self)
        if (key := (self.iteration, self.status)) not in self._ended:
            self._ended = {key: describe(self)}
        return self._ended[key]

    def to_user(self, images: Tensor) -> np.ndarray:
        """The method's images, in the user's units and with any colour axis last."""
        return channels_last(images * self.scale, -3).cpu().numpy()
