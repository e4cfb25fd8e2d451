"""The images of a problem and of a run, with one zoom and one contrast."""

import itertools
import math
import re
from collections.abc import Sequence
from typing import Any

import numpy as np
from bokeh import events, layouts, models
from bokeh.palettes import Inferno256
from panel import ui

from langevin_lab.ui.figures import Tile
from langevin_lab.ui.pixel import PixelPlot
from langevin_lab.ui.scene import Scene
from langevin_lab.ui.snapshot import Snapshot
from langevin_lab.ui.wording import number

WAITING = "Waiting for a run"


class Pictures:
    def __init__(self) -> None:
        self.truth, self.measurement = Tile(), Tile()
        self.classical, *self.results = (Tile(self.truth.ranges) for _ in range(5))
        self.pixel = PixelPlot()
        self._marker = models.ColumnDataSource({"x": [], "y": []})
        for tile in (self.truth, self.classical, *self.results):
            tile.plot.scatter("x", "y", source=self._marker, size=9, fill_color=None, line_color="#19c3d6")
            tile.plot.on_event(events.Tap, self._tapped)
        top = [self.truth.plot, self.measurement.plot, self.classical.plot, self.pixel.plot]
        self.layout = layouts.GridBox(
            children=[(plot, n // 4, n % 4) for n, plot in enumerate(top + [tile.plot for tile in self.results])],
            cols="1fr",  # type: ignore[arg-type]
            sizing_mode="stretch_width",
        )
        self.contrast = ui.RangeSlider(
            label="Contrast", start=0, end=1, value=(0, 1), step=0.01, size="small", width=170
        )
        self.raw_std = ui.Switch(label="Raw std", size="small", visible=False, align="center")
        self.chosen = ui.TextInput(
            label="Pixel", placeholder="row, column", always_notched=True, size="small", width=120
        )
        self.options = [self.contrast, self.chosen, self.raw_std]
        self._turns = itertools.cycle((1, 2, 3))
        self._scales = (_Scale(), _Scale())

    def show(self, scene: Scene, snapshot: Snapshot | None, *, moving: bool) -> None:
        """While a run is `moving`, the slow images take turns, since the browser may share its cores with the run."""
        arrays = snapshot.arrays if snapshot else {}
        window = self._show_scene(scene, snapshot)
        absent = WAITING if snapshot is None else "Not kept for replay" if snapshot.facts.get("replay") else ""
        sampler = snapshot is None or snapshot.facts.get("estimator") == "mmse"
        absent = absent or ("Waiting for the end of burn-in" if sampler else "This method draws no samples")
        title, width = self._uncertainty(snapshot)
        miss = _grey(np.abs(arrays["estimate"] - scene.truth)) if snapshot and scene.truth is not None else None
        error_scale = self._scales[0].fit(miss)
        # An interval claims to be as wide as the error, so they share a scale. A raw std is often far smaller.
        shared = miss is not None and self.raw_std.visible and not self.raw_std.value
        spread_scale = error_scale if shared else self._scales[1].fit(width)
        unknown = "Needs a truth" if snapshot else WAITING
        views: list[tuple[Any, ...]] = [
            ("Sample", arrays.get("sample", absent), window),
            ("MMSE estimate" if sampler else "Estimate", arrays.get("estimate", absent), window),
            (title, absent if width is None else width, spread_scale, Inferno256),
            ("Absolute error", unknown if miss is None else miss, error_scale, Inferno256),
        ]
        due = (int(not sampler), next(self._turns)) if moving else range(len(views))
        for n in due:
            self.results[n].show(*views[n])

    def show_race(self, scene: Scene, racers: Sequence[tuple[str, Snapshot | None]], chosen: Snapshot | None) -> None:
        """Each sampler's own mean, side by side."""
        window = self._show_scene(scene, chosen)
        self.raw_std.visible = False
        for tile, (label, snapshot) in zip(self.results, racers, strict=True):
            tile.show(
                f"{label} mean", snapshot.arrays["estimate"] if snapshot else "Waiting for its first step", window
            )

    def _show_scene(self, scene: Scene, snapshot: Snapshot | None) -> tuple[float, float]:
        reference = scene.truth if scene.truth is not None or snapshot is None else snapshot.arrays["estimate"]
        assert reference is not None, "only a saved result can lack a truth"
        low, high = self.contrast.value
        peak = 1.0 if scene.truth is not None else float(np.nanmax(reference)) or 1.0
        window = (peak * low, peak * max(high, low + 0.01))
        self.truth.frame_square(reference.shape)
        self.truth.show("Truth", "This result has no truth" if scene.truth is None else scene.truth, window)
        title = " · ".join(filter(None, [scene.classical_name, number("{:.1f} dB", scene.classical_psnr)]))
        self.classical.show(title, "Not stored in the result" if scene.classical is None else scene.classical, window)
        self._show_measurement(scene, reference.shape)
        self._show_pixel(scene, snapshot, reference.shape)
        return window

    def _show_measurement(self, scene: Scene, shape: tuple[int, ...]) -> None:
        values = scene.measurement
        (self.measurement.frame_square if values.shape[:2] == shape[:2] else self.measurement.frame)(values.shape)
        low, high = (0.0, 1.0) if values.ndim == 3 else (float(values.min()), float(values.max()))
        self.measurement.show(scene.measurement_title, values, (low, high if high > low else low + 1))

    def _show_pixel(self, scene: Scene, snapshot: Snapshot | None, shape: tuple[int, ...]) -> None:
        found = re.fullmatch(r"\D*(\d{1,4})\D+(\d{1,4})\D*", self.chosen.value)
        row, column = map(int, found.groups()) if found else shape[:2]
        inside = row < shape[0] and column < shape[1]
        marker = {"x": [column], "y": [row]} if inside else {"x": [], "y": []}
        if marker != self._marker.data:
            self._marker.data = marker
        self.pixel.show((row, column) if inside else None, snapshot, scene.truth)

    def _uncertainty(self, snapshot: Snapshot | None) -> tuple[str, np.ndarray | None]:
        arrays, facts = (snapshot.arrays, snapshot.facts) if snapshot else ({}, {})
        self.raw_std.visible = "upper" in arrays
        if "upper" in arrays and not self.raw_std.value:
            level = number("{:g}% ", facts.get("level"))
            return f"Half-width of the {level}interval", _grey(arrays["upper"] - arrays["lower"]) / 2
        name = str(facts.get("spread") or "uncertainty")
        return name[0].upper() + name[1:], _grey(arrays["posterior_std"]) if "posterior_std" in arrays else None

    def _tapped(self, tap: Any) -> None:
        self.chosen.value = f"{max(round(tap.y), 0)}, {max(round(tap.x), 0)}"


class _Scale:
    """A colour bar's range. It moves seldom, and in round steps."""

    top = 1.0

    def fit(self, image: np.ndarray | None) -> tuple[float, float]:
        if image is not None and not 0.45 * self.top <= (high := _high_value(image)) <= 1.1 * self.top:
            decade = 10 ** math.floor(math.log10(high))
            self.top = math.ceil(high / decade) * decade
        return (0, self.top)


def _grey(image: np.ndarray) -> np.ndarray:
    return image.mean(-1) if image.ndim == 3 else image


def _high_value(image: np.ndarray) -> float:
    """Nearly the largest, so that a few pixels do not darken the rest."""
    values = image[::2, ::2].ravel()
    rank = int(0.995 * (len(values) - 1))
    value = float(np.partition(values, rank)[rank])
    return max(value, 1e-12) if math.isfinite(value) else 1.0
