"""NetCDF-4 through h5py. xarray takes longer to import than a quick run takes, and longer to write than a slice."""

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
BARE_AXIS = "This is a netCDF dimension but not a netCDF variable."  # the format's mark for an axis with no values
NAMESAKE = "_nc4_non_coord_"  # its prefix for any other variable that has the name of an axis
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
    import h5py

    with h5py.File(file, "w", track_order=True) as root:
        axes: dict[str, Any] = {}
        taken = {axis for variable in contents.variables.values() for axis in variable.dims}
        # A coordinate is its own axis, so it must be there before the variables that lie along it.
        for name, variable in sorted(contents.variables.items(), key=lambda item: item[1].dims != (item[0],)):
            values, marks = _storable(variable.values)
            key = f"{NAMESAKE}{name}" if name in taken and variable.dims != (name,) else name
            stored = root.create_dataset(key, data=values, track_order=True)
            stored.attrs.update(variable.attrs | marks)
            _label(stored, variable.dims, axes)
        root.attrs.update(contents.attrs)
        if hidden is not None:
            _hide(root.create_group(GROUP, track_order=True), *hidden, axes)


def read(path: Path, names: Iterable[str] | None, attrs: Iterable[str]) -> Contents:
    """Those of the named variables and attributes that the file has, in a small part of xarray's time."""
    import h5py

    with h5py.File(path, locking=False) as file:
        wanted = (key.removeprefix(NAMESAKE) for key in file) if names is None else names
        found = {name: file.get(f"{NAMESAKE}{name}", file.get(name)) for name in wanted}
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
    return item.attrs.get("NAME", b"").startswith(BARE_AXIS.encode())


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


def _hide(group: Any, arrays: Mapping[str, np.ndarray], facts: Mapping[str, Any], axes: dict[str, Any]) -> None:
    """One run of bytes, since NetCDF has no complex or boolean type, and wants a name for each axis."""
    index = {name: (array.dtype.str, array.shape) for name, array in arrays.items()}
    group.attrs.update(format_version=CHECKPOINT_VERSION, arrays=json.dumps(index), facts=json.dumps(facts))
    stored, start = group.create_dataset("bytes", (sum(array.nbytes for array in arrays.values()),), np.uint8), 0
    _label(stored, ("byte",), axes)
    for array in arrays.values():
        stored[start : start + array.nbytes] = array.reshape(-1).view(np.uint8)
        start += array.nbytes


def _label(stored: Any, names: tuple[str, ...], axes: dict[str, Any]) -> None:
    """NetCDF-4 is HDF5 in which each axis is a numbered dimension scale. `axes` holds those made so far."""
    for place, (name, length) in enumerate(zip(names, stored.shape, strict=True)):
        is_coordinate = stored.name == f"/{name}"
        if name not in axes:
            axes[name] = stored if is_coordinate else stored.parent.create_dataset(name, (length,), ">f4")
            axes[name].make_scale(name if is_coordinate else f"{BARE_AXIS}{length:10}")
            axes[name].attrs["_Netcdf4Dimid"] = np.int32(len(axes) - 1)
        if not is_coordinate:
            stored.dims[place].attach_scale(axes[name])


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
