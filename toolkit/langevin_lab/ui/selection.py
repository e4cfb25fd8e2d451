"""The pixel or the region that the user has clicked, drawn or typed."""

import re
from collections.abc import Sequence
from typing import Any

import numpy as np
from bokeh import events, models
from panel import ui
from skimage.measure import points_in_poly

from langevin_lab.ui.figures import draw
from langevin_lab.ui.tile import Tile

COLOUR = "#19c3d6"
MAX_CORNERS = 1000  # of a lasso
_PIXEL = re.compile(r"\D*(\d{1,4})[^\d:]+(\d{1,4})\D*")
_BOX = re.compile(r"\D*(\d{1,4}) *: *(\d{1,4})\D+(\d{1,4}) *: *(\d{1,4})\D*")


class Selection:
    """`field` holds `row, column`, or NumPy's `top:bottom, left:right`, or the number of the latest lasso."""

    def __init__(self, tiles: Sequence[Tile]) -> None:
        hint = "row, column or 8:24, 8:24"
        self.field = ui.TextInput(
            label="Pixel or region", placeholder=hint, always_notched=True, size="small", width=180, max_length=40
        )
        self.drag = ui.RadioButtonGroup(options=["Zoom", "Box", "Lasso"], size="small", align="center")
        self.drag.param.watch(self._switch_tools, "value")
        self.pixel: tuple[int, int] | None = None
        self.mask: np.ndarray | None = None
        self._marker, self._outline = (models.ColumnDataSource({"x": [], "y": []}) for _ in range(2))
        self._tools: list[tuple[Any, dict[str, Any]]] = []  # of each plot's toolbar
        for tile in tiles:
            tile.extras.append(self._equip)
        self._lassos, self._lasso = 0, np.empty((0, 2))
        self._read: tuple[Any, ...] = ()

    def read(self, shape: tuple[int, ...]) -> None:
        """Set `pixel` and `mask` for an image of this shape, and mark them."""
        if (now := (self.field.value, shape[:2])) == self._read:
            return
        self._read, corners = now, self._corners()
        self.mask = _inside(corners, shape[:2])
        found = _PIXEL.fullmatch(self.field.value)
        row, column = map(int, found.groups()) if found else shape[:2]
        self.pixel = (row, column) if row < shape[0] and column < shape[1] else None
        self._marker.data = {"x": [column], "y": [row]} if self.pixel else {"x": [], "y": []}
        closed = np.concatenate([corners, corners[:1]])
        self._outline.data = {"x": closed[:, 1], "y": closed[:, 0]}

    def draw(self, geometry: Any) -> None:
        """Take one of Bokeh's selections, in the image's coordinates."""
        if geometry["type"] == "rect":
            spans = (sorted(max(int(np.ceil(geometry[axis + end])), 0) for end in "01") for axis in "yx")
            self.field.value = ", ".join(f"{start}:{stop}" for start, stop in spans)
        elif geometry["type"] == "poly":
            corners = np.column_stack([geometry["y"], geometry["x"]]).astype(float)
            self._lassos, self._lasso = self._lassos + 1, corners[:: len(corners) // MAX_CORNERS + 1]
            self.field.value = f"lasso {self._lassos}"

    def _corners(self) -> np.ndarray:
        """The region's outline, as (corner, row and column)."""
        if found := _BOX.fullmatch(self.field.value):
            top, bottom, left, right = (int(edge) - 0.5 for edge in found.groups())
            return np.array([(top, left), (top, right), (bottom, right), (bottom, left)])
        return self._lasso if self.field.value == f"lasso {self._lassos}" else np.empty((0, 2))

    def _equip(self, plot: Any) -> None:
        """Give a plot its marks, and a tool for each choice of `drag`."""
        marker = draw(plot, models.Scatter(size=9, fill_color=None, line_color=COLOUR), self._marker)
        draw(plot, models.Line(line_color=COLOUR, line_width=1.5), self._outline)
        # Bokeh reports a shape only if it has something to select from.
        tools = {
            "Box": models.BoxSelectTool(renderers=[marker]),
            "Lasso": models.LassoSelectTool(renderers=[marker], continuous=False),
        }
        plot.add_tools(*tools.values())
        plot.on_event(events.Tap, self._tapped)
        plot.on_event(events.SelectionGeometry, self._drawn)
        self._tools.append((plot.toolbar, tools | {"Zoom": plot.toolbar.active_drag}))
        self._switch_tools()

    def _switch_tools(self, _: object = None) -> None:
        for toolbar, tools in self._tools:
            toolbar.active_drag = tools[self.drag.value]

    def _drawn(self, event: Any) -> None:
        if event.final:
            self.draw(event.geometry)

    def _tapped(self, tap: Any) -> None:
        self.field.value = f"{max(round(tap.y), 0)}, {max(round(tap.x), 0)}"


def _inside(corners: np.ndarray, shape: tuple[int, ...]) -> np.ndarray | None:
    """The pixels whose centres an outline holds, if there are any."""
    if len(corners) < 3:
        return None
    mask = points_in_poly(np.indices(shape).reshape(2, -1).T, corners).reshape(shape)
    return mask if mask.any() else None
