"""Drives the explorer with no browser."""

import shlex
import time
from pathlib import Path

import numpy as np
import torch

import langevin_lab as ll
from langevin_lab.cli import main
from langevin_lab.jobs import Jobs
from langevin_lab.ui import takeaway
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


def check_repeats(page, result):
    """The copied command and the copied Python, run in the working folder, each give the same estimate."""
    settings, threads = page.history.runs[0].about.settings, torch.get_num_threads()
    torch.set_num_threads(int(result.threads))
    try:
        assert main(shlex.split(takeaway.command(settings))[1:]) == 0
        np.testing.assert_array_equal(ll.load("run.nc").estimate, result.estimate)
        Path("run.nc").unlink()
        exec(takeaway.python(settings), {})
        np.testing.assert_array_equal(ll.load("run.nc").estimate, result.estimate)
    finally:
        torch.set_num_threads(threads)
