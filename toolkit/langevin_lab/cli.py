"""The command line. Nothing heavy loads until a command runs."""

import functools
import inspect
import signal
import sys
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import param
from cyclopts import App, CycloptsError, Parameter

from langevin_lab import __version__
from langevin_lab.errors import InputError
from langevin_lab.settings import GROUPS, Settings

if TYPE_CHECKING:
    from langevin_lab.run import Run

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
    details = Parameter(help=field.doc + choices, group=group, show_default=field.default not in (None, False))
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
    from langevin_lab.io.files import check_output

    Settings.of(**settings)
    check_output(out, overwrite=overwrite)
    from langevin_lab.api import iterate

    return _complete(iterate(image=image, **settings), out, overwrite=overwrite)


def _complete(job: "Run", out: Path, *, overwrite: bool) -> int:
    _follow(job)
    result = job.result()
    result.save(out, overwrite=overwrite)
    print(f"{result.summary()}. Wrote {out}")
    if job.advice:
        print(f"Diverged: {job.advice}", file=sys.stderr)
    return {"finished": 0, "diverged": DIVERGED, "stopped": INTERRUPTED}[job.status]


def _follow(job: "Run") -> None:
    """Steps `job` under a progress bar. Ctrl-C stops it between steps, so that what it has is kept."""
    from tqdm import tqdm

    previous = signal.signal(signal.SIGINT, lambda *_: job.stop())
    try:
        with tqdm(total=job.iterations, initial=job.iteration, mininterval=0.2 if sys.stderr.isatty() else 2) as bar:
            for update in job:
                if bar.update():
                    score = "" if update.psnr is None else f", PSNR {update.psnr:.2f} dB"
                    bar.set_postfix_str(f"{update.stage}, loss {update.loss:.3g}{score}", refresh=False)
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
