"""An approximate inverse of AAᵀ + damping, view by view."""

import math
from dataclasses import replace

import torch
from torch import Tensor

from langevin_lab.operators.ct_coverage import Circle, shares
from langevin_lab.operators.ct_fbp import filtered, padded, ramp
from langevin_lab.operators.ct_geometry import Geometry
from langevin_lab.operators.sparse import Movable

MOST_SWEEPS = 4


class Preconditioner(Movable):
    """Views overlap at low frequencies, where AAᵀ is an inverse ramp. At high ones each stands alone.

    A ramp filter takes a dead bin, or the end of a short detector, for a sharp edge, and solvers must then take tiny
    steps. So there the filter is applied in the eigenvectors of the inverse ramp on the live bins.
    """

    def __init__(self, geometry: Geometry, observed: Tensor | None, pixel_size: float) -> None:
        known = torch.ones(geometry.views, 1, dtype=torch.bool) if observed is None else observed > 0
        views, live = known.any(1), known.any(0).expand(geometry.bins)
        seen = replace(geometry, angles=geometry.angles[views])
        circle = Circle.of(seen.angles, math.pi)
        density, repeats = torch.ones(2, geometry.views, 1)
        density[views] = (math.pi / shares(seen, seen).mean(1, keepdim=True)).float()
        repeats[views] = circle.repeats[:, None].float()
        if (density == density[0]).all() and (repeats == repeats[0]).all():
            density, repeats = density[:1], repeats[:1]
        overlap, alone = (math.pi * ramp(padded(geometry.bins))).reciprocal(), max(geometry.shape) / geometry.pitch
        self.basis: Tensor | None = None
        if any(geometry.margins) or not live.all() or circle.holes.any():
            overlap, self.basis = _eigenvectors(overlap, live)
            shared = (overlap * density).clamp(max=seen.views * alone)  # a short arc has only so many views to overlap
        else:
            shared = overlap * density
        self.spectrum = (shared + 0.5 * alone * repeats) * pixel_size**2
        self.observed = observed
        gaps = ~known & live & views[:, None]
        self.sweeps = min(round(math.sqrt(gaps.sum() / seen.views)), MOST_SWEEPS)
        self.gaps = gaps if self.sweeps else None

    def __call__(self, y: Tensor, damping: Tensor | float) -> Tensor:
        response = 1 / (self.spectrum + damping)
        if self.observed is None:
            return self._filter(y, response)
        return self._filter(self._bridge(y * self.observed, response), response) * self.observed

    def _bridge(self, y: Tensor, response: Tensor) -> Tensor:
        """Fills scattered gaps with what excites the filter least, by Chebyshev's iteration.

        If that filling is E, then EᵀPE = PEE, so running it twice keeps the whole symmetric.
        """
        if self.gaps is None:
            return y
        reach = self.gaps / response.amax(-1, keepdim=True)
        for sweep in 2 * list(range(self.sweeps, 0, -1)):
            y = y - self._filter(y, response) * reach / math.sin(math.pi * sweep / (2 * self.sweeps + 1)) ** 2
        return y

    def _filter(self, y: Tensor, response: Tensor) -> Tensor:
        if self.basis is None:
            return filtered(y, response)
        basis = self.basis.to(y.dtype)
        with torch.autocast(y.device.type, enabled=False):
            return (y @ basis * response) @ basis.T


def _eigenvectors(response: Tensor, live: Tensor) -> tuple[Tensor, Tensor]:
    """The eigenvalues of a filter on the `live` bins alone, and its eigenvectors as (bin, vector)."""
    bins = live.nonzero()[:, 0].int()
    values, vectors = torch.linalg.eigh(torch.fft.irfft(response)[(bins[:, None] - bins).abs()])
    basis = torch.zeros(len(live), len(bins))
    basis[live] = vectors
    return values, basis
