"""What the live figures share: a bare canvas, and arrays made fit to draw.

Each plot adds much to a page's loading time, so a figure is a plain box until it first has data.
"""

import math
from collections.abc import Sequence
from html import escape
from typing import Any

import numpy as np
from bokeh import models
from bokeh.models.annotations.labels import Label
from bokeh.models.widgets.markups import Div

from langevin_lab.ui.address import served

MUTED = "#8a8a8a"  # legible on light and dark
BUCKETS = 300  # a long line is sent as the lowest and highest point of each
_BOX_STYLE = f"""
:host {{ font: inherit; }}
.bk-clearfix > div {{ position: absolute; inset: 0; display: flex; flex-direction: column; }}
b {{ font-weight: normal; line-height: 22px; white-space: nowrap; }}
p {{ flex: 1; margin: 0; display: grid; place-items: center; text-align: center; white-space: pre-line;
     font-size: .88em; color: {MUTED}; background: {MUTED}14; }}
"""


def frame() -> int:
    """An image's side, in screen pixels. A notebook's column is narrower than a page."""
    return 188 if served() else 126


def canvas(title: str, **options: Any) -> Any:
    plot: Any = models.Plot(title=title, min_border=4, background_fill_color=MUTED, **options)
    plot.toolbar.update(logo=None, autohide=True, active_scroll=None)  # the wheel scrolls the page
    plot.title.text_font_style = "normal"
    if not served():
        plot.title.text_font_size = "11px"
    return plot


def draw(plot: Any, glyph: Any, source: models.ColumnDataSource) -> Any:
    """Unlike `figure`'s methods, this makes no copies of the glyph for selecting and muting."""
    return plot.add_glyph(source, glyph, nonselection_glyph=None, selection_glyph=None, muted_glyph=None)


def add_axis(plot: Any, side: str, **options: Any) -> list[Any]:
    """An axis, and its grid."""
    axis = models.LinearAxis(**options)
    lines = models.Grid(dimension=int(side == "left"), axis=axis)  # type: ignore[arg-type]
    plot.add_layout(axis, side)
    plot.add_layout(lines)
    return [axis, lines]


class Slot:
    """A plot's place on the page. While the plot is empty, it says what that is waiting for.

    A plot must be whole before `fill`, since BokehJS loses parts that are added to one that it is drawing.
    """

    def __init__(self, plot: Any, inset: str) -> None:
        """`inset` is the CSS margin between the slot's edge and the plot's frame."""
        self._plot, self._style = plot, f"margin: {inset}; font-size: {13.6 if served() else 11}px"
        fixed = {"width": frame() + 88, "height": frame() + 30}
        size: dict[str, Any] = {"height": plot.height, "sizing_mode": plot.sizing_mode} if plot.sizing_mode else fixed
        self._box = Div(margin=0, stylesheets=[_BOX_STYLE], **size)
        self.view = models.Row(children=[self._box], sizing_mode=plot.sizing_mode)
        self._label: Label | None = None
        self._words: str | None = None
        self.shown: list[Any] = []  # while there are words
        self.hidden: list[Any] = []

    @property
    def filled(self) -> bool:
        return self._label is not None

    def fill(self) -> None:
        middle: dict[str, Any] = {axis: models.Node(target="frame", symbol="center") for axis in "xy"}
        middle["anchor"] = "center"
        self._label = Label(text_align="center", text_color=MUTED, text_font_size="12px", **middle)
        self._plot.add_layout(self._label)
        self.shown.append(self._label)
        self._words = None
        self.say("")
        self.view.children = [self._plot]

    def say(self, words: str) -> None:
        if self._label is None:
            title = escape(self._plot.title.text)
            self._box.text = f'<div style="{self._style}"><b>{title}</b><p>{escape(words)}</p></div>'
        elif words != self._words:
            self._label.text = self._words = words
            self._plot.background_fill_alpha = 0.08 if words else 0
            for part in self.shown + self.hidden:
                part.visible = bool(words) == (part in self.shown)


def hold_ranges(plot: Any, slot: Slot) -> None:
    """Give an empty plot an unseen point, without which Bokeh warns."""
    plot.x_range.only_visible = plot.y_range.only_visible = True
    point = models.Scatter(x="at", y="at", fill_alpha=0, line_alpha=0)
    slot.shown.append(draw(plot, point, models.ColumnDataSource({"at": [0]})))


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


def grey(image: np.ndarray) -> np.ndarray:
    return image.mean(-1) if image.ndim == 3 else image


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
