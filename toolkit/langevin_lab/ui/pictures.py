"""The images of a problem and of a run, with one zoom and one contrast."""

import itertools
from collections.abc import Sequence
from typing import Any

import numpy as np
from bokeh.palettes import Inferno256
from panel import ui

from langevin_lab.ui import text
from langevin_lab.ui.figures import grey
from langevin_lab.ui.pixel import PixelPlot
from langevin_lab.ui.scene import Scene
from langevin_lab.ui.selection import Selection
from langevin_lab.ui.snapshot import Snapshot
from langevin_lab.ui.tile import Scale, Tile, grid, span
from langevin_lab.ui.wording import number, region

WAITING = "Waiting for a run"
NO_TRUTH = "This measurement\nhas no truth"


class Pictures:
    def __init__(self) -> None:
        self.truth, self.measurement = Tile(), Tile()
        self.classical, *self.results = (Tile(self.truth.ranges) for _ in range(5))
        self.pixel = PixelPlot()
        self.selection = Selection([self.truth, self.classical, *self.results])
        self.words = text.Text()
        top = [self.truth.view, self.measurement.view, self.classical.view, self.pixel.view]
        self.layout = grid(top + [tile.view for tile in self.results])
        self.contrast = ui.RangeSlider(
            label="Contrast", start=0, end=1, value=(0, 1), step=0.01, size="small", width=170
        )
        self.raw_std = ui.Switch(label="Raw std", size="small", visible=False, align="center")
        self.options = [self.contrast, self.selection.drag, self.selection.field, self.raw_std]
        self._turns = itertools.cycle((1, 2, 3))
        self._scales = (Scale(), Scale())

    def show(self, scene: Scene, snapshot: Snapshot | None, *, moving: bool) -> None:
        """While a run is `moving`, the slow images take turns, since the browser may share its cores with the run."""
        arrays = snapshot.arrays if snapshot else {}
        window = self._show_scene(scene, snapshot)
        absent = WAITING if snapshot is None else "Not kept for replay" if snapshot.facts.get("replay") else ""
        sampler = snapshot is None or snapshot.draws_samples
        absent = absent or ("Waiting for the end of burn-in" if sampler else "This method draws no samples")
        title, width = self._uncertainty(snapshot)
        miss = grey(np.abs(arrays["estimate"] - scene.truth)) if snapshot and scene.truth is not None else None
        error_scale = self._scales[0].fit(miss)
        # An interval claims to be as wide as the error, so they share a scale. A raw std is often far smaller.
        shared = miss is not None and self.raw_std.visible and not self.raw_std.value
        spread_scale = error_scale if shared else self._scales[1].fit(width)
        unknown = "Needs a truth" if scene.truth is None else WAITING
        views: list[tuple[Any, ...]] = [
            ("Sample", arrays.get("sample", absent), window),
            ("MMSE estimate" if sampler else "Estimate", arrays.get("estimate", absent), window),
            (title, absent if width is None else width, spread_scale, Inferno256),
            ("Absolute error", unknown if miss is None else miss, error_scale, Inferno256),
        ]
        due = (int(not sampler), next(self._turns)) if moving else range(len(views))
        for n in due:
            self.results[n].show(*views[n])

    def clear(self) -> None:
        titles = ("Truth", "Measurement", "Classical", "Sample", "Estimate", "Uncertainty", "Absolute error")
        for tile, title in zip((self.truth, self.measurement, self.classical, *self.results), titles, strict=True):
            tile.show(title, "Waiting for a measurement")
        self.pixel.show(None, None, None)

    def show_race(self, scene: Scene, racers: Sequence[tuple[str, Snapshot | None]], chosen: Snapshot | None) -> None:
        """Each sampler's own mean, side by side."""
        window = self._show_scene(scene, chosen)
        self.raw_std.visible = False
        for tile, (label, snapshot) in zip(self.results, racers, strict=True):
            tile.show(
                f"{label} mean", snapshot.arrays["estimate"] if snapshot else "Waiting for its first step", window
            )

    def _show_scene(self, scene: Scene, snapshot: Snapshot | None) -> tuple[float, float]:
        estimate = snapshot.arrays["estimate"] if snapshot else None
        reference = next(image for image in (scene.truth, scene.classical, estimate) if image is not None)
        floor, peak = (0.0, 1.0) if scene.truth is not None else span(reference)
        low, high = self.contrast.value
        window = (floor + (peak - floor) * low, floor + (peak - floor) * max(high, low + 0.01))
        self.truth.frame_square(reference.shape)
        self.truth.show("Truth", NO_TRUTH if scene.truth is None else scene.truth, window)
        title = " · ".join(filter(None, [scene.classical_name, number("{:.1f} dB", scene.classical_psnr)]))
        self.classical.show(title, "Not stored in the result" if scene.classical is None else scene.classical, window)
        show_measurement(self.measurement, scene, reference.shape)
        self._show_selection(scene, snapshot, reference.shape)
        return window

    def _show_selection(self, scene: Scene, snapshot: Snapshot | None, shape: tuple[int, ...]) -> None:
        self.selection.read(shape)
        if (mask := self.selection.mask) is None:
            self.pixel.show(self.selection.pixel, snapshot, scene.truth)
            self.words.html = ""
            return
        found = snapshot.region(mask) if snapshot else None
        truth = None if scene.truth is None else float(scene.truth[mask].mean())
        level = snapshot.facts.get("level") if snapshot else None
        self.pixel.show_region(int(mask.sum()), found, truth, level)
        self.words.html = text.note(region(int(mask.sum()), found, truth, level))

    def _uncertainty(self, snapshot: Snapshot | None) -> tuple[str, np.ndarray | None]:
        arrays, facts = (snapshot.arrays, snapshot.facts) if snapshot else ({}, {})
        self.raw_std.visible = "upper" in arrays
        if "upper" in arrays and not self.raw_std.value:
            level = number("{:g}% ", facts.get("level"))
            return f"Half-width of the {level}interval", grey(arrays["upper"] - arrays["lower"]) / 2
        name = str(facts.get("spread") or "uncertainty")
        return name[0].upper() + name[1:], grey(arrays["posterior_std"]) if "posterior_std" in arrays else None


def show_measurement(tile: Tile, scene: Scene, shape: tuple[int, ...]) -> None:
    """`shape` is the image's. A measurement of another shape, such as a sinogram, is stretched over the tile."""
    values = scene.measurement
    (tile.frame_square if values.shape[:2] == shape[:2] else tile.frame)(values.shape)
    in_colour = values.ndim == 3 and np.nanmax(values) < 2
    low, high = (0.0, 1.0) if in_colour else (float(np.nanmin(values)), float(np.nanmax(values)))
    tile.show(scene.measurement_title, values, (low, high if high > low else low + 1))
