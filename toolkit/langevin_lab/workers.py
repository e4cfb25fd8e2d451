"""Many tasks at once, on Dask: a private cluster on this machine, or a scheduler that is already running."""

import copy
import gc
import logging
import os
import queue
import sys
import tempfile
import threading
import uuid
import warnings
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from importlib.machinery import ModuleSpec
from itertools import islice
from typing import TYPE_CHECKING, Any, Self

from langevin_lab.errors import InputError

if TYPE_CHECKING:
    from distributed import Client, Future

log = logging.getLogger(__name__)
MAX_WORKERS = 256
WORKER_BYTES = 2**31  # memory to allow for each worker, when choosing how many
CONNECT_SECONDS = 10
LOOK_SECONDS = 0.5  # between looks at the stop signal and at the cluster's size
LOCAL_CONFIG = {
    "distributed.scheduler.allowed-failures": 0,  # `Workers.map` does the retrying
    "distributed.scheduler.http.routes": [],  # these pages take no credentials
    "distributed.worker.http.routes": [],
    "distributed.worker.profile.enabled": False,
    "distributed.nanny.pre-spawn-environ": {},  # it leaks into this process, and its malloc setting slows torch
}


class WorkerDied(RuntimeError):
    """The process that ran a task ended, and did so again when the task ran alone."""


@dataclass(frozen=True)
class Outcome[T, R]:
    """A task with its value, or with its error: an `InputError`, a `WorkerDied` or a `RuntimeError`."""

    task: T
    value: R | None = None
    error: Exception | None = None


class Workers:
    """`with Workers(2) as workers: for outcome in workers.map(function, tasks): ...`

    `count` is a number of local processes: by default one a GPU, or else one a core, and no more than `at_most`.
    With 0, tasks run in this process. `threads` is for each worker; by default the cores are shared out.
    """

    def __init__(
        self,
        count: int | None = None,
        scheduler: str | None = None,
        *,
        threads: int | None = None,
        at_most: int = MAX_WORKERS,
    ) -> None:
        if scheduler is not None and (count, threads) != (None, None):
            raise InputError("a scheduler brings its own workers and threads; give either it or those")
        for name, value, least in (("workers", count, 0), ("threads", threads, 1)):
            if value is not None and not (isinstance(value, int) and least <= value <= MAX_WORKERS):
                raise InputError(f"{name} is {value!r}; give a whole number from {least} to {MAX_WORKERS}")
        self._count, self._scheduler, self._threads, self._at_most = count, scheduler, threads, max(at_most, 1)
        self._stack = ExitStack()
        self.client: Client | None = None
        self.size = 1  # how many tasks could run at once, when `map` last looked

    def __enter__(self) -> Self:
        if self._scheduler is not None:
            self.client = self._stack.enter_context(_connect(self._scheduler))
        elif self._count != 0:
            count = min(self._count or _usual_count(), self._at_most)
            self.client = self._stack.enter_context(_local_cluster(count, self._threads or _share_of_cores(count)))
        return self

    def __exit__(self, *_: object) -> None:
        self._stack.close()

    @property
    def slots(self) -> int:
        """How many tasks can run at once, now."""
        return 1 if self.client is None else sum(self.client.nthreads().values())

    def map[T, R](
        self, function: Callable[[T], R], tasks: Iterable[T], stop: threading.Event | None = None
    ) -> Iterator[Outcome[T, R]]:
        """Yield each task's outcome as it completes. A task is drawn from `tasks` only when a worker is free for it.

        The function, a task and its value are pickled, and must not rely on a shared folder.
        Setting `stop` abandons the tasks that are left.
        """
        stop = stop or threading.Event()
        if self.client is None:
            for task in tasks:
                if stop.is_set():
                    return
                yield Outcome(task, *_attempt(function, task))
            return
        # Dask blames a death on every task that the worker held, so each gets a second chance with no neighbour.
        suspects = []
        for outcome in self._stream(function, iter(tasks), stop, alone=False):
            if isinstance(outcome.error, WorkerDied):
                suspects.append(outcome.task)
            else:
                yield outcome
        yield from self._stream(function, iter(suspects), stop, alone=True)

    def _stream[T, R](
        self, function: Callable[[T], R], tasks: Iterator[T], stop: threading.Event, *, alone: bool
    ) -> Iterator[Outcome[T, R]]:
        flying: dict[Future, T] = {}
        landed: queue.SimpleQueue[Future] = queue.SimpleQueue()
        outcome = None
        while not stop.is_set():
            # Refill first, so that the workers are busy while the caller deals with an outcome.
            for task in islice(tasks, max((1 if alone else self._room()) - len(flying), 0)):
                flying[future := self._submit(function, task)] = task
                future.add_done_callback(landed.put)
            if outcome is not None:
                yield outcome
            if not flying:
                return
            try:
                future = landed.get(timeout=LOOK_SECONDS)
            except queue.Empty:
                outcome = None
            else:
                outcome = self._collect(future, flying.pop(future))
        if outcome is not None:
            yield outcome

    def _room(self) -> int:
        """At least 1, since a cluster that grows on demand starts no worker until it has a task."""
        try:
            slots = self.slots
        except (OSError, RuntimeError, AttributeError) as error:  # a closed client has no `scheduler`
            raise self._lost() from error
        if self._scheduler is not None and self.size and not slots:
            log.warning("The scheduler at %s has no workers; waiting for one", self._scheduler)
        self.size = slots
        return max(slots, 1)

    def _submit(self, function: Callable[[Any], Any], task: Any) -> "Future":
        import cloudpickle

        assert self.client is not None
        parcel = cloudpickle.dumps((function, task))  # as bytes, so that the scheduler need not import torch
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", "Sending large graph")
            return self.client.submit(_work, parcel, self._scheduler is None, key=f"langevin-{uuid.uuid4().hex}")

    def _collect[T](self, future: "Future", task: T) -> Outcome[T, Any]:
        from distributed import KilledWorker

        try:
            return Outcome(task, *future.result())
        except KilledWorker:
            return Outcome(task, error=WorkerDied("its worker died; it may have run out of memory"))
        except Exception as error:
            if future.cancelled():
                raise self._lost() from error
            return Outcome(task, error=_portable(error))
        finally:
            future.release()

    def _lost(self) -> InputError:
        return InputError(f"the scheduler {self._scheduler or 'on this machine'} stopped answering; run this again")


def _attempt(function: Callable[[Any], Any], task: Any) -> tuple[Any, Exception | None]:
    try:
        return function(task), None
    except (Exception, SystemExit) as error:
        return None, _portable(error)
    finally:
        _release_gpu()


def _release_gpu() -> None:
    """Torch keeps the memory that a task has freed, which another worker on the same GPU may need."""
    if (torch := sys.modules.get("torch")) and torch.cuda.is_initialized():
        gc.collect()
        torch.cuda.empty_cache()


def _portable(error: BaseException) -> Exception:
    """An error that holds no tensor, and that any process can unpickle."""
    if isinstance(error, InputError):
        return InputError(str(error))
    return RuntimeError(f"{type(error).__name__}: {error}")


def _work(parcel: bytes, local: bool) -> tuple[Any, Exception | None]:
    import cloudpickle
    import torch
    from distributed import get_worker

    function, task = cloudpickle.loads(parcel)
    if local and (gpus := torch.cuda.device_count()) > 1:
        torch.cuda.set_device(int(get_worker().name) % gpus)  # which `device="auto"` then picks
    return _attempt(function, task)


def _usual_count() -> int:
    import torch
    from dask.system import CPU_COUNT
    from distributed.system import MEMORY_LIMIT

    return torch.cuda.device_count() or max(min(CPU_COUNT, MEMORY_LIMIT // WORKER_BYTES), 1)


def _share_of_cores(count: int) -> int:
    from dask.system import CPU_COUNT

    cap = os.environ.get("OMP_NUM_THREADS", "")
    return max(min(CPU_COUNT // count, int(cap) if cap.isdecimal() else CPU_COUNT), 1)


def _connect(address: str) -> "Client":
    from distributed import Client

    try:
        client = Client(address, timeout=CONNECT_SECONDS, set_as_default=False) if address.strip() else None
    except (OSError, ValueError, TypeError, RuntimeError):
        client = None
    if client is None:
        raise InputError(f"no Dask scheduler answers at {address!r}; give the address that `dask scheduler` printed")
    return client


@contextmanager
def _local_cluster(count: int, threads: int) -> Iterator["Client"]:
    """Whoever reaches a Dask port can run code, and a shared server's other users reach loopback. Hence TLS."""
    import dask
    from distributed import Client, LocalCluster

    with _main_not_rerun(), _unlogged(), tempfile.TemporaryDirectory(prefix="langevin-workers-") as scratch:
        with dask.config.set(LOCAL_CONFIG):
            cluster = LocalCluster(
                n_workers=count,
                threads_per_worker=1,  # tasks at a time
                host="127.0.0.1",
                security=True,
                dashboard_address=None,
                scheduler_kwargs={"dashboard_address": "127.0.0.1:0"},
                memory_limit=0,  # Dask would pause a worker for good on memory that it cannot spill
                local_directory=scratch,
                silence_logs=logging.CRITICAL + 1,
                env=dict.fromkeys(("OMP_NUM_THREADS", "MKL_NUM_THREADS", "OPENBLAS_NUM_THREADS"), str(threads)),
                config=copy.deepcopy(dask.config.config),  # for workers that restart
            )
        with cluster, Client(cluster, set_as_default=False) as client:
            yield client


@contextmanager
def _unlogged() -> Iterator[None]:
    """`silence_logs` quiets only Dask's own handler, and not that of a server or a notebook."""
    logger = logging.getLogger("distributed")
    before, logger.propagate = logger.propagate, False
    try:
        yield
    finally:
        logger.propagate = before


@contextmanager
def _main_not_rerun() -> Iterator[None]:
    """A spawned process runs the user's script again, unless the script's module is itself named `__main__`."""
    main = sys.modules["__main__"]
    before, main.__spec__ = getattr(main, "__spec__", None), ModuleSpec("__main__", None)
    try:
        yield
    finally:
        main.__spec__ = before
