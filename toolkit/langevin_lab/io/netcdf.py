"""Writing NetCDF-4 without xarray, which takes longer to import than a quick run takes."""

import io
import json
import math
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np

from langevin_lab.io.files import PathLike, check_version, writing

GROUP = "checkpoint"  # `xarray.open_dataset` shows the root alone
CHECKPOINT_VERSION = 1
MAX_RESULT_BYTES = 2**33  # once unpacked

type Hidden = tuple[Mapping[str, np.ndarray], Mapping[str, Any]]  # contiguous arrays, and facts as JSON values


@dataclass(frozen=True)
class Variable:
    dims: tuple[str, ...]
    values: np.ndarray
    attrs: dict[str, Any] = field(default_factory=dict)


@dataclass(frozen=True)
class Contents:
    """What a file holds, under the names that an `xarray.Dataset` gives it."""

    variables: dict[str, Variable]
    attrs: dict[str, Any]


def save(path: PathLike, contents: Any, hidden: Hidden | None = None, *, overwrite: bool) -> None:
    """Arrays go straight to the disk, so this needs no second copy of them."""
    with writing(path, overwrite=overwrite) as scratch, _Shielded(scratch) as file:
        try:
            dump(file, contents, hidden)
        finally:
            if file.error is not None:
                raise file.error


def dump(file: BinaryIO | io.FileIO, contents: Any, hidden: Hidden | None = None) -> None:
    """`contents` is a `Contents` or an `xarray.Dataset`."""
    import h5netcdf

    with h5netcdf.File(file, "w") as root:
        for variable in contents.variables.values():
            for axis, length in zip(variable.dims, variable.values.shape, strict=True):
                if axis not in root.dimensions:
                    root.dimensions[axis] = length
        for name, variable in contents.variables.items():
            values, marks = _storable(variable.values)
            root.create_variable(name, variable.dims, values.dtype, data=values).attrs.update(variable.attrs | marks)
        root.attrs.update(contents.attrs)
        if hidden is not None:
            _hide(root.create_group(GROUP), *hidden)


def read(path: Path, names: Iterable[str] | None, attrs: Iterable[str]) -> Contents:
    """Those of the named variables and attributes that the file has, in a small part of xarray's time."""
    import h5py

    with h5py.File(path, locking=False) as file:
        found = {name: file.get(name) for name in (file if names is None else names)}
        variables = {
            name: Variable(_axes(item), np.asarray(item[()]))
            for name, item in found.items()
            if isinstance(item, h5py.Dataset) and item.nbytes <= MAX_RESULT_BYTES and not _is_bare_axis(item)
        }
        facts = {name: file.attrs[name] for name in attrs if name in file.attrs}
    return Contents(variables, {name: _scalar(it) for name, it in facts.items() if not isinstance(it, h5py.Empty)})


def _axes(item: Any) -> tuple[str, ...]:
    return tuple((axis[0] if len(axis) else item).name.lstrip("/") for axis in item.dims)


def _is_bare_axis(item: Any) -> bool:
    return item.attrs.get("NAME", b"").startswith(b"This is a netCDF dimension")


def _scalar(value: Any) -> Any:
    return value.item() if hasattr(value, "item") else value


def read_hidden(path: Path) -> tuple[dict[str, np.ndarray], dict[str, Any]] | None:
    import h5py

    with h5py.File(path, locking=False) as file:
        if (group := file.get(GROUP)) is None:
            return None
        check_version(f"the checkpoint in {path.name}", int(np.max(group.attrs["format_version"])), CHECKPOINT_VERSION)
        arrays, start, stored = {}, 0, group["bytes"]
        for name, (kind, shape) in json.loads(group.attrs["arrays"]).items():
            size = np.dtype(kind).itemsize * math.prod(shape)
            arrays[name] = stored[start : start + size].view(kind).reshape(shape)
            start += size
        return arrays, json.loads(group.attrs["facts"])


def _hide(group: Any, arrays: Mapping[str, np.ndarray], facts: Mapping[str, Any]) -> None:
    """One run of bytes, since NetCDF has no complex or boolean type, and wants a name for each axis."""
    index = {name: (array.dtype.str, array.shape) for name, array in arrays.items()}
    group.attrs.update(format_version=CHECKPOINT_VERSION, arrays=json.dumps(index), facts=json.dumps(facts))
    group.dimensions["byte"] = sum(array.nbytes for array in arrays.values())
    stored, start, small = group.create_variable("bytes", ("byte",), np.uint8), 0, []
    for number, array in enumerate(arrays.values(), 1):  # a write has a fixed cost, so small arrays share one
        parts = [array.reshape(-1).view(np.uint8)] if array.nbytes > 2**16 else []
        small += [] if parts else [array.reshape(-1).view(np.uint8)]
        if small and (parts or number == len(arrays)):
            parts, small = [np.concatenate(small), *parts], []
        for part in filter(len, parts):
            stored[start : start + len(part)] = part
            start += len(part)


def _storable(values: np.ndarray) -> tuple[np.ndarray, dict[str, str]]:
    import h5py

    if values.dtype.kind in "UOT":
        return np.array(values.tolist(), h5py.string_dtype()), {}
    return (values.astype(np.int8), {"dtype": "bool"}) if values.dtype == bool else (values, {})  # as xarray marks it


class _Shielded(io.FileIO):
    """Keeps a failed write from HDF5, which could not close the file after one."""

    def __init__(self, path: Path) -> None:
        super().__init__(path, "w+")
        self.error: OSError | None = None

    def write(self, content: Any) -> int:
        left = whole = memoryview(content).cast("B")
        while left and self.error is None:
            try:
                left = left[super().write(left) :]
            except OSError as error:
                self.error = error
        return len(whole)

    def truncate(self, size: int | None = None) -> int:
        try:
            return super().truncate(size)
        except OSError as error:
            self.error = self.error or error
            return size or 0
