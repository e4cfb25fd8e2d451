"""The settings that a browser may give, and how large they may be."""

from collections.abc import Mapping
from typing import Any

import param

from langevin_lab import scope
from langevin_lab.errors import InputError
from langevin_lab.registry import METHODS, OPERATORS, SAMPLERS
from langevin_lab.settings import FILE_SETTINGS, GROUPS, Settings

_NAMES = (name for topic, group in GROUPS.items() if topic not in ("Training", "Scan") for name in group)
_NOT_HERE = (*FILE_SETTINGS, "tile")  # a browser gives files as uploads, and the app's images need no tiles
OFFERED = tuple(name for name in _NAMES if name not in _NOT_HERE)
SCAN = tuple(name for name in GROUPS["Scan"] if name not in _NOT_HERE)  # offered as well, for an uploaded measurement
MEASURED_DEFAULTS: dict[str, Any] = {name: Settings.param[name].default for name in (*OFFERED, *SCAN)}
DEFAULTS: dict[str, Any] = {name: MEASURED_DEFAULTS[name] for name in OFFERED} | {"size": 128}
LIMITS = {"size": 256, "views": 360, "masks": 16, "iterations": 100_000, "chains": 4, "keep_samples": 64}
MEASURED_LIMITS = LIMITS | {"size": 512}
_IN_THE_DATA = ("views", "masks", "mask_kind", "fraction")  # a measurement's shape, or its mask, tells these


def checked(values: Mapping[str, Any], *, simulated: bool = True) -> Settings:
    """Settings from a browser's values, which may be text. Blanks take the default, and other names are dropped."""
    defaults, limits = (DEFAULTS, LIMITS) if simulated else (MEASURED_DEFAULTS, MEASURED_LIMITS)
    given = defaults | {name: _parsed(name, values[name]) for name in defaults if values.get(name) not in (None, "")}
    operator = Settings.of(operator=given["operator"]).operator
    if given["method"] not in (suited := methods_for(operator)):
        raise InputError(f"method is {given['method']!r}; with operator {operator}, give one of {', '.join(suited)}")
    settings = Settings.of(**given)
    for name, limit in limits.items():
        if (value := getattr(settings, name) or 0) > limit:
            raise InputError(f"{name} is {value:,}, and the app takes at most {limit:,}; use the command line for more")
    if isinstance(settings.slice, str):
        raise InputError(f"slice is {settings.slice}, and the app takes one slice; use the command line for a volume")
    return settings


def applies(name: str, operator: str, method: str, *, simulated: bool = True) -> bool:
    """Whether a setting gets a control."""
    if simulated and name in FILE_SETTINGS and name != "prior":
        return False
    if not simulated and (name in _IN_THE_DATA or (name == "size" and operator != "ct")):
        return False
    return scope.applies(name, operator, method, simulated=simulated)


def methods_for(operator: str) -> list[str]:
    return [name for name, entry in (SAMPLERS | METHODS).items() if operator in (entry.operators or OPERATORS)]


def as_text(value: Any) -> str:
    """What `checked` reads back as the same value."""
    if value is None or isinstance(value, str):
        return value or ""
    return str(value).lower().removesuffix(".0")


def _parsed(name: str, value: Any) -> Any:
    field = Settings.param[name]
    if not isinstance(value, str):
        return value
    if isinstance(field, param.Boolean):
        return {"true": True, "false": False}.get(value.lower(), value)
    try:
        if isinstance(field, param.Number):
            return int(value) if isinstance(field, param.Integer) else float(value)
    except ValueError:
        pass  # `Settings` words the refusal
    return value
