"""The sweep browser: launch or open a sweep, watch it fill, and see it as tables, curves and images."""

import glob
import io
import os
import time
from contextlib import suppress
from pathlib import Path
from typing import Any

import panel as pn
from panel import ui
from panel.io.callbacks import PeriodicCallback
from panel.viewable import Viewable, Viewer

from langevin_lab.errors import InputError
from langevin_lab.io.files import PathLike
from langevin_lab.settings import Settings
from langevin_lab.sweep.folder import INDEX, PULSE_SECONDS, to_csv
from langevin_lab.sweep.results import SweepResults, load_sweep
from langevin_lab.ui import text
from langevin_lab.ui.address import Address
from langevin_lab.ui.sweeps import tables
from langevin_lab.ui.sweeps.controls import LAYOUT, ViewControls
from langevin_lab.ui.sweeps.detail import Detail
from langevin_lab.ui.sweeps.editor import Editor
from langevin_lab.ui.sweeps.launching import LAUNCHER, Launcher
from langevin_lab.ui.sweeps.plots import Plots
from langevin_lab.ui.sweeps.view import Point

PERIOD = 500  # milliseconds between looks at the folder
EMPTY = "No sweep is open. Press Launch to run the one on the left, or start this app in a folder that holds sweeps."


def find_sweeps(root: Path) -> dict[str, Path]:
    """The sweeps up to two folders below `root`, newest first. A visitor can open these and nothing else."""
    found = {}
    for depth in range(3):
        for index in glob.glob(os.path.join(*"*" * depth, INDEX), root_dir=root):
            with suppress(OSError):
                found[(root / index).parent] = (root / index).stat().st_mtime
    return {_name(folder, root): folder for folder in sorted(found, key=found.__getitem__, reverse=True)}


def _name(folder: Path, root: Path) -> str:
    name = f"{root.name}/" if folder == root else folder.relative_to(root).as_posix()
    return name.encode(errors="replace").decode()


class SweepBrowser(Viewer):
    """The whole app, on the sweeps in and below `folder`. Those that it launches go into `folder/sweeps`."""

    title = "Sweep browser"
    sidebar: Viewable
    main: Viewable

    def __init__(self, folder: PathLike = ".", launcher: Launcher = LAUNCHER) -> None:
        super().__init__()
        self._root, self._launcher = Path(folder).resolve(), launcher
        self._address = Address(("sweep", "score", "x", "lines", "cell", "measurement", *Settings.names()))
        self._query, self._sweeps = self._address.read(), find_sweeps(self._root)
        self.results: SweepResults | None = None
        self.controls: ViewControls | None = None
        self.plots: Plots | None = None
        self.points: list[Point] = []
        self._seen: Any = None  # the state of the index when it was last read
        self._complaint = self._refusal = ""
        self._build()
        self.refresh()
        self._timer = PeriodicCallback(callback=self.refresh, period=PERIOD, log=False, background=True)
        pn.state.onload(self._timer.start)

    def __panel__(self) -> ui.Row:
        return ui.Row(ui.Column(self.sidebar, width=280), self.main, sizing_mode="stretch_width")

    @property
    def folder(self) -> Path | None:
        return self._sweeps.get(self.choice.value)

    def launch(self) -> None:
        try:
            out = self._launcher.start(self.editor.text, self._root)
        except InputError as error:
            self._refusal = f"Not launched: {error}"
        else:
            name, self._refusal = _name(out, self._root), ""
            self._sweeps = {name: out} | find_sweeps(self._root)
            self.choice.param.update(options=list(self._sweeps), value=name, visible=True)
        self.refresh()

    def refresh(self) -> None:
        """Bring the page up to date. It does almost nothing when nothing has changed."""
        with pn.io.hold():
            if (stamp := self._stamp()) != self._seen:
                self._seen = stamp
                self._load()
            self._draw_status()

    def pick(self, column: int, line: int) -> None:
        """Show the cells behind a point."""
        behind = (point.cells for point in self.points if (point.column, point.line) == (column, line))
        self._offer(next(behind, []))

    def _build(self) -> None:
        asked = self._query.get("sweep")
        if asked is not None and asked not in self._sweeps:
            self._refusal, self._query = "The sweep in the address is not on this server.", {}
        names = list(self._sweeps)
        first = asked if asked in self._sweeps else next(iter(names), None)
        self.choice = ui.Select(label="Sweep", options=names, value=first, visible=bool(names), **LAYOUT)
        self.choice.param.watch(self._switched, "value")
        self.editor = Editor(self.launch, folded=bool(names))
        self._controls = ui.Column(sizing_mode="stretch_width")
        self.sidebar = ui.Column(self.choice, self._controls, self.editor.layout, sizing_mode="stretch_width")

        self.status, self.alerts, self.detail = text.Text(height=44), text.Text(), Detail(self._write_address)
        self.stop = ui.Button(label="Stop", variant="outlined", margin=(5, 4), on_click=lambda _: self._launcher.stop())
        self.download = ui.FileDownload(
            label="Download table", filename="summary.csv", callback=self._summary, variant="outlined", margin=(5, 10)
        )
        self._plots = ui.Row(sizing_mode="stretch_width")
        top = ui.Row(self.status, self.stop, self.download, sizing_mode="stretch_width")
        self.tabs = self._tabs()
        self.tabs.param.watch(lambda _: self._draw_table(), "active")
        self._body = ui.Column(self.tabs, self.detail.layout, sizing_mode="stretch_width")
        self.main = ui.Column(top, self.alerts, self._body, self._address, sizing_mode="stretch_width")

    def _tabs(self) -> ui.Tabs:
        style: dict[str, Any] = {
            "clickable": True,
            "page_size": 8,
            "density": "compact",
            "empty": "Loading",
            "margin": (6, 10),
        }
        self.means = ui.Table([], sizing_mode="stretch_width", **style)
        self.cells = ui.Table([], sizing_mode="stretch_width", searchable=True, **style)
        self.means.on_click(lambda number: self._offer(self.points[int(number)].cells))
        self.cells.on_click(lambda number: self._offer([int(number)]))
        return ui.Tabs(
            ("Plots", self._plots), ("Means", self.means), ("Cells", self.cells), sizing_mode="stretch_width"
        )

    def _stamp(self) -> Any:
        """It changes with the index, and now and then while a sweep runs, since that may have been killed."""
        if self.folder is None or not os.path.exists(index := self.folder / INDEX):
            return self.folder, None
        status, running = index.stat(), self.results is not None and self.results.running
        return self.folder, status.st_mtime_ns, status.st_ino, running and time.time() // PULSE_SECONDS

    def _switched(self, _: Any) -> None:
        self._query, self._refusal = {}, ""
        self.refresh()

    def _load(self) -> None:
        before, self.results, self._complaint = self.results, None, ""
        if self.folder is not None and self._seen[1] is not None:
            try:
                self.results = load_sweep(self.folder)
            except InputError as error:
                self._complaint = str(error)
        self._body.visible = self.download.visible = self._controls.visible = self.results is not None
        if self.results is None:
            return
        if before is None or _identity(before) != _identity(self.results):
            self._open(self.results)
        elif before.rows != self.results.rows:
            self._draw(self.results)

    def _open(self, results: SweepResults) -> None:
        """The first choices come from the address, which holds the last ones if the same sweep has grown."""
        cell = self._query.get("cell", "") if self.controls is None else ""
        self.controls, self.plots = ViewControls(results, self._query, self._view_changed), None
        self._controls[:] = [self.controls.layout]
        self._offer([int(cell)] if cell.isdecimal() and len(cell) < 9 and int(cell) < len(results) else [])
        self._draw(results)

    def _view_changed(self) -> None:
        if self.results is not None:
            with pn.io.hold():
                self._draw(self.results)

    def _draw(self, results: SweepResults) -> None:
        assert self.controls is not None
        self.points = (view := self.controls.view).points(results)
        if self.plots is not None and self.plots.view == view:
            self.plots.show(self.points)
        else:
            self.plots = Plots(view, self.points, self.pick)
            plots = (self.plots.curves, self.plots.heat_map) if self.points else ()
            panes: list[Any] = [ui.HoloViews(plot, sizing_mode="stretch_width", linked_axes=False) for plot in plots]
            self._plots[:] = panes or [text.Text(text.note("No cell has all the values that are chosen on the left."))]
        self._draw_table()
        self.detail.follow(results)
        self._write_address()

    def _draw_table(self) -> None:
        """Only the one in sight, since sending thousands of rows takes longer than the plots do."""
        if self.results is not None and self.plots is not None:
            if (shown := self.tabs[self.tabs.active]) is self.means:
                self.means.param.update(tables.means(self.plots.view, self.points))
            elif shown is self.cells:
                self.cells.param.update(tables.cells(self.results, self.plots.view.score))

    def _offer(self, cells: list[int]) -> None:
        if self.results is not None:
            self.detail.offer(self.results, cells)

    def _write_address(self) -> None:
        chosen = {"sweep": self.choice.value, "cell": "" if self.detail.cell is None else str(self.detail.cell)}
        self._query = chosen | (self.controls.query() if self.controls else {})
        self._address.write(self._query)

    def _draw_status(self) -> None:
        launcher, results = self._launcher, self.results
        ours = self.folder is not None and launcher.out == self.folder
        self.stop.param.update(visible=launcher.busy, disabled=launcher.stopping)
        self.editor.launch.disabled = launcher.busy
        self.alerts.html = text.alerts(filter(None, (self._refusal, self._complaint, (ours and launcher.error) or "")))
        if results is None:
            self.status.html = text.progress("Starting" if ours and launcher.busy else EMPTY, 0, "")
        else:
            share = 1 - results.counts["waiting"] / len(results)
            details = "Stopping" if ours and launcher.stopping else _outlook(results)
            self.status.html = text.progress(results.summary(), share, details)

    def _summary(self) -> io.BytesIO:
        assert self.results is not None
        return io.BytesIO(to_csv(self.results.rows, list(self.results.axes)))


def _identity(results: SweepResults) -> tuple[Path, list[str]]:
    return results.folder, [row["file"] for row in results.rows]


def _outlook(results: SweepResults) -> str:
    if results.running:
        return f"Running, with {results.time_left}" if results.time_left else "Running its first cells"
    if results.counts["waiting"]:
        return "Stopped. Launching or running it again does only what is left."
    return "Done. Failed and diverged cells are left out of the means." if len(results.counts) > 1 else "Done"
