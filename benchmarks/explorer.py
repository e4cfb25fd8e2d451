"""How quick the explorer is in Chromium, and what watching costs a run.

python benchmarks/explorer.py                 the default run
python benchmarks/explorer.py --screenshot    also writes docs/images/explorer.png
python benchmarks/explorer.py size=64         any settings, for both the explorer and the command line
"""

import argparse
import re
import shutil
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from urllib.parse import urlencode

from playwright.sync_api import Page, sync_playwright

import langevin_lab as ll

PICTURE = Path(__file__).parents[1] / "docs" / "images" / "explorer.png"
VISITS = 3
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
READY = """() => window.Bokeh?.documents[0]?.is_idle && performance.now() / 1000"""


@contextmanager
def explorer() -> Iterator[tuple[Page, str]]:
    """A browser tab that holds the token of a fresh server, and the explorer's address."""
    start = [sys.executable, "-c", "from langevin_lab.ui.server import serve; serve(0)"]
    with subprocess.Popen(start, stdout=subprocess.PIPE, text=True) as server, sync_playwright() as playwright:
        try:
            assert server.stdout
            door = re.findall(r"http\S+", server.stdout.readline())[0]
            browser = playwright.chromium.launch(executable_path=shutil.which("chromium"))
            page = browser.new_page(viewport={"width": 1440, "height": 900})
            page.set_default_timeout(HOUR)
            page.goto(door)
            page.wait_for_function(READY)
            yield page, page.url
        finally:
            server.terminate()


def page_ready(page: Page, url: str) -> float:
    page.goto(url, wait_until="commit")
    seconds = page.wait_for_function(READY, polling=20).json_value()
    page.locator(".status").wait_for()
    return seconds


def control_shown(page: Page, seed: int) -> float:
    field = page.get_by_label("Seed", exact=True)
    field.fill(str(seed))
    page.evaluate(WATCH_MEASUREMENT)
    field.press("Enter")
    return page.evaluate("shown")


def watched_run(page: Page, folder: Path) -> tuple[float, float, float]:
    """Seconds to the first update, updates a second after it, and the run's own seconds."""
    page.locator(".status").evaluate(WATCH_STATUS)
    page.get_by_role("button", name="Run", exact=True).click()
    clicked, seen = page.evaluate("ended.then(() => [clicked, seen])")
    with page.expect_download() as download:
        page.get_by_role("button", name="Download").click()
    download.value.save_as(folder / "explorer.nc")
    updates = len({line for _, line in seen}) - 1
    return seen[0][0] - clicked, updates / (seen[-1][0] - seen[0][0]), ll.load(folder / "explorer.nc").seconds


def command_line_run(settings: dict[str, str], folder: Path) -> float:
    given = {"image": "head", "size": "128"} | settings
    command = [sys.executable, "-m", "langevin_lab", "run", given.pop("image"), "--out", str(folder / "command.nc")]
    command += [f"--{name.replace('_', '-')}={value}" for name, value in given.items()]
    subprocess.run(command, check=True, capture_output=True)
    return ll.load(folder / "command.nc").seconds


def photograph(page: Page) -> None:
    page.get_by_label("Pixel or region").fill("64:84, 52:76")
    page.keyboard.press("Enter")
    page.mouse.move(720, 30)
    page.evaluate("document.activeElement.blur()")
    time.sleep(2)
    PICTURE.parent.mkdir(parents=True, exist_ok=True)
    page.screenshot(path=PICTURE)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("settings", nargs="*", metavar="NAME=VALUE")
    parser.add_argument("--screenshot", action="store_true")
    options = parser.parse_args()
    settings = dict(pair.split("=", 1) for pair in options.settings)
    with tempfile.TemporaryDirectory() as folder:
        with explorer() as (page, address):
            url = f"{address}?{urlencode(settings)}"
            ready = statistics.median(page_ready(page, url) for _ in range(VISITS))
            shown = statistics.median(control_shown(page, 100 + n) for n in range(VISITS))
            page_ready(page, url)
            first, rate, watched = watched_run(page, Path(folder))
            if options.screenshot:
                photograph(page)
        plain = command_line_run(settings, Path(folder))
    print("| what | measured | target |\n|---|---|---|")
    print(f"| Page ready (median of {VISITS}, cached scripts) | {ready:.2f} s | 2 s |")
    print(f"| A changed control shown (median of {VISITS}) | {shown:.2f} s | 0.3 s |")
    print(f"| First update after Run | {first:.2f} s | 3 s |")
    print(f"| Updates a second | {rate:.1f} | 4 |")
    print(f"| Slower than the command line | {watched / plain - 1:.1%} ({watched:.1f} s, {plain:.1f} s) | 10% |")


if __name__ == "__main__":
    main()
