"""The explorer's controls."""

from collections.abc import Callable, Mapping
from functools import partial
from typing import Any, ClassVar

import panel as pn
from panel import ui

from langevin_lab.errors import InputError
from langevin_lab.io.images import BUILT_IN
from langevin_lab.settings import FILE_SETTINGS, GROUPS, NOISE_SETTINGS, Settings
from langevin_lab.ui import text, uploads, wording
from langevin_lab.ui.allowed import (
    DEFAULTS,
    LIMITS,
    MEASURED_DEFAULTS,
    MEASURED_LIMITS,
    OFFERED,
    SCAN,
    applies,
    checked,
    methods_for,
)
from langevin_lab.ui.form import LAYOUT, Form, arrange, labelled, limit_words
from langevin_lab.ui.request import PROBLEM_SETTINGS, Request
from langevin_lab.ui.subjects import Subject
from langevin_lab.ui.upload_button import UploadButton

_GROUPED = dict.fromkeys(name for topic, group in GROUPS.items() if topic != "Training" for name in group)
_ANY_TIME = ("noise_seed", "level", "keep_samples", *GROUPS["Machine"])
RARE = {True: ("crop", "sigma", "photons", *_ANY_TIME), False: ("snr", *_ANY_TIME)}  # by whether it is simulated
RARE_SCAN = tuple(name for name in GROUPS["Scan"] if name not in ("slice", "center", "every"))
LOWER = tuple(name for name in GROUPS["Method"] if name != "method")
UPLOADS = {  # the buttons' labels, by the kind of file
    "image": "Upload an image",
    "measurement": "Upload a measurement",
    **{name: f"Upload {name}" for name in FILE_SETTINGS},
    **{name: f"Upload a {label}" for name, label in {"psf": "PSF", "mask": "mask", "prior": "prior"}.items()},
}
SIZE_HELP = {
    True: Settings.param.size.doc + limit_words("size", LIMITS),
    False: "The image's side in pixels; the field of view stays the same." + limit_words("size", MEASURED_LIMITS),
}


class Controls(Form):
    """Its `image` is a built-in's name, or the key of an uploaded image or measurement."""

    names = tuple(name for name in _GROUPED if name in (*OFFERED, *SCAN, *FILE_SETTINGS))
    defaults: ClassVar = dict.fromkeys(FILE_SETTINGS) | MEASURED_DEFAULTS | DEFAULTS | {"image": "head"}
    helps: ClassVar = {
        "image": f"A built-in image, or your own image or measurement, of up to {uploads.MAX_BYTES // 2**20} MiB.",
        "method": "A Langevin sampler, or a baseline to compare with.",
        "prior": "A file that train wrote for this method. With none, it learns from the measurement in hand.",
        "slice": "In a stack, a slice counted from 0. The default is the middle one.",
        "flats": "CT: a file of open-beam frames.",
        "darks": "CT: a file of frames with the beam off.",
    }

    def __init__(self, on_change: Callable[[], None], on_error: Callable[[InputError], None]) -> None:
        self._on_error, self._source, self._loaded = on_error, str(self.defaults["image"]), False
        self._buttons: dict[str, UploadButton] = {}
        self._rule = text.Text(margin=(2, 10))
        view, self._lower, self._rare, self._scan = (ui.Column(sizing_mode="stretch_width") for _ in range(4))
        fold = partial(ui.Accordion, dynamic=True, variant="outlined", title_variant="body1", **LAYOUT)
        self._folds = fold(("Scan settings", self._scan)), fold(("More settings", self._rare))
        super().__init__(on_change, view, {name.capitalize(): name for name in BUILT_IN})
        pn.state.onload(self._load_lower)  # so that the first screen does not wait for the controls under it

    @property
    def simulated(self) -> bool:
        return not uploads.is_measurement(self.image)

    def request(self) -> Request:
        files = {name: key for name, key in self._values().items() if name in FILE_SETTINGS and key}
        return Request(self.image, self.settings(), files)

    def upload(self, kind: str, upload: uploads.Upload) -> None:
        """`kind` is image, measurement, or the setting that the file stands for."""
        self._choose(kind if kind in FILE_SETTINGS else "image", uploads.keep(upload, kind))

    def show_found(self, subject: Subject | None) -> None:
        """Put what was found or chosen into the blanks that can override it."""
        found: dict[str, Any] = {}
        if subject:
            problem, noise = subject.problem, subject.scene.noise
            found = {**problem.facts, **subject.chosen, "size": max(problem.operator.shape)}
            found |= {"snr": problem.origin.get("snr"), "sigma": noise.get("noise_sigma")}
            found |= {"photons": noise.get("noise_photons")}
        for name in ("size", "slice", "center", *NOISE_SETTINGS):
            value = found.get(name)
            self.hint(name, float(f"{value:.5g}") if isinstance(value, float) else value)

    def _defaults(self, values: Mapping[str, Any]) -> Mapping[str, Any]:
        return self.defaults | MEASURED_DEFAULTS if uploads.is_measurement(values["image"]) else self.defaults

    def _checked(self, values: Mapping[str, Any]) -> Settings:
        return checked(values, simulated=not uploads.is_measurement(str(values.get("image"))))

    def _applies(self, name: str, operator: str, method: str) -> bool:
        return applies(name, operator, method, simulated=self.simulated)

    def _offer(self, query: Mapping[str, str], operator: str) -> None:
        keys = {name: query[name] for name in ("image", *FILE_SETTINGS) if query.get(name)}
        for name, key in keys.items():
            if name != "image" or key not in BUILT_IN:
                uploads.find(key)
        for name, key in keys.items():
            self._choose(name, key)
            self._start_afresh()
        self.widgets["method"].options = labelled("method", methods_for(operator))

    def _adjust(self, changed: str = "") -> None:
        self._adjusting = True
        self._start_afresh()
        super()._adjust(changed)

    def _start_afresh(self) -> None:
        """One measurement's axis, noise or flats would be silently wrong for another."""
        before, self._source = self._source, self.image
        if before == self.image or (self.simulated and not uploads.is_measurement(before)):
            return
        for name in set(PROBLEM_SETTINGS) & set(self.names) - {"operator"}:
            default = self._defaults({"image": self.image})[name]
            self._set(name, None if name == "center" else default)  # a blank can show the axis that was found
        self.widgets["size"].helper_text = SIZE_HELP[self.simulated]

    def _method(self) -> str:
        suited, method = methods_for(self.widgets["operator"].value), self.widgets["method"]
        chosen = method.value if method.value in suited else DEFAULTS["method"]
        method.param.update(options=labelled("method", suited), value=chosen)
        return chosen

    def _lay_out(self, shown: dict[str, Any]) -> None:
        self._rule.html = text.code(wording.update_rule(self.widgets["method"].value))
        rare, (scan_fold, rare_fold) = RARE[self.simulated], self._folds
        parts: dict[Any, list[Any]] = {self.view: [], self._lower: [], self._scan: [], self._rare: []}
        for name, widget in shown.items():
            if name not in GROUPS["Scan"] and parts[self._scan] and scan_fold not in parts[self.view]:
                parts[self.view].append(scan_fold)
            place = self._lower if name in LOWER else self.view
            place = self._scan if name in RARE_SCAN else self._rare if name in rare else place
            parts[place] += [widget, *self._under(name)]
        parts[self.view].append(self._lower)
        parts[self._lower] = [*parts[self._lower], rare_fold] if self._loaded else []
        for layout, held in parts.items():
            arrange(layout, held)

    def _load_lower(self) -> None:
        self._loaded = True
        self._adjust()

    def _under(self, name: str) -> list[Any]:
        if name == "method":
            return [self._rule]
        kinds = ("image", "measurement") if name == "image" else (name,) if name in FILE_SETTINGS else ()
        for kind in set(kinds) - self._buttons.keys():
            self._buttons[kind] = UploadButton(UPLOADS[kind], partial(self.upload, kind), self._on_error, **LAYOUT)
        return [self._buttons[kind] for kind in kinds]

    def _choose(self, name: str, key: str) -> None:
        """Each control lists its latest upload after its fixed choices."""
        widget = self.widgets[name]
        options = {label: value for label, value in widget.options.items() if value in ("", *BUILT_IN)}
        if key not in options.values():
            kind = "Measurement" if uploads.is_measurement(key) else "Upload"
            options[f"{kind}: {uploads.find(key).name[:60]}"] = key
        widget.param.update(options=options, value=key)
