"""A run's result, and its NetCDF file."""

import io
import json
from typing import TYPE_CHECKING, Any

import numpy as np
import torch

from langevin_lab.diagnostics.intervals import ErrorModel, Region
from langevin_lab.errors import InputError
from langevin_lab.io import netcdf
from langevin_lab.io.files import PathLike, check_version, reading
from langevin_lab.io.netcdf import MAX_RESULT_BYTES
from langevin_lab.problem import channels_first, channels_last
from langevin_lab.settings import Settings

if TYPE_CHECKING:
    import xarray

FORMAT_VERSION = 1


class Result:
    """Each variable of the file is an attribute, as a NumPy array, and so is each of the file's attributes.

    `dataset` holds them all, labelled.
    """

    def __init__(self, dataset: "xarray.Dataset | netcdf.Contents") -> None:
        self._contents = dataset

    @property
    def contents(self) -> Any:
        """The `variables` and `attrs` of `dataset`, without the cost of importing xarray."""
        return self._contents

    @property
    def dataset(self) -> "xarray.Dataset":
        if isinstance(plain := self._contents, netcdf.Contents):
            import xarray

            variables = {name: (each.dims, each.values, each.attrs) for name, each in plain.variables.items()}
            self._contents = plain = xarray.Dataset(variables, attrs=plain.attrs)
        return plain

    def __getattr__(self, name: str) -> Any:
        if not name.startswith("_"):
            if name in self.contents.variables:
                return self.contents.variables[name].values
            if name in self.contents.attrs:
                return self.contents.attrs[name]
        raise AttributeError(f"this result has no {name!r}")

    def __dir__(self) -> list[str]:
        return [*super().__dir__(), *map(str, self.contents.variables), *self.contents.attrs]

    def __contains__(self, name: str) -> bool:
        return name in self.contents.variables

    @property
    def settings(self) -> dict[str, Any]:
        return json.loads(self.contents.attrs["settings"])

    def interval(self, level: float) -> tuple[np.ndarray, np.ndarray]:
        """`lower` and `upper` at another level, in percent."""
        errors, estimate = self._errors(level)
        lower, upper = (channels_last(bound).numpy() for bound in errors.interval(estimate, level))
        return lower, upper

    def region(self, where: Any, level: float | None = None) -> Region:
        """The mean over a boolean mask, or over an index such as `numpy.s_[40:56, 60:76]`, with its interval."""
        level = self.settings["level"] if level is None else level
        errors, estimate = self._errors(level)
        mask = np.zeros(estimate.shape[1:], np.float32)
        if not isinstance(where, tuple | slice):
            where = np.asarray(where)
            if where.shape != mask.shape or not np.isin(where, (0, 1)).all():
                raise InputError(
                    f"the region has shape {where.shape}; give a boolean mask of shape {mask.shape}, or slices"
                )
            where = where.astype(bool)
        mask[where] = 1
        if not mask.any():
            raise InputError("the region holds no pixel; give a larger one")
        return errors.region(estimate, torch.from_numpy(mask), level)

    def to_arviz(self) -> "xarray.DataTree":
        """The kept samples, as the variable `image` of a posterior that ArviZ takes."""
        import xarray

        if "samples" not in self:
            raise InputError("this result holds no samples; run a sampler with keep_samples above 0")
        return xarray.DataTree.from_dict({"posterior": self.dataset.samples.to_dataset(name="image")})

    def _errors(self, level: float) -> tuple[ErrorModel, torch.Tensor]:
        if "error_scale" not in self:
            raise InputError("this result has no intervals; run a sampler past its burn-in, with a level above 0")
        Settings.of(level=level)
        estimate, centre, scale = (
            channels_first(torch.tensor(image), 2) for image in (self.estimate, self.error_centre, self.error_scale)
        )
        spectrum = torch.tensor(self.error_spectrum)
        return ErrorModel(centre, scale, spectrum, float(self.error_freedom), float(self.error_floor)), estimate

    def summary(self) -> str:
        facts = self.contents.attrs
        parts = [
            f"{self.settings['method']} {self.status} after {len(self.iteration):,} "
            f"iteration{'s' * (len(self.iteration) != 1)} in {self.seconds:.1f} s"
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
        if facts.get("convergence") in ("frozen", "not stationary"):
            parts.append(f"chain {self.convergence}" + (f" (R-hat {self.rhat:.2f})" if np.isfinite(self.rhat) else ""))
        return ", ".join(parts)

    def to_bytes(self) -> bytes:
        netcdf.dump(buffer := io.BytesIO(), self.contents)
        return buffer.getvalue()

    def save(self, path: PathLike, *, overwrite: bool = False) -> None:
        netcdf.save(path, self.contents, overwrite=overwrite)

    def export(self, path: PathLike, variable: str | None = None, *, overwrite: bool = False) -> None:
        """Write the estimate, or `variable`, as .tif or .npy; the traces as .csv; or a report as .html."""
        from langevin_lab.io.export import export_result

        export_result(self, path, variable, overwrite=overwrite)

    def __repr__(self) -> str:
        return f"<Result: {self.summary()}>"

    def _repr_html_(self) -> str:
        from langevin_lab.io.report import to_html

        return to_html(self)


def load(path: PathLike) -> Result:
    """Open a saved result."""
    import xarray

    with (
        reading(path, "a Langevin Lab result", MAX_RESULT_BYTES) as file,
        xarray.open_dataset(file, engine="h5netcdf") as dataset,
    ):
        version = dataset.attrs.get("format_version")
        if version is None or "estimate" not in dataset or "settings" not in dataset.attrs:
            raise InputError(f"{file.name} is not a Langevin Lab result; give a file that a run wrote")
        check_version(file.name, version, FORMAT_VERSION)
        if dataset.nbytes > MAX_RESULT_BYTES:
            raise InputError(
                f"{file.name} unpacks to more than {MAX_RESULT_BYTES:,} bytes; open it with xarray instead"
            )
        return Result(dataset.load())
