"""Learning a regulariser, or a baseline's network, from a folder of measurements, on the one loop."""

import os
import time
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor

from langevin_lab import recipe
from langevin_lab.errors import InputError
from langevin_lab.hardware import pick_device
from langevin_lab.io import tensors
from langevin_lab.io.arrays import list_files
from langevin_lab.io.files import PathLike, clear_scratch, reading, write
from langevin_lab.io.images import SUFFIXES
from langevin_lab.io.packing import pack, unpack
from langevin_lab.io.tensors import AnyPrior, NetworkPrior, Prior
from langevin_lab.loop import Loop
from langevin_lab.measurements import Measurements, settings_image
from langevin_lab.methods.build import check_operator
from langevin_lab.methods.learner import Learner, detail_noise
from langevin_lab.methods.restorer_training import RestorerTrainer
from langevin_lab.methods.sapg import TunedSAPG
from langevin_lab.methods.survey import survey
from langevin_lab.methods.trainer import Trainer
from langevin_lab.noise import Gaussian
from langevin_lab.operators import Operator, Tomography
from langevin_lab.problem import Data, Problem, channels_first
from langevin_lab.registry import MODELS
from langevin_lab.settings import Settings

RIDGE_POOL = 64, 300_000  # the most frames, and pixels; each frame has a chain, and more would only slow its turn
NETWORK_POOL = 256, 4_000_000
TILE = 128  # frames past twice this side are cut into tiles, where the operator allows
SURVEYED = 4  # frames that set the scale and, if it is not given, the noise


@dataclass(frozen=True)
class Progress:
    """One step of training. `balance` nears 1 as the prior's images and the posterior's come to look alike to it."""

    iteration: int
    iterations: int
    training: "Training"

    @property
    def balance(self) -> float:
        return float(self.training.history["balance"][max(self.iteration - 32, 0) : self.iteration].mean())

    @property
    def fit(self) -> float:
        """The posterior chains' misfit over the noise variance. It belongs near 1."""
        return float(self.training.history["fit"][max(self.iteration - 32, 0) : self.iteration].mean())

    def __str__(self) -> str:
        return f"fit {self.fit:.2f}" + (f", balance {self.balance:.2f}" if self.balance else "")


class Training(Loop[Learner, Progress]):
    """A trainer at work. Iterate over it, and call `prior()` at any time. It never reads a problem's truth."""

    def __init__(
        self, problems: Sequence[Problem] | Measurements, settings: Settings, truths: Any = None, model: str = "ridge"
    ) -> None:
        """`truths`, one image for each problem, makes it the supervised baseline."""
        started, device = time.perf_counter(), pick_device(settings.device)
        if model not in MODELS:
            raise InputError(f"the method to train is {model!r}; give one of {', '.join(MODELS)}")
        self.settings, self.model = settings, model
        self._problems, self._truths = _pool(problems, truths, *(RIDGE_POOL if model == "ridge" else NETWORK_POOL))
        with torch.no_grad():
            self.data, frames = _common_scale([problem.data(device) for problem in self._problems])
            check_operator(model, MODELS[model], self.data.operator)
            clean = [channels_first(truth, 2).to(device) / self.data.unit for truth in self._truths]
            trainer = MODELS[model].load()(
                self.data, frames, settings.iterations, settings.seed, torch.stack(clean) if clean else None
            )
        super().__init__(trainer, device, ("fit", "balance"), started)

    def record(self) -> dict[str, Tensor]:
        self.method.time_used = self.seconds / (0.95 * 60 * self.settings.minutes)  # leaves time to start and to save
        return {"fit": self.method.loss / max(self.data.sigma**2, 1e-12), "balance": self.method.balance}

    def update(self) -> Progress:
        return Progress(self.iteration, self.iterations, self)

    def prior(self) -> AnyPrior:
        facts = {
            "model": self.model,
            "supervised": bool(self._truths),
            "status": self.status,
            "iterations": self.iteration,
            "seconds": self.seconds,
            "frames": len(self._problems),
            "noise_sigma": self.data.sigma * self.data.unit,
            "settings": self.settings.changed(),
        }
        if isinstance(self.method, RestorerTrainer):
            return NetworkPrior(self.method.restorer.to(torch.device("cpu")), facts)
        assert isinstance(self.method, Trainer)
        ridge, for_map = (
            each.weighted(1).to(torch.device("cpu"), each.channels)
            for each in (self.method.prior, self.method.for_map())
        )
        if isinstance(self.method, TunedSAPG):
            facts["detail_noise"] = detail_noise(self.data)
        return Prior(ridge, for_map, facts)

    def finish(self) -> AnyPrior:
        self.exhaust()
        if self.status == "diverged":
            raise InputError(f"training diverged: {self.advice}")
        return self.prior()

    def save_checkpoint(self, path: PathLike) -> None:
        """Writes all that `resume` needs, the frames in use too, so the folder may move."""
        operator = self._problems[0].operator
        if (described := recipe.of_operator(operator)) is None:
            raise InputError("a checkpoint cannot hold your own operator; train without one")
        held = recipe.prefixed("state.", self.state()) | recipe.prefixed("operator.", operator.arrays())
        if self._truths:
            held["truths"] = torch.stack(self._truths)
        frames = []
        for index, problem in enumerate(self._problems):
            plain, arrays = recipe.fields(problem, "operator")
            frames.append(plain)
            held |= recipe.prefixed(f"frame.{index}.", arrays)
        packed, layout = pack(held)
        facts = {"settings": self.settings.changed(), "operator": described, "frames": frames, "model": self.model}
        facts |= {"layout": layout, **recipe.of_machine(self.device)}
        write(path, tensors.to_bytes("checkpoint", packed, facts), overwrite=True)

    @classmethod
    def resume(cls, path: PathLike) -> "Training":
        packed, facts = tensors.load(path, "checkpoint")
        clear_scratch(Path(path).parent, [Path(path).name])
        with reading(path, "a Langevin Lab checkpoint"):
            held, settings = unpack(packed, facts["layout"]), recipe.on_machine(facts, Settings.of(**facts["settings"]))
            operator = recipe.operator_from(facts["operator"], recipe.under("operator.", held))
            problems = [
                Problem(operator, **plain, **recipe.under(f"frame.{index}.", held))
                for index, plain in enumerate(facts["frames"])
            ]
            training = cls(problems, settings, held.get("truths"), facts["model"])
            training.restore(recipe.under("state.", held), training.device)
        return training


class TruthFolder:
    """The clean image of each measurement, found by its name."""

    def __init__(self, folder: PathLike, measurements: Measurements) -> None:
        if not os.path.isdir(folder):
            raise InputError(f"{folder} is not a folder; give the folder of clean images")
        self.files, self.measurements = {file.stem: file for file in list_files(folder, SUFFIXES)}, measurements

    def __getitem__(self, index: int) -> np.ndarray:
        if (name := self.measurements.name(index)) not in self.files:
            raise InputError(f"there is no clean image named {name}; give one for each measurement")
        colour = self.measurements[index].measurement.ndim > self.measurements.operator.blank.ndim
        return settings_image(self.measurements.settings, self.files[name], colour=colour)


def _pool(
    problems: Sequence[Problem] | Measurements, truths: Any, frames: int, pixels: int
) -> tuple[list[Problem], list[Tensor]]:
    """An even spread of the frames, or of tiles of them, that fits the budget. The others are never read."""
    if not len(problems):
        raise InputError("there are no measurements; give at least one")
    first = problems[0]
    whole = first.operator
    tile = whole.tile((min(TILE, whole.shape[0]), min(TILE, whole.shape[1]))) if max(whole.shape) > 2 * TILE else None
    operator = tile or whole
    room = max(pixels // (operator.shape[0] * operator.shape[1]), 1)
    picks = (
        np.linspace(0, len(problems) - 1, min(room, frames) if tile else min(room, frames, len(problems)))
        .round()
        .astype(int)
    )
    pool, clean = [], []
    for turn, index in enumerate(picks.tolist()):
        problem = problems[index]
        if problem.measurement.shape != first.measurement.shape or not _alike(problem.operator, whole):
            raise InputError("the measurements differ in size, colour or operator; train on those of one kind")
        truth = None if truths is None else replace(problem, truth=truths[index]).truth
        y = problem.measurement
        if tile:  # corners from a low-discrepancy sequence spread evenly over the frame
            corner = [
                int((turn + 0.5) * step % 1 * (n - m + 1))
                for step, n, m in zip((0.7549, 0.5698), whole.shape, tile.shape, strict=True)
            ]
            window = tuple(slice(start, start + side) for start, side in zip(corner, tile.shape, strict=True))
            y, truth = y[window], None if truth is None else truth[window]
        pool.append(Problem(operator, y, **problem.noise_settings(), peak=problem.peak))
        clean += [] if truth is None else [truth]
    return pool, clean


def _alike(operator: Operator, other: Operator) -> bool:
    """A scan's slices may differ in their dead pixels, since its reader fills those in."""
    if isinstance(operator, Tomography) and isinstance(other, Tomography):
        return operator.observing(None).same_as(other.observing(None))
    return operator.same_as(other)


def _common_scale(frames: list[Data]) -> tuple[Data, Tensor]:
    """One description of the frames, with one noise level and one scale, and the frames in that scale."""
    brightest = sorted(frames, key=lambda frame: -frame.rms)[:SURVEYED]
    if brightest[0].rms == 0:
        raise InputError("every measurement is zero; there is nothing to learn from")
    surveyed = [survey(frame) for frame in brightest]
    widest = max(surveyed, key=lambda frame: frame.unit)
    data = replace(widest, nonnegative=all(frame.nonnegative for frame in surveyed))
    if isinstance(data.noise, Gaussian):
        sigmas = [frame.sigma * frame.unit for frame in (surveyed if frames[0].noise is None else frames)]
        data = replace(data, noise=Gaussian(float(np.sqrt(np.mean(np.square(sigmas)))) / data.unit))
    return data, torch.stack([frame.y for frame in frames]) / data.unit
