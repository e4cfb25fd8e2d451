"""One pixel's samples: their trace, and beside it their histogram, against the truth."""

from typing import Any

import numpy as np
from bokeh import models

from langevin_lab.ui.figures import FRAME, MUTED, Notice, canvas, hold_ranges
from langevin_lab.ui.snapshot import Snapshot

COLOUR = "#19a7ba"
BINS = 14
HISTOGRAM_WIDTH = 0.4  # as a share of the trace's


class PixelPlot:
    def __init__(self) -> None:
        self.plot = canvas("Pixel", frame_width=FRAME + 10, frame_height=FRAME, x_axis_type=None, tools="")
        self.plot.update(toolbar_location=None, min_border_left=46)
        self.lines = models.ColumnDataSource({"x": [], "y": [], "colour": [], "dash": []})
        self.bars = models.ColumnDataSource({"left": [], "right": [], "bottom": [], "top": []})
        self.plot.quad("left", "right", "top", "bottom", source=self.bars, color=COLOUR, alpha=0.5, line_alpha=0)
        self.plot.multi_line("x", "y", source=self.lines, line_color="colour", line_dash="dash", line_width=1.3)
        self._notice = Notice(self.plot)
        hold_ranges(self.plot, self._notice)
        self._shown: tuple[Any, Any] = (None, None)

    def show(self, pixel: tuple[int, int] | None, snapshot: Snapshot | None, truth: np.ndarray | None) -> None:
        draws = snapshot.arrays.get("draws") if snapshot and pixel else None
        waiting = "Waiting for samples" if pixel else "Click an image to see a\npixel's trace and histogram"
        self._notice.say(waiting if draws is None else "")
        self.plot.title.text = f"Pixel {pixel}, truth dashed" if pixel and truth is not None else "Pixel"
        if draws is self._shown[0] and pixel == self._shown[1]:
            return
        self._shown = (draws, pixel)
        if draws is None or pixel is None:
            for source in (self.lines, self.bars):
                source.data = {name: [] for name in source.data}
        else:
            values = draws[:, *pixel].reshape(len(draws), -1).mean(1)
            self._draw(np.nan_to_num(values), None if truth is None else float(truth[pixel].mean()))

    def _draw(self, values: np.ndarray, truth: float | None) -> None:
        counts, edges = np.histogram(values.astype(np.float64), BINS)
        left = np.full(BINS, 1.04)
        right = left + HISTOGRAM_WIDTH * counts / counts.max()
        self.bars.data = {"left": left, "right": right, "bottom": edges[:-1], "top": edges[1:]}
        lines = [(np.linspace(0, 1, len(values)), values, COLOUR, "solid")]
        if truth is not None:
            lines.append((np.array([0, right.max()]), np.full(2, truth), MUTED, "dashed"))
        self.lines.data = dict(zip(("x", "y", "colour", "dash"), map(list, zip(*lines, strict=True)), strict=True))
