"""A run as labelled arrays: the variables and attributes of the result file."""

import json
import math
from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

import numpy as np
import torch

from langevin_lab import __version__, recipe
from langevin_lab.diagnostics import calibration, chain, convergence
from langevin_lab.diagnostics.intervals import ErrorModel
from langevin_lab.diagnostics.scores import psnr
from langevin_lab.io.netcdf import Contents, Variable
from langevin_lab.io.result import FORMAT_VERSION, Result
from langevin_lab.methods.sampling import Sampling
from langevin_lab.methods.tiles import Tiles
from langevin_lab.operators import Operator
from langevin_lab.problem import channels_last
from langevin_lab.registry import OPERATORS
from langevin_lab.settings import NOISE_SETTINGS

if TYPE_CHECKING:
    from langevin_lab.run import Run

type Variables = dict[str, tuple[tuple[str, ...], Any]]  # name: (axes, values), as xarray takes them


def describe(run: "Run", *, brief: bool = False) -> Result:
    """`brief` leaves out the samples and the diagnostics, which a checkpoint can do without."""
    found = inputs(run) | images(run) | traces(run)
    if not brief:
        found |= diagnostics(run) | samples(run) | error_model(run) | checks(run)
    notes = {"estimate": {"estimator": run.method.estimator}, "posterior_std": run.method.spread}
    variables = {
        name: Variable(axes, np.asarray(values), dict(notes.get(name, {}))) for name, (axes, values) in found.items()
    }
    return Result(Contents(variables, attributes(run) | {"recipe": json.dumps(_recipe(run), default=_plain)}))


def inputs(run: "Run") -> Variables:
    """The measurement, the truth, and the arrays that define the operator and any prior."""
    operator = run.problem.operator
    axes = operator.axes or tuple(f"measurement_{n}" for n in range(operator.blank.ndim))
    variables = {
        name: _real(_image_axes(run) if name == "truth" else (*axes, *_image_axes(run)[2:])[: values.ndim], values)
        for name, values in recipe.fields(run.problem)[1].items()
    }
    for name, values in (operator.arrays() | recipe.prefixed("prior_", run.prior.state() if run.prior else {})).items():
        variables[name] = _real(tuple(f"{name}_{n}" for n in range(values.ndim)), values)
    return variables


def images(run: "Run") -> Variables:
    found = {"estimate": run.method.estimate, **run.method.maps()}
    if isinstance(run.method, Sampling):
        found["sample"] = run.method.sample
    return {name: (_image_axes(run), run.to_user(image)) for name, image in found.items()}


def traces(run: "Run") -> Variables:
    values = {name: trace[: run.iteration].cpu().numpy().copy() for name, trace in run.history.items()}
    values["loss"] = values["loss"].astype(np.float64) * run.scale**2
    values["iteration"] = np.arange(1, run.iteration + 1)
    return {name: (("iteration",), trace) for name, trace in values.items()}


def diagnostics(run: "Run") -> Variables:
    """Those of the paper's section 5.1, for the first chain. They take tens of milliseconds."""
    method = run.method
    if not isinstance(method, Sampling) or method.samples.shape[1] < 4:
        return {}
    stored, at = method.samples[0], method.sample_iterations.numpy()
    return {
        "stored_iteration": (("stored_iteration",), at),
        "sample_mse": (("stored_iteration",), chain.sample_mse(stored, method.estimate).cpu().numpy() * run.scale**2),
        "std_convergence": (("stored_iteration",), chain.std_convergence(stored).cpu().numpy() * run.scale),
        "lag": (("lag",), at - at[0]),
        "direction": (("direction",), list(chain.DIRECTIONS)),
        "fourier_acf": (("lag", "direction"), chain.fourier_acf(stored).cpu().numpy()),
    }


def samples(run: "Run") -> Variables:
    """The kept samples, and the frames for replay."""
    method, axes = run.method, _image_axes(run)
    variables: Variables = {}
    if run.iteration > 1 and run.frames is not None:
        variables["frame"] = (("frame",), run.frames.positions.numpy())
        variables["frames"] = (("frame", *axes), run.to_user(run.frames.kept))
    if isinstance(method, Sampling) and (count := min(run.settings.keep_samples, method.samples.shape[1])):
        picks = torch.linspace(0, method.samples.shape[1] - 1, count).round().long()
        variables["draw"] = (("draw",), method.sample_iterations[picks].numpy())
        variables["samples"] = (("chain", "draw", *axes), run.to_user(method.samples[:, picks]))
    return variables


def error_model(run: "Run") -> Variables:
    """What `Result.interval` and `Result.region` need."""
    if (errors := _errors(run)) is None:
        return {}
    return {
        "error_centre": (_image_axes(run), channels_last(errors.centre).cpu().numpy()),
        "error_scale": (_image_axes(run), channels_last(errors.scale).cpu().numpy()),
        "error_spectrum": (("spectrum_row", "spectrum_column"), errors.spectrum.cpu().numpy()),
        "error_freedom": ((), errors.freedom),
        "error_floor": ((), float(errors.floor)),
    }


def checks(run: "Run") -> Variables:
    """With a truth: the spread about it, the calibration curve, and error against predicted width."""
    method, truth = run.method, run.truth
    variables: Variables = {}
    if truth is None:
        return variables
    if isinstance(method, Sampling) and method.samples.shape[1]:
        spread = calibration.spread_about_truth(method.samples.flatten(0, 1), truth / run.scale)
        variables["block"] = (("block",), list(calibration.SCALES))
        variables["std_about_truth"] = (("block", *_image_axes(run)), run.to_user(spread))
    if (errors := _errors(run)) is not None:
        estimate, inside, level = method.estimate * run.scale, calibration.object_pixels(truth), run.settings.level
        lower, upper = errors.interval(estimate, level)
        widths, found = calibration.error_by_width((upper - lower)[inside] / 2, (estimate - truth)[inside], level)
        variables["nominal_level"] = (("nominal_level",), list(calibration.LEVELS))
        variables["calibration"] = (("nominal_level",), calibration.curve(errors, estimate, truth))
        variables["half_width"] = (("width_bin",), widths.cpu().numpy())
        variables["error_at_width"] = (("width_bin",), found.cpu().numpy())
    return variables


def mixing(run: "Run") -> dict[str, Any]:
    """R-hat, the effective sample size and a verdict, once there are enough samples."""
    method = run.method
    if not isinstance(method, Sampling) or method.samples.shape[1] < 8:
        return {}
    found = convergence.summary(method.samples)
    if method.spread["is_posterior"] == "no" and found["convergence"] != "frozen":
        found["convergence"] = "not applicable"
    return found


def attributes(run: "Run") -> dict[str, Any]:
    facts = run.problem.facts | run.data.facts()
    found = {
        **{
            name: int(value) if isinstance(value, bool) else value for name, value in facts.items() if value is not None
        },
        "format_version": FORMAT_VERSION,
        "settings": json.dumps(repeatable_settings(run)),
        "status": run.status,
        "advice": run.advice,
        "seconds": run.seconds,
        "iterations": run.iterations,
        "noise_sigma": run.data.sigma * run.scale,
        "scale": run.scale,
        "langevin_lab_version": __version__,
        "torch_version": str(torch.__version__),
        "numpy_version": np.__version__,
        "device": torch.cuda.get_device_name(run.device) if run.device.type == "cuda" else "cpu",
        "threads": torch.get_num_threads(),
        **run.method.facts(),
        **mixing(run),
    }
    if _errors(run) is not None:
        found["level"] = run.settings.level
    if run.problem.truth is not None and run.iteration:
        found |= _scores(run)
    return found


def findings(run: "Run") -> str:
    """What reading the file and surveying the measurement found, for the terminal."""
    noise = run.data.facts()
    parts = [scan_summary(run.problem.facts)]
    if noise.get("noise_from") == "estimated":
        gain = f", gain {noise['noise_gain']:.4g}" if "noise_gain" in noise else ""
        parts.append(f"Estimated noise: {noise['noise_model']}, σ {run.data.sigma * run.scale:.4g}{gain}.")
    if isinstance(run.method, Tiles):
        parts.append("Solving {tiles} tiles of up to {tile_side} pixels a side.".format(**run.method.facts()))
    return "\n".join(filter(None, parts))


def scan_summary(facts: Mapping[str, Any]) -> str:
    """A scan's facts in a sentence; nothing for any other problem."""
    if not {"data", "center", "center_from", "first_angle", "last_angle"} <= facts.keys():
        return ""
    parts = [
        f"{facts['data'].capitalize()} data from {facts['first_angle']:.4g}° to {facts['last_angle']:.4g}°",
        f"slice {facts['slice']}" if "slice" in facts else "",
        f"axis at bin {facts['center']:.2f} ({facts['center_from']})",
        f"pixel {facts['pixel_size']:.4g} mm" if facts.get("length_unit") == "mm" else "",
        f"{facts['left_out']:,} faulty values left out" if facts.get("left_out") else "",
    ]
    return ", ".join(filter(None, parts)) + "."


def operator_settings(operator: Operator) -> dict[str, Any]:
    names = (name for name, entry in OPERATORS.items() if _is_of(operator, entry.load()))
    return {"operator": next(names, "custom"), **operator.options()}


def _is_of(operator: Operator, kind: type) -> bool:
    """A user's subclass is their own operator."""
    return isinstance(operator, kind) and type(operator).__module__ == kind.__module__


def repeatable_settings(run: "Run") -> dict[str, Any]:
    problem = run.problem
    noise = dict.fromkeys(NOISE_SETTINGS) | (problem.origin or problem.noise_settings())
    values = run.settings.values() | operator_settings(problem.operator) | noise
    if run.iterations != run.planned_iterations:
        values |= {"iterations": run.iterations, "burn_in": getattr(run.method, "burn_in", None)}
    return {name: "inf" if value == math.inf else value for name, value in values.items()}  # JSON has no infinity


def _recipe(run: "Run") -> recipe.Recipe:
    """What `resume` needs beside the settings and the variables."""
    operator, (problem, arrays) = recipe.of_operator(run.problem.operator), recipe.fields(run.problem, "operator")
    return {
        "operator": operator,
        "problem": problem,
        "problem_arrays": list(arrays),
        "prior": run.prior and type(run.prior).__name__,
        "own": run.own_parts + ([] if operator else ["operator"]),
        "planned": {"iterations": run.settings.iterations, "burn_in": run.settings.burn_in},
        **recipe.of_machine(run.device),
    }


def _plain(number: Any) -> Any:
    return number.item()  # NumPy's and torch's numbers, which JSON does not know


def _scores(run: "Run") -> dict[str, float]:
    from skimage.metrics import structural_similarity

    assert run.truth is not None
    truth, estimate = run.problem.truth.numpy(), run.to_user(run.method.estimate)
    scores = {"final_psnr": float(psnr(run.method.estimate * run.scale, run.truth))}
    if min(truth.shape[:2]) >= 7:  # SSIM's window
        channel_axis = 2 if truth.ndim == 3 else None
        scores["final_ssim"] = float(structural_similarity(truth, estimate, data_range=1, channel_axis=channel_axis))
    if (errors := _errors(run)) is not None:
        answer, level = run.method.estimate * run.scale, run.settings.level
        bounds = errors.interval(answer, level)
        scores["coverage"] = calibration.coverage(*bounds, run.truth)
        scores["sharpness"] = calibration.sharpness(answer, *bounds, run.truth, level)
    return scores


def _errors(run: "Run") -> ErrorModel | None:
    errors = run.method.errors if run.settings.level else None
    return errors and errors.scaled(run.scale)


def _image_axes(run: "Run") -> tuple[str, ...]:
    return ("row", "column") if len(run.data.y) == 1 else ("row", "column", "channel")


def _real(axes: tuple[str, ...], values: torch.Tensor) -> tuple[tuple[str, ...], np.ndarray]:
    if values.is_complex():
        axes, values = (*axes, "real_imaginary"), torch.view_as_real(values)
    return axes, values.cpu().numpy().copy()
