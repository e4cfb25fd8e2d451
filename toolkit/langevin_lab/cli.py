"""The command line. Nothing heavy loads until a command runs."""

import functools
import inspect
import signal
import sys
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Literal

import param
from cyclopts import App, CycloptsError, Parameter

from langevin_lab import __version__
from langevin_lab.errors import InputError
from langevin_lab.io.files import check_output, checkpoint_path
from langevin_lab.settings import GROUPS, Settings

if TYPE_CHECKING:
    from langevin_lab.loop import Loop
    from langevin_lab.run import Run
    from langevin_lab.training import Training

BAD_INPUT, DIVERGED, INTERRUPTED = 2, 1, 130  # exit statuses

app = App(
    name="langevin-lab",
    help="Reconstruct images from noisy, incomplete measurements, with error bars and no ground truth.",
    version=__version__,
    help_format="plaintext",
    help_formatter="plain",
    default_parameter=Parameter(negative=()),
)

type Command = Callable[..., int]


def command(*groups: str) -> Callable[[Command], Command]:
    """Registers a command, and gives it an option for each setting in `groups`. They arrive as `**settings`."""

    def register(function: Command) -> Command:
        signature = inspect.signature(function)
        own = [p for p in signature.parameters.values() if p.kind is not p.VAR_KEYWORD]
        options = [_option(name, group) for group in groups for name in GROUPS[group]]

        @functools.wraps(function)
        def call(*arguments: Any, **given: Any) -> int:
            return function(*arguments, **given)

        del call.__wrapped__  # or cyclopts would read the function's own signature
        call.__signature__ = signature.replace(parameters=own + options)  # type: ignore[attr-defined]
        call.__annotations__ = {p.name: p.annotation for p in own + options}
        app.command(call)
        return function

    return register


def _option(name: str, group: str) -> inspect.Parameter:
    field = Settings.param[name]
    kinds = ((param.Boolean, bool), (param.Integer, int), (param.Number, float))
    kind = next((kind for base, kind in kinds if isinstance(field, base)), str)
    choices = f" One of {', '.join(field.objects)}." if isinstance(field, param.Selector) else ""
    details = Parameter(help=f"{field.doc}{choices}", group=group, show_default=field.default not in (None, False))
    return inspect.Parameter(
        name, inspect.Parameter.KEYWORD_ONLY, default=field.default, annotation=Annotated[kind, details]
    )


Out = Annotated[Path, Parameter(help="Where to write.")]
Overwrite = Annotated[bool, Parameter(help="Replace the output if it exists.", show_default=False)]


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


@command("Image", "Operator", "Noise", "Training", "Machine")
def train(
    folder: Annotated[Path, Parameter(help="A folder of NPY measurements, or one stack of them.")],
    /,
    *,
    out: Out,
    method: Annotated[Literal["ridge"], Parameter(help="The model to learn.")] = "ridge",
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

    training = iterate_training(folder, truths=truths, **settings)
    training.checkpoint = functools.partial(training.save_checkpoint, checkpoint)
    return _complete_training(training, out)


@app.command
def resume(out: Annotated[Path, Parameter(help="The --out of the training that was interrupted.")], /) -> int:
    """Continue interrupted training from its checkpoint."""
    if not (checkpoint := checkpoint_path(out)).exists():
        raise InputError(f"there is no {checkpoint}; only interrupted training leaves one")
    from langevin_lab import api

    return _complete_training(api.resume(checkpoint), checkpoint.with_suffix(""))


@app.command
def serve(*, port: Annotated[int, Parameter(help="The port on localhost.")] = 5006) -> int:
    """Serve the apps on localhost."""
    from langevin_lab.ui import server

    server.serve(port)
    return 0


def _complete(job: "Run", out: Path, *, overwrite: bool) -> int:
    _follow(job)
    result = job.result()
    result.save(out, overwrite=overwrite)
    print(f"{result.summary()}. Wrote {out}")
    return _exit_status(job)


def _complete_training(training: "Training", out: Path) -> int:
    _follow(training)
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
    return _exit_status(training)


def _exit_status(job: "Loop") -> int:
    if job.advice:
        print(f"Diverged: {job.advice}", file=sys.stderr)
    return {"finished": 0, "diverged": DIVERGED, "stopped": INTERRUPTED}[job.status]


def _follow(job: "Loop") -> None:
    """Steps `job` under a progress bar. Ctrl-C stops it between steps, so that what it has is kept."""
    from tqdm import tqdm

    previous = signal.signal(signal.SIGINT, lambda *_: job.stop())
    try:
        with tqdm(total=job.iterations, initial=job.iteration, mininterval=0.2 if sys.stderr.isatty() else 2) as bar:
            for update in job:
                if bar.update():
                    bar.set_postfix_str(str(update), refresh=False)
    finally:
        signal.signal(signal.SIGINT, previous)


def main(arguments: Iterable[str] | None = None) -> int:
    try:
        return app(arguments, print_error=False, exit_on_error=False, result_action="return_value") or 0
    except (InputError, CycloptsError) as error:
        print(f"Error: {' '.join(str(error).split())}", file=sys.stderr)
        return BAD_INPUT
    except KeyboardInterrupt:
        return INTERRUPTED
