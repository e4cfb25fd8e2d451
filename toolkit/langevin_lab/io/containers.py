"""Files that hold many named arrays: NPZ, HDF5 and MATLAB. Each opens as a table from full names to arrays."""

import posixpath
import struct
import zipfile
import zlib
from collections.abc import Iterator
from functools import cache, partial
from pathlib import Path
from typing import Any

import numpy as np

from langevin_lab.errors import InputError
from langevin_lab.io.files import MAX_FILE_BYTES, reading
from langevin_lab.io.stored import MAX_ENTRIES, Index, Stored, check_size

HDF5 = (".h5", ".hdf5", ".hdf", ".nx", ".nxs", ".nxtomo", ".nc")
CONTAINERS = (".npz", ".mat", *HDF5)
MAX_MATLAB_BYTES = 2**30  # unpacked; formats before v7.3 can only be read whole

type Contents = dict[str, Stored]


def open_container(path: Path) -> Contents:
    import h5py

    if path.suffix.lower() == ".npz":
        with reading(path, "an NPZ file"):
            return _open_npz(path)
    if path.suffix.lower() == ".mat" and not h5py.is_hdf5(path):
        return _open_matlab(path)
    with h5py.File(path, "r") as file:
        return _open_hdf5(path, file)


def as_text(value: Any) -> str:
    items = np.ravel(value).tolist()
    return ":".join(item.decode(errors="replace") if isinstance(item, bytes) else str(item) for item in items)


def _open_npz(path: Path) -> Contents:
    contents = {}
    with zipfile.ZipFile(path) as archive:
        members = [member for member in archive.infolist() if member.filename.endswith(".npy")]
        _check_count(path, len(members))
        for member in members:
            with archive.open(member) as file:
                old = np.lib.format.read_magic(file) == (1, 0)
                shape, _, dtype = (np.lib.format.read_array_header_1_0 if old else np.lib.format.read_array_header_2_0)(
                    file
                )
            whole = cache(partial(_read_member, path, member.filename, shape, dtype))
            contents[member.filename[:-4]] = Stored(path, shape, dtype, partial(lambda get, at: get()[at], whole))
    return contents


def _read_member(path: Path, name: str, shape: tuple[int, ...], dtype: np.dtype) -> np.ndarray:
    check_size(path.name, shape, dtype.itemsize)
    with zipfile.ZipFile(path) as archive, archive.open(name) as file:
        return np.lib.format.read_array(file, allow_pickle=False)


def _open_hdf5(path: Path, file: Any) -> Contents:
    """Only hard links are followed, and soft ones by name, so that no other file is ever opened."""
    import h5py

    contents: Contents = {}
    aliases, groups, seen = {}, [("", file)], {file.id}
    entries = 0
    for prefix, group in groups:
        _check_count(path, entries := entries + len(group))
        for key in group:
            name, link = f"{prefix}{key}", group.get(key, getlink=True)
            if isinstance(link, h5py.SoftLink):
                aliases[name] = posixpath.normpath(posixpath.join("/", prefix, link.path)).lstrip("/")
            elif not isinstance(link, h5py.HardLink):
                contents[name] = _elsewhere(path, name)
            elif isinstance(item := group[key], h5py.Dataset):
                contents[name] = _dataset(path, name, item)
            elif isinstance(item, h5py.Group) and item.id not in seen and key != "#refs#":
                seen.add(item.id)
                groups.append((f"{name}/", item))
    return contents | {name: contents[target] for name, target in aliases.items() if target in contents}


def _elsewhere(path: Path, name: str) -> Stored:
    def refuse(_: Index) -> None:
        raise InputError(
            f"{path.name} keeps {name} in another file, and such links are not followed; give that file, or copy "
            "the data into this one"
        )

    return Stored(path, (), np.dtype(object), refuse, {"elsewhere": True})


def _dataset(path: Path, name: str, item: Any) -> Stored:
    if item.is_virtual or item.external:
        return _elsewhere(path, name)
    notes = {key: as_text(item.attrs[key]) for key in ("units", "unit", "axes", "MATLAB_class") if key in item.attrs}
    shape = (0,) if item.shape is None or "MATLAB_empty" in item.attrs else item.shape
    dtype = np.dtype(np.complex128) if item.dtype.names == ("real", "imag") else item.dtype
    stored = Stored(path, shape, dtype, partial(_read_dataset, path, name), notes)
    if notes.get("MATLAB_class") == "char":
        return Stored(path, (), np.dtype("U"), lambda _: "".join(map(chr, stored.read().ravel().tolist())))
    return stored.view(range(len(shape))[::-1]) if "MATLAB_class" in notes else stored


def _read_dataset(path: Path, name: str, index: Index) -> Any:
    import h5py

    with h5py.File(path, "r") as file:
        item = file[name]
        check_size(path.name, item.chunks or (), item.dtype.itemsize)  # a chunk is unpacked whole
        values = item[index]
        return values["real"] + 1j * values["imag"] if item.dtype.names == ("real", "imag") else values


def _open_matlab(path: Path) -> Contents:
    from scipy.io import loadmat, whosmat

    with reading(path, "a MATLAB file", limit=MAX_FILE_BYTES):
        _check_unpacked(path)
        for _, shape, kind in whosmat(path):
            check_size(path.name, shape)
            if kind in ("cell", "struct"):
                _check_count(path, int(np.prod(shape)))
        return {name: Stored.of(path, values) for name, values in _fields("", loadmat(path, simplify_cells=True))}


def _fields(prefix: str, struct: dict[str, Any]) -> Iterator[tuple[str, np.ndarray]]:
    for key, value in struct.items():
        if isinstance(value, dict):
            yield from _fields(f"{prefix}{key}/", value)
        elif isinstance(value, np.ndarray | np.generic | str | int | float) and not key.startswith("__"):
            yield f"{prefix}{key}", np.asarray(value)


def _check_unpacked(path: Path) -> None:
    """Adds up the sizes that the variables declare. Each starts with its type and size, packed or not."""
    with path.open("rb") as file:
        order, total = {b"IM": "<II", b"MI": ">II"}.get(file.read(128)[126:]), 0
        while order and len(tag := file.read(8)) == 8:
            (kind, size), start = struct.unpack(order, tag), file.tell()
            if kind == 15:  # compressed
                total += struct.unpack(order, zlib.decompressobj().decompress(file.read(min(size, 4096)), 8))[1]
            else:
                total += size
            if total > MAX_MATLAB_BYTES:
                raise InputError(
                    f"{path.name} unpacks to more than the limit of {MAX_MATLAB_BYTES:,} bytes; save it with -v7.3"
                )
            file.seek(start + size)


def _check_count(path: Path, count: int) -> None:
    if count > MAX_ENTRIES:
        raise InputError(f"{path.name} has more than the limit of {MAX_ENTRIES:,} entries; save the scan on its own")
