"""The shape that every method has."""

from typing import Any, ClassVar

import torch
from torch import Tensor

from langevin_lab.diagnostics.intervals import ErrorModel
from langevin_lab.problem import Data
from langevin_lab.settings import Settings
from langevin_lab.state import Stateful


class Task(Stateful):
    """Work that is done in a known number of short steps."""

    def __init__(self, iterations: int) -> None:
        self._iterations = iterations
        self.iteration = 0

    @property
    def iterations(self) -> int:
        return self._iterations

    @property
    def done(self) -> bool:
        return self.iteration >= self.iterations

    def lengthen(self, iterations: int) -> None:
        """Go on past the planned end. Schedules stay as they were planned."""
        self._iterations = iterations

    def step(self) -> None:
        self.iteration += 1
        self.advance()

    def advance(self) -> None:
        """Do the work of step `iteration`, counted from 1."""
        raise NotImplementedError

    def keep_pace(self, share: float) -> None:
        """Step until this share of the work is done, so that one task can run inside the steps of another."""
        while not self.done and self.iteration < share * self.iterations:
            self.step()


class Method(Task):
    """Reconstructs an image one short step at a time. It works on data scaled to about [0, 1].

    Each step sets `sample` and `loss`. Images are (channel, row, column).
    """

    estimator = "map"
    bounded = False  # its images cannot pass 1, so it needs the data scaled by a bound on their peak
    needs_noise = True
    needs_scale = True  # false if its answer is linear in the measurement
    spread: ClassVar[dict[str, str]] = {}  # the attributes of `posterior_std`

    def __init__(self, data: Data, settings: Settings, iterations: int) -> None:
        self._data, self._settings = data, settings
        super().__init__(iterations)
        self.sample = torch.zeros(data.shape, device=data.device)
        self.loss = torch.zeros((), device=data.device)  # the sample's data misfit

    @property
    def stage(self) -> str:
        """Shown beside the iteration."""
        return "solving"

    def show(self, image: Tensor) -> None:
        self.sample, self.loss = image.clone(), self._data.misfit(image)

    @property
    def estimate(self) -> Tensor:
        return self.sample

    @property
    def changed(self) -> bool:
        """Whether the latest step calls for new scores."""
        return True

    @property
    def errors(self) -> ErrorModel | None:
        """Where the truth is likely to be, once that is known."""
        return None

    def seek(self, iteration: int) -> None:
        """Build any part that exists only at that iteration, so that its state can be restored."""

    def maps(self) -> dict[str, Tensor]:
        """Further images for the result, in the image's units."""
        if not self._settings.level or (errors := self.errors) is None:
            return {}
        return dict(zip(("lower", "upper"), errors.interval(self.estimate, self._settings.level), strict=True))

    def facts(self) -> dict[str, Any]:
        """What was chosen or counted along the way, for the result's attributes."""
        return {}

    def failure(self) -> str | None:
        """Why the run cannot go on, with advice. Calling this waits for the device."""
        return (
            None if self.loss.isfinite() else "the image stopped being finite; check the operator and the noise level"
        )
