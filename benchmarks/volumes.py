"""Start-up, checkpoints, volumes and tiles. Name any of start, checkpoints, length, stack, tiles, seams."""

import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

import numpy as np

import langevin_lab as ll
from common import command, race, table

COSTS = ("seconds", "peak GB")


def start() -> None:
    def python(*arguments: str) -> Callable[[], object]:
        return lambda: subprocess.run([sys.executable, *arguments], check=True, capture_output=True)

    fbp = "-m langevin_lab run head --size 128 --method fbp --out a.nc --overwrite"
    contenders = {
        "import torch": python("-c", "import torch"),
        "--help (target: under 0.4)": python("-m", "langevin_lab", "--help"),
        "FBP at 128² (target: under 2.5)": python(*fbp.split()),
    }
    seconds = race(contenders, repeats=1, rounds=3)
    rows = [(name, each, each / seconds["import torch"]) for name, each in seconds.items()]
    table(("command", "seconds", "times import torch"), rows)


def checkpoints() -> None:
    run, costs = ll.iterate(image="head", size=128, out="run.nc"), []
    save = run.checkpoint

    def timed() -> None:
        started, cpu = time.perf_counter(), time.process_time()
        save()
        costs.append((time.perf_counter() - started, time.process_time() - cpu, os.path.getsize("run.nc") / 2**20))

    run.checkpoint = timed
    run.finish()
    (*between, last), started = costs, time.perf_counter()
    ll.resume("run.nc")
    seconds, cpu, size = np.median(between, 0)
    share = 100 * sum(cost[0] for cost in between[1:]) / run.seconds
    table(
        ("checkpoints", "seconds each", "CPU seconds each", "% of the run", "MB", "final MB", "seconds to reopen"),
        [(len(between), seconds, cpu, share, size, last[2], time.perf_counter() - started)],
    )


def length() -> None:
    rows = [(count, *command("run", "head", "--size", 64, "--iterations", count)) for count in (400, 4000)]
    table(("iterations at 64²", *COSTS), rows)


def stack() -> None:
    sinogram, rows = ll.operators.ParallelBeam(128, views=90)(ll.load_image("head", size=128)).numpy(), []
    for count in (50, 500):
        noise = np.random.default_rng(0).normal(0, 0.1, (count, *sinogram.shape))
        np.save("stack.npy", (sinogram + noise).astype(np.float32))
        rows.append((count, *command("reconstruct", "stack.npy", "--operator", "ct", "--method", "fbp")))
    table(("slices of 90×182, by fbp", *COSTS), rows)
    print(f"Each further slice takes {1000 * (rows[1][1] - rows[0][1]) / 450:.0f} ms.\n")


def tiles() -> None:
    rows = []
    for side in (1024, 3072):
        image = ll.load_image("camera", size=side)
        np.save("photo.npy", (image + np.random.default_rng(0).normal(0, 0.05, image.shape)).astype(np.float32))
        rows.append((side, *command("reconstruct", "photo.npy", "--operator", "denoise", "--method", "tv")))
    table(("side, denoised by tv", *COSTS), rows)


def seams() -> None:
    """The default method on a photograph, whole and in small tiles."""
    image, rows = ll.load_image("camera", size=384)[60:156, 90:290], []
    problem = ll.simulate(image, ll.operators.Blur(image.shape), sigma=0.02)
    results = {side: ll.reconstruct(problem, tile=side, iterations=600) for side in (0, 140)}
    strips = {side: ((it.estimate - image) ** 2).reshape(96, -1, 8).mean((0, 2)) for side, it in results.items()}
    for side, result in results.items():
        rows.append((side, result.final_psnr, 100 * result.coverage, float(np.sqrt(strips[side] / strips[0]).max())))
    table(("tile", "PSNR", "coverage, %", "worst 8-pixel strip's error, over the whole's"), rows)


if __name__ == "__main__":
    parts = {part.__name__: part for part in (start, checkpoints, length, stack, tiles, seams)}
    home = Path.cwd()
    os.environ["PYTHONPATH"] = os.pathsep.join([str(Path(ll.__file__).resolve().parents[1]), *sys.path])
    with tempfile.TemporaryDirectory() as scratch:
        os.chdir(scratch)
        for name in sys.argv[1:] or parts:
            parts[name]()
        os.chdir(home)
