"""What a page asks for: an image or a measurement, settings, and any further files."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

from langevin_lab.io.images import BUILT_IN
from langevin_lab.io.tensors import AnyPrior, load_prior
from langevin_lab.settings import GROUPS, NOISE_SETTINGS, Settings
from langevin_lab.ui import uploads

PROBLEM_SETTINGS = (*GROUPS["Image"], *GROUPS["Operator"], *GROUPS["Scan"], *NOISE_SETTINGS)

type Values = tuple[tuple[str, Any], ...]  # settings, in a form that can key a cache


@dataclass(frozen=True, eq=False)
class Request:
    """`settings` name no file, so that nothing which is given them can open one."""

    source: str  # a built-in's name, or an upload's key
    settings: Settings
    files: Mapping[str, str] = field(default_factory=dict)  # the key of an upload, by the setting that it stands for

    @property
    def simulated(self) -> bool:
        return not uploads.is_measurement(self.source)

    @property
    def problem(self) -> tuple[str, Values]:
        """Equal for requests with the same measurement."""
        values = self.settings.given(PROBLEM_SETTINGS)
        values |= {name: key for name, key in self.files.items() if name in PROBLEM_SETTINGS}
        seed = {"noise_seed": self.settings.measurement_seed} if self.simulated else {}
        return self.source, tuple((values | seed).items())

    def names(self) -> dict[str, str]:
        """What the user calls each file."""
        source = self.source if self.source in BUILT_IN else uploads.find(self.source).name
        files = {name: uploads.find(key).name for name, key in self.files.items()}
        return {"image" if self.simulated else "measurement": source, **files}

    def prior(self) -> AnyPrior | None:
        """The uploaded one, if it suits the method."""
        if "prior" not in self.files:
            return None
        with uploads.find(self.files["prior"]).on_disk() as path:
            prior = load_prior(path)
        prior.for_method(self.settings.method)
        return prior
