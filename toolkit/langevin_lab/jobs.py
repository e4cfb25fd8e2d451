"""Runs in the background, for apps and notebooks. Only a worker touches a run; everyone else reads its snapshots."""

import atexit
import logging
import os
import secrets
import threading
import time
from collections import deque
from collections.abc import Callable, Sequence
from typing import Any, Protocol

import torch

from langevin_lab.errors import InputError

log = logging.getLogger(__name__)
# Torch's threads wait for each other at every operation, so one that shares a core with the server or the browser
# slows a run several times over. The workers therefore leave a core free, and share the rest.
THREADS = max(1, min(torch.get_num_threads(), (os.cpu_count() or 1) - 1))
ACTIVE = ("queued", "running", "paused")


class Work(Protocol):
    """What a job steps. Its status is `running` until it ends."""

    @property
    def status(self) -> str: ...

    def step(self) -> Any: ...

    def stop(self) -> None: ...


class Weighed(Protocol):
    @property
    def nbytes(self) -> int: ...


class _Call:
    def __init__(self, call: Callable[[], Any]) -> None:
        self._call, self.status = call, "running"

    def step(self) -> None:
        self.answer, self.status = self._call(), "finished"

    def stop(self) -> None:
        pass


class Job[S: Weighed]:
    """One piece of work, and its latest snapshot.

    A worker calls `build` once, and `observe` between steps: after the first, at a pause, at the end, and whenever
    the last snapshot has been asked for. So a job that nobody watches pays nothing. `about` is the caller's own.
    """

    def __init__(self, build: Callable[[], Work], observe: Callable[[Any], S], about: Any = None) -> None:
        self.id = secrets.token_hex(8)  # whoever knows it can watch and stop the job
        self.about = about
        self.state = "queued"  # then running or paused; at last the work's own status, or failed
        self.error = ""
        self.snapshot: S | None = None
        self._recipe: tuple[Callable[[], Work], Callable[[Any], S]] | None = (build, observe)
        self._work: Work | None = None
        self._allowance: int | None = None  # steps left before a pause; None for no pause
        self._wanted, self._stopping = True, False
        self._heeded = time.monotonic()  # its last order, or its end
        self._changed = threading.Condition()

    @classmethod
    def saved(cls, snapshot: S, state: str, about: Any = None) -> "Job[S]":
        """A job that ended somewhere else."""
        job = cls(None, None, about)  # type: ignore[arg-type]
        job.snapshot = snapshot
        job._end("stopped" if state in ACTIVE else state)
        return job

    @classmethod
    def once(cls, call: Callable[[], S]) -> "Job[S]":
        """A job of one step, whose snapshot is what `call` returns."""
        return cls(lambda: _Call(call), lambda work: work.answer)

    @property
    def active(self) -> bool:
        return self.state in ACTIVE

    def poll(self) -> S | None:
        """The latest snapshot. A fresh one is taken after the current step."""
        self._wanted = True
        return self.snapshot

    def pause(self) -> None:
        self._allow(0)

    def resume(self) -> None:
        self._allow(None)

    def step(self) -> None:
        """Take one more step, then pause."""
        with self._changed:
            self._allow((self._allowance or 0) + 1)

    def stop(self) -> None:
        with self._changed:
            self._stopping = True
            if self.state == "queued":
                self._end("stopped")
            self._changed.notify_all()

    def wait(self, timeout: float | None = None) -> bool:
        """Block until the job ends, and tell whether it has."""
        with self._changed:
            return self._changed.wait_for(lambda: not self.active, timeout)

    def _allow(self, steps: int | None) -> None:
        with self._changed:
            self._allowance, self._heeded = steps, time.monotonic()
            self._changed.notify_all()

    def _has_work(self) -> bool:
        return self.active and (self._stopping or self._allowance != 0 or self.state != "paused")

    def _take_turn(self) -> None:
        with self._changed:
            if not self._has_work():
                return
            self.state, moving = "running", self._allowance != 0 and not self._stopping
            if moving and self._allowance is not None:
                self._allowance -= 1
        try:
            self._advance(moving)
        except InputError as error:
            self._end("failed", str(error))
        except Exception as error:  # a fault in one job must not take the worker with it
            log.exception("A job failed")
            self._end("failed", f"{type(error).__name__}; the server's log has the details")

    def _advance(self, moving: bool) -> None:
        assert self._recipe is not None
        build, observe = self._recipe
        if self._work is None:
            self._work, moving = build(), True  # there is nothing to show before the first step
        if moving:
            self._work.step()
        if self._stopping:
            self._work.stop()
        ended, pausing = self._work.status != "running", self._allowance == 0
        if ended or pausing or self._wanted:
            self._wanted = False
            self.snapshot = observe(self._work)
        if ended:
            self._end(self._work.status)
        elif pausing:
            self.state = "paused"

    def _end(self, state: str, error: str = "") -> None:
        with self._changed:
            self._work = self._recipe = None  # frees the network and the operator
            self._heeded = time.monotonic()
            self.error, self.state = error, state
            self._changed.notify_all()


class Jobs:
    """A first-come queue, a few workers, and a bounded store of ended jobs.

    A job paused for `patience` seconds is stopped if others are waiting for its worker.
    """

    def __init__(
        self,
        workers: int = 4,
        waiting: int = 32,
        stored: int = 64,
        stored_bytes: int = 2**30,
        patience: float = 300,
        threads: int = THREADS,
    ) -> None:
        self.workers, self.waiting, self.patience, self.threads = workers, waiting, patience, threads
        self.stored, self.stored_bytes = stored, stored_bytes
        self._jobs: dict[str, Job[Any]] = {}
        self._queue: deque[Sequence[Job[Any]]] = deque()
        self._teams: dict[threading.Thread, Sequence[Job[Any]]] = {}  # what each worker is on
        self._lock = threading.RLock()
        atexit.register(self.close)  # a thread that is inside torch at exit aborts the process

    def submit(self, *team: Job[Any]) -> None:
        """Queue jobs that share one worker, and take a step each in turn."""
        with self._lock:
            if len(self._line()) >= self.waiting:
                raise InputError(f"the queue is full, with {self.waiting} waiting; try again when a run has ended")
            for job in team:
                job._changed = team[0]._changed  # so that an order to any of them wakes their worker
                self.keep(job)
            self._queue.append(team)
            if len(self._teams) < self.workers:
                thread = threading.Thread(target=self._serve, name="langevin-job", daemon=True)
                self._teams[thread] = ()
                thread.start()

    def keep(self, job: Job[Any]) -> None:
        with self._lock:
            self._jobs[job.id] = job
            self._trim()

    def get(self, key: str) -> Job[Any] | None:
        return self._jobs.get(key)

    def ahead_of(self, job: Job[Any]) -> int | None:
        """How many submissions are before this job's in the queue; None once a worker has it."""
        with self._lock:
            return next((place for place, team in enumerate(self._line()) if job in team), None)

    def close(self) -> None:
        """Stop every job, and wait for the workers."""
        with self._lock:
            jobs, threads = list(self._jobs.values()), list(self._teams)
        for job in jobs:
            job.stop()
        for thread in threads:
            thread.join()

    def _line(self) -> list[Sequence[Job[Any]]]:
        with self._lock:
            self._queue = deque(team for team in self._queue if any(job.active for job in team))
            return list(self._queue)

    def _serve(self) -> None:
        while team := self._next_team():
            while any(job.active for job in team):
                if torch.get_num_threads() != (share := self._share(team)):
                    torch.set_num_threads(share)
                for job in team:
                    job._take_turn()
                self._rest(team)

    def _share(self, team: Sequence[Job[Any]]) -> int:
        others = [other for other in list(self._teams.values()) if other is not team]
        return max(1, self.threads // (1 + sum(any(job.state == "running" for job in other) for other in others)))

    def _next_team(self) -> Sequence[Job[Any]]:
        with self._lock:
            self._trim()
            if self._queue:
                self._teams[threading.current_thread()] = team = self._queue.popleft()
                return team
            del self._teams[threading.current_thread()]
            return ()

    def _rest(self, team: Sequence[Job[Any]]) -> None:
        """Wait a while, if the whole team is paused."""
        with team[0]._changed:
            if any(job._has_work() for job in team) or not any(job.active for job in team):
                return
            team[0]._changed.wait(min(self.patience, 1))
        if time.monotonic() - max(job._heeded for job in team) > self.patience and self._line():
            for job in team:
                job.stop()

    def _trim(self) -> None:
        ended = deque(sorted((job for job in self._jobs.values() if not job.active), key=lambda job: job._heeded))
        while len(ended) > self.stored or (len(ended) > 1 and sum(map(_weight, ended)) > self.stored_bytes):
            del self._jobs[ended.popleft().id]


def _weight(job: Job[Any]) -> int:
    return 0 if job.snapshot is None else job.snapshot.nbytes


JOBS = Jobs()  # app scripts are run afresh for each visit, so the registry lives here
