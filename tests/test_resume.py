"""Checkpoints: a run that is cut off goes on to the same bits, and no failure damages a file."""

import json
import resource
import shutil
import signal
import subprocess
import sys
import time
from contextlib import contextmanager

import h5py
import numpy as np
import pytest
import torch
import xarray
from hypothesis import given
from hypothesis import strategies as st
from test_cli import _in_a_scratch_folder, call, start  # noqa: F401
from torch import nn

import langevin_lab as ll
from langevin_lab import loop
from langevin_lab.io.packing import pack, unpack
from langevin_lab.registry import METHODS

SMALL = {"preset": "small", "level": 0}
SAMPLER = """
from pathlib import Path
Path("ran").touch()
class Heavy:
    velocity = None
    def step(self, chain, target):
        pull = target.gradient(chain.position)
        self.velocity = pull if self.velocity is None else 0.9 * self.velocity + pull
        chain.position -= 1e-4 * self.velocity
"""


def assert_same(first, second):
    a, b = (result.dataset.drop_vars("elapsed") for result in (first, second))
    xarray.testing.assert_equal(a, b)
    assert json.dumps(a.attrs | {"seconds": 0}, default=float, sort_keys=True) == json.dumps(
        b.attrs | {"seconds": 0}, default=float, sort_keys=True
    )


def check_resumes(run, pauses, **own):
    """Keeps the file as a kill would leave it after each of these steps."""
    for update in run:
        if update.iteration in pauses:
            run.checkpoint()
            shutil.copy("run.nc", f"{update.iteration}.nc")
    for pause in pauses:
        again = ll.resume(f"{pause}.nc", **own)
        assert (again.iteration, ll.load(f"{pause}.nc").status) == (pause, "running")
        assert_same(again.finish(), run.result())


@contextmanager
def disk_with_room_for(size):
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (size, limits[1]))
    try:
        yield
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)


CASES = [
    ({"operator": "ct", "views": 8, "iterations": 64}, (2, 7, 12, 25, 61)),  # each stage of fast
    ({"operator": "phase", "iterations": 24, "chains": 2}, (10, 23)),
    ({"operator": "blur", "image": "cat", "photons": 50, "method": "sgld", "iterations": 24}, (12,)),
    ({"operator": "mri", "preset": "small", "iterations": 12, "method": "adam-ld-corrected"}, (10,)),
    ({"operator": "inpaint", "preset": "paper", "iterations": 4, "level": 0}, (3,)),
    ({"operator": "phase", "method": "tv"}, (9, 130)),
    ({"operator": "phase", "method": "wf", "iterations": 6}, (3,)),
    *(({"operator": "blur", "method": name, "iterations": 8}, (1, 7)) for name in ("ridge-map", "ridge-mmse")),
    *(
        ({"operator": "denoise", "method": name, "iterations": 6, "level": 0}, (2, 5))
        for name in ("dip", "adam", "sbnn")
    ),
    ({"operator": "ct", "method": "ei", "iterations": 4}, (2,)),
    *(({"operator": "phase", "method": name, "iterations": 10}, (3, 9)) for name in ("prdeep", "prgamp")),
]


def test_the_cases_hold_every_method():
    assert METHODS.keys() - {settings.get("method") for settings, _ in CASES} == {"fbp"}  # which is one step


@pytest.mark.parametrize(
    ("settings", "pauses"),
    CASES,
    ids=lambda case: "-".join(map(str, dict(case).values())) if isinstance(case, dict) else "",
)
def test_a_checkpoint_goes_on_to_the_same_bits(settings, pauses):
    check_resumes(ll.iterate(**{"image": "camera", "size": 16} | settings, out="run.nc"), pauses)


def test_a_scan_with_unknown_noise_and_its_own_geometry(head):
    angles = np.random.default_rng(0).uniform(0, 360, 14)
    operator = ll.operators.FanBeam(24, angles=angles, bins=40, center=18.7, source_distance=90, detector_distance=40)
    y = operator(head[::2, ::2]) * 1e4
    y += 300 * torch.randn(y.shape, generator=torch.Generator().manual_seed(0))
    problem = ll.Problem(operator, y, variance=1 + y.abs() / y.max(), facts={"pixel_size": 0.5, "length_unit": "mm"})
    check_resumes(ll.iterate(problem, "tv", out="run.nc"), (30,))
    assert (ll.load("30.nc").pixel_size.item(), ll.load("30.nc").noise_from) == (0.5, "estimated")


@pytest.mark.parametrize(("model", "method"), [("ridge", "ridge-mmse"), ("ridge", "ridge-map"), ("denoiser", "prdeep")])
def test_the_prior_and_the_image_may_be_gone(tmp_path, head, model, method):
    np.save("image.npy", head[::3, ::3])
    ll.train([ll.simulate(head[::3, ::3], ll.operators.Denoise(16))], model, iterations=3).save("prior.safetensors")
    run = ll.iterate(
        image="image.npy", operator="blur", method=method, prior="prior.safetensors", iterations=9, out="run.nc"
    )
    for name in ("image.npy", "prior.safetensors"):
        (tmp_path / name).unlink()
    check_resumes(run, (4,))


def test_a_killed_command_resumes_and_leaves_no_litter(tmp_path, capsys):
    line = "run head --size 16 --views 8 --iterations 40"
    with start(f"{line} --out killed.nc") as process:
        while not (tmp_path / "killed.nc").exists():
            assert process.poll() is None
            time.sleep(0.01)
        process.kill()
    (tmp_path / ".killed.nc.0123abcd.part").write_text("what a kill during a write leaves")
    assert xarray.load_dataset("killed.nc").status == "running"
    assert call(f"{line} --out killed.nc") == 2
    assert "resume killed.nc" in capsys.readouterr().err
    assert (call("resume killed.nc"), call(f"{line} --out whole.nc"), call("resume killed.nc")) == (0, 0, 0)
    assert_same(ll.load("killed.nc"), ll.load("whole.nc"))
    assert sorted(file.name for file in tmp_path.iterdir()) == ["killed.nc", "whole.nc"]


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_python_saves_before_a_signal_takes_effect(scan, number):
    class Interrupted(ll.samplers.SGLD):
        def step(self, chain, target):
            super().step(chain, target)
            if chain.steps == 3:
                signal.raise_signal(number)

    before = signal.signal(number, signal.default_int_handler)
    try:
        with pytest.raises(KeyboardInterrupt):
            ll.reconstruct(scan, Interrupted(), iterations=6, out="run.nc", **SMALL)
    finally:
        signal.signal(number, before)
    assert (ll.load("run.nc").status, len(ll.load("run.nc").loss)) == ("stopped", 3)
    whole = ll.reconstruct(scan, "sgld", iterations=6, **SMALL)
    np.testing.assert_array_equal(ll.resume("run.nc", method=Interrupted).finish().estimate, whole.estimate)


def test_checkpoints_follow_the_clock(scan, monkeypatch):
    monkeypatch.setattr(loop, "CHECKPOINT_SECONDS", (1000, 1000))
    run, seen = ll.iterate(scan, "wf", iterations=6, out="run.nc"), []
    for update in run:
        seen.append(len(ll.load("run.nc").loss))
        run.seconds += 1001 * (update.iteration == 3)
    assert seen == [1, 1, 1, 4, 4, 6]


@pytest.mark.parametrize("with_state", [True, False])
def test_a_lengthened_run_is_the_longer_run(scan, with_state):
    settings = {"burn_in": 4, "chains": 2, **SMALL}
    if with_state:
        ll.reconstruct(scan, iterations=7, out="run.nc", **settings)
        assert ll.resume("run.nc", iterations=9).iteration == 7
    else:
        ll.reconstruct(scan, iterations=7, **settings).save("run.nc")
    assert [call(f"resume run.nc --iterations {n}") for n in (9, 12, 5)] == [0, 0, 2]
    longer, result = ll.reconstruct(scan, iterations=12, **settings), ll.load("run.nc")
    for name in ("estimate", "posterior_std", "loss", "samples"):
        np.testing.assert_array_equal(getattr(result, name), getattr(longer, name))
    assert result.settings == longer.settings


def test_lengthening_fast_keeps_its_past_and_adds_samples():
    first = ll.reconstruct(image="head", size=16, views=8, iterations=40, out="run.nc")
    longer = ll.resume("run.nc", iterations=50).finish()
    np.testing.assert_array_equal(longer.loss[:40], first.loss)
    assert (longer.status, longer.samples.shape[1]) == ("finished", first.samples.shape[1] + 10)
    assert longer.final_psnr > first.final_psnr - 0.5
    assert (longer.lower < longer.upper).any()


def test_a_file_runs_no_code_that_the_user_did_not_name(tmp_path, capsys):
    (tmp_path / "mine.py").write_text(SAMPLER)
    run = ll.iterate(image="head", size=16, method="mine.py:Heavy", iterations=6, out="run.nc", **SMALL)
    check_resumes(run, (3,), method="mine.py:Heavy")
    (tmp_path / "ran").unlink()
    assert call("resume run.nc --iterations 8") == 2
    assert "--method" in capsys.readouterr().err
    with h5py.File(shutil.copy("run.nc", "edited.nc"), "r+") as file:
        file.attrs["recipe"] = json.dumps(json.loads(file.attrs["recipe"]) | {"own": []})
    assert call("resume edited.nc --iterations 8") == 2
    assert not (tmp_path / "ran").exists()
    assert call("resume run.nc --iterations 8 --method mine.py:Heavy") == 0


def test_your_own_network_and_operator_are_given_again(head):
    network = nn.Sequential(nn.Conv2d(4, 1, 3, padding=1), nn.Sigmoid())
    operator = ll.operators.from_function(lambda x: x[::2], 48)
    run = ll.iterate(ll.simulate(head, operator), network=network, iterations=6, level=0, out="run.nc")
    check_resumes(run, (3,), network=network, operator=operator)
    with pytest.raises(ll.InputError, match="own operator"):
        ll.resume("run.nc", network=network)


def test_resume_goes_back_to_the_recorded_threads(scan):
    threads = torch.get_num_threads()
    next(ll.iterate(scan, "wf", out="run.nc"))
    torch.set_num_threads(threads + 1)
    ll.resume("run.nc")
    assert torch.get_num_threads() == threads


@pytest.mark.parametrize("room", [10, 5_000, 100_000])
def test_a_full_disk_keeps_the_earlier_file(tmp_path, capsys, room):
    (tmp_path / "run.nc").write_text("earlier")
    with disk_with_room_for(room):
        assert call("run head --size 16 --preset small --level 0 --out run.nc --overwrite") == 2
    assert "free some space" in capsys.readouterr().err
    assert [file.read_text() for file in tmp_path.iterdir()] == ["earlier"]


def test_a_disk_that_fills_later_costs_neither_the_run_nor_its_checkpoint(scan, monkeypatch):
    monkeypatch.setattr(loop, "CHECKPOINT_SECONDS", (0, 0))
    run = ll.iterate(scan, iterations=5, out="run.nc", **SMALL)
    next(run)
    with disk_with_room_for(50_000):
        assert [next(run).iteration for _ in range(3)] == [2, 3, 4]
    assert ll.resume("run.nc").iteration == 1
    with disk_with_room_for(600_000):  # enough for the answer, but not for the state
        np.testing.assert_array_equal(run.finish().estimate, ll.load("run.nc").estimate)


def test_files_that_cannot_go_on(tmp_path, capsys, scan):
    next(ll.iterate(scan, "wf", out="run.nc"))
    ll.reconstruct(scan, "fbp", out="fbp.nc")
    (tmp_path / "empty.nc").touch()
    (tmp_path / "short.nc").write_bytes((tmp_path / "run.nc").read_bytes()[:9000])
    with h5py.File(shutil.copy("run.nc", "newer.nc"), "r+") as file:
        file["checkpoint"].attrs["format_version"] = 99
    with h5py.File(shutil.copy("run.nc", "hollow.nc"), "r+") as file:
        file["checkpoint"].attrs["arrays"] = "{}"
    causes = {"none.nc": "not there", "empty.nc": "0 bytes", "short.nc": "cannot be read", "newer.nc": "upgrade"}
    causes |= {"hollow.nc": "cannot be read", "fbp.nc --iterations 5": "cannot be lengthened", ".": "volume.json"}
    for line, cause in causes.items():
        assert call(f"resume {line}") == 2
        assert cause in capsys.readouterr().err


@given(st.permutations(range(4)), st.lists(st.integers(1, 3), min_size=4, max_size=4), st.integers(0, 3))
def test_packing_keeps_values_strides_and_sharing(order, shape, filled):
    tensor = torch.rand(shape, generator=torch.Generator().manual_seed(0)).permute(order)
    tensor[filled:] = 0
    state = unpack(*pack({"a": tensor, "twin": tensor.detach(), "copy": tensor.clone(), "signed": -tensor}))
    assert (state["a"].stride(), state["a"].tolist()) == (tensor.stride(), tensor.tolist())
    assert state["twin"] is state["a"] is not state["copy"]
    assert state["signed"].signbit().all()


def test_a_quick_run_loads_neither_xarray_nor_dask():
    script = """
import sys, langevin_lab.cli
assert langevin_lab.cli.main("run phantom --size 16 --method fbp --out run.nc".split()) == 0
assert not {"xarray", "pandas", "dask"} & sys.modules.keys()
"""
    subprocess.run([sys.executable, "-c", script], check=True)
    assert xarray.load_dataset("run.nc").estimate.estimator == "fbp"
