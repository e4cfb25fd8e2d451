"""Panels that answer to the mouse. They need a running kernel, and `panel.extension()` first."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

import panel as pn
from panel import ui
from panel.viewable import Viewable

from langevin_lab.io.result import Result
from langevin_lab.ui.explorer import Explorer
from langevin_lab.ui.live import LiveApp
from langevin_lab.ui.teaching.figures import Figure
from langevin_lab.ui.trainer import Trainer
from langevin_lab.ui.uploads import Upload


def sliders(draw: Callable[..., Figure], **choices: Sequence[Any]) -> Viewable:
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
    picture = pn.pane.PNG(pn.bind(lambda **chosen: draw(**chosen)._repr_png_(), **widgets))
    return ui.Column(ui.Row(*widgets.values()), picture)


def explore(results: Mapping[str, Result] | None = None, **settings: Any) -> Viewable:
    """The sampler explorer, with these results open in it. Its Run button starts from `settings`."""
    explorer = Explorer(**settings)
    for name, result in (results or {}).items():
        explorer.open(Upload(f"{name}.nc", result.to_bytes()))
    return _fitted(explorer)


def trainer(**settings: Any) -> Viewable:
    """The prior trainer. Its Run button starts from `settings`."""
    return _fitted(Trainer(**settings))


def _fitted(app: LiveApp) -> Viewable:
    """A notebook's column is too narrow for a sidebar, so the settings fold away above the plots."""
    fold = ui.Accordion(("Settings", app.sidebar), dynamic=True, title_variant="body1", width=420)
    return ui.Column(fold, app.main, sizing_mode="stretch_width")
