"""Files that hold one array: NPY, TIFF, DICOM and everyday pictures. Values keep their own units."""

import logging
import re
import threading
import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from langevin_lab.errors import InputError
from langevin_lab.io.files import reading
from langevin_lab.io.stored import Index, Stored, check_size, millimetres

PICTURES = (".png", ".jpg", ".jpeg", ".bmp", ".webp")
TIFFS = (".tif", ".tiff")
FORMATS = ("PNG", "JPEG", "BMP", "WEBP", "TIFF")  # Pillow would try any other too, and runs a program for some
AIR = -1024  # Hounsfield units


def open_picture(path: Path) -> Stored:
    """Any colour axis is last. The note `stretch` marks values with no full scale."""
    match path.suffix.lower():
        case ".npy":
            array = np.lib.format.open_memmap(path, mode="r")
            return Stored(path, array.shape, array.dtype, lambda at: np.lib.format.open_memmap(path, mode="r")[at])
        case suffix if suffix in TIFFS:
            return _open_tiff(path)
        case suffix if suffix in PICTURES:
            with reading(path, "a picture"):
                return Stored.of(path, next(_pillow_pages(path, [0])))
        case _:  # scanners name DICOM files in any way
            with reading(path, "a DICOM file"):
                return _open_dicom(path)


def plain_channels(pixels: np.ndarray) -> np.ndarray:
    """Without opacity, and grey if its colours are all the same."""
    if pixels.ndim == 3 and pixels.shape[2] in (2, 4):
        pixels = pixels[..., :-1]
    return pixels[..., 0] if pixels.ndim == 3 and (pixels == pixels[..., :1]).all() else pixels


def _pillow_pages(path: Path, numbers: list[int]) -> Iterator[np.ndarray]:
    from PIL import Image, ImageOps

    with warnings.catch_warnings(action="ignore"), Image.open(path, formats=FORMATS) as file:
        for number in numbers:
            file.seek(number)
            check_size(path.name, (*file.size, len(file.getbands())))
            picture = ImageOps.exif_transpose(file)
            plain = picture.mode in ("1", "L", "I", "I;16", "I;16B", "F", "RGB")
            yield np.asarray(picture if plain else picture.convert("RGBA"))


@contextmanager
def _whole_tiff(path: Path) -> Iterator[Any]:
    """tifffile only logs that a file is cut short, and goes on with the frames that it found."""
    import tifffile

    faults: list[str] = []

    def note(record: logging.LogRecord) -> bool:
        if record.levelno >= logging.ERROR and record.thread == thread:
            faults.append(record.getMessage().rpartition("> ")[2])
        return False

    thread = threading.get_ident()
    tifffile.logger().addFilter(note)
    try:
        with tifffile.TiffFile(path, _multifile=False) as file:  # OME metadata may name any other file
            yield file
    finally:
        tifffile.logger().removeFilter(note)
    if damage := [fault for fault in faults if re.search("page|series|corrupt", fault)]:
        raise ValueError(damage[0])


def _open_tiff(path: Path) -> Stored:
    import tifffile

    with _whole_tiff(path) as file:
        series, page, notes = file.series[0], file.pages.first, _tiff_notes(file)
        ordinary = page.photometric in (tifffile.PHOTOMETRIC.MINISBLACK, tifffile.PHOTOMETRIC.RGB)
        codecs = (tifffile.COMPRESSION.NONE, tifffile.COMPRESSION.ADOBE_DEFLATE, tifffile.COMPRESSION.DEFLATE)
        # Some programs write each frame as a series of its own.
        loose = len(file.series) > 1 and all(other.shape == page.shape for other in file.series)
        count = len(file.series) if loose else len(series)
        if ordinary and not loose and series.dataoffset is not None:
            dtype = np.dtype(file.byteorder + series.dtype.char)
            mapped = partial[Any](np.memmap, path, dtype, "r", series.dataoffset, series.shape)
            stored, axes = Stored(path, mapped().shape, dtype, lambda at: mapped()[at]), series.axes
        elif ordinary and page.compression in codecs:
            stored = _pages(path, page.shape, series.dtype, count, _tiff_pages)
            axes = series.axes if series.shape == stored.shape else page.axes
        else:  # Pillow applies palettes, inversion and colour spaces, and has the LZW and JPEG codecs
            first = next(_pillow_pages(path, [0]))
            stored, axes = _pages(path, first.shape, first.dtype, count, _pillow_pages), ""
    if axes[-3:] == "SYX" or (axes[-3:] == "CYX" and stored.shape[-3] == 3):
        stored = stored.view([*range(stored.ndim - 3), stored.ndim - 2, stored.ndim - 1, stored.ndim - 3])
    return replace(stored, notes=notes)


def _pages(path: Path, shape: tuple[int, ...], dtype: np.dtype, count: int, decode: Callable[..., Any]) -> Stored:
    def fetch(index: Index) -> np.ndarray:
        numbers = np.arange(count)[index[0]]
        parts = np.stack([page[index[1:]].copy() for page in decode(path, numbers.ravel().tolist())])
        return parts if numbers.ndim else parts[0]

    stack = Stored(path, (count, *shape), dtype, fetch)
    return stack if count > 1 else stack.view(range(1, stack.ndim))


def _tiff_pages(path: Path, numbers: list[int]) -> Iterator[np.ndarray]:
    with _whole_tiff(path) as file:
        for number in numbers:
            page = file.pages[number].aspage()
            for shape in (page.shape, page.chunks):
                check_size(path.name, shape, page.bitspersample // 8)
            yield page.asarray()


def _tiff_notes(file: Any) -> dict[str, float]:
    """Only ImageJ's calibration is a length in the scene: other resolutions are for printing."""
    unit, across = millimetres((file.imagej_metadata or {}).get("unit")), file.pages.first.resolution[0]
    return {"pixel_size": unit / across} if unit and across > 0 else {}


def _open_dicom(path: Path) -> Stored:
    import pydicom
    from pydicom.pixels import apply_color_lut, apply_modality_lut

    with warnings.catch_warnings(action="ignore"):  # pydicom warns of every odd tag
        file = pydicom.dcmread(path, force=True)
        if "Rows" not in file:
            raise InputError(
                f"{path.name} holds no image that can be read; give a PNG, JPEG, TIFF, NPY or DICOM image, "
                "with its usual suffix"
            )
        check_size(path.name, (int(file.get("NumberOfFrames") or 1), file.Rows, file.Columns))
        file.file_meta.setdefault("TransferSyntaxUID", pydicom.uid.ImplicitVRLittleEndian)
        stored = file.pixel_array
        spacing = np.ravel(file.get("PixelSpacing") or 0).astype(float)
        notes = {"pixel_size": float(spacing[0])} if spacing[0] > 0 and np.allclose(spacing, spacing[0]) else {}
        if file.PhotometricInterpretation == "PALETTE COLOR":
            return Stored.of(path, apply_color_lut(stored, file), notes)
        if file.get("SamplesPerPixel", 1) > 1:
            return Stored.of(path, stored, notes)
        values = apply_modality_lut(stored, file).astype(np.float64)
    if file.get("Modality") == "CT":  # Hounsfield units do not depend on how a viewer is told to show them
        values = np.where(stored == file.get("PixelPaddingValue"), AIR, values.clip(min=AIR))
    elif file.PhotometricInterpretation == "MONOCHROME1":
        values = values.max() + values.min() - values
    return Stored.of(path, values, notes | {"stretch": True})
