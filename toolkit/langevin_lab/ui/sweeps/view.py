"""A sweep seen along two of its axes: the mean score at each point, and the cells behind it."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import PurePath
from typing import Any

from langevin_lab.sweep.results import SweepResults, label, spread

SCORE_LABELS = {
    "psnr": "PSNR (dB)",
    "ssim": "SSIM",
    "seconds": "Seconds",
    "coverage": "Coverage",
    "ess_per_second": "Effective samples a second",
    "rhat": "R-hat",
    "sharpness": "Sharpness",
    "noise_sigma": "Noise σ",
    "weight_decay_used": "Weight decay used",
}
REPEATS = ("image", "measurement", "seed", "noise_seed")  # averaged over, unless the user picks a value


@dataclass(frozen=True)
class Axis:
    name: str
    values: tuple[Any, ...]

    @property
    def labels(self) -> list[str]:
        """A file's folder is left out where its name is enough."""
        full = [label(value) for value in self.values]
        short = [PurePath(text).name for text in full]
        return short if len(set(short)) == len(full) else full

    @property
    def numeric(self) -> bool:
        return all(map(is_number, self.values))


@dataclass(frozen=True)
class Point:
    column: int  # along `View.x`
    line: int  # along `View.lines`
    mean: float
    std: float
    count: int  # of the cells that have a score
    cells: list[int]


@dataclass(frozen=True)
class View:
    score: str
    x: Axis
    lines: Axis  # it has no name where there is one line
    where: Mapping[str, Any] = field(default_factory=dict)

    def points(self, results: SweepResults) -> list[Point]:
        """In order along each line. A point whose cells are still to run is there, with a NaN mean."""
        groups = results.groups([axis.name for axis in (self.x, self.lines) if axis.name], **self.where)
        columns, lines = ({value: n for n, value in enumerate(axis.values)} for axis in (self.x, self.lines))
        points = []
        for place, cells in groups.items():
            scores = results.scores(self.score, cells)
            line = lines[place[1]] if self.lines.name else 0
            points.append(Point(columns[place[0]], line, *spread(scores), len(scores), cells))
        return sorted(points, key=lambda point: (point.line, point.column))


def axes_of(results: SweepResults) -> dict[str, Axis]:
    """Never empty, so that a sweep of one cell has a plot too."""
    found = results.axes or {"method": [results.rows[0]["method"]]}
    return {name: Axis(name, tuple(values)) for name, values in found.items()}


def usual_axes(axes: Mapping[str, Axis]) -> tuple[str, str]:
    """Numbers along x, and methods as lines."""
    ranked = sorted(axes, key=lambda name: (name in REPEATS, not any(map(is_number, axes[name].values))))
    others = sorted((name for name in ranked[1:] if name not in REPEATS), key=lambda name: name != "method")
    return ranked[0], others[0] if others else ""


def usual_values(results: SweepResults, names: Sequence[str]) -> dict[str, Any]:
    """A value for each setting, such that some cell has them all. A mean over unlike settings would mislead."""
    rows, found = results.rows, {}
    for name in names:
        if name not in REPEATS and (values := [row[name] for row in rows if name in row]):
            found[name] = values[0]
            rows = [row for row in rows if row.get(name, values[0]) == values[0]]
    return found


def is_number(value: Any) -> bool:
    return isinstance(value, int | float) and not isinstance(value, bool) and math.isfinite(value)


def figure(value: float | None) -> str:
    if value is None or math.isnan(value):
        return ""
    return f"{value:,.0f}" if 1000 <= abs(value) < 1e7 else f"{value:#.4g}"
