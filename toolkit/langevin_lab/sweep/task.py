"""One cell on its way to a worker and back. The worker sees none of the client's files."""

import json
import os
import tempfile
import time
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

from langevin_lab.errors import InputError
from langevin_lab.registry import OPERATORS
from langevin_lab.settings import GROUPS, Settings
from langevin_lab.sweep.cells import DEFAULTS, READING, Cell
from langevin_lab.sweep.inputs import Inputs, fingerprint

if TYPE_CHECKING:
    from langevin_lab.problem import Problem

_latest: dict[str, tuple[tuple[Any, ...], Any]] = {}  # the image and the operator of this process's last cell


@dataclass(frozen=True)
class Task:
    file: str  # of the result
    settings: dict[str, Any]
    contents: dict[str, tuple[Path, bytes]]  # by setting: the client's path, and what that file holds
    problem: "Problem | None"  # the user's own data is read by the client; a known image is measured by the worker


@dataclass(frozen=True)
class Answer:
    content: bytes  # the result file
    attributes: dict[str, Any]
    cost: float  # seconds, with reading and packing


def pack(cell: Cell, inputs: Inputs) -> Task:
    settings = {name: value for name, value in cell.settings.items() if value not in (None, DEFAULTS.get(name))}
    files, problem = inputs.files(settings), None
    if data := cell.data:
        if data.error:
            raise InputError(data.error)
        problem = inputs.measurements(data.source, data.given)[data.index]
        if fingerprint(problem) != data.digest:
            raise InputError(f"{data.source} changed while the sweep ran; run the sweep again")
        del settings["measurement"]
        files = {name: file for name, file in files.items() if name not in READING}
    contents = {name: (inputs.path(file), inputs.content(file)) for name, file in files.items()}
    return Task(cell.file, inputs.located(settings), contents, problem)


def perform(task: Task) -> Answer:
    from langevin_lab.api import reconstruct

    started = time.perf_counter()
    with tempfile.TemporaryDirectory(prefix="langevin-cell-") as scratch:
        settings, homes = _unpack(task, Path(scratch))
        try:
            result = reconstruct(task.problem or _simulated(task, Settings.of(**settings)), **settings)
        except InputError as error:
            raise InputError(_at_home(str(error), homes)) from None
    recorded = {name: _at_home(value, homes) for name, value in result.settings.items()}
    result.contents.attrs["settings"] = json.dumps(recorded)
    return Answer(result.to_bytes(), dict(result.contents.attrs), time.perf_counter() - started)


def operator_key(settings: Mapping[str, Any]) -> tuple[Any, ...]:
    """Cells with one key are best run in a row, since a projector can take longer to build than a cell to run."""
    return tuple(settings.get(name) for name in ("size", *GROUPS["Operator"]))


def forget() -> None:
    """Free what this process keeps for its next cell."""
    _latest.clear()


def _simulated(task: Task, settings: Settings) -> "Problem":
    from langevin_lab.measurements import make_operator, make_problem, settings_image

    source, entry = str(settings.image), OPERATORS[settings.operator]
    key = (task.contents.get("image", source), settings.size, settings.crop, entry.colour)
    image = _reused("image", key, lambda: settings_image(settings, source))
    files = [task.contents.get(name) for name in entry.settings]
    kind = (image.shape[:2], operator_key(task.settings), files, entry.random and settings.measurement_seed)
    return make_problem(settings, image, _reused("operator", kind, lambda: make_operator(settings, image.shape[:2])))


def _reused[T](kind: str, key: tuple[Any, ...], build: Callable[[], T]) -> T:
    if (kept := _latest.get(kind)) is None or kept[0] != key:
        kept = _latest[kind] = key, build()
    return kept[1]


def _unpack(task: Task, scratch: Path) -> tuple[dict[str, Any], dict[str, str]]:
    """Settings that point at copies of the files, and the client's path of each copy."""
    settings, homes = dict(task.settings), {}
    for name, (home, content) in task.contents.items():
        (scratch / name).mkdir()
        (copy := scratch / name / home.name).write_bytes(content)
        settings[name] = settings[name].replace(os.fspath(home), os.fspath(copy), 1)
        homes[os.fspath(copy)] = os.fspath(home)
    return settings, homes


def _at_home(value: Any, homes: Mapping[str, str]) -> Any:
    for copy, home in homes.items():
        value = value.replace(copy, home) if isinstance(value, str) else value
    return value
