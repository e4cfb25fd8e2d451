"""What the apps say about a run, as plain text."""

import inspect
import math
from typing import Any

import numpy as np

from langevin_lab.describe import scan_summary
from langevin_lab.diagnostics.intervals import Region
from langevin_lab.errors import InputError
from langevin_lab.registry import SAMPLERS
from langevin_lab.ui.snapshot import Snapshot

WINDOW = 50  # iterations that a rate or a warning looks back over
_FACTS = {
    "final_ssim": "SSIM {:.3f}",
    "coverage": "coverage {:.1%}",
    "rhat": "R-hat {:.2f}",
    "ess": "ESS {:,.0f}",
    "weight_decay": "weight decay {:.2g}",
    "noise_sigma": "noise σ {:.3g}",
}
_MIXING = {
    "not stationary": (
        "Not yet stationary: R-hat shows that the samples still drift, so their spread is not to be trusted. "
        "Give more iterations and a longer burn-in."
    ),
    "frozen": (
        "Frozen: the samples are all the same, so their spread means nothing. "
        "Give a larger step size, or choose another sampler."
    ),
}


def before_first_step(state: str, ahead: int | None) -> str:
    if ahead is not None:
        return f"Queued: the server is busy, and this run is number {ahead + 1} in line."
    return "Starting…" if state in ("queued", "running") else f"The run {state} before its first step."


def status(state: str, snapshot: Snapshot, sharing: int) -> str:
    """`sharing` runs take turns on one worker."""
    done, total = snapshot.iteration, int(snapshot.facts.get("iterations", snapshot.iteration))
    parts = [f"Iteration {done:,} of {total:,}"]
    stage, recent = snapshot.facts.get("stage", ""), snapshot.arrays["elapsed"][-WINDOW:]
    if snapshot.facts.get("replay"):
        parts.append("replay")
    elif state == "running" and len(recent) > 1:
        rate = (len(recent) - 1) / max(sharing * (recent[-1] - recent[0]), 1e-9)
        parts += [stage, f"{rate:,.{int(rate < 10)}f} a second", f"{duration((total - done) / rate)} left"]
    elif state in ("running", "paused"):
        parts += [stage, state]
    else:
        parts.append(f"{state} after {duration(snapshot.last('elapsed'))}")
    return " · ".join(part for part in parts if part)


def scores(snapshot: Snapshot) -> str:
    # SSIM is renewed seldom, so beside a live PSNR it would mislead.
    final = snapshot.result is not None and not snapshot.facts.get("replay")
    parts = [number("PSNR {:.2f} dB", snapshot.last("psnr"))]
    parts += [fact(snapshot, name, form) for name, form in _FACTS.items() if final or "final" not in name]
    return " · ".join(part for part in parts if part)


def standing(snapshot: Snapshot) -> str:
    return number("{:.2f} dB", snapshot.last("psnr")) or number("loss {:.3g}", snapshot.last("loss"))


def fact(snapshot: Snapshot, name: str, form: str) -> str:
    """A chain that is not meant to sample a posterior has no R-hat worth reading."""
    moot = name in ("rhat", "ess") and snapshot.facts.get("convergence") == "not applicable"
    return "" if moot else number(form, snapshot.facts.get(name))


def number(form: str, value: float | None) -> str:
    return form.format(value) if value is not None and math.isfinite(value) else ""


def duration(seconds: float) -> str:
    if seconds < 100:
        return f"{seconds:.{int(seconds < 10)}f} s"
    return f"{seconds / 60:.0f} min" if seconds < 6000 else f"{seconds / 3600:.1f} h"


def troubles(error: str, snapshot: Snapshot | None) -> list[str]:
    """`error` is that of a job which failed."""
    return [f"Failed: {error}."] if error else warnings(snapshot) if snapshot else []


def warnings(snapshot: Snapshot) -> list[str]:
    if snapshot.facts.get("status") == "diverged":
        return [f"Diverged: {snapshot.facts.get('advice', 'give a smaller step_size')}."]
    found = [_MIXING[verdict]] if (verdict := str(snapshot.facts.get("convergence"))) in _MIXING else []
    if _fits_noise(snapshot):
        found.append(
            "Fitting the noise: the loss is below the noise floor, so fine detail may not be real. "
            "Raise the weight decay, or use fewer iterations."
        )
    return found


def refusal(error: InputError | str) -> str:
    return f"That cannot be used: {error}."


def unused(error: InputError) -> str:
    return f"The settings given were not used: {error}."


def region(count: int, found: Region | None, truth: float | None, level: float | None) -> str:
    start = f"Region of {count:,} pixel{'s' * (count > 1)}:"
    if found is None:
        return f"{start} its mean appears once a sampler's run has intervals."
    mean, lower, upper = (alike(value, found) for value in found)
    words = f"{start} mean {mean}, with a {number('{:g}% ', level)}interval of {lower} to {upper}."
    if truth is None:
        return words
    place = "inside" if found.lower <= truth <= found.upper else "outside"
    return f"{words} The true mean, {alike(truth, found)}, is {place} it."


def alike(value: float, found: Region) -> str:
    """With the decimals that give the interval's width two figures."""
    width = found.upper - found.lower
    return f"{value:.{max(1 - math.floor(math.log10(width)), 0)}f}" if 1e-9 < width < math.inf else f"{value:.4g}"


def calibration(snapshot: Snapshot) -> str:
    maps = "The maps are the samples' RMS distance from the truth, after averaging over blocks of pixels."
    if not {"level", "coverage"} <= snapshot.facts.keys():
        return maps
    level, coverage = snapshot.facts["level"], snapshot.facts["coverage"]
    return f"The {level:g}% intervals hold the truth at {coverage:.1%} of the object's pixels. {maps}"


def _fits_noise(snapshot: Snapshot) -> bool:
    """A sound fit may lie somewhat under the floor. Far under it, or with a falling PSNR, it is not sound."""
    floor = snapshot.facts.get("noise_sigma", 0) ** 2
    if snapshot.iteration < 2 * WINDOW or not floor > 0:
        return False
    ratio = snapshot.arrays["loss"][-WINDOW:].mean() / floor
    if "psnr" not in snapshot.arrays:
        return bool(ratio < 0.25)
    windows = snapshot.arrays["psnr"][snapshot.iteration % WINDOW :].reshape(-1, WINDOW).mean(1)
    return bool(ratio < 1 and windows[-1] < np.max(windows) - 1)


def update_rule(method: str) -> str:
    """The equations in a sampler's docstring."""
    described = inspect.getdoc(SAMPLERS[method].load()) if method in SAMPLERS else None
    return (described or "").partition("\n\n")[2].replace(",  ", "\n")


def findings(facts: dict[str, Any], noise: dict[str, Any], error: str) -> str:
    """What was read from an uploaded measurement, and its noise, which takes longer."""
    if noise:
        kind = f"{noise['noise_model']}, {noise['noise_from']}{number(', photons {:.3g}', noise.get('noise_photons'))}"
        level = f"Noise σ {noise['noise_sigma']:.3g}{' before binning' * ('binning' in facts)} ({kind})."
    else:
        level = f"The noise could not be estimated: {error}." if error else "Estimating the noise…"
    controls = "Center or Sigma" if "center" in facts else "Sigma or Photons"
    return " ".join(filter(None, [scan_summary(facts), level, f"Override with {controls}."]))
