"""The controls that choose a `View` of a sweep."""

from collections.abc import Callable, Mapping
from typing import Any

from panel import ui

from langevin_lab.sweep.results import SweepResults
from langevin_lab.ui.sweeps.view import SCORE_LABELS, Axis, View, axes_of, usual_axes, usual_values

LAYOUT: dict[str, Any] = {"sizing_mode": "stretch_width", "margin": (8, 10, 4, 10), "size": "small"}
ONE_LINE, ALL = "none", -1


class ViewControls:
    """A score, two axes, and a value or the mean for each other axis. `query` holds first choices, from a URL."""

    def __init__(self, results: SweepResults, query: Mapping[str, str], on_change: Callable[[], None]) -> None:
        self.axes, self._on_change = axes_of(results), on_change
        x, lines = usual_axes(self.axes)
        score = "psnr" if "image" in results.rows[0] else "seconds"
        self.choices = {
            "score": _select("Score", {text: name for name, text in SCORE_LABELS.items()}, query.get("score"), score),
            "x": _select("Along x", {name: name for name in self.axes}, query.get("x"), x),
            "lines": _select(
                "Lines and rows", {name: name for name in (*self.axes, ONE_LINE)}, query.get("lines"), lines or ONE_LINE
            ),
        }
        if self.choices["lines"].value == self.choices["x"].value:
            self.choices["lines"].value = ONE_LINE
        usual = usual_values(results, [name for name in self.axes if name not in (x, lines)])
        self.filters = {name: _filter(axis, usual, query.get(name)) for name, axis in self.axes.items()}
        self.layout = ui.Column(*self.choices.values(), *self.filters.values(), sizing_mode="stretch_width")
        self._hide_plotted()
        for widget in (*self.choices.values(), *self.filters.values()):
            widget.param.watch(self._changed, "value")

    @property
    def view(self) -> View:
        score, x, lines = (widget.value for widget in self.choices.values())
        where = {name: self.axes[name].values[n] for name, n in self._picked().items() if n != ALL}
        return View(score, self.axes[x], self.axes.get(lines, Axis("", (SCORE_LABELS[score],))), where)

    def query(self) -> dict[str, str]:
        picked = {name: "mean" if n == ALL else self.axes[name].labels[n] for name, n in self._picked().items()}
        return {name: widget.value for name, widget in self.choices.items()} | picked

    def _picked(self) -> dict[str, int]:
        return {name: widget.value for name, widget in self.filters.items() if widget.visible}

    def _hide_plotted(self) -> None:
        for name, widget in self.filters.items():
            widget.visible = name not in (self.choices["x"].value, self.choices["lines"].value)

    def _changed(self, event: Any) -> None:
        x, lines = self.choices["x"], self.choices["lines"]
        if x.value != lines.value:
            self._hide_plotted()
            self._on_change()
        elif event.obj is x:  # the two swap places
            lines.value = event.old
        elif event.old != ONE_LINE:
            x.value = event.old
        else:
            lines.value = ONE_LINE


def _select(label: str, options: dict[str, Any], asked: Any, usual: Any) -> ui.Select:
    return ui.Select(label=label, options=options, value=asked if asked in options.values() else usual, **LAYOUT)


def _filter(axis: Axis, usual: Mapping[str, Any], asked: str | None) -> ui.Select:
    options = {f"mean of all {len(axis.values):,}": ALL} | {text: n for n, text in enumerate(axis.labels)}
    first = axis.values.index(usual[axis.name]) if axis.name in usual else ALL
    return _select(axis.name, options, ALL if asked == "mean" else options.get(asked or ""), first)
