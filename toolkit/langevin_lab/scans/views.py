"""The angle of each view: from a list, or from an arc and what the sinogram shows of it."""

import numpy as np
from scipy import ndimage

from langevin_lab.errors import InputError
from langevin_lab.io.angles import Angles
from langevin_lab.scans.axis import find_axis, moments, opposite_views, truncated


def in_degrees(angles: Angles, asked_unit: str, name: str) -> np.ndarray:
    values, stated = angles
    if not np.isfinite(values).all():
        raise InputError(f"some angles in {name} are NaN or infinite; give one finite angle a view")
    if len(values) > 1 and not np.ptp(values):
        raise InputError(
            f"every angle in {name} is {values[0]:g}; give the views' angles with --angles or --angle-range"
        )
    if (stated if asked_unit == "auto" else asked_unit) == "radians":
        return np.rad2deg(values)
    if asked_unit == "auto" and len(values) > 1 and np.ptp(values) < 2.1 * np.pi:
        raise InputError(
            f"the angles in {name} span only {np.ptp(values):.4g}, so they look like radians; give --angle-unit "
            "radians, or degrees if the arc is that short"
        )
    return values


def evenly(values: np.ndarray, arc: float | None, focus: float | None) -> np.ndarray:
    """Even angles over `arc`, without its far end unless the last view repeats the first.

    With no `arc` it is 180°, unless the sinogram is plainly a full turn.
    """
    if arc == 0:
        raise InputError("angle_range is 0; give the arc that the views span, in degrees")
    if arc is None:
        arc = 360 if focus is not None or _full_turn(values) else 180
    angles = np.arange(len(values)) * (arc / len(values))
    if len(values) < 8 or arc % 180 or (arc % 360 and focus is not None):
        return angles
    closed = np.linspace(0, arc, len(values))
    if arc % 360 == 0:
        return closed if _repeats(values, None) else angles
    axes = [find_axis(values, each) for each in (angles, closed)]
    # Where two views alone give the axis, it can always be moved to make them agree.
    axis = axes[0] if truncated(values) else axes[1]
    return (
        closed
        if np.isfinite(axis.error) and axes[1].misfit < axes[0].misfit and _repeats(values, axis.center)
        else angles
    )


def _repeats(values: np.ndarray, mirror: float | None) -> bool:
    """Whether the last view is much nearer to the first, or its mirror image about a bin, than neighbours are."""
    first, second, earlier, last = ndimage.gaussian_filter1d(values[[0, 1, -2, -1]], 1.5, axis=1, mode="nearest")
    step, bins = min(np.var(first - second), np.var(last - earlier)), np.arange(len(first))
    if mirror is not None:
        first = ndimage.map_coordinates(first, [2 * mirror - bins], order=3, cval=np.nan)
    return bool(np.nanvar(last - first) < 0.5 * step)


def _full_turn(values: np.ndarray) -> bool:
    """Whether its second half mirrors its first, and half a turn cannot explain it."""
    if len(values) < 12:
        return False
    turn = np.arange(len(values)) * (360 / len(values))
    whole = opposite_views(values, turn)
    if truncated(values):
        return whole.misfit < 0.1 * min(opposite_views(values, turn / 2).misfit, 0.3)
    return whole.misfit < 0.1 and moments(values, turn).misfit < 0.3 * moments(values, turn / 2).misfit


def source_is_opposite(values: np.ndarray, angles: np.ndarray, focus: float) -> bool:
    """Whether a fan's source starts on the other side of the object. Read the usual way, that would blur the image."""
    usual, opposite = (find_axis(values, angles, side * focus).misfit for side in (1, -1))
    return bool(np.ptp(angles) > 180 and opposite < 0.5 * usual < np.inf)
