"""The one loop: step, record, checkpoint. Reconstruction and training both run on it."""

import math
import time
from collections.abc import Callable, Iterator
from typing import Protocol

import torch
from torch import Tensor

from langevin_lab.state import Stateful

CHECK_EVERY = 50  # on CUDA, steps between the checks that wait for the device
CHECKPOINT_SECONDS = 5


class Work(Protocol):
    iteration: int

    @property
    def iterations(self) -> int: ...

    @property
    def done(self) -> bool: ...

    def step(self) -> None: ...

    def failure(self) -> str | None: ...


class Loop[W: Work, U](Stateful):
    """Steps `method`, and yields an update of type `U` for each step. The caller owns the iteration."""

    def __init__(self, method: W, device: torch.device, traces: tuple[str, ...], started: float) -> None:
        self.method, self.device = method, device
        self.history = {name: torch.full((self.iterations,), math.nan, device=device) for name in traces}
        self.history["elapsed"] = torch.zeros(self.iterations, dtype=torch.float64)
        self.status, self.advice = "running", ""
        self.seconds = time.perf_counter() - started
        self.checkpoint: Callable[[], None] | None = None  # called every few seconds, and on a stop
        self._checkpointed = -math.inf

    @property
    def iteration(self) -> int:
        return self.method.iteration

    @property
    def iterations(self) -> int:
        return self.method.iterations

    def record(self) -> dict[str, Tensor]:
        """This step's value of each trace."""
        raise NotImplementedError

    def update(self) -> U:
        raise NotImplementedError

    def step(self) -> U:
        started = time.perf_counter()
        with torch.no_grad():
            self.method.step()
            for name, value in self.record().items():
                self.history[name][self.iteration - 1] = value
            if self.device.type == "cpu" or self.iteration % CHECK_EVERY == 0 or self.method.done:
                self.advice = self.method.failure() or ""
        if self.advice or self.method.done:
            self.status = "diverged" if self.advice else "finished"
        self.seconds += time.perf_counter() - started
        self.history["elapsed"][self.iteration - 1] = self.seconds
        if self.status == "running" and self.seconds > self._checkpointed + CHECKPOINT_SECONDS:
            self._save()
        return self.update()

    def stop(self) -> None:
        """End after the current step. A signal handler or another thread may call this."""
        if self.status == "running":
            self.status = "stopped"

    def __iter__(self) -> Iterator[U]:
        return self

    def __next__(self) -> U:
        if self.status == "running":
            return self.step()
        if self.status == "stopped":
            self._save()
        raise StopIteration

    def exhaust(self) -> None:
        for _ in self:
            pass

    def _save(self) -> None:
        self._checkpointed = self.seconds
        if self.checkpoint is not None:
            self.checkpoint()
