"""The default method on the test images: PSNR against oracle TV, and the coverage of its intervals.

python benchmarks/accuracy.py [ct] [phase] [draws] [operators]
"""

import sys
from typing import Any

import numpy as np
import torch

import langevin_lab as ll
import published
from common import images, interval_scores, mean, oracle_tv, problem, saved, slices, table
from langevin_lab.problem import channels_first

PUBLISHED = {case: row[-1] for case, row in published.METHODS["Table 5.1"][1].items()}  # Adam-LD
type Groups = dict[str, tuple[Any, list[dict[str, Any]]]]  # label: (the paper's figure, rows)


def row(image: Any, operator: str, **settings: Any) -> dict[str, Any]:
    def measure() -> dict[str, Any]:
        case = problem(image, operator, **settings)
        result = ll.reconstruct(case)
        others = {name: ll.reconstruct(case, name).final_psnr for name in ("tv", "fbp" if operator == "ct" else "wf")}
        misfit = float(case.data(torch.device("cpu")).misfit(channels_first(torch.tensor(result.estimate), 2)))
        return {
            "default": result.final_psnr,
            "oracle": oracle_tv(case),
            "tv": others.pop("tv"),
            "classical": others.popitem()[1],
            "fit": misfit / result.noise_sigma**2 if result.noise_sigma else np.nan,
            **interval_scores(result),
        }

    return saved("accuracy", f"{operator} {image.stem} {' '.join(map(str, settings.values()))}", measure)


def ct() -> Groups:
    # Slice 98 counts twice, for itself and for slice 99, so that the means are over the paper's ten.
    ten = [*slices(), slices()[-1]]
    return {f"CT, SNR {snr}": (PUBLISHED["ct", snr], [row(f, "ct", snr=snr) for f in ten]) for snr in (30, 40, 50)}


def phase() -> Groups:
    return {
        f"phase, {kind}, SNR {snr}": (
            PUBLISHED[kind, snr],
            [row(file, "phase", snr=snr) for file in images(f"phase/{kind}")],
        )
        for kind in ("natural", "unnatural")
        for snr in (10, 15, 20)
    }


def draws() -> Groups:
    generator, groups = np.random.default_rng(0), {}
    for _ in range(12):
        size, views = (round(np.exp(generator.uniform(*np.log(span)))) for span in ((64, 256), (15, 180)))
        snr = generator.choice([20, 30, 40, 50, 60, 70, np.inf]).item()
        file = images("ct100_dicom")[generator.integers(3)]
        groups[f"CT {size}², {views} views, SNR {snr:g}"] = ("", [row(file, "ct", size=size, views=views, snr=snr)])
    return groups | {"all twelve draws": ("", [rows[0] for _, rows in groups.values()])}


def operators() -> Groups:
    photos, scans = images("stl10/test")[:2], slices()[:5:4]
    return {
        "blur, σ 0.05, colour": ("", [row(file, "blur", sigma=0.05) for file in photos]),
        "denoise, σ 0.087, colour": ("", [row(file, "denoise", sigma=0.087) for file in photos]),
        "denoise, 60 photons, colour": ("", [row(file, "denoise", photons=60) for file in photos]),
        "inpaint, SNR 30, colour": ("", [row(file, "inpaint", snr=30) for file in photos]),
        "MRI, SNR 30": ("", [row(file, "mri", snr=30) for file in scans]),
    }


def report(groups: Groups) -> None:
    accuracy, coverage = [], []
    for label, (paper, rows) in groups.items():
        gains, covered = [r["default"] - r["oracle"] for r in rows], [r["level 90"] for r in rows]
        scores = [mean(rows, name) for name in ("classical", "tv", "oracle", "default")]
        accuracy.append([label, *scores, f"{np.mean(gains):+.2f}", f"{min(gains):+.2f}", paper, mean(rows, "fit")])
        rest = [f"{mean(rows, name):.1f}" for name in ("raw", "level 50", "level 99", "regions 4", "regions 16")]
        coverage.append(
            [
                label,
                f"{np.mean(covered):.1f}",
                f"{min(covered):.0f} to {max(covered):.0f}",
                *rest,
                mean(rows, "sharpness"),
            ]
        )
    table(
        ["problem", "`fbp` or `wf`", "`tv`", "oracle TV", "default", "gain", "worst gain", "the paper", "misfit / σ²"],
        accuracy,
    )
    table(["problem", "90%", "by image", "raw std", "50%", "99%", "4×4", "16×16", "score"], coverage)


if __name__ == "__main__":
    parts = {part.__name__: part for part in (ct, phase, draws, operators)}
    report({label: group for name in sys.argv[1:] or parts for label, group in parts[name]().items()})
