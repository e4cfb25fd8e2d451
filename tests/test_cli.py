import shlex
import signal
import subprocess
import sys
import time

import numpy as np
import pytest

import langevin_lab as ll
from langevin_lab.cli import main


@pytest.fixture(autouse=True)
def _in_a_scratch_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def call(line):
    return main(shlex.split(line))


def start(line):
    return subprocess.Popen([sys.executable, "-m", "langevin_lab", *shlex.split(line)], stderr=subprocess.PIPE)


def test_help_loads_no_torch_and_the_core_loads_no_panel():
    script = """
import sys, langevin_lab, langevin_lab.cli
langevin_lab.cli.main(["run", "--help"])
assert "torch" not in sys.modules
langevin_lab.reconstruct
assert not {"panel", "dask"} & sys.modules.keys()
"""
    assert "--weight-decay" in subprocess.check_output([sys.executable, "-c", script], text=True)


def test_run_gives_what_python_gives(capsys):
    assert (
        call("run Head --operator CT --size 24 --views 9 --snr 40 --iterations 30 --weight-decay 1e-5 --out run.nc")
        == 0
    )
    expected = ll.reconstruct(
        ll.simulate(ll.load_image("head", 24), ll.operators.ParallelBeam(24, 9), snr=40),
        iterations=30,
        weight_decay=1e-5,
    )
    np.testing.assert_array_equal(ll.load("run.nc").estimate, expected.estimate)
    printed = capsys.readouterr()
    assert "30/30" in printed.err
    assert "weight decay 1e-05" in printed.out


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ("run nothing.png", "not there"),
        ("run haed", "built-in"),
        ("run head --snr 30 --sigma 1", "only one"),
        ("run head --snr nan", "snr"),
        ("run head --views many", "views"),
        ("run head --size 100000", "4,096"),
        ("run head --operator xray", "one of ct"),
        ("run head --method best", "adam-ld"),
        ("run head --weight-decay=-1", "weight_decay"),
        ("run head --level 0.9", "percent"),
        ("run head --size 16 --device cuda:63", "CUDA"),
        ("run head --size 16 --iterations 5 --burn-in 5", "no samples"),
        ("run head --size 16 --operator phase --method fbp", "needs operator ct"),
        ("run head --size 16 --operator mri --photons 9", "intensity"),
        ("run head --method mine.py:Mine", "not there"),
        ("run head --method ridge-map --prior earlier.nc", "prior"),
        ("run head --colour red", "colour"),
        ("simulate head text --operator blur", "one size"),
        ("reconstruct earlier.nc --operator ct", "earlier.nc"),
        ("train . --operator blur", "no .npy"),
    ],
)
def test_bad_input_exits_with_status_2_and_one_line(tmp_path, capsys, line, cause):
    (tmp_path / "earlier.nc").write_text("earlier")
    assert call(f"{line} --out new") == 2
    (message,) = capsys.readouterr().err.splitlines()
    assert cause in message
    assert [file.name for file in tmp_path.iterdir()] == ["earlier.nc"]


def test_an_output_is_replaced_only_on_request(tmp_path):
    (tmp_path / "run.nc").write_text("earlier")
    assert call(line := "run head --size 16 --method fbp --out run.nc") == 2
    assert (tmp_path / "run.nc").read_text() == "earlier"
    assert call(f"{line} --overwrite") == 0
    assert ll.load("run.nc").dataset.estimate.estimator == "fbp"


def test_your_own_sampler_and_its_divergence(tmp_path, capsys):
    (tmp_path / "mine.py").write_text(
        "from dataclasses import dataclass\n@dataclass\nclass Descent:\n    step_size: float = 1e-4\n"
        "    def step(self, chain, target):\n        chain.position -= self.step_size * "
        "target.gradient(chain.position)\n"
    )
    line = "run head --size 16 --preset small --level 0 --iterations 60 --method mine.py:Descent"
    assert call(f"{line} --out a.nc") == 0
    assert ll.load("a.nc").loss[-1] < ll.load("a.nc").loss[0]
    assert call(f"{line} --step-size 1e5 --weight-decay 1 --out b.nc") == 1
    assert ll.load("b.nc").status == "diverged"
    assert np.isfinite(ll.load("b.nc").estimate).all()
    assert "step_size" in capsys.readouterr().err


@pytest.mark.parametrize("operator", ["ct", "phase", "blur", "denoise", "inpaint", "mri"])
def test_simulate_then_reconstruct_is_run(operator):
    common = f"--operator {operator} --sigma 0.02"
    assert call(f"simulate cat head --size 24 --crop --noise-seed 4 {common} --out data") == 0
    assert call(f"reconstruct data {common} --method tv --out results") == 0
    assert call(f"run cat --size 24 --crop --noise-seed 4 {common} --method tv --out run.nc") == 0
    assert np.load("data/cat.npy").dtype == (np.complex64 if operator == "mri" else np.float32)
    np.testing.assert_allclose(ll.load("results/cat.nc").estimate, ll.load("run.nc").estimate, atol=1e-5)


def test_a_bare_sinogram(capsys):
    from skimage.transform import radon

    image = ll.load_image("head", 33)
    np.save("scan.npy", radon(image, np.arange(60) * 3.0, circle=False).T)
    assert call("reconstruct scan.npy --operator ct --views 50 --out run.nc") == 2
    assert "60 views, but 50" in capsys.readouterr().err
    assert call("reconstruct scan.npy --operator ct --method fbp --out run.nc") == 0
    assert np.abs(ll.load("run.nc").estimate[7:40, 7:40] - image).mean() < 0.04


def test_ctrl_c_leaves_a_result():
    with start("run head --size 16 --preset small --iterations 100000 --out run.nc") as process:
        process.stderr.read(1)
        time.sleep(0.5)
        process.send_signal(signal.SIGINT)
        process.communicate()
    assert (process.returncode, ll.load("run.nc").status) == (130, "stopped")


def test_killed_training_resumes_to_the_same_prior(tmp_path):
    assert call("simulate camera coins --size 24 --crop --operator blur --photons 50 --out data") == 0
    line = "train data --operator blur --photons 50 --iterations 80"
    with start(f"{line} --out killed.safetensors") as process:
        while not (tmp_path / "killed.safetensors.checkpoint").exists():
            assert process.poll() is None
            time.sleep(0.02)
        process.kill()
    assert call(f"{line} --out killed.safetensors") == 2
    assert call(f"{line} --out whole.safetensors") == 0
    assert call("resume killed.safetensors") == 0
    killed, whole = (ll.load_prior(f"{name}.safetensors") for name in ("killed", "whole"))
    assert killed.for_map.theta.equal(whole.for_map.theta)
    assert not list(tmp_path.glob("*.checkpoint"))
    assert call("run cat --size 24 --operator inpaint --method ridge-map --prior whole.safetensors --out run.nc") == 0
    assert ll.load("run.nc").final_psnr > 22
