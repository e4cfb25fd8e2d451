"""The cells of a sweep. A cell's file is named by its settings and by the content of its inputs."""

import hashlib
import json
import math
import os
import re
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from functools import cache
from itertools import product
from pathlib import Path
from typing import Any

from langevin_lab.errors import InputError
from langevin_lab.registry import OPERATORS
from langevin_lab.scope import applies
from langevin_lab.settings import FILE_SETTINGS, GROUPS, NOISE_SETTINGS, Settings
from langevin_lab.sweep.grids import SOURCES, Grid
from langevin_lab.sweep.inputs import Inputs, fingerprint

MAX_CELLS = 50_000
DEFAULTS = {name: Settings.param[name].default for name in Settings.names() if name != "image"}
READING = ("size", *GROUPS["Operator"], *GROUPS["Scan"], *NOISE_SETTINGS)  # what turns a file into a problem


@dataclass(frozen=True)
class Slice:
    """One problem in the user's own data, and how to read it again."""

    source: str
    given: dict[str, Any]
    index: int = 0
    digest: str = ""
    error: str = ""  # why it cannot be read


@dataclass(frozen=True)
class Cell:
    settings: dict[str, Any]  # `image` or `measurement`, and each setting that has an effect, with its default
    file: str
    data: Slice | None = None


def plan(grids: list[Grid], inputs: Inputs, limit: int = MAX_CELLS) -> list[Cell]:
    """Each distinct cell. Those that share a measurement come in a row."""
    grids = [_with_files(grid, inputs) for grid in grids]
    check_count(grids, limit)
    cells: dict[str, Cell] = {}
    for grid in grids:
        for cell in _simulated(grid, inputs) if "image" in grid else _measured(grid, inputs):
            if cells.setdefault(cell.file, cell) and len(cells) > limit:
                raise _too_many(limit)
    if all(cell.data and cell.data.error for cell in cells.values()):
        raise InputError(next(cell.data.error for cell in cells.values() if cell.data))
    return list(cells.values())


def check_count(grids: Iterable[Grid], limit: int) -> None:
    """Refuse a vast sweep by arithmetic alone. A stack counts as one measurement until it is read."""
    count = 0
    for grid in grids:
        for operator, method in product(_values(grid, "operator"), _values(grid, "method")):
            names = (*SOURCES, *_affecting(operator, method, "image" in grid))
            count += math.prod(len(grid[name]) for name in (grid.keys() & names) - {"operator", "method"})
            if count > limit:
                raise _too_many(limit)


def axes(settings: Iterable[Mapping[str, Any]]) -> dict[str, list[Any]]:
    """The values of each setting that takes more than one."""
    seen: dict[str, dict[Any, None]] = {name: {} for name in (*SOURCES, *DEFAULTS)}
    for cell in settings:
        for name, value in cell.items():
            seen[name][value] = None
    return {name: list(values) for name, values in seen.items() if len(values) > 1}


def _too_many(limit: int) -> InputError:
    return InputError(f"the sweep has more than {limit:,} cells; shorten its lists, or split it")


def _values(grid: Grid, name: str) -> list[Any]:
    return grid.get(name, [DEFAULTS[name]])


@cache
def _affecting(operator: str, method: str, simulated: bool) -> tuple[str, ...]:
    return tuple(name for name in DEFAULTS if applies(name, operator, method, simulated=simulated))


def _choices(grid: Grid, names: Iterable[str]) -> Iterator[dict[str, Any]]:
    names = list(names)
    return (dict(zip(names, values, strict=True)) for values in product(*(_values(grid, name) for name in names)))


def _with_files(grid: Grid, inputs: Inputs) -> Grid:
    """The grid with its patterns expanded, once every file that it names is known to be there."""
    for name in grid.keys() & (*FILE_SETTINGS, "method"):
        for value in grid[name]:
            for file in inputs.files({name: value}).values():
                if not os.path.exists(path := inputs.path(file)):
                    raise InputError(f"{name} is {value!r}, but {path} is not there; give a path from {inputs.base}")
    source, expand = ("image", inputs.images) if "image" in grid else ("measurement", inputs.matches)
    return grid | {source: list(dict.fromkeys(name for pattern in grid[source] for name in expand(pattern)))}


def _simulated(grid: Grid, inputs: Inputs) -> Iterator[Cell]:
    for image, operator in product(grid["image"], _values(grid, "operator")):
        measuring = [name for name in (*READING, "crop", "seed", "noise_seed") if applies(name, operator, "")]
        for measured in _choices(grid | {"operator": [operator]}, measuring):
            for settings in _with_methods({"image": image} | measured, grid):
                yield _cell(settings, inputs.files(settings), inputs)


def _with_methods(known: dict[str, Any], grid: Grid) -> Iterator[dict[str, Any]]:
    for method in _values(grid, "method"):
        names = _affecting(known["operator"], method, "image" in known)
        for chosen in _choices(grid | {"method": [method]}, (name for name in names if name not in known)):
            yield known | chosen


def _measured(grid: Grid, inputs: Inputs) -> Iterator[Cell]:
    for source, given in product(grid["measurement"], list(_readings(grid))):
        for name, found, data in _slices(source, given, inputs):
            read = {key: found[key] for key in READING if applies(key, found["operator"], "", simulated=False)}
            for settings in _with_methods({"measurement": name} | read, grid):
                files = inputs.files({key: value for key, value in settings.items() if key not in READING})
                yield _cell(settings, files, inputs, data)


def _readings(grid: Grid) -> Iterator[dict[str, Any]]:
    """The ways to read the data. They hold only what the user gave, since the files may say the rest."""
    for operator in grid.get("operator", [None]):
        operators = [operator] if operator else OPERATORS
        names = [name for name in READING if any(applies(name, each, "", simulated=False) for each in operators)]
        own = grid | {"operator": [operator]}
        for given in _choices(own, (name for name in names if name in own)):
            yield {name: value for name, value in given.items() if value is not None}


def _slices(source: str, given: dict[str, Any], inputs: Inputs) -> Iterator[tuple[str, dict[str, Any], Slice]]:
    """Each problem's name, the settings that it was read with, and its place."""
    try:
        measurements = inputs.measurements(source, given)
    except InputError as error:
        yield source, DEFAULTS | given, Slice(source, given, error=str(error))
        return
    unread = {name: None for name in ("views", "masks") if name not in measurements.settings.changed()}
    found = measurements.settings.values() | unread | given  # the data sets those two, and a default would mislead
    for index in range(len(measurements)):
        name = f"{source}/{measurements.name(index)}" if measurements.many else source
        try:
            data = Slice(source, given, index, fingerprint(measurements[index]))
        except InputError as error:
            data = Slice(source, given, index, error=str(error))
        yield name, found, data


def _cell(settings: dict[str, Any], files: dict[str, str], inputs: Inputs, data: Slice | None = None) -> Cell:
    changed = {name: value for name, value in settings.items() if value != DEFAULTS.get(name)}
    contents = {name: inputs.digest(file) for name, file in files.items()}
    key = hashlib.sha256(json.dumps([changed, contents, data and data.digest], sort_keys=True).encode()).hexdigest()
    words = (Path(settings.get("image") or settings["measurement"]).stem, settings["method"].rpartition(":")[2])
    stem = "-".join(re.sub(r"[^A-Za-z0-9]+", "-", word).strip("-")[:40] or "x" for word in words)
    return Cell(settings, f"{stem}-{key[:16]}.nc", data)
