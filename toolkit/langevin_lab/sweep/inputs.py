"""What a cell reads: finding the files, naming them by their content, and packing them for a worker."""

import glob
import hashlib
import os
from collections.abc import Callable, Mapping
from functools import cache, lru_cache
from itertools import islice
from pathlib import Path
from typing import TYPE_CHECKING, Any

from langevin_lab.errors import InputError
from langevin_lab.io.arrays import OPERATOR_FILE, list_files
from langevin_lab.io.files import reading
from langevin_lab.io.images import BUILT_IN, SUFFIXES
from langevin_lab.settings import FILE_SETTINGS

if TYPE_CHECKING:
    from langevin_lab.measurements import Measurements
    from langevin_lab.problem import Problem

MAX_MATCHES = 100_000  # of one pattern


class Inputs:
    """The files of one sweep. Their names are relative to `base`, the sweep file's folder."""

    def __init__(self, base: Path) -> None:
        self.base = base.absolute()
        self.digest: Callable[[str], str] = cache(self._digest)
        self.images: Callable[[str], list[str]] = cache(self._images)
        self._open = lru_cache(maxsize=2)(self._measurements)  # a scan is large, and its cells come in a row

    def path(self, name: str) -> Path:
        return self.base / os.path.expanduser(name)

    def is_built_in(self, name: str) -> bool:
        return name.lower() in BUILT_IN and not os.path.isfile(self.path(name))

    def matches(self, pattern: str) -> list[str]:
        """The files and folders that a name or a pattern stands for."""
        if os.path.exists(self.path(pattern)):
            return [os.path.normpath(pattern)]
        found = glob.iglob(os.path.expanduser(pattern), root_dir=self.base, recursive=True)
        names = sorted(name for name in islice(found, MAX_MATCHES + 1) if os.path.basename(name) != OPERATOR_FILE)
        if len(names) > MAX_MATCHES:
            raise InputError(f"{pattern} matches more than {MAX_MATCHES:,} files; give a narrower pattern")
        if not names:
            other = f", or one of {', '.join(BUILT_IN)}" if pattern.isalnum() else ""
            raise InputError(f"{pattern} matches no file in {self.base}; give a path from that folder{other}")
        return [os.path.normpath(name) for name in names]

    def files(self, settings: Mapping[str, Any]) -> dict[str, str]:
        """The name of the file that each of these settings points at, where it points at one."""
        found = {name: settings[name] for name in ("image", *FILE_SETTINGS) if settings.get(name)}
        if "image" in found and self.is_built_in(found["image"]):
            del found["image"]
        if ":" in settings.get("method", ""):
            found["method"] = settings["method"].rpartition(":")[0]
        return found

    def located(self, settings: Mapping[str, Any]) -> dict[str, Any]:
        """These settings, with paths that hold from any folder."""
        return {**settings, **{name: str(self.path(settings[name])) for name in self.files(settings)}}

    def content(self, name: str) -> bytes:
        with reading(self.path(name), "a file") as file:
            content = file.read_bytes()
        if hashlib.sha256(content).hexdigest() != self.digest(name):
            raise InputError(f"{name} changed while the sweep ran; run the sweep again")
        return content

    def measurements(self, name: str, settings: Mapping[str, Any]) -> "Measurements":
        return self._open(name, tuple(self.located(settings).items()))

    def _measurements(self, name: str, settings: tuple[tuple[str, Any], ...]) -> "Measurements":
        from langevin_lab.measurements import Measurements

        return Measurements(self.path(name), dict(settings))

    def _images(self, pattern: str) -> list[str]:
        if self.is_built_in(pattern):
            return [pattern.lower()]
        if os.path.isdir(folder := self.path(pattern)):
            return [os.path.normpath(Path(pattern, file.name)) for file in list_files(folder, SUFFIXES)]
        if not (names := [name for name in self.matches(pattern) if not os.path.isdir(self.path(name))]):
            raise InputError(f"{pattern} matches only folders; give a pattern for the images in them")
        return names

    def _digest(self, name: str) -> str:
        try:
            with self.path(name).open("rb") as file:
                return hashlib.file_digest(file, "sha256").hexdigest()
        except OSError as error:
            return f"unreadable: {error.strerror}"  # only its own cells fail, when they read it


def fingerprint(problem: "Problem") -> str:
    """Names a measurement by all that a method sees of it, whichever files that came from."""
    import torch

    operator = problem.operator
    parts = vars(problem) | operator.arrays() | {"observed": operator.observed}
    described = (type(operator).__name__, operator.shape, operator.options(), problem.noise_settings(), problem.facts)
    digest = hashlib.sha256(repr(described).encode())
    for name, values in sorted(parts.items()):
        if isinstance(values, torch.Tensor):
            digest.update(f"{name}{tuple(values.shape)}".encode() + values.cpu().contiguous().numpy().tobytes())
    return digest.hexdigest()
