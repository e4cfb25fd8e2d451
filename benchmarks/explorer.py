"""How quick the explorer is in Chromium, what watching costs a run, and how it bears a crowd.

python benchmarks/explorer.py                 the page's response times, and the default run against the command line
python benchmarks/explorer.py --minutes 10    ten visitors, running again and again
python benchmarks/explorer.py size=64         any settings, in either case
python benchmarks/explorer.py --screenshots   retakes the pictures in docs/images
"""

import argparse
import asyncio
import itertools
import os
import re
import shutil
import statistics
import subprocess
import sys
import tempfile
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any
from urllib.parse import urlencode, urlsplit

import numpy as np
import psutil
from playwright.sync_api import Page, sync_playwright

import langevin_lab as ll
from visitors import Turn, crowd

PICTURES = Path(__file__).parents[1] / "docs" / "images"
APPS = ["explorer", "trainer"]
VISITS, VISITORS = 5, 10
CROWD_RUN = {"size": "64", "iterations": "300"}  # short, so that the server fills its store of ended runs
COMMAND = [sys.executable, "-m", "langevin_lab"]
HOUR = 3_600_000  # milliseconds

# The browser keeps the time, since asking it again and again would load the machine.
WATCH_STATUS = """line => {
  window.seen = []
  const root = line.getRootNode(), read = () => root.querySelector(".status").textContent
  window.ended = new Promise(end => new MutationObserver(() => {
    if (read().startsWith("Iteration")) seen.push([performance.now() / 1000, read().split(" · ")[0]])
    if (/finished|diverged|failed/.test(read())) end()
  }).observe(root, {childList: true, subtree: true}))
  addEventListener("click", () => window.clicked ??= performance.now() / 1000, true)
}"""
WATCH_MEASUREMENT = """() => {
  const plot = [...Bokeh.documents[0].all_models].find(model => model.title?.text?.startsWith("Measurement"))
  let pressed
  addEventListener("keydown", () => pressed = performance.now(), {capture: true, once: true})
  window.shown = new Promise(end => plot.renderers[0].data_source.properties.data.change.connect(
    () => requestAnimationFrame(() => end((performance.now() - pressed) / 1000))))
}"""
READY = """() => {
  const page = window.Bokeh?.documents[0]
  const plots = page?.is_idle ? [...page.all_models].filter(model => model.type == "Plot") : []
  const drawn = plots.length >= 3 && plots.every(plot => Bokeh.index.find_one(plot)?.has_finished())
  return drawn && performance.now() / 1000
}"""


@contextmanager
def server() -> Iterator[tuple[str, int]]:
    """A fresh server's address, with its token, and its process id."""
    with subprocess.Popen([*COMMAND, "serve", "--port", "0"], stdout=subprocess.PIPE, text=True) as process:
        try:
            assert process.stdout
            yield re.findall(r"http\S+", process.stdout.readline())[0], process.pid
        finally:
            process.terminate()


@contextmanager
def explorer() -> Iterator[tuple[Page, str]]:
    """A browser tab that holds the token of a fresh server, and the explorer's address."""
    with server() as (door, _), sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"))
        page = browser.new_page(viewport={"width": 1440, "height": 900})
        page.set_default_timeout(HOUR)
        page.goto(door)
        page.wait_for_function(READY)
        yield page, page.url


def page_ready(page: Page, url: str) -> float:
    page.goto(url, wait_until="commit")
    seconds = page.wait_for_function(READY, polling=20).json_value()
    page.get_by_text("Repeat this run").wait_for()
    time.sleep(1)  # for what is drawn below the first screen
    return seconds


def control_shown(page: Page, seed: int) -> float:
    field = page.get_by_label("Seed", exact=True)
    field.fill(str(seed))
    page.evaluate(WATCH_MEASUREMENT)
    field.press("Enter")
    return page.evaluate("shown")


def press_run(page: Page) -> list[tuple[float, str]]:
    """The status lines that the page shows until the run ends, each with its seconds since the click."""
    if (alerts := page.get_by_role("alert").filter(has_text="used")).count():
        raise SystemExit(alerts.first.inner_text())
    page.locator(".status").evaluate(WATCH_STATUS)
    page.get_by_role("button", name="Run", exact=True).click()
    clicked, seen = page.evaluate("ended.then(() => [clicked, seen])")
    if "finished" not in (status := page.locator(".status").inner_text()):
        raise SystemExit(status)
    return [(moment - clicked, line) for moment, line in seen]


def run_times(cases: list[dict[str, Any]]) -> list[float]:
    """For each set of settings, the seconds from the click on Run until the page says that it has finished."""
    times = []
    with explorer() as (page, address):
        for case in cases:
            page_ready(page, f"{address}?{urlencode({name: v for name, v in case.items() if v is not None})}")
            times.append(press_run(page)[-1][0])
    return times


def watched_run(page: Page, folder: Path) -> tuple[float, float, float, int]:
    """Seconds to the first update, updates a second after it, seconds to the last, and the run's threads."""
    seen = press_run(page)
    with page.expect_download() as download:
        page.get_by_role("button", name="Download").click()
    download.value.save_as(folder / "explorer.nc")
    updates = len({line for _, line in seen}) - 1
    first, last = seen[0][0], seen[-1][0]
    return first, updates / (last - first), last, int(ll.load(folder / "explorer.nc").threads)


def command_line_run(settings: dict[str, str], folder: Path, threads: int | None = None) -> ll.Result:
    given = {"image": "head", "size": "128"} | settings
    command = [*COMMAND, "run", given.pop("image"), "--overwrite", "--out", str(folder / "command.nc")]
    command += [f"--{name.replace('_', '-')}={value}" for name, value in given.items()]
    environment = os.environ | ({"OMP_NUM_THREADS": str(threads)} if threads else {})
    subprocess.run(command, check=True, capture_output=True, env=environment)
    return ll.load(folder / "command.nc")


def one_visitor(settings: dict[str, str], folder: Path) -> None:
    with explorer() as (page, address):
        url = f"{address}?{urlencode(settings)}"
        ready = statistics.median(page_ready(page, url) for _ in range(VISITS))
        shown = statistics.median(control_shown(page, 100 + n) for n in range(VISITS))
        page_ready(page, url)
        first, rate, seconds, used = watched_run(page, folder)
    row(f"Page ready (median of {VISITS}, cached scripts)", f"{ready:.2f} s", "2 s")
    row(f"A changed control shown (median of {VISITS})", f"{shown:.2f} s", "0.3 s")
    row("First update after Run", f"{first:.2f} s", "3 s")
    row("Updates a second", f"{rate:.1f}", "4")
    for threads, words in ((used, "at the same threads"), (None, "at its default threads")):
        plain = command_line_run(settings, folder, threads)
        times = f"{seconds:.1f} s on {used}, {plain.seconds:.1f} s on {plain.threads}"
        row(f"Slower than the command line {words}", f"{seconds / plain.seconds - 1:.1%} ({times})", "10%")


def soak(settings: dict[str, str], minutes: float) -> None:
    with server() as (door, pid), memory_of(pid) as memory:
        base, token = door.split("?token=")
        urls = [f"{base}explorer?{urlencode(CROWD_RUN | settings | {'seed': n})}" for n in range(VISITORS)]
        visitors = asyncio.run(crowd(urls, f"langevin-lab-{urlsplit(door).port}={token}", 60 * minutes))
        end = time.monotonic()
    turns = [turn for visitor in visitors for turn in visitor.turns]
    finished = [sum(turn.outcome == "finished" for turn in visitor.turns) for visitor in visitors]
    gaps = np.concatenate([np.diff(turn.updates + [end] * (not turn.outcome)) for turn in turns])
    waits = [turn.served - turn.asked for turn in turns if turn.served]
    row("Runs finished by a visitor", f"{min(finished)} to {max(finished)}", "alike")
    row("Runs that ended otherwise", str(sum(turn.outcome not in ("", "finished") for turn in turns)), "0")
    row("Runs served out of turn", f"{out_of_turn(turns)} of {len(waits)}", "0")
    row("Wait in the queue: median, longest", f"{np.median(waits):.0f} s, {max(waits):.0f} s", "")
    spread = ", ".join(f"{gap:.2f} s" for gap in np.percentile(gaps, (50, 99, 100)))
    row("Between a running page's updates: median, 99th percentile, longest", spread, "live")
    fifths = ", ".join(f"{part.max() / 2**20:,.0f}" for part in np.array_split(np.array(memory), 5))
    row("The server's peak memory in each fifth of the time", f"{fifths} MiB", "levels off")


def out_of_turn(turns: list[Turn], slack: float = 2) -> int:
    """Runs that left the queue before one that was asked for earlier. `slack` seconds allow for the pages' delay."""
    jumpers = set()
    for (_, early), (n, late) in itertools.permutations(enumerate(turns), 2):
        if late.served and early.asked + slack < late.asked and late.served + slack < (early.served or np.inf):
            jumpers.add(n)
    return len(jumpers)


@contextmanager
def memory_of(pid: int) -> Iterator[list[int]]:
    """A list that gets the process's resident bytes, once a second."""
    readings, done, process = [], threading.Event(), psutil.Process(pid)

    def read() -> None:
        while not done.wait(1):
            readings.append(process.memory_info().rss)

    threading.Thread(target=read, daemon=True).start()
    try:
        yield readings
    finally:
        done.set()


def photograph(names: list[str]) -> None:
    with explorer() as (page, address):
        for name in names:
            page.goto(address.replace("explorer", name))
            page.get_by_role("button", name="Run", exact=True).click()
            while "finished" not in page.locator(".status").inner_text():
                time.sleep(2)
            if name == "explorer":
                page.get_by_label("Pixel or region").fill("64:84, 52:76")
                page.keyboard.press("Enter")
            page.mouse.move(720, 30)
            page.evaluate("document.activeElement.blur()")
            time.sleep(5)
            page.screenshot(path=PICTURES / f"{name}.png")


def row(*cells: str) -> None:
    print(f"| {' | '.join(cells)} |", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("settings", nargs="*", metavar="NAME=VALUE")
    parser.add_argument("--minutes", type=float)
    parser.add_argument("--screenshots", nargs="*", choices=APPS)
    options = parser.parse_args()
    settings = dict(pair.split("=", 1) for pair in options.settings)
    if options.screenshots is not None:
        photograph(options.screenshots or APPS)
        return
    print("| what | measured | target |\n|---|---|---|")
    if options.minutes:
        soak(settings, options.minutes)
    else:
        with tempfile.TemporaryDirectory() as folder:
            one_visitor(settings, Path(folder))


if __name__ == "__main__":
    main()
