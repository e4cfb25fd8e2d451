"""A result file is its run's checkpoint: it is rewritten as the run goes, and `reopen` carries on from it."""

import json
import logging
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import nn

from langevin_lab import recipe
from langevin_lab.describe import describe
from langevin_lab.errors import InputError
from langevin_lab.hardware import pick_device
from langevin_lab.io import netcdf
from langevin_lab.io.files import PathLike, check_output, clear_scratch, reading
from langevin_lab.io.packing import pack, unpack
from langevin_lab.io.result import MAX_RESULT_BYTES, load
from langevin_lab.methods.tiles import Tiles
from langevin_lab.operators import Operator
from langevin_lab.problem import Problem
from langevin_lab.run import Run
from langevin_lab.samplers import Sampler
from langevin_lab.settings import Settings

log = logging.getLogger(__name__)
KIND = "a Langevin Lab result"


class ResultFile:
    """Writes a run to `path` when called. A finished run keeps its state, to be lengthened, unless `lean`."""

    def __init__(self, run: Run, path: PathLike, *, overwrite: bool, lean: bool = False) -> None:
        self.run, self.path, self.overwrite, self.lean = run, Path(path).absolute(), overwrite, lean

    def __call__(self) -> None:
        run = self.run
        result = describe(run, brief=True) if run.status == "running" else run.result()
        unfinished = run.status in ("running", "stopped")
        wanted = unfinished or (run.status == "finished" and run.can_lengthen and not self.lean)
        try:
            netcdf.save(self.path, result.contents, self._hidden() if wanted else None, overwrite=self.overwrite)
        except InputError:
            if unfinished or not wanted:
                raise
            result.save(self.path, overwrite=self.overwrite)  # a disk that is nearly full may still take the answer
        self.overwrite = True

    def _hidden(self) -> netcdf.Hidden:
        # Tiles are surveyed in a few windows, which is quicker than storing their data again.
        data, arrays = (None, {}) if isinstance(self.run.method, Tiles) else recipe.of_data(self.run.data)
        tensors, layout = pack(recipe.prefixed("state.", self.run.state()) | recipe.prefixed("data.", arrays))
        return {name: value.numpy() for name, value in tensors.items()}, {"layout": layout, "data": data}


def keep(run: Run, path: PathLike, *, overwrite: bool) -> Run:
    """Have `run` write itself to `path`: after its first step, every few seconds, and at its end."""
    path = check_output(path, overwrite=overwrite)
    clear_scratch(path.parent, [path.name])
    run.checkpoint = ResultFile(run, path, overwrite=overwrite)
    return run


@dataclass(frozen=True)
class Own:
    """The user's own code. A file only says which of these its run had."""

    method: Sampler | None = None
    network: nn.Module | None = None
    operator: Operator | None = None


class Stored:
    """The run that a result file describes."""

    def __init__(self, path: PathLike) -> None:
        self.path, self.result = Path(path), load(path)
        with reading(path, KIND, MAX_RESULT_BYTES):
            self.recipe = json.loads(self.result.recipe)
            self.status, self.reached = str(self.result.status), len(self.result.loss)
            given = {name: value for name, value in self.result.settings.items() if name in Settings.names()}
            if given["operator"] == "custom":
                del given["operator"]
            self.settings = Settings.of(**given | self.recipe["planned"])
        if self.status == "diverged":
            raise InputError(f"{self.path.name} diverged, so it cannot go on: {self.result.advice}")

    def reopen(self, own: Own, iterations: int | None = None) -> Run:
        """The run as it was when the file was written, and with `iterations` in all if that is given."""
        self._check(own)
        with reading(self.path, KIND, MAX_RESULT_BYTES):
            settings = recipe.on_machine(self.recipe, self.settings)
            arrays, facts = netcdf.read_hidden(self.path) or ({}, {"layout": {}, "data": None})
            held = unpack({name: torch.from_numpy(array) for name, array in arrays.items()}, facts["layout"])
            surveyed = facts["data"] and recipe.data_from(
                facts["data"], recipe.under("data.", held), pick_device(settings.device)
            )
            run = Run(self._problem(own), settings, own.method, own.network, self._prior(), surveyed)
            length = int(self.result.iterations)
            if iterations is not None:
                run.check_length(iterations, length)
            if held:
                run.lengthen(length)
                run.restore(recipe.under("state.", held), run.device)
        if not held:
            self._repeat(run, length)
        run.lengthen(iterations or length)
        return run

    def _repeat(self, run: Run, length: int) -> None:
        log.warning("%s holds no checkpoint, so its %s iterations are repeated first", self.path.name, self.reached)
        while run.iteration < self.reached and run.status == "running":
            run.step()
            if run.method.done:
                run.lengthen(length)

    def _check(self, own: Own) -> None:
        advice = {
            "method": f"sampler, {self.settings.method}; if you trust it, name it with --method, or method= in Python",
            "network": "network; give it again, as resume(path, network=...) in Python",
            "operator": "operator; give it again, as resume(path, operator=...) in Python",
        }
        for part, text in advice.items():
            if part in self.recipe["own"] and getattr(own, part) is None:
                raise InputError(f"{self.path.name} was run with your own {text}")
            if part not in self.recipe["own"] and getattr(own, part) is not None:
                raise InputError(f"{self.path.name} was run with no {part} of your own; leave it out")

    def _problem(self, own: Own) -> Problem:
        described = self.recipe["operator"]
        operator = own.operator or recipe.operator_from(described, self._tensors(described["arrays"]))
        return Problem(operator, **self.recipe["problem"], **self._tensors(self.recipe["problem_arrays"]))

    def _prior(self) -> Any:
        if (kind := self.recipe["prior"]) is None:
            return None
        names = [name for name in self.result.contents.variables if name.startswith("prior_")]
        return recipe.prior_from(kind, recipe.under("prior_", self._tensors(names)))

    def _tensors(self, names: list[str]) -> dict[str, Any]:
        found = {}
        for name in names:
            variable = self.result.contents.variables[name]
            values = torch.from_numpy(np.require(variable.values, requirements=["C", "W"]))
            found[name] = torch.view_as_complex(values) if "real_imaginary" in variable.dims else values
        return found
