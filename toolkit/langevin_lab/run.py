"""A reconstruction on the one loop. The command line, Python and the apps all drive a `Run`."""

import time
from dataclasses import dataclass, field

import numpy as np
import torch
from torch import Tensor, nn

from langevin_lab.describe import describe
from langevin_lab.diagnostics.scores import psnr
from langevin_lab.diagnostics.streaming import Store
from langevin_lab.hardware import pick_device
from langevin_lab.io.result import Result
from langevin_lab.loop import Loop
from langevin_lab.methods.base import Method
from langevin_lab.methods.build import build
from langevin_lab.priors.restorer import Restorer
from langevin_lab.priors.ridge import Ridge
from langevin_lab.problem import Problem, channels_first, channels_last
from langevin_lab.samplers import Sampler
from langevin_lab.settings import Settings

FRAMES = 16  # estimates kept for replay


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
    ) -> None:
        started, device = time.perf_counter(), pick_device(settings.device)
        self.problem, self.settings = problem, settings
        with torch.no_grad():
            method, self.data = build(problem.data(device), settings, sampler, network, prior)
        self.scale = self.data.unit
        self._truth = None if problem.truth is None else channels_first(problem.truth, 2).to(device)
        self.frames = Store(method.sample, FRAMES, method.iterations)
        super().__init__(method, device, ("loss",) if self._truth is None else ("loss", "psnr", "sample_psnr"), started)

    @property
    def truth(self) -> Tensor | None:
        """For scores alone, with its channels first."""
        return self._truth

    def record(self) -> dict[str, Tensor]:
        estimate, values = self.method.estimate, {"loss": self.method.loss}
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
        return describe(self)

    def to_user(self, images: Tensor) -> np.ndarray:
        """The method's images, in the user's units and with any colour axis last."""
        return channels_last(images * self.scale, -3).cpu().numpy()
