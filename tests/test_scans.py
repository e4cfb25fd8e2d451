"""Preparing a CT scan, against scikit-image's and ASTRA's projectors and real scans."""

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from scipy import ndimage
from scipy.io import loadmat
from skimage.transform import radon

import langevin_lab as ll
from langevin_lab.methods.rehearsal import patch_odds, patches
from langevin_lab.scans.axis import find_axis

IMAGE = ll.load_image("head", 64)
BINS, INNER = 91, np.s_[13:77, 13:77]
HALF = np.arange(60) * 3.0


def project(angles, shift=0.0, image=IMAGE):
    return ndimage.shift(radon(image, angles, circle=False).T.astype(float), (0, shift))


def noisy(clean, snr=45):
    return clean + np.sqrt(np.mean(clean**2)) * 10 ** (-snr / 20) * np.random.default_rng(0).normal(size=clean.shape)


def error(problem, scale=1.0, method="fbp"):
    return np.sqrt(np.mean((ll.reconstruct(problem, method).estimate[INNER] / scale - IMAGE) ** 2))


@pytest.fixture
def read(tmp_path):
    def save_and_load(arrays, **settings):
        np.savez(tmp_path / "scan.npz", **arrays)
        return ll.load_problem(tmp_path / "scan.npz", **settings)

    return save_and_load


@given(st.floats(-8, 8), st.sampled_from([140, 180, 250, -360]), st.integers(0, 99))
def test_the_axis_is_found_from_any_angles(shift, arc, seed):
    angles = np.random.default_rng(seed).uniform(0, 1, 40) * arc
    assert find_axis(noisy(project(angles, shift)), angles).center == pytest.approx(BINS // 2 + shift, abs=0.1)


@pytest.mark.parametrize(("arc", "kept"), [(180, np.s_[28:68]), (360, np.s_[28:68]), (360, np.s_[38:])])
def test_the_axis_is_found_when_the_object_overfills_the_detector(read, arc, kept):
    sinogram = noisy(project(np.arange(arc) * 1.0, 2.3))[:, kept]
    problem = read({"sinogram": sinogram}, angle_range=arc)
    assert problem.facts["center"] == pytest.approx(47.3 - kept.start, abs=0.1)
    assert problem.facts["data"] == "attenuation"


def test_an_axis_off_centre_costs_nothing_and_can_be_given(read):
    off = {"sinogram": noisy(project(HALF, -6.4))}
    assert error(read(off)) < 1.2 * error(read({"sinogram": noisy(project(HALF))}))
    assert error(read(off, center=BINS // 2)) > 3 * error(read(off))
    with pytest.raises(ll.InputError, match="off the detector"):
        read(off, center=BINS)


@pytest.mark.parametrize("arc", [180, 360])
@pytest.mark.parametrize("both_ends", [False, True])
@pytest.mark.parametrize("told", [False, True])
def test_the_arc_and_a_repeated_last_view_are_detected(read, arc, both_ends, told):
    angles = np.linspace(0, arc, 61, endpoint=both_ends)
    problem = read({"sinogram": noisy(project(angles, 1.7))}, angle_range=arc if told else None)
    np.testing.assert_allclose(problem.operator.angles, angles)


@pytest.mark.parametrize("shape", ["disc", "tube", "square", "dot"])
@pytest.mark.parametrize("snr", [40, np.inf])
def test_a_symmetric_object_is_not_taken_for_stripes_or_a_full_turn(read, shape, snr):
    rows, columns = np.indices((64, 64)) - 32
    radius = np.hypot(rows, columns)
    images = {"disc": radius < 20, "tube": abs(radius - 20) < 1, "square": np.maximum(abs(rows), abs(columns)) < 15}
    sinogram = noisy(project(HALF, image=images.get(shape, radius < 1.5) * 1.0), snr)
    problem = read({"sinogram": sinogram})
    np.testing.assert_allclose(problem.operator.angles, HALF)
    assert np.abs(problem.measurement.numpy() - sinogram).max() < 0.01 * sinogram.max()
    assert (problem.facts["left_out"], problem.facts["center"]) == (0, BINS // 2)


def test_shuffled_angles_in_radians_and_every_kth_view(read):
    order = np.random.default_rng(0).permutation(60)
    arrays = {"sinogram": project(HALF)[order], "theta": np.deg2rad(HALF[order])}
    assert error(read(arrays, angle_unit="radians")) == pytest.approx(error(read({"sinogram": project(HALF)})), 1e-3)
    np.testing.assert_allclose(read(arrays, angle_unit="radians", every=7).operator.angles, HALF[order][::7])


def test_the_default_method_resumes_a_scan_to_the_same_bits(read, tmp_path):
    problem = read(raw_scan()[0], size=30, every=3)
    run = ll.iterate(problem, iterations=40, out=tmp_path / "run.nc")
    for update in run:
        if update.iteration == 25:
            run.stop()
    resumed = ll.resume(tmp_path / "run.nc").finish()
    np.testing.assert_array_equal(resumed.estimate, ll.reconstruct(problem, iterations=40).estimate)
    assert (resumed.noise_model, resumed.data) == ("uneven gaussian", "transmission")


def test_size_keeps_the_field_of_view_and_the_units(read):
    problem = read({"sinogram": project(HALF, 3)}, size=30, sigma=0.3)
    result, pitch = ll.reconstruct(problem, "tv", sigma=0.3), BINS / 30
    places = 32 + pitch * (np.indices((30, 30)) - 15)
    expected = ndimage.map_coordinates(ndimage.uniform_filter(IMAGE, 3), places, order=1)
    assert np.abs(result.estimate - expected).mean() < 0.015
    assert (problem.facts["pixel_size"], result.noise_sigma) == pytest.approx((pitch, 0.3 / np.sqrt(3)))


def raw_scan(photons=20_000.0, depth=2.0):
    rng, integrals = np.random.default_rng(0), project(HALF)
    scale, beam = depth / integrals.max(), photons * rng.uniform(0.7, 1.3, BINS)
    lit = {"data": beam * np.exp(-scale * integrals), "flats": beam * np.ones((40, 1)), "darks": np.zeros((5, BINS))}
    return {name: rng.poisson(mean) + 100.0 for name, mean in lit.items()}, scale


def test_dead_stuck_and_struck_pixels_are_left_out(read):
    arrays, scale = raw_scan()
    sound = error(read(arrays), scale)
    arrays["data"][:, 30] = arrays["flats"][:, 30] = 100
    arrays["data"][:, 52] = np.random.default_rng(1).uniform(2000, 30_000, 60)
    arrays["data"][[3, 9, 20], [40, 41, 45]] = 0, np.nan, 65_535
    problem = read(arrays)
    expected = np.ones((60, BINS))
    expected[:, [30, 52]] = expected[[3, 9, 20], [40, 41, 45]] = 0
    np.testing.assert_array_equal(problem.operator.observed, expected)
    assert error(problem, scale) < 1.2 * sound


def test_slices_with_different_dead_pixels_train_together(tmp_path):
    stack = np.stack([noisy(project(HALF[::3], image=IMAGE[::3, ::3]))] * 2)
    stack[1, :, 12] = np.nan
    np.save(tmp_path / "stack.npy", stack)
    assert next(iter(ll.iterate_training(tmp_path / "stack.npy", operator="ct", sigma=0.05))).iteration == 1


def test_practice_patches_come_from_where_the_errors_are():
    errors = torch.zeros(2, 20, 30)
    errors[1, 15, 4] = -1
    drawn = patches(errors[..., None], 40, 6, torch.Generator().manual_seed(0), patch_odds(errors, 6))
    assert (drawn.sum((1, 2, 3)) == -1).all()
    assert len(drawn.unique(dim=0)) > 10


def test_stripes_are_levelled(read):
    clean, rng = project(HALF, image=ndimage.gaussian_filter(IMAGE, 1)), np.random.default_rng(2)
    stripes = 0.15 * rng.normal(size=BINS)
    stripes[[25, 58, 59]] += 3, -2, -2
    levelled = read({"sinogram": noisy(clean, 55) + stripes}).measurement.numpy()
    assert np.diff((levelled - clean).mean(0)).std() < 0.2 * np.diff(stripes).std()
    kept = read({"sinogram": clean + stripes}, stripes="keep")
    np.testing.assert_allclose(kept.measurement, clean + stripes, atol=1e-5)


def test_with_no_flats_the_air_gives_the_open_beam_of_each_view(read):
    integrals, flicker = project(HALF) / 15, np.random.default_rng(0).uniform(0.97, 1.03, (60, 1))
    problem = read({"sinogram": (40_000 * flicker * np.exp(-integrals)).astype(np.uint16)})
    assert problem.facts["data"] == "transmission"
    np.testing.assert_allclose(problem.measurement, integrals, atol=2e-3)


def test_rays_count_by_their_photons(read):
    arrays, scale = raw_scan(photons=2000, depth=4)
    problem = read(arrays)
    true_sigma = (problem.measurement.numpy() - scale * project(HALF)).std()
    assert read(arrays, photons=2000).sigma == pytest.approx(true_sigma, rel=0.1)
    assert ll.reconstruct(problem, "tv").noise_sigma == pytest.approx(true_sigma, rel=0.15)
    alike = ll.Problem(problem.operator, problem.measurement, sigma=true_sigma)
    assert error(problem, scale, "tv") < 0.98 * error(alike, scale, "tv")


@pytest.mark.parametrize("side", [1, -1])
def test_a_fan_beam_gives_attenuation_per_mm(read, side):
    astra = pytest.importorskip("astra")
    pitch, angles = 0.4 * 50 / 80, np.arange(120) * 3.0
    sin, cos = np.sin(np.deg2rad(angles)), np.cos(np.deg2rad(angles))
    along, across = side * np.stack([sin, -cos], 1), 0.4 * np.stack([cos, sin], 1)
    beam = astra.create_proj_geom("fanflat_vec", BINS, np.hstack([50 * along, -30 * along - 2.6 * across, across]))
    grid = astra.create_vol_geom(65, 65, *[-32.5 * pitch, 32.5 * pitch] * 2)
    sinogram = astra.create_sino(np.pad(IMAGE, (0, 1)), astra.create_projector("line_fanflat", beam, grid))[1]
    problem = read({"sinogram": sinogram}, bin_width=0.4, source_distance=50, detector_distance=30)
    assert (problem.facts["center"], problem.facts["pixel_size"]) == pytest.approx((47.6, pitch), abs=0.1)
    assert error(problem) < 0.04


@pytest.mark.parametrize(
    ("name", "center", "last_angle", "faulty"),
    [
        ("tooth.h5", 296, 179.0055, []),
        ("sinogram_360_neutron_image.tif", 245, 360, [139, 314, 346]),
        ("htc2022_ta_30deg_v73.mat", 279.5, 329, []),
    ],
)
def test_real_scans(data_folder, name, center, last_angle, faulty):
    problem = ll.load_problem(data_folder / "scans" / name, operator="ct")
    assert (problem.facts["center"], problem.facts["last_angle"]) == pytest.approx((center, last_angle), abs=0.3)
    observed = problem.operator.observed
    assert ([] if observed is None else np.flatnonzero(observed.min(0).values == 0).tolist()) == faulty


def test_the_helsinki_scan_matches_its_publishers_image(data_folder):
    problem = ll.load_problem(data_folder / "scans/htc2022_ta_full.mat")
    theirs = loadmat(data_folder / "scans/htc2022_ta_full_recon_fbp.mat")["reconFullFbp"] / 0.14832
    ours = ndimage.shift(problem.operator.fbp(problem.measurement).numpy(), -0.5)[24:536, 24:536]
    seen = np.hypot(*np.indices(theirs.shape) - 255.5) < 275
    assert np.linalg.norm((ours - theirs)[seen]) < 0.05 * np.linalg.norm(theirs[seen])


def test_air_round_the_object_does_not_narrow_its_intervals():
    truth = np.pad(ll.load_image("spine", size=24), 24)
    scan = ll.simulate(truth, ll.operators.ParallelBeam(72, views=20, bins=72), snr=35)
    assert scan.operator.spans_detector
    assert 0.8 < ll.reconstruct(scan, iterations=500).coverage < 0.98
