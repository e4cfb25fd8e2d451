"""Operators and problems from settings and from files."""

import json
import os
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from langevin_lab.errors import InputError
from langevin_lab.io.arrays import (
    NAMES,
    OPERATOR_FILE,
    find,
    first_readable,
    frame_files,
    list_files,
    load_array,
    open_file,
    pick,
)
from langevin_lab.io.containers import Contents
from langevin_lab.io.files import PathLike, check_output, reading, writing
from langevin_lab.io.images import BUILT_IN, SUFFIXES, load_image
from langevin_lab.io.pictures import TIFFS, plain_channels
from langevin_lab.io.stored import MAX_SLICES, Stored
from langevin_lab.operators import Operator
from langevin_lab.problem import Problem, simulate
from langevin_lab.registry import OPERATORS
from langevin_lab.scans.layout import chosen_slices
from langevin_lab.scans.scan import Scan
from langevin_lab.scans.source import Source, is_scan
from langevin_lab.settings import FILE_SETTINGS, GROUPS, MAX_SIDE, NOISE_SETTINGS, Settings

SCAN_SETTINGS = set(GROUPS["Scan"]) - {"array", "slice"}  # those of CT alone


def make_operator(settings: Settings, shape: tuple[int, int], known: Mapping[str, Any] | None = None) -> Operator:
    """The operator that `settings` name, for images of `shape`. `known` options, such as masks, come before theirs."""
    entry = OPERATORS[settings.operator]
    options = settings.given(entry.settings) | dict(known or {})
    options |= {name: load_array(options[name], name) for name in FILE_SETTINGS if isinstance(options.get(name), str)}
    if entry.random:
        options["seed"] = settings.measurement_seed
    return entry.load()(shape, **options)


def settings_image(settings: Settings, source: PathLike, *, colour: bool = False) -> np.ndarray:
    """`colour` repeats a grey image's channel, to match the others of its set."""
    image = load_image(source, settings.size, crop=settings.crop, grey=not OPERATORS[settings.operator].colour)
    return image[..., None].repeat(3, -1) if colour and image.ndim == 2 else image


def make_problem(settings: Settings, image: Any = None, operator: Operator | None = None) -> Problem:
    """The simulated problem that `settings` describe. `image`, if given, stands for the one that they name."""
    if image is None:
        if settings.image is None:
            raise InputError("there is no image; give a file or a built-in's name")
        image = settings_image(settings, settings.image)
    operator = operator or make_operator(settings, image.shape[:2])
    return simulate(image, operator, **settings.given(NOISE_SETTINGS), seed=settings.measurement_seed)


def simulate_files(
    images: Sequence[PathLike], out: PathLike, *, overwrite: bool = False, **settings: Any
) -> list[Path]:
    """Write each image's noisy measurement as `out/<stem>.npy`, and the operator as `out/operator.npz`."""
    chosen = Settings.of(**settings)
    sources = [file for source in images for file in _expand(source)]
    if not sources:
        raise InputError("there is no image; give files, folders or built-ins' names")
    targets = [Path(out, f"{Path(source).stem}.npy") for source in sources]
    if len({target.name.lower() for target in targets}) < len(targets):
        raise InputError("two images have the same name, so one measurement would replace the other; rename one")
    # Every image is read once before anything is written, so that a bad one leaves no half-filled folder.
    full_shapes = {settings_image(chosen, source).shape: source for source in sources}
    shapes = {shape[:2]: source for shape, source in full_shapes.items()}
    colour = any(len(shape) == 3 for shape in full_shapes)
    if len(shapes) > 1:
        found = " and ".join(
            f"{Path(source).name} is {shape[0]}×{shape[1]}" for shape, source in list(shapes.items())[:2]
        )
        raise InputError(f"{found}, but one operator takes one size; give --size with --crop")
    operator = make_operator(chosen, next(iter(shapes)))
    if any(
        os.path.exists(source) and target.exists() and target.samefile(source)
        for source, target in zip(sources, targets, strict=True)
    ):
        raise InputError("the measurements would replace the images; give another folder")
    for target in (*targets, Path(out, OPERATOR_FILE)):
        check_output(target, overwrite=overwrite)
    for source, target in zip(sources, targets, strict=True):
        with writing(target, overwrite=overwrite) as scratch, scratch.open("wb") as file:
            np.save(
                file, make_problem(chosen, settings_image(chosen, source, colour=colour), operator).measurement.numpy()
            )
    described = json.dumps({"operator": chosen.operator, **operator.options()})
    arrays: dict[str, Any] = {name: values.numpy() for name, values in operator.arrays().items()}
    with writing(Path(out, OPERATOR_FILE), overwrite=overwrite) as scratch, scratch.open("wb") as file:
        np.savez(file, shape=operator.shape, settings=described, **arrays)
    return targets


def _expand(source: PathLike) -> Sequence[PathLike]:
    return list_files(source, SUFFIXES) if os.path.isdir(source) and os.fspath(source) not in BUILT_IN else [source]


class Measurements:
    """A file or a folder of the user's own measurements, with the operator that took them. Each is read on request.

    The operator comes from an `operator.npz` beside NPY files, if there is one, and else from the settings and from
    what the file says of itself.
    """

    def __init__(self, source: PathLike, given: Mapping[str, Any]) -> None:
        self.path, self._given = Path(source), dict(given)
        self.settings = Settings.of(**given)
        besides = self.settings.given(FILE_SETTINGS).values()
        self.files = frame_files(source, besides) if self.path.is_dir() else [self.path]
        bundle = self.files[0].with_name(OPERATOR_FILE)
        self._reader: Scan | _Frames
        if self.files[0].suffix.lower() == ".npy" and bundle.exists():
            self.settings, operator = _from_bundle(bundle, given)
            self._reader = _Frames(self.path, self.files, self.settings, given, operator)
        elif self._operator_name() == "ct":
            scan = Source(self.path, self.files, self.settings, given.get("views"))
            self._reader, self.files = Scan(scan), scan.files
        else:
            self._reader = _Frames(self.path, self.files, self.settings, given, None)
        self.many = self._reader.many

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (self.path.absolute(), self._given)

    @property
    def operator(self) -> Operator:
        """That of the first measurement. A scan's slices can differ in their dead pixels."""
        return self._reader.operator if isinstance(self._reader, _Frames) else self[0].operator

    def __len__(self) -> int:
        return len(self._reader.chosen)

    def __iter__(self) -> Iterator[Problem]:
        return (self[index] for index in range(len(self)))

    def name(self, index: int) -> str:
        place = self._reader.chosen[index]
        if self.path.is_dir() and self._reader.by_file:
            return self.files[place].stem
        return f"{self.path.absolute().stem}_{place:04}" if self.many else self.path.absolute().stem

    def __getitem__(self, index: int) -> Problem:
        try:
            return self._reader.problem(index)
        except InputError as error:
            name = self.name(index)
            raise InputError(str(error) if str(error).startswith(name) else f"{name}: {error}") from None

    def _operator_name(self) -> str:
        scanned = self.settings.changed().keys() & SCAN_SETTINGS
        if "operator" in self._given or scanned or (not self.path.is_dir() and is_scan(open_file(self.path))):
            return self.settings.operator
        raise InputError(f"the operator is not given; give --operator, one of {', '.join(OPERATORS)}")


def load_problem(source: PathLike, **settings: Any) -> Problem:
    """The problem in a file of your own. The settings are those of `reconstruct`."""
    measurements = Measurements(source, settings)
    if len(measurements) > 1:
        raise InputError(f"{Path(source).name} holds {len(measurements):,} slices; give slice, or use Measurements")
    return measurements[0]


class _Frames:
    """Measurements that need no preparation: one, a stack or a folder."""

    by_file = True

    def __init__(
        self, path: Path, files: list[Path], settings: Settings, given: Mapping[str, Any], operator: Operator | None
    ) -> None:
        self.settings, self.files, self.folder = settings, files, path.is_dir()
        contents, self.stored = first_readable(files, self._open)
        self.operator = operator or self._fit(contents, given)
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

    def _fit(self, contents: Contents, given: Mapping[str, Any]) -> Operator:
        settings, name = self.settings, self.stored.path.name
        entry = OPERATORS[settings.operator]
        shape, options = entry.load().fitting(self.stored.shape, settings.size)
        if max(shape) > MAX_SIDE or min(shape) < 2:
            raise InputError(
                f"{name} has shape {self.stored.shape}; give images with sides of 2 to {MAX_SIDE:,} pixels"
            )
        for role in {"mask", "psf"} & set(entry.settings):
            if not given.get(role) and (inside := find(contents, NAMES[role])) is not None:
                options[role] = inside.squeezed().read()
        if entry.random and not (settings.mask or "mask" in options):
            options["mask"] = self._evident_mask(shape)
        return make_operator(settings, shape, options)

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
        if self.settings.operator == "mri" and values.dtype.kind != "c":
            raise InputError("the measurement is real, but k-space is complex; give complex values, centred")
        facts = {"pixel_size": stored.notes["pixel_size"], "length_unit": "mm"} if "pixel_size" in stored.notes else {}
        return Problem(self.operator, values, **self.settings.given(NOISE_SETTINGS), facts=facts)


def _from_bundle(path: Path, given: Mapping[str, Any]) -> tuple[Settings, Operator]:
    contents = open_file(path)
    with reading(path, "an operator file"):
        arrays = {name: stored.read() for name, stored in contents.items()}
        recorded, shape = json.loads(str(arrays.pop("settings"))), tuple(arrays.pop("shape").tolist())
        asked, settings = Settings.of(**given), Settings.of(**{**given, **recorded})
        for name in recorded.keys() & given.keys():
            if getattr(asked, name) != recorded[name]:
                raise InputError(
                    f"{name} is {given[name]}, but {path.name} says {recorded[name]}; leave it "
                    f"out, or move that file away"
                )
        if fixed := sorted(asked.changed().keys() & SCAN_SETTINGS):
            raise InputError(
                f"{fixed[0]} is given, but {path.name} fixes the scan; leave it out, or move that file away"
            )
        own = {name: load_array(given[name], name) for name in arrays if given.get(name)}
        return settings, make_operator(settings, shape, arrays | own)
