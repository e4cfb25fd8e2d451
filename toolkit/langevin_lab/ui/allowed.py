"""The settings that a browser may give, and how large they may be."""

from collections.abc import Mapping
from typing import Any

import param

from langevin_lab.errors import InputError
from langevin_lab.registry import METHODS, OPERATORS, SAMPLERS
from langevin_lab.settings import FILE_SETTINGS, GROUPS, Settings

_NAMES = (name for topic, group in GROUPS.items() if topic != "Training" for name in group)
OFFERED = tuple(name for name in _NAMES if name not in FILE_SETTINGS)
DEFAULTS: dict[str, Any] = {name: Settings.param[name].default for name in OFFERED} | {"size": 128}
LIMITS = {"size": 256, "views": 360, "masks": 16, "iterations": 100_000, "chains": 4, "keep_samples": 64}


def checked(values: Mapping[str, Any]) -> Settings:
    """Settings from a browser's values, which may be text. Blanks take the default, and other names are dropped."""
    given = {name: _parsed(name, values[name]) for name in OFFERED if values.get(name) not in (None, "")}
    if "method" in given and given["method"] not in SAMPLERS | METHODS:
        raise InputError(f"method is {given['method']!r}; give one of {', '.join(SAMPLERS | METHODS)}")
    settings = Settings.of(**DEFAULTS | given)
    for name, limit in LIMITS.items():
        if (value := getattr(settings, name) or 0) > limit:
            raise InputError(f"{name} is {value:,}, and the app takes at most {limit:,}; use the command line for more")
    return settings


def applies(name: str, operator: str, method: str) -> bool:
    """Whether a setting has any effect with this operator and method."""
    if name in GROUPS["Operator"]:
        return name == "operator" or name in OPERATORS[operator].settings
    if name == "method" or name not in GROUPS["Method"] or name in (SAMPLERS | METHODS)[method].settings:
        return True
    if name in ("level", "chains", "keep_samples"):  # for any method that draws samples
        return method in SAMPLERS or "burn_in" in METHODS[method].settings
    someone_elses = any(name in entry.settings for entry in SAMPLERS.values())
    return method in SAMPLERS and not someone_elses


def methods_for(operator: str) -> list[str]:
    return [name for name, entry in (SAMPLERS | METHODS).items() if operator in (entry.operators or (operator,))]


def as_text(value: Any) -> str:
    """What `checked` reads back as the same value."""
    return "" if value is None else str(value).lower().removesuffix(".0")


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
