from dataclasses import dataclass

import pytest
import torch

from langevin_lab.diagnostics import autocorrelation
from langevin_lab.samplers import (
    PLD,
    SGLD,
    SKROCK,
    AdamLD,
    Chain,
    CorrectedAdamLD,
    GaussianTarget,
    LeimkuhlerMatthews,
    SGmLD,
    check_gaussian,
    sample_gaussian,
)

PRECISIONS = (1.0, 4.0)


def test_sgld_is_the_ar1_process():
    check_gaussian(SGLD(0.2), PRECISIONS, variances=[1 / (k * (1 - 0.1 * k)) for k in PRECISIONS], tolerance=0.02)
    acf = autocorrelation(sample_gaussian(SGLD(0.2))).mean((1, 2))
    torch.testing.assert_close(acf[:6], 0.8 ** torch.arange(6.0), atol=0.01, rtol=0)


@pytest.mark.parametrize("friction", [0.1, 0.9])
def test_sgm_ld_has_its_closed_form(friction):
    variances = [0.3 / (k * (1 - 0.2 * k / (4 - 2 * friction))) for k in PRECISIONS]
    check_gaussian(SGmLD(0.2, friction), PRECISIONS, variances=variances, temperature=0.3, tolerance=0.02)


def test_a_kernel_without_its_root_two_fails():
    @dataclass
    class Cold:
        def step(self, chain, target):
            chain.position += -0.05 * target.gradient(chain.position) + 0.05**0.5 * chain.normal()

    check_gaussian(SGLD(0.05))
    with pytest.raises(AssertionError, match=r"0\.5"):
        check_gaussian(Cold())


def test_adaptive_samplers_with_g_frozen():
    # A vast ε freezes G at 1/ε. p-LD is then SGLD, and Adam-LD's variance is h/k + Gh for small α.
    check_gaussian(
        PLD(2e4, epsilon=1e5), PRECISIONS, variances=[1 / (k * (1 - 0.1 * k)) for k in PRECISIONS], tolerance=0.02
    )
    frozen = AdamLD(step_size=0.02 * 0.5 * 1e5, friction=0.02, epsilon=1e5)
    check_gaussian(frozen, PRECISIONS, variances=[1 / k + 0.5 for k in PRECISIONS], tolerance=0.06, steps=8000)


def test_cold_adam_ld_is_torchs_adam():
    start, target = torch.linspace(-1, 2, 5), GaussianTarget(torch.arange(1.0, 6), torch.tensor(0.0))
    chain, twin = Chain(start.clone(), torch.Generator()), start.clone()
    adam = torch.optim.Adam([twin], 0.01, betas=(0.99, 0.99))
    for _ in range(50):
        chain.advance(AdamLD(), target)
        twin.grad = target.gradient(twin)
        adam.step()
    torch.testing.assert_close(chain.position, twin)


def test_the_corrected_sampler_is_right_where_the_published_one_is_not():
    precisions = (1e-2, 1.0, 1e2, 1e4, 1e6)  # standard deviations from 10 down to 0.001
    check_gaussian(CorrectedAdamLD(), precisions, steps=20_000)
    assert sample_gaussian(AdamLD(), (1e4,)).var() * 1e4 > 10


def test_pixel_kernels():
    check_gaussian(LeimkuhlerMatthews(0.4), PRECISIONS, tolerance=0.02)
    check_gaussian(SKROCK(0.05), (1.0,), tolerance=0.03)
    assert sample_gaussian(SKROCK(30.0), steps=200).var() < 1.1  # ULA is unstable past a step of 2
