"""Known images, from files or built in, as float32 in [0, 1]."""

import math
import os
import warnings
from importlib.util import find_spec
from pathlib import Path

import numpy as np

from langevin_lab.errors import InputError
from langevin_lab.io.files import PathLike, reading
from langevin_lab.settings import MAX_SIDE, Settings

MAX_FILE_VALUES = 150_000_000  # a 50-megapixel colour photograph
PICTURES = (".png", ".jpg", ".jpeg", ".bmp", ".webp")
SUFFIXES = (*PICTURES, ".tif", ".tiff", ".npy", ".dcm")
AIR = -1024  # Hounsfield units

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
        pixels, stretch = read_pixels(path)
    image = _as_float(_planes(pixels, path.name), path.name, stretch=stretch)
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


def read_pixels(path: Path) -> tuple[np.ndarray, bool]:
    """The pixels, and whether their units are arbitrary, so that their range is to be stretched onto [0, 1]."""
    match path.suffix.lower():
        case ".npy":
            array = np.lib.format.open_memmap(path, mode="r")
            _check_size(array.shape, path)
            return np.array(array), False
        case ".tif" | ".tiff":
            return _read_tiff(path), False
        case suffix if suffix in PICTURES:
            return _read_picture(path), False
        case _:  # scanners name DICOM files in any way
            return _read_dicom(path)


def _read_picture(path: Path) -> np.ndarray:
    from PIL import Image, ImageOps

    with warnings.catch_warnings(action="ignore", category=Image.DecompressionBombWarning), Image.open(path) as file:
        _check_size((*file.size, len(file.getbands())), path)
        picture = ImageOps.exif_transpose(file)
        return np.asarray(
            picture if picture.mode in ("1", "L", "I", "I;16", "I;16B", "F", "RGB") else picture.convert("RGBA")
        )


def _read_tiff(path: Path) -> np.ndarray:
    import tifffile

    with tifffile.TiffFile(path) as file:
        series, page = file.series[0], file.pages.first
        _check_size(series.shape, path)
        if page.photometric not in (tifffile.PHOTOMETRIC.MINISBLACK, tifffile.PHOTOMETRIC.RGB):
            return _read_picture(path)  # Pillow applies palettes, inversion and colour spaces
        if (
            page.compression not in (tifffile.COMPRESSION.NONE, tifffile.COMPRESSION.ADOBE_DEFLATE)
            and len(file.pages) == 1
        ):
            return _read_picture(path)  # and has the LZW and JPEG codecs, which tifffile lacks
        pixels = series.asarray()
        return np.moveaxis(pixels, 0, -1) if series.axes in ("SYX", "CYX") else pixels


def _read_dicom(path: Path) -> tuple[np.ndarray, bool]:
    import pydicom
    from pydicom.pixels import apply_color_lut, apply_modality_lut

    with warnings.catch_warnings(action="ignore"):  # pydicom warns of every odd tag
        file = pydicom.dcmread(path, force=True)
        if "Rows" not in file:
            raise InputError(f"{path.name} holds no image that can be read; give a PNG, JPEG, TIFF, NPY or DICOM image")
        _check_size((int(file.get("NumberOfFrames") or 1), file.Rows, file.Columns), path)
        file.file_meta.setdefault("TransferSyntaxUID", pydicom.uid.ImplicitVRLittleEndian)
        stored = file.pixel_array
        if file.PhotometricInterpretation == "PALETTE COLOR":
            return apply_color_lut(stored, file), False
        if file.get("SamplesPerPixel", 1) > 1:
            return stored, False
        values = apply_modality_lut(stored, file).astype(np.float64)
    if file.get("Modality") == "CT":  # Hounsfield units do not depend on how a viewer is told to show them
        return np.where(stored == file.get("PixelPaddingValue"), AIR, values.clip(min=AIR)), True
    return -values if file.PhotometricInterpretation == "MONOCHROME1" else values, True


def _check_size(shape: tuple[int, ...], path: Path) -> None:
    if math.prod(shape) > MAX_FILE_VALUES:
        raise InputError(
            f"{path.name} holds {math.prod(shape):,} values, past the limit of {MAX_FILE_VALUES:,}; crop it first"
        )


def _planes(pixels: np.ndarray, name: str) -> np.ndarray:
    image = pixels.squeeze()
    if image.ndim == 3 and image.shape[2] in (2, 4):  # the last is opacity
        image = image[..., :-1].squeeze()
    if not (image.ndim == 2 or (image.ndim == 3 and image.shape[2] == 3)) or not image.size:
        raise InputError(f"{name} has shape {pixels.shape}; give one image, as (row, column) or (row, column, 3)")
    return image[..., 0] if image.ndim == 3 and (image == image[..., :1]).all() else image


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
