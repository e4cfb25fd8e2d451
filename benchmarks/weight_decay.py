"""`--weight-decay auto` in preset `small`, against four fixed values: phase retrieval at 128².

python benchmarks/weight_decay.py
"""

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


if __name__ == "__main__":
    rows = []
    for file in (images("phase/natural")[2], images("phase/natural")[4]):
        for snr in (10, 15, 20):
            auto, fixed = run(file, snr, "auto"), [run(file, snr, decay)["psnr"] for decay in FIXED]
            rows.append(
                [file.stem, snr, *fixed, auto["psnr"], f"{auto['decay']:.1e}", f"{auto['psnr'] - max(fixed):+.2f}"]
            )
    table(["image", "SNR", *(f"{decay:.0e}" for decay in FIXED), "auto", "its λ", "auto − best"], rows)
