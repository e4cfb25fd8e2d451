"""What PSNR does not show: faint details, odd images, each part's worth, and where the intervals hold or fail.

python benchmarks/honesty.py [details] [oddities] [ablation] [failures] [samplers] [paper] [friction] [peer]
"""

import sys
from collections.abc import Callable
from functools import partial
from typing import Any
from unittest.mock import patch

import imageio.v3 as iio
import numpy as np
import torch
from scipy import ndimage

import accuracy
import langevin_lab as ll
from common import RESULTS, images, interval_scores, problem, saved, slices, table
from langevin_lab.methods.fast import Fast

CT = partial(ll.operators.ParallelBeam, 128)


def picture(name: str, *columns: np.ndarray) -> None:
    (RESULTS / "honesty").mkdir(parents=True, exist_ok=True)
    iio.imwrite(RESULTS / f"honesty/{name}.png", (255 * np.hstack(columns).clip(0, 1)).astype(np.uint8))


def details() -> None:
    """Discs of radius 2.5 and contrast ±0.06 go into smooth tissue, and the strongest small spots come out."""

    def measure(file: Any, snr: int) -> dict[str, Any]:
        image, (rows, columns) = ll.load_image(file), np.mgrid[:128, :128]

        def discs(merit: np.ndarray, count: int) -> list[np.ndarray]:
            peaks = np.argwhere((merit == ndimage.maximum_filter(merit, 13)) & (merit > 0))
            return [np.hypot(rows - r, columns - c) for r, c in sorted(peaks, key=lambda p: -merit[*p])[:count]]

        smooth = ndimage.median_filter(image, 7)
        calm = (ndimage.minimum_filter(smooth, 7) > 0.1) / (ndimage.morphological_gradient(image, 9) + 1e-3)
        added = discs(calm, 12)
        removed = discs(
            (image - smooth) * (ndimage.morphological_gradient(smooth, 7) < 0.1) * (np.min(added, 0) > 10), 6
        )
        changed = np.where(np.min(removed, 0) < 3.5, smooth, image)
        for n, distance in enumerate(added):
            changed = changed + 0.06 * (-1) ** n * (distance < 2.5)

        def contrasts(x: np.ndarray, places: list[np.ndarray]) -> np.ndarray:
            return np.array([x[d < 2.5].mean() - x[(d > 3) & (d < 5)].mean() for d in places])

        case, found, shown = ll.simulate(changed.clip(0, 1), CT(), snr=snr), {}, []
        for method in ("adam-ld", "tv"):
            shown.append(estimate := ll.reconstruct(case, method, level=0).estimate)
            kept, true = contrasts(estimate, added), contrasts(changed, added)
            found[f"{method} kept"] = float(kept @ true / (true @ true))
            found[f"{method} ghost"] = float(
                contrasts(estimate - changed, removed).mean() / contrasts(image - changed, removed).mean()
            )
        picture(f"details {file.stem} {snr}", image, changed, *shown)
        return found

    cases = ((slices()[0], 50), (slices()[4], 40), (slices()[8], 50))
    rows = [
        [file.stem, snr, *saved("honesty", f"details {file.stem} {snr}", partial(measure, file, snr)).values()]
        for file, snr in cases
    ]
    table(["slice", "SNR", "default: contrast kept", "invented", "`tv`: contrast kept", "invented"], rows)


def oddities() -> None:
    def measure(name: str) -> dict[str, Any]:
        image = np.full((128, 128), 0.5) if name == "flat" else ll.load_image(name, 128, crop=True)
        default, tv = (ll.reconstruct(ll.simulate(image, CT(), snr=50), method) for method in ("adam-ld", "tv"))
        picture(name, image, default.estimate, tv.estimate, 0.5 + 5 * (default.estimate - image))
        return {"default": default.final_psnr, "tv": tv.final_psnr, "coverage": 100 * default.coverage}

    rows = ([name, *saved("honesty", name, partial(measure, name)).values()] for name in ("phantom", "text", "flat"))
    table(["CT, SNR 50", "default", "`tv`", "90% coverage"], rows)


def ablation() -> None:
    """On training slices, at 700 iterations."""
    changes: dict[str, dict[str, Any]] = {
        "whole": {"heat": Fast.heat},
        "no Langevin noise": {"heat": 0.0},
        "400 times the temperature": {"heat": 2.0},
        "no zoom": {"zooms": (1.0, 1.0)},
        "no sharpening": {"sharpening": 0.0},
        "no data-consistency step": {"consistency": 1e-4},
    }

    def measure(index: int, snr: int, change: dict[str, Any]) -> dict[str, Any]:
        case = problem(images("ct100/train")[index], "ct", snr=snr)
        with patch.multiple(Fast, **change):
            result = ll.reconstruct(case, iterations=700, level=0, weight_decay=1e-6)
        tv = ll.reconstruct(case, "tv").final_psnr
        return {"classical": float(result.psnr[98]) - tv, "gain": result.final_psnr - tv}

    cases = ((20, 50), (12, 30))
    found = {
        name: [saved("honesty", f"{name} {c}", partial(measure, *c, change)) for c in cases]
        for name, change in changes.items()
    }
    rows = [[name, *(f"{r['gain']:+.2f}" for r in results)] for name, results in found.items()]
    rows.append(["structure-tensor TV alone", *(f"{r['classical']:+.2f}" for r in found["whole"])])
    table(["gain over `tv`, dB", *(f"slice {index}, SNR {snr}" for index, snr in cases)], rows)


def coverage_table(runs: dict[str, Callable[[], ll.Result]]) -> None:
    def measure(run: Callable[[], ll.Result]) -> dict[str, Any]:
        result = run()
        return {"psnr": result.final_psnr, **interval_scores(result)}

    found = {name: saved("honesty", name, partial(measure, run)) for name, run in runs.items()}
    table(
        ["case", "PSNR", "90%", "raw std"],
        ([name, r["psnr"], f"{r['level 90']:.0f}", f"{r['raw']:.0f}"] for name, r in found.items()),
    )


def failures() -> None:
    image = ll.load_image(slices()[4])
    angles = np.arange(50) * 3.6

    def run(true: Any, assumed: Any) -> ll.Result:
        case = ll.simulate(image, true, snr=50)
        return ll.reconstruct(ll.Problem(assumed, case.measurement, sigma=case.sigma, truth=image), iterations=700)

    pairs = {f"{arc}° arc": (CT(angles=angles * arc / 180),) * 2 for arc in (120, 60)}
    pairs["angles wrong by 2°"] = CT(angles=angles + 2), CT()
    pairs["blur of 1.5 taken for 1"] = ll.operators.Blur(128, 1.5), ll.operators.Blur(128, 1)
    coverage_table({name: partial(run, *pair) for name, pair in pairs.items()})


def samplers() -> None:
    photos = images("phase/natural")[1:3]
    cases = {
        ("small", f"CT 64², {file.stem}"): problem(file, "ct", size=64, views=25, snr=40) for file in slices()[::8]
    }
    cases |= {("small", f"phase 64², {file.stem}"): problem(file, "phase", size=64, snr=10) for file in photos}
    cases["paper", f"phase 40², {photos[0].stem}"] = problem(photos[0], "phase", size=40, snr=15)
    coverage_table({", ".join(key): partial(ll.reconstruct, case, preset=key[0]) for key, case in cases.items()})


def paper() -> None:
    """All 20,000 iterations, which take an hour or more."""
    coverage_table({"paper, CT 128²": partial(ll.reconstruct, problem(slices()[-1], "ct", snr=50), preset="paper")})


def friction() -> None:
    """The two readings of SGm-LD's α."""
    case = problem(images("ct100/train")[20], "ct", size=64, snr=50)
    runs = (
        [a, ll.reconstruct(case, "sgm-ld", preset="small", friction=a, iterations=1000, level=0).final_psnr]
        for a in (0.1, 0.9)
    )
    table(["SGm-LD's friction", "PSNR"], runs)


def peer() -> None:
    def measure(file: Any, operator: str, snr: int) -> dict[str, Any]:
        import peers

        case = problem(file, operator, snr=snr)
        tv = ll.reconstruct(case, "tv")
        estimate, std = peers.deepinv_ula(case, torch.tensor(tv.estimate), tv.tv_weight, 5000)
        covered = ((estimate - case.truth).abs() <= 1.645 * std)[case.truth > 0.05]
        return {
            "psnr": float(ll.diagnostics.psnr(estimate, case.truth)),
            "coverage": 100 * float(covered.float().mean()),
        }

    cases = [(slices()[0], "ct", snr) for snr in (30, 40, 50)] + [(images("phase/natural")[1], "phase", 15)]
    rows = []
    for file, operator, snr in cases:
        theirs = saved("honesty", f"ula {operator} {snr}", partial(measure, file, operator, snr))
        ours = accuracy.row(file, operator, snr=snr)
        rows.append(
            [
                f"{operator}, {file.stem}, SNR {snr}",
                ours["default"],
                f"{ours['level 90']:.0f}",
                theirs["psnr"],
                f"{theirs['coverage']:.0f}",
            ]
        )
    table(["problem", "our PSNR", "our 90%", "deepinv ULA's PSNR", "its mean ± 1.645 std"], rows)


if __name__ == "__main__":
    parts = {part.__name__: part for part in (details, oddities, ablation, failures, samplers, paper, friction, peer)}
    for name in sys.argv[1:] or parts:
        parts[name]()
