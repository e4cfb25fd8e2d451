"""torch-radon as the projector on CUDA, for users who have installed it."""

import os
import warnings
from importlib import import_module
from importlib.util import find_spec
from typing import Any

import torch
from torch import Tensor
from torch.nn.functional import avg_pool2d, pad

from langevin_lab.operators.ct_geometry import Geometry
from langevin_lab.operators.sparse import LinearMap
from langevin_lab.streams import normal_like, stream

SWITCH = "LANGEVIN_LAB_TORCH_RADON"  # 0 turns it off
DEVICE_TYPE = "cuda"
MAX_VIEWS = 4096  # its back-projection keeps the angles in an array of this size
TOLERANCE = 0.02  # on a smooth random image, which a quarter-pixel shift changes by several times this


def suits(geometry: Geometry, device: torch.device) -> bool:
    """Its detector is centred on the axis, so ours must be a part of such a one, and it casts one ray a bin."""
    return (
        device.type == DEVICE_TYPE
        and os.environ.get(SWITCH) != "0"
        and (2 * geometry.center).is_integer()
        and geometry.rays_a_bin == 1
        and geometry.views <= MAX_VIEWS
        and find_spec("torch_radon") is not None
    )


def checked(geometry: Geometry, ours: LinearMap, device: torch.device) -> LinearMap:
    """torch-radon if it agrees with `ours`, which is on `device`; otherwise `ours`, with a warning."""
    try:
        theirs = TorchRadon(geometry)
        gap = _disagreement(theirs, ours, geometry, device)
    except Exception as error:  # a build for another torch fails in many ways
        cause = f"failed ({type(error).__name__}: {error})"
    else:
        if gap <= TOLERANCE:
            return theirs
        cause = f"differs from the built-in projector by {gap:.0%}"
    warnings.warn(f"torch-radon {cause}, so it is not used; set {SWITCH}=0 to stop trying it", stacklevel=2)
    return ours


def _disagreement(theirs: LinearMap, ours: LinearMap, geometry: Geometry, device: torch.device) -> float:
    noise = normal_like(torch.empty(2, *geometry.shape, device=device), stream(0, "torch-radon"))
    # The two end a ray differently at the image's border, so the probe fades out there.
    down, across = (torch.hann_window(n, periodic=False, device=device) for n in geometry.shape)

    def smooth(images: Tensor) -> Tensor:
        images = images.view_as(noise)
        for _ in range(6):
            images = avg_pool2d(images, 3, 1, 1)
        return (images * down[:, None] * across).flatten(1)

    x = smooth(noise)
    y = ours.apply(x)
    # Its back-projection is pixel-driven, so only the coarse detail can match our transpose's.
    pairs = (theirs.apply(x), y), tuple(smooth(each.apply(y, transposed=True)) for each in (theirs, ours))
    return float(torch.stack([(found - wanted).norm() / wanted.norm() for found, wanted in pairs]).max())


class TorchRadon(LinearMap):
    """It turns about the middle of a square image and of the detector, so both are padded round our axis."""

    def __init__(self, geometry: Geometry) -> None:
        self.shape, self.views, self.bins = geometry.shape, geometry.views, geometry.bins
        half = max(geometry.shape) // 2
        self.border = [side for n in geometry.shape[::-1] for side in (half - n // 2, half + 1 - (n - n // 2))]
        spare = round(geometry.bins - 1 - 2 * geometry.center)
        self.ends = [max(spare, 0), max(-spare, 0)]
        self.radon = _build(geometry, 2 * half + 1, geometry.bins + abs(spare))

    def forward(self, x: Tensor) -> Tensor:
        y = self.radon.forward(pad(x.reshape(-1, *self.shape).float(), self.border))
        return pad(y, [-n for n in self.ends]).flatten(1).to(x.dtype)

    def transpose(self, y: Tensor) -> Tensor:
        x = self.radon.backward(pad(y.reshape(-1, self.views, self.bins).float(), self.ends))
        return pad(x, [-n for n in self.border]).flatten(1).to(y.dtype)


def _build(geometry: Geometry, side: int, bins: int) -> Any:
    library, angles = import_module("torch_radon"), geometry.angles.float()
    detector = {"det_count": bins, "det_spacing": geometry.pitch}
    if hasattr(library, "ParallelBeam"):  # version 2 takes the image's size from its first projection
        if geometry.fan:
            return library.FanBeam(angles=angles, src_dist=geometry.source, det_dist=0.0, **detector)
        return library.ParallelBeam(angles=angles, **detector)
    if geometry.fan:
        return library.RadonFanbeam(side, angles, geometry.source, det_distance=0.0, **detector)
    return library.Radon(side, angles, **detector)
