"""Which axis of an array runs over the views, which over the slices and which along the detector."""

import math
import re

import numpy as np

from langevin_lab.errors import InputError
from langevin_lab.io.pictures import plain_channels
from langevin_lab.io.stored import ALL, Stored
from langevin_lab.scans.counts import Sinogram

LEAST_BINS = 8
SLAB_VALUES = 2**24  # read at once from a stack of projections, in which each slice touches every frame
AXES = {
    **dict.fromkeys(("view", "theta", "angle"), "view"),
    **dict.fromkeys(("slice", "row", "y", "z"), "slice"),
    **dict.fromkeys(("bin", "column", "x"), "bin"),
}

type Order = tuple[str, ...]


def parse_axes(text: str, ndim: int) -> Order | None:
    order = tuple(AXES.get(word.removesuffix("s"), "") for word in re.findall(r"\w+", text.lower()))
    return order if sorted(order) == sorted(["view", "bin", "slice"][:ndim]) else None


def grey(stored: Stored) -> Stored:
    """A sinogram that was saved as a colour picture loses its colour axis."""
    if stored.ndim == 3 and stored.shape[2] in (3, 4) and plain_channels(stored.read(slice(64))).ndim == 2:
        return stored.view([0, 1])
    return stored


def arrange(stored: Stored, count: int | None, *, raw: bool) -> Order | None:
    """The axes' names, or None if no axis has `count` views. `raw` arrays are likelier to be projections."""
    orders: list[Order]
    if stored.ndim == 2:
        orders = [("view", "bin"), ("bin", "view")]
    else:
        orders = [("slice", "view", "bin"), ("view", "slice", "bin")]
        if raw:
            orders.reverse()
        orders += [
            ("slice", "bin", "view"),
            ("view", "bin", "slice"),
            ("bin", "view", "slice"),
            ("bin", "slice", "view"),
        ]
    orders = [order for order in orders if count in (None, stored.shape[order.index("view")])]
    for axis, least in (("bin", LEAST_BINS), ("view", 4)):
        orders = [order for order in orders if stored.shape[order.index(axis)] >= least] or orders
    if stored.path.is_dir():  # a file is a sinogram or a projection
        orders = [order for order in orders if order[0] != "bin" and order[-1] != "slice"] or orders
    if len(orders) < 2:
        return orders[0] if orders else None
    # Every view holds the whole object, so all have about the same sum. Any other reading fails that.
    unevenness = [_unevenness(Slices(stored, order)) for order in orders[: 3 if count is None else None]]
    limit = max(4 * min(unevenness), 0.08)
    return next(order for order, found in zip(orders, unevenness, strict=False) if found <= limit)


def _unevenness(slices: "Slices") -> float:
    try:
        sinogram = slices[slices.count // 2].astype(np.float64)
    except InputError:  # it is for the reading that is chosen to say so
        return math.inf
    sums = Sinogram.filled(sinogram, np.abs(sinogram) < np.finfo(np.float32).max).values.sum(1)
    return float(np.ptp(np.percentile(sums, [5, 95])) / np.abs(sums).mean()) if sums.any() else math.inf


class Slices:
    """The sinograms of an array, as (view, bin). When they are read in order, projections are read in slabs."""

    def __init__(self, stored: Stored, order: Order) -> None:
        self.stored = stored.view([order.index(axis) for axis in ("slice", "view", "bin") if axis in order])
        self.count = self.stored.shape[0] if "slice" in order else 1
        self.views, self.bins = self.stored.shape[-2:]
        self.projections = "slice" in order[1:]
        self._start, self._slab = -2, np.zeros((0, 0, 0))

    def __getitem__(self, index: int) -> np.ndarray:
        if self.stored.ndim == 2:
            return self.stored.read(ALL)
        if not 0 <= index - self._start < len(self._slab):
            onward = self.projections and index == self._start + len(self._slab)
            depth = max(SLAB_VALUES // (self.views * self.bins), 1) if onward else 1
            self._start, self._slab = index, self.stored.read(slice(index, index + depth))
        return self._slab[index - self._start]


def chosen_slices(asked: int | str | None, count: int, name: str) -> range:
    if asked in (None, "all"):
        return range(count)
    bounds = [asked, asked + 1] if isinstance(asked, int) else [int(n) if n else None for n in str(asked).split(":")]
    if not (chosen := range(count)[slice(*bounds)]):
        raise InputError(f"slice is {asked}, but {name} has {count:,}; give slices from 0 to {count - 1:,}")
    return chosen
