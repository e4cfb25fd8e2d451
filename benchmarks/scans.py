"""Accuracy on scans and measurements that come with no truth, no noise level and no axis.

python benchmarks/scans.py [axis] [htc] [noise] [clean] [sparse] [bare] [dose] [--images FOLDER] [--size N]
"""

import argparse
import tempfile
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from itertools import product
from pathlib import Path
from typing import Any

import numpy as np
import torch
from PIL import Image
from scipy import io, ndimage
from skimage.transform import radon

import langevin_lab as ll
from common import DEVICE, images, oracle_tv, problem, saved, slices, table
from langevin_lab.methods.survey import survey
from langevin_lab.problem import Data

SCANS = {  # the file, what it does not say of itself, and the axis that its publishers give
    "tooth": ("tooth.h5", {}, 296),
    "neutron": ("sinogram_360_neutron_image.tif", {"operator": "ct"}, 245),
    "htc": ("htc2022_ta_full.mat", {}, 279.5),
}
GEOMETRIES = {
    "180°, 50 views": np.arange(50) * 3.6,
    "180°, 20 views": np.arange(20) * 9.0,
    "360°, 91 views": np.arange(91) * 360 / 91,
    "120°, 60 views": np.arange(60) * 2.0,
    "golden angle, 40 views": np.arange(40) * 111.246,
}


def scan(name: str, **settings: Any) -> ll.Problem:
    file, known, _ = SCANS[name]
    return ll.load_problem(images("scans")[0].with_name(file), **known, **settings)


@contextmanager
def saved_as(**arrays: np.ndarray) -> Iterator[Path]:
    with tempfile.TemporaryDirectory() as folder:
        np.savez(path := Path(folder, "scan.npz"), **arrays)
        yield path


def noisy(clean: np.ndarray, snr: float, seed: int) -> tuple[np.ndarray, float]:
    sigma = float(np.sqrt(np.mean(clean**2)) * 10 ** (-snr / 20))
    return clean + sigma * np.random.default_rng(seed).standard_normal(clean.shape), sigma


def psnr(image: np.ndarray, reference: np.ndarray, peak: float = 1.0) -> float:
    return float(10 * np.log10(peak**2 / np.mean((image - reference) ** 2)))


def square(image: np.ndarray, side: int = 128) -> np.ndarray:
    start = len(image) // 2 - side // 2
    return image[start : start + side, start : start + side]


def coverage(result: ll.Result, truth: np.ndarray, inside: np.ndarray) -> float:
    return 100 * float(((square(result.lower) <= truth) & (truth <= square(result.upper)))[inside].mean())


def shrunk(image: np.ndarray, size: int) -> np.ndarray:
    """The means over the pixels of a coarser grid, with the same field of view and axis."""
    pitch, fine = len(image) / size, np.arange(len(image)) - len(image) // 2
    shares = ((pitch + 1) / 2 - np.abs(fine - pitch * (np.arange(size)[:, None] - size // 2))).clip(0, 1) / pitch
    return shares @ image @ shares.T


@torch.no_grad()
def surveyed(case: ll.Problem) -> Data:
    return survey(case.data(DEVICE))


def show(options: argparse.Namespace, name: str, *panels: np.ndarray) -> None:
    """Side by side, on the grey scale of the first."""
    if options.images:
        options.images.mkdir(parents=True, exist_ok=True)
        top = np.percentile(panels[0], 99)
        grey = ((np.hstack(panels) / top + 0.1) / 1.2).clip(0, 1)
        Image.fromarray((255 * grey).astype(np.uint8)).save(options.images / f"{name}.png")


def axis(options: argparse.Namespace) -> None:
    table(("scan", "axis found", "published"), [(name, scan(name).facts["center"], SCANS[name][2]) for name in SCANS])
    rows = []
    for name, angles in GEOMETRIES.items():
        errors: dict[float, list[float]] = {50: [], 40: [], 30: []}
        for seed, file in enumerate(slices()[: options.count]):
            shift = np.random.default_rng(seed).uniform(-12, 12)
            centred = np.pad(radon(ll.load_image(file), angles, circle=False).T, ((0, 0), (14, 14)))
            for snr, found in errors.items():
                with saved_as(sinogram=noisy(ndimage.shift(centred, (0, shift)), snr, seed)[0], angles=angles) as path:
                    found.append(abs(ll.load_problem(path).facts["center"] - centred.shape[1] // 2 - shift))
        rows.append((name, *(f"{max(found):.3f}" for found in errors.values())))
    table(("simulated; worst error in bins", "50 dB", "40 dB", "30 dB"), rows)


def htc(options: argparse.Namespace) -> None:
    """Their 512 pixels have the axis between the middle two, so ours are shifted by half a pixel.

    Outside the field of view their image shows attenuation in the air, an artefact that ours lacks.
    """
    theirs = io.loadmat(images("scans")[0].with_name("htc2022_ta_full_recon_fbp.mat"))["reconFullFbp"] / 0.14832
    rows, seen = [], np.hypot(*np.indices(theirs.shape) - 255.5) < 275  # every view sees this disc
    for name, settings in (("default", {}), ("their axis, stripes kept", {"center": 279.5, "stripes": "keep"})):
        ours = ll.reconstruct(scan("htc", **settings), "fbp").estimate
        gap = square(ndimage.shift(ours, -0.5), 512) - theirs
        rows.append((name, *(100 * float(np.linalg.norm(gap[at]) / np.linalg.norm(theirs[at])) for at in (seen, ...))))
    show(options, "htc-fbp", theirs, square(ours, 512))
    table(("FBP against the publishers', %", "field of view", "with the corners"), rows)


def noise(options: argparse.Namespace) -> None:
    levels = [{"snr": 15}, {"snr": 25}, {"photons": 60}]
    cases = [("ct", {"snr": snr}) for snr in (30, 40, 50)] + [("mri", {"snr": snr}) for snr in (15, 25)]
    rows = []
    for operator, level in cases + [
        (name, level) for name in ("denoise", "blur", "inpaint", "phase") for level in levels
    ]:
        ratios = []
        for file in (slices() if operator in ("ct", "mri") else images("phase/natural"))[: options.count]:
            case = problem(file, operator, size=128, **level)
            data = surveyed(ll.Problem(case.operator, 37 * case.measurement))
            gain = data.facts().get("noise_gain", 0)
            ratios.append((gain * case.photons if case.photons else data.sigma * data.unit / case.sigma) / 37)
        rows.append((operator, *(f"{name} {value}" for name, value in level.items()), min(ratios), max(ratios)))
    table(("operator", "noise", "estimated σ or gain over the true one: least", "most"), rows)


def clean(options: argparse.Namespace) -> None:
    """Each whole scan with no option: images to look at."""
    rows = []
    for name in options.scans:
        case = scan(name, size=options.size)
        results = [ll.reconstruct(case, method) for method in ("fbp", "tv", "adam-ld")]
        show(options, f"{name}-fbp-tv-default", *(result.estimate for result in results))
        rows.append((name, f"{results[2].noise_sigma:.4f}", results[2].status, results[2].seconds))
    table(("scan", "noise", "status", "seconds"), rows)


def sparse(options: argparse.Namespace) -> None:
    def measure(name: str, every: int) -> dict[str, Any]:
        full, case = scan(name, size=options.size), scan(name, size=options.size, every=every)
        reference, y = (
            shrunk(ll.reconstruct(scan(name), "fbp").estimate, full.operator.shape[0]),
            full.measurement.numpy(),
        )
        inside = np.hypot(*np.indices(reference.shape) - len(reference) // 2) < 0.45 * len(reference)
        left_out = np.ones(y.shape, bool) if full.operator.observed is None else full.operator.observed.numpy() > 0
        left_out[::every] = False
        found = [ll.reconstruct(case, method).estimate for method in ("fbp", "tv", "adam-ld")]
        show(options, f"{name}-{every}-full-fbp-tv-default", reference, *found)
        return {
            "against": [psnr(image[inside], reference[inside], np.percentile(reference, 99.9)) for image in found],
            "on views": [psnr(full.operator(image).numpy()[left_out], y[left_out], y.max()) for image in found],
        }

    rows = []
    for every, name in product(options.every, options.scans):
        row = saved("scans", f"sparse {name} {every} {options.size}", partial(measure, name, every))
        rows.append((name, every, *row["against"], *row["on views"]))
    scores = [
        f"{method} {where}" for where in ("vs full FBP", "on views left out") for method in ("fbp", "tv", "default")
    ]
    table(("PSNR, dB", "every", *scores), rows)


def bare(options: argparse.Namespace) -> None:
    """scikit-image's sinograms of 50 views, scaled by 1e-4 and 1e4 in turn."""

    def measure(snr: int, seed: int) -> dict[str, Any]:
        truth, factor = ll.load_image(slices()[seed]), (1e-4, 1e4)[seed % 2]
        y, sigma = noisy(radon(truth, np.arange(50) * 3.6, circle=False).T, snr, seed)
        oracle = oracle_tv(ll.Problem(ll.operators.ParallelBeam(128, 50), y, sigma=sigma, truth=truth))
        with saved_as(sinogram=factor * y) as path:
            result = ll.reconstruct(ll.load_problem(path))
        show(options, f"bare-{snr}-{seed}", truth, estimate := square(result.estimate) / factor)
        gain, level = psnr(estimate, truth) - oracle, result.noise_sigma / factor / sigma
        return {"gain": gain, "noise": level, "coverage": coverage(result, truth * factor, truth > 0.05)}

    rows = []
    for snr in (50, 40):
        found = [saved("scans", f"bare {snr} {n}", partial(measure, snr, n)).values() for n in range(options.count)]
        rows.append((snr, *(f"{np.mean(v):.2f} ({min(v):.2f} to {max(v):.2f})" for v in zip(*found, strict=True))))
    table(("SNR", "gain over oracle TV, dB", "noise over the true level", "coverage, %"), rows)


def dose(options: argparse.Namespace) -> None:
    """Raw counts at a low dose, under an uneven beam: the rays weighted by their noise, and all weighted alike."""

    def measure(seed: int) -> dict[str, Any]:
        truth, angles, rng = ll.load_image(slices()[seed]), np.arange(60) * 3.0, np.random.default_rng(seed)
        integrals = radon(truth, angles, circle=False).T
        unit, beam = 4 / integrals.max(), 5000 * (1 - 0.6 * np.linspace(-1, 1, integrals.shape[1]) ** 2)
        counts, flats = rng.poisson(beam * np.exp(-unit * integrals)), rng.poisson(beam, (50, len(beam)))
        with saved_as(data=counts, flats=flats, angles=angles) as path:
            weighted = ll.load_problem(path)
        cases = (ll.Problem(weighted.operator, weighted.measurement, variance=np.ones(counts.shape)), weighted)
        results = [ll.reconstruct(case, method) for method in ("tv", "adam-ld") for case in cases]
        scores = [psnr(square(result.estimate) / unit, truth) for result in results]
        return {"row": [*scores, coverage(results[-1], truth * unit, truth > 0.05)]}

    found = [saved("scans", f"dose {seed}", partial(measure, seed))["row"] for seed in range(options.count)]
    header = ("tv alike, dB", "tv weighted", "default alike", "default weighted", "its coverage, %")
    table(header, [np.mean(found, 0).tolist()])


ROWS: dict[str, Callable[[argparse.Namespace], None]] = {
    row.__name__: row for row in (axis, htc, noise, clean, sparse, bare, dose)
}

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("rows", nargs="*", choices=list(ROWS), help="by default, all")
    parser.add_argument("--images", type=Path, help="a folder for pictures of the results")
    parser.add_argument("--size", type=int, help="a smaller grid for the real scans")
    parser.add_argument("--scans", nargs="+", choices=list(SCANS), default=list(SCANS))
    parser.add_argument("--every", nargs="+", type=int, default=[12])
    parser.add_argument("--count", type=int, default=9, help="images in each simulated row")
    arguments = parser.parse_args()
    for chosen in arguments.rows or ROWS:
        ROWS[chosen](arguments)
