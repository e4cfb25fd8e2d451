"""Total variation and its structure-tensor form, each as the proximal map that a primal-dual solver needs.

Images are (batch, channel, row, column). A field of slopes has one more axis in front, for down and right.
Channels share their edges.
"""

import torch
from torch import Tensor
from torch.nn.functional import pad


def slopes(x: Tensor) -> Tensor:
    """Forward differences, zero at the far borders. The operator's norm is under √8."""
    field = x.new_empty(2, *x.shape)
    torch.sub(x[..., 1:, :], x[..., :-1, :], out=field[0, ..., :-1, :])
    torch.sub(x[..., 1:], x[..., :-1], out=field[1, ..., :-1])
    field[0, ..., -1, :] = 0
    field[1, ..., -1] = 0
    return field


def add_slopes_adjoint(x: Tensor, field: Tensor) -> Tensor:
    """Adds ∇ᵀ`field` to `x`, in place."""
    down, right = field[0, ..., :-1, :], field[1, ..., :-1]
    x[..., 1:, :] += down
    x[..., :-1, :] -= down
    x[..., 1:] += right
    x[..., :-1] -= right
    return x


def clip_length(field: Tensor, radius: Tensor) -> Tensor:
    """The dual step of isotropic TV: shortens each pixel's slopes to `radius`, in place."""
    length = _over_channels((field[0] * field[0]).addcmul_(field[1], field[1])).sqrt_()
    return field.div_(length.div_(radius).clamp_(min=1))


def blur(x: Tensor) -> Tensor:
    """Smooths the last two axes by [1, 2, 1]/4, repeating the border."""
    padded = pad(x.reshape(-1, *x.shape[-2:]), (1, 1, 1, 1), mode="replicate")
    for axis in (1, 1, 2, 2):
        length = padded.shape[axis] - 1
        padded = padded.narrow(axis, 0, length) + padded.narrow(axis, 1, length)
    return padded.div_(16).view(x.shape)


def edge_damping(x: Tensor, stiffness: Tensor, epsilon: float, power: float) -> Tensor:
    """The dual step of ½ Σ ∇uᵀ (S + ε²)^−power ∇u, where S is the structure tensor of `x`.

    That penalty smooths along the edges of `x` and not across them. The step multiplies each pixel's slopes by
    (1 + stiffness·(S + ε²)^power)⁻¹, which is returned as its entries (down², down·right, right²).
    """
    down, right = slopes(x)
    a, b, c = blur(torch.stack([_over_channels(u * v) for u, v in ((down, down), (down, right), (right, right))]))
    middle, half = (a + c).mul_(0.5).add_(epsilon**2), (a - c).mul_(0.5)
    spread = (half * half).addcmul_(b, b).add_(1e-30).sqrt_()
    across, along = (
        value.clamp_(min=epsilon**2).log_().mul_(power).exp_().mul_(stiffness).add_(1).reciprocal_()
        for value in (middle + spread, middle - spread)
    )
    mean, turn = (across + along).mul_(0.5), (across - along).div_(spread).mul_(0.5)
    return torch.stack([mean.addcmul(turn, half), turn * b, mean.addcmul(turn, half, value=-1)])


def damp(field: Tensor, damping: Tensor) -> Tensor:
    return (damping[:2] * field[0]).addcmul_(damping[1:], field[1])


def _over_channels(values: Tensor) -> Tensor:
    return values if values.shape[-3] == 1 else values.mean(-3, keepdim=True)
