"""Operators and problems from settings and from files."""

import json
import math
import os
from collections.abc import Iterator, Mapping, Sequence
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from langevin_lab.errors import InputError
from langevin_lab.io.arrays import (
    OPERATOR_FILE,
    frame_files,
    list_files,
    load_array,
    open_file,
)
from langevin_lab.io.files import PathLike, check_output, reading, writing
from langevin_lab.io.images import BUILT_IN, SUFFIXES, load_image
from langevin_lab.io.stored import check_size
from langevin_lab.operators import Operator
from langevin_lab.problem import Problem, simulate
from langevin_lab.registry import OPERATORS
from langevin_lab.scans.frames import Frames
from langevin_lab.scans.scan import Scan
from langevin_lab.scans.source import Source, is_scan
from langevin_lab.settings import FILE_SETTINGS, GROUPS, NOISE_SETTINGS, Settings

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
        self._reader: Scan | Frames
        if self.files[0].suffix.lower() == ".npy" and bundle.exists():
            self.settings, operator = _from_bundle(bundle, given)
            self._reader = Frames(self.path, self.files, self.settings, operator)
        elif self._operator_name() == "ct":
            scan = Source(self.path, self.files, self.settings, given.get("views"))
            self._reader, self.files = Scan(scan), scan.files
        else:
            self._reader = Frames(self.path, self.files, self.settings, partial(make_operator, self.settings))
        self.many = self._reader.many

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (self.path.absolute(), self._given)

    @property
    def operator(self) -> Operator:
        """That of the first measurement. A scan's slices can differ in their dead pixels."""
        return self._reader.operator if isinstance(self._reader, Frames) else self[0].operator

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


def _from_bundle(path: Path, given: Mapping[str, Any]) -> tuple[Settings, Operator]:
    contents = open_file(path)
    with reading(path, "an operator file"):
        check_size(path.name, [sum(math.prod(stored.shape) for stored in contents.values())])
        arrays = {name: stored.read() for name, stored in contents.items()}
        recorded, shape = json.loads(str(arrays.pop("settings"))), tuple(arrays.pop("shape").tolist())
        # A file from elsewhere must not name other files to read, or a sampler's code to run.
        if foreign := sorted(recorded.keys() - (set(GROUPS["Operator"]) - set(FILE_SETTINGS))):
            raise InputError(
                f"{path.name} sets {foreign[0][:30]}, which an operator file may not; write it with simulate"
            )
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
