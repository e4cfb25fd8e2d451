"""A measurement with its operator: as users give it (`Problem`), and as methods see it (`Data`)."""

import math
from dataclasses import KW_ONLY, dataclass, field, replace
from functools import cached_property
from typing import Any

import torch
from numpy.typing import ArrayLike
from torch import Tensor

from langevin_lab.errors import InputError
from langevin_lab.noise import Gaussian, Noise, Poisson, Uneven
from langevin_lab.operators.base import LinearOperator, Operator, as_tensor
from langevin_lab.settings import NOISE_SETTINGS, Settings
from langevin_lab.streams import fingerprint, normal_like, stream


@dataclass(eq=False)
class Problem:
    """What to reconstruct. Give at most one of `snr`, `sigma` and `photons`; with none, the noise is estimated.

    A colour measurement or truth has its three channels last. The truth is used for scores alone.
    `peak` is an upper bound on the image's values, if one is known. `variance` says how Gaussian noise varies over
    the measurement: each value's variance, up to a common factor. `sigma` is then the noise's root mean square.
    """

    operator: Operator
    measurement: Any
    _: KW_ONLY
    snr: float | None = None
    sigma: float | None = None
    photons: float | None = None
    truth: Any = None
    peak: float | None = None
    variance: Any = field(default=None, repr=False)
    origin: dict[str, Any] = field(default_factory=dict, repr=False)  # the settings that simulated it, or set its noise
    facts: dict[str, Any] = field(default_factory=dict, repr=False)  # JSON scalars: what reading the file found

    def __post_init__(self) -> None:
        vars(self).update(Settings.of(**self.noise_settings()).given(NOISE_SETTINGS))
        if not isinstance(self.operator, Operator):
            raise InputError("the operator is not an Operator; wrap a function with operators.from_function")
        self.measurement = _checked("measurement", self.measurement, self.operator.blank, self.operator.observed)
        if self.measurement.ndim > self.operator.blank.ndim and not isinstance(self.operator, LinearOperator):
            raise InputError("this operator is not linear, so it takes grey images only; load the image with grey=True")
        if self.truth is not None:
            self.truth = _checked("truth", self.truth, torch.empty(self.operator.shape))
        if self.variance is not None:
            self.variance = _checked("variance", self.variance, self.operator.blank.real)
            if self.variance.min() <= 0 or self.variance.ndim > self.measurement.ndim or self.photons is not None:
                raise InputError(
                    "the variance must be above 0 everywhere, and is for Gaussian noise; leave out photons"
                )
        if self.photons is not None and (self.measurement.is_complex() or self.measurement.min() < 0):
            raise InputError("photon counts cannot be negative or complex; give sigma for Gaussian noise instead")

    def noise_settings(self) -> dict[str, float]:
        return {name: value for name in NOISE_SETTINGS if (value := getattr(self, name)) is not None}

    def data(self, device: torch.device) -> "Data":
        operator = self.operator.to(device)
        y = channels_first(self.measurement, operator.blank.ndim).to(device)
        data = Data(operator, y if operator.observed is None else y * operator.observed, None, self.peak)
        if self.photons is not None:
            return replace(data, noise=Poisson(self.photons))
        if self.variance is not None:
            data = data.patterned(channels_first(self.variance, operator.blank.ndim).to(device))
        if self.snr is not None:  # y holds the signal's power and the noise's
            ratio = 10 ** (-self.snr / 10)
            return data.with_sigma(data.rms * math.sqrt(ratio / (1 + ratio)))
        return data if self.sigma is None else data.with_sigma(self.sigma)


@dataclass(frozen=True, eq=False)
class Data:
    """All that a method may see, so never the truth. `y` and images have a leading channel axis."""

    operator: Operator
    y: Tensor
    noise: Noise | None  # None until it has been estimated
    peak: float | None = None
    nonnegative: bool = True
    unit: float = 1.0  # what a value of 1 is in the user's units
    pattern: Tensor | None = None  # of Gaussian noise: each value's variance over the mean
    estimated: bool = False  # the noise was not given

    @property
    def shape(self) -> tuple[int, int, int]:
        return (len(self.y), *self.operator.shape)

    @property
    def device(self) -> torch.device:
        return self.y.device

    @property
    def floor(self) -> float:
        """The least value that the image can have."""
        return 0.0 if self.nonnegative else -math.inf

    @property
    def likelihood(self) -> Noise:
        assert self.noise is not None, "the noise is estimated before a method starts"
        return self.noise

    @cached_property
    def count(self) -> int:
        """M, the number of real values that were measured."""
        return int(self._sum(torch.ones_like(self.y.real, dtype=torch.int64))) * (1 + self.y.is_complex())

    @cached_property
    def rms(self) -> float:
        return math.sqrt(float(self._sum(self.y.abs().double().square())) / self.count)

    @cached_property
    def sigma(self) -> float:
        """The noise's root-mean-square size."""
        if self.noise is None or isinstance(self.noise, Gaussian | Uneven):
            return math.nan if self.noise is None else self.noise.sigma
        return math.sqrt(float(self._sum(self.likelihood.variance(self.y))) / self.count)

    def with_sigma(self, sigma: float) -> "Data":
        return replace(
            self, noise=Gaussian(sigma) if self.pattern is None or not sigma else Uneven(sigma, self.pattern)
        )

    def patterned(self, variance: Tensor) -> "Data":
        variance = variance.expand(self.y.shape)
        mean = self._sum(variance) * (1 + self.y.is_complex()) / self.count
        return replace(self, pattern=self.masked(variance / mean - 1) + 1)

    def facts(self) -> dict[str, Any]:
        """The noise, in the user's units."""
        if self.noise is None:
            return {}
        return self.noise.scaled(self.unit).facts() | {"noise_from": "estimated" if self.estimated else "given"}

    def misfit(self, x: Tensor) -> Tensor:
        """‖y − Φx‖²/M for Gaussian noise; in general h·NLL with h = 2σ²/M. It is near σ² at the truth."""
        noise = self.noise or Gaussian(0.0)
        return self._sum(noise.misfit(self.operator.forward(x), self.y, self.sigma)) / self.count

    def scaled(self, factor: float) -> "Data":
        noise = self.noise and self.noise.scaled(factor)
        return replace(
            self, y=self.y * factor, noise=noise, peak=self.peak and self.peak * factor, unit=self.unit / factor
        )

    def linearised(self, x: Tensor) -> "Data":
        """The linear problem that agrees with this one near the image `x`."""
        if isinstance(self.operator, LinearOperator):
            return self
        operator, y = self.operator.linearise(x[0], self.y[0])
        return replace(self, operator=operator, y=y[None], noise=self.noise and Gaussian(self.sigma), pattern=None)

    def masked(self, values: Tensor) -> Tensor:
        """`values`, with zeros where nothing is measured."""
        return values if self.operator.observed is None else values * self.operator.observed.to(values.dtype)

    def _sum(self, values: Tensor) -> Tensor:
        return self.masked(values).sum()


def simulate(
    image: ArrayLike | Tensor,
    operator: Operator,
    *,
    snr: float | None = None,
    sigma: float | None = None,
    photons: float | None = None,
    seed: int = 0,
) -> Problem:
    """Measure an image with values in [0, 1], and add noise. With no noise given, the operator's usual SNR is used."""
    if snr is None and sigma is None and photons is None:
        snr = operator.default_snr
    origin = Settings.of(snr=snr, sigma=sigma, photons=photons, noise_seed=seed).changed()
    truth = _checked("image", image, torch.empty(operator.shape))
    if truth.min() < -1e-3 or truth.max() > 1 + 1e-3:
        raise InputError(f"the image's values span {truth.min():.4g} to {truth.max():.4g}; scale them into [0, 1]")
    clean = operator(channels_first(truth, 2).to(operator.device)).detach().cpu()
    observed = 1 if operator.observed is None else operator.observed.cpu()
    generator = stream(seed, "noise", fingerprint(truth))
    if snr is not None:
        noise = normal_like(clean, generator) * observed
        noise *= 10 ** (-snr / 20) * clean.norm() / noise.norm()
        y, sigma = clean + noise, Data(operator.to(noise.device), noise, None).rms
    elif sigma is not None:
        y = Gaussian(sigma).draw(clean, generator) * observed
    elif clean.is_complex() or clean.min() < -0.05 * clean.abs().max():  # a band-limited projector rings a little
        raise InputError("this operator's output is not an intensity, so it has no photon noise; give snr or sigma")
    else:
        assert photons is not None
        y = Poisson(photons).draw(clean, generator) * observed
    return Problem(operator, channels_last(y), sigma=sigma, photons=photons, truth=truth, peak=1.0, origin=origin)


def channels_first(values: Tensor, grey_ndim: int) -> Tensor:
    return values[None] if values.ndim == grey_ndim else values.movedim(-1, 0).contiguous()


def channels_last(values: Tensor, axis: int = 0) -> Tensor:
    return values.squeeze(axis) if values.shape[axis] == 1 else values.movedim(axis, -1).contiguous()


def _checked(name: str, values: ArrayLike | Tensor, like: Tensor, observed: Tensor | None = None) -> Tensor:
    values = as_tensor(values).detach().cpu()
    if values.shape not in (like.shape, (*like.shape, 3)):
        transposed = "; it looks transposed" if values.shape == like.shape[::-1] else ""
        raise InputError(
            f"the {name} has shape {tuple(values.shape)}, but the operator needs {tuple(like.shape)}{transposed}; "
            "build the operator to match"
        )
    if values.is_complex() and not like.is_complex():
        raise InputError(f"the {name} is complex, but the operator needs real values; give its magnitude")
    if values.dtype in (torch.float64, torch.complex128):
        largest = float(values.abs().nan_to_num(0, 0).max())
        if largest and not 1e-30 < largest < 1e30:
            raise InputError(
                f"the {name} reaches {largest:.3g}, past what float32 can work with; give it in other units"
            )
    values = values.to(torch.complex64 if like.is_complex() else torch.float32, copy=True)
    if observed is not None:  # a gap may hold anything
        gaps = (observed.cpu() == 0).reshape(*observed.shape, *[1] * (values.ndim - like.ndim))
        values.masked_fill_(gaps & ~values.isfinite(), 0)
    if bad := int((~values.isfinite()).sum()):
        raise InputError(f"the {name} has {bad:,} values that are NaN or infinite; replace them")
    return values
