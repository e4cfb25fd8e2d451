"""What the explorer says about a run, as plain text."""

import inspect
import math
import shlex
from typing import Any

import numpy as np

from langevin_lab.registry import SAMPLERS
from langevin_lab.ui.allowed import as_text
from langevin_lab.ui.snapshot import Snapshot

WINDOW = 50  # iterations that a rate or a warning looks back over
_FACTS = {
    "final_ssim": "SSIM {:.3f}",
    "weight_decay": "weight decay {:.2g}",
    "noise_sigma": "noise σ {:.3g}",
}


def before_first_step(state: str | None, ahead: int | None) -> str:
    if state is None:
        return "Ready. Press Run to reconstruct the image from its measurement."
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
    parts += [number(form, snapshot.facts.get(name)) for name, form in _FACTS.items() if final or "final" not in name]
    return " · ".join(part for part in parts if part)


def number(form: str, value: float | None) -> str:
    return form.format(value) if value is not None and math.isfinite(value) else ""


def duration(seconds: float) -> str:
    if seconds < 100:
        return f"{seconds:.{int(seconds < 10)}f} s"
    return f"{seconds / 60:.0f} min" if seconds < 6000 else f"{seconds / 3600:.1f} h"


def warnings(snapshot: Snapshot) -> list[str]:
    if snapshot.facts.get("status") == "diverged":
        return [f"Diverged: {snapshot.facts.get('advice', 'give a smaller step_size')}."]
    if _fits_noise(snapshot):
        return [
            "Fitting the noise: the loss is below the noise floor, so fine detail may not be real. "
            "Raise the weight decay, or use fewer iterations."
        ]
    return []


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


def command(settings: dict[str, Any]) -> str:
    image = str(settings.get("image") or "IMAGE")
    words = ["langevin-lab", "run", f"./{image}" if image.startswith("-") else image]
    for name, value in settings.items():
        if name != "image" and value is not None:
            words += [f"--{name.replace('_', '-')}", *([] if value is True else [_argument(value)])]
    return shlex.join([*words, "--out", "run.nc"])


def python(settings: dict[str, Any]) -> str:
    arguments = ", ".join(f"{name}={'inf' if value == math.inf else value!r}" for name, value in settings.items())
    return f'import langevin_lab as ll\n\nresult = ll.reconstruct({arguments})\nresult.save("run.nc")'


def _argument(value: Any) -> str:
    return value if isinstance(value, str) else as_text(value)
