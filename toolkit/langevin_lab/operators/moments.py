"""The Helgason-Ludwig conditions: what all views of one object have in common, whatever the object.

About the axis, the n-th moment of a parallel view is a trigonometric polynomial of degree n in the view's angle.
"""

import numpy as np


def polynomials(bins: int, center: float, highest: int, reach: float | None = None) -> np.ndarray:
    """Legendre's polynomials about the axis, as (bin, degree). `reach` is the distance at which they end."""
    reach = reach or max(center, bins - 1 - center) + 1
    return np.polynomial.legendre.legvander((np.arange(bins) - center) / reach, highest)


def harmonics(angles: np.ndarray, degree: int) -> np.ndarray:
    """An orthonormal basis, as (view, term), of the ways in which a moment can change with the angle, in degrees."""
    phases = np.outer(np.deg2rad(angles), np.arange(degree % 2, degree + 1, 2))
    basis, sizes, _ = np.linalg.svd(np.hstack([np.cos(phases), np.sin(phases)]), full_matrices=False)
    return basis[:, sizes > 1e-9 * sizes[0]]
