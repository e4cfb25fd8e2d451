"""What every app does to follow a job: its buttons, its status line, and its redrawing."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager, nullcontext

import panel as pn
from panel import ui
from panel.io.callbacks import PeriodicCallback
from panel.viewable import Viewer

from langevin_lab.errors import InputError
from langevin_lab.ui import text, wording
from langevin_lab.ui.address import served
from langevin_lab.ui.snapshot import Snapshot

PERIOD = 200  # milliseconds between looks at the job


class LiveApp(Viewer):
    sidebar: ui.Column
    main: ui.Column
    _complaint = ""
    _phase: object = None

    def __panel__(self) -> ui.Row:
        return ui.Row(ui.Column(self.sidebar, width=280), self.main, sizing_mode="stretch_width")

    def refresh(self) -> None:
        """Bring the page up to date. It does almost nothing when nothing has changed."""
        raise NotImplementedError

    def _keep_fresh(self) -> None:
        self._timer = PeriodicCallback(callback=self.refresh, period=PERIOD, log=False, background=True)
        pn.state.onload(self._timer.start)

    @contextmanager
    def _redrawing(self, phase: object = None) -> Iterator[None]:
        """Many figures get new parts when `phase` changes, and Bokeh would go over the whole page after each."""
        page = pn.state.curdoc if served() and phase != self._phase else None
        self._phase = phase
        with pn.io.hold(), page.models.freeze() if page else nullcontext():
            yield
        if not served():
            pn.io.push_notebook(*self.main.select(ui.Bokeh))

    def _complain(self, error: InputError) -> None:
        self._complaint = wording.refusal(error)
        self.refresh()


def button(label: str, action: Callable[[], None], *, main: bool = False) -> ui.Button:
    variant, width = "contained" if main else "outlined", 138 if " " in label else 76
    return ui.Button(label=label, variant=variant, width=width, margin=(4, 4), on_click=lambda _: action())


def progress(state: str, snapshot: Snapshot, details: str, sharing: int = 1) -> str:
    share = snapshot.iteration / max(snapshot.facts.get("iterations", 1), 1)
    return text.progress(wording.status(state, snapshot, sharing), share, details)
