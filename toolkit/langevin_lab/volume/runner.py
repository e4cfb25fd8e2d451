"""A pass over the slices that a folder lacks."""

import hashlib
import json
import os
import threading
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

from langevin_lab.errors import InputError
from langevin_lab.io.files import PathLike, check_output, clear_scratch, reading
from langevin_lab.measurements import Measurements
from langevin_lab.settings import FILE_SETTINGS, Settings
from langevin_lab.volume.folder import INDEX, VOLUME, Index, assemble, result_path
from langevin_lab.volume.slices import Task, own_sampler, perform, standing
from langevin_lab.workers import Workers

FEW = 8  # slices; fewer do not repay the start of a cluster, and nor does FBP
ENDED = ("finished", "diverged", "failed")


@dataclass(frozen=True)
class Volume:
    """What a pass left. `path` is the stack of estimates, in which a slice with a fault is NaN."""

    path: Path | None
    statuses: dict[str, str]  # by slice, in order
    faults: dict[str, str]
    kept: int  # slices that an earlier pass had ended


class Pass:
    """Checks a folder against its source. `steps` does what is left, and `close` assembles the volume."""

    def __init__(
        self, source: Measurements, path: PathLike, given: dict[str, Any], out: PathLike, *, overwrite: bool
    ) -> None:
        self.source, self.out = source, Path(out)
        names = [source.name(index) for index in range(len(source))]
        self.index = Index(os.path.abspath(path), _portable(given), _job(source.settings), names, overwrite)
        self._check_folder(overwrite=overwrite)
        self.statuses = dict.fromkeys(names, "waiting")
        if not overwrite:
            self._take_stock()
        self.kept = sum(status in ENDED for status in self.statuses.values())
        self.index.assembled &= self.kept == len(names) and (self.out / VOLUME).exists()

    def steps(self, workers: int | None, stop: threading.Event | None = None) -> Iterator[str]:
        """Yields each slice's name as it ends."""
        left = [index for index, status in enumerate(self.statuses.values()) if status not in ENDED]
        if workers is None and (len(left) < FEW or self.source.settings.method == "fbp"):
            workers = 0
        pool = Workers(workers, at_most=len(left))
        if not left:
            return
        self.index.write(self.out)
        with pool:
            work = partial(perform, source=self.source, stop=stop) if workers == 0 else perform
            for outcome in pool.map(work, map(self._task, left), stop):
                name = self.index.slices[outcome.task.index]
                self._note(name, *outcome.value or ("failed", " ".join(str(outcome.error).split())))
                yield name

    def close(self) -> Volume:
        statuses, index = self.statuses.values(), self.index
        if set(statuses) == {"failed"}:  # the fault is likely in the settings, and the next try should find no trace
            if not any(result_path(self.out, name).exists() for name in index.slices):
                (self.out / INDEX).unlink()
            raise InputError(next(iter(index.faults.values())))
        whole = all(status in ENDED for status in statuses) and "finished" in statuses
        if whole and not index.assembled:
            assemble(self.out, index, self.out / VOLUME, overwrite=True)
            index.assembled, index.replacing = True, index.replacing and "failed" in statuses
            index.write(self.out)
        return Volume(self.out / VOLUME if whole else None, self.statuses, index.faults, self.kept)

    def _check_folder(self, *, overwrite: bool) -> None:
        out, names = self.out, self.index.slices
        if out.exists() and not out.is_dir():
            raise InputError(f"{out} is a file, but {len(names):,} slices give a folder of results; name a folder")
        if out.exists() and any(
            file.resolve().parent == out.resolve() and file.name == VOLUME for file in self.source.files
        ):
            raise InputError(f"the volume would replace the measurement, {VOLUME}; give another folder")
        if out.exists() and out.samefile(self.index.source):
            raise InputError("the volume would be read as a measurement next time; give another folder for the results")
        if twice := [name for name, count in Counter(name.lower() for name in names).items() if count > 1]:
            raise InputError(
                f"two measurements are named {twice[0]}, so one result would replace the other; rename one"
            )
        for name in (INDEX, VOLUME):
            check_output(out / name, overwrite=overwrite or (out / INDEX).exists())
        clear_scratch(out, {INDEX, VOLUME, *(result_path(out, name).name for name in names)})

    def _take_stock(self) -> None:
        if (self.out / INDEX).exists():
            earlier = Index.read(self.out)
            if earlier.job != self.index.job and (self.out / VOLUME).exists():
                raise InputError(f"{self.out} holds results with other settings; give another folder, or --overwrite")
            self.index.replacing = earlier.replacing and earlier.job == self.index.job
            self.index.assembled = earlier.assembled and earlier.slices == self.index.slices
            if not set(earlier.slices) <= set(self.index.slices) and (self.out / VOLUME).exists():
                raise InputError(f"{self.out / VOLUME} holds other slices; give another folder, or --overwrite")
        for index, name in enumerate(self.index.slices):
            status, advice = standing(path := result_path(self.out, name), self.index.job, self.source, index)
            if status == "foreign" and not self.index.replacing:
                raise InputError(f"{path} exists, from other data or settings; delete it, or allow --overwrite")
            self._note(name, status, advice)

    def _note(self, name: str, status: str, advice: str) -> None:
        self.statuses[name] = status
        if advice:
            self.index.faults[name] = advice

    def _task(self, index: int) -> Task:
        name, given = self.index.slices[index], json.dumps(self.index.given)
        resumed = self.statuses[name] in ("running", "stopped")
        return Task(self.index.source, given, self.index.job, index, result_path(self.out, name).absolute(), resumed)


def reconstruct_volume(
    source: PathLike, out: PathLike, *, workers: int | None = None, overwrite: bool = False, **settings: Any
) -> Volume:
    """Reconstruct each slice of a stack or folder into the folder `out`. Slices that it already holds are kept.

    `workers` counts local processes; 0 works in this one.
    """
    work = Pass(Measurements(source, settings), source, settings, out, overwrite=overwrite)
    for _ in work.steps(workers):
        pass
    return work.close()


def reopened(out: PathLike, method: str | None) -> Pass:
    """The next pass over a folder, with the settings that it records. Only `method` can name code to run."""
    index = Index.read(Path(out))
    if (own := own_sampler(index.given)) and not method:
        raise InputError(f"{out} was run with your own sampler, {own}; if you trust it, name it with --method")
    given = index.given | ({"method": method} if method else {})
    if not os.path.exists(index.source):
        raise InputError(f"{index.source} is no longer there; run reconstruct on its new path, with the same options")
    return Pass(Measurements(index.source, given), index.source, given, out, overwrite=False)


def _portable(given: dict[str, Any]) -> dict[str, Any]:
    """As JSON values, and with paths that hold from any folder."""
    values = {name: value for name, value in Settings.of(**given).values().items() if name in given}
    paths = {name for name in FILE_SETTINGS if values.get(name) and os.path.exists(values[name])}
    return values | {name: os.path.abspath(values[name]) for name in paths}


def _job(settings: Settings) -> str:
    """Files that shape a slice's problem are compared as part of it, so they may move."""
    values = {
        name: value for name, value in settings.changed().items() if name not in (*FILE_SETTINGS, "slice", "device")
    }
    digest = hashlib.sha256()
    if own_sampler(values):
        file, values["method"] = values["method"].rsplit(":", 1)
        digest.update(_content(file, "a Python file"))
    if settings.prior is not None:
        digest.update(_content(settings.prior, "a Langevin Lab prior"))
    digest.update(json.dumps(values, sort_keys=True).encode())
    return digest.hexdigest()[:16]


def _content(path: PathLike, kind: str) -> bytes:
    with reading(path, kind) as file:
        return file.read_bytes()
