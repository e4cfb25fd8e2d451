import torch
from hypothesis import given
from hypothesis import strategies as st
from torch.nn.functional import interpolate

from langevin_lab.networks import FlatNetwork, SkipUNet, initialise
from langevin_lab.networks.layers import upsample


def test_the_papers_network_has_its_published_size():
    assert sum(p.numel() for p in SkipUNet().parameters()) == 2_217_573


@given(st.integers(1, 6), st.integers(1, 6))
def test_upsampling_has_torchs_gradient(height, width):
    x = torch.randn(2, 3, height, width, generator=torch.Generator().manual_seed(0), requires_grad=True)
    size = (2 * height, 2 * width)
    ours, theirs = (
        torch.autograd.grad(y.sin().sum(), x)[0] for y in (upsample(x, size), interpolate(x, size, mode="bilinear"))
    )
    torch.testing.assert_close(ours, theirs)


def test_the_flat_gradient_matches_finite_differences():
    generator = torch.Generator().manual_seed(0)
    network = FlatNetwork(initialise(SkipUNet(1, 8, 2), generator), torch.device("cpu"), bfloat16=False)
    z, weights = torch.rand(1, 32, 13, 10, generator=generator), network.weights.clone()
    gradient = network.gradient(network(weights, z).square().mean())
    nudge = 1e-4 * gradient / gradient.norm()
    with torch.no_grad():
        rise = network(weights + nudge, z).square().mean() - network(weights - nudge, z).square().mean()
    torch.testing.assert_close(rise / 2e-4, gradient.norm(), rtol=0.02, atol=0)
