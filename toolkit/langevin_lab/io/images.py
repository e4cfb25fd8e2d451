"""Known images, from files or built in, as float32 in [0, 1]."""

import os
from importlib.util import find_spec
from pathlib import Path

import numpy as np

from langevin_lab.errors import InputError
from langevin_lab.io.files import PathLike, reading
from langevin_lab.io.pictures import PICTURES, TIFFS, open_picture, plain_channels
from langevin_lab.io.stored import Stored
from langevin_lab.settings import MAX_SIDE, Settings

SUFFIXES = (*PICTURES, *TIFFS, ".npy", ".dcm")

# Each is a file that ships inside a library's wheel.
BUILT_IN = {
    "head": ("pydicom", "data/test_files/J2K_pixelrep_mismatch.dcm"),
    "spine": ("pydicom", "data/test_files/CT_small.dcm"),
    "abdomen": ("pydicom", "data/test_files/examples_overlay.dcm"),
    "phantom": ("skimage", "data/phantom.png"),
    "camera": ("skimage", "data/camera.png"),
    "cell": ("skimage", "data/cell.png"),
    "coins": ("skimage", "data/coins.png"),
    "text": ("skimage", "data/page.png"),
    "astronaut": ("skimage", "data/astronaut.png"),
    "cat": ("skimage", "data/chelsea.png"),
}


def load_image(source: PathLike, size: int | None = None, *, crop: bool = False, grey: bool = False) -> np.ndarray:
    """Read PNG, JPEG, TIFF, NPY or DICOM, or a built-in by name, as (row, column) or (row, column, 3).

    `crop` cuts out the central square. `size` then sets the longer side, keeping the proportions.
    """
    Settings.of(size=size)
    with reading(_locate(source), "a PNG, JPEG, TIFF, NPY or DICOM image") as path:
        stored = open_picture(path)
    stretch = stored.notes.get("stretch", False)
    image = _as_float(_planes(stored), path.name, stretch=stretch)
    if grey and image.ndim == 3:
        image = image @ np.array([0.2125, 0.7154, 0.0721])
    if crop:
        side = min(image.shape[:2])
        top, left = ((n - side) // 2 for n in image.shape[:2])
        image = image[top : top + side, left : left + side]
    shape = tuple(round(n * (size or max(image.shape[:2])) / max(image.shape[:2])) for n in image.shape[:2])
    if min(shape) < 8 or max(shape) > MAX_SIDE:
        raise InputError(
            f"{path.name} would be {shape[0]}×{shape[1]} pixels; give a size that makes each side 8 to {MAX_SIDE:,}"
        )
    if shape != image.shape[:2]:
        from skimage.transform import resize

        image = resize(image, shape, order=3, anti_aliasing=True)
    if stretch:
        image = (image - image.min()) / (np.ptp(image) or 1)
    return np.ascontiguousarray(image.clip(0, 1), dtype=np.float32)


def _locate(source: PathLike) -> Path:
    name = os.fspath(source)
    if os.path.isfile(name):
        return Path(name)
    if name.lower() in BUILT_IN:
        package, file = BUILT_IN[name.lower()]
        spec = find_spec(package)
        return Path(str(spec and spec.origin)).parent / file
    if name.isalnum() and not os.path.exists(name):
        raise InputError(f"{name} is neither a file nor a built-in image; the built-in ones are {', '.join(BUILT_IN)}")
    return Path(name).expanduser()


def _planes(stored: Stored) -> np.ndarray:
    image = stored.squeezed()
    if not (image.ndim == 2 or (image.ndim == 3 and image.shape[2] <= 4)) or 0 in image.shape:
        raise InputError(
            f"{stored.path.name} has shape {stored.shape}; give one image, as (row, column) or (row, column, 3)"
        )
    return plain_channels(image.read())


def _as_float(image: np.ndarray, name: str, *, stretch: bool) -> np.ndarray:
    if image.dtype.kind not in "biuf":
        raise InputError(f"{name} holds values of type {image.dtype}; give real numbers")
    if image.dtype.kind in "iu":
        if image.dtype.itemsize > 2 and 0 < image.max() < 2**16:
            raise InputError(
                f"{name} is {image.dtype}, whose range would make it black; save it as uint8, "
                f"uint16 or floats in [0, 1]"
            )
        image = image / np.iinfo(image.dtype).max
    if not np.isfinite(image).all():
        raise InputError(f"{name} has {(~np.isfinite(image)).sum():,} values that are NaN or infinite; replace them")
    if not stretch and (image.min() < -1e-3 or image.max() > 1 + 1e-3):
        raise InputError(
            f"{name} has values from {image.min():.4g} to {image.max():.4g} of full scale; scale them into [0, 1]"
        )
    return image.astype(np.float64)
