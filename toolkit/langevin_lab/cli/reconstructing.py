"""The commands that make, continue or export a result."""

import shlex
import sys
import threading
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from cyclopts import Parameter

from langevin_lab.cli.base import (
    BAD_INPUT,
    DIVERGED,
    INTERRUPTED,
    Out,
    Overwrite,
    app,
    command,
    exit_status,
    follow,
    progress,
)
from langevin_lab.cli.learning import complete_training
from langevin_lab.errors import InputError
from langevin_lab.interrupts import deferred
from langevin_lab.io.files import check_output, checkpoint_path
from langevin_lab.settings import Settings

if TYPE_CHECKING:
    from langevin_lab.run import Run
    from langevin_lab.volume.runner import Pass

FAULTS_SHOWN = 5

Workers = Annotated[
    int | None, Parameter(help="For a stack or folder: processes that share its slices. 0 uses this process.")
]


@command("Image", "Operator", "Noise", "Method", "Machine")
def run(
    image: Annotated[str, Parameter(help="A PNG, JPEG, TIFF, NPY or DICOM file, or a built-in's name such as head.")],
    /,
    *,
    out: Out,
    overwrite: Overwrite = False,
    **settings: Any,
) -> int:
    """Simulate a measurement of a known image, reconstruct it, and score it."""
    Settings.of(**settings)
    _check_result(out, overwrite=overwrite)
    from langevin_lab.api import iterate

    return _complete(iterate(image=image, out=out, overwrite=overwrite, **settings), out)


@command("Image", "Operator", "Scan", "Noise", "Method", "Machine")
def reconstruct(
    file: Annotated[Path, Parameter(help="Your own measurement. A folder or a stack gives a folder of results.")],
    /,
    *,
    out: Out,
    overwrite: Overwrite = False,
    workers: Workers = None,
    **settings: Any,
) -> int:
    """Reconstruct your own measurement. With no noise given, it is estimated."""
    Settings.of(**settings)
    if out.is_file():
        _check_result(out, overwrite=overwrite)
        if file.exists() and out.samefile(file):
            raise InputError(f"the result would replace the measurement, {file}; give another name")
    from langevin_lab.api import iterate
    from langevin_lab.measurements import Measurements
    from langevin_lab.volume.runner import Pass

    source = Measurements(file, settings)
    if source.many:
        return _complete_volume(Pass(source, file, settings, out, overwrite=overwrite), workers)
    return _complete(iterate(source[0], out=out, overwrite=overwrite, **source.settings.changed()), out)


@app.command
def resume(
    out: Annotated[Path, Parameter(help="The --out of the run, stack or training that was interrupted.")],
    /,
    *,
    iterations: Annotated[int | None, Parameter(help="Lengthen the run to this many steps in all.")] = None,
    method: Annotated[str | None, Parameter(help="Your own sampler, as file.py:Class, if the run had one.")] = None,
    workers: Workers = None,
) -> int:
    """Continue from the last checkpoint, or lengthen a finished run."""
    Settings.of(iterations=iterations)
    from langevin_lab import api
    from langevin_lab.training import Training
    from langevin_lab.volume.folder import peek
    from langevin_lab.volume.runner import reopened

    if out.is_dir():
        if iterations is not None:
            raise InputError(f"{out} is a folder; lengthen one slice's file at a time")
        return _complete_volume(reopened(out, method), workers)
    if iterations is None and (found := peek(out)) and found.attrs.get("status") == "finished":
        print(f"{out} is finished; --iterations would lengthen it")
        return 0
    if api.training_checkpoint(out) not in (None, checkpoint := checkpoint_path(out)):
        raise InputError(f"there is no {checkpoint}; only interrupted training leaves one")
    job = api.resume(out, iterations=iterations, method=method)
    if isinstance(job, Training):
        return complete_training(job, checkpoint.with_suffix(""))
    if job.status == "finished":
        print(f"{job.result().summary()}. There is nothing left to do")
        return 0
    return _complete(job, out)


@app.command
def export(
    result: Annotated[Path, Parameter(help="A result file, or a folder of slices that reconstruct wrote.")],
    /,
    *,
    out: Annotated[Path, Parameter(help="An image as .tif or .npy, the traces as .csv, or a report as .html.")],
    variable: Annotated[str | None, Parameter(help="What to write instead, such as lower or posterior_std.")] = None,
    overwrite: Overwrite = False,
) -> int:
    """Write part of a result for another program."""
    from langevin_lab.volume import exporting

    exporting.export(result, out, variable, overwrite=overwrite)
    print(f"Wrote {out}")
    return 0


def _check_result(out: Path, *, overwrite: bool) -> None:
    if out.is_file() and not overwrite:
        from langevin_lab.volume.folder import peek

        if (found := peek(out)) and found.attrs.get("status") in ("running", "stopped"):
            raise InputError(f"{out} exists, and is unfinished; go on with {_resume_line(out)}, or allow --overwrite")
    check_output(out, overwrite=overwrite)


def _resume_line(out: Path) -> str:
    return f"`langevin-lab resume {shlex.quote(str(out))}`"


def _complete(job: "Run", out: Path) -> int:
    from langevin_lab.describe import findings

    if found := findings(job):
        print(found, file=sys.stderr)
    follow(job)
    print(f"{job.result().summary()}. Wrote {out}")
    if job.status == "stopped":
        print(f"Go on with {_resume_line(out)}")
    return exit_status(job)


def _complete_volume(work: "Pass", workers: int | None) -> int:
    from langevin_lab.describe import scan_summary

    with suppress(InputError):  # a bad slice is reported with the others
        if found := scan_summary(work.source[len(work.source) // 2].facts):
            print(found, file=sys.stderr)
    stop = threading.Event()
    with deferred(stop.set), progress(len(work.statuses), work.kept, unit="slice") as bar:
        for name in work.steps(workers, stop):
            bar.update(work.statuses[name] != "stopped")
    volume = work.close()
    statuses = list(volume.statuses.values())
    for name, fault in list(volume.faults.items())[:FAULTS_SHOWN]:
        print(f"Slice {name} {volume.statuses[name]}: {fault.removeprefix(f'{name}: ')}", file=sys.stderr)
    print(
        f"{statuses.count('finished'):,} of {len(statuses):,} slices are finished ({volume.kept:,} were done before). "
        f"Wrote {volume.path or work.out}" + (", with NaN for the others" if volume.path and volume.faults else "")
    )
    if stop.is_set() and volume.path is None:
        print(f"Go on with {_resume_line(work.out)}")
        return INTERRUPTED
    return BAD_INPUT if "failed" in statuses else DIVERGED if "diverged" in statuses else 0
