"""The commands that make measurements, and learn from them."""

import functools
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from cyclopts import Parameter

from langevin_lab.cli.base import Out, Overwrite, command, exit_status, follow
from langevin_lab.errors import InputError
from langevin_lab.io.files import check_output, checkpoint_path
from langevin_lab.registry import MODELS

if TYPE_CHECKING:
    from langevin_lab.training import Training


@command("Image", "Operator", "Noise")
def simulate(
    *images: Annotated[str, Parameter(help="Image files, folders of them, or built-ins' names.")],
    out: Out,
    overwrite: Overwrite = False,
    **settings: Any,
) -> int:
    """Write only the noisy measurements of known images, and their operator, into a folder."""
    from langevin_lab.measurements import simulate_files

    print(f"Wrote {len(simulate_files(images, out, overwrite=overwrite, **settings)):,} measurements into {out}")
    return 0


@command("Image", "Operator", "Scan", "Noise", "Training", "Machine")
def train(
    folder: Annotated[Path, Parameter(help="A folder of measurements, or one stack of them.")],
    /,
    *,
    out: Out,
    method: Annotated[str, Parameter(help=f"The model to learn. One of {', '.join(MODELS)}.")] = "ridge",
    truths: Annotated[Path | None, Parameter(help="A folder of clean images, for the supervised baseline.")] = None,
    overwrite: Overwrite = False,
    **settings: Any,
) -> int:
    """Learn a regulariser from noisy measurements alone."""
    check_output(out, overwrite=overwrite)
    if (checkpoint := checkpoint_path(out)).exists() and not overwrite:
        raise InputError(
            f"{checkpoint} holds unfinished training; go on with `langevin-lab resume {out}`, or give --overwrite"
        )
    from langevin_lab.api import iterate_training

    training = iterate_training(folder, method.strip().lower(), truths=truths, **settings)
    training.checkpoint = functools.partial(training.save_checkpoint, checkpoint)
    return complete_training(training, out)


def complete_training(training: "Training", out: Path) -> int:
    follow(training)
    if training.status != "diverged":
        training.prior().save(out, overwrite=True)  # `train` has checked; a stopped training's own prior may be there
        print(
            f"Training {training.status} after {training.iteration:,} iterations in "
            f"{training.seconds:.0f} s, {training.update()}. Wrote {out}"
        )
    if training.status == "stopped":
        print(f"Go on with `langevin-lab resume {out}`")
    else:
        checkpoint_path(out).unlink(missing_ok=True)
    return exit_status(training)
