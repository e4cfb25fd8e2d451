import math

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

import langevin_lab as ll
from langevin_lab.methods import sapg
from langevin_lab.methods.sapg import MAP_STRENGTH, SAPG
from langevin_lab.priors.ridge import Ridge

CPU = torch.device("cpu")


def random_ridge(seed, channels):
    generator, ridge = torch.Generator().manual_seed(seed), Ridge.initial(channels, 1.0, CPU)
    ridge.theta += 0.3 * torch.randn(ridge.theta.shape, generator=generator)
    return ridge, 0.1 * torch.randn(2, channels, 9, 12, generator=generator)


@given(st.integers(0, 999), st.sampled_from([1, 3]), st.floats(0, 1))
def test_the_regulariser_is_convex(seed, channels, share):
    ridge, ends = random_ridge(seed, channels)
    between = ridge.energy(ends[0].lerp(ends[1], share)[None])
    assert between <= torch.lerp(*ridge.energy(ends), share) * (1 + 1e-5)
    assert (ridge.profiles(torch.linspace(-0.3, 0.3, 61)).diff(2) > -1e-4).all()


@given(st.integers(0, 999), st.sampled_from([1, 3]))
def test_its_gradients_match_autograd(seed, channels):
    ridge, x = random_ridge(seed, channels)
    found = (ridge.gradient(x), *ridge.gradients(x))
    inputs = x.requires_grad_(), ridge.theta.requires_grad_()
    by_x, by_theta = torch.autograd.grad(ridge.energy(x).sum(), inputs)
    for ours, theirs in zip(found, (by_x, by_x, by_theta / x[:, 0].numel()), strict=True):
        assert (ours - theirs).norm() < 1e-4 * theirs.norm()


class White:
    """g(x) = e^θ‖x‖²/2. Under noise σ, the marginal likelihood peaks at e^−θ = mean(y²) − σ²."""

    def __init__(self, sign):
        self.theta, self.sign = torch.tensor([math.log(40.0)]), sign

    def gradients(self, x):
        return self.theta.exp() * x, self.sign * self.theta.exp() * x.square().mean() / 2

    def curvature(self, shape):
        return self.theta.exp().expand(1, *shape)


@pytest.mark.parametrize("sign", [1, -1])
def test_sapg_finds_the_closed_form_and_a_wrong_sign_does_not(sign):
    y = 0.14 * torch.randn(48, 48, generator=torch.Generator().manual_seed(0))
    data, model = ll.Problem(ll.operators.Denoise(48), y, sigma=0.1).data(CPU), White(sign)
    SAPG(data, data.y[None], model, 700, seed=0).keep_pace(1)
    assert (math.exp(-model.theta) == pytest.approx(float(y.square().mean()) - 0.01, rel=0.04)) == (sign == 1)


def test_both_methods_match_a_gaussian_closed_form():
    ridge = Ridge.initial(1, 1.0, CPU)
    taps, slopes = ridge.pieces()
    ridge = Ridge(taps, torch.tensor([1e-9, 1e-9, 60.0]).expand_as(slopes), ridge.hues)  # quadratic out to ±0.25
    problem = ll.simulate(0.5 + 0.2 * ll.load_image("camera", 12), ll.operators.Denoise(12), sigma=0.04)
    hessian = ridge.gradient(0.01 * torch.eye(144).view(144, 1, 12, 12)).view(144, 144) / 0.01
    covariance = torch.linalg.inv(hessian + torch.eye(144) / 0.04**2)
    mean = (covariance @ problem.measurement.flatten() / 0.04**2).view(12, 12)
    prior = ll.Prior(ridge, ridge)
    np.testing.assert_allclose(ll.reconstruct(problem, "ridge-map", prior=prior).estimate, mean, atol=1e-4)
    sampled = ll.reconstruct(problem, "ridge-mmse", prior=prior)
    np.testing.assert_allclose(sampled.estimate, mean, atol=0.006)
    assert sampled.posterior_std.mean() == pytest.approx(float(covariance.diag().sqrt().mean()), rel=0.1)


def frames(names, **noise):
    return [
        ll.simulate(ll.load_image(name, 32, crop=True, grey=True), ll.operators.Denoise(32), **noise) for name in names
    ]


def test_training_ignores_truths_and_the_prior_saves_whole(tmp_path):
    problems = frames(["camera", "coins", "cat"], sigma=0.08)
    prior = ll.train(problems, iterations=100)
    blind = ll.train([ll.Problem(p.operator, p.measurement, sigma=0.08, peak=1.0) for p in problems], iterations=100)
    assert prior.for_map.theta.equal(blind.for_map.theta)
    prior.save(path := tmp_path / "prior.safetensors")
    (held_out,) = frames(["astronaut"], sigma=0.08)
    direct, stored = (ll.reconstruct(held_out, "ridge-map", prior=each) for each in (prior, path))
    np.testing.assert_allclose(direct.estimate, stored.estimate, atol=1e-4)
    assert direct.final_psnr > ll.diagnostics.psnr(held_out.measurement, held_out.truth) + 0.5


def test_tuning_for_blur_is_not_applied_to_sharper_data(monkeypatch):
    monkeypatch.setattr(sapg, "TUNING_PIXELS", (1, 1))
    image = ll.load_image("camera", 32)
    blurred, sharp = (ll.simulate(image, op, sigma=0.05) for op in (ll.operators.Blur(32), ll.operators.Denoise(32)))
    prior = ll.train([blurred], iterations=20)
    tuned, untuned = (ll.Prior(prior.ridge, each) for each in (prior.for_map, prior.ridge.weighted(MAP_STRENGTH)))
    for problem, right, wrong in ((blurred, tuned, untuned), (sharp, untuned, tuned)):
        found, *others = (ll.reconstruct(problem, "ridge-map", prior=each).estimate for each in (prior, right, wrong))
        assert [np.array_equal(found, other) for other in others] == [True, False]


def test_supervised_training_improves_its_own_images():
    problems = frames(["camera", "coins"], photons=60)
    priors = [ll.train(problems, truths=[p.truth for p in problems], iterations=n) for n in (1, 40)]
    before, after = (ll.reconstruct(problems[0], "ridge-map", prior=prior).final_psnr for prior in priors)
    assert after > before + 0.3


def test_minutes_cap_the_time_and_large_frames_are_tiled():
    frame = ll.simulate(ll.load_image("camera"), ll.operators.Denoise(512), sigma=0.05)
    training = ll.iterate_training([frame], minutes=1e-3)
    assert training.finish().facts["iterations"] < 10
    assert training.data.shape == (1, 128, 128)


def test_mixed_sizes_and_empty_frames_are_refused():
    odd = ll.Problem(ll.operators.Denoise(16), np.zeros((16, 16)), photons=9)
    with pytest.raises(ll.InputError, match="differ in size"):
        ll.train([*frames(["camera"], photons=9), odd])
    with pytest.raises(ll.InputError, match="zero"):
        ll.train([odd])


def test_uneven_noise_is_weighted():
    ridge, image = Ridge.initial(1, 1.0, CPU), 0.3 + 0.4 * ll.load_image("camera", 32)
    variance = np.tile(np.where(np.arange(32) % 2, 0.15, 0.02) ** 2, (32, 1))
    noisy = image + np.sqrt(variance) * np.random.default_rng(0).standard_normal(image.shape)
    weighted, white = (
        ll.Problem(ll.operators.Denoise(32), noisy, sigma=np.sqrt(variance.mean()), variance=each, truth=image)
        for each in (variance, None)
    )
    scores = [ll.reconstruct(case, "ridge-map", prior=ll.Prior(ridge, ridge)).final_psnr for case in (weighted, white)]
    assert scores[0] > scores[1] + 2
