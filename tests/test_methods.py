"""The default, the baselines and the intervals."""

import numpy as np
import pytest
import torch

import langevin_lab as ll
from langevin_lab.methods.primal_dual import PrimalDual


def test_tv_matches_scikit_image():
    from skimage.restoration import denoise_tv_chambolle

    problem = ll.simulate(0.2 + 0.6 * ll.load_image("camera", size=32), ll.operators.Denoise(32), sigma=0.05)
    data = problem.data(torch.device("cpu"))
    solver = PrimalDual(data.y[None], data.y[None])
    for _ in range(300):
        solver.step(data, torch.tensor(0.04))
    expected = denoise_tv_chambolle(problem.measurement.double().numpy(), weight=0.04, eps=0, max_num_iter=3000)
    np.testing.assert_allclose(solver.image[0, 0], expected, atol=1e-3)


def test_tv_finds_about_the_best_weight(scan):
    data, weights = scan.data(torch.device("cpu")), torch.logspace(-2, 0.5, 16)
    solver = PrimalDual(torch.zeros(16, *data.shape), data.y.expand(16, *data.y.shape))
    for _ in range(200):
        solver.step(data, weights)
    oracle = max(float(ll.diagnostics.psnr(image[0], scan.truth)) for image in solver.image)
    assert ll.reconstruct(scan, "tv").final_psnr > oracle - 0.25


def test_the_default_beats_tv_and_fits_the_data(scan, fast_result):
    assert fast_result.final_psnr > ll.reconstruct(scan, "tv").final_psnr + 0.5
    assert 0.3 < (scan.operator(fast_result.estimate) - scan.measurement).square().mean() / scan.sigma**2 < 1.1
    assert fast_result.dataset.posterior_std.is_posterior == "no"
    assert fast_result.settings["weight_decay"] == "auto"
    assert fast_result.weight_decay > 0


@pytest.mark.parametrize(
    "settings",
    [
        {"operator": "phase", "snr": 10},
        {"operator": "blur", "sigma": 0.03},
        {"operator": "blur", "photons": 40},
        {"operator": "denoise", "photons": 30},
        {"operator": "inpaint"},
        {"operator": "mri", "fraction": 0.4},
    ],
    ids=str,
)
def test_the_default_on_each_operator(settings):
    result, tv = (
        ll.reconstruct(image="astronaut", size=48, **settings, **more)
        for more in ({"iterations": 250}, {"method": "tv"})
    )
    assert result.final_psnr > tv.final_psnr
    assert 0.78 < result.coverage < 0.98


@pytest.mark.parametrize("factor", [1e-4, 1e4])
def test_own_data_in_any_units_with_no_noise_level(scan, factor):
    result = ll.reconstruct(ll.Problem(scan.operator, scan.measurement.numpy() * factor), "tv")
    assert result.noise_sigma == pytest.approx(scan.sigma * factor, rel=0.25)
    assert (
        ll.diagnostics.psnr(torch.tensor(result.estimate) / factor, scan.truth)
        > ll.reconstruct(scan, "tv").final_psnr - 0.5
    )


def test_negative_values_survive(head):
    units = 2000 * head - 1000
    noisy = units + 50 * np.random.default_rng(0).standard_normal(head.shape)
    result = ll.reconstruct(ll.Problem(ll.operators.Denoise(48), noisy), iterations=100)
    assert np.sqrt(np.mean((result.estimate - units) ** 2)) < 45
    assert result.lower.min() < -1000


@pytest.mark.parametrize("method", ["adam-ld", "tv", "ridge-map", "ridge-mmse"])
@pytest.mark.parametrize(
    ("level", "settings"),
    [(0.0, {"photons": 60}), (0.5, {"photons": 60}), (0.5, {"snr": np.inf}), (0.0, {"sigma": 0.01})],
    ids=str,
)
def test_flat_images_and_zero_counts(method, level, settings):
    problem = ll.simulate(np.full((20, 20), level), ll.operators.Blur(20), **settings)
    result = ll.reconstruct(problem, method, iterations=40)
    assert result.status == "finished"
    assert np.abs(result.estimate - level).mean() < 0.06


def test_wirtinger_flow_recovers_a_noiseless_image():
    assert ll.reconstruct(image="camera", size=32, operator="phase", snr=np.inf, method="wf").final_psnr > 40


@pytest.mark.parametrize("method", ["dip", "adam"])
def test_optimisers_stop_at_the_noise_floor(method):
    result = ll.reconstruct(image="camera", size=32, operator="phase", snr=10, method=method, weight_decay=1e-6)
    assert result.loss[-1] < 0.9 * result.noise_sigma**2 <= result.loss[:-1].min()
    assert (result.status, result.weight_decay > 0) == ("finished", method == "adam")


def test_intervals_cover_nest_and_beat_the_raw_std(fast_result):
    result, inside = fast_result, fast_result.truth > 0.05
    assert result.coverage == pytest.approx(
        ((result.lower <= result.truth) & (result.truth <= result.upper))[inside].mean()
    )
    assert 0.8 < result.coverage < 0.97
    assert (np.abs(result.estimate - result.truth) < 1.645 * result.posterior_std)[inside].mean() < 0.6
    np.testing.assert_allclose(result.interval(90), (result.lower, result.upper), atol=1e-6)
    lower, upper = result.interval(50)
    assert (
        (result.lower <= lower) & (lower <= result.estimate) & (result.estimate <= upper) & (upper < result.upper)
    ).all()


def test_a_region_is_narrower_than_its_pixels(fast_result):
    window, mask = np.s_[16:32, 16:32], np.zeros((48, 48), bool)
    mask[window] = True
    region = fast_result.region(window)
    assert region == fast_result.region(mask)
    assert region.mean == pytest.approx(fast_result.estimate[window].mean())
    assert 0 < region.upper - region.lower < (fast_result.upper - fast_result.lower)[window].mean() / 4
    with pytest.raises(ll.InputError, match="no pixel"):
        fast_result.region(mask & False)


def test_the_papers_chain_gets_intervals_without_being_changed(scan):
    plain, result = (ll.reconstruct(scan, preset="small", iterations=200, level=level) for level in (0, 90))
    np.testing.assert_array_equal(plain.estimate, result.estimate)
    assert "lower" not in plain
    assert 0.8 < result.coverage < 0.99


def test_chains_pool_and_export_to_arviz(scan):
    arviz = pytest.importorskip("arviz")
    result = ll.reconstruct(scan, preset="small", iterations=30, burn_in=10, chains=2, level=0)
    np.testing.assert_allclose(result.estimate, result.samples.mean((0, 1)), atol=1e-6)
    np.testing.assert_allclose(result.posterior_std, result.samples.std((0, 1)), atol=1e-6)
    assert result.convergence == "not stationary"
    theirs = arviz.rhat(result.to_arviz().isel(row=slice(20, 23), column=slice(20, 23))).image.values
    np.testing.assert_allclose(ll.diagnostics.rhat(result.samples[..., 20:23, 20:23]), theirs, rtol=0.02)


def test_a_real_slice(data_folder):
    image = data_folder / "ct100_dicom/slice_94.dcm"
    np.testing.assert_allclose(
        ll.load_image(image, size=128), np.load(data_folder / "ct100/test/slice_94.npy"), atol=1e-6
    )
    default, tv = (
        ll.reconstruct(image=image, size=128, snr=50, **more) for more in ({"iterations": 500}, {"method": "tv"})
    )
    assert default.final_psnr > tv.final_psnr + 1.2


def test_tv_converges_on_a_limited_arc(head):
    problem = ll.simulate(head, ll.operators.ParallelBeam(48, angles=np.arange(0, 120, 4)), snr=50)
    result, data = ll.reconstruct(problem, "tv"), problem.data(torch.device("cpu"))
    solver = PrimalDual(torch.zeros(1, *data.shape), data.y[None])
    for _ in range(1500):
        solver.step(data, torch.tensor(result.tv_weight))
    assert result.final_psnr > ll.diagnostics.psnr(solver.image[0, 0], problem.truth) - 0.3


@pytest.mark.parametrize("kind", ["half the rows", "random projections"])
def test_the_default_fills_what_a_users_operator_misses(kind):
    matrix = torch.randn(320, 32 * 32, generator=torch.Generator().manual_seed(0))
    function = {"half the rows": lambda x: x[::2], "random projections": lambda x: matrix @ x.flatten()}[kind]
    problem = ll.simulate(ll.load_image("camera", 32), ll.operators.from_function(function, 32), snr=30)
    assert ll.reconstruct(problem, iterations=60).final_psnr > ll.reconstruct(problem, "tv").final_psnr - 0.2
