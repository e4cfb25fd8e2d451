"""Panels that answer to the mouse. They need a running kernel, and `panel.extension()` first."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import panel as pn
from panel import ui
from panel.viewable import Viewable

from langevin_lab.io.files import PathLike
from langevin_lab.io.result import Result
from langevin_lab.jobs import JOBS
from langevin_lab.ui.explorer import Explorer
from langevin_lab.ui.opening import opened
from langevin_lab.ui.page import App
from langevin_lab.ui.teaching.figures import Figure
from langevin_lab.ui.trainer import Trainer
from langevin_lab.ui.uploads import Upload


@dataclass(frozen=True)
class Live:
    """A panel, and what stands for it where the notebook is only read: a picture or a note, by its MIME type."""

    panel: Viewable
    still: Mapping[str, Any]

    def _repr_mimebundle_(self, include: Any = None, exclude: Any = None) -> tuple[dict[str, Any], dict[str, Any]]:
        from IPython.core.formatters import format_display_data

        data, metadata = format_display_data(self.panel, include, exclude)
        return {**data, **self.still}, metadata


def sliders(draw: Callable[..., Figure], **choices: Sequence[Any]) -> Live:
    """A figure that is drawn again whenever one of its arguments is changed. Each starts at its middle choice."""
    widgets = {
        name: ui.DiscreteSlider(
            label=name.replace("_", " "),
            options={str(value): value for value in values},
            value=values[len(values) // 2],
            width=220,
            margin=(4, 20),
        )
        for name, values in choices.items()
    }
    picture = pn.pane.PNG(
        pn.bind(lambda *chosen: draw(**dict(zip(widgets, chosen, strict=True)))._repr_png_(), *widgets.values())
    )
    return Live(ui.Column(ui.Row(*widgets.values()), picture), {"image/png": picture.object})


def explore(results: Mapping[str, Result] | None = None, **settings: Any) -> Live:
    """The sampler explorer, with these results open in it. Its Run button starts from `settings`."""
    ids = []
    for name, result in (results or {}).items():
        job = opened(Upload(f"{name}.nc", result.to_bytes()))
        job.about = replace(job.about, label=name)
        JOBS.keep(job)
        ids.append(job.id)
    return _fitted(Explorer(runs="-".join(ids), **settings))


def trainer(**settings: Any) -> Live:
    """The prior trainer. Its Run button starts from `settings`."""
    return _fitted(Trainer(**settings))


def browse(folder: PathLike) -> Live:
    """The sweep browser, on a sweep's folder."""
    from langevin_lab.ui.sweeps.browser import SweepBrowser  # HoloViews takes seconds to load

    return _fitted(SweepBrowser(folder))


def _fitted(app: App) -> Live:
    """A notebook's column is too narrow for a sidebar, so the settings fold away above the plots."""
    fold = ui.Accordion(("Settings", app.sidebar), dynamic=True, title_variant="body1", width=420)
    note = "*The app appears here when you run this cell.*"
    return Live(ui.Column(fold, app.main, sizing_mode="stretch_width"), {"text/markdown": note})
