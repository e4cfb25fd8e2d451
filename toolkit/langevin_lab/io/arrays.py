"""Measurements, masks and PSFs: arrays that are taken in their own units."""

import os
import zipfile
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from langevin_lab.errors import InputError
from langevin_lab.io.files import MAX_FILE_BYTES, PathLike, reading
from langevin_lab.io.images import read_pixels

OPERATOR_FILE = "operator.npz"


def load_array(path: PathLike) -> np.ndarray:
    with reading(path, "an NPY array or an image") as file:
        array = read_pixels(file)[0]
    if array.dtype.kind not in "biufc" or array.ndim < 2 or not array.size:
        raise InputError(f"{file.name} holds {array.dtype} of shape {array.shape}; give numbers with at least two axes")
    return array


def load_bundle(path: PathLike) -> dict[str, np.ndarray]:
    with reading(path, "an NPZ file") as file:
        with zipfile.ZipFile(file) as archive:
            if sum(member.file_size for member in archive.infolist()) > MAX_FILE_BYTES:
                raise InputError(f"{file.name} unpacks to more than {MAX_FILE_BYTES:,} bytes; give a smaller file")
        with np.load(file) as bundle:
            return dict(bundle)


def list_files(folder: PathLike, suffixes: Sequence[str] = (".npy",)) -> list[Path]:
    """By name. Hidden files, such as those that macOS leaves, are passed over."""
    names = sorted(name for name in os.listdir(folder) if name.lower().endswith(tuple(suffixes)) and name[0] != ".")
    if not names:
        raise InputError(f"{folder} holds no {' or '.join(suffixes)} file; give a folder that does")
    return [Path(folder, name) for name in names]
