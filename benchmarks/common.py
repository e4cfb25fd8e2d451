"""What the benchmark scripts share: the data folder, oracle TV, saved rows and tables."""

import json
import math
import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import torch

import langevin_lab as ll
from langevin_lab.diagnostics import psnr
from langevin_lab.hardware import pick_device
from langevin_lab.measurements import make_problem
from langevin_lab.methods.direct import classical
from langevin_lab.methods.primal_dual import PrimalDual, usual_steps, usual_weight
from langevin_lab.problem import channels_first

DEVICE = pick_device("auto")
RESULTS = Path(os.environ.get("LANGEVIN_LAB_RESULTS", Path(__file__).parent / "results"))


def images(folder: str) -> list[Path]:
    if "LANGEVIN_LAB_DATA" not in os.environ:
        sys.exit("Set LANGEVIN_LAB_DATA to the folder of test images; docs/benchmarks.md describes it.")
    return sorted(Path(os.environ["LANGEVIN_LAB_DATA"], folder).iterdir())


def slices() -> list[Path]:
    return images("ct100/test")[:9]  # slice 99 repeats slice 98


def problem(image: Any, operator: str, **settings: Any) -> ll.Problem:
    return make_problem(ll.Settings.of(image=image, operator=operator, **settings))


def oracle_tv(case: ll.Problem) -> float:
    """The PSNR of isotropic, non-negative TV at the weight that the truth likes best, to a factor of 2^¼."""
    data, truth = case.data(DEVICE), channels_first(case.truth, 2).to(DEVICE)
    start = classical(data)
    local = data.linearised(start)
    scores: dict[int, float] = {}

    def score(notch: int) -> float:
        if notch not in scores:
            weight, solver = (
                start.new_tensor(usual_weight(local) * 2 ** (notch / 4)),
                PrimalDual(start[None], local.y[None]),
            )
            reached: list[float] = []
            while len(reached) < 4 or reached[-1] > reached[-2] + 0.005:
                now = data.linearised(solver.image[0])
                solver.y = now.y[None]
                for _ in range(usual_steps(local) * (2 if data.sigma < 0.02 * data.rms else 1) * 3 // 4):
                    solver.step(now, weight)
                reached.append(float(psnr(solver.image[0], truth)))
            scores[notch] = reached[-1]
        return scores[notch]

    best = 0
    for stride in (2, 1):
        while score(better := max(best - stride, best + stride, key=score)) > score(best) + 0.002:
            best = better
    return max(scores.values())


def saved(name: str, key: str, measure: Callable[[], dict[str, Any]]) -> dict[str, Any]:
    """A row, measured once and kept, so that a long benchmark resumes and several processes can share it."""
    path = RESULTS / name / f"{key.replace('/', '-')}.json"
    path.parent.mkdir(parents=True, exist_ok=True)
    if not path.exists():
        path.write_text(json.dumps(measure()))
        print(key, path.read_text(), file=sys.stderr)
    return json.loads(path.read_text())


def table(header: Sequence[str], rows: Iterable[Sequence[Any]]) -> None:
    for row in (header, ["---"] * len(header), *rows):
        print("|", " | ".join(f"{cell:.2f}" if isinstance(cell, float) else str(cell) for cell in row), "|")
    print()


def mean(rows: Sequence[dict[str, Any]], name: str) -> float:
    return float(np.mean([row[name] for row in rows]))


def timed(function: Callable[[], Any], repeats: int = 1) -> float:
    """Seconds a call."""
    wait = torch.cuda.synchronize if torch.cuda.is_available() else lambda: None
    wait()
    started = time.perf_counter()
    for _ in range(repeats):
        function()
    wait()
    return (time.perf_counter() - started) / repeats


def command(*arguments: Any) -> tuple[float, float]:
    """The seconds and peak gigabytes of a whole command, start-up included."""
    # A child starts with its parent's peak memory, so a small launcher stands between.
    launcher = (
        "import resource, subprocess, sys; subprocess.run(sys.argv[1:], check=True, capture_output=True);"
        "print(resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss)"
    )
    with tempfile.TemporaryDirectory() as folder:
        line = [sys.executable, "-m", "langevin_lab", *map(str, arguments), "--out", f"{folder}/out"]
        started = time.perf_counter()
        kilobytes = int(subprocess.check_output([sys.executable, "-c", launcher, *line]))
        return time.perf_counter() - started, kilobytes / 1e6


def race(contenders: dict[str, Callable[[], Any]], repeats: int, rounds: int = 7) -> dict[str, float]:
    """Median seconds a call. The contenders take turns, so that a slow spell of the machine hits all alike."""
    times = [{name: timed(function, repeats) for name, function in contenders.items()} for _ in range(rounds + 1)]
    return {name: float(np.median([each[name] for each in times[1:]])) for name in contenders}


def interval_scores(result: ll.Result) -> dict[str, float]:
    """Coverage on the object, in percent: of the intervals, of mean ± 1.645 std, and of the means of square regions."""
    truth, inside = result.truth, result.truth > 0.05
    levels = dict(zip(result.nominal_level.tolist(), result.calibration.tolist(), strict=True))
    raw = np.abs(result.estimate - truth) <= 1.645 * result.posterior_std
    scores = {f"level {n}": levels[n] for n in (50, 90, 99)} | {"raw": 100 * float(raw[inside].mean())}
    for side in (4, 16):
        windows = [
            np.s_[r : r + side, c : c + side]
            for r in range(0, truth.shape[0] - side + 1, side)
            for c in range(0, truth.shape[1] - side + 1, side)
        ]
        windows = [window for window in windows if truth[window].mean() > 0.05]
        regions = [(result.region(w), truth[w].mean()) for w in windows[:: math.ceil(len(windows) / 199) | 1]]
        scores[f"regions {side}"] = 100 * float(
            np.mean([found.lower <= value <= found.upper for found, value in regions])
        )
    return scores | {"sharpness": result.sharpness}
