"""The part of the page that shows the cell that was clicked."""

import io
from collections.abc import Callable, Sequence

from panel import ui

from langevin_lab.errors import InputError
from langevin_lab.sweep.folder import Row
from langevin_lab.sweep.results import SweepResults, described
from langevin_lab.ui import text
from langevin_lab.ui.sweeps.cell import cell_plots
from langevin_lab.ui.sweeps.view import SCORE_LABELS, figure

INVITATION = "Click a point, a tile or a row of a table to see that cell's images and traces."
MAX_OFFERED = 200  # of the cells behind one point; the table has the rest


class Detail:
    def __init__(self, on_change: Callable[[], None]) -> None:
        self._on_change = on_change
        self._results: SweepResults | None = None
        self._drawn: Row | None = None
        self.choice = ui.Select(label="Cell", options={}, size="small", width=450, visible=False)
        self.download = ui.FileDownload(
            label="Download cell", callback=self._file, filename="cell.nc", variant="outlined", visible=False
        )
        self.words = text.Text(text.note(INVITATION), align="center")
        self.pictures = ui.Column(sizing_mode="stretch_width")
        top = ui.Row(self.choice, self.words, self.download, sizing_mode="stretch_width")
        self.layout = ui.Column(top, self.pictures, sizing_mode="stretch_width")
        self.choice.param.watch(lambda _: self._draw(), "value")

    @property
    def cell(self) -> int | None:
        return self.choice.value if self.choice.options else None

    def offer(self, results: SweepResults, cells: Sequence[int]) -> None:
        """Show the first of these cells that has finished, with the others a click away."""
        self._results, cells = results, cells[:MAX_OFFERED]
        first = min(cells, key=lambda cell: results.rows[cell]["status"] != "finished", default=None)
        options = {f"{cell}: {described(results.rows[cell], results.axes)}": cell for cell in cells}
        self.choice.param.update(options=options, value=first, visible=bool(cells))
        self._draw()

    def follow(self, results: SweepResults) -> None:
        """Take newer results of the same cells."""
        self._results = results
        self._draw()

    def _draw(self) -> None:
        results, cell = self._results, self.cell
        row = None if results is None or cell is None else results.rows[cell]
        if row == self._drawn:
            return
        self._drawn, self.download.visible = row, False
        self.words.html, pictures = text.note(_scores(row) if row else INVITATION), []
        if results is not None and row:
            try:
                images, traces = cell_plots(path := results.path(cell))
            except InputError as error:
                self.words.html = text.alerts([f"{str(error)[0].upper()}{str(error)[1:]}"])
            else:
                self.download.param.update(filename=path.name, visible=True)
                curves = (ui.HoloViews(trace, sizing_mode="stretch_width", linked_axes=False) for trace in traces)
                pictures = [ui.HoloViews(images, linked_axes=False), ui.Row(*curves, sizing_mode="stretch_width")]
        self.pictures[:] = pictures
        self._on_change()

    def _file(self) -> io.BytesIO:
        assert self._results is not None
        return io.BytesIO(self._results.path(self.cell).read_bytes())


def _scores(row: Row) -> str:
    scores = [f"{SCORE_LABELS[name]} {figure(row[name])}" for name in list(SCORE_LABELS)[:4] if name in row]
    return " · ".join(filter(None, [row["status"], *scores, row.get("message")]))
