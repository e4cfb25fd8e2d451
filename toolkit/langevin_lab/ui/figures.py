"""The two kinds of live Bokeh figure: an image, and a set of lines. Each sends only what has changed."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from bokeh import layouts, models
from bokeh.models.annotations.geometry import BoxAnnotation
from bokeh.models.annotations.labels import Label
from bokeh.models.annotations.legends import ColorBar, Legend, LegendItem
from bokeh.palettes import Greys256
from bokeh.plotting import figure

MUTED = "#8a8a8a"  # legible on light and dark
FRAME = 188  # an image's side, in screen pixels
BUCKETS = 300  # a long line is sent as the lowest and highest point of each
_TICK = """
const value = plot.tags[0] ? 10 ** tick : tick, size = Math.abs(value)
const rounded = Number(value.toPrecision(plot.tags[0] ? (Math.abs(ticks[1] - ticks[0]) < 0.1 ? 3 : 2) : 5))
return size > 0 && (size < 0.01 || size >= 1e5) ? rounded.toExponential() : String(rounded)
"""


def canvas(title: str, **options: Any) -> Any:
    plot: Any = figure(title=title, min_border=4, **options)
    plot.toolbar.update(logo=None, autohide=True, active_scroll=None)  # the wheel scrolls the page
    plot.title.text_font_style = "normal"
    return plot


class Notice:
    """Says what an empty figure is waiting for."""

    def __init__(self, plot: Any) -> None:
        self._ground = BoxAnnotation(fill_color=MUTED, fill_alpha=0.08, line_alpha=0, level="underlay")
        centre: dict[str, Any] = {
            "anchor": "center",
            "x": models.Node(target="frame", symbol="center"),
            "y": models.Node(target="frame", symbol="center"),
        }
        self._label = Label(text_align="center", text_color=MUTED, text_font_size="12px", **centre)
        plot.center.extend([self._ground, self._label])
        self._words: str | None = None
        self.shown: list[Any] = [self._ground]  # while there are words
        self.hidden: list[Any] = []

    def say(self, words: str) -> None:
        if words != self._words:
            self._label.text = self._words = words
            for part in self.shown + self.hidden:
                part.visible = bool(words) == (part in self.shown)


def hold_ranges(plot: Any, notice: Notice) -> None:
    """Give an empty plot no axes, and an unseen point, without which Bokeh warns."""
    notice.hidden += [*plot.axis, *plot.grid]
    plot.x_range.only_visible = plot.y_range.only_visible = True
    notice.shown.append(plot.scatter([0], [0], alpha=0))


class Tile:
    """An image with a colour bar, and its values on hover. Tiles that are given the same ranges zoom together."""

    def __init__(self, ranges: tuple[models.Range1d, models.Range1d] | None = None) -> None:
        self.ranges = ranges or (models.Range1d(), models.Range1d(start=1, end=0))
        self.plot = canvas(
            " ",
            frame_width=FRAME,
            frame_height=FRAME,
            x_range=self.ranges[0],
            y_range=self.ranges[1],
            x_axis_type=None,
            y_axis_type=None,
            tools=[zoom := models.BoxZoomTool(match_aspect=True), "pan", "wheel_zoom", "reset"],
            active_drag=zoom,
        )
        self.plot.min_border_right = 84  # room for any colour bar, so that a new range moves nothing
        self.source = models.ColumnDataSource({"image": [], "dw": [], "dh": []})
        self._colour = models.ColumnDataSource({"image": [], "dw": [], "dh": []})
        self.mapper = models.LinearColorMapper(palette=Greys256, low=0, high=1, nan_color="#00000000")
        place = {"image": "image", "x": -0.5, "y": -0.5, "dw": "dw", "dh": "dh"}
        plain = self.plot.image(source=self.source, color_mapper=self.mapper, **place)
        self.plot.image_rgba(source=self._colour, **place)
        tips = "@image{%.4g} at row $y{0}, column $x{0}"
        self.plot.add_tools(
            models.HoverTool(renderers=[plain], tooltips=tips, formatters={"@image": "printf"}, visible=False)
        )
        ticks: dict[str, Any] = {
            "ticker": models.BasicTicker(desired_num_ticks=4),
            "formatter": models.PrintfTickFormatter(format="%.3g"),
        }
        self._bar = ColorBar(color_mapper=self.mapper, width=8, padding=4, label_standoff=3, **ticks)
        self.plot.add_layout(self._bar, "right")
        self._notice = Notice(self.plot)
        self._shown: tuple[Any, ...] = (None, None)
        self._palette: Sequence[str] = Greys256

    def frame(self, shape: tuple[int, ...]) -> None:
        """Stretch an image over the whole view."""
        self._span(self.ranges[0], -0.5, shape[1] - 0.5)
        self._span(self.ranges[1], shape[0] - 0.5, -0.5)

    def frame_square(self, shape: tuple[int, ...]) -> None:
        """Fit the view to an image with square pixels."""
        half = max(shape[:2]) / 2
        row, column = ((side - 1) / 2 for side in shape[:2])
        self._span(self.ranges[0], column - half, column + half)
        self._span(self.ranges[1], row + half, row - half)

    def show(
        self, title: str, image: np.ndarray | str, window: tuple[float, float] = (0, 1), palette: Any = Greys256
    ) -> None:
        """`image` may be the words to show in its place."""
        self.plot.title.text = title
        words, image = (image, _NOTHING) if isinstance(image, str) else ("", image)
        self._notice.say(words)
        if image is self._shown[0] and window == self._shown[1]:
            return
        self._bar.visible = image is not _NOTHING
        if palette is not self._palette:
            self.mapper.palette = self._palette = palette
        self.mapper.update(low=window[0], high=window[1])
        if image is not self._shown[0]:
            self.source.data = _image_data(grey(image), np.float32)
        if image.ndim == 3 or self._colour.data["dw"]:
            self._colour.data = _image_data(_rgba(image, *window) if image.ndim == 3 else _NOTHING, np.uint32)
        self._shown = (image, window)

    @staticmethod
    def _span(axis: models.Range1d, start: float, end: float) -> None:
        if (axis.reset_start, axis.reset_end) != (start, end):  # the same size keeps its zoom
            axis.update(
                start=start, end=end, reset_start=start, reset_end=end, bounds=(min(start, end), max(start, end))
            )


_NOTHING = np.empty((0, 0))


def grid(plots: Sequence[Any]) -> layouts.GridBox:
    """Four to a row."""
    return layouts.GridBox(
        children=[(plot, n // 4, n % 4) for n, plot in enumerate(plots)],
        cols="1fr",  # type: ignore[arg-type]
        sizing_mode="stretch_width",
    )


def mosaic(images: Sequence[np.ndarray]) -> np.ndarray:
    """Images of one shape in a square, with clear lines between them."""
    across = math.ceil(math.sqrt(len(images)))
    height, width = (side + 1 for side in images[0].shape[:2])
    shape = (math.ceil(len(images) / across) * height, across * width, *images[0].shape[2:])
    sheet = np.full(shape, np.nan, np.float32)
    for n, image in enumerate(images):
        top, left = n // across * height, n % across * width
        sheet[top : top + height - 1, left : left + width - 1] = image
    return sheet[:-1, :-1]


class Scale:
    """A colour bar's range. It moves seldom, and in round steps."""

    top = 1.0

    def fit(self, image: np.ndarray | None) -> tuple[float, float]:
        if image is not None and not 0.45 * self.top <= (high := _high_value(image)) <= 1.1 * self.top:
            decade = 10 ** math.floor(math.log10(high))
            self.top = math.ceil(high / decade) * decade
        return (0, self.top)


def grey(image: np.ndarray) -> np.ndarray:
    return image.mean(-1) if image.ndim == 3 else image


def _high_value(image: np.ndarray) -> float:
    """Nearly the largest, so that a few pixels do not darken the rest."""
    values = image[::2, ::2].ravel()
    rank = int(0.995 * (len(values) - 1))
    value = float(np.partition(values, rank)[rank])
    return max(value, 1e-12) if math.isfinite(value) else 1.0


def _image_data(image: np.ndarray, dtype: type) -> dict[str, list[Any]]:
    if not image.size:
        return {"image": [], "dw": [], "dh": []}
    return {"image": [np.ascontiguousarray(image, dtype)], "dw": [image.shape[1]], "dh": [image.shape[0]]}


def _rgba(image: np.ndarray, low: float, high: float) -> np.ndarray:
    shades = np.full((*image.shape[:2], 4), 255, np.uint8)
    shades[..., :3] = (255 * (np.nan_to_num(image) - low) / (high - low)).clip(0, 255)
    shades[np.isnan(image[..., 0]), 3] = 0
    return shades.view(np.uint32)[..., 0]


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
        self.plot = canvas(
            title,
            x_axis_label=x_label,
            height=height,
            sizing_mode="stretch_width",
            tools="box_zoom,pan,wheel_zoom,reset,save",
            active_drag="box_zoom",
            tags=[False],
        )
        self.plot.min_border_left = 52
        self.plot.xaxis.axis_label_standoff = 0
        self.plot.x_range.range_padding = 0.02
        self.plot.yaxis.formatter = models.CustomJSTickFormatter(args={"plot": self.plot}, code=_TICK)
        self.plot.js_on_change("tags", models.CustomJS(code="cb_obj.reset.emit()"))  # a zoom is in the old units
        self.earlier, self.live = (models.ColumnDataSource(_line_data([], False)) for _ in range(2))
        style = {"line_color": "colour", "line_alpha": "alpha", "line_dash": "dash", "line_width": 1.6}
        lines = [self.plot.multi_line("x", "y", source=source, **style) for source in (self.earlier, self.live)]
        self.plot.add_tools(models.HoverTool(renderers=lines, tooltips="@label", line_policy="interp", visible=False))
        if legend:
            item = LegendItem(label={"field": "label"}, renderers=lines[1:])
            compact: dict[str, Any] = {
                "items": [item],
                "padding": 0,
                "margin": 1,
                "spacing": 4,
                "label_standoff": 3,
                "glyph_width": 12,
                "glyph_height": 10,
                "label_height": 10,
                "label_text_font_size": "11px",
            }
            self.plot.add_layout(Legend(orientation="horizontal", location="left", **compact), "above")
        self._shade = BoxAnnotation(left=0, right=0, fill_color=MUTED, fill_alpha=0.13, line_alpha=0)
        self.plot.add_layout(self._shade)
        self._notice = Notice(self.plot)
        hold_ranges(self.plot, self._notice)

    def axes(self, x_label: str, *, log: bool) -> None:
        """Bokeh cannot swap a live plot's scale, so a log axis is a linear one of exponents."""
        self.plot.tags = [log, x_label]
        self.plot.xaxis.axis_label = x_label

    def show(self, lines: Sequence[Line], waiting: str = "", shade: float = 0) -> None:
        self._notice.say("" if lines or self.earlier.data["label"] else waiting)
        self._shade.update(right=shade, visible=bool(lines and shade))
        if lines or self.live.data["label"]:
            self.live.data = _line_data(lines, self.plot.tags[0])

    def show_earlier(self, lines: Sequence[Line]) -> None:
        if lines or self.earlier.data["label"]:
            self.earlier.data = _line_data(lines, self.plot.tags[0])


def _line_data(lines: Sequence[Line], log: bool) -> dict[str, list[Any]]:
    points = [thinned(line.x, line.y) for line in lines]
    data = {name: [getattr(line, name) for line in lines] for name in ("label", "colour", "alpha", "dash")}
    return data | {"x": [x.astype(np.float32) for x, _ in points], "y": [_plotted(y, log) for _, y in points]}


def _plotted(y: np.ndarray, log: bool) -> np.ndarray:
    with np.errstate(all="ignore"):
        values = (np.log10(y) if log else y).astype(np.float32)
    return np.where(np.isfinite(values), values, np.nan)


def thinned(x: np.ndarray, y: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """A few hundred points of a line that keep its ends and its spikes."""
    if len(y) <= 2 * BUCKETS:
        return x, y
    width = math.ceil(len(y) / BUCKETS)
    buckets = y[: len(y) // width * width].reshape(-1, width)
    starts = np.arange(len(buckets)) * width
    kept = np.unique(np.concatenate([[0, len(y) - 1], starts + buckets.argmin(1), starts + buckets.argmax(1)]))
    return x[kept], y[kept]


def smoothed(y: np.ndarray) -> np.ndarray:
    """A trailing mean over a fiftieth of the line, and over less near its start, where it moves fastest."""
    ends = np.arange(1, len(y) + 1)
    widths = np.clip(ends // 4, 1, max(len(y) // 50, 5))
    sums = np.concatenate([[0], np.cumsum(y, dtype=np.float64)])
    return (sums[ends] - sums[ends - widths]) / widths
