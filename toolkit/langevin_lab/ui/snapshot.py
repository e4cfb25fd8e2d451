"""A run at one moment, under the names of the result file, so that live runs and saved ones are shown alike."""

import math
import tempfile
import time
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import xarray

from langevin_lab import describe
from langevin_lab.diagnostics.intervals import Region
from langevin_lab.io.result import Result
from langevin_lab.methods.sampling import Sampling
from langevin_lab.run import Run

TRACES = ("iteration", "elapsed", "loss", "psnr", "sample_psnr")
FINAL_FACTS = ("convergence", "rhat", "ess", "coverage")  # a replayed frame must not claim them
DRAWS = 128  # samples kept for the pixel plot
SHELVED_FROM = 2**16  # bytes
DIAGNOSTICS_SHARE = 0.015  # of a run's time


@dataclass(frozen=True, eq=False)
class Snapshot:
    arrays: dict[str, np.ndarray]
    facts: dict[str, Any]
    result: Result | None = None  # once the run has ended
    bars: Result | None = None  # the run's error model, once it has one

    @classmethod
    def of(cls, result: Result) -> "Snapshot":
        arrays = {str(name): variable.values for name, variable in result.dataset.variables.items()}
        facts = dict(result.dataset.attrs) | {"estimator": result.dataset.estimate.attrs.get("estimator", "")}
        if "posterior_std" in result:
            facts["spread"] = result.dataset.posterior_std.attrs.get("long_name")
        if "samples" in result:
            arrays["draws"] = arrays["samples"][0]
        return cls(arrays, facts, result, result if "error_scale" in result else None)

    @property
    def iteration(self) -> int:
        return len(self.arrays["iteration"])

    @property
    def draws_samples(self) -> bool:
        return "burn_in" in self.facts

    @property
    def nbytes(self) -> int:
        return sum(array.nbytes for array in self.arrays.values())

    def last(self, trace: str) -> float:
        return float(self.arrays[trace][-1]) if len(self.arrays.get(trace, ())) else math.nan

    def region(self, mask: np.ndarray) -> Region | None:
        return None if self.bars is None else self.bars.region(mask, self.facts["level"])

    def rewound(self, frame: int) -> "Snapshot":
        """The run as it stood at one of its frames, as far as its result tells."""
        iteration = int(self.arrays["frame"][frame])
        arrays = {name: self.arrays[name][:iteration] for name in TRACES if name in self.arrays}
        facts = {name: value for name, value in self.facts.items() if name not in FINAL_FACTS} | {"replay": 1}
        return Snapshot(arrays | {"estimate": self.arrays["frames"][frame]}, facts, self.result)


class Observer:
    """Takes one run's snapshots, in its worker. The costly parts are renewed less often."""

    def __init__(self) -> None:
        self._costly = Snapshot({}, {})
        self._due = 0.0

    def __call__(self, run: Run) -> Snapshot:
        if run.status != "running":
            result = run.result()
            for name in {"samples", "frames"} & set(result.dataset.variables):
                result.dataset[name].data = _shelved(result.dataset[name].data)
            final = Snapshot.of(result)
            return replace(final, arrays=final.arrays | {name: _shelved(each) for name, each in _draws(run).items()})
        if time.monotonic() >= self._due:
            started = time.thread_time()
            arrays = _values(describe.diagnostics(run)) | _draws(run)
            self._costly = Snapshot(arrays, describe.attributes(run), bars=_bars(run))
            self._due = time.monotonic() + min(max((time.thread_time() - started) / DIAGNOSTICS_SHARE, 0.5), 10)
        arrays = _values(describe.images(run) | describe.traces(run))
        return Snapshot(self._costly.arrays | arrays, self._costly.facts | _facts(run), bars=self._costly.bars)


def _facts(run: Run) -> dict[str, Any]:
    method = run.method
    facts = {"stage": method.stage, "iterations": run.iterations, "estimator": method.estimator}
    return facts | ({"spread": method.spread["long_name"]} if isinstance(method, Sampling) else {})


def _bars(run: Run) -> Result | None:
    """The part of a result that `Result.region` reads."""
    if not (model := describe.error_model(run)):
        return None
    return Result(xarray.Dataset(model | {"estimate": describe.images(run)["estimate"]}))


def _draws(run: Run) -> dict[str, np.ndarray]:
    if not isinstance(method := run.method, Sampling) or not (count := method.samples.shape[1]):
        return {}
    stride = math.ceil(count / DRAWS)
    return {"draws": run.to_user(method.samples[0, ::stride]), "draw": method.sample_iterations[::stride].numpy()}


def _shelved(array: np.ndarray) -> np.ndarray:
    """The array in a nameless file, since stacks of images are most of an ended run, and are seldom looked at."""
    if array.nbytes < SHELVED_FROM:
        return array
    with suppress(OSError), tempfile.TemporaryFile() as file:  # on a full disk, it stays in memory
        array.tofile(file)
        file.flush()
        return np.asarray(np.memmap(file, array.dtype, "c", shape=array.shape))
    return array


def _values(variables: describe.Variables) -> dict[str, np.ndarray]:
    return {name: np.asarray(values) for name, (_, values) in variables.items()}
