"""The frame round every app: the check on the client, the theme, and the page."""

import gc
from collections.abc import Callable
from functools import cache
from typing import Protocol

import panel as pn
from panel import ui
from panel.viewable import Viewable

from langevin_lab.ui.access import REFUSAL, admits
from langevin_lab.ui.upkeep import QuietStyles, Reloader

THEME = {
    "light": {"palette": {"primary": {"main": "#1f5fa8"}}, "typography": {"fontSize": 13}},
    "dark": {"palette": {"primary": {"main": "#6aa9e9"}}, "typography": {"fontSize": 13}},
}


class App(Protocol):
    title: str

    @property
    def sidebar(self) -> Viewable: ...

    @property
    def main(self) -> Viewable: ...


def page(build: Callable[[], App]) -> Viewable:
    """The page for this visit. `build` is called only for a client that is let in."""
    context = pn.state.curdoc and pn.state.curdoc.session_context
    request = getattr(context, "request", None)
    if context and not admits(getattr(request, "remote_ip", None), getattr(request, "host", None)):
        pn.state.set_response_status(403)
        return ui.Page(title="Langevin Lab", main=[ui.Alert(object=REFUSAL, severity="error")])
    _settle()
    app = build()
    return ui.Page(
        title=f"Langevin Lab · {app.title}",
        sidebar=[app.sidebar],
        main=[app.main, *(part(width=0, height=0, margin=0) for part in (QuietStyles, Reloader))],
        sidebar_width=300,
        header_color="paper",
        busy_indicator=None,
        theme_config=THEME,
    )


@cache
def _settle() -> None:
    """Spare the collector the libraries' objects: going over them stops every page and run for a fifth of a second."""
    gc.freeze()
