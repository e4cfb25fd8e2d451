"""Filtered back-projection for any geometry."""

import math

import torch
from torch import Tensor
from torch.nn.functional import grid_sample

from langevin_lab.operators.ct_coverage import TURN, Circle, shares
from langevin_lab.operators.ct_geometry import Geometry
from langevin_lab.operators.gridding import Gridding
from langevin_lab.operators.sparse import LinearMap, Movable

# Pixels times views up to which each pixel is interpolated from each view. Past that, Fourier gridding does it.
DIRECT_PARALLEL, DIRECT_FAN = 10**7, 2**28


def padded(bins: int) -> int:
    """Twice the detector, so that filters do not wrap round."""
    return 64 * math.ceil(bins / 32)


def ramp(length: int) -> Tensor:
    """|f| in cycles a bin, from the band-limited kernel, which has no bias at f = 0."""
    lag = torch.fft.fftfreq(length, 1 / length, dtype=torch.float64).round()
    kernel = torch.where(lag % 2 == 1, -1 / (math.pi * lag) ** 2, 0.25 * (lag == 0))
    return torch.fft.rfft(kernel).real.float()


def filtered(y: Tensor, response: Tensor) -> Tensor:
    length = padded(y.shape[-1])
    return torch.fft.irfft(torch.fft.rfft(y, length) * response, length)[..., : y.shape[-1]]


class FBP(Movable):
    """From (batch, view, bin) to (batch, row, column), linearly."""

    def __init__(self, geometry: Geometry) -> None:
        wide = geometry.widened()
        self.margins = geometry.margins
        weights = shares(geometry, wide)
        self.finish: _Filtering | _Rebinning
        if geometry.fan and math.prod(geometry.shape) * geometry.views > DIRECT_FAN:
            self.finish = _Rebinning(wide, weights)
        else:
            self.finish = _Filtering(wide, weights)

    def __call__(self, y: Tensor) -> Tensor:
        return self.finish(self._widen(y))

    def _widen(self, y: Tensor) -> Tensor:
        """Lets each view fade out past the detector. A cut-off object then leaves no bright rim, and the filter's
        negative tails reach the corners."""
        if not any(self.margins):
            return y
        before, after = (_fade(count, min(count, y.shape[-1] / 4), y.device) for count in self.margins)
        return torch.cat([y[..., :1] * before.flip(0), y, y[..., -1:] * after], -1)


def _fade(count: int, length: float, device: torch.device) -> Tensor:
    """`count` values that fall smoothly from 1, and reach 0 after `length`."""
    return (torch.arange(1, count + 1, device=device).clamp(max=length) / length * (math.pi / 2)).cos().square()


class Filling(Movable):
    """Drops the views that have nothing, and bridges the gaps in the others with straight lines."""

    def __init__(self, observed: Tensor) -> None:
        self.views = observed.any(1).nonzero()[:, 0]
        known, bins = observed[self.views] > 0, observed.shape[1]
        position = torch.arange(bins, dtype=torch.int32)
        left = position.where(known, -1).cummax(1).values
        right = position.where(known, bins).flip(1).cummin(1).values.flip(1)
        view, gap = (~known).nonzero().T
        left, right = left[view, gap], right[view, gap]
        left, right = left.where(left >= 0, right), right.where(right < bins, left)
        self.share = (gap - left) / (right - left).clamp(min=1)
        self.gaps, self.left, self.right = (view * bins + index for index in (gap, left, right))

    def __call__(self, y: Tensor) -> Tensor:
        kept = y[:, self.views]
        flat = kept.flatten(1)
        bridges = flat[:, self.left].lerp(flat[:, self.right], self.share.to(y.dtype))
        return flat.index_copy(1, self.gaps, bridges).view_as(kept)


class _Filtering(Movable):
    """Weighs the rays, applies the ramp filter, and smears each view back over the image."""

    def __init__(self, geometry: Geometry, weights: Tensor) -> None:
        self.geometry, self.angles = geometry, geometry.angles
        weights = weights * geometry.tilts.cos() if geometry.fan else weights
        self.weights = (weights * (geometry.views / math.pi)).float()
        self.response = ramp(padded(geometry.bins))
        if geometry.pitch < 1:  # a pixel takes the mean over its width, or finer detail would alias
            frequency = torch.fft.rfftfreq(padded(geometry.bins))
            self.response *= (frequency / geometry.pitch).clamp(max=1).sinc() / frequency.sinc()
        self.gridding: LinearMap | None = None
        if not geometry.fan and math.prod(geometry.shape) * geometry.views > DIRECT_PARALLEL:
            self.gridding = Gridding(geometry, interpolating=True)

    def __call__(self, y: Tensor) -> Tensor:
        geometry, y = self.geometry, filtered(y * self.weights, self.response)
        if self.gridding:
            return self.gridding.apply(y, transposed=True).view(-1, *geometry.shape) * (math.pi / geometry.views)
        return self._smear(y) * (math.pi / geometry.views / geometry.pitch)

    def _smear(self, y: Tensor) -> Tensor:
        """Interpolating for each pixel avoids the moiré that the ray-driven transpose leaves."""
        geometry = self.geometry
        rows, columns = (torch.arange(n, device=y.device, dtype=y.dtype) - n // 2 for n in geometry.shape)
        across, down = columns / geometry.pitch, rows[:, None] / geometry.pitch
        image = y.new_zeros(len(y), *geometry.shape)
        chunk = max(1, 2**20 // image.numel())
        each = y[:, :, None].transpose(0, 1).split(chunk)
        for views, theta in zip(each, self.angles.to(y.dtype)[:, None, None].split(chunk), strict=True):
            bins = across * theta.cos() - down * theta.sin()
            if geometry.fan:
                zoom = geometry.source / (geometry.source - rows[:, None] * theta.cos() - columns * theta.sin())
                bins *= zoom
            grid = torch.stack([(2 * (bins + geometry.center) + 1) / geometry.bins - 1, torch.zeros_like(bins)], -1)
            values = grid_sample(views, grid, align_corners=False)
            image += (values * zoom.square()[:, None] if geometry.fan else values).sum(0)
        return image


class _Rebinning(Movable):
    """Sorts a large fan-beam scan into parallel rays, whose back-projection is fast."""

    def __init__(self, fan: Geometry, weights: Tensor) -> None:
        circle = Circle.of(fan.angles, TURN)
        # A group's views are added up, so these weights keep only the share between a ray and its opposite.
        self.weights, self.groups = (weights / (circle.cells * circle.repeats)[:, None]).float(), circle.groups
        self.rows = len(circle.angles)
        views = math.ceil(min(TURN / circle.step, math.pi * max(fan.shape)))
        half = math.ceil(fan.radius / fan.pitch)
        angles = torch.arange(2 * views, dtype=torch.float64) * (math.pi / views)
        parallel = Geometry(fan.shape, angles[:views], 2 * half + 1, half, fan.pitch)
        tilts = (parallel.offsets / fan.source).clamp(-0.999, 0.999).asin()
        across = (2 * (fan.source * tilts.tan() / fan.pitch + fan.center) + 1) / fan.bins - 1
        self.grid = torch.cat([self._locate(circle, part[:, None] + tilts, across) for part in angles.split(256)])
        self.finish = _Filtering(parallel, torch.full((views, 1), math.pi / views))

    def _locate(self, circle: Circle, angles: Tensor, across: Tensor) -> Tensor:
        """Where `grid_sample` finds these rays, in a sinogram that is sorted by angle and repeats its first row."""
        angles = (angles - circle.angles[0]) % TURN + circle.angles[0]
        row = torch.searchsorted(circle.angles, angles, right=True) - 1
        share = (angles - circle.angles[row]) / circle.gaps[row]
        down = (2 * (row + share.where(~circle.holes[row], share.round())) + 1) / (self.rows + 1) - 1
        return torch.stack([across.expand_as(down), down.where(circle.depth(angles) > 0, 9.0)], -1).float()

    def __call__(self, y: Tensor) -> Tensor:
        rows = y.new_zeros(len(y), self.rows, y.shape[-1]).index_add(1, self.groups, y * self.weights)
        rows = torch.cat([rows, rows[:, :1]], 1)
        first, second = grid_sample(rows[None], self.grid.to(y.dtype)[None], align_corners=False)[0].chunk(2, 1)
        return self.finish(first + second.flip(-1))
