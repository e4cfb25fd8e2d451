"""A folder or a stack of slices gives a folder of results, and one volume."""

import json
import shutil
import signal

import numpy as np
import pytest
import tifffile
from test_cli import _in_a_scratch_folder, call  # noqa: F401

import langevin_lab as ll
from langevin_lab.methods.descent import PixelDescent

LINE = "reconstruct data --operator denoise --method wf --iterations 3 --out out"


@pytest.fixture
def slices(tmp_path):
    (tmp_path / "data").mkdir()
    stack = np.random.default_rng(0).uniform(0, 1, (4, 12, 10)).astype(np.float32)
    for index, image in enumerate(stack):
        np.save(f"data/s{index}.npy", image)
    return stack


def stamps(folder):
    return {file.name: file.stat().st_mtime_ns for file in folder.iterdir()}


def test_a_stack_of_sinograms_gives_what_each_gives_alone(head):
    operator = ll.operators.ParallelBeam(48, 30)
    np.save("stack.npy", stack := operator(np.stack([head, head.T, 3 * head[::-1]])).numpy())
    settings = {"operator": "ct", "method": "fbp", "center": 34, "stripes": "keep"}
    volume = ll.reconstruct_volume("stack.npy", "out", **settings)
    np.save("one.npy", stack[2])
    alone = ll.reconstruct(ll.Measurements("one.npy", settings)[0], "fbp")
    assert tifffile.imread(volume.path).shape == (3, *alone.estimate.shape)
    np.testing.assert_allclose(tifffile.imread(volume.path)[2], alone.estimate, atol=1e-5)
    assert call("export out --variable measurement --out again.npy") == 0
    np.testing.assert_allclose(np.load("again.npy"), stack, atol=1e-4)


@pytest.mark.parametrize("operator", ["phase", "mri"])
def test_a_second_pass_knows_results_with_masks_and_complex_data(operator):
    ll.simulate_files(["head", "phantom"], "data", operator=operator, size=16)
    passes = [ll.reconstruct_volume("data", "out", method="wf", iterations=2) for _ in range(2)]
    assert [volume.kept for volume in passes] == [0, 2]


def test_a_second_pass_redoes_only_what_is_missing(tmp_path, slices):
    assert call(LINE) == 0
    np.testing.assert_allclose(tifffile.imread("out/volume.tif"), slices, atol=1e-5)  # least squares keeps the data
    before = stamps(tmp_path / "out")
    assert (call(LINE), call("resume out")) == (0, 0)
    assert stamps(tmp_path / "out") == before
    (tmp_path / "out/s2.nc").unlink()
    shutil.move("data", "moved")
    assert call(LINE.replace("data", "moved")) == 0
    redone = {name for name, stamp in stamps(tmp_path / "out").items() if stamp != before[name]}
    assert redone == {"s2.nc", "volume.tif", "volume.json"}


@pytest.mark.parametrize("bad", [0, 2])
def test_a_bad_slice_loses_nothing_else(tmp_path, capsys, slices, bad):
    (tmp_path / f"data/s{bad}.npy").write_bytes(b"cut short")
    assert call(LINE) == 2
    assert f"s{bad}" in capsys.readouterr().err.splitlines()[-1]
    volume = tifffile.imread("out/volume.tif")
    assert np.isnan(volume).all((1, 2)).tolist() == [index == bad for index in range(4)]
    np.testing.assert_allclose(np.delete(volume, bad, 0), np.delete(slices, bad, 0), atol=1e-5)
    np.save(f"data/s{bad}.npy", slices[bad])
    assert call(LINE) == 0
    np.testing.assert_allclose(tifffile.imread("out/volume.tif"), slices, atol=1e-5)


def test_other_data_or_settings_are_neither_mixed_in_nor_lost(tmp_path, capsys, slices):
    assert call(LINE) == 0
    before = stamps(tmp_path / "out")
    assert call(f"{LINE} --seed 1") == 2
    np.save("data/s1.npy", slices[0])
    assert call(LINE) == 2
    assert "s1.nc exists" in capsys.readouterr().err
    assert stamps(tmp_path / "out") == before
    assert call(f"{LINE} --overwrite") == 0
    np.testing.assert_allclose(tifffile.imread("out/volume.tif")[1], slices[0], atol=1e-5)


@pytest.mark.usefixtures("slices")
def test_a_fault_in_the_settings_is_one_line_and_blocks_nothing(tmp_path, capsys):
    assert call(LINE.replace("wf", "fbp")) == 2
    assert "needs operator ct" in capsys.readouterr().err.splitlines()[-1]
    assert not list((tmp_path / "out").iterdir())
    assert call(LINE.replace("--out out", "--out data")) == 2


def test_a_stopped_pass_goes_on_inside_its_slice(slices, monkeypatch):
    steps, advance = [], PixelDescent.advance

    def counted(method):
        steps.append(advance(method))
        if len(steps) == 5:
            signal.raise_signal(signal.SIGTERM)

    assert call(f"{LINE} --seed 1") == 0
    monkeypatch.setattr(PixelDescent, "advance", counted)
    assert call(f"{LINE} --overwrite") == 130
    assert ll.load("out/s1.nc").status == "stopped"
    assert call("resume out") == 0
    assert len(steps) == 4 * 3
    assert [ll.load(f"out/s{index}.nc").settings["seed"] for index in range(4)] == [0] * 4
    np.testing.assert_allclose(tifffile.imread("out/volume.tif"), slices, atol=1e-5)


@pytest.mark.usefixtures("slices")
def test_a_folder_runs_no_code_that_the_user_did_not_name(tmp_path, capsys):
    assert call(LINE) == 0
    (tmp_path / "theirs.py").write_text("open('ran', 'w')")
    index = json.loads((tmp_path / "out/volume.json").read_text())
    index["given"]["method"], index["replacing"] = "theirs.py:Sampler", True
    (tmp_path / "out/volume.json").write_text(json.dumps(index))
    assert call("resume out") == 2
    assert "--method" in capsys.readouterr().err
    assert not (tmp_path / "ran").exists()


def test_workers_give_the_same_volume(slices):
    assert call(f"{LINE} --workers 2") == 0
    np.testing.assert_allclose(tifffile.imread("out/volume.tif"), slices, atol=1e-5)
