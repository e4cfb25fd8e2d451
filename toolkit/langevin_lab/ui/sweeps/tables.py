"""The rows and columns of the two tables."""

import math
from collections.abc import Sequence
from typing import Any

from langevin_lab.sweep.results import SweepResults, label
from langevin_lab.ui.sweeps.view import SCORE_LABELS, Point, View, figure

MAX_ROWS = 5000  # each is sent to the browser


def means(view: View, points: Sequence[Point]) -> dict[str, Any]:
    """A row a point. Its `id` is its place in `points`."""
    across, down = view.x.labels, view.lines.labels
    columns = [_column(key, axis.name) for key, axis in (("line", view.lines), ("x", view.x)) if axis.name]
    numbers = {
        "mean": f"Mean {SCORE_LABELS[view.score]}",
        "std": "Std",
        "count": "Cells with a score",
        "cells": "Cells",
    }
    rows = [
        {
            "id": number,
            "line": {"text": down[point.line], "sort": point.line},
            "x": {"text": across[point.column], "sort": point.column},
            "mean": _number(point.mean),
            "std": _number(point.std),
            "count": point.count,
            "cells": len(point.cells),
        }
        for number, point in enumerate(points[:MAX_ROWS])
    ]
    return {"columns": columns + [_column(*each, kind="number") for each in numbers.items()], "object": rows}


def cells(results: SweepResults, score: str) -> dict[str, Any]:
    """A row a cell, with any failures first where not all fit. Its `id` is the cell's number."""
    names = dict.fromkeys(("psnr", "ssim", "seconds", "coverage", score))
    scores = [name for name in names if any(name in row for row in results.rows)]
    order = {name: {value: n for n, value in enumerate(values)} for name, values in results.axes.items()}
    shown = sorted(sorted(range(len(results)), key=lambda n: results.rows[n]["status"] != "failed")[:MAX_ROWS])
    rows = [
        {"id": number, "status": ": ".join(filter(None, (row["status"], row.get("message"))))}
        | {name: {"text": label(row[name]), "sort": at[row[name]]} for name, at in order.items() if name in row}
        | {name: _number(row.get(name, math.nan)) for name in scores}
        for number, row in ((number, results.rows[number]) for number in shown)
    ]
    columns = [
        _column("id", "Cell", kind="number"),
        *(_column(name, name) for name in order),
        *(_column(name, SCORE_LABELS[name], kind="number") for name in scores),
        _column("status", "Status"),
    ]
    return {"columns": columns, "object": rows}


def _column(key: str, title: str, kind: str = "text") -> dict[str, str]:
    return {"key": key, "label": title, "kind": kind}


def _number(value: float) -> dict[str, Any]:
    return {"value": value if math.isfinite(value) else None, "text": figure(value)}
