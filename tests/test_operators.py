import numpy as np
import pytest
import scipy.ndimage
import torch
from hypothesis import given
from hypothesis import strategies as st

import langevin_lab as ll
from langevin_lab.operators import (
    MRI,
    Blur,
    CodedDiffraction,
    Denoise,
    Inpaint,
    LinearOperator,
    ParallelBeam,
    adjoint_error,
    from_function,
)

shapes = st.tuples(st.integers(8, 33), st.integers(8, 33))
rng = np.random.default_rng


def relative(found, expected):
    return np.linalg.norm(np.asarray(found) - expected) / np.linalg.norm(expected)


def jacobian(operator):
    anchor = torch.rand(operator.shape, generator=torch.Generator().manual_seed(0))
    return operator.linearise(anchor, operator(anchor))[0]


LINEAR = {
    "ct": lambda shape: ParallelBeam(shape, views=7),
    "blur": Blur,
    "even psf": lambda shape: Blur(shape, psf=rng(0).random((4, 6))),
    "denoise": Denoise,
    "inpaint": Inpaint,
    "mri": MRI,
    "function": lambda shape: from_function(lambda x: x.cumsum(0)[::2], shape),
    "phase, linearised": lambda shape: jacobian(CodedDiffraction(shape)),
    "complex phase, linearised": lambda shape: jacobian(CodedDiffraction(shape, mask_kind="uniform")),
    "function, linearised": lambda shape: jacobian(from_function(lambda x: (-x.cumsum(1) / 9).exp(), shape)),
}


@pytest.mark.parametrize("name", LINEAR)
@given(shape=shapes)
def test_adjoint_is_exact(name, shape):
    assert adjoint_error(LINEAR[name](shape)) < 1e-5


def test_adjoint_check_catches_a_wrong_adjoint():
    class Shift(LinearOperator):
        def forward(self, x):
            return x.roll(1, -1)

        def adjoint(self, y):
            return y.roll(1, -1)

    assert adjoint_error(Shift(16)) > 0.1


@pytest.mark.parametrize("shape", [(128, 128), (127, 127), (127, 93), (64, 101)])
def test_projector_matches_scikit_image(shape):
    from skimage.transform import radon

    image, operator = ll.load_image("head", size=128)[: shape[0], : shape[1]], ParallelBeam(shape)
    assert relative(operator(image), radon(image, operator.angles.numpy(), circle=False).T) < 0.01


@pytest.mark.parametrize("size", [128, 127])
def test_projector_matches_astra(size):
    astra = pytest.importorskip("astra")
    image, operator = ll.load_image("head", size=size), ParallelBeam(size)
    # ASTRA turns about the middle of its window and detector, so both are laid out round our axis.
    low, high, reach = -(size // 2) - 0.5, size - size // 2 - 0.5, operator.bins // 2
    volume = astra.create_vol_geom(size, size, low, high, -high, -low)
    beams = astra.create_proj_geom("parallel", 1, 2 * reach + 1, operator.angles.deg2rad().numpy())
    _, sinogram = astra.create_sino(image, astra.create_projector("strip", beams, volume))
    assert relative(operator(image), sinogram[:, : operator.bins]) < 0.01


def test_fbp_matches_scikit_image(head):
    from skimage.transform import iradon

    operator = ParallelBeam(48, views=60)
    sinogram = operator(head)
    expected = iradon(sinogram.numpy().T, operator.angles.numpy(), circle=False, output_size=48)
    assert relative(operator.fbp(sinogram), expected) < 0.01


@pytest.mark.parametrize("kernel", [(3, 3), (4, 5), (6, 2)])
def test_blur_matches_scipy_with_no_shift(kernel):
    image, psf = rng(0).random((21, 34), np.float32), rng(1).random(kernel)
    assert relative(Blur(image.shape, psf=psf)(image), scipy.ndimage.convolve(image, psf / psf.sum())) < 1e-5


def test_phase_and_mri_match_numpy():
    image = rng(0).random((9, 12), np.float32)
    phase, mri = CodedDiffraction(image.shape), MRI(image.shape, fraction=1)
    assert relative(phase(image), np.abs(np.fft.fft2(phase.masks.numpy() * image, norm="ortho"))) < 1e-5
    assert relative(mri(image), np.fft.fftshift(np.fft.fft2(np.fft.ifftshift(image), norm="ortho"))) < 1e-5


@pytest.mark.parametrize("kind", ["bipolar", "uniform"])
@given(shape=shapes)
def test_linearised_phase_has_the_gradient_of_the_real_problem(kind, shape):
    operator = CodedDiffraction(shape, mask_kind=kind)
    x = torch.tensor(rng(0).random(shape, np.float32), requires_grad=True)
    y = operator(rng(1).random(shape, np.float32))
    (expected,) = torch.autograd.grad((operator(x) - y).square().sum() / 2, x)
    linear, target = operator.linearise(x.detach(), y)
    assert relative(linear.adjoint(linear(x.detach()) - target), expected.numpy()) < 1e-4


def test_batches_and_gradients_of_the_projector():
    operator = ParallelBeam((12, 9), views=5)
    images = torch.tensor(rng(0).random((2, 3, 12, 9), np.float32), requires_grad=True)
    sinograms = operator(images)
    torch.testing.assert_close(sinograms[1, 2], operator(images[1, 2]))
    torch.testing.assert_close(
        torch.autograd.grad(sinograms.square().sum() / 2, images)[0], operator.adjoint(sinograms)
    )


@pytest.mark.parametrize(
    ("build", "cause"),
    [
        (lambda: ParallelBeam(4096, views=9000, bins=8000), "past the limit"),
        (lambda: ParallelBeam(16, views=0), "views"),
        (lambda: ParallelBeam(16.5), "whole numbers"),
        (lambda: ParallelBeam(16)(np.zeros((8, 8))), "shape"),
        (lambda: Blur(16, psf=np.zeros((3, 3))), "positive sum"),
        (lambda: Inpaint(16, mask=np.zeros((16, 16))), "nothing"),
        (lambda: from_function(lambda x: x.detach(), 8), "no gradient"),
    ],
)
def test_bad_operators_are_refused(build, cause):
    with pytest.raises(ll.InputError, match=cause):
        build()
