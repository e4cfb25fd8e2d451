"""Drives the explorer with no browser."""

import time

from langevin_lab.jobs import Jobs
from langevin_lab.ui.explorer import Explorer

QUICK = {"size": 32, "preset": "small", "iterations": 20, "level": 0}
PATIENCE = 300  # seconds


def explorer(**settings):
    return Explorer(Jobs(), **QUICK | settings)


def watch(page, until):
    deadline = time.monotonic() + PATIENCE
    while not until():
        assert time.monotonic() < deadline
        time.sleep(0.02)
        page.refresh()
    page.refresh()


def complete(page, start=Explorer.run):
    """Runs to the end under watch, and gives the last result."""
    assert "not used" not in page.board.alerts.html
    before = page.history.runs
    start(page)
    watch(page, lambda: not page.preview.reading and not page.history.active)
    assert page.history.runs != before, page.board.alerts.html
    assert page.history.runs[-1].error == "", page.history.runs[-1].error
    return page.history.runs[-1].snapshot.result


def picture(tile):
    return tile.source.data["image"][0]
