"""One pixel's samples: their trace, and beside it their histogram, against the truth. Or a region's mean."""

from typing import Any

import numpy as np
from bokeh import models

from langevin_lab.diagnostics.intervals import Region
from langevin_lab.ui.figures import MUTED, Slot, add_axis, canvas, draw, frame, hold_ranges
from langevin_lab.ui.snapshot import Snapshot
from langevin_lab.ui.wording import alike, number

COLOUR = "#19a7ba"
HINT = """Click an image to see a
pixel's trace and histogram.

Choose Box or Lasso below,
and drag, for a region's mean."""
BINS = 14
HISTOGRAM_WIDTH = 0.4  # as a share of the trace's


class PixelPlot:
    def __init__(self) -> None:
        self.plot = canvas("Pixel", frame_width=frame() + 10, frame_height=frame())
        self.plot.update(toolbar_location=None, min_border_left=46)
        self.lines = models.ColumnDataSource({"x": [], "y": [], "colour": [], "dash": []})
        self.bars = models.ColumnDataSource({"left": [], "right": [], "bottom": [], "top": []})
        self.labels = models.ColumnDataSource({"x": [], "y": [], "text": [], "align": []})
        self.plot.y_range.range_padding = 0.22  # room for the top label
        self._slot = Slot(self.plot, "4px 40px 4px 4px")
        self.view = self._slot.view
        self._shown: tuple[Any, Any] = (None, None)

    def show(self, pixel: tuple[int, int] | None, snapshot: Snapshot | None, truth: np.ndarray | None) -> None:
        draws = snapshot.arrays.get("draws") if snapshot and pixel else None
        waiting = "Waiting for samples" if pixel else HINT
        self.plot.title.text = f"Pixel {pixel}, truth dashed" if pixel and truth is not None else "Pixel"
        self._slot.say(waiting if draws is None else "")
        if draws is self._shown[0] and pixel == self._shown[1]:
            return
        self._shown = (draws, pixel)
        self._clear(self.labels)
        if draws is None or pixel is None:
            self._clear(self.lines, self.bars)
        else:
            values = draws[:, *pixel].reshape(len(draws), -1).mean(1)
            self._draw(np.nan_to_num(values), None if truth is None else float(truth[pixel].mean()))

    def show_region(self, count: int, found: Region | None, truth: float | None, level: float | None) -> None:
        self.plot.title.text = f"Mean of {count:,} pixel{'s' * (count > 1)}{number(', {:g}% interval', level)}"
        self._slot.say("" if found else "Waiting for a run's intervals")
        if self._shown[1] == (found, truth):
            return
        self._shown = (None, (found, truth))
        if found is None:
            self._clear(self.lines, self.bars, self.labels)
        else:
            self._draw_region(found, truth)

    def _equip(self) -> None:
        if self._slot.filled:
            return
        hold_ranges(self.plot, self._slot)
        self._slot.hidden += add_axis(self.plot, "left")
        draw(self.plot, models.Quad(fill_color=COLOUR, fill_alpha=0.5, line_alpha=0), self.bars)
        draw(self.plot, models.MultiLine(xs="x", ys="y", line_color="colour", line_dash="dash"), self.lines)
        words = models.Text(text_color=MUTED, text_font_size="12px", text_baseline="bottom", text_align="align")
        draw(self.plot, words, self.labels)
        self._slot.fill()

    def _draw_region(self, found: Region, truth: float | None) -> None:
        self._equip()
        self.bars.data = {"left": [0.42], "right": [0.58], "bottom": [found.lower], "top": [found.upper]}
        lines = [(np.array([-0.1, 0.58]), np.full(2, found.mean), COLOUR, "solid")]
        labels = [(-0.1, found.mean, f"mean {alike(found.mean, found)}", "left")]
        if truth is not None:
            lines.append((np.array([0.42, 1.1]), np.full(2, truth), MUTED, "dashed"))
            labels.append((1.1, truth, f"true {alike(truth, found)}", "right"))
        self.lines.data = _columns(("x", "y", "colour", "dash"), lines)
        self.labels.data = _columns(("x", "y", "text", "align"), labels)

    @staticmethod
    def _clear(*sources: models.ColumnDataSource) -> None:
        for source in sources:
            if any(map(len, source.data.values())):
                source.data = {name: [] for name in source.data}

    def _draw(self, values: np.ndarray, truth: float | None) -> None:
        self._equip()
        counts, edges = np.histogram(values.astype(np.float64), BINS)
        left = np.full(BINS, 1.04)
        right = left + HISTOGRAM_WIDTH * counts / counts.max()
        self.bars.data = {"left": left, "right": right, "bottom": edges[:-1], "top": edges[1:]}
        lines = [(np.linspace(0, 1, len(values)), values, COLOUR, "solid")]
        if truth is not None:
            lines.append((np.array([0, right.max()]), np.full(2, truth), MUTED, "dashed"))
        self.lines.data = _columns(("x", "y", "colour", "dash"), lines)


def _columns(names: tuple[str, ...], rows: list[Any]) -> dict[str, Any]:
    return dict(zip(names, map(list, zip(*rows, strict=True)), strict=True))
