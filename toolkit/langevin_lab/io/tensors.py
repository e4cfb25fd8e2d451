"""Learned priors and checkpoints, as safetensors files with a format version."""

import copy
import json
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

import safetensors
import safetensors.torch
from torch import Tensor

from langevin_lab import __version__
from langevin_lab.errors import InputError
from langevin_lab.io.files import PathLike, check_version, reading, write
from langevin_lab.methods.sapg import MAP_STRENGTH
from langevin_lab.priors.restorer import Restorer
from langevin_lab.priors.ridge import KNOTS, SIDE, Ridge
from langevin_lab.registry import METHODS

FORMAT_VERSIONS = {"prior": 1, "checkpoint": 1}
MAX_FILTERS = 1024


def to_bytes(kind: str, tensors: Mapping[str, Tensor], facts: Mapping[str, Any]) -> bytes:
    metadata = {
        "kind": kind,
        "format_version": str(FORMAT_VERSIONS[kind]),
        "langevin_lab_version": __version__,
        "facts": json.dumps(facts),
    }
    return safetensors.torch.save({name: t.cpu().contiguous().clone() for name, t in tensors.items()}, metadata)


def load(path: PathLike, kind: str) -> tuple[dict[str, Tensor], dict[str, Any]]:
    with reading(path, f"a Langevin Lab {kind}") as name, safetensors.safe_open(name, "pt") as file:
        metadata = file.metadata() or {}
        if metadata.get("kind") != kind:
            raise InputError(f"{name.name} is not a Langevin Lab {kind}; give a file that train wrote")
        check_version(name.name, int(metadata["format_version"]), FORMAT_VERSIONS[kind])
        return {key: file.get_tensor(key) for key in file.keys()}, json.loads(metadata["facts"])  # noqa: SIM118


class AnyPrior:
    """What `train` learned, and the facts of its training."""

    facts: dict[str, Any]

    def for_method(self, method: str) -> Ridge | Restorer:
        model = self.facts.get("model", "ridge")
        suited = [name for name, entry in METHODS.items() if entry.model == model]
        if method not in suited:
            raise InputError(f"method {method} cannot use this {model} prior; give method {' or '.join(suited)}")
        return self._part(method)

    def _part(self, method: str) -> Ridge | Restorer:
        raise NotImplementedError

    def to_bytes(self) -> bytes:
        raise NotImplementedError

    def save(self, path: PathLike, *, overwrite: bool = False) -> None:
        write(path, self.to_bytes(), overwrite=overwrite)


@dataclass(frozen=True)
class Prior(AnyPrior):
    """A learned regulariser, and its copy for MAP estimates."""

    ridge: Ridge
    for_map: Ridge
    facts: dict[str, Any] = field(default_factory=dict)

    def to_bytes(self) -> bytes:
        tensors = {"hues": self.ridge.hues, "knots": self.ridge.theta.new_tensor(KNOTS)}
        for prefix, ridge in (("", self.ridge), ("map_", self.for_map)):
            tensors[f"{prefix}taps"], tensors[f"{prefix}slopes"] = ridge.pieces()
        return to_bytes("prior", tensors, self.facts | {"unit": self.ridge.unit})

    def _part(self, method: str) -> Ridge:
        if method != "ridge-map":
            return self.ridge
        tuned = copy.copy(self.for_map)
        if isinstance(noise := self.facts.get("detail_noise"), float):
            tuned.fallback = noise, self.ridge.weighted(MAP_STRENGTH)
        return tuned


@dataclass(frozen=True)
class NetworkPrior(AnyPrior):
    """The network of a trained baseline."""

    restorer: Restorer
    facts: dict[str, Any]

    def to_bytes(self) -> bytes:
        shape = {"unit": self.restorer.unit, "channels": self.restorer.channels}
        return to_bytes("prior", {"weights": self.restorer.theta}, self.facts | shape)

    def _part(self, method: str) -> Restorer:
        return self.restorer


def load_prior(path: PathLike) -> AnyPrior:
    """Open a prior that `train` wrote."""
    held, facts = load(path, "prior")
    with reading(path, "a Langevin Lab prior"):
        if "weights" in held:
            return NetworkPrior(_restorer(held["weights"], facts["channels"], facts["unit"]), facts)
        ridge, for_map = (
            _ridge(held[f"{p}taps"], held[f"{p}slopes"], held["hues"], facts["unit"]) for p in ("", "map_")
        )
    return Prior(ridge, for_map, facts)


def _ridge(taps: Tensor, slopes: Tensor, hues: Tensor, unit: float) -> Ridge:
    if (taps.shape, slopes.shape) != ((len(hues), SIDE, SIDE), (len(hues), len(KNOTS))):
        raise ValueError(f"its taps have shape {tuple(taps.shape)} and its slopes {tuple(slopes.shape)}")
    ridge = Ridge(taps.float(), slopes.float(), hues.long(), unit)
    finite = all(values.isfinite().all() for values in (ridge.theta, *ridge.parts()))
    if not (finite and len(hues) <= MAX_FILTERS and hues.min() == 0 and unit > 0):
        raise ValueError("its values are out of range")
    return ridge


def _restorer(weights: Tensor, channels: int, unit: float) -> Restorer:
    if not (channels in (1, 3) and unit > 0 and weights.isfinite().all()):
        raise ValueError("its values are out of range")
    restorer = Restorer(channels, unit, weights.device)
    restorer.theta.copy_(weights.view_as(restorer.theta))
    return restorer
