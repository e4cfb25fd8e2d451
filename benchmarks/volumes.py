"""Start-up, checkpoints, volumes and tiles. Name any of start, checkpoints, length, stack and tiles."""

import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

import numpy as np

import langevin_lab as ll
from common import table

# A child's peak memory counts its parent's, so a small process stands between.
LAUNCHER = """
import resource, subprocess, sys
subprocess.run(sys.argv[1:], stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL, check=True)
usage = resource.getrusage(resource.RUSAGE_CHILDREN)
print(usage.ru_utime + usage.ru_stime, usage.ru_maxrss / 1024)
"""


class Cost(NamedTuple):
    seconds: float
    cpu: float
    megabytes: float


COSTS = ("seconds", "CPU seconds", "peak MB")


def python(*arguments: str) -> Cost:
    started = time.perf_counter()
    printed = subprocess.check_output([sys.executable, "-c", LAUNCHER, sys.executable, *arguments])
    return Cost(time.perf_counter() - started, *map(float, printed.split()))


def command(line: str) -> Cost:
    return python("-m", "langevin_lab", *line.split())


def start() -> None:
    contenders: dict[str, Callable[[], Cost]] = {
        "import torch": lambda: python("-c", "import torch"),
        "--help (target: under 0.4)": lambda: command("--help"),
        "FBP at 128² (target: under 2.5)": lambda: command("run head --size 128 --method fbp --out a.nc --overwrite"),
    }
    rounds = [[measure() for measure in contenders.values()] for _ in range(3)]
    costs = np.median(rounds, 0)
    rows = [(name, *cost, cost[0] / costs[0, 0]) for name, cost in zip(contenders, costs, strict=True)]
    table(("command", *COSTS, "times import torch"), rows)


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
    line = "run head --size 64 --overwrite --out a.nc --iterations"
    rows = [(count, *command(f"{line} {count}"), os.path.getsize("a.nc") / 2**20) for count in (500, 5000)]
    table(("iterations at 64²", *COSTS, "file MB"), rows)


def stack() -> None:
    image = ll.load_image("head", size=128)
    sinogram, rows = ll.operators.ParallelBeam(128, views=90)(image).numpy(), []
    for count in (50, 500):
        noise = np.random.default_rng(0).normal(0, 0.1, (count, *sinogram.shape))
        np.save("stack.npy", (sinogram + noise).astype(np.float32))
        line = f"reconstruct stack.npy --operator ct --method fbp --out slices{count}"
        rows.append((count, *command(line), command(line).seconds))
    table(("slices of 90×182", *COSTS, "seconds for a second pass"), rows)
    print(f"Each further slice takes {1000 * (rows[1][1] - rows[0][1]) / 450:.0f} ms.\n")


def tiles() -> None:
    rows = []
    for side in (1024, 3072):
        image = ll.load_image("camera", size=side)
        np.save("photo.npy", (image + np.random.default_rng(0).normal(0, 0.05, image.shape)).astype(np.float32))
        cost = command("reconstruct photo.npy --operator denoise --method tv --out a.nc --overwrite")
        rows.append((side, int(ll.load("a.nc").tiles), *cost))
    table(("side, denoised by tv", "tiles", *COSTS), rows)


if __name__ == "__main__":
    parts = {part.__name__: part for part in (start, checkpoints, length, stack, tiles)}
    home = Path.cwd()
    os.environ["PYTHONPATH"] = os.pathsep.join([str(Path(ll.__file__).resolve().parents[1]), *sys.path])
    with tempfile.TemporaryDirectory() as scratch:
        os.chdir(scratch)
        for name in sys.argv[1:] or parts:
            parts[name]()
        os.chdir(home)
