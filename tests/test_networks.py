from unittest.mock import patch

import torch
from hypothesis import given
from hypothesis import strategies as st

from langevin_lab.networks import FlatNetwork, SkipUNet, initialise, skip_unet


def test_the_papers_network_has_its_published_size():
    assert sum(p.numel() for p in SkipUNet().parameters()) == 2_217_573


@given(st.integers(5, 40), st.integers(5, 40), st.booleans())
def test_merging_has_the_plain_networks_image_and_gradient(height, width, bfloat16):
    generator = torch.Generator().manual_seed(0)
    network = FlatNetwork(initialise(SkipUNet(1, 8, 2), generator), torch.device("cpu"), bfloat16=bfloat16)
    z = torch.rand(1, 32, height, width, generator=generator)
    weights = network.weights + 0.1 * torch.randn(network.weights.shape, generator=generator)
    found = []
    for threshold in (0, 10**9):
        with patch.object(skip_unet, "MERGED_PIXELS", threshold):
            image = network(weights, z)
        found.append((image.detach(), network.gradient(image.square().mean())))
    assert network.module.body._merges
    for merged, plain, tolerance in zip(*found, (0.02, 0.3) if bfloat16 else (1e-5, 1e-2), strict=True):
        assert (merged - plain).norm() < tolerance * plain.norm()


def test_the_flat_gradient_matches_finite_differences():
    generator = torch.Generator().manual_seed(0)
    network = FlatNetwork(initialise(SkipUNet(1, 8, 2), generator), torch.device("cpu"), bfloat16=False)
    z, weights = torch.rand(1, 32, 13, 10, generator=generator), network.weights.clone()
    gradient = network.gradient(network(weights, z).square().mean())
    nudge = 1e-4 * gradient / gradient.norm()
    with torch.no_grad():
        rise = network(weights + nudge, z).square().mean() - network(weights - nudge, z).square().mean()
    torch.testing.assert_close(rise / 2e-4, gradient.norm(), rtol=0.02, atol=0)
