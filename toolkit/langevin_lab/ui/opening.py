"""A saved result as an ended job. The file is a stranger's, so all that the page will read of it is checked first."""

from contextlib import suppress
from typing import Any

import h5py
import numpy as np

from langevin_lab.errors import InputError
from langevin_lab.io.files import reading
from langevin_lab.io.result import Result, load
from langevin_lab.jobs import Job
from langevin_lab.measurements import make_problem
from langevin_lab.settings import Settings
from langevin_lab.ui.allowed import LIMITS, checked
from langevin_lab.ui.request import PROBLEM_SETTINGS
from langevin_lab.ui.runs import About, RunJob, label
from langevin_lab.ui.scene import Scene, picture
from langevin_lab.ui.snapshot import TRACES, Snapshot
from langevin_lab.ui.uploads import Upload

MAX_UNPACKED = 256 * 2**20  # bytes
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


def opened(upload: Upload) -> RunJob:
    result = _read(upload)
    try:
        snapshot = Snapshot.of(result)
        _check_shapes(snapshot)
        snapshot.facts.update({name: float(snapshot.facts[name]) for name in NUMERIC_FACTS if name in snapshot.facts})
        snapshot.region(np.ones(snapshot.arrays["estimate"].shape[:2], bool))  # a bad error model fails now, not later
        about = About(label(str(result.settings["method"])), _changed(result), _scene(result))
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
    given = {name: value for name, value in result.settings.items() if name in defaults and value != defaults[name]}
    return given if "truth" in result else {"measurement": "MEASUREMENT"} | given


def _scene(result: Result) -> Scene:
    """A result does not store the baselines, so its problem is simulated again where that gives the same data."""
    truth = result.truth if "truth" in result else None
    variable = result.dataset.measurement
    measurement = variable.values @ np.array([1, 1j]) if "real_imaginary" in variable.dims else variable.values
    with suppress(InputError):  # too large for the app, or not one of its operators: it is shown without baselines
        settings = checked({name: result.settings.get(name) for name in (*PROBLEM_SETTINGS, "seed", "noise_seed")})
        if truth is not None and max(truth.shape) <= LIMITS["size"]:
            problem = make_problem(settings, truth)
            again = problem.measurement.numpy()
            if again.shape == measurement.shape and np.allclose(again, measurement, rtol=1e-3, atol=1e-5):
                scene = Scene.of(problem, settings.operator)
                scene.plan_tv(problem, settings)
                return scene
    return Scene(*picture(measurement, tuple(map(str, variable.dims)), result.estimate.ndim == 3), truth)


def _read(upload: Upload) -> Result:
    with upload.on_disk() as path:
        with reading(path, "a Langevin Lab result"), h5py.File(path) as file:
            _check_self_contained(file, path.name)
        return load(path)


def _check_self_contained(file: h5py.File, name: str) -> None:
    """HDF5 can point at other files on the server, and can unpack to any size."""
    links: dict[str, Any] = {}
    file.visititems_links(links.__setitem__)
    arrays = [file[key] for key, link in links.items() if isinstance(link, h5py.HardLink)]
    inside = len(arrays) == len(links)
    arrays = [item for item in arrays if isinstance(item, h5py.Dataset)]
    if not inside or any(item.external or item.is_virtual for item in arrays):
        raise InputError(f"{name} holds links to other files; give a file that a run wrote")
    if sum(item.nbytes for item in arrays) > MAX_UNPACKED:
        raise InputError(f"{name} unpacks to more than {MAX_UNPACKED // 2**20} MiB; open it in Python instead")
