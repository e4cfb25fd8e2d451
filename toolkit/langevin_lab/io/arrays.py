"""Measurements, masks and PSFs: arrays that are taken in their own units, from any file or folder."""

import os
import re
from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from pathlib import Path

import numpy as np

from langevin_lab.errors import InputError
from langevin_lab.io.containers import CONTAINERS, Contents, open_container
from langevin_lab.io.files import PathLike, reading
from langevin_lab.io.pictures import PICTURES, TIFFS, open_picture, plain_channels
from langevin_lab.io.stored import MAX_SLICES, MAX_STACK_BYTES, Index, Stored, stacked

OPERATOR_FILE = "operator.npz"
FRAME_SUFFIXES = (".npy", *TIFFS, ".dcm", *PICTURES)  # a folder's frames are its files of the first kind found
MEASUREMENT_SUFFIXES = (*FRAME_SUFFIXES, *CONTAINERS)

# What each thing is called in DXchange, NXtomo, the Helsinki scans and people's own files; the likeliest first.
NAMES = {
    "measurement": (
        *("exchange/data", "instrument/detector/data", "sinogram", "sinograms", "sino", "projections", "proj"),
        *("measurement", "kspace", "data", "y"),
    ),
    "angles": ("exchange/theta", "rotation_angle", "angles", "theta", "angle", "thetas"),
    "flats": ("data_white", "flats", "flat", "whites", "white"),
    "darks": ("data_dark", "darks", "dark"),
    "mask": ("mask", "masks"),
    "psf": ("psf", "kernel"),
}


def open_file(path: PathLike) -> Contents:
    """A file's arrays by name. The one array of a picture or NPY file has the name ''."""
    with reading(path, "an NPY, NPZ, TIFF, PNG, DICOM, MATLAB or HDF5 file", limit=MAX_STACK_BYTES) as file:
        if file.suffix.lower() in CONTAINERS:
            return open_container(file)
        stored = open_picture(file)
    if file.suffix.lower() in PICTURES:
        stored = Stored.of(file, plain_channels(stored.read()))
    return {"": stored}


def matching(contents: Contents, names: Iterable[str]) -> list[str]:
    """The full names that end in the first of `names` that any does. Case and underscores do not count."""
    plain = {key: f"/{key}".lower().replace("_", "") for key in contents}
    for name in names:
        if found := [key for key in contents if plain[key].endswith(f"/{name}".lower().replace("_", ""))]:
            return found
    return []


def find(contents: Contents, names: Iterable[str], near: str = "") -> Stored | None:
    """An array by one of its names. Of several, the one whose place in the file is closest to `near`."""
    found = matching(contents, names)
    return contents[max(found, key=lambda key: len(set(key.split("/")) & set(near.split("/"))))] if found else None


def pick(contents: Contents, path: PathLike, role: str, name: str | None = None, *, axes: int = 2) -> str:
    """The name of the array that plays a role: the one asked for, one with a usual name, or the only one."""
    fit = {key: item for key, item in contents.items() if item.numeric and item.ndim >= axes}
    usable = fit | {key: item for key, item in contents.items() if item.notes.get("elsewhere")}
    others = {key for other in NAMES.keys() - {role} for key in matching(fit, NAMES[other])}
    if name is not None:
        found = [name] if name in usable else matching(usable, [name.strip("/").replace(".", "/")])
    else:
        large = [key for key in fit if key not in others and sum(n > 1 for n in fit[key].shape) >= axes]
        found = matching(usable, NAMES[role]) or large or list(fit if len(fit) == 1 else usable.keys() - fit.keys())
    if len(found) == 1:
        if found[0] not in fit:
            contents[found[0]].read()  # it says why it cannot be read
        return found[0]
    held = ", ".join(
        f"{key[:60] or 'an array'} ({item.dtype} of shape {item.shape})"
        for key, item in list((fit or contents).items())[:8]
    )
    if not fit:
        raise InputError(
            f"{Path(path).name} holds {held or 'no array'}; give numbers with at least {axes} "
            f"{'axes' if axes > 1 else 'axis'}, and nothing pickled"
        )
    if name is not None and not found:
        raise InputError(f"{Path(path).name} has no array named {name!r}; it holds {held}")
    remedy = "name one with --array" if role == "measurement" else f"save the {role} in a file of their own"
    raise InputError(f"{Path(path).name} holds {held}, and which is the {role} is not clear; {remedy}")


def open_array(path: PathLike, role: str, *, axes: int = 2) -> Stored:
    """The array in a file, or the frames in a folder."""
    if os.path.isdir(path):
        return open_frames(Path(path), frame_files(path), role)
    contents = open_file(path)
    return contents[pick(contents, path, role, axes=axes)]


def first_readable[T](files: Sequence[Path], read: Callable[[Path], T]) -> T:
    """So that a damaged file in a folder fails alone, when its turn comes."""
    for file in files[:-1]:
        with suppress(InputError):
            return read(file)
    return read(files[-1])


def open_frames(folder: Path, files: Sequence[Path], role: str) -> Stored:
    """Files of one shape, as one stack."""
    first = first_readable(files, lambda file: open_array(file, role).squeezed())

    def frame(number: int, index: Index) -> np.ndarray:
        stored = open_array(files[number], role).squeezed()
        if stored.shape != first.shape:
            raise InputError(
                f"{files[number].name} has shape {stored.shape}, but {first.path.name} has {first.shape}; "
                "keep files of one shape in a folder"
            )
        return stored.read(*index)

    return stacked(folder, len(files), first, frame)


def load_array(path: PathLike, role: str) -> np.ndarray:
    return open_array(path, role).squeezed().read()


def list_files(folder: PathLike, suffixes: Sequence[str] = (".npy",)) -> list[Path]:
    """By name, with 2 before 10. Hidden files, such as those that macOS leaves, are passed over."""
    names = [name for name in os.listdir(folder) if name.lower().endswith(tuple(suffixes)) and name[0] != "."]
    if not names:
        raise InputError(f"{folder} holds no {' or '.join(suffixes)} file; give a folder that does")
    if len(names) > MAX_SLICES:
        raise InputError(f"{folder} holds {len(names):,} files, past the limit of {MAX_SLICES:,}; split it")
    names.sort(key=lambda name: (re.sub(r"[0-9]+", lambda digits: digits[0].zfill(20), name), name))
    return [Path(folder, name) for name in names]


def frame_files(folder: PathLike, besides: Iterable[PathLike] = ()) -> list[Path]:
    skipped = {os.path.realpath(path) for path in besides}
    files = [
        file for file in list_files(folder, FRAME_SUFFIXES) if not skipped or os.path.realpath(file) not in skipped
    ]
    if not files:
        raise InputError(f"{folder} holds no measurement; give a folder that does")
    kind = min((file.suffix.lower() for file in files), key=FRAME_SUFFIXES.index)
    return [file for file in files if file.suffix.lower() in (TIFFS if kind in TIFFS else (kind,))]
