"""Finds the bin on which the rotation axis falls, from the ways in which a sinogram repeats itself."""

import math
from typing import NamedTuple

import numpy as np
from scipy import ndimage

from langevin_lab.operators.moments import harmonics, polynomials
from langevin_lab.scans.counts import margins

MOST_VIEWS = 400  # more add time, and no accuracy that matters
MOST_ORDERS = 24
SEAM = 12.0  # degrees; a view is not predicted from neighbours that are further apart


class Axis(NamedTuple):
    center: float  # in bins, counted from 0
    error: float  # its standard error; infinite if the views cannot tell
    misfit: float = math.inf  # what stays inconsistent there; it compares geometries on one sinogram


def find_axis(values: np.ndarray, angles: np.ndarray, focus: float | None = None) -> Axis:
    """`angles` are in degrees. `focus` is a fan beam's distance from source to detector, in bins."""
    if focus is None:
        return _parallel(values, angles)
    found = Axis((values.shape[1] - 1) / 2, math.inf)
    for _ in range(4):
        center = found.center
        found = _parallel(*_rebinned(values, angles, center, focus))
        if not math.isfinite(found.error) or abs(found.center - center) < 0.02:
            break
    return found


def settle(found: Axis, bins: int) -> tuple[float, str]:
    """The detector's middle, unless the views rule that out; and which of the two it is."""
    if not math.isfinite(found.error):
        return float(bins // 2), "assumed"
    # A short arc leaves the error itself in doubt.
    if found.error > 0.3 and abs(found.center - bins / 2) < 6 * found.error:
        return float(bins // 2), "assumed"
    middle = min(bins // 2, (bins - 1) / 2, key=lambda place: abs(place - found.center))
    near = abs(found.center - middle) <= max(3 * found.error, 0.03)
    return float(middle if near else round(found.center, 3)), "found"


def truncated(values: np.ndarray) -> bool:
    """Whether the object runs off the detector in more than a few views."""
    ends = np.stack([values[:, :2].mean(1), values[:, -2:].mean(1)])
    noise = np.median(np.abs(np.diff(margins(values), axis=2)))
    return bool(np.percentile(np.abs(ends), 90, axis=1).max() > 0.1 * np.percentile(np.abs(values), 90) + 2 * noise)


def _parallel(values: np.ndarray, angles: np.ndarray) -> Axis:
    if len(values) < 4 or not np.ptp(values):
        return Axis(0.0, math.inf)
    found = opposite_views(values, angles) if truncated(values) else moments(values, angles)
    return found if 0 <= found.center <= values.shape[1] - 1 else Axis(0.0, math.inf)


def moments(values: np.ndarray, angles: np.ndarray) -> Axis:
    """The axis about which the views' moments are consistent.

    Each order counts by how well it can be met, so that noise and a scanner's faults weigh themselves.
    """
    order = np.argsort(angles % 360)[:: math.ceil(len(angles) / MOST_VIEWS)]
    values, angles = values[order], angles[order]
    values = values - np.median(np.stack([values[:, :2], values[:, -2:]]), (1, 2)).min()
    bins = np.arange(values.shape[1])
    if not abs(mass := values.sum()) > 0.05 * np.abs(values).sum():
        return Axis(0.0, math.inf)
    center, highest = float((values @ bins).sum() / mass), min(MOST_ORDERS, len(values) // 2, len(bins) // 6)
    allowed = [harmonics(angles, degree) for degree in range(1, max(highest, 1) + 1)]
    found = Axis(center, math.inf)
    for count in (1, 1, 3, *[len(allowed)] * 4):
        if not 0 <= found.center <= bins[-1]:
            break
        found = _refine(values, allowed[:count], found.center)
    return found._replace(error=math.hypot(found.error, _short_arc_error(values, angles)))


def _short_arc_error(values: np.ndarray, angles: np.ndarray) -> float:
    """On a short arc, scatter and beam hardening pass for a shift of the axis. The views' unequal sums show them.

    The rule was fitted to arcs of 30° to 120° that were cut from real scans.
    """
    around = np.sort(angles % 360)
    if not 0 < (arc := 360 - np.diff(around, append=around[0] + 360).max()) < 150:
        return 0.0
    sums, profile = values.sum(1), np.abs(values.mean(0))
    width = math.sqrt(np.cov(np.arange(len(profile)), aweights=profile, ddof=0))
    return 0.5 * width * float(np.ptp(np.percentile(sums, [16, 84])) / 2 / abs(sums.mean())) * (180 / arc) ** 2


def _refine(values: np.ndarray, allowed: list[np.ndarray], center: float) -> Axis:
    """One Gauss-Newton step."""
    views, bins = values.shape
    reach = max(center, bins - 1 - center) + 1

    def about(place: float) -> np.ndarray:
        return values @ polynomials(bins, place, len(allowed), reach)[:, 1:]

    here, slopes = about(center), (about(center + 0.01) - about(center - 0.01)) / 0.02
    pull = stiffness = misfit = 0.0
    for basis, moment, slope in zip(allowed, here.T, slopes.T, strict=True):
        left, lever = (v - basis @ (basis.T @ v) for v in (moment, slope))
        unexplained = left - lever * (lever @ left) / max(lever @ lever, 1e-300) if len(allowed) == 1 else left
        power = unexplained @ unexplained + 1e-14 * (here**2).sum() + 1e-300
        # Errors that drift from view to view do not average out as noise does.
        memory = np.clip(unexplained[1:] @ unexplained[:-1] / power, 0, 1 - 2 / views)
        variance = power / max(views - basis.shape[1] - 1, 1) * (1 + memory) / (1 - memory)
        pull, stiffness = pull + lever @ left / variance, stiffness + lever @ lever / variance
        misfit += math.log(power) / len(allowed)
    if not stiffness > 1e-12:
        return Axis(center, math.inf)
    return Axis(center - pull / stiffness, stiffness**-0.5, math.exp(misfit))


def opposite_views(values: np.ndarray, angles: np.ndarray) -> Axis:
    """A view, mirrored about the axis, is the view from 180° on. It needs no air beside the object."""
    direct, mirrored = _seams(ndimage.gaussian_filter1d(values, 1.0, axis=1, mode="nearest"), angles)
    if not len(direct):
        return Axis(0.0, math.inf)
    bins = values.shape[1]

    def overlap(a: np.ndarray, b: np.ndarray) -> np.ndarray:
        """Σ a[j]·b[k − j] for each row, where k is twice a candidate axis."""
        return np.fft.irfft(np.fft.rfft(a, 2 * bins) * np.fft.rfft(b, 2 * bins))[:, :-1]

    ones = np.ones((1, bins))
    count = overlap(ones, ones)[0]
    energy = (overlap(direct**2, ones) + overlap(mirrored**2, ones)).sum(0)
    spread = energy - (overlap(direct, ones) ** 2 + overlap(mirrored, ones) ** 2).sum(0) / count
    slack = 1e-6 * spread.max() + 1e-300
    misfit = (energy - 2 * overlap(direct, mirrored).sum(0) + slack) / (spread + slack)
    least = max(bins // (20 if len(direct) > 8 else 3), 2)  # a few views can match by chance on a short stretch
    best = least + int(misfit[least:-least].argmin())
    before, at, after = misfit[best - 1 : best + 2]
    if at > 0.5 or not before + after > 2 * at or at > min(before, after):
        return Axis(0.0, math.inf)
    return Axis((best + (before - after) / (2 * (before - 2 * at + after))) / 2, 0.01 if len(direct) > 8 else 0.05, at)


def _seams(values: np.ndarray, angles: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Pairs of profiles that are each other's mirror image: a view against what its neighbours in angle predict."""
    views = len(values)
    around = np.concatenate([angles, angles + 180]) % 360
    order = np.argsort(around, kind="stable")
    before, after = np.roll(order, 1), np.roll(order, -1)
    back, ahead = (around[order] - around[before]) % 360 + 1e-9, (around[after] - around[order]) % 360 + 1e-9
    shares = np.stack([ahead, back]) / (back + ahead)
    others = np.stack([before, after])
    flipped = shares * (others >= views)
    near = 2 * back * ahead / (back + ahead) <= SEAM
    picks = np.flatnonzero((order < views) & near & (flipped.sum(0) > 0.2))
    picks = picks[:: math.ceil(len(picks) / MOST_VIEWS) or 1]
    neighbours = values[others[:, picks] % views]
    direct = values[order[picks]] - ((shares - flipped)[:, picks, None] * neighbours).sum(0)
    return direct, (flipped[:, picks, None] * neighbours).sum(0)


def _rebinned(values: np.ndarray, angles: np.ndarray, center: float, focus: float) -> tuple[np.ndarray, np.ndarray]:
    """A fan-beam sinogram as a parallel one with the same axis. A negative `focus` puts the source opposite."""
    bins = np.arange(values.shape[1])
    tilt = np.arcsin(((bins - center) / focus).clip(-0.95, 0.95))
    places = center + focus * np.tan(tilt)
    around, order = np.unique(np.round(angles % 360, 6) % 360, return_index=True)
    columns = np.stack([np.interp(places, bins, view) for view in values[order]], 1)
    wanted = (around + np.rad2deg(tilt)[:, None]) % 360
    rebinned = np.stack(
        [np.interp(at, around, column, period=360) for at, column in zip(wanted, columns, strict=True)], 1
    )
    gaps = np.diff(around, append=around[0] + 360)
    in_gap = (gaps > 4 * np.median(gaps) + 2)[np.searchsorted(around, wanted[[0, -1]], "right") - 1].any(0)
    return rebinned[~in_gap], around[~in_gap]
