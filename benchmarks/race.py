"""PSNR against time: the default beside the peers, on the same measurements and the CPU. Run it on an idle machine.

python benchmarks/race.py [tune] [run]

`tune` picks each peer's settings on a training image. In `run`, the truth also picks each peer's best moment so far,
which favours the peers; ours is scored as it stands.
"""

import importlib.util
import sys
import time
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from itertools import product
from typing import Any

import numpy as np
import torch
from matplotlib.figure import Figure

import langevin_lab as ll
import peers
from common import RESULTS, images, problem, saved, slices, table
from langevin_lab.methods.primal_dual import usual_weight

BUDGETS = (2, 5, 10, 30)  # seconds
OURS = "Langevin Lab"
type Curve = list[tuple[float, float]]  # seconds, PSNR

# Each peer, the processor seconds for each trial of its settings, and those settings. Weights are times `usual_weight`.
PEERS: dict[str, tuple[Callable[..., None], float, dict[str, list[Any]]]] = {
    "deepinv TV": (peers.race_deepinv_tv, 4, {"weight": [0.7, 1, 1.4, 2, 2.8, 4], "inner": [2, 10]}),
    "deepinv DIP": (peers.race_deepinv_dip, 12, {"network": ["decoder", "unet"], "rate": [0.003, 0.01, 0.03]}),
    "deepinv ULA": (peers.race_deepinv_ula, 3, {"weight": [1, 2, 4, 8, 16], "smoothing": [0.003, 0.02]}),
    "CUQIpy UGLA": (peers.race_cuqi_ugla, 4, {"weight": [0.5, 1, 2, 4]}),
    "ASTRA SIRT": (peers.race_astra_sirt, 0, {}),
}


def cases() -> dict[str, tuple[ll.Problem, ll.Problem]]:
    """A training problem and a test problem of each kind."""
    photo = next(file for file in images("phase/natural") if file.stem == "cameraman")
    return {
        "CT": (problem(images("ct100/train")[20], "ct", snr=50), problem(slices()[-1], "ct", snr=50)),
        "phase retrieval": (problem(images("bsd/train")[3], "phase", snr=15), problem(photo, "phase", snr=15)),
    }


def entrants(kind: str) -> list[str]:
    absent = {"ASTRA SIRT": kind != "CT", "CUQIpy UGLA": importlib.util.find_spec("cuqi") is None}
    return [name for name in PEERS if not absent.get(name)]


def curve(racer: Callable[..., None], case: ll.Problem, budget: float, clock: Callable[[], float]) -> Curve:
    """The clock stands still while an image is scored."""
    points, started = [], clock()

    def watch(image: torch.Tensor) -> None:
        nonlocal started
        now = clock()
        score = ll.diagnostics.psnr(image.detach().reshape(case.truth.shape).float(), case.truth)
        points.append((now - started, float(score.nan_to_num(0))))
        started += clock() - now
        if points[-1][0] > budget:
            raise TimeoutError

    with suppress(TimeoutError):
        racer(case, watch)
    return points


def configured(name: str, case: ll.Problem, settings: dict[str, Any]) -> Callable[..., None]:
    if "weight" in settings:
        start = case.operator.invert(case.measurement)[None]
        settings = settings | {"weight": settings["weight"] * usual_weight(case.data(peers.CPU).linearised(start))}
    return partial(PEERS[name][0], **settings)


def tuned(kind: str, name: str) -> dict[str, Any]:
    _, seconds, grid = PEERS[name]
    case = cases()[kind][0]

    def best(settings: dict[str, Any]) -> float:
        return max(score for _, score in curve(configured(name, case, settings), case, seconds, time.process_time))

    trials = [dict(zip(grid, values, strict=True)) for values in product(*grid.values())]
    return saved("race", f"{kind} {name} settings", lambda: max(trials, key=best))


def ours(case: ll.Problem, watch: peers.Watch) -> None:
    for update in ll.iterate(ll.Problem(case.operator, case.measurement, sigma=case.sigma, peak=1), device="cpu"):
        watch(torch.from_numpy(update.estimate))


def tune() -> None:
    table(["problem", "peer", "settings"], ([k, name, tuned(k, name)] for k in cases() for name in entrants(k)))


def run() -> None:
    figure = Figure((9, 3.6), layout="constrained")
    for axes, (kind, (_, case)) in zip(figure.subplots(1, 2), cases().items(), strict=True):
        ll.reconstruct(problem("phantom", "denoise", size=16), iterations=20)  # imports
        racers = {OURS: ours} | {name: configured(name, case, tuned(kind, name)) for name in entrants(kind)}
        curves = {}
        for name, racer in racers.items():
            path = RESULTS / "race" / f"{kind} {name}.npy"
            if not path.exists():
                np.save(path, curve(racer, case, np.inf if name == OURS else BUDGETS[-1], time.perf_counter))
            seconds, scores = np.load(path).T
            curves[name] = seconds, scores if name == OURS else np.maximum.accumulate(scores)
            axes.plot(*curves[name], label=name, linewidth=2.5 if name == OURS else 1.5)
        top = curves[OURS][1].max()
        axes.set(
            title=kind, xscale="log", xlim=(0.1, 40), ylim=(top - 12, top + 1), xlabel="seconds", ylabel="PSNR, dB"
        )
        axes.grid(alpha=0.3)
        report(kind, curves)
    figure.legend(*figure.axes[0].get_legend_handles_labels(), loc="outside right center", frameon=False)
    figure.savefig(RESULTS / "race" / "race.png", dpi=110)


def report(kind: str, curves: dict[str, tuple[np.ndarray, np.ndarray]]) -> None:
    def at(name: str, moments: Any) -> np.ndarray:
        seconds, scores = curves[name]
        return np.r_[np.nan, scores][np.searchsorted(seconds, moments)]

    def reaches(name: str, score: float) -> float:
        return float(np.r_[curves[name][0][curves[name][1] >= score], np.inf][0])

    rows, moments = [], np.geomspace(BUDGETS[0], BUDGETS[-1], 500)
    for name, (_, scores) in curves.items():
        near, lead = scores.max() - 0.05, np.nanmin(at(OURS, moments) - at(name, moments))
        versus = [reaches(name, near), reaches(OURS, scores.max()), f"{lead:+.2f}"] if name != OURS else [""] * 3
        rows.append([name, *at(name, BUDGETS).tolist(), *versus])
    header = ["seconds to its best", "ours to that", "our least lead"]
    table([kind, *(f"{seconds} s" for seconds in BUDGETS), *header], rows)


if __name__ == "__main__":
    parts = {part.__name__: part for part in (tune, run)}
    for name in sys.argv[1:] or parts:
        parts[name]()
