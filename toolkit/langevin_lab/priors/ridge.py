"""The convex ridge regulariser, g(x) = Σᵢ Σ_pixels ψᵢ(wᵢ ∗ x)."""

import math
from typing import Self

import torch
from torch import Tensor
from torch.nn.functional import conv2d, conv_transpose2d, one_hot, pad
from torch.nn.grad import conv2d_weight

from langevin_lab.operators.blur import mirrored
from langevin_lab.priors.cosines import cosine_filters, cosines
from langevin_lab.state import Stateful

SIDE = 5
KNOTS = (0.008, 0.032, 0.25)  # where each ψᵢ′ bends, for images with peak 1
SLOPE_GAIN = 4  # log slopes learn this much faster than filter taps


class Ridge(Stateful):
    """Each filter has zero mean and unit norm, and sees brightness or one of two hues.

    Each ψᵢ′ is the linear spline Σₖ aᵢₖ clip(t, ±bₖ) with aᵢₖ > 0. So it rises, and g is convex, for every value of
    the flat vector `theta`. Images are (batch, channel, row, column), and continue as their mirror image.
    """

    # Of a copy that was tuned on one kind of problem: their `detail_noise`, and the regulariser for sharper data.
    fallback: "tuple[float, Ridge] | None" = None

    def __init__(self, taps: Tensor, slopes: Tensor, hues: Tensor, unit: float = 1.0) -> None:
        """`hues` is 0 for a filter on brightness, else 1 or 2. `unit` is the user's intensity that counts as 1."""
        self.hues, self.unit = hues, unit
        self.theta = torch.cat([taps.flatten(), slopes.log().flatten() / SLOPE_GAIN])
        self._channels = 3 if hues.any() else 1
        self._colours = cosines(self._channels).to(hues.device)[hues, :, None, None]

    @classmethod
    def initial(cls, channels: int, unit: float, device: torch.device) -> Self:
        """Small cosine filters, the finest first, and stiffer on hue than on brightness."""
        shapes = torch.cat(
            [pad(cosine_filters(n)[1:, 0], [(SIDE - n) // 2, (SIDE - n + 1) // 2] * 2) for n in (2, 3, 5)]
        )
        counts = (16, 8, 8)[:channels]
        hues = torch.arange(channels).repeat_interleave(torch.tensor(counts))
        slopes = torch.where(hues > 0, 8.0, 1.0)[:, None] * torch.tensor([70.0, 5.0, 0.2])
        return cls(torch.cat([shapes[:n] for n in counts]).to(device), slopes.to(device), hues.to(device), unit)

    @property
    def channels(self) -> int:
        return self._channels

    def to(self, device: torch.device, channels: int) -> "Ridge":
        """This regulariser for images of `channels`. A grey one treats hues as brightness; a colour one drops them."""
        if (device, channels) == (self.theta.device, self.channels):
            return self
        taps, slopes, hues = (part.to(device) for part in (*self.pieces(), self.hues))
        if channels > self.channels:
            taps, slopes, hues = taps.repeat(3, 1, 1), slopes.repeat(3, 1), torch.cat([hues, hues + 1, hues + 2])
        elif channels < self.channels:  # brightness is √3 times the grey value, and ψ is near |t|
            taps, slopes, hues = taps[hues == 0], math.sqrt(3) * slopes[hues == 0], hues[hues == 0]
        return Ridge(taps, slopes, hues, self.unit)

    def weighted(self, factor: float) -> "Ridge":
        """A copy, times `factor`."""
        taps, slopes = self.pieces()
        return Ridge(taps, factor * slopes, self.hues, self.unit)

    def pieces(self, theta: Tensor | None = None) -> tuple[Tensor, Tensor]:
        """Each filter's taps, (filter, row, column), and the slopes aᵢₖ."""
        raw, logs = (self.theta if theta is None else theta).tensor_split([len(self.hues) * SIDE**2])
        raw = raw.view(len(self.hues), -1)
        taps = raw - raw.mean(1, keepdim=True)
        return (taps / taps.norm(dim=1, keepdim=True)).view(-1, SIDE, SIDE), (SLOPE_GAIN * logs).exp().view(
            len(raw), -1
        )

    def parts(self, theta: Tensor | None = None) -> tuple[Tensor, Tensor]:
        """The filters wᵢ, (filter, channel, row, column), and the slopes aᵢₖ."""
        taps, slopes = self.pieces(theta)
        return taps[:, None] * self._colours, slopes

    def profiles(self, t: Tensor) -> Tensor:
        """ψᵢ(t), as (filter, t)."""
        return self.pieces()[1] @ torch.stack([_huber(t, knot) for knot in KNOTS])

    def energy(self, x: Tensor) -> Tensor:
        filters, slopes = self.parts()
        responses = conv2d(_extend(x), filters)
        return (torch.stack([_huber(responses, knot).sum((2, 3)) for knot in KNOTS], -1) * slopes).sum((1, 2))

    def gradient(self, x: Tensor, theta: Tensor | None = None) -> Tensor:
        """∇ₓg = Wᵀψ′(Wx)."""
        filters, slopes = self.parts(theta)
        return _fold(conv_transpose2d(_influence(conv2d(_extend(x), filters), slopes), filters))

    def gradients(self, x: Tensor) -> tuple[Tensor, Tensor]:
        """∇ₓg, and ∇_θ g for each pixel on average. They share one pass of the filters."""
        with torch.enable_grad():
            theta = self.theta.detach().requires_grad_()
            filters, slopes = self.parts(theta)
        extended = _extend(x)
        responses = conv2d(extended, filters.detach())
        influence = _influence(responses, slopes.detach())
        by_filter = conv2d_weight(extended, filters.shape, influence)
        by_slope = torch.stack([_huber(responses, knot).sum((0, 2, 3)) for knot in KNOTS], 1)
        with torch.enable_grad():
            (by_theta,) = torch.autograd.grad((filters * by_filter).sum() + (slopes * by_slope).sum(), theta)
        return _fold(conv_transpose2d(influence, filters.detach())), by_theta / x[:, 0].numel()

    def curvature(self, shape: tuple[int, ...]) -> Tensor:
        """The diagonal of g's largest Hessian, in the cosine basis of hue, row and column."""
        taps, slopes = self.pieces()
        overlaps = conv2d(taps[None], taps[:, None], padding=SIDE - 1, groups=len(taps))[0]
        overlaps = torch.tensordot(one_hot(self.hues, self.channels).T * slopes.sum(1), overlaps, 1)
        lags = torch.arange(1 - SIDE, SIDE, device=taps.device)
        down, right = ((math.pi / n * torch.arange(n, device=lags.device)[:, None] * lags).cos() for n in shape)
        return (down @ overlaps @ right.T).clamp(min=0)


def _huber(t: Tensor, knot: float) -> Tensor:
    clipped = t.clamp(-knot, knot)
    return clipped * torch.add(t, clipped, alpha=-0.5)


def _influence(responses: Tensor, slopes: Tensor) -> Tensor:
    total = responses.clamp(-KNOTS[0], KNOTS[0]) * slopes[:, :1, None]
    for knot, slope in zip(KNOTS[1:], slopes.T[1:], strict=True):
        total.addcmul_(responses.clamp(-knot, knot), slope[:, None, None])
    return total


def _sources(length: int, device: torch.device) -> Tensor:
    return mirrored(length, SIDE // 2, length + SIDE - 1, device)


def _extend(x: Tensor) -> Tensor:
    for axis in (2, 3):
        x = x.index_select(axis, _sources(x.shape[axis], x.device))
    return x.contiguous(memory_format=torch.channels_last)


def _fold(x: Tensor) -> Tensor:
    """The adjoint of `_extend`."""
    x = x.contiguous()
    for axis in (2, 3):
        length = x.shape[axis] - SIDE + 1
        x = torch.zeros_like(x.narrow(axis, 0, length)).index_add(axis, _sources(length, x.device), x)
    return x
