"""The one loop: step, record, checkpoint. Reconstruction and training both run on it."""

import logging
import math
import signal
import time
from collections import deque
from collections.abc import Callable, Iterator, Mapping
from typing import Protocol

import torch
from torch import Tensor

from langevin_lab.errors import InputError
from langevin_lab.interrupts import deferred
from langevin_lab.state import Stateful

log = logging.getLogger(__name__)
CHECK_EVERY = 50  # on CUDA, steps between the checks that wait for the device
CHECKPOINT_SECONDS = 5, 30  # the least and the most work between checkpoints
CHECKPOINT_SHARE = 0.04  # of the time; within those bounds, a slow checkpoint is written less often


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
        self.checkpoint: Callable[[], None] | None = (
            None  # called after the first step, every few seconds, and at the end
        )
        self._due: float | None = None  # the value of `seconds` for the next checkpoint
        self._saved: tuple[int, str] | None = None
        self._warned = False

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
        if self.status != "running" or self._due is None or self.seconds > self._due:
            self._save()
        return self.update()

    def stop(self) -> None:
        """End after the current step. A signal handler or another thread may call this."""
        if self.status == "running":
            self.status = "stopped"

    def __iter__(self) -> Iterator[U]:
        return self

    def __next__(self) -> U:
        if self.status == "running" or not self.iteration:  # there is nothing to keep before the first step
            return self.step()
        if self.status == "stopped":
            self._save()
        raise StopIteration

    def exhaust(self) -> None:
        """Step to the end. With a checkpoint, Ctrl-C and SIGTERM take effect once the work so far is saved."""
        if self.checkpoint is None:
            deque(self, 0)
            return
        with deferred(self.stop) as caught:
            deque(self, 0)
        if caught:
            signal.raise_signal(caught[0])

    def defer_checkpoint(self) -> None:
        """Wait a few seconds for the next checkpoint, even if it is the first."""
        self._due = self.seconds + CHECKPOINT_SECONDS[0]

    def state(self) -> dict[str, Tensor]:
        return super().state() | {f"history.{name}": trace[: self.iteration] for name, trace in self.history.items()}

    def restore(self, state: Mapping[str, Tensor], device: torch.device) -> None:
        traces = {name: state[f"history.{name}"] for name in self.history}
        super().restore({name: value for name, value in state.items() if not name.startswith("history.")}, device)
        for name, trace in traces.items():
            self.history[name][: len(trace)] = trace
        self.status = "finished" if self.method.done else "running"
        self.defer_checkpoint()

    def _save(self) -> None:
        started, now = time.perf_counter(), (self.iteration, self.status)
        if self.checkpoint is None or self._saved == now:
            return
        try:
            self.checkpoint()
            self._saved = now
        except InputError as error:
            if now[1] != "running" or self._due is None:  # a first checkpoint that fails costs one step
                raise
            if not self._warned:  # there may be room again by the end
                log.warning("A checkpoint failed, and the work goes on: %s", error)
            self._warned = True
        least, most = CHECKPOINT_SECONDS
        self._due = self.seconds + min(max((time.perf_counter() - started) / CHECKPOINT_SHARE, least), most)
