"""A view's points as curves with error bars, and as a heat map. Each is three elements at most, whatever its size."""

import math
from collections.abc import Callable, Sequence
from itertools import pairwise
from typing import Any

import holoviews as hv
import holoviews.plotting.bokeh
import numpy as np
import pandas
from bokeh.models.annotations.legends import ColorBar
from bokeh.palettes import Category10_10, Viridis256, interp_palette

from langevin_lab.ui.sweeps.view import SCORE_LABELS, Axis, Point, View, figure, is_number

hv.Store.set_current_backend("bokeh")  # `hv.extension` would also print its loader in a notebook

HEIGHT = 300
MAX_TICKS = 12
MAX_WRITTEN = (8, 10)  # the columns and rows of a heat map that has room for its numbers
COLOUR_BAR = {"width": 8, "padding": 4}
FRAME: dict[str, Any] = {"responsive": True, "height": HEIGHT, "framewise": True, "active_tools": []}

type Pick = Callable[[int, int], None]  # takes a point's column and line


def tidy(plot: Any, _: Any) -> None:
    plot.state.output_backend = "canvas"  # WebGL takes seconds to start where there is no graphics card
    plot.state.toolbar.update(logo=None, autohide=True, active_scroll=None)  # the wheel scrolls the page
    plot.state.title.update(text_font_style="normal", text_font_size="13px")
    plot.state.axis.axis_label_text_font_size = "12px"
    plot.state.select(ColorBar).title = None
    for legend in plot.state.legend:
        legend.update(label_text_font_size="12px", location="top", click_policy="none")


class Plots:
    """The two plots of one view. `show` sends new points to them."""

    def __init__(self, view: View, points: Sequence[Point], on_pick: Pick) -> None:
        self.view, self._points, self._on_pick = view, points, on_pick
        self._labels = (view.x.labels, view.lines.labels)
        count = len(view.lines.values)
        self._colours = Category10_10 if count <= len(Category10_10) else interp_palette(Viridis256[:230], count)
        self._pipe = hv.streams.Pipe(data=self._frame())
        dots, tiles = self._live(self._dots), self._live(self._tiles)
        self.dot_clicks, self.tile_clicks = hv.streams.Selection1D(source=dots), hv.streams.Tap(source=tiles)
        self.dot_clicks.add_subscriber(self._dot_clicked)
        self.tile_clicks.add_subscriber(self._tile_clicked)
        self.curves = (self._live(self._lines) * self._live(self._bars) * dots).opts(**self._curve_options())
        written = all(len(labels) <= most for labels, most in zip(self._labels, MAX_WRITTEN, strict=True))
        self.heat_map = (tiles * self._live(self._numbers)).opts(hooks=[tidy], **FRAME) if written else tiles

    def show(self, points: Sequence[Point]) -> None:
        self._points = points
        self._pipe.send(self._frame())

    def _live(self, draw: Callable[[pandas.DataFrame], Any]) -> hv.DynamicMap:
        return hv.DynamicMap(lambda data: draw(data), streams=[self._pipe])

    def _frame(self) -> pandas.DataFrame:
        x, count = self.view.x, len(self.view.lines.values)
        apart = 0 if any(map(is_number, x.values)) else 0.5 / count  # so that error bars do not hide each other
        rows = [
            {
                "x": x.values[point.column] if x.numeric else point.column + apart * (point.line - (count - 1) / 2),
                "mean": point.mean if math.isfinite(point.mean) else math.nan,
                "std": point.std,
                "column": self._labels[0][point.column],
                "line": self._labels[1][point.line],
                "colour": self._colours[point.line],
                "says": _described(point),
            }
            for point in self._points
        ]
        return pandas.DataFrame(rows, columns=["x", "mean", "std", "column", "line", "colour", "says"])

    def _tips(self) -> list[tuple[str, str]]:
        tips = {self.view.x.name: "@column", self.view.lines.name: "@line", SCORE_LABELS[self.view.score]: "@says"}
        return [(name, field) for name, field in tips.items() if name]

    def _dots(self, frame: pandas.DataFrame) -> hv.Scatter:
        named = bool(self.view.lines.name) and self._colours is Category10_10
        colours = {"color": "line", "cmap": dict(zip(self._labels[1], self._colours, strict=False))}
        return hv.Scatter(frame, "x", ["mean", "column", "line", "says"]).opts(
            size=8 if len(frame) < 300 else 4,
            tools=["tap"],
            hover_tooltips=self._tips(),
            nonselection_alpha=1,
            selection_line_color="red",
            show_legend=named,
            framewise=True,
            **colours,
        )

    def _lines(self, frame: pandas.DataFrame) -> hv.Segments:
        """Only numbers are joined, since nothing lies between two methods."""
        values, points = self.view.x.values, self._points
        drawn = [n for n, point in enumerate(points) if math.isfinite(point.mean) and is_number(values[point.column])]
        pairs = np.array([(a, b) for a, b in pairwise(drawn) if points[a].line == points[b].line], int).reshape(-1, 2)
        start, end = (frame.iloc[side] for side in pairs.T)
        return _segments(start.x, start["mean"], end.x, end["mean"], start.colour)

    def _bars(self, frame: pandas.DataFrame) -> hv.Segments:
        known = frame.dropna()
        return _segments(known.x, known["mean"] - known["std"], known.x, known["mean"] + known["std"], known.colour)

    def _curve_options(self) -> dict[str, Any]:
        x, score = self.view.x, SCORE_LABELS[self.view.score]
        log = x.numeric and min(x.values) > 0 and max(x.values) >= 30 * min(x.values)
        key = "" if self._colours is Category10_10 else f"; {self.view.lines.name} from dark to light"
        options = {"title": f"Mean ± standard deviation{key}", "xlabel": x.name, "ylabel": score, "logx": log}
        options |= {"legend_position": "right", "show_grid": True, "hooks": [tidy], "xlim": _limits(x, log=log)}
        if not x.numeric or len(x.values) <= MAX_TICKS:
            ticks = list(zip(x.values if x.numeric else range(len(x.values)), self._labels[0], strict=True))
            options["xticks"] = ticks[:: math.ceil(len(ticks) / MAX_TICKS)]
            options["xrotation"] = _slant(self._labels[0])
        return FRAME | options

    def _tiles(self, frame: pandas.DataFrame) -> hv.HeatMap:
        axes = [hv.Dimension(name, values=own) for name, own in zip(("column", "line"), self._labels, strict=True)]
        crowded = [len(labels) > 2 * MAX_TICKS for labels in self._labels]
        return hv.HeatMap(frame, axes, ["mean", "says"]).opts(
            title=SCORE_LABELS[self.view.score],
            xlabel=self.view.x.name,
            ylabel=self.view.lines.name,
            xrotation=90 if crowded[0] else _slant(self._labels[0]),
            fontsize={"xticks": "6pt" if crowded[0] else "9pt", "yticks": "6pt" if crowded[1] else "9pt"},
            cmap="viridis",
            clim=_range(frame),
            clipping_colors={"NaN": "#88888822"},
            colorbar=True,
            colorbar_opts=COLOUR_BAR,
            invert_yaxis=True,
            hover_tooltips=self._tips(),
            hooks=[tidy],
            **FRAME,
        )

    def _numbers(self, frame: pandas.DataFrame) -> hv.Labels:
        low, high = _range(frame)
        ink = np.where(frame["mean"] > low + 0.6 * (high - low), "black", "white")
        written = frame.assign(text=frame["mean"].map(figure), ink=ink)
        return hv.Labels(written, ["column", "line"], ["text", "ink"]).opts(text_color="ink", text_font_size="9pt")

    def _dot_clicked(self, index: list[int]) -> None:
        if index and 0 <= index[0] < len(self._points):
            self._on_pick(self._points[index[0]].column, self._points[index[0]].line)

    def _tile_clicked(self, x: Any, y: Any) -> None:
        if x in self._labels[0] and y in self._labels[1]:
            self._on_pick(self._labels[0].index(x), self._labels[1].index(y))


def _segments(*columns: pandas.Series) -> hv.Segments:
    segments = hv.Segments(tuple(column.to_numpy() for column in columns), ["x", "mean", "x1", "mean1"], "colour")
    return segments.opts(color="colour", line_width=1.6, nonselection_alpha=1, show_legend=False, framewise=True)


def _described(point: Point) -> str:
    spread = "" if math.isnan(point.std) else f" ± {point.std:.2g}"
    return f"{figure(point.mean) or 'none'}{spread}, from {point.count:,} of {len(point.cells):,} cells"


def _range(frame: pandas.DataFrame) -> tuple[float, float]:
    low, high = frame["mean"].min(), frame["mean"].max()
    return (0, 1) if pandas.isna(low) else (low, high) if high > low else (low - 0.5, low + 0.5)


def _limits(x: Axis, *, log: bool) -> tuple[float, float]:
    """Fixed from the start, so that the plot stays put while it fills."""
    if not x.numeric:
        return -0.5, len(x.values) - 0.5
    low, high = min(x.values), max(x.values)
    if log:
        return low * (low / high) ** 0.06, high * (high / low) ** 0.06
    return low - 0.06 * (high - low), high + 0.06 * (high - low)


def _slant(labels: Sequence[str]) -> int:
    return 35 if len(labels[:MAX_TICKS]) * max(map(len, labels)) > 50 else 0
