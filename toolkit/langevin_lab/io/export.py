"""A result's arrays as TIFF, NPY and CSV, and its report as HTML."""

import itertools
import math
import re
import warnings
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from langevin_lab.errors import InputError
from langevin_lab.io.files import PathLike, write, writing

if TYPE_CHECKING:
    from langevin_lab.io.result import Result

FORMATS = {".tif": "tiff", ".tiff": "tiff", ".npy": "npy", ".csv": "csv", ".html": "html", ".htm": "html"}
IMAGEJ_UNITS = {"m": "meter", "cm": "cm", "mm": "mm", "um": "micron", "µm": "micron", "nm": "nm", "inch": "inch"}


def format_of(path: PathLike) -> str:
    if (suffix := Path(path).suffix.lower()) not in FORMATS:
        raise InputError(f"{Path(path).name} names no format that export writes; end it in .tif, .npy, .csv or .html")
    return FORMATS[suffix]


def export_result(result: "Result", path: PathLike, variable: str | None = None, *, overwrite: bool = False) -> None:
    kind = format_of(path)
    if kind == "html":
        from langevin_lab.io.report import to_page

        if variable is not None:
            raise InputError("a report shows the whole result; leave variable out, or give a .tif or .npy file")
        write(path, to_page(result, Path(path).stem).encode(errors="replace"), overwrite=overwrite)
    elif kind == "csv":
        _write_table(path, *_table(result, variable), overwrite=overwrite)
    else:
        found = pick(result.contents.variables, variable or "estimate")
        write_array(path, [found.values], found.values.shape, found.dims, result.contents.attrs, overwrite=overwrite)


def pick(variables: Mapping[str, Any], name: str) -> Any:
    numeric = [key for key, each in variables.items() if each.values.dtype.kind in "biuf" and _is_plain(key)]
    if (key := name.strip().lower().replace("-", "_")) not in numeric:
        raise InputError(f"the result has no variable {name!r}; give one of {', '.join(sorted(numeric))}")
    return variables[key]


def write_array(
    path: PathLike,
    parts: Iterable[np.ndarray],
    shape: tuple[int, ...],
    axes: tuple[str, ...],
    facts: Mapping[str, Any],
    *,
    overwrite: bool,
) -> None:
    """An array of `shape`, as TIFF or NPY. Its `parts` follow along the first axis, held one at a time."""
    with writing(path, overwrite=overwrite) as scratch:
        if format_of(path) == "tiff":
            _write_tiff(scratch, parts, shape, axes, facts)
        else:
            _write_npy(scratch, parts, shape)


def _write_npy(path: Path, parts: Iterable[np.ndarray], shape: tuple[int, ...]) -> None:
    first = next(parts := iter(parts))
    with path.open("wb") as file:
        np.lib.format.write_array_header_1_0(file, {"descr": first.dtype.str, "fortran_order": False, "shape": shape})
        for part in itertools.chain([first], parts):
            file.write(np.ascontiguousarray(part, first.dtype).data)


def _write_tiff(
    path: Path, parts: Iterable[np.ndarray], shape: tuple[int, ...], axes: tuple[str, ...], facts: Mapping[str, Any]
) -> None:
    """An ImageJ hyperstack. ImageJ has no float RGB, so colours, and real and imaginary parts, become channels."""
    import tifffile

    plain = len([axis for axis in axes if axis not in ("channel", "real_imaginary")])
    if plain < 2 or not math.prod(shape):
        raise InputError(f"the variable has axes ({', '.join(axes)}), so it is not an image; give a .csv or .npy file")
    depth, (rows, columns), channels = math.prod(shape[: plain - 2]), shape[plain - 2 : plain], math.prod(shape[plain:])
    planes = (
        np.ascontiguousarray(image[..., channel], np.float32)
        for part in parts
        for image in part.reshape(-1, rows, columns, channels)
        for channel in range(channels)
    )
    notes: dict[str, Any] = {"axes": "ZCYX"} | ({"mode": "composite"} if channels == 3 else {})
    pitch, unit = _length(facts, "pixel_size"), IMAGEJ_UNITS.get(str(facts.get("length_unit")))
    if not (pitch and axes[plain - 2 : plain] == ("row", "column")):
        pitch = None
    elif unit:
        notes["unit"] = unit
    if pitch and axes[0] == "slice":
        notes["spacing"] = _length(facts, "slice_spacing") or pitch
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", ".*truncating ImageJ")  # past 4 GB, ImageJ's own form lists only one page
        tifffile.imwrite(
            path,
            planes,
            shape=(depth, channels, rows, columns),
            dtype=np.float32,
            imagej=True,
            resolution=(1 / pitch, 1 / pitch) if pitch else None,
            metadata=notes,
        )


def _length(facts: Mapping[str, Any], name: str) -> float | None:
    value = facts.get(name)
    return float(value) if isinstance(value, float | int | np.number) and 1e-9 < value < 1e9 else None


def _table(result: "Result", name: str | None) -> tuple[list[str], list[np.ndarray]]:
    """Headings and columns: the traces, one variable beside its axis, or a matrix with no headings."""
    variables = result.contents.variables
    if name is None:
        traces = (key for key, each in variables.items() if each.dims == ("iteration",) and _is_plain(key))
        names = list(dict.fromkeys(["iteration", *traces]))
        return names, [pick(variables, key).values for key in names]
    found = pick(variables, name)
    if len(found.dims) > 2:
        raise InputError(f"{name} has axes ({', '.join(found.dims)}), too many for a table; give a .tif or .npy file")
    if len(found.dims) == 2:
        return [], list(found.values.T)
    names = list(dict.fromkeys([*(axis for axis in found.dims if axis in variables), name.strip().lower()]))
    return names, [np.atleast_1d(pick(variables, key).values) for key in names]


def _write_table(path: PathLike, names: list[str], columns: list[np.ndarray], *, overwrite: bool) -> None:
    with writing(path, overwrite=overwrite) as scratch, scratch.open("w") as file:
        file.writelines([f"{','.join(names)}\n"] if names else [])
        file.writelines(f"{','.join(map(str, row))}\n" for row in zip(*columns, strict=True))


def _is_plain(name: Any) -> bool:
    """A name that a spreadsheet cannot take for a formula."""
    return re.fullmatch(r"[a-z][a-z0-9_]*", str(name)) is not None
