"""The commands that make or continue a result."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from cyclopts import Parameter

from langevin_lab.cli.base import INTERRUPTED, Out, Overwrite, app, command, exit_status, follow
from langevin_lab.cli.learning import complete_training
from langevin_lab.errors import InputError
from langevin_lab.io.files import check_output, checkpoint_path
from langevin_lab.settings import Settings

if TYPE_CHECKING:
    from langevin_lab.run import Run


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
    check_output(out, overwrite=overwrite)
    from langevin_lab.api import iterate

    return _complete(iterate(image=image, **settings), out, overwrite=overwrite)


@command("Image", "Operator", "Noise", "Method", "Machine")
def reconstruct(
    file: Annotated[
        Path, Parameter(help="Your own measurement as NPY. A folder or a stack gives a folder of results.")
    ],
    /,
    *,
    out: Out,
    overwrite: Overwrite = False,
    **settings: Any,
) -> int:
    """Reconstruct your own measurement. With no noise given, it is estimated."""
    from langevin_lab.api import iterate
    from langevin_lab.measurements import Measurements

    source = Measurements(file, settings)
    many = file.is_dir() or source.stack is not None
    outs = [out / f"{source.name(index)}.nc" for index in range(len(source))] if many else [out]
    for target in outs:
        check_output(target, overwrite=overwrite)
    worst = 0
    for problem, target in zip(source, outs, strict=True):
        worst = max(worst, _complete(iterate(problem, **source.settings.changed()), target, overwrite=overwrite))
        if worst == INTERRUPTED:
            break
    return worst


@app.command
def resume(out: Annotated[Path, Parameter(help="The --out of the training that was interrupted.")], /) -> int:
    """Continue interrupted training from its checkpoint."""
    if not (checkpoint := checkpoint_path(out)).exists():
        raise InputError(f"there is no {checkpoint}; only interrupted training leaves one")
    from langevin_lab import api

    return complete_training(api.resume(checkpoint), checkpoint.with_suffix(""))


def _complete(job: "Run", out: Path, *, overwrite: bool) -> int:
    follow(job)
    result = job.result()
    result.save(out, overwrite=overwrite)
    print(f"{result.summary()}. Wrote {out}")
    return exit_status(job)
