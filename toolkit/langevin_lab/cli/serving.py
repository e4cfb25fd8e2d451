"""The commands that open the apps and the notebooks."""

import os
import shlex
from pathlib import Path
from typing import Annotated

from cyclopts import Parameter

from langevin_lab.cli.base import app

PACKAGE = Path(__file__).parents[1]


@app.command
def serve(*, port: Annotated[int, Parameter(help="The port on localhost.")] = 5006) -> int:
    """Serve the apps on localhost."""
    from langevin_lab.ui import server

    server.serve(port)
    return 0


@app.command
def notebooks(out: Annotated[Path, Parameter(help="The folder to copy into.")] = Path("langevin-notebooks")) -> int:
    """Copy the teaching notebooks to a folder of yours. A file that is already there is never replaced."""
    from langevin_lab.io.files import write

    home = PACKAGE / "notebooks"  # in a wheel; a checkout keeps them beside toolkit/
    originals = sorted((home if home.is_dir() else PACKAGE.parents[1] / "notebooks").glob("*.ipynb"))
    kept = [original.name for original in originals if os.path.lexists(out / original.name)]
    for original in originals:
        if original.name not in kept:
            write(out / original.name, original.read_bytes(), overwrite=False)
    print(f"Copied {len(originals) - len(kept)} of {len(originals)} notebooks to {out}.")
    if kept:
        print(f"Kept your {', '.join(kept)}. For a fresh copy, rename yours or give another folder.")
    print(f"Open them with: jupyter lab {shlex.quote(str(out))}")
    print("If that command is missing, first run: pip install jupyterlab")
    return 0
