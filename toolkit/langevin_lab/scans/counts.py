"""From the light that got through to line integrals."""

from dataclasses import dataclass, replace

import numpy as np
from scipy import ndimage

from langevin_lab.noise import PATTERN_RANGE

DEAD = 0.1  # a pixel's response to the open beam, against its neighbours'
ZINGER = 0.5  # the least drop in attenuation, against all four neighbours, that is taken for a stray hit


@dataclass(frozen=True)
class Sinogram:
    """Line integrals as (view, bin). Those that are not `valid` are filled in from their neighbours."""

    values: np.ndarray
    valid: np.ndarray
    beam: np.ndarray | None = None  # of a raw scan: each bin's open beam, whose mean is 1

    @classmethod
    def filled(cls, values: np.ndarray, valid: np.ndarray, beam: np.ndarray | None = None) -> "Sinogram":
        values, bins = np.where(valid, values, 0.0), np.arange(values.shape[1])
        for view in np.flatnonzero(~valid.all(1) & valid.any(1)):
            values[view] = np.interp(bins, bins[valid[view]], values[view, valid[view]])
        return cls(values, valid, beam)

    def without(self, faulty: np.ndarray) -> "Sinogram":
        return self.filled(self.values, self.valid & ~faulty, self.beam)

    def variance(self) -> np.ndarray | None:
        """Of a raw scan, at one photon in the open beam: the reciprocal of the expected count."""
        if self.beam is None:
            return None
        # A value's own noise must not set its weight, or the fit leans to the values that came out low.
        smooth = ndimage.gaussian_filter1d(self.values, 1.5, axis=1, mode="nearest")
        return np.exp(smooth.clip(-1, smooth.min().clip(0, 20) + np.log(PATTERN_RANGE))) / self.beam


def margins(values: np.ndarray) -> np.ndarray:
    """The detector's two ends, as (side, view, bin)."""
    width = max(values.shape[1] // 25, 2)
    return np.stack([values[:, :width], values[:, -width:]])


def looks_transmitted(values: np.ndarray) -> bool:
    """Light is brightest beside the object, where line integrals are least, and it is never far below zero."""
    values = Sinogram.filled(values, np.isfinite(values)).values
    low, high = np.percentile(values, [1, 99])
    sides, middle = np.median(margins(values), (1, 2)), np.array_split(values, 3, 1)[1].mean()
    if high <= 0 or low < -0.05 * high:
        return False
    # An object that runs off one end of the detector leaves air at the other: near zero, and steady.
    dim = margins(values)[sides.argmin()]
    if np.percentile(dim, 90) < 0.03 * high and sides.max() < 0.9 * high:
        return False
    return bool(sides.max() > middle and sides.max() > 0.5 * (low + high))


def attenuation(counts: np.ndarray, flat: np.ndarray | None, dark: np.ndarray | None) -> Sinogram:
    """−log((counts − dark) / (flat − dark)). With no flat, the open beam is what shows beside the object."""
    dark = np.zeros(counts.shape[1]) if dark is None else dark
    with np.errstate(all="ignore"):
        signal = counts - dark
        beam = np.full(len(dark), _brightest(signal)) if flat is None else np.nan_to_num(flat - dark, nan=0, posinf=0)
        alive = beam > np.maximum(DEAD * ndimage.median_filter(beam, 15, mode="mirror"), 0.01 * np.median(beam))
        values = -np.log(signal / beam)
    if not alive.any():
        return Sinogram(np.zeros_like(counts), np.zeros(counts.shape, bool))
    relative = np.where(alive, beam / beam[alive].mean(), 1.0)
    sinogram = Sinogram.filled(values, alive & (beam > 0) & np.isfinite(values), relative)
    sinogram = sinogram.without(_zingers(sinogram.values))
    return replace(sinogram, values=sinogram.values - _drift(sinogram.values, sloping=flat is None))


def _brightest(signal: np.ndarray) -> float:
    """The open beam, at the brighter end of the detector, or wherever it shows if the object covers both."""
    signal = Sinogram.filled(signal, np.isfinite(signal)).values
    side, top = np.median(margins(signal), (1, 2)).max(), np.percentile(ndimage.uniform_filter1d(signal, 5), 99)
    if side > 0.85 * top:
        return float(side)
    return 1.0 if 0 < top <= 1.05 else float(top)  # already divided by the open beam


def _zingers(values: np.ndarray) -> np.ndarray:
    cross = np.array([[0, 1, 0], [1, 0, 1], [0, 1, 0]], bool)
    drop = ndimage.minimum_filter(values, footprint=cross, mode="mirror") - values
    return drop > max(ZINGER, 12 * np.median(np.abs(np.diff(values, axis=1))))


def _drift(values: np.ndarray, *, sloping: bool) -> np.ndarray:
    """What the air beside the object seems to absorb, as the source's strength changes from view to view."""
    ends = margins(values)
    levels = np.median(ends, 2)
    air = np.abs(np.percentile(levels, [5, 95], axis=1)).max(0) < 0.06 * np.percentile(values, 99)
    if not air.any():
        return np.zeros(1)
    steady = np.median(levels[air], 1)
    # Two readings of each view show how much of its change is the source's, and how much is noise.
    halves = levels if air.all() else np.stack([np.median(half, 1) for half in np.array_split(ends[air][0], 2, 1)])
    halves = halves - np.median(halves, 1, keepdims=True)
    shared, noise = halves.mean(0), np.var(halves[0] - halves[1]) / 4
    change = shared * max(0, 1 - 2 * noise / max(np.var(shared), 1e-300))
    across = np.linspace(steady[0], steady[-1], values.shape[1]) if sloping else steady.mean()
    return change[:, None] + across
