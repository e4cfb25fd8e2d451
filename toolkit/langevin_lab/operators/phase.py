"""Phase retrieval from coded diffraction patterns."""

import math
from typing import Any

import torch
from numpy.typing import ArrayLike
from torch import Tensor

from langevin_lab.errors import InputError
from langevin_lab.operators.base import LinearOperator, Operator, Size, as_tensor
from langevin_lab.settings import Settings
from langevin_lab.streams import stream


class CodedDiffraction(Operator):
    """|F(Dₖx)| for masks Dₖ and the unitary Fourier transform F, as (mask, row, column).

    `masks` of them are drawn from `seed`, unless `mask` gives them. Images are non-negative, which fixes the sign.
    """

    homogeneous = True
    axes = ("mask", "frequency_row", "frequency_column")
    capturable = True
    schedule = (5_000, 2_000)
    default_snr = 15.0

    def __init__(
        self, size: Size, masks: int = 3, mask_kind: str = "bipolar", mask: ArrayLike | None = None, *, seed: int = 0
    ) -> None:
        super().__init__(size)
        Settings.of(masks=masks, mask_kind=mask_kind)
        if mask is None:
            draws = torch.rand(masks, *self.shape, generator=stream(seed, "masks"))
            given = torch.where(draws < 0.5, -1.0, 1.0) if mask_kind == "bipolar" else (2j * math.pi * draws).exp()
        else:
            given = as_tensor(mask).cpu()
        if given.ndim > 3 or given.shape[-2:] != self.shape or not given.isfinite().all() or not given.any():
            raise InputError(
                f"the masks have shape {tuple(given.shape)}; give finite masks, each of shape {self.shape}"
            )
        self.masks = given.reshape(-1, *self.shape).to(torch.complex64 if given.is_complex() else torch.float32)

    def field(self, x: Tensor) -> Tensor:
        return torch.fft.fft2(self.masks * x.unsqueeze(-3), norm="ortho")

    def forward(self, x: Tensor) -> Tensor:
        return self.field(x).abs()

    def linearise(self, x: Tensor, y: Tensor) -> tuple[LinearOperator, Tensor]:
        if self.masks.is_complex():
            return _KnownPhase(self, x), y
        linear = _KnownPhaseReal(self, x)
        mirrored = y.flip(-2, -1).roll((1, 1), (-2, -1))
        half = slice(len(linear.paired))
        return linear, torch.where(linear.paired, (y + mirrored)[..., half] / math.sqrt(2), y[..., half])

    def arrays(self) -> dict[str, Tensor]:
        return {"mask": self.masks}

    def options(self) -> dict[str, Any]:
        return {"masks": len(self.masks), "mask_kind": "uniform" if self.masks.is_complex() else "bipolar"}


class _Derivative(LinearOperator):
    """The field's component along the phase that it has at one image."""

    def __init__(self, source: CodedDiffraction, anchor: Tensor) -> None:
        super().__init__(source.shape)
        self.source, self.device = source, anchor.device
        self.phase = source.field(anchor).sgn()
        self.norm = float(source.masks.abs().square().sum(0).max().sqrt())
        self.preconditioned_norm = 1.0
        self.gain = float(source.masks.abs().square().sum(0).mean()) / 2  # half of each value is its unseen phase
        self.boost = self.norm**2 / self.gain

    def invert(self, y: Tensor) -> Tensor:
        # Scaling the anchor changes no phase, so its direction is seen in full, and the rest at half strength.
        x = self.transpose(y) / self.norm**2
        return x + self.transpose(y - self.forward(x)) / self.gain


class _KnownPhase(_Derivative):
    def forward(self, x: Tensor) -> Tensor:
        return (self.source.field(x) * self.phase.conj()).real

    def transpose(self, y: Tensor) -> Tensor:
        return (torch.fft.ifft2(y * self.phase, norm="ortho") * self.source.masks.conj()).real.sum(-3)


class _KnownPhaseReal(_Derivative):
    """Real masks measure each frequency twice, so half the plane holds everything, at half the cost."""

    def __init__(self, source: CodedDiffraction, anchor: Tensor) -> None:
        super().__init__(source, anchor)
        columns = torch.arange(self.shape[1] // 2 + 1, device=self.device)
        self.paired = 2 * columns % self.shape[1] != 0
        weight = torch.where(self.paired, math.sqrt(2), 1.0)
        phase = self.phase[..., : len(columns)]
        self.analysis, self.synthesis = (phase * weight).conj().resolve_conj(), phase / weight

    def forward(self, x: Tensor) -> Tensor:
        return (torch.fft.rfft2(self.source.masks * x.unsqueeze(-3), norm="ortho") * self.analysis).real

    def transpose(self, y: Tensor) -> Tensor:
        return (torch.fft.irfft2(y * self.synthesis, self.shape, norm="ortho") * self.source.masks).sum(-3)
