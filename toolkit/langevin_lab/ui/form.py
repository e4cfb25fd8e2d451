"""A control for each of some settings, made from `Settings` and the registry's tables."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any, ClassVar

import param
from panel import ui

from langevin_lab.registry import METHODS, OPERATORS, PRESETS, SAMPLERS
from langevin_lab.settings import FILE_SETTINGS, NOISE_SETTINGS, Settings
from langevin_lab.ui.allowed import DEFAULTS, LIMITS, applies, as_text, checked

TABLES = {"operator": OPERATORS, "method": SAMPLERS | METHODS, "preset": PRESETS}
LABELS = {"psf": "PSF"}
LAYOUT: dict[str, Any] = {"sizing_mode": "stretch_width", "margin": (8, 10, 2, 10)}
_HELP_STYLE = ".MuiFormHelperText-root { margin-inline: 2px !important; line-height: 1.3 !important; }"


class Form:
    """`on_change` is called once after each change, when the controls agree with each other."""

    names: ClassVar[Sequence[str]]
    defaults: ClassVar[Mapping[str, Any]] = DEFAULTS
    helps: ClassVar[Mapping[str, str]] = {}  # in place of the settings' own

    def __init__(self, on_change: Callable[[], None], view: Any, images: Mapping[str, str] | None = None) -> None:
        """`view` is the layout to fill. `images` are the choices of a first control, `image`, by their labels."""
        self._on_change, self.view, self._adjusting = on_change, view, False
        self.widgets: dict[str, Any] = {}
        if images:
            self.widgets["image"] = self._field(ui.Select, "image", options=images, value=self.defaults["image"])
        self.widgets |= {name: self._widget(name) for name in self.names}
        self._adjust()
        for name, widget in self.widgets.items():
            widget.param.watch(lambda _, name=name: self._changed(name), "value")

    @property
    def image(self) -> str:
        return self.widgets["image"].value

    def settings(self) -> Settings:
        values = {name: value for name, value in self._values().items() if value != ""}
        return self._checked(values)

    def query(self) -> dict[str, str]:
        """The values that differ from the defaults, as text."""
        texts = {name: as_text(value) for name, value in self._values().items()}
        defaults = self._defaults(texts)
        return {name: value for name, value in texts.items() if value not in ("", as_text(defaults[name]))}

    def fill(self, query: Mapping[str, str]) -> None:
        """Take the values in a URL, or none of them if any is refused."""
        settings = self._checked(query)
        self._adjusting = True
        try:
            self._offer(query, settings.operator)
            for name in (set(self.names) & set(query)) - set(FILE_SETTINGS):
                self._set(name, getattr(settings, name))
        finally:
            self._adjust()

    def hint(self, name: str, value: Any) -> None:
        """Show what a blank stands for."""
        self.widgets[name].placeholder = as_text(value)

    def _defaults(self, values: Mapping[str, Any]) -> Mapping[str, Any]:
        return self.defaults

    def _checked(self, values: Mapping[str, Any]) -> Settings:
        return checked({**self.defaults, **values})

    def _applies(self, name: str, operator: str, method: str) -> bool:
        return applies(name, operator, method)

    def _offer(self, query: Mapping[str, str], operator: str) -> None:
        """Choose the query's image, and offer what suits this operator."""
        self.widgets["image"].value = query.get("image", self.defaults["image"])

    def _set(self, name: str, value: Any) -> None:
        widget = self.widgets[name]
        widget.value = as_text(value) if value is None or isinstance(widget, ui.TextInput) else value

    def _method(self) -> str:
        """The method whose settings are shown."""
        return self.defaults["method"]

    def _lay_out(self, shown: dict[str, Any]) -> None:
        """Only the controls in sight are put on the page, since each adds to its loading time."""
        arrange(self.view, list(shown.values()))

    def _values(self) -> dict[str, Any]:
        return {name: widget.value for name, widget in self.widgets.items() if widget.visible}

    def _changed(self, name: str) -> None:
        if not self._adjusting:
            self._adjust(name)
            self._on_change()

    def _adjust(self, changed: str = "") -> None:
        self._adjusting = True
        if changed in NOISE_SETTINGS and self.widgets[changed].value:
            for other in set(NOISE_SETTINGS) - {changed}:
                self.widgets[other].value = ""
        operator, method = self.widgets["operator"].value, self._method()
        for name in self.names:
            self.widgets[name].visible = self._applies(name, operator, method)
        self._lay_out({name: widget for name, widget in self.widgets.items() if widget.visible})
        self._adjusting = False

    def _widget(self, name: str) -> Any:
        field = Settings.param[name]
        default = self.defaults.get(name, field.default)
        if name in FILE_SETTINGS:  # its value is an upload's key
            return self._field(ui.Select, name, options={"None": ""}, value="")
        if name in TABLES:
            return self._field(ui.Select, name, options=labelled(name, list(TABLES[name])), value=default)
        if isinstance(field, param.Selector):
            return self._field(ui.Select, name, options=list(field.objects), value=default)
        if isinstance(field, param.Boolean):
            return ui.Checkbox(label=field.label, value=default, description=field.doc, size="small", **LAYOUT)
        # Text, since a number may also be blank, auto or inf.
        blank = "" if name in NOISE_SETTINGS else "auto" if default is None else as_text(default)
        return self._field(ui.TextInput, name, value=as_text(default), placeholder=blank, size="small", max_length=200)

    def _field(self, kind: type, name: str, **options: Any) -> Any:
        field = Settings.param[name]
        options |= {"visual_size": "small"} if kind is ui.Select else {}
        helper = f"{self.helps.get(name, field.doc)}{limit_words(name, LIMITS)}"
        return kind(
            label=LABELS.get(name, field.label),
            helper_text=helper,
            always_notched=True,
            stylesheets=[_HELP_STYLE],
            **LAYOUT,
            **options,
        )


def limit_words(name: str, limits: Mapping[str, int]) -> str:
    return f" At most {limits[name]:,} here." if name in limits else ""


def arrange(layout: Any, parts: list[Any]) -> None:
    """The browser draws a layout afresh even when it is given the parts that it has."""
    if parts != layout.objects:
        layout.objects = parts


def labelled(name: str, keys: list[str]) -> dict[str, str]:
    return {TABLES[name][key].label: key for key in keys}
