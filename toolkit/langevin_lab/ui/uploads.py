"""Files from a browser. Their names are only ever shown, never opened."""

import hashlib
import re
import tempfile
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

import h5py
import numpy as np

from langevin_lab.errors import InputError
from langevin_lab.io.files import reading
from langevin_lab.io.images import BUILT_IN, load_image
from langevin_lab.io.result import Result, load

MAX_IMAGE_BYTES = 32 * 2**20
MAX_RESULT_BYTES = 128 * 2**20  # packed or unpacked
MAX_IMAGES = 8


@dataclass(frozen=True)
class Upload:
    name: str
    content: bytes

    @contextmanager
    def on_disk(self) -> Iterator[Path]:
        """A private copy, under a harmless form of its name, which readers need for its suffix and their errors."""
        name = re.sub(r"[^\w.-]|^\.", "_", self.name[-80:], flags=re.ASCII) or "upload"
        with tempfile.TemporaryDirectory() as folder:
            (path := Path(folder, name)).write_bytes(self.content)
            yield path


_images: dict[str, Upload] = {}
_lock = threading.Lock()


def keep_image(upload: Upload) -> str:
    """Store an image, and give the key that stands for it in the controls and the URL."""
    key = "upload-" + hashlib.sha256(upload.name.encode(errors="replace") + upload.content).hexdigest()[:16]
    with _lock:
        _images.pop(key, None)
        _images[key] = upload
        if len(_images) > MAX_IMAGES:
            del _images[next(iter(_images))]
    return key


def image_name(key: str) -> str:
    """What the command line would call this image."""
    return key if key in BUILT_IN else _find(key).name


def read_image(key: str, size: int | None, *, crop: bool, grey: bool) -> np.ndarray:
    if key in BUILT_IN:
        return load_image(key, size, crop=crop, grey=grey)
    with _find(key).on_disk() as path:
        return load_image(path, size, crop=crop, grey=grey)


def read_result(upload: Upload) -> Result:
    with upload.on_disk() as path:
        with reading(path, "a Langevin Lab result"), h5py.File(path) as file:
            _check_self_contained(file, path.name)
        return load(path)


def _find(key: str) -> Upload:
    if (upload := _images.get(key)) is None:
        raise InputError("that image is neither built in nor a recent upload; choose one, or upload it again")
    return upload


def _check_self_contained(file: h5py.File, name: str) -> None:
    """HDF5 can point at other files on the server, and can unpack to any size."""
    items = [file[key] if isinstance(file.get(key, getlink=True), h5py.HardLink) else None for key in file]
    if not all(isinstance(item, h5py.Dataset) and not item.external and not item.is_virtual for item in items):
        raise InputError(f"{name} holds groups or links to other files; give a file that a run wrote")
    if sum(item.nbytes for item in items if item is not None) > MAX_RESULT_BYTES:
        raise InputError(f"{name} unpacks to more than {MAX_RESULT_BYTES // 2**20} MiB; open it in Python instead")
