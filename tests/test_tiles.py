"""Tiles, against the same image solved whole."""

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from test_cli import _in_a_scratch_folder  # noqa: F401
from test_resume import check_resumes

import langevin_lab as ll
from langevin_lab.diagnostics.intervals import ErrorModel
from langevin_lab.methods.tiles import _stretched
from langevin_lab.methods.tiling import Tiling, plan

CPU = torch.device("cpu")


@pytest.fixture(scope="module")
def photo():
    return ll.load_image("camera", size=160)[30:70, :150].copy()


@given(st.integers(8, 900), st.integers(8, 900), st.integers(0, 200), st.integers(8, 30))
def test_the_weights_add_up_to_one_and_vanish_at_a_cut(rows, columns, extra, rim):
    side = 4 * rim + 48 + extra
    tiling, total = Tiling((rows, columns), side, rim), torch.zeros(1, rows, columns)
    for index, window in enumerate(tiling.windows):
        total[window] += (weights := tiling.weights(index))
        assert window[1].start == 0 or not weights[:rim].any()
        assert window[2].stop == columns or not weights[:, -rim:].any()
    assert max(tiling.shape) <= side
    torch.testing.assert_close(total, torch.ones_like(total))


@pytest.mark.parametrize(
    ("kind", "options", "sigma"),
    [("Denoise", {}, 0.05), ("Inpaint", {}, 0.02), ("Blur", {"psf": np.ones((1, 7))}, 0.003)],
)
def test_tiles_match_the_whole_with_no_seam(photo, kind, options, sigma):
    problem = ll.simulate(photo, getattr(ll.operators, kind)(photo.shape, **options), sigma=sigma)
    whole, tiled = (ll.reconstruct(problem, "tv", tile=side) for side in (0, 64))
    assert tiled.tiles > 1
    assert tiled.final_psnr > whole.final_psnr - 0.3
    strips = [((result.estimate - photo) ** 2).reshape(40, 15, 10).mean((0, 2)) for result in (tiled, whole)]
    assert np.sqrt(strips[0] / strips[1]).max() < 1.2


def test_tiles_have_intervals_and_resume_with_unknown_noise(photo):
    simulated = ll.simulate(photo[:20, :100], ll.operators.Denoise((20, 100)), sigma=0.05)
    problem = ll.Problem(simulated.operator, simulated.measurement, truth=simulated.truth)
    run = ll.iterate(problem, tile=64, iterations=24, out="run.nc")
    check_resumes(run, (24, 40))
    result = run.result()
    assert (result.tiles, result.noise_sigma) == (2, pytest.approx(0.05, rel=0.15))
    assert 0.75 < result.coverage < 0.99
    region = result.region(np.s_[:, 40:60], level=99.9)
    assert region.upper - region.lower < (result.upper - result.lower)[:, 40:60].mean()
    assert region.lower < result.truth[:, 40:60].mean() < region.upper


def test_a_region_in_a_large_image_is_as_wide_as_in_a_tile():
    spectrum = 1 / (0.2 + torch.fft.fftfreq(32)[:, None] ** 2 + torch.fft.rfftfreq(25) ** 2)

    def width(shape, spectrum):
        flat, mask = torch.ones(1, *shape), torch.zeros(shape)
        mask[3:9, 2:7] = 1
        return ErrorModel(0 * flat, flat, spectrum, 5, -np.inf).region(0 * flat, mask, 90).upper

    assert width((70, 91), _stretched(spectrum, (32, 25), (70, 91))) == pytest.approx(
        width((32, 25), spectrum), rel=1e-4
    )


def test_only_large_photographs_are_cut_and_a_hole_widens_the_tiles():
    def planned(operator, side=None):
        return plan(ll.Problem(operator, operator.blank).data(CPU), side)

    mask = np.ones((90, 400))
    mask[:, 100:260] = 0
    assert planned(ll.operators.Denoise(886)) is None
    assert planned(ll.operators.MRI(900)) is None
    assert max(planned(ll.operators.Denoise((900, 2000))).shape) <= 512
    assert planned(ll.operators.Inpaint(mask.shape, mask=mask), 80).shape[1] > 80
    with pytest.raises(ll.InputError, match="only blur"):
        planned(ll.operators.MRI(200), 80)


def test_the_state_grows_by_a_few_images_and_no_more():
    def held(side):
        problem = ll.Problem(ll.operators.Denoise(side), np.ones((side, side)), sigma=0.1)
        return sum(value.nbytes for value in ll.iterate(problem, "tv", tile=80).method.state().values())

    assert held(400) - held(120) <= 4 * 400**2
