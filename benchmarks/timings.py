"""Each feature through each interface, growth with size, and where a step's time goes. Run it on an idle machine.

python benchmarks/timings.py [interfaces] [growth] [shares]
"""

import sys
import tempfile
import time
from collections.abc import Callable
from contextlib import ExitStack
from functools import partial
from typing import Any
from unittest.mock import patch

import langevin_lab as ll
from common import command, problem, saved, table, timed
from langevin_lab.networks import FlatNetwork
from langevin_lab.operators import Tomography

# Built-in images, at sizes that nothing was tuned on.
FEATURES: dict[str, dict[str, Any]] = {
    "CT, `fbp`": {"image": "head", "method": "fbp"},
    "CT, `tv`": {"image": "head", "method": "tv"},
    "CT, default, 200 iterations": {"image": "head", "iterations": 200},
    "colour blur, `ridge-map`, 10 iterations": {
        "image": "astronaut",
        "operator": "blur",
        "method": "ridge-map",
        "iterations": 10,
    },
    "phase, `small`, 50 iterations": {
        "image": "camera",
        "operator": "phase",
        "preset": "small",
        "iterations": 50,
        "level": 0,
    },
}
SIZES = (72, 228)  # ten times the pixels


def on_the_command_line(settings: dict[str, Any]) -> tuple[float, float]:
    options = (f"--{name}={value}" for name, value in settings.items() if name != "image")
    return command("run", settings["image"], *options)


def in_a_sweep(settings: dict[str, Any]) -> float:
    with tempfile.TemporaryDirectory() as folder:
        return timed(lambda: ll.run_sweep(settings, folder, workers=0, progress=False))


def in_a_notebook(cases: list[dict[str, Any]]) -> list[float]:
    """Each cell also shows its result. The first one takes the imports."""
    from datetime import datetime

    from nbclient import execute
    from nbformat.v4 import new_code_cell, new_notebook

    cells = [new_code_cell(f"import langevin_lab as ll; ll.reconstruct(**{case})") for case in (WARM_UP, *cases)]
    stamps = [cell.metadata.execution for cell in execute(new_notebook(cells=cells)).cells[1:]]
    moments = [[datetime.fromisoformat(each[f"iopub.status.{state}"]) for state in ("busy", "idle")] for each in stamps]
    return [(end - start).total_seconds() for start, end in moments]


def in_the_explorer(cases: list[dict[str, Any]]) -> list[float]:
    """From a click on Run until the page says that it finished."""
    import explorer

    return explorer.run_times([WARM_UP, *cases])[1:]


WARM_UP = {"image": "phantom", "size": 16, "iterations": 20}


def interfaces() -> None:
    labels = [(name, size) for name in FEATURES for size in SIZES]
    cases = [FEATURES[name] | {"size": size} for name, size in labels]
    in_a_sweep(WARM_UP)
    ways: dict[str, Callable[[], list[float]]] = {
        "Python": lambda: [timed(partial(ll.reconstruct, **case)) for case in cases],
        "notebook": lambda: in_a_notebook(cases),
        "sweep": lambda: [in_a_sweep(case) for case in cases],
        "explorer": lambda: in_the_explorer(cases),
        "command line": lambda: [on_the_command_line(case)[0] for case in cases],
    }
    columns = [saved("timings", way, lambda way=way: {"seconds": ways[way]()})["seconds"] for way in ways]
    table(["seconds", "side", *ways], ([*label, *row] for label, *row in zip(labels, *columns, strict=True)))


def growth() -> None:
    usual = {"image": "head", "size": 100, "views": 30, "iterations": 200}
    changes = {"as it is": {}, "pixels": {"size": 316}, "views": {"views": 300}, "iterations": {"iterations": 2000}}
    rows = ([name, *on_the_command_line(usual | change)] for name, change in changes.items())
    table(["the default on CT, ten times the", "seconds", "peak GB"], rows)


def shares() -> None:
    """The time outside the network's passes and the operator, over a whole run or a stretch of one."""
    inside, depth = 0.0, 0

    def counted(function: Callable[..., Any]) -> Callable[..., Any]:
        def call(*arguments: Any) -> Any:
            nonlocal inside, depth
            depth, started = depth + 1, time.perf_counter()
            answer = function(*arguments)
            depth -= 1
            inside += 0 if depth else time.perf_counter() - started
            return answer

        return call

    parts = {FlatNetwork: ("__call__", "gradient"), Tomography: ("forward", "transpose", "precondition")}
    rows = []
    with ExitStack() as stack:
        for kind, names in parts.items():
            stack.enter_context(patch.multiple(kind, **{name: counted(getattr(kind, name)) for name in names}))
        for preset, more in (("fast", {}), ("small", {"iterations": 150}), ("paper", {"iterations": 25})):
            run = ll.iterate(problem("head", "ct", size=128), preset=preset, device="cpu", level=0, **more)
            inside = 0.0
            seconds = timed(run.exhaust)
            rows.append([f"`{preset}`", 1e3 * seconds / run.iterations, f"{1 - inside / seconds:.0%}"])
    table(["a step at 128²", "ms", "outside the network and the operator"], rows)


if __name__ == "__main__":
    parts = {part.__name__: part for part in (interfaces, growth, shares)}
    for name in sys.argv[1:] or parts:
        parts[name]()
