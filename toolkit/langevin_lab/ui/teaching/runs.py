"""Runs that draw themselves as they go, and the table of their scores."""

import time
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import pandas as pd

from langevin_lab import describe
from langevin_lab.io.result import Result
from langevin_lab.run import Run
from langevin_lab.ui.teaching.figures import Figure, images, plot

DRAWING_SHARE = 0.12  # of the time, at most
COLUMNS = {"final_psnr": "PSNR, dB", "final_ssim": "SSIM"}


def watch(runs: Mapping[str, Run], *, samples: bool = False) -> dict[str, Result]:
    """Step runs of `ll.iterate` side by side to their ends, under a live figure, and give their results.

    The PSNR curves are those of the running estimates, or with `samples` those of the single samples.
    """
    follow(list(runs.values()), lambda: _progress(runs, "sample_psnr" if samples else "psnr"))
    return {name: run.result() for name, run in runs.items()}


def scores(results: Mapping[str, Result], **columns: str) -> pd.DataFrame:
    """A row for each result. `columns` adds attributes of the results, with their headings, as in `rhat="R-hat"`."""
    rows = {
        name: {heading: result.dataset.attrs.get(fact) for fact, heading in (COLUMNS | columns).items()}
        | {"iterations": len(result.loss)}
        for name, result in results.items()
    }
    return pd.DataFrame.from_dict(rows, orient="index").round(3).round({COLUMNS["final_psnr"]: 1})


def follow(loops: Sequence[Any], draw: Callable[[], Figure]) -> None:
    """The figure replaces its own output. Unlike a Panel, that needs no answer from the browser, which a kernel
    that is busy with "Run all" would not read."""
    from IPython.display import DisplayHandle

    handle, due = DisplayHandle(), 0.0
    show = handle.display
    while going := [loop for loop in loops if loop.status == "running"]:
        for loop in going:
            loop.step()
        if not due:  # a short run is drawn only once
            due = time.monotonic() + 0.5
        if (started := time.monotonic()) > due:
            show(draw())
            show, due = handle.update, started + (time.monotonic() - started) / DRAWING_SHARE
    show(draw())


def _progress(runs: Mapping[str, Run], score: str) -> Figure:
    first = next(iter(runs.values()))
    traces = {name: {key: values for key, (_, values) in describe.traces(run).items()} for name, run in runs.items()}
    shown = images({name: run.update().estimate for name, run in runs.items()}, first.problem.truth)
    sigma = max(run.data.sigma * run.scale for run in runs.values())
    shade = max(getattr(run.method, "burn_in", 0) for run in runs.values())
    curves = plot(
        "Misfit to the measurement" + " (burn-in is shaded)" * bool(shade),
        {name: trace["loss"] for name, trace in traces.items()},
        log="y",
        marks={"noise floor σ²": sigma**2} if sigma else {},
        shade=shade,
    )
    if first.problem.truth is None:
        return images({name: run.update().estimate for name, run in runs.items()}, window=None) + curves
    lines = {name: trace[score] for name, trace in traces.items()}
    lowest = min(line[len(line) // 10 :].min() for line in lines.values())  # the first steps would flatten the rest
    title = f"PSNR of the {'estimate' if score == 'psnr' else 'single sample'}, dB"
    return shown / (curves + plot(title, lines, limits=(lowest - 1, None), shade=shade))
