"""A scan as problems, one a slice. What the slices share is found once."""

import math
from functools import cached_property
from typing import Any

import numpy as np

from langevin_lab.errors import InputError
from langevin_lab.operators.ct import MAX_BINS, Tomography
from langevin_lab.problem import Problem
from langevin_lab.scans import counts, stripes, views
from langevin_lab.scans.axis import Axis, find_axis, settle
from langevin_lab.scans.counts import Sinogram
from langevin_lab.scans.layout import chosen_slices
from langevin_lab.scans.source import Source
from langevin_lab.settings import MAX_SIDE, NOISE_SETTINGS

LEAST_VALID = 0.5  # of a sinogram's values
CENTER_NAMES = ("center", "centre", "rotation_center", "center_of_rotation")


class Scan:
    """The views that `every` drops still help to find the axis and the stripes."""

    def __init__(self, source: Source) -> None:
        self.source, self.settings, slices = source, source.settings, source.slices
        middle = slices.count // 2 if slices.projections else None
        asked = self.settings.slice
        self.chosen = chosen_slices(middle if asked is None else asked, slices.count, source.name)
        self.many = "slice" in source.order and not isinstance(middle if asked is None else asked, int)
        self.by_file = not slices.projections  # in a folder, each slice is one file
        self.size = self.settings.size or slices.bins
        if self.size > MAX_SIDE:
            raise InputError(
                f"{source.name} has {slices.bins:,} bins, past an image's limit of {MAX_SIDE:,}; give --size"
            )
        self.binning = max(slices.bins // self.size, math.ceil(slices.bins / MAX_BINS))
        self.bin_width = source.lengths.get("bin_width", 1.0)
        self.fan: dict[str, Any] = {name: length for name, length in source.lengths.items() if name != "bin_width"}
        self._operator: tuple[Any, Tomography] | None = None
        self._survey()

    def _survey(self) -> None:
        """Finds the kind of data, the angles and the axis, from up to three slices."""
        picks = sorted({self.chosen[len(self.chosen) * share // 4] for share in (1, 2, 3)})
        raw = self._read(picks)
        self.transmitted = self._is_transmitted(list(raw.values()))
        samples = sorted(
            (self._integrals(values, index) for index, values in raw.items()), key=lambda s: -s.values.var()
        )
        focus = sum(self.fan.values()) / self.bin_width if self.fan else None
        listed, clearest = self.source.angles, self._levelled(samples[0], None)[0].values
        self.angles = views.evenly(clearest, self.settings.angle_range, focus) if listed is None else listed
        self.reversed = focus is not None and views.source_is_opposite(clearest, self.angles, focus)
        self._focus = focus and (-focus if self.reversed else focus)
        self.axis = self._stated_axis() or self._shared_axis(samples)

    def _stated_axis(self) -> tuple[float, str] | None:
        bins, center = self.source.slices.bins, self.settings.center
        if isinstance(center, str):
            noted = self.source.number(CENTER_NAMES)
            return (noted, "file") if noted is not None and 0 < noted < bins - 1 else None
        if not 0 <= center <= bins - 1:
            raise InputError(f"center is {center:g}, off the detector; give a bin from 0 to {bins - 1:,}, or auto")
        return center, "given"

    def _shared_axis(self, samples: list[Sinogram]) -> tuple[float, str] | None:
        """None if the slices disagree, as unrelated sinograms or a tilted axis do. Each then finds its own."""
        found = [self._find_axis(sinogram) for sinogram in samples]
        sure = [axis.center for axis in found if axis.error < 0.1]
        if sure and np.ptp(sure) > 1:
            return None
        return self._settled(min(found, key=lambda axis: axis.error))

    def _find_axis(self, sinogram: Sinogram) -> Axis:
        """Stripes pull on the axis, and it takes the axis to tell them from rings in the object."""
        rough = find_axis(sinogram.values, self.angles, self._focus)
        levelled = self._levelled(sinogram, rough.center)[0].values
        return rough if np.array_equal(levelled, sinogram.values) else find_axis(levelled, self.angles, self._focus)

    def _settled(self, found: Axis) -> tuple[float, str]:
        bins = self.source.slices.bins
        center, known = settle(found, bins)
        # Distances describe a scanner that was lined up on the very middle of its detector.
        return (bins - 1) / 2 if known == "assumed" and self.fan else center, known

    def _read(self, picks: list[int]) -> dict[int, np.ndarray]:
        """Those that can be read. Any other fails alone, when its turn comes."""
        found = {}
        for index in picks:
            try:
                found[index] = self.source.slices[index].astype(np.float64)
            except InputError:
                if not found and index == picks[-1]:
                    raise
        return found

    def _is_transmitted(self, samples: list[np.ndarray]) -> bool:
        if self.settings.data == "attenuation" and (self.settings.flats or self.settings.darks):
            raise InputError("flats and darks correct raw counts, but data is attenuation; leave out one or the other")
        if self.settings.data != "auto":
            return self.settings.data == "transmission"
        return bool(self.source.frames) or 2 * sum(map(counts.looks_transmitted, samples)) > len(samples)

    def _integrals(self, values: np.ndarray, index: int) -> Sinogram:
        if self.transmitted:
            return counts.attenuation(values, self.source.frame("flats", index), self.source.frame("darks", index))
        return Sinogram.filled(values, np.abs(values) < np.finfo(np.float32).max)

    def _levelled(self, sinogram: Sinogram, center: float | None) -> tuple[Sinogram, float]:
        return (
            stripes.suppress(sinogram, center, self.source.angles)
            if self.settings.stripes == "auto"
            else (sinogram, 0.0)
        )

    def problem(self, number: int) -> Problem:
        """The problem of the `number`-th of the chosen slices."""
        index = self.chosen[number]
        sinogram = self._integrals(self.source.slices[index].astype(np.float64), index)
        if sinogram.valid.mean() <= LEAST_VALID:
            fault = "NaN or infinite, or no brighter than the dark" if self.transmitted else "NaN, infinite or vast"
            remedy = "check the flats, the darks and --data" if self.transmitted else "replace them"
            raise InputError(f"{1 - sinogram.valid.mean():.0%} of the sinogram's values are {fault}; {remedy}")
        center, known = self.axis or self._settled(self._find_axis(sinogram))
        sinogram, stripe_rms = self._levelled(sinogram, center)
        facts = self.facts | {"center": center, "center_from": known}
        facts |= {"slice": index} if self.source.slices.count > 1 else {}
        facts |= {"left_out": int((~sinogram.valid).sum()), "stripe_rms": stripe_rms}
        return self._pose(sinogram, center, facts)

    @cached_property
    def facts(self) -> dict[str, Any]:
        magnification = sum(self.fan.values()) / self.fan["source_distance"] if self.fan else 1
        return {
            "data": "transmission" if self.transmitted else "attenuation",
            "axes": ",".join(self.source.order),
            "first_angle": round(float(self.angles[0]), 6),
            "last_angle": round(float(self.angles[-1]), 6),
            "pixel_size": self.bin_width / magnification * self.source.slices.bins / self.size,
            "length_unit": "mm" if self.source.lengths else "bin",
            **({"binning": self.binning} if self.binning > 1 else {}),
            **({"source_side": "opposite"} if self.reversed else {}),
        }

    def _pose(self, sinogram: Sinogram, center: float, facts: dict[str, Any]) -> Problem:
        valid = self._thinned(sinogram.valid.astype(float))
        values, variance = self._thinned(sinogram.values), sinogram.variance()
        operator = self._build(center, valid >= 0.5)
        noise, origin = self.settings.given(NOISE_SETTINGS), {}
        if variance is not None:
            variance = self._thinned(variance) / self.binning
        if "photons" in noise and variance is not None:  # the open beam's count, from which the noise follows
            origin, noise = noise, {"sigma": math.sqrt(variance[valid >= 0.5].mean() / noise["photons"])}
        elif noise and self.binning > 1:  # it is given for the file's bins, and averaging lowers it
            ((name, level),), factor = noise.items(), self.binning
            lowered = {
                "sigma": level / math.sqrt(factor),
                "photons": level * factor,
                "snr": level + 10 * math.log10(factor),
            }
            origin, noise = noise, {name: lowered[name]}
        return Problem(operator, values, **noise, variance=variance, origin=origin, facts=facts)

    def _thinned(self, values: np.ndarray) -> np.ndarray:
        """The kept views, with bins averaged to about a pixel's width."""
        kept = values[:: self.settings.every, : values.shape[1] // self.binning * self.binning]
        return kept.reshape(len(kept), -1, self.binning).mean(2)[:, :: -1 if self.reversed else 1]

    def _build(self, center: float, observed: np.ndarray) -> Tomography:
        """Slices with the same axis share their matrices."""
        key, bins = (center, observed.tobytes()), observed.shape[1]
        if self._operator is not None and self._operator[0] != key and self._operator[0][0] == center:
            self._operator = key, self._operator[1].observing(observed)
        if self._operator is None or self._operator[0] != key:
            center = min((center + 0.5) / self.binning - 0.5, bins - 1)
            usual = self.size == self.source.slices.bins
            self._operator = (
                key,
                Tomography(
                    self.size,
                    angles=self.angles[:: self.settings.every] + 180 * self.reversed,
                    bins=bins,
                    center=bins - 1 - center if self.reversed else center,
                    bin_width=self.bin_width * self.binning,
                    pixel_size=None if usual else self.facts["pixel_size"],
                    observed=observed,
                    **self.fan,
                ),
            )
        return self._operator[1]
