"""What the commands share: options from the settings, a progress bar, and exit statuses."""

import functools
import inspect
import sys
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import param
from cyclopts import App, Parameter

from langevin_lab import __version__
from langevin_lab.interrupts import deferred
from langevin_lab.settings import GROUPS, Settings

if TYPE_CHECKING:
    from langevin_lab.loop import Loop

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


def exit_status(job: "Loop") -> int:
    if job.advice:
        print(f"Diverged: {job.advice}", file=sys.stderr)
    return {"finished": 0, "diverged": DIVERGED, "stopped": INTERRUPTED}[job.status]


def follow(job: "Loop") -> None:
    """Steps `job` under a progress bar. Ctrl-C and SIGTERM stop it between steps, so that what it has is kept."""
    with deferred(job.stop), progress(job.iterations, job.iteration) as bar:
        for update in job:
            if bar.update():
                bar.set_postfix_str(str(update), refresh=False)


def progress(total: int, done: int, **options: Any) -> Any:
    from tqdm import tqdm

    return tqdm(total=total, initial=done, mininterval=0.2 if sys.stderr.isatty() else 2, **options)
