"""Moving pixels under a smooth prior: the likelihood's pull, and a preconditioner that makes unit steps stable."""

from collections.abc import Callable

import torch
from torch import Tensor

from langevin_lab.methods.primal_dual import linear
from langevin_lab.noise import Gaussian, Poisson
from langevin_lab.operators import LinearOperator
from langevin_lab.priors.cosines import CosineTransform
from langevin_lab.priors.variation import blur
from langevin_lab.problem import Data
from langevin_lab.samplers import Chain, Sampler
from langevin_lab.streams import normal_like, stream

BACKGROUND = 0.05  # of the mean count, and at least one count; it bounds the Poisson likelihood's curvature in the dark


class Likelihood:
    """The gradient of −log p(y|x) for batches of measurements like `data`, and a bound on its curvature."""

    def __init__(self, data: Data) -> None:
        self.data = data
        self.poisson = data.noise if isinstance(data.noise, Poisson) else None
        variance = max(data.sigma, 1e-3 * data.rms, 1e-6) ** 2  # a chain cannot move under an exact constraint
        if self.poisson:
            variance = max(BACKGROUND * variance, self.poisson.photons**-2)
        elif not isinstance(data.likelihood, Gaussian):
            variance = max(BACKGROUND * variance, float(data.likelihood.variance(data.y).min()))
        self.least_variance = variance
        flat = torch.full(data.shape, 0.5, device=data.device)
        self.curvature = _normal_spectrum(linear(data.linearised(flat))) / self.least_variance
        self.transform = CosineTransform(data.shape, data.device)

    def metric(self, prior_curvature: Tensor) -> "Metric":
        return Metric(self.transform, prior_curvature + self.curvature)

    def gradient(self, x: Tensor, y: Tensor) -> Tensor:
        operator = self.data.operator
        if isinstance(operator, LinearOperator):
            return operator.transpose(self._pull(operator.forward(x), y))
        predicted, transpose, *_ = torch.func.vjp(operator.forward, x)
        return transpose(self._pull(predicted, y))[0]

    def _pull(self, predicted: Tensor, y: Tensor) -> Tensor:
        if isinstance(noise := self.data.likelihood, Gaussian):
            return self.data.masked(predicted - y) / self.least_variance
        if self.poisson is None:
            return self.data.masked(predicted - y) / noise.variance(predicted).clamp(min=self.least_variance)
        # Below half the count seen, the logarithm continues as a parabola.
        return self.data.masked(predicted - y) / (predicted.maximum(y / 2) / self.poisson.photons + self.least_variance)


def _normal_spectrum(operator: LinearOperator) -> Tensor:
    """A filter that bounds AᵀA: its typical response to noise, raised until nothing exceeds it."""

    def normal(x: Tensor) -> Tensor:
        return operator.transpose(operator.forward(x))

    transform = CosineTransform((1, *operator.shape), operator.device)
    probes = normal_like(torch.empty(12, 1, *operator.shape, device=operator.device), stream(0, "curvature"))
    spectrum = blur(transform(normal(transform.inverse(probes.sign()))).square().mean(0)).sqrt()
    spectrum = spectrum + 0.01 * spectrum.mean()
    x = probes[0]
    for _ in range(12):
        x = transform.inverse(transform(normal(x / x.norm())) / spectrum)
    return spectrum * x.norm()


class Metric:
    """S with SSᵀ = H⁻¹, where H is the largest curvature at each frequency. With x = Su, that in u is about 1."""

    def __init__(self, transform: CosineTransform, curvature: Tensor) -> None:
        # Zero-mean filters leave the mean free, and the 1 keeps its steps finite.
        self.transform, self.stride = transform, (curvature + 1).rsqrt()

    def to_pixels(self, u: Tensor) -> Tensor:
        return self.transform.inverse(self.stride * u)

    def from_gradient(self, gradient: Tensor) -> Tensor:
        return self.stride * self.transform(gradient)

    def newton(self, gradient: Tensor) -> Tensor:
        """H⁻¹ times `gradient`."""
        return self.to_pixels(self.from_gradient(gradient))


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
