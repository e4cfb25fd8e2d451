"""A sweep's results, as labelled tables."""

import json
import math
import time
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from functools import cached_property
from itertools import product
from pathlib import Path
from typing import TYPE_CHECKING, Any

from langevin_lab.errors import InputError
from langevin_lab.io.files import PathLike, check_version, reading
from langevin_lab.sweep import cells
from langevin_lab.sweep.folder import ENDED, FORMAT_VERSION, INDEX, PULSE_SECONDS, SCORES, Row, columns

if TYPE_CHECKING:
    import pandas
    import xarray

    from langevin_lab.io.result import Result

MAX_POINTS = 10_000_000  # in the product of the axes
UNSET = "default"  # labels a setting that was left to the operator, sampler or preset


class SweepResults:
    """`table` has a row a cell, `to_xarray()` a dimension an axis, and `result(row)` a cell's images and traces."""

    def __init__(self, folder: Path, index: Mapping[str, Any]) -> None:
        self.folder = folder
        self.rows: list[Row] = index["cells"]
        self.running: bool = index["running"]
        self.time_left: str = index["time_left"]  # in words; empty until a cell has ended
        self.kept: int = index["kept"]  # cells that the last pass found done
        self.counts = Counter(row["status"] for row in self.rows)
        found = cells.axes({name: row[name] for name in index["axes"] if name in row} for row in self.rows)
        self.axes = {name: _ordered(values) for name, values in found.items()}

    def __len__(self) -> int:
        return len(self.rows)

    @cached_property
    def table(self) -> "pandas.DataFrame":
        """The columns of `summary.csv`. A setting is missing where it has no effect."""
        import pandas

        table = pandas.DataFrame(self.rows, columns=columns(self.rows, list(self.axes)))
        return table.astype(dict.fromkeys(SCORES, float)).rename_axis("cell")

    def result(self, cell: Any = None, **where: Any) -> "Result":
        """The cell with this number, this row of `table`, or these settings: `result(method="tv", snr=40)`."""
        from langevin_lab.io.result import load

        return load(self.path(cell, **where))

    def path(self, cell: Any = None, **where: Any) -> Path:
        if (row := self._row(cell, where))["status"] not in ENDED:
            raise InputError(f"that cell has no result: {row.get('message') or 'it has not run yet'}")
        return self.folder / Path(row["file"]).name

    def groups(self, by: Sequence[str], **where: Any) -> dict[tuple[Any, ...], list[int]]:
        """The cells at each combination of the settings `by`, among those that match `where`.

        A cell that a setting does not affect counts at each of its values.
        """
        if unknown := {*by, *where} - {*cells.DEFAULTS, "image", "measurement"}:
            raise InputError(f"there is no setting named {min(unknown)!r}; the axes are {', '.join(self.axes)}")
        found = defaultdict(list)
        where = {name: None if value == UNSET else value for name, value in where.items()}
        for number, row in enumerate(self.rows):
            if all(row.get(name, value) == value for name, value in where.items()):
                for place in self._places(row, by):
                    found[place].append(number)
        return dict(found)

    def scores(self, score: str, numbers: Sequence[int]) -> list[float]:
        """Of the cells that finished. A diverged chain's score would pass for a poor one, so it is left out."""
        rows = (self.rows[number] for number in numbers)
        return [row[score] for row in rows if row["status"] == "finished" and score in row]

    def compare(self, *by: str, score: str = "psnr", **where: Any) -> "pandas.DataFrame":
        """A score's `mean` and `std` over the other axes, from the `count` finished cells of `cells` in all."""
        import pandas

        if score not in SCORES or not by:
            raise InputError(f"give settings to compare, and a score among {', '.join(SCORES)}")
        rows = [
            (*map(_named, place), *spread(values := self.scores(score, numbers)), len(values), len(numbers))
            for place, numbers in self.groups(by, **where).items()
        ]
        return pandas.DataFrame(rows, columns=[*by, "mean", "std", "count", "cells"]).set_index(list(by))

    def to_xarray(self) -> "xarray.Dataset":
        """A cell that an axis does not affect is repeated along it. Where there is no cell, scores are NaN."""
        import numpy as np
        import xarray

        if math.prod(shape := tuple(map(len, self.axes.values()))) > MAX_POINTS:
            raise InputError(f"the axes span more than {MAX_POINTS:,} points; use `table` instead")
        numbers = np.full(shape, -1)
        positions = {name: {value: n for n, value in enumerate(values)} for name, values in self.axes.items()}
        for number, row in enumerate(self.rows):
            numbers[tuple(at[row[name]] if name in row else slice(None) for name, at in positions.items())] = number
        fills = dict.fromkeys(SCORES, math.nan) | {"status": "", "file": ""}
        values = {name: np.array([*(row.get(name, fill) for row in self.rows), fill]) for name, fill in fills.items()}
        variables = {name: column[numbers] for name, column in values.items()} | {"cell": numbers}
        return xarray.Dataset(
            {name: (tuple(self.axes), array) for name, array in variables.items()},
            {name: _coordinate(values) for name, values in self.axes.items()},
        )

    def summary(self) -> str:
        parts = (f"{self.counts[name]:,} {name}" for name in (*ENDED, "failed", "waiting") if self.counts[name])
        return f"{len(self):,} cell{'s' * (len(self) != 1)}: {', '.join(parts)}"

    def __repr__(self) -> str:
        return f"<Sweep of {self.summary()}>"

    def _repr_html_(self) -> str:
        shown = self.table[[*self.axes, "status", "psnr", "ssim", "seconds", "coverage"]].dropna(axis=1, how="all")
        return shown.to_html(max_rows=40, na_rep="", float_format="{:.4g}".format)

    def _row(self, cell: Any, where: Mapping[str, Any]) -> Row:
        if cell is None:
            if len(numbers := self.groups((), **where).get((), [])) != 1:
                raise InputError(f"{len(numbers):,} cells match; give one value for each of {', '.join(self.axes)}")
            return self.rows[numbers[0]]
        if hasattr(cell, "__index__") and -len(self) <= cell < len(self):
            return self.rows[cell]
        file = cell.get("file") if isinstance(cell, Mapping) else getattr(cell, "file", None)
        if not (isinstance(file, str) and file in self._by_file):
            raise InputError(f"there is no such cell; give a number below {len(self):,}, or one row of `table`")
        return self._by_file[file]

    @cached_property
    def _by_file(self) -> dict[str, Row]:
        return {row["file"]: row for row in self.rows}

    def _places(self, row: Row, by: Sequence[str]) -> Iterator[tuple[Any, ...]]:
        return product(*([row[name]] if name in row else self.axes.get(name, [None]) for name in by))


def load_sweep(folder: PathLike) -> SweepResults:
    """Open the folder of a sweep, which may still be running."""
    if not (path := Path(folder, INDEX)).exists():
        raise InputError(f"{folder} holds no {INDEX}; give the folder that a sweep wrote")
    with reading(path, "a sweep's index"):
        index = json.loads(path.read_bytes())
        check_version(INDEX, index["format_version"], FORMAT_VERSION)
        index["running"] &= time.time() - path.stat().st_mtime < 6 * PULSE_SECONDS  # or else it was killed
        if not index["cells"] or not all({"method", "file", "status"} <= row.keys() for row in index["cells"]):
            raise ValueError("its cells are missing")
        return SweepResults(Path(folder), index)


def spread(values: Sequence[float]) -> tuple[float, float]:
    """The mean and the sample standard deviation, each NaN where there are too few values."""
    mean = sum(values) / len(values) if values else math.nan
    return mean, math.sqrt(sum((x - mean) ** 2 for x in values) / (len(values) - 1)) if len(values) > 1 else math.nan


def label(value: Any) -> str:
    """A setting's value as short text."""
    if isinstance(value, float):
        return f"{value:.12g}"
    return str(_named(value)).encode(errors="replace").decode()


def described(row: Row, axes: Iterable[str]) -> str:
    """What tells a cell from the others."""
    names = dict.fromkeys(("image", "measurement", "method", *axes))
    return " ".join(f"{name}={label(row[name])}" for name in names if name in row)


def _ordered(values: list[Any]) -> list[Any]:
    """Numbers in order, after any words, which stay as they were given."""
    numbers = sorted(value for value in values if isinstance(value, int | float))
    return [value for value in values if not isinstance(value, int | float)] + numbers


def _named(value: Any) -> Any:
    return UNSET if value is None else value


def _coordinate(values: list[Any]) -> Any:
    import numpy as np

    labels = list(map(_named, values))
    return np.array(labels, dtype=object if len({isinstance(label, str) for label in labels}) > 1 else None)
