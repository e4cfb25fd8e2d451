"""An array in a file: its shape is known at once, and its values are read on request."""

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import numpy as np

from langevin_lab.errors import InputError
from langevin_lab.io.files import MAX_FILE_BYTES, reading

MAX_VALUES = 150_000_000  # in memory at once: a 50-megapixel colour photograph
MAX_STACK_BYTES = 2**42  # of a file that is read a slice at a time
MAX_SLICES = 100_000
MAX_ENTRIES = 20_000  # arrays and groups in one file
MILLIMETRES = {
    **dict.fromkeys(("m", "meter", "metre"), 1e3),
    **dict.fromkeys(("cm", "centimeter", "centimetre"), 10.0),
    **dict.fromkeys(("mm", "millimeter", "millimetre"), 1.0),
    **dict.fromkeys(("um", "µm", "μm", "\\u00b5m", "micron", "micrometer", "micrometre"), 1e-3),
    **dict.fromkeys(("nm", "nanometer", "nanometre"), 1e-6),
}

type Index = tuple[int | slice, ...]
ALL = slice(None)


def millimetres(unit: object) -> float | None:
    """The length of a unit, if it is one."""
    return MILLIMETRES.get(str(unit).strip().lower().removesuffix("s"))


def check_size(name: str, shape: Sequence[int], item_bytes: int = 1) -> None:
    if (count := math.prod(shape)) > MAX_VALUES or count * item_bytes > MAX_FILE_BYTES:
        raise InputError(
            f"{name} needs {count:,} values in memory at once, past the limit of {MAX_VALUES:,} values or "
            f"{MAX_FILE_BYTES:,} bytes; crop it, or save a stack as NPY, TIFF or HDF5 in chunks of one frame"
        )


@dataclass(frozen=True)
class Stored:
    """It keeps no file open. `notes` are what the file says of it: `units`, `axes`, `pixel_size` in mm."""

    path: Path
    shape: tuple[int, ...]
    dtype: np.dtype
    fetch: Callable[[Index], Any]  # takes one entry an axis
    notes: Mapping[str, Any] = field(default_factory=dict)

    @classmethod
    def of(cls, path: Path, array: np.ndarray, notes: Mapping[str, Any] | None = None) -> "Stored":
        return cls(path, array.shape, array.dtype, array.__getitem__, notes or {})

    @property
    def ndim(self) -> int:
        return len(self.shape)

    @property
    def numeric(self) -> bool:
        return self.dtype.kind in "biufc" and 0 not in self.shape

    def read(self, *index: int | slice) -> np.ndarray:
        index = (*index, *[ALL] * (self.ndim - len(index)))
        part = [len(range(n)[at]) for n, at in zip(self.shape, index, strict=True) if isinstance(at, slice)]
        check_size(self.path.name, part, self.dtype.itemsize)
        if self.path.is_dir():  # each of its files answers for itself
            return np.array(self.fetch(index))
        with reading(self.path, "an array", limit=MAX_STACK_BYTES):
            return np.array(self.fetch(index))

    def view(self, axes: Sequence[int]) -> "Stored":
        """These axes, in this order. Of any other, the first entry."""

        def fetch(index: Index) -> np.ndarray:
            chosen = dict(zip(axes, index, strict=True))
            kept = [axis for axis in axes if isinstance(chosen[axis], slice)]
            values = np.asarray(self.fetch(tuple(chosen.get(axis, 0) for axis in range(self.ndim))))
            return values.transpose([sorted(kept).index(axis) for axis in kept])

        return replace(self, shape=tuple(self.shape[axis] for axis in axes), fetch=fetch)

    def squeezed(self, least: int = 2) -> "Stored":
        """Without axes of length 1, but with at least `least` axes."""
        spare = [axis for axis, n in enumerate(self.shape) if n == 1][: max(self.ndim - least, 0)]
        return self.view([axis for axis in range(self.ndim) if axis not in spare]) if spare else self


def stacked(path: Path, count: int, first: Stored, frame: Callable[[int, Index], np.ndarray]) -> Stored:
    """Frames like `first` along a new first axis. `frame` reads a part of one."""

    def fetch(index: Index) -> np.ndarray:
        if isinstance(index[0], slice):
            return np.stack([frame(number, index[1:]) for number in range(count)[index[0]]])
        return frame(index[0], index[1:])

    return Stored(path, (count, *first.shape), first.dtype, fetch, first.notes)
