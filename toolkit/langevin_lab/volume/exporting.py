"""Export for whatever a reconstruction leaves: a result, its file, or a volume's folder."""

import logging
import os
from pathlib import Path

from langevin_lab.errors import InputError
from langevin_lab.io.export import format_of
from langevin_lab.io.files import PathLike, check_output, reading
from langevin_lab.io.result import MAX_RESULT_BYTES, Result, load
from langevin_lab.volume.folder import Index, assemble

log = logging.getLogger(__name__)


def export(source: Result | PathLike, out: PathLike, variable: str | None = None, *, overwrite: bool = False) -> None:
    """Write the estimate, or `variable`, as .tif or .npy; the traces as .csv; or a report as .html.

    A folder of slices gives one stack.
    """
    kind = format_of(out)
    check_output(out, overwrite=overwrite)
    if isinstance(source, Result):
        source.export(out, variable, overwrite=overwrite)
    elif not os.path.isdir(source):
        with reading(source, "a Langevin Lab result", MAX_RESULT_BYTES):  # its variables may have been tampered with
            load(source).export(out, variable, overwrite=overwrite)
    elif kind not in ("tiff", "npy"):
        raise InputError(f"{source} is a folder, which gives a .tif or .npy stack; give one slice's file instead")
    elif missing := assemble(Path(source), Index.read(Path(source)), out, variable or "estimate", overwrite=overwrite):
        log.warning("Unfinished slices are NaN: %s in all, the first being %s", len(missing), missing[0])
