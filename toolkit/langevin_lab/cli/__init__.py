"""The command line. Nothing heavy loads until a command runs."""

import sys
from collections.abc import Iterable

from cyclopts import CycloptsError

from langevin_lab.cli import learning, reconstructing, serving, sweeping  # noqa: F401  # each registers its commands
from langevin_lab.cli.base import BAD_INPUT, INTERRUPTED, app
from langevin_lab.errors import InputError


def main(arguments: Iterable[str] | None = None) -> int:
    try:
        return app(arguments, print_error=False, exit_on_error=False, result_action="return_value") or 0
    except (InputError, CycloptsError) as error:
        print(f"Error: {' '.join(str(error).split())}", file=sys.stderr)
        return BAD_INPUT
    except KeyboardInterrupt:
        return INTERRUPTED
