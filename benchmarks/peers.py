"""The peers, set up on our problems. deepinv is in the `benchmark` dependency group."""

from collections.abc import Callable

import deepinv
import torch
from torch import Tensor, nn

import langevin_lab as ll
from langevin_lab.networks import SkipUNet, initialise
from langevin_lab.networks.layers import Conv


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
        if isinstance(layer, Conv) and layer.kernel_size == (3, 3):
            layer.padding_mode = "reflect"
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


def deepinv_ula(case: ll.Problem, iterations: int = 5000) -> tuple[Tensor, Tensor]:
    """The mean and std of deepinv's ULA under smoothed TV, with the weight and the start that `tv` finds."""
    tv, cpu, smoothing = ll.reconstruct(case, "tv"), torch.device("cpu"), 0.01
    start, strength = torch.tensor(tv.estimate)[None, None], tv.tv_weight / case.sigma**2
    linear, y = case.operator.linearise(start[0, 0], case.measurement)
    curvature = linear.norm**2 / case.sigma**2 + 8 * strength / smoothing
    sampler = deepinv.sampling.ULA(
        deepinv.optim.prior.SmoothedTVPrior(eps=smoothing),
        deepinv.optim.L2(sigma=case.sigma),
        step_size=1 / curvature,
        alpha=strength,
        max_iter=iterations,
        thresh_conv=0,
    )
    with torch.no_grad():
        mean, variance = sampler(y[None, None], physics(ll.Problem(linear, y), cpu), seed=0, x_init=start)
    return mean[0, 0], variance[0, 0].clamp(min=0).sqrt()
