"""A live image. It sends only what has changed."""

import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from bokeh import layouts, models
from bokeh.models.annotations.legends import ColorBar
from bokeh.palettes import Greys256

from langevin_lab.ui.figures import Slot, canvas, draw, frame, grey

_PLACE: dict[str, Any] = {"image": "image", "x": -0.5, "y": -0.5, "dw": "dw", "dh": "dh"}
_NOTHING = np.empty((0, 0))


class Tile:
    """An image with a colour bar, and its values on hover. Tiles that are given the same ranges zoom together."""

    def __init__(self, ranges: tuple[models.Range1d, models.Range1d] | None = None) -> None:
        self.ranges = ranges or (models.Range1d(), models.Range1d(start=1, end=0))
        side = frame()
        self.plot = canvas(" ", frame_width=side, frame_height=side, x_range=self.ranges[0], y_range=self.ranges[1])
        self.plot.min_border_right = 84  # room for any colour bar, so that a new range moves nothing
        self.source = models.ColumnDataSource(_image_data(_NOTHING, np.float32))
        self._slot = Slot(self.plot, "4px 84px 4px 4px")
        self.view = self._slot.view
        self.extras: list[Callable[[Any], None]] = []  # each adds to the plot, before that is first shown
        self._shown: tuple[Any, ...] = (_NOTHING, None)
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
        if image is not _NOTHING and not self._slot.filled:
            self._equip()
        self._slot.say(words)
        if image is self._shown[0] and (image is _NOTHING or window == self._shown[1]):
            return
        self._bar.visible = image is not _NOTHING
        if palette is not self._palette:
            self.mapper.palette = self._palette = palette
        self.mapper.update(low=window[0], high=window[1])
        if image is not self._shown[0]:
            self.source.data = _image_data(grey(image), np.float32)
        if 3 in (image.ndim, self._shown[0].ndim):
            self._colour.data = _image_data(_rgba(image, *window) if image.ndim == 3 else _NOTHING, np.uint32)
        self._shown = (image, window)

    def _equip(self) -> None:
        self.mapper = models.LinearColorMapper(palette=Greys256, low=0, high=1, nan_color="#00000000")
        image = draw(self.plot, models.Image(color_mapper=self.mapper, **_PLACE), self.source)
        self._colour = models.ColumnDataSource(_image_data(_NOTHING, np.uint32))
        draw(self.plot, models.ImageRGBA(**_PLACE), self._colour)
        tips = "@image{%.4g} at row $y{0}, column $x{0}"
        hover = models.HoverTool(renderers=[image], tooltips=tips, formatters={"@image": "printf"}, visible=False)
        zoom = models.BoxZoomTool(match_aspect=True)
        tools = [zoom, models.PanTool(), models.WheelZoomTool(), models.ResetTool(), hover]
        self.plot.toolbar.update(tools=tools, active_drag=zoom)
        ticks: dict[str, Any] = {
            "ticker": models.BasicTicker(desired_num_ticks=4),
            "formatter": models.PrintfTickFormatter(format="%.3g"),
        }
        self._bar = ColorBar(color_mapper=self.mapper, width=8, padding=4, label_standoff=3, **ticks)
        self.plot.add_layout(self._bar, "right")
        for add in self.extras:
            add(self.plot)
        self._slot.fill()

    @staticmethod
    def _span(axis: models.Range1d, start: float, end: float) -> None:
        if (axis.reset_start, axis.reset_end) != (start, end):  # the same size keeps its zoom
            axis.bounds = (min(start, end), max(start, end))  # first, or the browser would clip to the old ones
            axis.update(start=start, end=end, reset_start=start, reset_end=end)


def grid(plots: Sequence[Any]) -> layouts.GridBox:
    """Four to a row."""
    return layouts.GridBox(
        children=[(plot, n // 4, n % 4) for n, plot in enumerate(plots)],
        cols="1fr",  # type: ignore[arg-type]
        sizing_mode="stretch_width",
    )


class Scale:
    """A colour bar's range. It moves seldom, and in round steps."""

    top = 1.0

    def fit(self, image: np.ndarray | None) -> tuple[float, float]:
        if image is not None and not 0.45 * self.top <= (high := _high_value(image)) <= 1.1 * self.top:
            decade = 10 ** math.floor(math.log10(high))
            self.top = math.ceil(high / decade) * decade
        return (0, self.top)


def span(image: np.ndarray) -> tuple[float, float]:
    """A window for an image in unknown units. It starts at 0, unless much of the image is far below that."""
    low, high = -_high_value(-image), _high_value(image)
    return (low if -low > 0.5 * high else 0.0, high)


def _high_value(image: np.ndarray) -> float:
    """Nearly the largest, so that a few pixels do not darken the rest."""
    values = image[::2, ::2].ravel()
    rank = int(0.995 * (len(values) - 1))
    value = float(np.partition(values, rank)[rank])
    return max(value, 1e-30) if math.isfinite(value) else 1.0


def _image_data(image: np.ndarray, dtype: type) -> dict[str, list[Any]]:
    if not image.size:
        return {"image": [], "dw": [], "dh": []}
    return {"image": [np.ascontiguousarray(image, dtype)], "dw": [image.shape[1]], "dh": [image.shape[0]]}


def _rgba(image: np.ndarray, low: float, high: float) -> np.ndarray:
    shades = np.full((*image.shape[:2], 4), 255, np.uint8)
    shades[..., :3] = (255 * (np.nan_to_num(image) - low) / (high - low)).clip(0, 255)
    shades[np.isnan(image[..., 0]), 3] = 0
    return shades.view(np.uint32)[..., 0]
