"""The curves of a run: loss, PSNR, and the paper's three diagnostics."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
from bokeh import layouts
from panel import ui

from langevin_lab.ui.curves import Chart, Line
from langevin_lab.ui.figures import MUTED, smoothed
from langevin_lab.ui.scene import Scene
from langevin_lab.ui.snapshot import Snapshot

COLOURS = ("#2f7ed8", "#e8710a", "#1fa36b", "#c653b5", "#d9413d", "#9a7d0a", "#7b6cf0", "#17a2b8")
DIAGNOSTICS = ("sample_mse", "fourier_acf", "std_convergence")


@dataclass(frozen=True)
class Series:
    """One run, as the charts draw it."""

    label: str
    colour: str
    snapshot: Snapshot


class Charts:
    def __init__(self) -> None:
        self.charts = {
            "loss": Chart("Loss (burn-in is shaded)", "iteration", 262, legend=True),
            "psnr": Chart("PSNR in dB", "iteration", 262, legend=True),
            "sample_mse": Chart("Sample-MSE: distance from the MMSE", "iteration", 230),
            "fourier_acf": Chart("Fourier autocorrelation", "lag", 230, legend=True),
            "std_convergence": Chart("Convergence of the std", "iteration", 230),
        }
        plots = [chart.view for chart in self.charts.values()]
        self.traces, self.diagnostics = (
            layouts.row(row, sizing_mode="stretch_width") for row in (plots[:2], plots[2:])
        )
        self.axis = ui.RadioButtonGroup(options=["Iterations", "Seconds"], size="small", align="center")
        self.log = ui.Switch(label="Log scale", value=True, size="small", align="center")
        self.smooth = ui.Switch(label="Smooth", size="small", align="center")
        self.options = [self.axis, self.log, self.smooth]
        self._style: tuple[object, ...] = ()
        self._earlier: Sequence[Series] = ()
        self._diagnosed: Sequence[object] = ()

    def show(self, scene: Scene | None, live: Sequence[Series], earlier: Sequence[Series]) -> None:
        """`live` is one run, or the runs of a race."""
        restyled = self._restyle()
        if restyled or earlier != self._earlier:
            self._earlier = earlier
            for name, chart in self.charts.items():
                chart.show_earlier([line for run in earlier for line in self._lines(name, run, alpha=0.4)])
        self._show_traces(scene, live)
        diagnosed = [self._waiting(live), *(run.snapshot.arrays.get("sample_mse") for run in live)]
        if restyled or list(map(id, diagnosed)) != list(map(id, self._diagnosed)):
            self._diagnosed = diagnosed
            self._show_diagnostics(live)

    def _restyle(self) -> bool:
        style = tuple(option.value for option in self.options)
        if style == self._style:
            return False
        self._style, unit = style, "seconds" if self._seconds else "iteration"
        for name, chart in self.charts.items():
            label = f"lag in {self.axis.value.lower()}" if name == "fourier_acf" else unit
            chart.axes(label, log=self.log.value and name not in ("psnr", "fourier_acf"))
        return True

    @property
    def _seconds(self) -> bool:
        return self.axis.value == "Seconds"

    def _show_traces(self, scene: Scene | None, live: Sequence[Series]) -> None:
        loss, psnr = ([line for run in live for line in self._lines(name, run)] for name in ("loss", "psnr"))
        shade = 0.0
        if live and scene:
            first = live[0].snapshot
            end = max(self._end(run.snapshot) for run in live)
            shade = float(self._at(first, np.array([first.facts.get("burn_in", 0)]))[0])
            loss += marks(end, ("noise floor σ²", first.facts.get("noise_sigma", 0) ** 2 or None, "dashed"))
            if len(live) == 1 and "sample" in first.arrays:
                psnr = self._lines("sample_psnr", replace(live[0], label="sample"), alpha=0.35)
                psnr += self._lines("psnr", replace(live[0], label="running MMSE"))
            baselines = ((scene.classical_name, scene.classical_psnr, "dotted"), ("TV", scene.tv_psnr, "dashed"))
            psnr += marks(end, *((f"{name} {y:.1f} dB", y, dash) for name, y, dash in baselines if y is not None))
        self.charts["loss"].show(loss, "Waiting for a run", shade)
        self.charts["psnr"].show(psnr, "Needs a truth" if scene and scene.truth is None else "Waiting for a run", shade)

    def _show_diagnostics(self, live: Sequence[Series]) -> None:
        for name in DIAGNOSTICS:
            lines = [line for run in live for line in self._lines(name, run)]
            if name == "fourier_acf" and len(live) == 1 and lines:
                arrays = live[0].snapshot.arrays
                directions = zip(arrays["direction"], arrays[name].T, COLOURS, strict=False)
                lines = [Line(str(label), lines[0].x, y, colour) for label, y, colour in directions]
            self.charts[name].show(lines, self._waiting(live))

    def _lines(self, name: str, run: Series, alpha: float = 1) -> list[Line]:
        arrays = run.snapshot.arrays
        if name not in arrays:
            return []
        y, label = arrays[name], run.label
        if name == "fourier_acf":  # runs are compared along the direction that mixes worst
            at = self._at(run.snapshot, arrays["stored_iteration"])
            return [Line(f"{label}, {arrays['direction'][0]}", at - at[0], y[:, 0], run.colour, alpha)]
        x = self._at(run.snapshot, arrays["stored_iteration" if name in DIAGNOSTICS else "iteration"])
        if name == "std_convergence":  # the last point is the reference itself, so it is 0 but for rounding
            x, y = x[:-1], y[:-1]
        return [Line(label, x, smoothed(y) if self.smooth.value else y, run.colour, alpha)]

    def _at(self, snapshot: Snapshot, iterations: np.ndarray) -> np.ndarray:
        if not self._seconds:
            return iterations
        elapsed = np.concatenate([[0], snapshot.arrays["elapsed"]])
        return elapsed[iterations.astype(int).clip(0, snapshot.iteration)]

    def _end(self, snapshot: Snapshot) -> float:
        return snapshot.last("elapsed") if self._seconds else snapshot.facts.get("iterations", snapshot.iteration)

    @staticmethod
    def _waiting(live: Sequence[Series]) -> str:
        if not live:
            return "Waiting for a run"
        if not live[0].snapshot.draws_samples:
            return "This method draws no samples"
        return "Waiting for samples after burn-in"


def marks(end: float, *levels: tuple[str, float | None, str]) -> list[Line]:
    span = np.array([0, end])
    return [Line(label, span, np.full(2, y), MUTED, dash=dash) for label, y, dash in levels if y is not None]
