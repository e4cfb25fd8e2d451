"""Files from a browser. Their names are only ever shown, never opened."""

import hashlib
import os
import re
import tempfile
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from langevin_lab.errors import InputError

MAX_BYTES = 128 * 2**20  # of one upload
KEPT, KEPT_BYTES = 64, 512 * 2**20  # on a server


@dataclass(frozen=True)
class Upload:
    name: str
    content: bytes

    @contextmanager
    def on_disk(self) -> Iterator[Path]:
        """A private copy, alone in a folder, under a harmless form of its name, which readers need for its suffix."""
        name = re.sub(r"[^\w.-]|^\.", "_", self.name[-80:], flags=re.ASCII) or "upload"
        with tempfile.TemporaryDirectory() as folder:
            (path := Path(folder, name)).write_bytes(self.content)
            try:
                yield path
            except InputError as error:
                raise InputError(str(error).replace(folder + os.sep, "").replace(folder, "the upload")) from None


_kept: dict[str, Upload] = {}  # the least recently used first
_lock = threading.Lock()


def keep(upload: Upload, kind: str) -> str:
    """Store a file, and give the key that stands for it in the controls and the URL. It starts with `kind`."""
    digest = hashlib.sha256(upload.name.encode(errors="replace"))
    digest.update(upload.content)
    key = f"{kind}-{digest.hexdigest()[:16]}"
    with _lock:
        _kept.pop(key, None)
        _kept[key] = upload
        while len(_kept) > KEPT or sum(len(each.content) for each in _kept.values()) > KEPT_BYTES:
            del _kept[next(iter(_kept))]
    return key


def find(key: str) -> Upload:
    with _lock:
        if key not in _kept:
            raise InputError("that file is neither built in nor a recent upload; choose one, or upload it again")
        _kept[key] = _kept.pop(key)
        return _kept[key]


def is_measurement(key: str) -> bool:
    return key.startswith("measurement-")
