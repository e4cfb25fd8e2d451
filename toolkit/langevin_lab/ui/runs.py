"""The explorer's jobs: a run, the race, and a saved result."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from langevin_lab.api import iterate
from langevin_lab.errors import InputError
from langevin_lab.io.result import Result
from langevin_lab.io.tensors import Prior
from langevin_lab.jobs import Job
from langevin_lab.registry import METHODS, SAMPLERS
from langevin_lab.run import Run
from langevin_lab.settings import Settings
from langevin_lab.ui.allowed import DEFAULTS
from langevin_lab.ui.scene import Scene, prepare, scene_of
from langevin_lab.ui.snapshot import TRACES, Observer, Snapshot
from langevin_lab.ui.uploads import Upload, read_result

RACERS = ("adam-ld", "p-ld", "sgm-ld", "sgld")
NUMERIC_FACTS = (
    "iterations",
    "burn_in",
    "noise_sigma",
    "weight_decay",
    "level",
    "final_ssim",
    "seconds",
    "coverage",
    "rhat",
    "ess",
)
IMAGES = ("truth", "sample", "posterior_std", "lower", "upper", "error_centre", "error_scale")
CURVES = {"calibration": "nominal_level", "error_at_width": "half_width", "std_about_truth": "block"}  # y: x

type RunJob = Job[Snapshot]


@dataclass(frozen=True, eq=False)
class About:
    """What is known of a run before it starts."""

    label: str
    settings: dict[str, Any]  # those that differ from the defaults
    scene: Scene
    race: object = None  # shared by the runs of one race


def single(image: str, settings: Settings, race: object = None, prior: Prior | None = None) -> RunJob:
    problem, scene = prepare(image, settings)
    observer = Observer()

    def observe(run: Run) -> Snapshot:
        if run.iteration > 1 or run.status != "running":  # later than the first update, which must not wait
            scene.plan_tv(problem, settings)
        return observer(run)

    about = About(_label(settings.method), settings.changed(), scene, race)
    return Job(lambda: iterate(problem, prior=prior, **settings.changed()), observe, about)


def race(image: str, settings: Settings) -> list[RunJob]:
    """The paper's comparison: one start, one measurement, and each sampler with its own defaults."""
    own = {name: DEFAULTS[name] for entry in SAMPLERS.values() for name in entry.settings}
    common, token = settings.replace(preset="small", level=0, chains=1, **own), object()
    return [single(image, common.replace(method=method), token) for method in RACERS]


def opened(upload: Upload) -> RunJob:
    result = read_result(upload)
    try:
        snapshot = Snapshot.of(result)
        _check_shapes(snapshot)
        snapshot.facts.update({name: float(snapshot.facts[name]) for name in NUMERIC_FACTS if name in snapshot.facts})
        snapshot.region(np.ones(snapshot.arrays["estimate"].shape[:2], bool))  # a bad error model fails now, not later
        about = About(_label(str(result.settings["method"])), _changed(result), scene_of(result))
        return Job.saved(snapshot, str(result.status), about)
    except (AttributeError, KeyError, IndexError, RuntimeError, TypeError, ValueError) as error:
        raise InputError(f"{upload.name} is not laid out as a result; give a file that a run wrote") from error


def _check_shapes(snapshot: Snapshot) -> None:
    arrays, shape = snapshot.arrays, snapshot.arrays["estimate"].shape
    images = [arrays[name].shape for name in IMAGES if name in arrays]
    images += [arrays[name].shape[1:] for name in ("frames", "draws", "std_about_truth") if name in arrays]
    traces = {arrays[name].shape for name in TRACES if name in arrays or "psnr" not in name}
    if len(shape) < 2 or shape[2:] not in ((), (3,)) or set(images) - {shape} or traces != {(snapshot.iteration,)}:
        raise ValueError("the arrays do not match")
    if any(arrays[x].shape != arrays[y].shape[:1] or not len(arrays[x]) for y, x in CURVES.items() if y in arrays):
        raise ValueError("a curve does not match its axis")


def _changed(result: Result) -> dict[str, Any]:
    defaults = Settings().values()
    return {name: value for name, value in result.settings.items() if name in defaults and value != defaults[name]}


def _label(method: str) -> str:
    entry = (SAMPLERS | METHODS).get(method)
    return entry.label if entry else method[:40]
