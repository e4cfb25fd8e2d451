"""The noise is found from the measurement alone, at any scale."""

import numpy as np
import pytest
import torch
from skimage.transform import radon

import langevin_lab as ll
from langevin_lab.measurements import make_problem
from langevin_lab.methods.survey import survey

IMAGE = ll.load_image("camera", 96)


def estimate(operator, measurement):
    data = survey(ll.Problem(operator, measurement).data(torch.device("cpu")))
    return data.facts() | {"sigma": data.sigma * data.unit}


@pytest.mark.parametrize("name", ["ct", "denoise", "blur", "inpaint", "mri", "phase"])
def test_white_noise(name):
    case = make_problem(ll.Settings.of(operator=name, snr=45 if name == "ct" else 18), IMAGE[::2, ::2])
    found = estimate(case.operator, case.measurement * 1e-4)
    assert (found["noise_model"], found["noise_from"]) == ("gaussian", "estimated")
    assert found["sigma"] == pytest.approx(case.sigma * 1e-4, rel=0.15)


@pytest.mark.parametrize("name", ["denoise", "blur", "inpaint"])
def test_the_gain_of_photon_counts(name):
    case = make_problem(ll.Settings.of(operator=name, photons=40), IMAGE)
    found = estimate(case.operator, case.measurement * 40 * 3.7)
    assert (found["noise_model"], found["noise_gain"]) == ("poisson", pytest.approx(3.7, rel=1e-3))


def test_a_camera_with_an_offset_and_read_noise():
    rng, operator = np.random.default_rng(0), ll.operators.Denoise(96)
    clean = 500 + 3.7 * 60 * IMAGE
    frame = 500 + 3.7 * rng.poisson(60 * IMAGE) + rng.normal(0, 4, IMAGE.shape)
    blind, white = (
        ll.reconstruct(ll.Problem(operator, frame, sigma=sigma), "tv") for sigma in (None, (frame - clean).std())
    )
    assert blind.noise_gain == pytest.approx(3.7, rel=0.15)
    assert white.noise_from == "given"
    assert (blind.estimate - clean).std() < (white.estimate - clean).std()


def test_noise_that_grows_with_attenuation():
    integrals = radon(ll.load_image("head", 64), np.arange(60) * 3.0, circle=False).T
    integrals *= 3 / integrals.max()
    y = -np.log(np.random.default_rng(0).poisson(1000 * np.exp(-integrals)) / 1000)
    found = estimate(ll.operators.ParallelBeam(64, 60), y * 1e4)
    assert found["noise_model"] == "uneven gaussian"
    assert found["sigma"] == pytest.approx(1e4 * (y - integrals).std(), rel=0.15)


@pytest.mark.parametrize("name", ["ct", "blur", "inpaint", "phase"])
@pytest.mark.parametrize("level", [0.0, 0.5])
def test_no_noise_at_all(name, level):
    case = make_problem(ll.Settings.of(operator=name, snr=np.inf), np.full((24, 24), level))
    result = ll.reconstruct(ll.Problem(case.operator, case.measurement), "tv")
    np.testing.assert_allclose(result.estimate, level, atol=0.01)


@pytest.mark.parametrize("factor", [1e-4, 1e4])
def test_an_odd_image_and_an_even_kernel_are_not_shifted_at_any_scale(tmp_path, factor):
    from scipy.ndimage import convolve

    truth, kernel = (IMAGE[:47, 20:53] - 0.4) * factor, np.outer([1, 3, 3, 1], [1, 1]) / 16
    blurred = convolve(truth, kernel, mode="reflect") + 0.005 * factor * np.random.default_rng(0).normal(size=(47, 33))
    np.savez(tmp_path / "photo.npz", photo=blurred, psf=kernel)
    found = ll.reconstruct(ll.load_problem(tmp_path / "photo.npz", operator="blur"), "tv").estimate
    assert (found - truth).std() < 0.5 * (blurred - truth).std()
    assert np.abs(found - truth)[[0, -1]].mean() < 0.02 * factor  # no ringing at the borders
