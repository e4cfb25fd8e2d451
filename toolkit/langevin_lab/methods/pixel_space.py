"""Moving pixels under a smooth prior: the likelihood's pull, and a Fourier preconditioner that makes unit steps stable."""

from collections.abc import Callable

import torch
from torch import Tensor

from langevin_lab.methods.primal_dual import linear
from langevin_lab.noise import Poisson
from langevin_lab.operators import LinearOperator
from langevin_lab.problem import Data
from langevin_lab.samplers import Chain, Sampler
from langevin_lab.streams import normal_like, stream

BACKGROUND = 0.05  # of the mean count; it bounds the Poisson likelihood's curvature in the dark


class Likelihood:
    """The gradient of −log p(y|x) for batches of measurements like `data`, and a bound on its curvature."""

    def __init__(self, data: Data) -> None:
        self.data = data
        self.poisson = data.noise if isinstance(data.noise, Poisson) else None
        variance = max(data.sigma, 1e-3 * data.rms, 1e-6) ** 2  # a chain cannot move under an exact constraint
        self.least_variance = variance * (BACKGROUND if self.poisson else 1)
        flat = torch.full(data.shape, 0.5, device=data.device)
        self.curvature = _normal_spectrum(linear(data.linearised(flat))) / self.least_variance

    def gradient(self, x: Tensor, y: Tensor) -> Tensor:
        operator = self.data.operator
        if isinstance(operator, LinearOperator):
            return operator.transpose(self._pull(operator.forward(x), y))
        predicted, transpose, *_ = torch.func.vjp(operator.forward, x)
        return transpose(self._pull(predicted, y))[0]

    def _pull(self, predicted: Tensor, y: Tensor) -> Tensor:
        if self.poisson is None:
            return self.data.masked(predicted - y) / self.least_variance
        # Below half the count seen, the logarithm continues as a parabola.
        return self.data.masked(predicted - y) / (predicted.maximum(y / 2) / self.poisson.photons + self.least_variance)


def _normal_spectrum(operator: LinearOperator) -> Tensor:
    """A filter that bounds AᵀA: its typical response to noise, raised until nothing exceeds it."""

    def normal(x: Tensor) -> Tensor:
        return operator.transpose(operator.forward(x))

    probes = normal_like(torch.empty(12, *operator.shape, device=operator.device), stream(0, "curvature"))
    spectrum = torch.fft.rfft2(normal(probes)).norm(dim=0) / torch.fft.rfft2(probes).norm(dim=0)
    spectrum = spectrum + 0.02 * spectrum.mean()
    x = probes[0]
    for _ in range(12):
        x = torch.fft.irfft2(torch.fft.rfft2(normal(x / x.norm())) / spectrum, operator.shape)
    return spectrum * x.norm()


class Metric:
    """S with SSᵀ = H⁻¹, where H bounds the curvature at each frequency. For x = Su, the curvature in u is at most 1."""

    def __init__(self, prior: Tensor, likelihood: Tensor | float = 0.0) -> None:
        identity = torch.eye(prior.shape[-1], device=prior.device)
        # Zero-mean filters leave the mean free, and the 1 keeps its steps finite.
        diagonal = likelihood + 1 + 1e-5 * prior.diagonal(dim1=-2, dim2=-1).real.sum(-1)
        factor = torch.linalg.cholesky(prior + diagonal[..., None, None] * identity)
        inverse = torch.linalg.solve_triangular(factor, identity.to(factor.dtype).expand_as(factor), upper=False)
        self.whiten = inverse.permute(2, 3, 0, 1).contiguous()
        self.colour = self.whiten.transpose(0, 1).conj().resolve_conj()

    def to_pixels(self, u: Tensor) -> Tensor:
        return _filter(u, self.colour)

    def from_gradient(self, gradient: Tensor) -> Tensor:
        return _filter(gradient, self.whiten)

    def newton(self, gradient: Tensor) -> Tensor:
        """H⁻¹ times `gradient`."""
        return _filter(gradient, self.whiten, self.colour)


def _filter(x: Tensor, *matrices: Tensor) -> Tensor:
    spectrum = torch.fft.rfft2(x)
    for matrix in matrices:
        spectrum = sum(
            (matrix[:, c] * spectrum[:, c, None] for c in range(1, x.shape[1])), matrix[:, 0] * spectrum[:, :1]
        )
    return torch.fft.irfft2(spectrum, x.shape[-2:])


class PixelChain(Chain):
    """A chain of images. Its sampler moves an offset in the metric's coordinates, which each step then takes in."""

    def __init__(self, images: Tensor, generator: torch.Generator) -> None:
        super().__init__(torch.zeros_like(images), generator)
        self.images = images

    def move(
        self, kernel: Sampler, gradient: Callable[[Tensor], Tensor], metric: Metric, *, reflect: bool = False
    ) -> None:
        self.advance(kernel, _Offset(self, gradient, metric))
        self.images = self.images + metric.to_pixels(self.position)
        self.position.zero_()
        if reflect:
            self.images.abs_()


class _Offset:
    def __init__(self, chain: PixelChain, gradient: Callable[[Tensor], Tensor], metric: Metric) -> None:
        self.images, self.pull, self.metric = chain.images, gradient, metric
        self.temperature = chain.images.new_ones(())

    def loss(self, position: Tensor) -> Tensor:
        raise TypeError("pixel chains offer gradients alone; use a kernel that needs no loss")

    def gradient(self, position: Tensor) -> Tensor:
        return self.metric.from_gradient(self.pull(self.images + self.metric.to_pixels(position)))
