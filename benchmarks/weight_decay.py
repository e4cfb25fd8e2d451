"""`--weight-decay auto` in preset `small`, against fixed values: phase retrieval at 128².

python benchmarks/weight_decay.py [cameraman] [peppers]
"""

import sys
from typing import Any

import langevin_lab as ll
from common import images, problem, saved, table

FIXED = (1e-6, 1e-5, 1e-4, 1e-3)


def row(name: str, snr: int) -> list[Any]:
    case = problem(next(f for f in images("phase/natural") if f.stem == name), "phase", size=128, snr=snr)

    def score(decay: float) -> float:
        def measure() -> dict[str, Any]:
            return {"psnr": ll.reconstruct(case, preset="small", level=0, weight_decay=decay).final_psnr}

        return saved("weight_decay", f"{name} {snr} {decay}", measure)["psnr"]

    chosen, fixed = ll.iterate(case, preset="small", level=0).method.facts()["weight_decay"], []
    for decay in FIXED:  # PSNR has one peak in λ, so values past a fall are not run
        fixed.append(score(decay))
        if fixed[-1] < max(fixed):
            break
    gap = score(chosen) - max(fixed)
    return [name, snr, *fixed, *[""] * (len(FIXED) - len(fixed)), f"{chosen:.0e}", f"{gap:+.2f}"]


if __name__ == "__main__":
    rows = [row(name, snr) for name in sys.argv[1:] or ("cameraman", "peppers") for snr in (10, 15, 20)]
    table(["image", "SNR", *(f"{decay:.0e}" for decay in FIXED), "auto's λ", "auto − best"], rows)
