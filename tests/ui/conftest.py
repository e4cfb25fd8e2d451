import os
import re
import shutil
import subprocess
import sys
import time
from contextlib import contextmanager
from pathlib import Path
from urllib.parse import urlsplit

import pytest

ROOT = Path(__file__).parents[2]
PATIENCE = 120  # seconds, since other tests may be loading the machine
KEEP_SOCKET = """window.WebSocket = class extends WebSocket {
  constructor(...given) { super(...given); window.socket = this }
}"""  # so that a test can drop the connection
ONE_THREAD = {"OMP_NUM_THREADS": "1"}  # more would spin while they wait for a busy core


@pytest.fixture(scope="session")
def launch(tmp_path_factory):
    """Starts a server of ours, and gives the first address that it prints. It fails on any traceback in the log."""

    @contextmanager
    def launch(*arguments, address=r"http://\S+", **environment):
        log = tmp_path_factory.mktemp("server") / "log"
        options = {"cwd": ROOT, "env": os.environ | ONE_THREAD | environment, "stderr": subprocess.STDOUT}
        with log.open("w") as file, subprocess.Popen([sys.executable, *arguments], stdout=file, **options) as server:
            try:
                deadline = time.monotonic() + PATIENCE
                while not (found := re.search(address + r"(?=\s)", log.read_text())):
                    assert server.poll() is None, log.read_text()
                    assert time.monotonic() < deadline, log.read_text()
                    time.sleep(0.1)
                yield found[0]
                assert "Traceback" not in log.read_text(), log.read_text()
            finally:
                server.terminate()

    return launch


@pytest.fixture(scope="module")
def server(launch):
    scripts = ("apps/sampler_explorer.py", "apps/prior_trainer.py")
    with launch("-m", "panel", "serve", *scripts, "--address", "127.0.0.1", "--port", "0") as url:
        yield url.rpartition("/")[0]


@pytest.fixture
def app(server):
    return f"{server}/sampler_explorer"


@pytest.fixture(scope="module")
def chromium():
    if not (path := shutil.which("chromium")):
        (pytest.fail if os.environ.get("CI") else pytest.skip)("chromium is not on PATH")
    from playwright.sync_api import expect, sync_playwright

    expect.set_options(timeout=1000 * PATIENCE)
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=path)


@pytest.fixture
def visit(chromium):
    """Opens a tab. The test fails on any console error, and on any request that would leave this machine."""
    context = chromium.new_context(viewport={"width": 1440, "height": 900})
    context.grant_permissions(["clipboard-read", "clipboard-write"])
    context.add_init_script(KEEP_SOCKET)
    faults = []

    def block(route):
        faults.append(f"fetched {route.request.url}")
        route.abort()

    context.route(lambda url: urlsplit(url).hostname not in ("localhost", "127.0.0.1", None), block)
    context.on("console", lambda message: message.type == "error" and faults.append(message.text))
    context.on("weberror", lambda fault: faults.append(str(fault.error)))

    def visit(url):
        page = context.new_page()
        page.set_default_timeout(1000 * PATIENCE)
        page.goto(url)
        return page

    visit.faults = faults
    yield visit
    context.close()
    assert not faults


@pytest.fixture
def no_tv(monkeypatch):
    """TV's mark would take most of a short test's time."""
    monkeypatch.setattr("langevin_lab.ui.scene.Scene.plan_tv", lambda *_: None)
