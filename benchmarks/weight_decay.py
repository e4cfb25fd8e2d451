"""`--weight-decay auto` in preset `small`, against four fixed values: phase retrieval at 128².

python benchmarks/weight_decay.py
"""

import math
from pathlib import Path
from typing import Any

import langevin_lab as ll
from common import images, problem, saved, table

FIXED = (1e-3, 1e-4, 1e-5, 1e-6)


def run(file: Path, snr: int, decay: float | str) -> dict[str, Any]:
    def measure() -> dict[str, Any]:
        result = ll.reconstruct(problem(file, "phase", size=128, snr=snr), preset="small", level=0, weight_decay=decay)
        return {"psnr": result.final_psnr, "decay": result.weight_decay}

    return saved("weight_decay", f"{file.stem} {snr} {decay}", measure)


def climb(file: Path, snr: int, start: float) -> dict[float, float]:
    """PSNR has one peak in λ, so this walks from the two values round `start` until the peak is enclosed."""
    tried = sorted(FIXED, key=lambda decay: abs(math.log(decay / start)))[:2]
    while True:
        found = {decay: run(file, snr, decay)["psnr"] for decay in tried}
        best = FIXED.index(max(found, key=found.__getitem__))
        missing = [decay for decay in FIXED[max(best - 1, 0) : best + 2] if decay not in found]
        if not missing or run(file, snr, "auto")["psnr"] > found[FIXED[best]]:
            return found
        tried += missing


if __name__ == "__main__":
    rows = []
    for file in (images("phase/natural")[2], images("phase/natural")[4]):
        for snr in (10, 15, 20):
            auto = run(file, snr, "auto")
            fixed = climb(file, snr, auto["decay"])
            gap = auto["psnr"] - max(fixed.values())
            rows.append(
                [
                    file.stem,
                    snr,
                    *(fixed.get(d, "") for d in FIXED),
                    auto["psnr"],
                    f"{auto['decay']:.1e}",
                    f"{gap:+.2f}",
                ]
            )
    table(["image", "SNR", *(f"{decay:.0e}" for decay in FIXED), "auto", "its λ", "auto − best"], rows)
