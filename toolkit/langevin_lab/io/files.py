"""Reading and writing with plain errors, and without ever damaging an earlier file."""

import os
import re
import uuid
from collections.abc import Container, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from langevin_lab.errors import InputError

type PathLike = str | os.PathLike[str]
MAX_FILE_BYTES = 2**31


@contextmanager
def reading(path: PathLike, kind: str, limit: int = MAX_FILE_BYTES) -> Iterator[Path]:
    """Turns whatever a library raises on a bad file into an `InputError`."""
    path = Path(path)
    if not os.path.isfile(path):
        raise InputError(f"{path} is {'a folder' if os.path.isdir(path) else 'not there'}; give the path of {kind}")
    if not 0 < (size := path.stat().st_size) <= limit:
        raise InputError(f"{path.name} has {size:,} bytes; give {kind} of 1 to {limit:,} bytes")
    try:
        yield path
    except InputError:
        raise
    except Exception as error:
        cause = (str(error).strip() or type(error).__name__).splitlines()[0].replace(str(path), path.name)[:200]
        raise InputError(
            f"{path.name} cannot be read as {kind} ({cause}); check that it is whole, or save it again"
        ) from error


def check_output(path: PathLike, *, overwrite: bool) -> Path:
    """Refuse a path that cannot be written. Call it before the work that it is to hold."""
    path = Path(path)
    if os.path.isdir(path):
        raise InputError(f"{path} is a folder; give a file name")
    if os.path.lexists(path) and not overwrite:
        raise InputError(f"{path} exists; give another name, or allow --overwrite")
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        probe = _beside(path)
        probe.touch()
        probe.unlink()
    except OSError as error:
        raise InputError(f"{path} cannot be written ({error.strerror}); give another path") from error
    return path


@contextmanager
def writing(path: PathLike, *, overwrite: bool) -> Iterator[Path]:
    """A scratch path to write to. It takes the place of `path` in one move, once it is whole."""
    path = check_output(path, overwrite=overwrite)
    scratch = _beside(path)
    try:
        yield scratch
        with scratch.open("rb+") as file:
            os.fsync(file.fileno())
        scratch.replace(path)
    except OSError as error:
        raise InputError(
            f"{path} could not be written ({error.strerror or error}); free some space, or give another path"
        ) from error
    finally:
        scratch.unlink(missing_ok=True)


def write(path: PathLike, content: bytes, *, overwrite: bool) -> None:
    with writing(path, overwrite=overwrite) as scratch:
        scratch.write_bytes(content)


def clear_scratch(folder: Path, names: Container[str]) -> None:
    """Remove what a killed process left half written, for the files of these names."""
    with suppress(OSError):
        for entry in os.listdir(folder):
            if (match := re.fullmatch(r"\.(.+)\.[0-9a-f]{8}\.part", entry)) and match[1] in names:
                (folder / entry).unlink()


def check_version(name: str, found: int, known: int) -> None:
    if found > known:
        raise InputError(f"{name} has format {found}, and this version reads up to {known}; upgrade Langevin Lab")


def checkpoint_path(out: PathLike) -> Path:
    return Path(f"{os.fspath(out).removesuffix('.checkpoint')}.checkpoint")


def _beside(path: Path) -> Path:
    return path.with_name(f".{path.name}.{uuid.uuid4().hex[:8]}.part")
