"""Every setting, once: its type, default, range and help."""

import math
import os
import re
from collections.abc import Iterable
from typing import Any, Literal, Self

import param
from param import Field

from langevin_lab.errors import InputError
from langevin_lab.registry import CHAIN_SETTINGS, METHODS, OPERATORS, PRESETS, SAMPLERS

MAX_SIDE = 4096  # pixels
MAX_VIEWS = 10_000
MAX_ITERATIONS = 10_000_000
NOISE_SETTINGS = ("snr", "sigma", "photons")
FILE_SETTINGS = ("psf", "mask", "prior", "angles", "flats", "darks")  # paths, which a browser may never give
OPEN = (False, False)
_WORDS = {  # settings that take a word or a number, and what they expect
    "device": "text",
    "weight_decay": "auto, or a number that is 0 or more",
    "center": "auto, or a bin's number",
    "slice": "a whole number from 0, a range such as 100:200 or 100:200:10, or all",
}


def _choice(table: Iterable[str], default: str, doc: str) -> Any:
    return Field(default=default, parameter=param.Selector, objects=list(table), doc=doc)


def _slices(text: str) -> int | str:
    if not re.fullmatch(r"all|\d{1,9}|\d{0,9}:\d{0,9}(:[1-9]\d{0,8})?", text, re.ASCII):
        raise ValueError
    return int(text) if text.isdigit() else text


class Settings(param.Model):
    """The settings of a run. `None` leaves a value to the operator, sampler or preset."""

    image: str | None = Field(default=None, doc="An image file, or the name of a built-in image.")
    size: int | None = Field(
        default=None, bounds=(8, MAX_SIDE), doc="Resize the image so that its longer side has this many pixels."
    )
    crop: bool = Field(default=False, doc="Cut the central square out of the image before any resizing.")

    operator: str = _choice(OPERATORS, "ct", "How the image is measured.")
    views: int = Field(default=50, bounds=(1, MAX_VIEWS), doc="CT: projection angles, evenly spaced over 180°.")
    masks: int = Field(default=3, bounds=(1, 64), doc="Phase retrieval: the number of coded masks.")
    mask_kind: Literal["bipolar", "uniform"] = Field(
        default="bipolar", doc="Phase retrieval: masks of ±1, or of uniformly random phase."
    )
    blur_width: float = Field(
        default=1.0, bounds=(0, 256), inclusive_bounds=(False, True), doc="Blur: the Gaussian's std, in pixels."
    )
    psf: str | None = Field(default=None, doc="Blur: a file with your own point-spread function.")
    fraction: float | None = Field(
        default=None,
        bounds=(0, 1),
        inclusive_bounds=(False, True),
        doc="Inpainting and MRI: the share that is measured; by default 0.5 and 0.25.",
    )
    mask: str | None = Field(default=None, doc="Phase retrieval, inpainting and MRI: a file with your own masks.")

    array: str | None = Field(
        default=None, doc="The name of the measurement's array, in an NPZ, MATLAB or HDF5 file that holds several."
    )
    axes: str | None = Field(
        default=None, doc="CT: the order of the array's axes, such as view,slice,bin. By default the data tells."
    )
    slice: int | str | None = Field(
        default=None, doc="A slice counted from 0, a range such as 100:200, or all. A raw scan's default is the middle."
    )
    angles: str | None = Field(default=None, doc="CT: a file with one angle a view. The scan's own come by default.")
    angle_range: float | None = Field(
        default=None, bounds=(-3600, 3600), doc="CT: the arc of evenly spaced views, in degrees; by default 180."
    )
    angle_unit: Literal["auto", "degrees", "radians"] = Field(
        default="auto", doc="CT: the unit of the angles; auto takes it from the file, or else degrees."
    )
    center: float | Literal["auto"] = Field(
        default="auto", doc="CT: the bin of the rotation axis, counted from 0, or auto to find it."
    )
    every: int = Field(default=1, bounds=(1, MAX_VIEWS), doc="CT: keep each K-th view.")
    data: Literal["auto", "transmission", "attenuation"] = Field(
        default="auto", doc="CT: whether the file holds the light that got through, or line integrals."
    )
    flats: str | None = Field(default=None, doc="CT: a file or folder of open-beam frames.")
    darks: str | None = Field(default=None, doc="CT: a file or folder of frames with the beam off.")
    stripes: Literal["auto", "keep"] = Field(
        default="auto", doc="CT: auto levels stripes and leaves out faulty bins; keep takes every bin as it is."
    )
    bin_width: float | None = Field(
        default=None, bounds=(0, 10**6), inclusive_bounds=OPEN, doc="CT: the detector's pitch, in mm."
    )
    source_distance: float | None = Field(
        default=None, bounds=(0, 10**9), inclusive_bounds=OPEN, doc="Fan beam: from the source to the axis, in mm."
    )
    detector_distance: float | None = Field(
        default=None, bounds=(0, 10**9), doc="Fan beam: from the axis to the detector, in mm."
    )

    snr: float | None = Field(
        default=None, bounds=(-20, None), label="SNR", doc="Signal-to-noise ratio in dB; inf for no noise."
    )
    sigma: float | None = Field(
        default=None, bounds=(0, 10**12), doc="Standard deviation of Gaussian noise, in the measurement's units."
    )
    photons: float | None = Field(
        default=None,
        bounds=(0, 10**12),
        inclusive_bounds=OPEN,
        doc="Poisson noise: the mean count at intensity 1, which is 1 / gain; of a raw scan, in the open beam.",
    )

    method: str = Field(
        default="adam-ld", doc=f"One of {', '.join(SAMPLERS | METHODS)}; or your own sampler as file.py:Class."
    )
    preset: str = _choice(PRESETS, "fast", "The network and the schedule that a sampler runs on.")
    weight_decay: float | Literal["auto"] = Field(
        default="auto", doc="λ in the loss, or auto to choose it from the measurement."
    )
    iterations: int | None = Field(default=None, bounds=(1, MAX_ITERATIONS), doc="Steps in all, burn-in included.")
    burn_in: int | None = Field(
        default=None, bounds=(0, MAX_ITERATIONS), label="Burn-in", doc="Steps before samples count towards the mean."
    )
    step_size: float | None = Field(
        default=None, bounds=(0, 10**6), inclusive_bounds=OPEN, doc="The sampler's step size."
    )
    friction: float | None = Field(
        default=None, bounds=(0, 1), inclusive_bounds=(False, True), doc="The share of momentum lost in a step."
    )
    beta: float | None = Field(
        default=None, bounds=(0, 1), inclusive_bounds=(True, False), doc="Memory of the squared-gradient average."
    )
    prior: str | None = Field(
        default=None, doc="Ridge methods: a file that train wrote. With none, they learn from the measurement in hand."
    )
    level: float = Field(
        default=90, bounds=(0, 99.9), doc="Coverage of each pixel's interval, in percent; 0 for no intervals."
    )
    chains: int = Field(default=1, bounds=(1, 16), doc="Independent chains; R-hat compares them.")
    keep_samples: int = Field(default=32, bounds=(0, 4096), doc="Samples of each chain to keep in the result.")

    minutes: float = Field(
        default=10, bounds=(0, 10_000), inclusive_bounds=(False, True), doc="Training: the most time to take."
    )

    seed: int = Field(default=0, bounds=(0, 2**63 - 1), doc="Seeds the noise, masks, network and chain.")
    noise_seed: int | None = Field(
        default=None, bounds=(0, 2**63 - 1), doc="Seeds the measurement alone, so that --seed leaves it fixed."
    )
    device: str = Field(default="auto", doc="auto (CUDA, else the CPU), cpu, cuda or cuda:N.")
    precision: Literal["auto", "float32", "bfloat16"] = Field(
        default="auto", doc="Arithmetic of the network; auto is bfloat16 where the hardware has it."
    )
    tile: int | None = Field(
        default=None,
        bounds=(0, MAX_SIDE),
        doc="Blur, denoising and inpainting: the side of a tile; 0 for none. By default only large images are tiled.",
    )

    @property
    def measurement_seed(self) -> int:
        return self.seed if self.noise_seed is None else self.noise_seed

    @classmethod
    def names(cls) -> list[str]:
        return [name for name in cls.param if name != "name"]

    @classmethod
    def of(cls, **values: Any) -> Self:
        """Validated settings. Any fault is an `InputError`."""
        settings = cls()
        for name, value in values.items():
            if name not in cls.names():
                raise InputError(f"there is no setting named {name!r}; the settings are {', '.join(cls.names())}")
            settings._assign(name, value.item() if hasattr(value, "item") else value)
        settings._check_together()
        return settings

    def values(self) -> dict[str, Any]:
        return {name: getattr(self, name) for name in self.names()}

    def changed(self) -> dict[str, Any]:
        """The values that differ from the defaults."""
        return {name: value for name, value in self.values().items() if value != self.param[name].default}

    def given(self, names: Iterable[str]) -> dict[str, Any]:
        """Those of the named values that are set."""
        return {name: getattr(self, name) for name in names if getattr(self, name) is not None}

    def replace(self, **values: Any) -> Self:
        return self.of(**self.values() | values)

    def _assign(self, name: str, value: Any) -> None:
        field = self.param[name]
        if isinstance(value, os.PathLike):
            value = os.fspath(value)
        if name == "snr" and value == "inf":
            value = math.inf
        if isinstance(value, str) and (isinstance(field, param.Selector) or name in _WORDS):
            value = value.strip().lower()
        if name == "method" and isinstance(value, str) and ":" not in value:
            value = value.strip().lower().replace("_", "-")
        try:
            if name == "weight_decay" and value != "auto" and not 0 <= (value := float(value)) < math.inf:
                raise ValueError
            if name == "center" and value != "auto" and not math.isfinite(value := float(value)):
                raise ValueError
            if name == "slice" and value is not None:
                value = _slices(str(value))
            if isinstance(value, float) and math.isnan(value):
                raise ValueError
            setattr(self, name, value)
        except (ValueError, TypeError):
            raise InputError(f"{name} is {value!r}; give {_expected(field)}") from None

    def _check_together(self) -> None:
        if len(noises := self.given(NOISE_SETTINGS)) > 1:
            raise InputError(f"the noise is given as {' and '.join(noises)}; give only one of them")
        if self.method not in SAMPLERS | METHODS and ":" not in self.method:
            raise InputError(
                f"method is {self.method!r}; give {self.param.method.doc[0].lower()}{self.param.method.doc[1:-1]}"
            )
        if 0 < self.level < 1:
            raise InputError(f"level is {self.level:g}, but it is in percent; give {100 * self.level:g}")


# The settings by topic, for help pages and control panels.
GROUPS = {
    "Image": ("size", "crop"),
    "Operator": ("operator", *dict.fromkeys(name for entry in OPERATORS.values() for name in entry.settings)),
    "Scan": (
        *("array", "axes", "slice", "angles", "angle_range", "angle_unit", "center", "every", "data", "flats", "darks"),
        *("stripes", "bin_width", "source_distance", "detector_distance"),
    ),
    "Noise": (*NOISE_SETTINGS, "seed", "noise_seed"),
    "Method": (
        "method",
        *CHAIN_SETTINGS,
        *dict.fromkeys(name for entry in SAMPLERS.values() for name in entry.settings),
        "prior",
        "level",
        "chains",
        "keep_samples",
    ),
    "Training": ("iterations", "minutes"),
    "Machine": ("device", "precision", "tile"),
}


def _expected(field: param.Parameter) -> str:
    if field.name in _WORDS:
        return _WORDS[field.name]
    if isinstance(field, param.Selector):
        return f"one of {', '.join(field.objects)}"
    if not isinstance(field, param.Number) or field.bounds is None:
        return "true or false" if isinstance(field, param.Boolean) else "text"
    (low, high), (from_low, to_high) = field.bounds, field.inclusive_bounds
    kind = "a whole number" if isinstance(field, param.Integer) else "a number"
    upper = "" if high is None else f" and {'at most' if to_high else 'below'} {high:,}"
    return f"{kind} that is {'at least' if from_low else 'above'} {low:,}{upper}"
