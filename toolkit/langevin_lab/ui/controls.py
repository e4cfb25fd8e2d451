"""The explorer's controls."""

from collections.abc import Callable
from contextlib import suppress
from typing import Any, ClassVar

from panel import ui

from langevin_lab.errors import InputError
from langevin_lab.io.images import BUILT_IN
from langevin_lab.settings import GROUPS, Settings
from langevin_lab.ui import text, uploads, wording
from langevin_lab.ui.allowed import DEFAULTS, OFFERED, methods_for
from langevin_lab.ui.form import LAYOUT, Form, labelled

RARE = ("crop", "sigma", "photons", "noise_seed", "level", "keep_samples", *GROUPS["Machine"])


class Controls(Form):
    """Its `image` is a built-in's name, or an upload's key."""

    names = OFFERED
    defaults: ClassVar = DEFAULTS | {"image": "head"}
    helps: ClassVar = {
        "image": "A built-in image, or one that you upload.",
        "method": "A Langevin sampler, or a baseline to compare with.",
    }

    def __init__(self, on_change: Callable[[], None], on_error: Callable[[InputError], None]) -> None:
        self._on_error = on_error
        self.upload = file_input("Upload an image", uploads.MAX_IMAGE_BYTES, self._uploaded, **LAYOUT)
        self._rule = text.Text(margin=(2, 10))
        view, self._rare = (ui.Column(sizing_mode="stretch_width") for _ in range(2))
        style = {"variant": "outlined", "title_variant": "body1"} | LAYOUT
        self._fold = ui.Accordion(("More settings", self._rare), dynamic=True, **style)
        super().__init__(on_change, view, {name.capitalize(): name for name in BUILT_IN})

    def settings(self) -> Settings:
        return super().settings().replace(image=uploads.image_name(self.image))

    def _offer(self, image: str, operator: str) -> None:
        self._choose_image(image)
        self.widgets["method"].options = labelled("method", methods_for(operator))

    def _method(self) -> str:
        suited, method = methods_for(self.widgets["operator"].value), self.widgets["method"]
        chosen = method.value if method.value in suited else DEFAULTS["method"]
        method.param.update(options=labelled("method", suited), value=chosen)
        return chosen

    def _lay_out(self, shown: dict[str, Any]) -> None:
        self._rule.html = text.code(wording.update_rule(self.widgets["method"].value))
        after: dict[str, list[Any]] = {"image": [self.upload], "method": [self._rule]}
        common = [part for name, widget in shown.items() if name not in RARE for part in (widget, *after.get(name, ()))]
        self._rare.objects = [widget for name, widget in shown.items() if name in RARE]
        self.view.objects = [*common, self._fold]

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
