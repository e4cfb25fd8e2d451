"""An ended run against its truth: were the error bars right?"""

import numpy as np
from bokeh import layouts, models
from bokeh.palettes import Inferno256
from panel import ui

from langevin_lab.diagnostics.calibration import SCALES
from langevin_lab.ui import text
from langevin_lab.ui.charts import Series
from langevin_lab.ui.curves import Chart, Line
from langevin_lab.ui.figures import MUTED, grey
from langevin_lab.ui.snapshot import Snapshot
from langevin_lab.ui.tile import Scale, Tile, grid
from langevin_lab.ui.wording import calibration, number

WAITING = "These appear when a sampler's run has ended, if it has a truth."


class Checks:
    """Its six plots are made when a run first needs them, so that they add nothing to the page's loading time."""

    def __init__(self, ranges: tuple[models.Range1d, models.Range1d]) -> None:
        self._ranges = ranges
        self.words = text.Text(text.note(WAITING))
        self.view = ui.Column(text.heading("Against the truth"), self.words, sizing_mode="stretch_width")
        self.maps: list[Tile] = []
        self._shown: Series | None = None

    def show(self, run: Series | None) -> None:
        run = run if run and "std_about_truth" in run.snapshot.arrays else None
        if run == self._shown:
            return
        self._shown = run
        self.words.html = text.note(calibration(run.snapshot) if run else WAITING)
        if not self.maps:
            self._build()
        self._show_maps(run.snapshot if run else None)
        self._show_curves(run)

    def _build(self) -> None:
        self.maps = [Tile(self._ranges) for _ in SCALES]
        self.curve = Chart("Calibration: coverage in percent", "nominal level in percent", 262, legend=True)
        self.widths = Chart("Error against predicted width", "half-width of the interval", 262, legend=True)
        curves = layouts.row(self.curve.view, self.widths.view, sizing_mode="stretch_width")
        plots = layouts.column(grid([tile.view for tile in self.maps]), curves, sizing_mode="stretch_width")
        self.view.append(ui.Bokeh(plots, margin=(4, 6)))

    def _show_maps(self, snapshot: Snapshot | None) -> None:
        maps = dict(zip(snapshot.arrays["block"], snapshot.arrays["std_about_truth"], strict=True)) if snapshot else {}
        for tile, side in zip(self.maps, SCALES, strict=True):
            image = grey(maps[side]) if side in maps else "Waiting for a run to end"
            window = Scale().fit(None if isinstance(image, str) else image)
            tile.show(f"Std about the truth, {side}×{side}", image, window, Inferno256)

    def _show_curves(self, run: Series | None) -> None:
        if run is None or "calibration" not in run.snapshot.arrays:
            for chart in (self.curve, self.widths):
                chart.show([], "This run has no intervals" if run else "Waiting for a run to end")
            return
        arrays, level = run.snapshot.arrays, number("{:g}%", run.snapshot.facts.get("level"))
        found = Line(run.label, arrays["nominal_level"], arrays["calibration"], run.colour)
        self.curve.show([found, _diagonal(100)])
        label = f"error that {level} of the pixels stay under"
        found = Line(label, arrays["half_width"], arrays["error_at_width"], run.colour)
        self.widths.show([found, _diagonal(arrays["half_width"].max())])


def _diagonal(end: float) -> Line:
    span = np.array([0, end])
    return Line("ideal", span, span, MUTED, dash="dashed")
