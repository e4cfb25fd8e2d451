"""The peers, set up on our problems. deepinv is in the `benchmark` dependency group."""

from collections.abc import Callable
from typing import Any

import deepinv
import numpy as np
import torch
from torch import Tensor, nn

import langevin_lab as ll
from langevin_lab.networks import SkipUNet, initialise
from langevin_lab.networks.layers import Conv

CPU = torch.device("cpu")
ENDLESS = 100_000  # iterations; the clock ends a race
type Watch = Callable[[Tensor], None]


def physics(case: ll.Problem, device: torch.device) -> deepinv.physics.Physics:
    """Our own operator, which is the faster, so that a comparison is of the methods alone."""
    operator = case.operator.to(device)
    if isinstance(operator, ll.operators.LinearOperator):
        return deepinv.physics.LinearPhysics(A=lambda x, **_: operator(x), A_adjoint=lambda y, **_: operator.adjoint(y))
    return deepinv.physics.Physics(A=lambda x, **_: operator(x))


def plain_network(device: torch.device) -> nn.Module:
    """The paper's network as it is usually written: float32, reflection padding, torch's own upsampling."""

    class Plain(SkipUNet):
        def forward(self, z: Tensor) -> Tensor:
            return self.head(self.level(self.body, z)).sigmoid()

        def level(self, level: nn.Module, x: Tensor) -> Tensor:
            if isinstance(level, nn.Identity):
                return x
            coarse = nn.functional.interpolate(self.level(level.coarser, level.down(x)), x.shape[-2:], mode="bilinear")
            return level.up(torch.cat([level.skip(x), coarse], 1))

    network = initialise(Plain(), torch.Generator().manual_seed(0))
    for layer in network.modules():
        if isinstance(layer, Conv):
            layer.__class__ = Conv  # which adds its bias
            layer.padding_mode = "reflect" if layer.kernel_size == (3, 3) else "zeros"
    return network.to(device)


def plain_adam_ld(case: ll.Problem, device: torch.device) -> Callable[[], None]:
    """One iteration of Algorithm 4.1 in ordinary torch: Adam, and then noise for each tensor of weights."""
    network, y, operator = plain_network(device), case.measurement.to(device), case.operator.to(device)
    z, heat = 0.1 * torch.rand(1, 32, *operator.shape, device=device), 2 * case.sigma**2 / y.numel()
    adam = torch.optim.Adam(network.parameters(), 1e-2, betas=(0.99, 0.99), weight_decay=2e-6)

    def step() -> None:
        adam.zero_grad()
        (operator(network(z)[0, 0]) - y).square().mean().backward()
        adam.step()
        for weights, state in adam.state.items():
            gain = 1 / ((state["exp_avg_sq"] / (1 - 0.99 ** float(state["step"]))).sqrt() + 1e-8)
            weights.data += (2e-2 * heat * gain).sqrt() * torch.randn_like(weights)

    return step


def deepinv_dip(
    case: ll.Problem, network: nn.Module, noise: tuple[int, ...], iterations: int, device: torch.device
) -> Callable[[], Tensor]:
    model, forward = deepinv.models.DeepImagePrior(network, noise, iterations), physics(case, device)
    return lambda: model(case.measurement[None, None].to(device), forward)


def deepinv_ula(
    case: ll.Problem, start: Tensor, weight: float, iterations: int, smoothing: float = 0.01, **options: Any
) -> tuple[Tensor, Tensor]:
    """The mean and std of deepinv's ULA under smoothed TV. A non-linear operator is linearised at `start`."""
    linear, y = case.operator.linearise(start, case.measurement)
    strength = weight / case.sigma**2
    sampler = deepinv.sampling.sampling_builder(
        "ULA",
        deepinv.optim.L2(sigma=case.sigma),
        deepinv.optim.prior.SmoothedTVPrior(eps=smoothing),
        {"step_size": 1 / (linear.norm**2 / case.sigma**2 + 8 * strength / smoothing), "alpha": strength, "sigma": 1},
        max_iter=iterations,
        thinning=5,
        **options,
    )
    mean, variance = sampler.sample(y[None, None], physics(ll.Problem(linear, y), CPU), start[None, None], seed=0)
    return mean[0, 0], variance[0, 0].clamp(min=0).sqrt()


# The racers. Each runs until `watch`, which it shows each image, stops it. All start from the classical inverse.


def race_deepinv_tv(case: ll.Problem, watch: Watch, weight: float, inner: int) -> None:
    """FISTA, with `inner` warm-started steps for each proximal map of TV, and no negative pixels."""

    class Watched(deepinv.optim.TVPrior):
        def prox(self, *arguments: Any, **options: Any) -> Tensor:
            watch(image := super().prox(*arguments, **options).clamp(min=0))
            return image

    start, forward = case.operator.invert(case.measurement), physics(case, CPU)
    step = 1 / case.operator.linearise(start, case.measurement)[0].norm ** 2
    solver = deepinv.optim.FISTA(deepinv.optim.L2(), Watched(n_it_max=inner), weight, step, max_iter=ENDLESS)
    solver.has_cost = solver.fixed_point.iterator.has_cost = False  # it would only slow the peer down
    solver(case.measurement[None, None], forward, init=(start[None, None],) * 2)


def race_deepinv_dip(case: ll.Problem, watch: Watch, network: str, rate: float) -> None:
    """With deepinv's own generator, or with the small U-Net."""
    torch.manual_seed(0)
    shape = case.operator.shape
    if network == "decoder":
        generator, noise = deepinv.models.ConvDecoder((1, *shape), (8, 8), layers=5, channels=32), (32, 8, 8)
    else:
        generator, noise = initialise(SkipUNet(1, 32, 4), torch.Generator().manual_seed(0)), (32, *shape)
    generator.register_forward_hook(lambda _, __, image: watch(image))
    deepinv.models.DeepImagePrior(generator, noise, ENDLESS, rate)(case.measurement[None, None], physics(case, CPU))


def race_deepinv_ula(case: ll.Problem, watch: Watch, weight: float, smoothing: float) -> None:
    average = _LateMean(watch)
    start = case.operator.invert(case.measurement)
    deepinv_ula(
        case, start, weight, ENDLESS, smoothing, burnin_ratio=0, callback=lambda state, **_: average(state["x"])
    )


def race_cuqi_ugla(case: ll.Problem, watch: Watch, weight: float) -> None:
    """CUQIpy's sampler for an edge-preserving Laplace prior on differences."""
    import cuqi

    start = case.operator.invert(case.measurement)
    linear, y = case.operator.linearise(start, case.measurement)

    def flat(function: Callable[[Tensor], Tensor], like: Tensor) -> Callable[[np.ndarray], np.ndarray]:
        return lambda x: function(torch.tensor(np.asarray(x), dtype=torch.float32).view(like.shape)).numpy().ravel()

    grid = cuqi.geometry.Image2D(tuple(start.shape))
    model = cuqi.model.LinearModel(flat(linear, start), flat(linear.adjoint, y), y.numel(), grid)
    image = cuqi.distribution.LMRF(0, case.sigma**2 / weight, "neumann", geometry=grid, name="x")
    noisy = cuqi.distribution.Gaussian(model @ image, case.sigma**2, name="y")
    posterior = cuqi.distribution.JointDistribution(image, noisy)(y=y.numpy().ravel())
    sampler, average = cuqi.sampler.UGLA(posterior, start.numpy().ravel()), _LateMean(watch)
    sampler.initialize()
    while True:
        sampler.step()
        average(torch.tensor(np.asarray(sampler.current_point)))


def race_astra_sirt(case: ll.Problem, watch: Watch) -> None:
    """With no negative pixels. ASTRA turns about the middle of its window and detector, so both fit our axis."""
    import astra

    side, bins = case.operator.shape[0], case.operator.bins
    low, high, sinogram = -(side // 2) - 0.5, side - side // 2 - 0.5, case.measurement.numpy()
    volume = astra.create_vol_geom(side, side, low, high, -high, -low)
    beams = astra.create_proj_geom("parallel", 1, bins | 1, case.operator.angles.deg2rad().numpy())
    image = astra.data2d.create("-vol", volume, case.operator.invert(case.measurement).numpy())
    sirt = astra.algorithm.create(
        {
            "type": "SIRT",
            "ProjectorId": astra.create_projector("linear", beams, volume),
            "ProjectionDataId": astra.data2d.create("-sino", beams, np.pad(sinogram, ((0, 0), (0, 1 - bins % 2)))),
            "ReconstructionDataId": image,
            "option": {"MinConstraint": 0},
        }
    )
    while True:
        astra.algorithm.run(sirt, 5)
        watch(torch.tensor(astra.data2d.get(image)))


class _LateMean:
    """Shows a chain's mean with weights that grow as n², which forgets the burn-in at any length."""

    def __init__(self, watch: Watch) -> None:
        self.watch, self.count, self.mean = watch, 0, torch.zeros(())

    def __call__(self, sample: Tensor) -> None:
        self.count += 1
        self.mean = self.mean + 3 / (self.count + 2) * (sample - self.mean)
        self.watch(self.mean)
