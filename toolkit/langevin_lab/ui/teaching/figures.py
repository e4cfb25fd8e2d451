"""Still figures. They are PNG images, so a saved notebook shows them with no kernel and no script."""

import io
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import matplotlib.figure
import numpy as np
import PIL.Image
from matplotlib.axes import Axes
from matplotlib.backends.backend_agg import FigureCanvasAgg
from numpy.typing import ArrayLike

from langevin_lab.diagnostics import psnr
from langevin_lab.operators.base import as_tensor
from langevin_lab.ui.charts import COLOURS

WIDTH = 9.6  # inches, which fills a notebook's column
DPI = 96
FONT = 9  # points
SQUARE = (0.04, 0.04, 0.04, 0.3)  # margins round an image, in inches: left, right, bottom, top
GRAPH = (0.62, 0.12, 0.48, 0.3)


@dataclass(frozen=True)
class Part:
    """One set of axes. `aspect` is its height over its width, margins apart."""

    draw: Callable[[Axes], None]
    width: float  # inches, where the row has room
    margins: tuple[float, float, float, float] = SQUARE
    aspect: float = 1.0


@dataclass(frozen=True)
class Figure:
    """It shows itself in a notebook. `a + b` sets two side by side, and `a / b` one above the other."""

    rows: tuple[tuple[Part, ...], ...]

    def __add__(self, other: "Figure") -> "Figure":
        return Figure((*self.rows[:-1], self.rows[-1] + other.rows[0], *other.rows[1:]))

    def __truediv__(self, other: "Figure") -> "Figure":
        return Figure(self.rows + other.rows)

    def __repr__(self) -> str:
        return "<Figure>"

    def draw(self) -> matplotlib.figure.Figure:
        """As a Matplotlib figure, to restyle or to save."""
        boxes, width, height = _arrange(self.rows)
        sheet = matplotlib.figure.Figure((width, height), dpi=DPI)
        for part, (left, top, across, down) in boxes:
            axes = sheet.add_axes((left / width, 1 - (top + down) / height, across / width, down / height))
            axes.tick_params(which="both", labelsize=FONT - 1)
            part.draw(axes)
        return sheet

    def _repr_png_(self) -> bytes:
        (canvas := FigureCanvasAgg(self.draw())).draw()
        _with_palette(np.asarray(canvas.buffer_rgba())[..., :3]).save(file := io.BytesIO(), "PNG")
        return file.getvalue()


def images(
    pictures: Mapping[str, ArrayLike], truth: ArrayLike | None = None, window: tuple[float, float] | None = (0, 1)
) -> Figure:
    """Images in a row, by their titles. With a `truth`, it comes first and the others show their PSNR.

    `window` is the values of black and white. `None` gives each image its own.
    """
    if truth is not None:
        known = as_tensor(truth)
        scored = {f"{name}, {psnr(as_tensor(image), known):.1f} dB": image for name, image in pictures.items()}
        pictures = {"Truth": truth} | scored
    return row([Part(partial(_image, title, image, window, "gray"), 2.4) for title, image in pictures.items()])


def maps(pictures: Mapping[str, ArrayLike]) -> Figure:
    """Errors or widths in a row, on one colour scale from zero."""
    top = max(float(np.quantile(np.asarray(image), 0.995)) for image in pictures.values()) or 1.0
    parts = [Part(partial(_image, title, image, (0, top), "inferno"), 2.4) for title, image in pictures.items()]
    last = parts.pop()

    def with_bar(axes: Axes) -> None:
        last.draw(axes)
        bar = axes.figure.colorbar(axes.images[0], cax=axes.inset_axes((1.03, 0, 0.05, 1)), format="%.2g")
        bar.ax.tick_params(labelsize=FONT - 1)

    return row([*parts, Part(with_bar, 2.4, (0.04, 0.66, 0.1, 0.3))])


def plot(
    title: str,
    lines: Mapping[str, Any] | Iterable[Any],
    x: str = "iteration",
    *,
    log: str = "",
    marks: Mapping[str, float] | None = None,
    limits: tuple[float | None, float | None] = (None, None),
    shade: float = 0,
) -> Figure:
    """Curves by their labels, or in a list with none. Each is a sequence, a pair (xs, ys) or a dictionary {x: y}.

    `log` names the logarithmic axes, as "x", "y" or "xy". `marks` are labelled levels, `limits` bound the y axis,
    and `shade` greys the plot up to that x.
    """
    labelled = list(lines.items()) if isinstance(lines, Mapping) else [("", line) for line in lines]

    def draw(axes: Axes) -> None:
        for n, (label, line) in enumerate(labelled):
            xs, ys = _points(line)
            marker = "o" if len(ys) < 16 else ""
            axes.plot(xs, ys, label=label, color=COLOURS[n % len(COLOURS)], lw=1.2, marker=marker, markersize=4)
        for n, (label, level) in enumerate((marks or {}).items()):
            axes.axhline(level, label=label, color="#555", lw=1, ls=("--", ":", "-.")[n % 3])
        if shade:
            axes.axvspan(0, shade, color="#888", alpha=0.13, lw=0)
        axes.set(**{f"{axis}scale": "log" for axis in log}, ylim=limits)
        axes.set_title(title, fontsize=FONT + 1)
        axes.set_xlabel(x, fontsize=FONT)
        axes.spines[["top", "right"]].set_visible(False)
        if axes.get_legend_handles_labels()[0]:
            axes.legend(fontsize=FONT - 1, framealpha=0.8, edgecolor="none")

    return row([Part(draw, 4.8, GRAPH, 0.55)])


def row(parts: Sequence[Part]) -> Figure:
    return Figure((tuple(parts),))


def _with_palette(pixels: np.ndarray) -> PIL.Image.Image:
    """A palette takes a third of the bytes. Half of it is kept for greys, so that no curve can tint an image."""
    indices, palette = pixels[..., 0] // 2, np.linspace(0, 255, 128).round().astype(int).repeat(3).tolist()
    if (coloured := (pixels != pixels[..., :1]).any(-1)).any():
        colours = PIL.Image.fromarray(pixels[coloured][None]).quantize(128)
        indices[coloured], palette = 128 + np.asarray(colours)[0], palette + colours.getpalette()
    picture = PIL.Image.fromarray(indices)
    picture.putpalette(palette)
    return picture


def _points(line: Any) -> tuple[np.ndarray, np.ndarray]:
    if isinstance(line, Mapping):
        line = list(line), list(line.values())
    xs, ys = line if isinstance(line, tuple) else (range(1, len(line) + 1), line)
    return np.asarray(xs), np.asarray(ys, float)


def _image(title: str, image: ArrayLike, window: tuple[float, float] | None, palette: str, axes: Axes) -> None:
    values = as_tensor(image).detach().cpu().numpy()
    low, high = window or (np.nanmin(values), np.nanmax(values))
    if values.ndim == 3:
        values = ((values - low) / (high - low)).clip(0, 1)
    square = 0.5 < values.shape[0] / values.shape[1] < 2  # a thin sinogram is stretched
    axes.imshow(values, palette, vmin=low, vmax=high, interpolation="nearest", aspect="equal" if square else "auto")
    axes.set_title(title, fontsize=FONT + 1, y=1)
    axes.set_axis_off()


def _arrange(rows: Sequence[Sequence[Part]]) -> tuple[list[tuple[Part, tuple[float, ...]]], float, float]:
    """Each part's box, and the sheet's size, in inches. Matplotlib's own layout is too slow for a live figure."""
    boxes: list[tuple[Part, tuple[float, ...]]] = []
    width = y = 0.0
    for parts in rows:
        spare = WIDTH - sum(part.margins[0] + part.margins[1] for part in parts)
        shrink, x, height = min(1, spare / sum(part.width for part in parts)), 0.0, 0.0
        for part in parts:
            left, right, bottom, top = part.margins
            across = part.width * shrink
            down = across if part.aspect == 1 else max(across * part.aspect, 1.9)
            boxes.append((part, (x + left, y + top, across, down)))
            x, height = x + left + across + right, max(height, top + down + bottom)
        width, y = max(width, x), y + height
    return boxes, width, y
