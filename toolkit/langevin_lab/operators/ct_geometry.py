"""Where a scan's rays run. Lengths are in pixels, angles in radians."""

import math
from dataclasses import dataclass, replace
from typing import Self

import torch
from torch import Tensor

SLACK = 1.5  # bins by which a detector may fall short of the image's corners and still count as covering them


@dataclass(frozen=True, eq=False)
class Geometry:
    """The detector is scaled to pass through the axis, which is at pixel `n // 2`.

    At angle 0 the bins run from left to right, and a fan's source is below the image.
    """

    shape: tuple[int, int]
    angles: Tensor  # float64
    bins: int
    center: float  # the axis's bin
    pitch: float = 1.0  # of the bins
    source: float = math.inf  # its distance from the axis

    @property
    def views(self) -> int:
        return len(self.angles)

    @property
    def fan(self) -> bool:
        return math.isfinite(self.source)

    @property
    def radius(self) -> float:
        """From the axis to the farthest pixel."""
        return math.hypot(self.shape[0] // 2, self.shape[1] // 2)

    @property
    def work(self) -> float:
        """About how many times a ray meets a pixel."""
        return math.prod(self.shape) * self.views * max(1, 1 / self.pitch)

    @property
    def rays_a_bin(self) -> int:
        """A bin that is wider than a pixel takes the mean of several rays, so that no pixel slips between them."""
        return max(1, math.ceil(self.pitch - 0.25))

    @property
    def offsets(self) -> Tensor:
        """Each bin's distance from the axis."""
        return (torch.arange(self.bins, dtype=torch.float64) - self.center) * self.pitch

    @property
    def tilts(self) -> Tensor:
        """Each bin's ray is the parallel beam's at the view's angle minus this."""
        return (self.offsets / self.source).atan()

    @property
    def margins(self) -> tuple[int, int]:
        """The bins that the detector lacks, before and after, to see the whole image in every view."""
        reach = self.radius / math.sqrt(1 - (self.radius / self.source) ** 2) / self.pitch
        before, after = (
            min(math.ceil(reach - have), 2 * self.bins) if reach - have > SLACK else 0
            for have in (self.center, self.bins - 1 - self.center)
        )
        return before, after

    def widened(self) -> Self:
        """With a detector that has its margins."""
        return replace(self, bins=self.bins + sum(self.margins), center=self.center + self.margins[0])

    def split(self, parts: int) -> Self:
        """With each bin cut into `parts`."""
        center = self.center * parts + (parts - 1) / 2
        return replace(self, bins=self.bins * parts, center=center, pitch=self.pitch / parts)

    def rays(self) -> tuple[Tensor, Tensor]:
        """A point on each ray and its unit direction, both (ray, 2) as (row, column)."""
        theta, offsets = self.angles[:, None], self.offsets
        rows, columns = self.shape[0] // 2 - offsets * theta.sin(), self.shape[1] // 2 + offsets * theta.cos()
        heading = theta - self.tilts if self.fan else theta
        points, directions = torch.stack([rows, columns], -1), torch.stack([heading.cos(), heading.sin()], -1)
        return points.flatten(0, 1), directions.expand_as(points).flatten(0, 1)
