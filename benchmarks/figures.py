"""The figures of the paper and the poster, from the sweeps that `reproduce.py` ran."""

from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any

from matplotlib.figure import Figure

import langevin_lab as ll
import published
from reproduce import Found, cells

SAMPLERS = published.METHODS["Table 5.1"][0]


def run(results: ll.SweepResults, column: str, image: int = 0, **where: Any) -> ll.Result:
    return results.result(cells(results, column, **where)[image])


def nearest(results: ll.SweepResults, snr: int) -> float:
    """The small sweeps have fewer noise levels. Ties go to the higher."""
    return min(results.axes["snr"], key=lambda level: (abs(level - snr), -level))


def grid(rows: int, columns: int, height: float, width: float) -> tuple[Figure, Any]:
    figure = Figure((columns * width, rows * height), layout="constrained")
    return figure, figure.subplots(rows, columns, squeeze=False)


def diagnostics(results: ll.SweepResults) -> Figure:
    figure, axes = grid(3, len(SAMPLERS), 2, 2.6)
    for name, (distance, acf, spread) in zip(SAMPLERS, axes.T, strict=True):
        chain = run(results, name).dataset
        distance.semilogy(chain.stored_iteration, chain.sample_mse, linewidth=0.8)
        distance.set(title=name, xlabel="iteration")
        acf.plot(chain.lag, chain.fourier_acf, label=chain.direction.values, linewidth=0.8)
        acf.set(xlabel="lag", ylim=(-1, 1))
        spread.plot(chain.stored_iteration, chain.std_convergence)
        spread.set(xlabel="iteration")
    for first, label in zip(axes[:, 0], ("5.1: sample MSE", "5.2: Fourier ACF", "5.3: RMSE of the std"), strict=True):
        first.set(ylabel=label)
    axes[1, -1].legend(fontsize=7, ncols=2, frameon=False)
    return figure


def progress(found: Found) -> Figure:
    figure, axes = grid(2, 2, 2.6, 4.5)
    for (part, wanted), (loss, psnr) in zip((("ct", 50), ("natural", 10)), axes, strict=True):
        snr = nearest(found[part], wanted)
        for name in (*SAMPLERS, "dip"):
            traces = run(found[part], name, snr=snr).dataset
            loss.semilogy(traces.iteration, traces.loss, linewidth=0.8)
            psnr.plot(traces.iteration, traces.sample_psnr, label=name, linewidth=0.8)
        loss.set(title=f"{part}, SNR {snr}", xlabel="iteration", ylabel="loss")
        psnr.set(xlabel="iteration", ylabel="a sample's PSNR, dB")
    figure.legend(*axes[0, 1].get_legend_handles_labels(), loc="outside right center", frameon=False)
    return figure


def gallery(columns: Sequence[str], rows: Sequence[tuple[ll.SweepResults, dict[str, Any]]]) -> Figure:
    figure, axes = grid(len(rows), len(columns) + 1, 1.7, 1.4)
    for (results, where), line in zip(rows, axes, strict=True):
        runs = [run(results, column, **where) for column in columns]
        titles = ["truth", *(f"{c}\n{r.final_psnr:.1f} dB" for c, r in zip(columns, runs, strict=True))]
        for place, title, image in zip(line, titles, [runs[0].truth, *(r.estimate for r in runs)], strict=True):
            place.imshow(image.clip(0, 1), "gray", vmin=0, vmax=1)
            place.set_title(title, size=8)
            place.set_axis_off()
    return figure


def spreads(runs: dict[str, ll.Result]) -> Figure:
    """The samples' distance from the truth, for blocks of each size."""
    figure, axes = grid(4, len(runs), 1.6, 2)
    for (title, result), line in zip(runs.items(), axes.T, strict=True):
        maps = result.dataset.std_about_truth
        for place, block in zip(line, maps.block.values, strict=True):
            image = maps.sel(block=block).values
            shown = place.imshow(image.mean(-1) if image.ndim == 3 else image, "magma", vmin=0)
            figure.colorbar(shown).ax.tick_params(labelsize=7)
            place.set_title(f"{title}, {block}×{block}", size=8)
            place.set_axis_off()
    return figure


def draw_all(found: Found, folder: Path) -> None:
    def three(part: str, snrs: Iterable[int]) -> Figure:
        levels = [nearest(found[part], snr) for snr in snrs]
        return spreads({f"{name}, {snr}": run(found[part], name, snr=snr) for snr in levels for name in SAMPLERS[1:]})

    def two_images(part: str, *snrs: int) -> list[tuple[ll.SweepResults, dict[str, Any]]]:
        return [(found[part], {"snr": nearest(found[part], snr), "image": image}) for snr in snrs for image in (0, 1)]

    ct, phase = (published.METHODS[title][0] for title in ("Table 5.3", "Table 5.5"))
    poster = {operator: run(found["poster"], "ridge-mmse", operator=operator) for operator in published.POSTER[1]}
    figures = {
        "5.1-5.3": diagnostics(found["chains"]),
        "5.4": progress(found),
        "5.5-5.7": gallery(ct, two_images("ct", 40, 70)),
        "5.8-5.9": gallery(phase, two_images("natural", 10) + two_images("unnatural", 10)),
        "5.10": gallery(phase, two_images("natural", 15) + two_images("unnatural", 15)),
        "5.11": three("ct", (50, 70)),
        "5.12": three("natural", (10, 15)),
        "poster": gallery(published.POSTER[0], [(found["poster"], {"operator": name}) for name in poster]),
        "poster-uncertainty": spreads(poster),
    }
    folder.mkdir(parents=True, exist_ok=True)
    for name, figure in figures.items():
        figure.savefig(folder / f"{name}.png", dpi=100)
