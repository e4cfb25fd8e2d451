"""Sweeps on Dask: a private local cluster, and a scheduler whose workers cannot open the client's files."""

import json
import os
import socket
import subprocess
import sys
import time
from contextlib import ExitStack

import numpy as np
import pytest

import langevin_lab as ll
from langevin_lab.workers import Workers

distributed = pytest.importorskip("distributed")

SMALL = {"size": 24, "views": 8, "preset": "small", "iterations": 4, "level": 0}
LOOPBACK = ("--host", "127.0.0.1", "--no-dashboard", "--dashboard-address", "127.0.0.1:0")
SAMPLERS = """
import os

class Fatal:
    def step(self, chain, target):
        os._exit(1)

class Unlucky:
    def step(self, chain, target):
        if os.environ["WORKER"] == "second":
            os._exit(1)
        chain.position.sub_(1e-3 * target.gradient(chain.position))
"""
FENCE = """
import sys

def fence(event, arguments):
    if event == "open" and str(arguments[0]).startswith({!r}):
        raise PermissionError(arguments[0])

sys.addaudithook(fence)
"""


@pytest.fixture
def cluster(tmp_path, tmp_path_factory):
    """A `dask scheduler` and two `dask worker` processes, each in its own folder and fenced out of `tmp_path`."""

    def start(name, *arguments):
        home = tmp_path_factory.mktemp(name)
        (home / "fence.py").write_text(FENCE.format(str(tmp_path)))
        own = {"WORKER": name, "TMPDIR": str(home), "OMP_NUM_THREADS": "1", "PYTHONPATH": os.pathsep.join(sys.path)}
        command = [sys.executable, "-m", "dask", *arguments, *LOOPBACK, "--preload", "fence.py"]
        process = stack.enter_context(subprocess.Popen(command, cwd=home, env=os.environ | own))
        stack.callback(process.kill)
        return home, process

    with ExitStack() as stack:
        home, scheduler = start("scheduler", "scheduler", "--port", "0", "--scheduler-file", "address.json")
        while not (file := home / "address.json").exists() or not file.read_text().endswith("}"):
            assert scheduler.poll() is None
            time.sleep(0.1)
        address = json.loads(file.read_text())["address"]
        for name in ("first", "second"):
            start(name, "worker", address, "--nthreads", "1", "--no-nanny")
        client = stack.enter_context(distributed.Client(address, set_as_default=False))
        client.wait_for_workers(2, timeout=120)
        yield client


def test_a_scheduler_with_no_shared_folder_and_a_killed_worker(cluster, tmp_path):
    np.save(tmp_path / "head.npy", ll.load_image("head", size=24))
    np.save(tmp_path / "psf.npy", np.ones((3, 3)) / 9)
    (tmp_path / "mine.py").write_text(SAMPLERS)
    ll.simulate_files(["phantom"], tmp_path / "data", size=24, views=8)
    with pytest.raises(PermissionError):
        cluster.submit(np.load, str(tmp_path / "head.npy")).result()

    def run(name, **spec):
        return ll.Sweep(spec, base=tmp_path).run(tmp_path / name, scheduler=cluster.scheduler.address)

    blurred = run("blur", images="head.npy", operator="blur", psf="psf.npy", method="wf", iterations=3, repeats=4)
    assert dict(blurred.counts) == {"finished": 4}
    assert min(cluster.run(lambda dask_worker: dask_worker.state.executed_count).values()) >= 1
    paths = {"image": tmp_path / "head.npy", "psf": tmp_path / "psf.npy"}
    here = ll.reconstruct(operator="blur", method="wf", iterations=3, seed=2, **paths)
    np.testing.assert_allclose(blurred.result(seed=2).estimate, here.estimate, atol=1e-5)
    assert blurred.result(0).settings["psf"] == str(paths["psf"])

    assert dict(run("own", measurements="data/phantom.npy", method="fbp").counts) == {"finished": 1}

    survived = run("killed", images="head.npy", method="mine.py:Unlucky", repeats=3, **SMALL)
    assert dict(survived.counts) == {"finished": 3}
    assert len(cluster.nthreads()) == 1


def test_a_cell_that_kills_its_local_worker_fails_alone(tmp_path):
    (tmp_path / "mine.py").write_text(SAMPLERS)
    grids = [{"method": "mine.py:Fatal"}, {"method": "fbp", "repeats": 3}]
    results = ll.Sweep({"images": "head", **SMALL, "grid": grids}, base=tmp_path).run(
        tmp_path / "out", workers=2, threads=1
    )
    assert list(results.table.status) == ["failed", "finished", "finished", "finished"]
    assert "worker died" in results.rows[0]["message"]
    assert results.result(1).threads == 1


def test_a_local_cluster_listens_on_loopback_and_asks_for_its_key():
    import psutil

    def listening():
        ours = [psutil.Process(), *psutil.Process().children(recursive=True)]
        return {each.laddr for process in ours for each in process.net_connections() if each.status == "LISTEN"}

    before, environment = listening(), dict(os.environ)
    with Workers(1) as workers:
        assert {address.ip for address in listening() - before} == {"127.0.0.1"}
        assert workers.client.scheduler.address.startswith("tls://")
    assert dict(os.environ) == environment


def test_a_scheduler_that_does_not_answer_is_named(tmp_path, monkeypatch):
    monkeypatch.setattr("langevin_lab.workers.CONNECT_SECONDS", 0.2)
    with socket.socket() as held:
        held.bind(("127.0.0.1", 0))
        with pytest.raises(ll.InputError, match="no Dask scheduler answers"):
            ll.run_sweep({"images": "head"}, tmp_path, scheduler=f"tcp://127.0.0.1:{held.getsockname()[1]}")
