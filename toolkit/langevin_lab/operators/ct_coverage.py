"""How much of the half turn each ray stands for, so that a line measured twice counts once."""

import math
from typing import NamedTuple

import torch
from torch import Tensor

from langevin_lab.operators.ct_geometry import Geometry

TURN = 2 * math.pi
SAME_ANGLE = 1e-4  # radians
OFF_CENTRE = 0.05  # past this share of the detector, the lines that only its longer side sees get their full weight


class Circle(NamedTuple):
    """Views laid out on a circle. Those at one angle make a group."""

    angles: Tensor  # of each group, rising
    gaps: Tensor  # from each group to the next
    holes: Tensor  # whether that gap is a part that the scan left out
    groups: Tensor  # of each view
    period: float

    @classmethod
    def of(cls, angles: Tensor, period: float) -> "Circle":
        wrapped, order = ((angles + SAME_ANGLE) % period - SAME_ANGLE).sort()
        first = wrapped.diff(prepend=wrapped[:1] - 1) > SAME_ANGLE
        distinct = wrapped[first]
        gaps = distinct.diff(append=distinct[:1] + period)
        return cls(distinct, gaps, _holes(gaps), (first.cumsum(0) - 1)[order.argsort()], period)

    @property
    def step(self) -> float:
        """The mean spacing, where there are views."""
        return float(self.gaps[~self.holes].mean())

    @property
    def repeats(self) -> Tensor:
        """For each view, how many share its angle."""
        return self.groups.bincount()[self.groups]

    @property
    def cells(self) -> Tensor:
        """The angle that each view stands for."""
        gaps = self.gaps.where(~self.holes, self.step)
        return ((gaps + gaps.roll(1)) / 2)[self.groups] / self.repeats

    def depth(self, angles: Tensor) -> Tensor:
        """How far each angle lies inside the scanned arcs: negative in a hole, and infinite if there is none."""
        depth = torch.full_like(angles, math.inf)
        for start, gap in zip(self.angles[self.holes], self.gaps[self.holes], strict=True):
            from_middle = (angles - start - gap / 2 + self.period / 2) % self.period - self.period / 2
            depth = depth.minimum(from_middle.abs() - (gap - self.step) / 2)
        return depth


def _holes(gaps: Tensor) -> Tensor:
    """Up to two gaps that are wider than random angles would leave."""
    if len(gaps) < 3:
        return torch.zeros_like(gaps, dtype=torch.bool)
    rest = gaps.sort().values[:-2]
    return gaps > max((math.log(len(gaps)) + 2) * rest.mean(), 2 * rest[-1])


def shares(geometry: Geometry, detector: Geometry) -> Tensor:
    """Radians for each ray of `detector`, which may be wider than the real one: (view, bin), or (view, 1)."""
    circle = Circle.of(geometry.angles, TURN)
    before, after = geometry.center + 0.5, geometry.bins - 0.5 - geometry.center
    full_turn = not circle.holes.any() and circle.gaps.max() < math.pi / 2
    one_sided = full_turn and abs(before - after) > OFF_CENTRE * geometry.bins
    if not (geometry.fan or one_sided):
        return Circle.of(geometry.angles, math.pi).cells[:, None]
    if one_sided:
        short = min(before, after)
        towards_long = detector.offsets / geometry.pitch * math.copysign(1, after - before)
        own, opposite = (_rise((short + sign * towards_long) / min(2 * short + 1, 32)) for sign in (1, -1))
    else:  # Parker's weights, for arcs of any length
        angles, width = geometry.angles[:, None], max(math.radians(20), 2 * circle.step)
        own, opposite = (_rise(circle.depth(a) / width) for a in (angles, angles + math.pi - 2 * detector.tilts))
    return circle.cells[:, None] * own / (own + opposite).clamp(min=1e-30)


def _rise(x: Tensor) -> Tensor:
    """Smoothly from 0 at 0 to 1 at 1."""
    return (x.clamp(0, 1) * (math.pi / 2)).sin().square()
