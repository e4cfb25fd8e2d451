"""The tables and figures of the Adam-LD paper and of the SAPG poster, from the sweeps in `reproduction/`.

python benchmarks/reproduce.py small|full [ct] [natural] [unnatural] [chains] [poster] [control]

With no part named, it runs them all, and then prints the tables and draws the figures. A second pass redoes nothing.
"""

import math
import re
import sys
import tempfile
from pathlib import Path
from typing import Any

import numpy as np

import langevin_lab as ll
import published
from common import RESULTS, images, table

SWEEPS = Path(__file__).parent / "reproduction"
PARTS = ("ct", "natural", "unnatural", "chains", "poster")
TRAINING_SETS: dict[str, tuple[str, dict[str, Any]]] = {
    "blur": ("stl10/train", {"operator": "blur", "sigma": 0.05}),
    "poisson": ("stl10/train", {"operator": "denoise", "photons": 60}),
    "photos": ("bsd/train", {"operator": "denoise", "sigma": 0.1}),
    **{
        f"{name}-{snr}": ("ct100/train", {"operator": "ct", "snr": snr, **scale})
        for name, scale in (("ct", {}), ("ct64", {"size": 64, "views": 25}))
        for snr in published.CT_SNRS
    },
}
type Found = dict[str, ll.SweepResults]


def prior_file(name: str) -> Path:
    """Trains `<set>-<model>[-supervised]`, unless it is there."""
    if not (path := SWEEPS / "priors" / f"{name}.safetensors").exists():
        kind, model = name.removesuffix("-supervised").rsplit("-", 1)
        clean, settings = images(TRAINING_SETS[kind][0]), TRAINING_SETS[kind][1]
        with tempfile.TemporaryDirectory() as folder:
            ll.simulate_files(clean, folder, **settings)
            truths = clean[0].parent if name.endswith("-supervised") else None
            ll.train(folder, model, truths=truths, minutes=60, **settings).save(path)
    return path


def sweep(scale: str, part: str, workers: int | None = None) -> ll.SweepResults:
    file = SWEEPS / f"{scale}-{part}.toml"
    if not (SWEEPS / "data").exists():
        (SWEEPS / "data").symlink_to(images(".")[0].parent.resolve())
    for name in re.findall(r"priors/(\S+)\.safetensors", file.read_text()):
        prior_file(name)
    return ll.run_sweep(file, RESULTS / "reproduction" / file.stem, workers=workers)


def cells(results: ll.SweepResults, column: str, **where: Any) -> list[int]:
    """The cells of a table's column: a method, with or without `supervised`."""
    method, _, supervised = column.partition(" ")
    wanted = {"method": method, "weight_decay": "auto"} | where
    return [
        number
        for number, row in enumerate(results.rows)
        if all(row.get(name, value) == value for name, value in wanted.items())
        and (method not in ("ei", "ridge-map") or ("supervised" in row["prior"]) == bool(supervised))
    ]


def psnr(results: ll.SweepResults, column: str, **where: Any) -> float:
    """The mean over the images; NaN if any of them diverged or failed."""
    scores = results.scores("psnr", found := cells(results, column, **where))
    return float(np.mean(scores)) if found and len(scores) == len(found) else math.nan


def beside(ours: float, theirs: float | None) -> str:
    return ("diverged" if math.isnan(ours) else f"{ours:.1f}") + ("" if theirs is None else f" ({theirs:.1f})")


def shift(found: Found, part: str, snr: float) -> str:
    """What scaling down the set does to `tv`."""
    if "control" not in found:
        return ""
    whole = [row["psnr"] for row in found["control"].rows if row["snr"] == snr and f"/{part}" in row["image"]]
    return f"{psnr(found[part], 'tv', snr=snr) - np.mean(whole):+.1f}"


def report(found: Found) -> None:
    """Each cell is our PSNR, with the published one in brackets."""
    for title, (columns, rows) in published.METHODS.items():
        lines = [
            [
                f"{part}, {snr}",
                *map(beside, (psnr(found[part], c, snr=snr) for c in columns), theirs),
                shift(found, part, snr),
            ]
            for (part, snr), theirs in rows.items()
            if snr in found[part].axes["snr"]
        ]
        table([title, *columns, "shift"], lines)
    for title, (part, rows) in published.DECAYS.items():
        decays, lines = sorted(set(found[part].axes["weight_decay"]) - {"auto"}, reverse=True), []
        for snr, theirs in rows.items():
            if cells(found[part], "adam-ld", snr=snr, weight_decay=decays[0]):
                ours = [psnr(found[part], "adam-ld", snr=snr, weight_decay=x) for x in (*decays, "auto")]
                lines.append([snr, *map(beside, ours, [*(theirs[round(-math.log10(x))] for x in decays), max(theirs)])])
        table([title, *(f"{x:.0e}" for x in decays), "auto (their best)"], lines)
    columns, rows = published.POSTER
    lines = [
        [operator, *map(beside, (psnr(found["poster"], column, operator=operator) for column in columns), theirs)]
        for operator, theirs in rows.items()
    ]
    table(["the poster", *columns], lines)


if __name__ == "__main__":
    scale, *parts = sys.argv[1:] or sys.exit(__doc__)
    results = {part: sweep(scale, part) for part in parts or (*PARTS, *["control"] * (scale == "small"))}
    if not parts:
        from figures import draw_all

        report(results)
        draw_all(results, RESULTS / "reproduction" / f"{scale}-figures")
