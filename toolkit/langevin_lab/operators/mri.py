"""Single-coil Cartesian MRI of a real image."""

import torch
from torch import Tensor

from langevin_lab.operators.pixels import Masked


class MRI(Masked):
    """Complex k-space, centred on index `n // 2` as the image is, from the unitary Fourier transform.

    By default a quarter of the columns are measured: the central third of those, and the rest at random.
    """

    axes = ("frequency_row", "frequency_column")
    default_fraction = 0.25

    def draw(self, generator: torch.Generator) -> Tensor:
        width = self.shape[1]
        count = max(1, round(self.fraction * width))
        distance = (torch.arange(width) - width // 2).abs()
        priority = torch.rand(width, generator=generator) * (1 + 4 * distance / width) - 4 * (distance <= count / 6)
        return torch.zeros(self.shape).index_fill_(1, priority.argsort()[:count], 1)

    def forward(self, x: Tensor) -> Tensor:
        return (
            torch.fft.fftshift(torch.fft.fft2(torch.fft.ifftshift(x, (-2, -1)), norm="ortho"), (-2, -1)) * self.observed
        )

    def transpose(self, y: Tensor) -> Tensor:
        image = torch.fft.ifft2(torch.fft.ifftshift(y * self.observed, (-2, -1)), norm="ortho")
        return torch.fft.fftshift(image.real, (-2, -1))

    def invert(self, y: Tensor) -> Tensor:
        """Zero filling."""
        return self.transpose(y)
