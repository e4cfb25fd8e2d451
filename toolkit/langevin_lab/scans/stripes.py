"""Detector bins that read high or low in every view. Left alone, each draws a ring round the axis."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np
from scipy import linalg, ndimage

from langevin_lab.scans.counts import Sinogram

LEAST_VIEWS, LEAST_BINS = 8, 24  # with fewer, a stripe cannot be told from the object
FAULTY = 5.0  # a bin's usual distance from its neighbours, against theirs from one another
MAD = 1.4826  # from a median absolute deviation to a standard one


def suppress(
    sinogram: Sinogram, center: float | None = None, angles: np.ndarray | None = None
) -> tuple[Sinogram, float]:
    """Levels the bins that are steadily off and leaves out the erratic. It also gives the levelling's RMS size.

    A ring in the object marks both sides of the axis alike, so with a `center` such pairs are spared.
    A sinogram with no sign of stripes comes back as it is.
    """
    if len(sinogram.values) < LEAST_VIEWS or sinogram.values.shape[1] < LEAST_BINS:
        return sinogram, 0.0
    least = 1e-3 * float(np.ptp(np.percentile(sinogram.values, [1, 99])))
    strong = _strong(sinogram.values if angles is None else sinogram.values[angles.argsort()], least)
    spared = _paired(strong, center)
    strong[spared] = 0
    levelled = replace(sinogram, values=sinogram.values - strong)
    erratic = _erratic(levelled.values, least, counted=sinogram.beam is not None)
    erratic &= ~_paired(erratic.astype(float), center) & ~spared
    levelled = levelled.without(erratic)
    faint = _faint(levelled.values)
    offsets = np.where(erratic, 0, strong + faint)
    return Sinogram.filled(levelled.values - faint, levelled.valid, sinogram.beam), float(np.sqrt(np.mean(offsets**2)))


def _steady(values: np.ndarray, order: int) -> tuple[np.ndarray, np.ndarray]:
    """The part of a difference along the detector that all views share, and its standard error."""
    differences = np.sort(np.diff(values, order, axis=1), axis=0)
    cut = len(values) // 4
    middle = differences[cut : len(values) - cut]
    return middle.mean(0), 1.1 * (middle[-1] - middle[0]) / 1.349 / np.sqrt(len(values))


def _bands(slope: np.ndarray) -> np.ndarray:
    """The features of up to four bins' width in a profile with this slope."""
    profile = np.concatenate([[0], np.cumsum(slope - ndimage.median_filter(slope, 9, mode="nearest"))])
    return profile - ndimage.median_filter(profile, 9, mode="mirror")


def _lines(slope: np.ndarray) -> np.ndarray:
    """Those of one bin's width. This sees them on a sharp bend of the profile too."""
    return np.pad(np.diff(slope, 3) / 6, 2)


def _strong(values: np.ndarray, least: float) -> np.ndarray:
    """Offsets that stand well clear of the bins around them, in each part of the scan. An edge lingers in only some."""
    slope, error = _steady(values, 1)
    doubt = ndimage.median_filter(np.append(error, error[-1]), 9, mode="nearest")
    around = MAD * ndimage.median_filter(np.abs(_lines(slope)), 31, mode="mirror") * 6 / np.sqrt(70)
    parts = [np.median(np.diff(part), 0) for part in np.array_split(values, min(len(values) // 2, 6))]

    def lasting(features: Callable[[np.ndarray], np.ndarray], slack: float) -> np.ndarray:
        offsets = features(slope)
        steady = np.max([np.abs(features(part) - offsets) for part in parts], 0) < slack * np.abs(offsets)
        return np.where(steady & (np.abs(offsets) > np.maximum(np.maximum(6 * doubt, 5 * around), least)), offsets, 0.0)

    bands, lines, sizes = lasting(_bands, 0.7), lasting(_lines, 0.3), np.abs(_lines(slope))
    alone = (sizes == ndimage.maximum_filter1d(sizes, 5)) & ~ndimage.maximum_filter1d(bands != 0, 5)
    return np.where(alone, lines, bands)


def _erratic(values: np.ndarray, least: float, *, counted: bool) -> np.ndarray:
    """Bins that stray from their neighbours in most views; or, in raw counts, whenever the light is low."""
    sample = values[:: max(1, len(values) // 256)]
    smooth = ndimage.median_filter(sample, (1, 7), mode="mirror")
    apart = np.abs(sample - smooth)
    rough = np.pad(np.median(np.abs(np.diff(sample, 2, axis=1)), 0) / 2, 1, mode="edge")
    usual = np.maximum(ndimage.median_filter(rough, 21, mode="mirror"), least)
    # A sharp edge of the object wanders into the next bins too.
    beside = np.pad(np.percentile(apart, 95, axis=0), 2, mode="reflect")
    calm = np.sort([beside[:-4], beside[1:-3], beside[3:-1], beside[4:]], 0)
    found = np.median(apart, 0) > np.maximum(FAULTY * usual, calm[1])
    if counted and len(sample) >= 6 * LEAST_VIEWS:
        dim = np.median(np.take_along_axis(apart, smooth.argsort(0), 0)[-len(sample) // 6 :], 0)
        found |= dim > np.maximum(FAULTY * usual, 3 * calm[3])
    return found


def _paired(offsets: np.ndarray, center: float | None) -> np.ndarray:
    """The bins that have a like offset about as far from the axis on its other side."""
    if center is None:
        return np.zeros(len(offsets), bool)
    mirror = np.round(2 * center - np.arange(len(offsets))).astype(int)
    near = np.pad(offsets, 1)[(mirror[:, None] + [0, 1, 2]).clip(0, len(offsets) + 1)] * np.sign(offsets)[:, None]
    return (offsets != 0) & ((near > np.abs(offsets)[:, None] / 4) & (near < 4 * np.abs(offsets)[:, None])).any(1)


def _faint(values: np.ndarray) -> np.ndarray:
    """The Wiener estimate of small offsets that every bin has, from the curvature that all views share."""
    (fourth, chance), (curvature, error) = _steady(values, 4), _steady(values, 2)
    seen, expected = MAD * np.median(np.abs(fourth)), np.median(chance)
    offsets = np.zeros(values.shape[1])
    if seen <= (1.5 + 8 / len(values)) * expected or seen < 1e-6 * np.abs(values).max():
        return offsets
    variance = (seen**2 - expected**2) / 70  # a fourth difference has 70 times the variance
    for turn in range(6):
        # Curvature that offsets of the usual size do not explain is the object's own, and loses its say.
        left = curvature - np.diff(offsets, 2)
        own = np.maximum(left**2 - 24 * variance, 0) if turn == 0 else ndimage.uniform_filter1d(left**2, 3)
        weights = 1 / (0.003 * variance + 0.1 * error**2 + own)
        bands = np.stack([np.convolve(weights, taps) for taps in ([1, 4, 1], [-2, -2, 0], [1, 0, 0])])
        bands[0] += 1 / variance
        offsets = linalg.solveh_banded(bands, np.convolve(weights * curvature, [1, -2, 1]), lower=True)
    return offsets.clip(-4 * np.sqrt(variance), 4 * np.sqrt(variance))
