"""Operators that see pixels directly: all of them, or some."""

from typing import Any

import torch
from numpy.typing import ArrayLike
from torch import Tensor
from torch.nn.functional import avg_pool2d, interpolate

from langevin_lab.errors import InputError
from langevin_lab.operators.base import LinearOperator, Size, as_tensor
from langevin_lab.settings import Settings
from langevin_lab.streams import stream


class Denoise(LinearOperator):
    """The identity."""

    axes = ("row", "column")
    capturable = True
    schedule = (5_000, 2_000)
    default_snr = 15.0

    def forward(self, x: Tensor) -> Tensor:
        return x.clone()

    def transpose(self, y: Tensor) -> Tensor:
        return self.forward(y)

    def invert(self, y: Tensor) -> Tensor:
        return self.forward(y)

    def tile(self, shape: tuple[int, int]) -> "Denoise":
        return Denoise(shape)


class Masked(LinearOperator):
    """An operator whose measurement has the image's shape, with zeros where `mask` is zero."""

    capturable = True
    schedule = (5_000, 2_000)
    observed: Tensor
    default_fraction: float

    def __init__(
        self, size: Size, fraction: float | None = None, mask: ArrayLike | None = None, *, seed: int = 0
    ) -> None:
        """A random `fraction` is measured, drawn from `seed`, unless `mask` says which."""
        super().__init__(size)
        self.fraction = Settings.of(fraction=fraction).fraction or self.default_fraction
        given = self.draw(stream(seed, "masks")) if mask is None else as_tensor(mask).cpu()
        if given.shape != self.shape:
            raise InputError(f"the mask has shape {tuple(given.shape)}; give one of the image's shape, {self.shape}")
        if given.is_complex() or not given.isfinite().all() or not given.max() > 0:
            raise InputError("the mask marks nothing as measured; give 1 where a value was measured and 0 elsewhere")
        self.observed = (given > given.max() / 2).float()

    def draw(self, generator: torch.Generator) -> Tensor:
        raise NotImplementedError

    def arrays(self) -> dict[str, Tensor]:
        return {"mask": self.observed}

    def options(self) -> dict[str, Any]:
        return {"fraction": self.fraction}


class Inpaint(Masked):
    """Keeps some pixels: by default a random half."""

    axes = ("row", "column")
    default_fraction = 0.5

    def draw(self, generator: torch.Generator) -> Tensor:
        return (torch.rand(self.shape, generator=generator) < self.fraction).float()

    def forward(self, x: Tensor) -> Tensor:
        return x * self.observed

    def transpose(self, y: Tensor) -> Tensor:
        return self.forward(y)

    def invert(self, y: Tensor) -> Tensor:
        """Fills each hole from the smallest neighbourhood that has measured pixels."""
        images = self.forward(y).reshape(1, -1, *self.shape)
        return _fill(images, self.observed[None, None]).reshape(y.shape)


def _fill(sums: Tensor, weights: Tensor) -> Tensor:
    means = sums / weights.clamp(min=1e-12)
    if max(sums.shape[-2:]) == 1:
        return means
    coarse = _fill(*(avg_pool2d(v, 3, 2, 1) for v in (sums, weights)))
    return torch.where(weights > 0, means, interpolate(coarse, sums.shape[-2:], mode="bilinear"))
