"""A control for each setting, made from `Settings` and the registry's tables."""

from collections.abc import Callable, Mapping
from contextlib import suppress
from typing import Any

import param
from panel import ui

from langevin_lab.errors import InputError
from langevin_lab.io.images import BUILT_IN
from langevin_lab.registry import METHODS, OPERATORS, PRESETS, SAMPLERS
from langevin_lab.settings import GROUPS, NOISE_SETTINGS, Settings
from langevin_lab.ui import text, uploads, wording
from langevin_lab.ui.allowed import DEFAULTS, LIMITS, OFFERED, applies, as_text, checked, methods_for

DEFAULT_IMAGE = "head"
TABLES = {"operator": OPERATORS, "method": SAMPLERS | METHODS, "preset": PRESETS}
RARE = ("crop", "sigma", "photons", "noise_seed", "level", "keep_samples", *GROUPS["Machine"])
HELP = {
    "image": "A built-in image, or one that you upload.",
    "method": "A Langevin sampler, or a baseline to compare with.",
}
_LAYOUT: dict[str, Any] = {"sizing_mode": "stretch_width", "margin": (8, 10, 2, 10)}
_HELP_STYLE = ".MuiFormHelperText-root { margin-inline: 2px !important; line-height: 1.3 !important; }"


class Controls:
    """`on_change` is called once after each change, when the controls agree with each other."""

    def __init__(self, on_change: Callable[[], None], on_error: Callable[[InputError], None]) -> None:
        self._on_change, self._on_error, self._adjusting = on_change, on_error, False
        images = {name.capitalize(): name for name in BUILT_IN}
        self.widgets = {"image": _field(ui.Select, "image", options=images, value=DEFAULT_IMAGE)}
        self.widgets |= {name: _widget(name) for name in OFFERED}
        self.upload = file_input("Upload an image", uploads.MAX_IMAGE_BYTES, self._uploaded, **_LAYOUT)
        self._rule = text.Text(margin=(2, 10))
        self.view, self._rare = (ui.Column(sizing_mode="stretch_width") for _ in range(2))
        style = {"variant": "outlined", "title_variant": "body1"} | _LAYOUT
        self._fold = ui.Accordion(("More settings", self._rare), dynamic=True, **style)
        self._adjust()
        for name, widget in self.widgets.items():
            widget.param.watch(lambda _, name=name: self._changed(name), "value")

    @property
    def image(self) -> str:
        """A built-in's name, or an upload's key."""
        return self.widgets["image"].value

    def settings(self) -> Settings:
        return checked(self._values()).replace(image=uploads.image_name(self.image))

    def query(self) -> dict[str, str]:
        """The values that differ from the defaults, as text."""
        defaults = DEFAULTS | {"image": DEFAULT_IMAGE}
        texts = {name: as_text(value) for name, value in self._values().items()}
        return {name: value for name, value in texts.items() if value not in ("", as_text(defaults[name]))}

    def fill(self, query: Mapping[str, str]) -> None:
        """Take the values in a URL, or none of them if any is refused."""
        settings = checked(query)
        self._adjusting = True
        try:
            self._choose_image(query.get("image", DEFAULT_IMAGE))
            self.widgets["method"].options = _options("method", methods_for(settings.operator))
            for name in set(OFFERED) & set(query):
                widget, value = self.widgets[name], getattr(settings, name)
                widget.value = as_text(value) if isinstance(widget, ui.TextInput) else value
        finally:
            self._adjust()

    def hint(self, name: str, value: Any) -> None:
        """Show what a blank stands for."""
        self.widgets[name].placeholder = as_text(value)

    def _values(self) -> dict[str, Any]:
        return {name: widget.value for name, widget in self.widgets.items() if widget.visible}

    def _lay_out(self) -> None:
        """Only the controls in sight are put on the page, since each adds to its loading time."""
        after: dict[str, list[Any]] = {"image": [self.upload], "method": [self._rule]}
        shown = {name: widget for name, widget in self.widgets.items() if widget.visible}
        common = [part for name, widget in shown.items() if name not in RARE for part in (widget, *after.get(name, ()))]
        self._rare.objects = [widget for name, widget in shown.items() if name in RARE]
        self.view.objects = [*common, self._fold]

    def _changed(self, name: str) -> None:
        if not self._adjusting:
            self._adjust(name)
            self._on_change()

    def _adjust(self, changed: str = "") -> None:
        self._adjusting = True
        if changed in NOISE_SETTINGS and self.widgets[changed].value:
            for other in set(NOISE_SETTINGS) - {changed}:
                self.widgets[other].value = ""
        operator, method = self.widgets["operator"].value, self.widgets["method"]
        suited = methods_for(operator)
        chosen = method.value if method.value in suited else DEFAULTS["method"]
        method.param.update(options=_options("method", suited), value=chosen)
        for name in OFFERED:
            self.widgets[name].visible = applies(name, operator, chosen)
        self._rule.html = text.code(wording.update_rule(chosen))
        self._lay_out()
        self._adjusting = False

    def _choose_image(self, key: str) -> None:
        options = {label: name for label, name in self.widgets["image"].options.items() if name in BUILT_IN}
        if key not in BUILT_IN:
            options[f"Upload: {uploads.image_name(key)[:60]}"] = key
        self.widgets["image"].param.update(options=options, value=key)

    def _uploaded(self, upload: uploads.Upload) -> None:
        try:
            key, size = uploads.keep_image(upload), DEFAULTS["size"]
            with suppress(InputError):
                size = self.settings().size
            uploads.read_image(key, size, crop=self.widgets["crop"].value, grey=True)
            self._choose_image(key)
        except InputError as error:
            self._on_error(error)


def file_input(label: str, limit: int, receive: Callable[[uploads.Upload], None], **options: Any) -> ui.FileInput:
    widget = ui.FileInput(
        label=label, uploaded_label=label, max_file_size=limit, variant="outlined", size="small", **options
    )

    def received(_: object) -> None:
        if widget.value is not None:
            upload = uploads.Upload(widget.filename, widget.value)
            widget.clear()  # so that the page does not keep the bytes
            receive(upload)

    widget.param.watch(received, "value")
    return widget


def _widget(name: str) -> Any:
    field, default = Settings.param[name], DEFAULTS[name]
    if name in TABLES:
        return _field(ui.Select, name, options=_options(name, list(TABLES[name])), value=default)
    if isinstance(field, param.Selector):
        return _field(ui.Select, name, options=list(field.objects), value=default)
    if isinstance(field, param.Boolean):
        return ui.Checkbox(label=field.label, value=default, description=field.doc, size="small", **_LAYOUT)
    # Text, since a number may also be blank, auto or inf.
    blank = "" if name in NOISE_SETTINGS else "auto" if default is None else as_text(default)
    return _field(ui.TextInput, name, value=as_text(default), placeholder=blank, size="small", max_length=40)


def _field(kind: type, name: str, **options: Any) -> Any:
    field = Settings.param[name]
    limit = f" At most {LIMITS[name]:,} here." if name in LIMITS else ""
    options |= {"visual_size": "small"} if kind is ui.Select else {}
    helper = f"{HELP.get(name, field.doc)}{limit}"
    return kind(
        label=field.label, helper_text=helper, always_notched=True, stylesheets=[_HELP_STYLE], **_LAYOUT, **options
    )


def _options(name: str, keys: list[str]) -> dict[str, str]:
    return {TABLES[name][key].label: key for key in keys}
