"""Measurements that need no preparation, as problems: one, a stack or a folder."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np

from langevin_lab.errors import InputError
from langevin_lab.io.arrays import NAMES, OPERATOR_FILE, find, first_readable, open_file, pick
from langevin_lab.io.containers import Contents
from langevin_lab.io.pictures import TIFFS, plain_channels
from langevin_lab.io.stored import MAX_SLICES, Stored
from langevin_lab.operators import Operator
from langevin_lab.problem import Problem
from langevin_lab.registry import OPERATORS
from langevin_lab.scans.layout import chosen_slices
from langevin_lab.settings import MAX_SIDE, NOISE_SETTINGS, Settings

type Maker = Callable[[tuple[int, int], dict[str, Any]], Operator]  # from an image's shape, and arrays such as masks


class Frames:
    by_file = True  # in a folder, each slice is one file

    def __init__(self, path: Path, files: list[Path], settings: Settings, operator: Operator | Maker) -> None:
        self.settings, self.files, self.folder = settings, files, path.is_dir()
        contents, self.stored = first_readable(files, self._open)
        self.operator = operator if isinstance(operator, Operator) else operator(*self._fit(contents))
        one = tuple(self.operator.blank.shape)
        self.stacked = not self.folder and self.stored.shape[1:] in (one, (*one, 3))
        count = self.stored.shape[0] if self.stacked else len(files)
        if count > MAX_SLICES:
            raise InputError(f"{path.name} has {count:,} slices, past the limit of {MAX_SLICES:,}; split it")
        self.chosen = chosen_slices(settings.slice, count, path.name)
        self.many = (self.folder or self.stacked) and not isinstance(settings.slice, int)

    def _open(self, file: Path) -> tuple[Contents, Stored]:
        contents = open_file(file)
        stored = contents[pick(contents, file, "measurement", self.settings.array)]
        stored = stored.squeezed(3 if self.settings.operator == "phase" else 2)
        if stored.ndim == 3 and stored.shape[2] in (2, 4) and file.suffix.lower() in TIFFS:  # with opacity
            stored = Stored.of(file, plain_channels(stored.read()), stored.notes)
        if self.settings.operator == "mri" and stored.ndim > 2 and stored.shape[-1] == 2 and stored.dtype.kind != "c":
            stored = Stored.of(file, stored.read() @ np.array([1, 1j]))  # real and imaginary parts
        if self.settings.operator == "phase" and stored.ndim == 2:
            stored = Stored.of(file, stored.read()[None])
        return contents, stored

    def _fit(self, contents: Contents) -> tuple[tuple[int, int], dict[str, Any]]:
        settings, name = self.settings, self.stored.path.name
        entry = OPERATORS[settings.operator]
        shape, options = entry.load().fitting(self.stored.shape, settings.size)
        if max(shape) > MAX_SIDE or min(shape) < 2:
            raise InputError(
                f"{name} has shape {self.stored.shape}; give images with sides of 2 to {MAX_SIDE:,} pixels"
            )
        for role in {"mask", "psf"} & set(entry.settings):
            if not getattr(settings, role) and (inside := find(contents, NAMES[role])) is not None:
                options[role] = inside.squeezed().read()
        if entry.random and not (settings.mask or "mask" in options):
            options["mask"] = self._evident_mask(shape)
        return shape, options

    def _evident_mask(self, shape: tuple[int, int]) -> np.ndarray:
        """Gaps that the measurement marks itself: by NaN, or in k-space by zeros."""
        if self.settings.operator != "phase" and self.stored.shape == shape and not self.folder:
            values = self.stored.read()
            measured = np.isfinite(values) & ((values != 0) | (self.settings.operator != "mri"))
            if measured.any() and (values.dtype.kind == "c" or not measured.all()):
                return measured
        raise InputError(
            f"operator {self.settings.operator} needs its masks; give --mask, or put {OPERATOR_FILE} beside the data"
        )

    def problem(self, number: int) -> Problem:
        index = self.chosen[number]
        stored = self._open(self.files[index])[1] if self.folder else self.stored
        values = stored.read(index) if self.stacked else stored.read()
        if self.settings.operator == "mri":
            _check_k_space(values)
        facts = {"pixel_size": stored.notes["pixel_size"], "length_unit": "mm"} if "pixel_size" in stored.notes else {}
        return Problem(self.operator, values, **self.settings.given(NOISE_SETTINGS), facts=facts)


def _check_k_space(values: np.ndarray) -> None:
    if values.dtype.kind != "c":
        raise InputError("the measurement is real, but k-space is complex; give complex values")
    sizes = np.nan_to_num(np.abs(values))
    if sizes[0, 0].max() == sizes.max() > 10 * sizes[len(sizes) // 2, sizes.shape[1] // 2].max():
        raise InputError(
            "k-space has its peak in the corner; centre it and its mask, as fftshift(fft2(ifftshift(x))) does"
        )
