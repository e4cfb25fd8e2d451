"""What every forward model offers. A new one needs only `forward`; the rest has defaults."""

import copy
import operator
from functools import cached_property
from typing import Any, Self

import numpy as np
import torch
from numpy.typing import ArrayLike
from torch import Tensor

from langevin_lab.errors import InputError
from langevin_lab.settings import MAX_SIDE
from langevin_lab.streams import normal_like, stream

type Size = int | tuple[int, int]


def as_tensor(values: ArrayLike | Tensor) -> Tensor:
    """Floating-point tensors pass through; anything else becomes one."""
    if not isinstance(values, Tensor):
        array = np.asarray(values)
        if array.dtype.kind not in "biufc":
            raise InputError(f"found values of type {array.dtype}; give an array of numbers")
        kind = {"g": np.float64, "G": np.complex128}.get(array.dtype.char, array.dtype.newbyteorder("="))
        values = torch.from_numpy(array.astype(kind, order="C"))
    return values if values.is_floating_point() or values.is_complex() else values.float()


def inner(a: Tensor, b: Tensor) -> Tensor:
    """The real inner product."""
    return (a.conj() * b).real.sum()


class Operator:
    """A differentiable map from images of `shape` to measurements."""

    homogeneous = False  # A(sx) = s·A(x) for s > 0, so that data can be rescaled
    axes: tuple[str, ...] = ()  # names of the measurement's axes
    observed: Tensor | None = None  # 0 where the measurement array has a gap, else 1
    capturable = False  # `forward` never asks the device for a value, so a CUDA graph can hold it
    schedule = (20_000, 14_000)  # iterations and burn-in of the `paper` preset
    default_snr = 30.0

    def __init__(self, size: Size) -> None:
        sides = tuple(size) if isinstance(size, tuple | list) else (size, size)
        if len(sides) != 2 or not all(isinstance(n, int | np.integer) and 2 <= n <= MAX_SIDE for n in sides):
            raise InputError(f"the image size is {size!r}; give one or two whole numbers from 2 to {MAX_SIDE:,}")
        self.shape = (operator.index(sides[0]), operator.index(sides[1]))
        self.device = torch.device("cpu")

    def forward(self, x: Tensor) -> Tensor:
        raise NotImplementedError

    def __call__(self, x: ArrayLike | Tensor) -> Tensor:
        x = as_tensor(x)
        if x.shape[-2:] != self.shape:
            raise InputError(f"the image has shape {tuple(x.shape)}, but the operator takes {self.shape}; match them")
        return self.to(x.device).forward(x)

    @cached_property
    def blank(self) -> Tensor:
        """A measurement of zeros: the right shape, type and device."""
        return torch.zeros_like(self.forward(torch.ones(self.shape, device=self.device)))

    def arrays(self) -> dict[str, Tensor]:
        """The arrays that define this operator, such as masks. They are saved with a result."""
        return {}

    def options(self) -> dict[str, Any]:
        """The settings that this operator was built from."""
        return {}

    def same_as(self, other: "Operator") -> bool:
        if type(self) is not type(other) or (self.shape, self.options()) != (other.shape, other.options()):
            return False
        return all(a.equal(b) for a, b in zip(self.arrays().values(), other.arrays().values(), strict=True))

    @classmethod
    def fitting(cls, measured: tuple[int, ...], size: int | None) -> tuple[tuple[int, int], dict[str, Any]]:
        """The image's shape, and the options, that a measurement of shape `measured` implies."""
        rows, columns = measured[-3:-1] if len(measured) > 2 and measured[-1] == 3 else measured[-2:]
        if size not in (None, max(rows, columns)):
            raise InputError(f"size is {size}, but the measurement fixes it at {rows}×{columns}; leave it out")
        return (rows, columns), {}

    def tile(self, shape: tuple[int, int]) -> "Operator | None":
        """The operator that takes any window of this shape, if windows of a measurement stand alone."""
        return None

    def linearise(self, x: Tensor, y: Tensor) -> tuple["LinearOperator", Tensor]:
        """A linear problem that agrees with this one near the grey image `x`, with the same noise."""
        jacobian = Jacobian(self, x)
        return jacobian, y - self.forward(x) + jacobian.forward(x)

    def invert(self, y: Tensor) -> Tensor:
        """A quick classical reconstruction with no prior: gradient steps from a flat image."""
        x = torch.ones(self.shape, device=y.device)
        x *= y.norm() / self.forward(x).norm().clamp(min=1e-30) if self.homogeneous else 0.5
        for _ in range(4):
            linear, target = self.linearise(x, y)
            for _ in range(8):
                x = x + linear.transpose(target - linear.forward(x)) / linear.norm**2
            x = x.clamp(min=0)
        return x

    def to(self, device: torch.device) -> Self:
        """This operator with its tensors on `device`."""
        if device == self.device:
            return self
        moved = copy.copy(self)
        vars(moved).update({name: item.to(device) for name, item in vars(self).items() if isinstance(item, Tensor)})
        moved.device = device
        return moved


class LinearOperator(Operator):
    """A linear forward model. Override `transpose` and `precondition` for speed."""

    homogeneous = True

    def transpose(self, y: Tensor) -> Tensor:
        """Aᵀy, for a tensor that is known to fit."""
        if type(self).adjoint is not LinearOperator.adjoint:
            return self.adjoint(y)
        batch = y.shape[: y.ndim - self.blank.ndim]
        with torch.enable_grad():
            x = torch.zeros(*batch, *self.shape, dtype=y.real.dtype, device=y.device, requires_grad=True)
            return torch.autograd.grad(self.forward(x), x, y)[0]

    def adjoint(self, y: ArrayLike | Tensor) -> Tensor:
        y = as_tensor(y)
        if y.shape[y.ndim - self.blank.ndim :] != self.blank.shape:
            raise InputError(
                f"the measurement has shape {tuple(y.shape)}, but the operator gives "
                f"{tuple(self.blank.shape)}; match them"
            )
        return self.to(y.device).transpose(y)

    def precondition(self, y: Tensor, damping: Tensor | float) -> Tensor:
        """Roughly (AAᵀ + damping)⁻¹ y. It must be symmetric and positive; solvers correct its scale."""
        return y / (self.norm**2 + damping)

    def linearise(self, x: Tensor, y: Tensor) -> tuple["LinearOperator", Tensor]:
        return self, y

    def invert(self, y: Tensor) -> Tensor:
        """Least squares by conjugate gradients, smooth directions first, so that what is not measured is filled in."""
        down, right = torch.fft.fftfreq(self.shape[0])[:, None], torch.fft.rfftfreq(self.shape[1])
        power = (down**2 + right**2 + 32**-2).reciprocal().to(y.device)  # about a photograph's spectrum
        residual = self.transpose(y) / self.norm**2
        x, direction, before = torch.zeros_like(residual), torch.zeros_like(residual), residual.new_ones(())
        for _ in range(24):
            smooth = torch.fft.irfft2(torch.fft.rfft2(residual) * power, self.shape)
            now = (residual * smooth).sum((-2, -1), keepdim=True)
            direction, before = smooth + now / before * direction, now.clamp(min=1e-30)
            pushed = self.transpose(self.forward(direction)) / self.norm**2 + 1e-6 * direction  # tames rounding
            step = now / (direction * pushed).sum((-2, -1), keepdim=True).clamp(min=1e-30)
            x, residual = x + step * direction, residual - step * pushed
        return x + residual

    @cached_property
    def patience(self) -> float:
        """A factor on the number and the length of a solver's steps, for gaps that the prior alone must fill."""
        return 1.0

    @cached_property
    def norm(self) -> float:
        return self._power_iteration(lambda y: y)

    @cached_property
    def preconditioned_norm(self) -> float:
        return self._power_iteration(lambda y: self.precondition(y, 0.0))

    @cached_property
    def gain(self) -> float:
        """The mean of the diagonal of AᵀA: how strongly a pixel is measured."""
        probe = self._probe()
        return float(self.forward(probe).norm() ** 2 / probe.norm() ** 2)

    @cached_property
    def boost(self) -> float:
        """The factor that makes preconditioned back-projection keep the size of the detail that it sees."""
        probe = self._probe()
        seen = self.transpose(self.precondition(self.forward(probe), 0.0)) / self.preconditioned_norm**2
        return float(inner(probe, seen) / inner(seen, seen).clamp(min=1e-30))

    def _probe(self) -> Tensor:
        return normal_like(torch.empty(self.shape, device=self.device), stream(0, "probe"))

    def _power_iteration(self, weigh: Any) -> float:
        x = self._probe() + 0.3  # blurs and projections are largest on smooth images
        for _ in range(16):
            x = self.transpose(weigh(self.forward(x / x.norm().clamp(min=1e-30))))
        return max(float(x.norm().sqrt()), 1e-15)


class Jacobian(LinearOperator):
    """The derivative of an operator at one image, by automatic differentiation."""

    def __init__(self, source: Operator, anchor: Tensor) -> None:
        super().__init__(source.shape)
        self.source, self.anchor, self.device, self.observed = source, anchor, anchor.device, source.observed

    def forward(self, x: Tensor) -> Tensor:
        return torch.autograd.functional.jvp(self.source.forward, self.anchor.expand_as(x), x)[1]

    def transpose(self, y: Tensor) -> Tensor:
        anchor = self.anchor.expand(*y.shape[: y.ndim - self.blank.ndim], *self.shape)
        return torch.autograd.functional.vjp(self.source.forward, anchor, y)[1]


def adjoint_error(linear: LinearOperator, seed: int = 0) -> float:
    """How far ⟨Ax, y⟩ is from ⟨x, Aᵀy⟩ for random x and y, relative to their typical size.

    An exact adjoint gives under 1e-5 in float32.
    """
    generator = stream(seed, "adjoint")
    x = normal_like(torch.empty(4, *linear.shape, device=linear.device), generator)
    forward = linear(x)
    y = normal_like(forward, generator)
    gaps = [inner(a, b) - inner(c, d) for a, b, c, d in zip(forward, y, x, linear.adjoint(y), strict=True)]
    return float(torch.stack(gaps).norm() / forward.norm())
