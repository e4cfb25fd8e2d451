import math

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from langevin_lab import diagnostics
from langevin_lab.diagnostics import calibration, convergence
from langevin_lab.diagnostics.intervals import ErrorModel, correlation_spectrum
from langevin_lab.diagnostics.streaming import Guard, Moments, Store


def normal(*shape, seed=0):
    return torch.randn(shape, generator=torch.Generator().manual_seed(seed))


def autoregressive(shape, memory):
    x = normal(*shape).double()
    for step in range(1, shape[1]):
        x[:, step] += memory * x[:, step - 1]
    return x


def test_moments_match_numpy_and_skip_what_is_not_admitted():
    samples, moments = 1000 + normal(50, 3), Moments(torch.zeros(3))
    for sample in samples:
        moments.add(sample, torch.tensor(True))
        moments.add(torch.full((3,), math.nan), torch.tensor(False))
    np.testing.assert_allclose(moments.mean, samples.double().numpy().mean(0))
    np.testing.assert_allclose(moments.std, samples.double().numpy().std(0), rtol=1e-5)


@given(st.integers(2, 20), st.integers(1, 300), st.integers(1, 300))
def test_the_store_is_bounded_and_evenly_spaced(capacity, expected, count):
    store = Store(torch.zeros(()), capacity, expected)
    for position in range(1, count + 1):
        store.add(torch.tensor(float(position)))
    assert store.kept.tolist() == store.positions.tolist() == list(range(1, count + 1, store.stride))
    assert len(store.kept) <= capacity + 1


def test_the_guard_passes_over_a_spike_and_ends_a_collapse():
    guard = Guard(torch.tensor(10.0), slack=1e-3)
    assert all(guard.judge(torch.tensor(0.99**step)) for step in range(500))
    assert not guard.judge(torch.tensor(5.0))
    assert guard.judge(torch.tensor(0.01))
    assert not guard.diverged
    assert not any(guard.judge(torch.tensor(5.0)) for _ in range(Guard.PATIENCE))
    assert guard.diverged


def test_section_5_1_against_direct_formulas():
    samples = normal(30, 1, 6, 5)
    array = samples.numpy()
    np.testing.assert_allclose(
        diagnostics.sample_mse(samples, samples.mean(0)), ((array - array.mean(0)) ** 2).mean((1, 2, 3)), rtol=1e-5
    )
    direct = [np.sqrt(((array[:k].std(0) - array.std(0)) ** 2).mean()) for k in range(1, 31)]
    np.testing.assert_allclose(diagnostics.std_convergence(samples), direct, atol=1e-3)
    magnitudes = np.abs(np.fft.fft2(array[:, 0])).reshape(30, -1)
    liveliest = magnitudes[:, magnitudes.var(0).argmax()] - magnitudes[:, magnitudes.var(0).argmax()].mean()
    acf = np.correlate(liveliest, liveliest, "full")[29:]
    np.testing.assert_allclose(diagnostics.fourier_acf(samples)[:, -1], acf / acf[0], atol=1e-4)


@given(st.integers(2, 4), st.integers(8, 120), st.sampled_from([-0.5, 0.0, 0.6, 0.99]))
def test_rhat_and_ess_agree_with_arviz(chains, draws, memory):
    arviz = pytest.importorskip("arviz")
    x = autoregressive((chains, draws), memory).round(decimals=1).numpy()  # rounding makes ties
    assert float(diagnostics.rhat(x)) == pytest.approx(arviz.rhat(x))
    assert float(diagnostics.ess(x)) == pytest.approx(arviz.ess(x))


def test_verdicts():
    moving = normal(2, 200, 1, 4, 4)
    assert convergence.summary(moving)["convergence"] == "mixed"
    assert convergence.summary(moving.cumsum(1))["convergence"] == "not stationary"
    assert convergence.summary(moving[:, :1].expand_as(moving))["convergence"] == "frozen"
    assert (diagnostics.autocorrelation(torch.ones(9)) == 1).all()


def test_a_regions_interval_follows_the_correlation():
    zeros, mask = torch.zeros(1, 32, 32), torch.zeros(32, 32)
    mask[4:12, 8:16] = 1
    white = normal(400, 1, 32, 32)
    striped = white[..., :1].expand_as(white)  # a row's pixels err together
    for errors, independent in ((white, 64), (striped, 8)):
        model = ErrorModel(zeros, zeros + 2, correlation_spectrum(errors), 1e6, -math.inf)
        assert model.region(zeros, mask, 90).upper == pytest.approx(1.645 * 2 / independent**0.5, rel=0.04)


def test_calibration_of_a_known_model():
    truth, scale = torch.ones(1, 200, 200), torch.linspace(0.01, 0.1, 200).expand(1, 200, 200)
    estimate = truth + scale * normal(1, 200, 200)
    model = ErrorModel(estimate, scale, torch.ones(200, 101), 1e6, 0)
    np.testing.assert_allclose(calibration.curve(model, estimate, truth), calibration.LEVELS, atol=1)
    assert calibration.sharpness(estimate, *model.interval(estimate, 90), truth, 90) < 0.85
    assert calibration.sharpness(estimate, estimate - 0.01, estimate + 0.01, truth, 90) > 1
    spread = calibration.spread_about_truth(truth + normal(50, 1, 200, 200), truth)
    np.testing.assert_allclose(spread.mean((1, 2, 3)), [1 / side for side in calibration.SCALES], rtol=0.03)
