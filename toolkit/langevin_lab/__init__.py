"""Langevin Lab: image reconstruction with error bars, and no ground-truth training data."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

__version__ = "0.1.0"

# Names load on first use, so that `--help` needs no torch.
_HOMES = {
    "InputError": "errors",
    "Settings": "settings",
    "Problem": "problem",
    "simulate": "problem",
    "load_image": "io.images",
    "Result": "io.result",
    "load": "io.result",
    "Prior": "io.tensors",
    "load_prior": "io.tensors",
    "Measurements": "measurements",
    "load_problem": "measurements",
    "simulate_files": "measurements",
    "train": "api",
    "iterate_training": "api",
    "resume": "api",
    "iterate": "api",
    "reconstruct": "api",
    "reconstruct_volume": "volume.runner",
    "export": "volume.exporting",
    "Sweep": "sweep.runner",
    "run_sweep": "sweep.runner",
    "SweepResults": "sweep.results",
    "load_sweep": "sweep.results",
}
_PACKAGES = ("diagnostics", "networks", "operators", "samplers")
__all__ = [*_HOMES, *_PACKAGES]  # noqa: PLE0604

if TYPE_CHECKING:
    from langevin_lab import diagnostics, networks, operators, samplers  # noqa: F401
    from langevin_lab.api import iterate, iterate_training, reconstruct, resume, train  # noqa: F401
    from langevin_lab.errors import InputError  # noqa: F401
    from langevin_lab.io.images import load_image  # noqa: F401
    from langevin_lab.io.result import Result, load  # noqa: F401
    from langevin_lab.io.tensors import Prior, load_prior  # noqa: F401
    from langevin_lab.measurements import Measurements, load_problem, simulate_files  # noqa: F401
    from langevin_lab.problem import Problem, simulate  # noqa: F401
    from langevin_lab.settings import Settings  # noqa: F401
    from langevin_lab.sweep.results import SweepResults, load_sweep  # noqa: F401
    from langevin_lab.sweep.runner import Sweep, run_sweep  # noqa: F401
    from langevin_lab.volume.exporting import export  # noqa: F401
    from langevin_lab.volume.runner import reconstruct_volume  # noqa: F401


def __getattr__(name: str) -> Any:
    if name in _PACKAGES:
        return import_module(f"{__name__}.{name}")
    if name in _HOMES:
        return getattr(import_module(f"{__name__}.{_HOMES[name]}"), name)
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")


def __dir__() -> list[str]:
    return __all__
