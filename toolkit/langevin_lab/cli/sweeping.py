"""The command that runs a grid of settings."""

import sys
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from cyclopts import Parameter

from langevin_lab.cli.base import INTERRUPTED, app
from langevin_lab.errors import InputError

if TYPE_CHECKING:
    from langevin_lab.sweep.folder import Row

SOME_FAILED = 1  # exit status
FAILURES_SHOWN = 5


@app.command
def sweep(
    file: Annotated[Path, Parameter(help="A TOML file of settings, in which each list is an axis.")],
    /,
    *,
    out: Annotated[Path | None, Parameter(help="The folder for the results. Cells that it holds are kept.")] = None,
    workers: Annotated[
        int | None, Parameter(help="Local processes: by default one a GPU, or else one a core. 0 uses this process.")
    ] = None,
    threads: Annotated[int | None, Parameter(help="For each local worker; by default its share of the cores.")] = None,
    scheduler: Annotated[str | None, Parameter(help="The address of a Dask scheduler to run on instead.")] = None,
    dry_run: Annotated[bool, Parameter(help="List the cells, and run nothing.", show_default=False)] = False,
    overwrite: Annotated[bool, Parameter(help="Run every cell again.", show_default=False)] = False,
) -> int:
    """Run a grid of settings, in parallel."""
    from langevin_lab.sweep.results import described
    from langevin_lab.sweep.runner import Sweep

    planned = Sweep(file)
    if dry_run:
        _list(planned.rows(None if overwrite else out), list(planned.axes))
        return 0
    if out is None:
        raise InputError("there is no folder for the results; give --out DIR, or --dry-run")
    try:
        results = planned.run(out, workers=workers, scheduler=scheduler, threads=threads, overwrite=overwrite)
    except KeyboardInterrupt:
        print("Stopped. The cells that ended are kept; the same command runs the rest.", file=sys.stderr)
        return INTERRUPTED
    failures = [row for row in results.rows if row["status"] == "failed"]
    for row in failures[:FAILURES_SHOWN]:
        print(f"Failed: {described(row, planned.axes)}: {row['message']}", file=sys.stderr)
    kept = f" ({results.kept:,} already done)" if results.kept else ""
    print(f"{results.summary()}{kept}. Wrote {out / 'summary.csv'}")
    return SOME_FAILED if failures else 0


def _list(rows: "list[Row]", axes: list[str]) -> None:
    from langevin_lab.sweep.results import described

    for row in rows:
        print(f"{'to run' if row['status'] == 'waiting' else 'done  '}  {described(row, axes)}")
    waiting = sum(row["status"] == "waiting" for row in rows)
    print(f"{len(rows):,} cell{'s' * (len(rows) != 1)}, {waiting:,} to run", file=sys.stderr)
