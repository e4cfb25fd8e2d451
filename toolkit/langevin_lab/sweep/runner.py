"""Running the cells that a folder lacks."""

import sys
import threading
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Mapping
from datetime import timedelta
from itertools import chain
from pathlib import Path
from typing import Any

from langevin_lab.errors import InputError
from langevin_lab.io.files import PathLike, write
from langevin_lab.sweep import folder, grids
from langevin_lab.sweep.cells import MAX_CELLS, Cell, axes, plan
from langevin_lab.sweep.folder import Row
from langevin_lab.sweep.inputs import Inputs
from langevin_lab.sweep.results import SweepResults
from langevin_lab.sweep.task import Task, forget, operator_key, pack, perform
from langevin_lab.workers import Workers

type Spec = PathLike | Mapping[str, Any]


class Sweep:
    """A sweep file, or a mapping with its keys, checked and laid out as `cells`. Nothing is written until `run`.

    Paths in a mapping are relative to `base`.
    """

    def __init__(self, spec: Spec, *, base: PathLike = ".", limit: int = MAX_CELLS) -> None:
        if not isinstance(spec, Mapping):
            base, spec = Path(spec).parent, grids.read(spec)
        self._inputs = Inputs(Path(base))
        self.cells = plan(grids.grids(spec), self._inputs, limit)
        self.axes = axes(cell.settings for cell in self.cells)

    def rows(self, out: PathLike | None = None) -> list[Row]:
        """Each cell, with its scores if `out` holds its result."""
        stored = (None if out is None else folder.stored_outcome(Path(out, cell.file)) for cell in self.cells)
        return [_row(cell, found or {"status": "waiting"}) for cell, found in zip(self.cells, stored, strict=True)]

    def run(
        self,
        out: PathLike,
        *,
        workers: int | None = None,
        scheduler: str | None = None,
        threads: int | None = None,
        overwrite: bool = False,
        progress: bool = True,
        stop: threading.Event | None = None,
    ) -> SweepResults:
        """Run each cell that has no result in `out`, or with `overwrite` every cell.

        `workers` counts local processes; 0 runs the cells in this one. Setting `stop` ends the sweep early.
        """
        out = Path(out)
        with folder.claimed(out, overwrite=overwrite):
            state = _State(self, self.rows(None if overwrite else out))
            pool = Workers(workers, scheduler, threads=threads, at_most=len(state.waiting))
            with folder.Publisher(out, state.index) as publisher:
                try:
                    if state.waiting:
                        with pool:
                            _follow(self._perform(state, pool, out, stop), state, publisher, shown=progress)
                finally:
                    state.running = False
                    forget()
        return SweepResults(out, state.index())

    def _perform(self, state: "_State", pool: Workers, out: Path, stop: threading.Event | None) -> Iterator[None]:
        for outcome in pool.map(perform, self._tasks(state), stop):
            state.slots = pool.size
            if answer := outcome.value:
                write(out / outcome.task.file, answer.content, overwrite=True)
                state.end(outcome.task.file, folder.outcome(answer.attributes), answer.cost)
            else:
                state.fail(outcome.task.file, outcome.error)
            yield

    def _tasks(self, state: "_State") -> Iterator[Task]:
        for cell in _in_order(state.waiting.values()):
            try:
                yield pack(cell, self._inputs)
            except InputError as error:
                state.fail(cell.file, error)


def run_sweep(spec: Spec, out: PathLike, **options: Any) -> SweepResults:
    """Run a sweep file, or a mapping with its keys, into the folder `out`. The options are those of `Sweep.run`."""
    return Sweep(spec).run(out, **options)


def _row(cell: Cell, outcome: Row) -> Row:
    return cell.settings | outcome | {"file": cell.file}


class _State:
    """How far a pass has come. The publisher's thread only reads it, and a row is replaced whole."""

    def __init__(self, sweep: Sweep, rows: list[Row]) -> None:
        self.rows, self._axes = {row["file"]: row for row in rows}, list(sweep.axes)
        self.waiting = {cell.file: cell for cell in sweep.cells if self.rows[cell.file]["status"] == "waiting"}
        self.kept = len(rows) - len(self.waiting)
        self.running, self.slots, self.failed = True, 1, 0
        self.time_left = ""
        self._left = Counter(_kind(cell) for cell in self.waiting.values())
        self._costs: defaultdict[Any, list[float]] = defaultdict(lambda: [0.0, 0])  # by kind: seconds, cells

    def end(self, file: str, outcome: Row, cost: float | None = None) -> None:
        cell = self.waiting.pop(file)
        self.rows[file] = _row(cell, outcome)
        self._left[_kind(cell)] -= 1
        if cost is not None:
            self._costs[_kind(cell)][0] += cost
            self._costs[_kind(cell)][1] += 1
        if means := {kind: seconds / count for kind, (seconds, count) in self._costs.items()}:
            work = sum(count * means.get(kind, max(means.values())) for kind, count in self._left.items())
            seconds = work / max(min(self.slots, len(self.waiting)), 1)
            timed = all(kind in means for kind, count in self._left.items() if count)
            self.time_left = f"{'' if timed else 'at least '}{timedelta(seconds=round(seconds))} left"

    def fail(self, file: str, error: Exception | None) -> None:
        self.failed += 1
        self.end(file, {"status": "failed", "message": " ".join(str(error).split())[:500]})

    def index(self) -> dict[str, Any]:
        facts = {"running": self.running, "time_left": self.time_left, "kept": self.kept, "axes": self._axes}
        return facts | {"cells": list(self.rows.values())}


def _kind(cell: Cell) -> tuple[Any, ...]:
    """Cells of a kind take about as long, while two methods can differ a thousandfold."""
    return tuple(cell.settings.get(name) for name in ("method", "preset", "operator", "size", "iterations"))


def _in_order(cells: Iterable[Cell]) -> Iterator[Cell]:
    """One of each kind first, so that the time left and any mistake show early. Then those that share an operator."""
    first, alike = {}, defaultdict(list)
    for cell in cells:
        if _kind(cell) not in first:
            first[_kind(cell)] = cell
        else:  # the user's own data stays in the order of its files
            alike[None if cell.data else operator_key(cell.settings)].append(cell)
    return chain(first.values(), *alike.values())


def _follow(steps: Iterator[None], state: _State, publisher: folder.Publisher, *, shown: bool) -> None:
    from tqdm import tqdm

    form = "{percentage:3.0f}%|{bar}| {n}/{total} cells, {elapsed} so far{postfix}"
    pause = 0.2 if sys.stderr.isatty() else 2
    with tqdm(
        total=len(state.rows), initial=state.kept, bar_format=form, mininterval=pause, miniters=1, disable=not shown
    ) as bar:
        for _ in steps:
            publisher.changed.set()
            failed = f"{state.failed:,} failed" if state.failed else ""
            bar.set_postfix_str(", ".join(filter(None, (state.time_left, failed))), refresh=False)
            bar.update(len(state.rows) - len(state.waiting) - bar.n)
        bar.n = len(state.rows) - len(state.waiting)
