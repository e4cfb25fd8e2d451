"""Operators and problems from settings and from files."""

import json
import os
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from langevin_lab.errors import InputError
from langevin_lab.io.arrays import OPERATOR_FILE, list_files, load_array, load_bundle
from langevin_lab.io.files import PathLike, check_output, reading, writing
from langevin_lab.io.images import BUILT_IN, SUFFIXES, load_image
from langevin_lab.operators import Operator
from langevin_lab.problem import Problem, simulate
from langevin_lab.registry import OPERATORS
from langevin_lab.settings import FILE_SETTINGS, NOISE_SETTINGS, Settings


def make_operator(settings: Settings, shape: tuple[int, int], known: Mapping[str, Any] | None = None) -> Operator:
    """The operator that `settings` name, for images of `shape`. `known` options, such as masks, come before theirs."""
    entry = OPERATORS[settings.operator]
    options = settings.given(entry.settings) | dict(known or {})
    options |= {name: load_array(options[name]) for name in FILE_SETTINGS if isinstance(options.get(name), str)}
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
    """A file or a folder of the user's own measurements, with the operator that took them.

    The operator comes from an `operator.npz` beside them, if there is one, and else from the settings.
    """

    def __init__(self, source: PathLike, given: Mapping[str, Any]) -> None:
        self.files = list_files(source) if os.path.isdir(source) else [Path(source)]
        first = load_array(self.files[0])
        if (bundle := self.files[0].with_name(OPERATOR_FILE)).exists():
            self.settings, self.operator = _from_bundle(bundle, given)
        else:
            if "operator" not in given:
                raise InputError(f"the operator is not given; give one of {', '.join(OPERATORS)}")
            self.settings = Settings.of(**given)
            entry = OPERATORS[self.settings.operator]
            if entry.random and self.settings.mask is None:
                raise InputError(
                    f"operator {self.settings.operator} needs its masks; give --mask, or put "
                    f"{OPERATOR_FILE} beside the data"
                )
            shape, options = entry.load().fitting(first.shape, self.settings.size)
            if clash := next((name for name in options if given.get(name, options[name]) != options[name]), None):
                raise InputError(
                    f"{self.files[0].name} has {options[clash]} {clash}, but {given[clash]} are given; match them"
                )
            self.operator = make_operator(self.settings, shape, options)
        self.stack = first if self._is_stack(first) and len(self.files) == 1 else None
        self.many = os.path.isdir(source) or self.stack is not None

    def __len__(self) -> int:
        return len(self.files if self.stack is None else self.stack)

    def __iter__(self) -> Iterator[Problem]:
        return (self[index] for index in range(len(self)))

    def name(self, index: int) -> str:
        return self.files[index].stem if self.stack is None else f"{self.files[0].stem}_{index:04}"

    def __getitem__(self, index: int) -> Problem:
        values = load_array(self.files[index]) if self.stack is None else self.stack[index]
        try:
            return Problem(self.operator, values, **self.settings.given(NOISE_SETTINGS))
        except InputError as error:
            raise InputError(f"{self.name(index)}: {error}") from None

    def _is_stack(self, values: np.ndarray) -> bool:
        one = tuple(self.operator.blank.shape)
        return values.shape[1:] in (one, (*one, 3))


def _from_bundle(path: Path, given: Mapping[str, Any]) -> tuple[Settings, Operator]:
    arrays = load_bundle(path)
    with reading(path, "an operator file"):
        recorded, shape = json.loads(str(arrays.pop("settings"))), tuple(arrays.pop("shape").tolist())
        asked, settings = Settings.of(**given), Settings.of(**{**given, **recorded})
        for name in recorded.keys() & given.keys():
            if getattr(asked, name) != recorded[name]:
                raise InputError(
                    f"{name} is {given[name]}, but {path.name} says {recorded[name]}; leave it "
                    f"out, or move that file away"
                )
        own = {name: load_array(given[name]) for name in arrays if given.get(name)}
        return settings, make_operator(settings, shape, arrays | own)
