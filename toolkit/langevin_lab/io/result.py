"""A run's result, and its NetCDF file."""

import json
from typing import TYPE_CHECKING, Any

import numpy as np

from langevin_lab.errors import InputError
from langevin_lab.io.files import PathLike, reading, writing

if TYPE_CHECKING:
    import xarray

FORMAT_VERSION = 1
MAX_RESULT_BYTES = 2**33  # once unpacked


class Result:
    """Each variable of the file is an attribute, as a NumPy array, and so is each of the file's attributes.

    `dataset` holds them all, labelled.
    """

    def __init__(self, dataset: "xarray.Dataset") -> None:
        self.dataset = dataset

    def __getattr__(self, name: str) -> Any:
        if name != "dataset" and not name.startswith("_"):
            if name in self.dataset.variables:
                return self.dataset[name].values
            if name in self.dataset.attrs:
                return self.dataset.attrs[name]
        raise AttributeError(f"this result has no {name!r}")

    def __dir__(self) -> list[str]:
        return [*super().__dir__(), *map(str, self.dataset.variables), *self.dataset.attrs]

    def __contains__(self, name: str) -> bool:
        return name in self.dataset.variables

    @property
    def settings(self) -> dict[str, Any]:
        return json.loads(self.dataset.attrs["settings"])

    def summary(self) -> str:
        facts = self.dataset.attrs
        parts = [
            f"{self.settings['method']} {self.status} after {self.dataset.sizes['iteration']:,} iterations in {self.seconds:.1f} s"
        ]
        shown = {
            "final_psnr": "PSNR {:.2f} dB",
            "final_ssim": "SSIM {:.3f}",
            "coverage": "intervals cover {:.1%}",
            "noise_sigma": "noise σ {:.3g}",
            "weight_decay": "weight decay {:.2g}",
            "tv_weight": "TV weight {:.3g}",
        }
        parts += [text.format(facts[name]) for name, text in shown.items() if np.isfinite(facts.get(name, np.nan))]
        if left_out := facts.get("samples_left_out"):
            parts.append(f"{left_out:,} unsound samples left out")
        return ", ".join(parts)

    def to_bytes(self) -> bytes:
        return bytes(self.dataset.to_netcdf(engine="h5netcdf"))

    def save(self, path: PathLike, *, overwrite: bool = False) -> None:
        with writing(path, overwrite=overwrite) as scratch:
            scratch.write_bytes(self.to_bytes())

    def __repr__(self) -> str:
        return f"<Result: {self.summary()}>"

    def _repr_html_(self) -> str:
        from langevin_lab.io.report import to_html

        return to_html(self)


def load(path: PathLike) -> Result:
    """Open a saved result."""
    import xarray

    with reading(path, "a Langevin Lab result") as file, xarray.open_dataset(file, engine="h5netcdf") as dataset:
        version = dataset.attrs.get("format_version")
        if version is None or "estimate" not in dataset or "settings" not in dataset.attrs:
            raise InputError(f"{file.name} is not a Langevin Lab result; give a file that a run wrote")
        if version > FORMAT_VERSION:
            raise InputError(
                f"{file.name} has format {version}, and this version reads up to {FORMAT_VERSION}; upgrade Langevin Lab"
            )
        if dataset.nbytes > MAX_RESULT_BYTES:
            raise InputError(
                f"{file.name} unpacks to more than {MAX_RESULT_BYTES:,} bytes; open it with xarray instead"
            )
        return Result(dataset.load())
