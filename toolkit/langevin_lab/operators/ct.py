"""Computed tomography, with a parallel beam or a fan."""

import copy
import math
from collections.abc import Callable
from dataclasses import replace
from functools import cached_property
from typing import Any, Self

import numpy as np
import torch
from numpy.typing import ArrayLike
from torch import Tensor

from langevin_lab.errors import InputError
from langevin_lab.operators import ct_radon, gridding, joseph
from langevin_lab.operators.base import LinearOperator, Operator, Size, as_tensor
from langevin_lab.operators.ct_coverage import Circle
from langevin_lab.operators.ct_fbp import FBP, Filling
from langevin_lab.operators.ct_geometry import Geometry
from langevin_lab.operators.ct_preconditioner import Preconditioner
from langevin_lab.operators.sparse import LinearMap, Movable
from langevin_lab.settings import MAX_VIEWS

MAX_BINS = 8192
MAX_RAYS = 60_000_000  # views times bins
MAX_ZOOM = 16  # pixels in a bin
MAX_OVERHANG = 4  # the image's width over the detector's, where pixels are wider than two bins
LENGTHS = (1e-9, 1e9)  # their squares must fit float32
# Pixels times views up to which the projector is a matrix, at about 30 bytes for each. Gridding costs a fan more.
MATRIX_PARALLEL, MATRIX_FAN = 10**7, 2 * 10**7
MANY_VIEWS = 100  # past this, gridding is the faster of the two, so it takes over sooner

type Parts = dict[tuple[str, torch.device], Any]


class Tomography(LinearOperator):
    """Line integrals, as a (view, bin) sinogram. Calling this class gives a `ParallelBeam` or a `FanBeam`.

    `angles` are in degrees, in any order, and replace `views`. The rotation axis is at pixel `n // 2`, and at the
    bin `center`, which is counted from 0 and is `bins // 2` by default.

    Lengths share one unit, and the image is attenuation per that unit. `bin_width` is the detector's own pitch.
    `pixel_size` is by default a bin's width as seen at the axis.

    `observed` is 0 for the rays to leave out, as (view, bin) or as one value a bin.
    """

    axes = ("view", "bin")
    capturable = True
    default_snr = 50.0

    def __new__(cls, *_: Any, **options: Any) -> "Tomography":
        fan = any(options.get(name) is not None for name in ("source_distance", "detector_distance"))
        return super().__new__((FanBeam if fan else ParallelBeam) if cls is Tomography else cls)

    def __init__(
        self,
        size: Size,
        views: int = 50,
        *,
        angles: ArrayLike | None = None,
        bins: int | None = None,
        center: float | None = None,
        bin_width: float = 1.0,
        pixel_size: float | None = None,
        observed: ArrayLike | None = None,
        source_distance: float | None = None,
        detector_distance: float | None = None,
    ) -> None:
        super().__init__(size)
        self.angles = _angles(views, angles)
        self.views = len(self.angles)
        self.source_distance, self.detector_distance = self._distances(source_distance, detector_distance)
        self.bin_width = _number("bin_width", bin_width, *LENGTHS)
        self._usual_pixel = self.bin_width / (1 + self.detector_distance / self.source_distance)
        self.pixel_size = self._usual_pixel if pixel_size is None else _number("pixel_size", pixel_size, *LENGTHS)
        pitch, source = self._usual_pixel / self.pixel_size, self.source_distance / self.pixel_size
        self.bins = _whole("bins", self._covering(pitch, source) if bins is None else bins, 2, MAX_BINS)
        self.center = _number("center", self.bins // 2 if center is None else center, -0.5, self.bins - 0.5)
        self.geometry = Geometry(self.shape, self.angles.deg2rad(), self.bins, self.center, pitch, source)
        self._check_size()
        self.observed = self._mask(observed)
        # Copies on other devices share both stores. Copies with another mask share the first.
        self._parts: Parts = {}
        self._masked_parts: Parts = {}

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"_parts": {}, "_masked_parts": {}}

    def __copy__(self) -> Self:
        twin = object.__new__(type(self))
        vars(twin).update(vars(self))
        return twin

    def observing(self, observed: ArrayLike | None) -> Self:
        """This operator with another mask. The two share a projector."""
        twin = copy.copy(self)
        for name, member in vars(LinearOperator).items():
            if isinstance(member, cached_property):
                vars(twin).pop(name, None)
        twin.observed, twin._masked_parts = self._mask(observed), {}
        return twin

    def _distances(self, source: float | None, detector: float | None) -> tuple[float, float]:
        if not isinstance(self, FanBeam):
            if source is not None or detector is not None:
                raise InputError("a parallel beam has no source_distance or detector_distance; use FanBeam")
            return math.inf, 0.0
        if source is None or detector is None:
            raise InputError(
                "a fan beam needs source_distance (source to axis) and detector_distance (axis to detector); give both"
            )
        return _number("source_distance", source, *LENGTHS), _number("detector_distance", detector, 0, LENGTHS[1])

    def _covering(self, pitch: float, source: float) -> int:
        """The bins that see the diagonal of the image's square."""
        width = math.sqrt(2) * max(self.shape)
        return math.ceil(width / math.sqrt(max(1 - (width / 2 / source) ** 2, 0.25)) / pitch)

    def _check_size(self) -> None:
        geometry, side = self.geometry, max(self.shape)
        if geometry.source <= geometry.radius + 1:
            raise InputError(
                f"the source is {self.source_distance:g} from the axis, inside the image, which reaches "
                f"{geometry.radius * self.pixel_size:g}; give the distances and bin_width in one unit"
            )
        if geometry.pitch > MAX_ZOOM or side / geometry.pitch > max(MAX_OVERHANG * self.bins, 2 * side):
            raise InputError(
                f"a pixel is {1 / geometry.pitch:.3g} bins wide, but it must be at least 1/{MAX_ZOOM} of a bin, and "
                f"the image at most {MAX_OVERHANG} detectors wide; give pixel_size and bin_width in one unit, or "
                "another size"
            )
        if (rays := self.views * self.bins * geometry.rays_a_bin) > MAX_RAYS:
            raise InputError(
                f"{self.views:,} views of {self.bins:,} bins take {rays:,} rays, which is past the limit of "
                f"{MAX_RAYS:,}; give fewer views or bins"
            )

    def _mask(self, observed: ArrayLike | None) -> Tensor | None:
        if observed is None:
            return None
        given = as_tensor(observed).detach().cpu()
        if given.shape not in ((self.bins,), (self.views, self.bins)):
            raise InputError(
                f"observed has shape {tuple(given.shape)}; give the sinogram's, {(self.views, self.bins)}, "
                "or one value a bin"
            )
        if not (((given == 0) | (given == 1)).all() and given.any()):
            raise InputError("observed must be 1 for each ray that counts and 0 for the rest, with at least one 1")
        return None if given.all() else (given == 1).expand(self.views, self.bins).float().contiguous().to(self.device)

    @classmethod
    def fitting(cls, measured: tuple[int, ...], size: int | None) -> tuple[tuple[int, int], dict[str, Any]]:
        """A grid of bins × bins. Another `size` keeps that field of view."""
        views, bins = measured[-2:]
        if size in (None, bins):
            return (bins, bins), {"views": views, "bins": bins}
        assert size is not None
        return (size, size), {"views": views, "bins": bins, "pixel_size": bins / size}

    @cached_property
    def blank(self) -> Tensor:
        return torch.zeros(self.views, self.bins, device=self.device)

    @cached_property
    def scanned(self) -> float:
        """The share of the half turn that the views cover. It is under 1 for a limited arc."""
        return float(Circle.of(self.geometry.angles, math.pi).cells.sum()) / math.pi

    @property
    def patience(self) -> float:
        """The gaps are a missing wedge, or the many pixels between the few views of a large image."""
        side, wedge = max(self.shape), min(max(self.scanned / 0.95, 0.7), 1) ** -3
        return max(wedge, min((side / self.views / 3.7) ** 0.6, side / 200, 3))

    @property
    def spans_detector(self) -> bool:
        """Whether the image is about as wide as the detector, as a scan's is, and not just inside its view."""
        return max(self.shape) > 0.9 * self.bins * self.geometry.pitch

    @property
    def matrix_free(self) -> bool:
        limit = MATRIX_FAN if self.geometry.fan else MATRIX_PARALLEL
        return self.geometry.work > (limit / 3 if self.views > MANY_VIEWS else limit)

    @property
    def projector(self) -> LinearMap:
        """Flat images to flat sinograms, in pixels and with no mask."""
        return self._part("projector", self._build_projector)

    def _build_projector(self) -> LinearMap:
        ours = (gridding.projector if self.matrix_free else joseph.matrix)(self.geometry).to(self.device)
        return (
            ct_radon.checked(self.geometry, ours, self.device) if ct_radon.suits(self.geometry, self.device) else ours
        )

    def to(self, device: torch.device) -> Self:
        moved = super().to(device)
        if moved is not self:
            moved.capturable = not ct_radon.suits(self.geometry, device)  # its kernels ignore torch's streams
        return moved

    def _part(self, name: str, build: Callable[[], Movable], *, masked: bool = False) -> Any:
        """Parts are built when first used, so that a filtered back-projection pays for no projector."""
        parts = self._masked_parts if masked else self._parts
        if (name, self.device) not in parts:
            with torch.inference_mode(False), torch.autocast("cpu", enabled=False):
                parts[name, self.device] = build().to(self.device)
        return parts[name, self.device]

    def forward(self, x: Tensor) -> Tensor:
        y = self.projector.apply(x.reshape(-1, math.prod(self.shape)))
        return self._weighed(y.reshape(*x.shape[:-2], self.views, self.bins))

    def transpose(self, y: Tensor) -> Tensor:
        x = self.projector.apply(self._weighed(y).reshape(-1, self.views * self.bins), transposed=True)
        return x.reshape(*y.shape[:-2], *self.shape)

    def _weighed(self, y: Tensor) -> Tensor:
        y = y if self.pixel_size == 1 else y * self.pixel_size
        return y if self.observed is None else y * self.observed

    def precondition(self, y: Tensor, damping: Tensor | float) -> Tensor:
        def build() -> Preconditioner:
            return Preconditioner(
                self.geometry, None if self.observed is None else self.observed.cpu(), self.pixel_size
            )

        return self._part("preconditioner", build, masked=True)(y, damping)

    def fbp(self, y: ArrayLike | Tensor) -> Tensor:
        """Filtered back-projection with the ramp filter."""
        y = as_tensor(y)
        if y.shape[-2:] != (self.views, self.bins):
            raise InputError(
                f"the sinogram has shape {tuple(y.shape)}, but the operator gives {(self.views, self.bins)}; match them"
            )
        return self.to(y.device).invert(y)

    def invert(self, y: Tensor) -> Tensor:
        rows = y.reshape(-1, self.views, self.bins)
        if (observed := self.observed) is not None:
            rows = self._part("filling", lambda: Filling(observed.cpu()), masked=True)(rows)
        x = self._part("fbp", self._build_fbp, masked=rows.shape[1] < self.views)(rows)
        return x.reshape(*y.shape[:-2], *self.shape) / self.pixel_size

    def _build_fbp(self) -> FBP:
        kept = slice(None) if self.observed is None else self.observed.cpu().any(1).bool()
        return FBP(replace(self.geometry, angles=self.geometry.angles[kept]))

    def arrays(self) -> dict[str, Tensor]:
        """The angles, the bins, and whatever else differs from its default."""
        usual = {"center": self.bins // 2, "bin_width": 1, "pixel_size": self._usual_pixel}
        names = [name for name in usual if getattr(self, name) != usual[name]]
        names += ["source_distance", "detector_distance"] if self.geometry.fan else []
        arrays = {"angles": self.angles, "bins": torch.tensor(self.bins)}
        arrays |= {name: torch.tensor(getattr(self, name), dtype=torch.float64) for name in names}
        return arrays if self.observed is None else arrays | {"observed": self.observed.to(torch.uint8)}

    def options(self) -> dict[str, Any]:
        return {"views": self.views}

    def same_as(self, other: Operator) -> bool:
        return self.arrays().keys() == other.arrays().keys() and super().same_as(other)


class ParallelBeam(Tomography):
    """Parallel rays, in the orientation of scikit-image's `radon`. See `Tomography` for the arguments."""


class FanBeam(Tomography):
    """Rays from a point to a flat detector, in the orientation of ASTRA's `fanflat`.

    It takes `source_distance`, from the source to the axis, and `detector_distance`, from the axis to the detector.
    See `Tomography` for the other arguments.
    """


def _angles(views: int, angles: ArrayLike | None) -> Tensor:
    if angles is None:
        views = _whole("views", views, 1, MAX_VIEWS)
        return torch.arange(views, dtype=torch.float64) * (180 / views)
    given = as_tensor(angles).detach().flatten().cpu()
    _whole("views", len(given), 1, MAX_VIEWS)
    if given.is_complex() or not given.isfinite().all():
        raise InputError("some angles are not finite numbers; give one angle a view, in degrees")
    return given.to(torch.float64, copy=True)


def _number(name: str, value: Any, low: float, high: float) -> float:
    """`value` may be an array with no axes, as files give it."""
    number = value.item() if isinstance(value, Tensor | np.ndarray | np.generic) and value.ndim == 0 else value
    if not (isinstance(number, int | float) and low <= number <= high):
        raise InputError(f"{name} is {number!r}; give a number from {low:,g} to {high:,g}")
    return float(number)


def _whole(name: str, value: Any, low: int, high: int) -> int:
    number = _number(name, value, -math.inf, math.inf)
    if not (number.is_integer() and low <= number <= high):
        past = ", which is past the limit" if number > high else ""
        raise InputError(f"there are {number:,.12g} {name}{past}; give a whole number from {low} to {high:,}")
    return int(number)
