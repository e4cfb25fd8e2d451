"""The convex ridge regulariser, g(x) = Σᵢ Σ_pixels ψᵢ(wᵢ ∗ x)."""

import math
from typing import Self

import torch
from torch import Tensor
from torch.nn.functional import conv2d, conv_transpose2d, pad
from torch.nn.grad import conv2d_weight

from langevin_lab.priors.cosines import cosine_filters, cosines
from langevin_lab.state import Stateful

SIDE = 5
KNOTS = (0.008, 0.032, 0.25)  # where each ψᵢ′ bends, for images with peak 1
SLOPE_GAIN = 8  # log slopes learn this much faster than filter taps


class Ridge(Stateful):
    """Each filter has zero mean and unit norm. Each ψᵢ′ is the linear spline Σₖ aᵢₖ clip(t, ±bₖ) with aᵢₖ > 0.

    So ψᵢ′ rises, and g is convex, for every value of the flat vector `theta`.
    Images are (batch, channel, row, column), and continue as their mirror image unless they are `periodic`.
    """

    def __init__(self, filters: Tensor, slopes: Tensor, unit: float = 1.0) -> None:
        """`unit` is the intensity, in the user's units, that counts as 1."""
        self._shape, self.unit = filters.shape, unit
        self.theta = torch.cat([filters.flatten(), slopes.log().flatten() / SLOPE_GAIN])

    @classmethod
    def initial(cls, channels: int, unit: float, device: torch.device) -> Self:
        """Small cosine filters on brightness and, more stiffly, on each hue."""
        shapes = torch.cat([pad(cosine_filters(n)[1:], [(SIDE - n) // 2, (SIDE - n + 1) // 2] * 2) for n in (2, 3, 5)])
        counts = (24,) if channels == 1 else (16, 8, 8)
        filters = torch.cat([hue[:, None, None] * shapes[:n] for hue, n in zip(cosines(channels), counts, strict=True)])
        strength = torch.where(torch.arange(len(filters)) < counts[0], 1.0, 8.0)
        slopes = strength[:, None] * torch.tensor([150.0, 15.0, 1.0])
        return cls(filters.to(device), slopes.to(device), unit)

    @property
    def channels(self) -> int:
        return self._shape[1]

    def to(self, device: torch.device, channels: int) -> "Ridge":
        """This regulariser for images of `channels`. A grey one treats colours alike; a colour one sees grey as R = G = B."""
        if (device, channels) == (self.theta.device, self.channels):
            return self
        filters, slopes = (part.to(device) for part in self.parts())
        if channels > self.channels:
            filters = torch.cat([filters * hue[:, None, None] for hue in cosines(channels).to(device)])
            slopes = slopes.repeat(channels, 1)
        elif channels < self.channels:
            filters = filters.sum(1, keepdim=True)
            # With the filter at unit norm, its response shrinks by this much. ψ is near |t|, so its slope makes up for it.
            norms = filters.flatten(1).norm(dim=1)
            filters, slopes = filters[norms > 0.1], (slopes * norms[:, None])[norms > 0.1]
        return Ridge(filters, slopes, self.unit)

    def parts(self, theta: Tensor | None = None) -> tuple[Tensor, Tensor]:
        """The filters wᵢ and the slopes aᵢₖ."""
        taps, logs = (self.theta if theta is None else theta).tensor_split([math.prod(self._shape)])
        filters = taps.view(self._shape) - taps.view(self._shape).mean((2, 3), keepdim=True)
        filters = filters / filters.flatten(1).norm(dim=1).view(-1, 1, 1, 1)
        return filters, (SLOPE_GAIN * logs).exp().view(len(filters), -1)

    def profiles(self, t: Tensor) -> Tensor:
        """ψᵢ(t), as (filter, t)."""
        return self.parts()[1] @ torch.stack([_huber(t, knot) for knot in KNOTS])

    def energy(self, x: Tensor, *, periodic: bool = False) -> Tensor:
        filters, slopes = self.parts()
        responses = conv2d(_extend(x, periodic), filters)
        return torch.stack(
            [_huber(responses, knot).sum((2, 3)) @ a for knot, a in zip(KNOTS, slopes.T, strict=True)]
        ).sum(0)

    def gradient(self, x: Tensor, *, periodic: bool = False, theta: Tensor | None = None) -> Tensor:
        """∇ₓg = Wᵀψ′(Wx)."""
        filters, slopes = self.parts(theta)
        return _fold(conv_transpose2d(_influence(conv2d(_extend(x, periodic), filters), slopes), filters), periodic)

    def gradients(self, x: Tensor, *, periodic: bool) -> tuple[Tensor, Tensor]:
        """∇ₓg, and ∇_θ g for each pixel on average. They share one pass of the filters."""
        with torch.enable_grad():
            theta = self.theta.detach().requires_grad_()
            filters, slopes = self.parts(theta)
        extended = _extend(x, periodic)
        responses = conv2d(extended, filters)
        influence = _influence(responses, slopes)
        by_filter = conv2d_weight(extended, filters.shape, influence)
        by_slope = torch.stack([_huber(responses, knot).sum((0, 2, 3)) for knot in KNOTS], 1)
        with torch.enable_grad():
            (by_theta,) = torch.autograd.grad((filters * by_filter).sum() + (slopes * by_slope).sum(), theta)
        return _fold(conv_transpose2d(influence, filters), periodic), by_theta / x[:, 0].numel()

    def curvature(self, shape: tuple[int, int], theta: Tensor | None = None) -> Tensor:
        """An upper bound on g's Hessian: a (channel, channel) matrix for each frequency of `rfft2`."""
        filters, slopes = self.parts(theta)
        spectra = torch.fft.rfft2(filters * slopes.sum(1).sqrt().view(-1, 1, 1, 1), shape)
        return torch.einsum("iarc,ibrc->rcab", spectra, spectra.conj())


def _huber(t: Tensor, knot: float) -> Tensor:
    clipped = t.clamp(-knot, knot)
    return clipped * torch.add(t, clipped, alpha=-0.5)


def _influence(responses: Tensor, slopes: Tensor) -> Tensor:
    total = responses.clamp(-KNOTS[0], KNOTS[0]) * slopes[:, :1, None]
    for knot, slope in zip(KNOTS[1:], slopes.T[1:], strict=True):
        total.addcmul_(responses.clamp(-knot, knot), slope[:, None, None])
    return total


def _sources(length: int, periodic: bool, device: torch.device) -> Tensor:
    place = torch.arange(-(SIDE // 2), length + SIDE // 2, device=device)
    return place % length if periodic else torch.minimum(place % (2 * length), (-1 - place) % (2 * length))


def _extend(x: Tensor, periodic: bool) -> Tensor:
    for axis in (2, 3):
        x = x.index_select(axis, _sources(x.shape[axis], periodic, x.device))
    return x.contiguous(memory_format=torch.channels_last)


def _fold(x: Tensor, periodic: bool) -> Tensor:
    """The adjoint of `_extend`."""
    x = x.contiguous()
    for axis in (2, 3):
        length = x.shape[axis] - SIDE + 1
        x = torch.zeros_like(x.narrow(axis, 0, length)).index_add(axis, _sources(length, periodic, x.device), x)
    return x
