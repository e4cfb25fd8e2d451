"""A live plot of lines. It sends only what has changed."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from bokeh import models
from bokeh.models.annotations.geometry import BoxAnnotation
from bokeh.models.annotations.legends import Legend, LegendItem

from langevin_lab.ui.figures import MUTED, Slot, add_axis, canvas, draw, hold_ranges, thinned

_TICK = """
const value = plot.tags[0] ? 10 ** tick : tick, size = Math.abs(value)
const rounded = Number(value.toPrecision(plot.tags[0] ? (Math.abs(ticks[1] - ticks[0]) < 0.1 ? 3 : 2) : 5))
return size > 0 && (size < 0.01 || size >= 1e5) ? rounded.toExponential() : String(rounded)
"""
_LOOKS = ("label", "colour", "alpha", "dash")
_COMPACT: dict[str, Any] = {"padding": 0, "margin": 1, "label_height": 10, "glyph_height": 10}


@dataclass(frozen=True, eq=False)
class Line:
    label: str
    x: np.ndarray
    y: np.ndarray
    colour: str
    alpha: float = 1.0
    dash: str = "solid"


class Chart:
    """Live lines with a legend, over the fainter lines of earlier runs. The user's zoom outlasts updates."""

    def __init__(self, title: str, x_label: str, height: int, *, legend: bool = False) -> None:
        self.plot = canvas(title, height=height, sizing_mode="stretch_width", tags=[False, x_label])
        self.plot.update(min_border_left=52, min_border_right=30)
        self.plot.x_range.range_padding = 0.02
        self.earlier, self.live = (models.ColumnDataSource(_line_data([], False)) for _ in range(2))
        self._has_legend = legend
        self._slot = Slot(self.plot, "4px 30px 12px 4px")
        self.view = self._slot.view

    def axes(self, x_label: str, *, log: bool) -> None:
        """Bokeh cannot swap a live plot's scale, so a log axis is a linear one of exponents."""
        self.plot.tags = [log, x_label]
        for axis in self.plot.below:
            axis.axis_label = x_label

    def show(self, lines: Sequence[Line], waiting: str = "", shade: float = 0) -> None:
        if lines or self.live.data["label"]:
            self._equip()
            self.live.data = data = _line_data(lines, self.plot.tags[0])
            self._shade.update(right=shade, visible=bool(lines and shade))
            if self._has_legend and any(self._keys.data[name] != data[name] for name in _LOOKS):
                self._keys.data = data | {axis: [[] for _ in lines] for axis in "xy"}
        self._slot.say("" if lines or self.earlier.data["label"] else waiting)

    def show_earlier(self, lines: Sequence[Line]) -> None:
        if lines or self.earlier.data["label"]:
            self._equip()
            self.earlier.data = _line_data(lines, self.plot.tags[0])

    def _equip(self) -> None:
        if self._slot.filled:
            return
        hold_ranges(plot := self.plot, self._slot)
        ticks = models.CustomJSTickFormatter(args={"plot": plot}, code=_TICK)
        self._slot.hidden += add_axis(plot, "left", formatter=ticks)
        self._slot.hidden += add_axis(plot, "below", axis_label=plot.tags[1], axis_label_standoff=0)
        plot.js_on_change("tags", models.CustomJS(code="cb_obj.reset.emit()"))  # a zoom is in the old units
        lines = [_draw_lines(plot, source) for source in (self.earlier, self.live)]
        hover = models.HoverTool(renderers=lines, tooltips="@label", line_policy="interp", visible=False)
        tools = [models.BoxZoomTool(), models.PanTool(), models.WheelZoomTool(), models.ResetTool(), models.SaveTool()]
        plot.toolbar.update(tools=[*tools, hover], active_drag=tools[0])
        self._shade = BoxAnnotation(left=0, right=0, fill_color=MUTED, fill_alpha=0.13, line_alpha=0)
        plot.add_layout(self._shade)
        if self._has_legend:
            # A legend is laid out again whenever its source changes, so it has one that holds no points.
            self._keys = models.ColumnDataSource(_line_data([], False))
            item = LegendItem(label={"field": "label"}, renderers=[_draw_lines(plot, self._keys)])
            legend = Legend(orientation="horizontal", location="left", **_COMPACT)
            legend.update(items=[item], spacing=4, label_standoff=3, glyph_width=12, label_text_font_size="11px")
            plot.add_layout(legend, "above")
        self._slot.fill()


def _draw_lines(plot: Any, source: models.ColumnDataSource) -> Any:
    style: dict[str, Any] = {"line_color": "colour", "line_alpha": "alpha", "line_dash": "dash", "line_width": 1.6}
    return draw(plot, models.MultiLine(xs="x", ys="y", **style), source)


def _line_data(lines: Sequence[Line], log: bool) -> dict[str, list[Any]]:
    points = [thinned(line.x, line.y) for line in lines]
    data = {name: [getattr(line, name) for line in lines] for name in _LOOKS}
    return data | {"x": [x.astype(np.float32) for x, _ in points], "y": [_plotted(y, log) for _, y in points]}


def _plotted(y: np.ndarray, log: bool) -> np.ndarray:
    with np.errstate(all="ignore"):
        values = (np.log10(y) if log else y).astype(np.float32)
    return np.where(np.isfinite(values), values, np.nan)
