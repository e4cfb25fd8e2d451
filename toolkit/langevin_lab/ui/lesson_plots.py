"""The trainer's pictures and curves."""

import numpy as np
from bokeh import layouts

from langevin_lab.ui.charts import COLOURS, marks
from langevin_lab.ui.course import Course
from langevin_lab.ui.curves import Chart, Line
from langevin_lab.ui.figures import smoothed
from langevin_lab.ui.lesson import RESPONSES
from langevin_lab.ui.pictures import show_measurement
from langevin_lab.ui.scene import Scene
from langevin_lab.ui.snapshot import Snapshot
from langevin_lab.ui.tile import Scale, Tile, grid
from langevin_lab.ui.wording import number

WAITING = "Waiting for training"


class Restoration:
    """An image that training never saw, restored with the learned prior and with TV."""

    def __init__(self) -> None:
        self.truth, self.measurement = Tile(), Tile()
        self.tv, self.restored = Tile(self.truth.ranges), Tile(self.truth.ranges)
        self.plots = [tile.view for tile in (self.truth, self.measurement, self.tv, self.restored)]

    def show(self, scene: Scene, snapshot: Snapshot | None, waiting: str) -> None:
        assert scene.truth is not None
        self.truth.frame_square(scene.truth.shape)
        self.truth.show("Held-out truth", scene.truth)
        show_measurement(self.measurement, scene, scene.truth.shape)
        for tile, name, seen in ((self.tv, "Total variation", scene.tv), (self.restored, "Learned prior", snapshot)):
            if seen and "estimate" in seen.arrays:
                tile.show(name + number(" · {:.2f} dB", seen.last("psnr")), seen.arrays["estimate"])
            else:
                tile.show(name, waiting)


class LessonPlots:
    def __init__(self) -> None:
        self.tiles, self.posterior, self.dream, self.filters = top = [Tile() for _ in range(4)]
        self.held_out = Restoration()
        self.profiles = Chart("Each filter's profile ψ", "filter response", 270)
        self.health = Chart("Progress, with no truth", "iteration", 270, legend=True)
        self.health.axes("iteration", log=True)
        self.psnr = Chart("Held-out PSNR in dB", "iteration", 270, legend=True)
        curves = layouts.row(self.profiles.view, self.health.view, self.psnr.view, sizing_mode="stretch_width")
        pictures = grid([*(tile.view for tile in top), *self.held_out.plots])
        self.layout = layouts.column(pictures, curves, sizing_mode="stretch_width")
        self._dream_scale = Scale()

    def show(self, course: Course, snapshot: Snapshot | None) -> None:
        arrays = snapshot.arrays if snapshot else {}
        show_measurement(self.tiles, course.tiles, course.tiles.measurement.shape[:1] * 2)
        self.held_out.show(course.held_out, snapshot, "Working…" if snapshot and "profiles" in arrays else WAITING)
        reach = self._dream_scale.fit(np.abs(arrays["dream"]) if "dream" in arrays else None)[1]
        _show(self.posterior, "Their posterior chains", arrays.get("posterior"), (0, 1))
        _show(self.dream, "The prior's own chain", arrays.get("dream"), (-reach, reach))
        _show(self.filters, "Filters", arrays.get("filters"), (-1, 1))
        profiles = enumerate(arrays.get("profiles", ()), 1)
        self.profiles.show([Line(f"filter {n}", RESPONSES, y, COLOURS[0], 0.55) for n, y in profiles], WAITING)
        self.health.show(_health(snapshot) if snapshot else [], WAITING)
        self.psnr.show(_scores(course.held_out, snapshot) if snapshot and "estimate" in arrays else [], WAITING)


def _show(tile: Tile, title: str, image: np.ndarray | None, window: tuple[float, float]) -> None:
    if image is not None:
        tile.frame_square(image.shape)
    tile.show(title, WAITING if image is None else image, window)


def _health(snapshot: Snapshot) -> list[Line]:
    arrays, names = snapshot.arrays, zip(("fit", "balance"), COLOURS[1:], strict=False)
    lines = [Line(name, arrays["iteration"], smoothed(arrays[name]), colour) for name, colour in names]
    return lines + marks(snapshot.facts["iterations"], ("ideal", 1, "dashed"))


def _scores(scene: Scene, snapshot: Snapshot) -> list[Line]:
    line = Line("learned prior", snapshot.arrays["restored_at"], snapshot.arrays["psnr"], COLOURS[0])
    return [line, *marks(snapshot.facts["iterations"], ("TV", scene.tv_psnr, "dashed"))]
