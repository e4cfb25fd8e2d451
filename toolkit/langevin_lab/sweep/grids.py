"""A sweep file, read into grids of checked values."""

import difflib
import tomllib
from collections.abc import Iterable, Mapping
from typing import Any

import param

from langevin_lab.errors import InputError
from langevin_lab.io.files import PathLike, reading
from langevin_lab.settings import NOISE_SETTINGS, Settings

MAX_FILE_BYTES = 2**20
MAX_VALUES = 2000  # of one setting, in all grids; files are not counted
SOURCES = ("image", "measurement")
_PLURALS = {"images": "image", "measurements": "measurement", "grids": "grid"}
_KEYS = (*_PLURALS, "repeats", *Settings.names())

type Grid = dict[str, list[Any]]  # the values of each setting, and of one of `SOURCES`


def read(path: PathLike) -> dict[str, Any]:
    with reading(path, "a sweep file in UTF-8", limit=MAX_FILE_BYTES) as file:
        return parse(file.read_text(encoding="utf-8-sig"), file.name)


def parse(text: str, name: str) -> dict[str, Any]:
    try:
        return tomllib.loads(text)
    except (ValueError, RecursionError) as error:
        raise InputError(
            f'{name} is not TOML ({error}); write lines such as snr = [40, 50] and images = ["slices/*.npy"]'
        ) from None


def grids(spec: Mapping[str, Any]) -> list[Grid]:
    """One grid for each `[[grid]]`, on top of the keys above them; or one of those keys alone."""
    shared = _named(spec)
    tables = _listed(shared.pop("grid", [{}]))
    if not tables or not all(isinstance(table, Mapping) for table in tables):
        raise InputError("grid is not a list of tables; start each one with a line [[grid]]")
    check = _Checker()
    common = check.grid(shared)
    found = [_complete(common, check.grid(_named(table))) for table in tables]
    if len({"image" in grid for grid in found}) > 1:
        raise InputError("one grid has images and another has measurements; make them two sweeps")
    return found


def _named(table: Mapping[str, Any]) -> dict[str, Any]:
    found = {}
    for key, value in table.items():
        name = str(key).strip().lower().replace("-", "_")
        if (name := _PLURALS.get(name, name)) in found:
            raise InputError(f"{key} is given twice; put its values in one list")
        found[name] = value
    return found


def _listed(value: Any) -> Any:
    if isinstance(value, range | list | tuple):
        return value
    return list(value) if getattr(value, "ndim", 0) else [value]


class _Checker:
    """Checks each value once, by itself, since checking each cell would take too long."""

    def __init__(self) -> None:
        self._known: dict[str, dict[str, Any]] = {}

    def grid(self, table: Mapping[str, Any]) -> Grid:
        return {name: self._axis(name, value) for name, value in table.items()}

    def _axis(self, name: str, given: Any) -> list[Any]:
        if isinstance(given, Mapping):
            raise InputError(f"[{name}] is a table; put settings at the top of the file, or under [[grid]]")
        if name not in (*_KEYS, *SOURCES):
            near = difflib.get_close_matches(name, _KEYS, 1)
            remedy = f"did you mean {near[0]}?" if near else f"the keys are {', '.join(_KEYS)}"
            raise InputError(f"there is no setting named {name!r}; {remedy}")
        if not (values := _listed(given)):
            raise InputError(f"{name} is an empty list, which leaves no cell; give a value, or leave it out")
        if name == "repeats":
            if type(given) is not int or not 1 <= given <= MAX_VALUES:
                raise InputError(f"repeats is {given!r}; give one whole number from 1 to {MAX_VALUES:,}")
            return [given]
        if name in SOURCES:
            return list(dict.fromkeys(_path(name, value) for value in values))
        known = self._known.setdefault(name, {})
        if len(values) > MAX_VALUES or len(known.keys() | map(repr, values)) > MAX_VALUES:
            raise InputError(f"{name} has more than {MAX_VALUES:,} values; give fewer")
        known |= {repr(value): _value(name, value) for value in values if repr(value) not in known}
        return list(dict.fromkeys(known[repr(value)] for value in values))


def _path(name: str, value: Any) -> str:
    if not (isinstance(value, str) or hasattr(value, "__fspath__")) or not str(value).strip() or "\0" in str(value):
        raise InputError(f"{name}s holds {value!r}; give names or paths, each in quotes")
    return str(value)


def _value(name: str, value: Any) -> Any:
    """One form for each value, so that 50 and 50.0 make one cell. An empty text is the default."""
    field = Settings.param[name]
    if value is None or (isinstance(value, str) and not value.strip()):
        return field.default
    if isinstance(value, bool) and not isinstance(field, param.Boolean):
        raise InputError(f"{name} is {str(value).lower()}, but it is no switch. {field.doc}")
    if isinstance(field, param.Number):
        value = _number(value, whole=isinstance(field, param.Integer))
    return getattr(Settings.of(**{name: value}), name)


def _number(value: Any, *, whole: bool) -> Any:
    try:
        number = float(value)
    except (TypeError, ValueError, OverflowError):
        return value  # `Settings` words the refusal
    if whole and isinstance(value, int):
        return value  # a large seed would be rounded as a float
    return int(number) if whole and number.is_integer() else number


def _complete(common: Grid, own: Grid) -> Grid:
    """A grid's own noise replaces the shared noise, of whatever kind; and so for its images or measurements."""
    replaced = [name for rivals in (SOURCES, NOISE_SETTINGS) if own.keys() & rivals for name in rivals]
    grid = {name: values for name, values in common.items() if name not in replaced} | own
    if len(sources := grid.keys() & SOURCES) != 1:
        found = "both images and measurements" if sources else "no images"
        raise InputError(f'the sweep has {found}; give either images = ["head"] or measurements = ["scans/*.npy"]')
    Settings.of(**{name: _first_set(grid[name]) for name in NOISE_SETTINGS if name in grid})
    if repeats := grid.pop("repeats", None):
        first, *others = grid.get("seed", [0])
        if others:
            raise InputError("there are both repeats and a list of seeds; give one of them")
        Settings.of(seed=first + repeats[0] - 1)
        grid["seed"] = list(range(first, first + repeats[0]))
    return grid


def _first_set(values: Iterable[Any]) -> Any:
    return next((value for value in values if value is not None), None)
