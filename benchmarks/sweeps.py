"""Sweeps: the gain from a second worker, the overhead of a cell, and opening 2,000 cells in the browser.

python benchmarks/sweeps.py [workers] [overhead] [opening]
"""

import re
import shutil
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import langevin_lab as ll
from common import RESULTS, table

APP = Path(__file__).parents[1] / "apps/sweep_browser.py"
CHAINS = 'images = "head"\nsize = 64\npreset = "small"\niterations = 250\nlevel = 0\nweight_decay = 1e-6\nrepeats = 20'
BRIEF = {
    "FBP, 128²": 'images = ["head", "phantom"]\nsize = 128\nmethod = "fbp"\nrepeats = 50',
    "Adam-LD (small), 128², 36 steps": 'images = ["head", "phantom"]\nsize = 128\npreset = "small"\niterations = 36\n'
    "burn_in = 4\nlevel = 0\nrepeats = 15",
}
LARGE = {
    "images": ["phantom", "spine"],
    "size": 16,
    "method": "fbp",
    "views": range(2, 42),
    "snr": range(10, 60, 2),
}
DRAWN = """() => window.Bokeh?.documents[0]?.is_idle && [...Bokeh.documents[0].all_models].some(
    model => model.title?.text == "PSNR (dB)" && Bokeh.index.find_one(model)?.has_finished())"""


def timed_sweep(text: str, workers: int) -> tuple[float, float, int]:
    """The whole command's seconds, those that its cells spent on their methods, and the number of cells."""
    with tempfile.TemporaryDirectory() as folder:
        (file := Path(folder, "sweep.toml")).write_text(f'device = "cpu"\n{text}')
        options = ("--out", folder, "--workers", str(workers), "--threads", "1")
        started = time.perf_counter()
        subprocess.run([sys.executable, "-m", "langevin_lab", "sweep", file, *options], check=True, stdout=sys.stderr)
        seconds, results = time.perf_counter() - started, ll.load_sweep(folder)
        return seconds, results.table.seconds.sum(), len(results)


def workers() -> None:
    (one, alone, cells), (two, together, _) = (timed_sweep(CHAINS, count) for count in (1, 2))
    header = ("cells", "one worker, s", "two workers, s", "gain (target 1.7)", "a method's time, together over alone")
    table(header, [(cells, one, two, one / two, together / alone)])


def overhead() -> None:
    """All that is not the method: reading, measuring, scoring, sending and writing. Start-up is a sweep of one cell."""
    start_up, rows = timed_sweep('images = "phantom"\nsize = 16\nmethod = "fbp"', 1)[0], []
    for name, text in BRIEF.items():
        seconds, working, cells = timed_sweep(text, 1)
        shares = (f"{(seconds - working - paid) / cells:.3f}" for paid in (start_up, 0))
        rows.append((name, cells, start_up, *shares))
    table(("sweep", "cells", "start-up, s", "overhead, s a cell (target 0.2)", "with start-up shared out"), rows)


def opening() -> None:
    """From asking for the page until its plots are drawn. The sweep itself is run once, and kept."""
    from playwright.sync_api import sync_playwright

    cells = len(ll.run_sweep(LARGE, folder := RESULTS / "large-sweep"))
    serve = [
        sys.executable,
        "-u",
        "-m",
        "panel",
        "serve",
        APP,
        "--address",
        "127.0.0.1",
        "--port",
        "0",
        "--args",
        folder,
    ]
    with (
        subprocess.Popen(serve, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True) as server,
        sync_playwright() as playwright,
    ):
        try:
            url = next(found[0] for line in server.stdout if (found := re.search(r"http://\S+", line)))
            browser, times = playwright.chromium.launch(executable_path=shutil.which("chromium")), []
            for _ in range(4):
                page = browser.new_page(viewport={"width": 1440, "height": 900})  # with an empty cache
                started = time.perf_counter()
                page.goto(url)
                page.wait_for_function(DRAWN, polling=50)
                times.append(time.perf_counter() - started)
                page.close()
        finally:
            server.terminate()
    table(
        ("cells", "the server's first visit, s", "later visits, s (target 3)"),
        [(cells, times[0], sorted(times[1:])[1])],
    )


if __name__ == "__main__":
    parts = {part.__name__: part for part in (workers, overhead, opening)}
    for name in sys.argv[1:] or parts:
        parts[name]()
