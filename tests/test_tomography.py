import pickle
import sys
from importlib.machinery import ModuleSpec
from types import ModuleType

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from torch.nn.functional import grid_sample

import langevin_lab as ll
from langevin_lab.operators import FanBeam, ParallelBeam, Tomography, adjoint_error, ct, ct_fbp, ct_radon, sparse
from langevin_lab.operators.gridding import FanGridding, Gridding

N = 64
rng = np.random.default_rng
FAN = {"source_distance": 120.0, "detector_distance": 60.0, "bin_width": 1.5, "bins": 72}
# x, y, half axes and turn, in image widths; then the value
ELLIPSES = [(0.02, -0.01, 0.42, 0.33, 0.4, 1.0), (-0.15, 0.1, 0.12, 0.07, -0.7, 0.6), (0.2, 0, 0.08, 0.1, 0, -0.5)]

SCANS = {
    "half turn": {"views": 120},
    "no corners": {"views": 120, "bins": N},
    "off centre": {"views": 120, "bins": 76, "center": 41.3},
    "both ends": {"angles": np.linspace(0, 360, 201), "bins": N},
    "shuffled and uneven": {"angles": rng(0).permutation(np.r_[-90:0:0.4, 0:90:1.5])},
    "one-sided detector": {"angles": np.arange(240) * 1.5, "bins": 44, "center": 34.7},
    "wide pixels": {"views": 120, "bin_width": 0.02, "pixel_size": 0.05, "bins": 160},
    "wide bins": {"views": 120, "bin_width": 3.0, "pixel_size": 2.0},
    "fan": FAN | {"angles": np.linspace(0, 360, 241), "center": 36.8},
    "short fan": FAN | {"angles": 100 - np.arange(150) * 1.5},
    "one-sided fan": FAN | {"angles": np.arange(240) * 1.5, "bins": 46, "center": 9.4},
    "fan in mm": {"angles": np.arange(180) * 2, "source_distance": 41, "detector_distance": 14, "bin_width": 0.2},
}


def relative(found, expected):
    return np.linalg.norm(np.asarray(found) - np.asarray(expected)) / np.linalg.norm(expected)


def ellipses(fine=8):
    """Each pixel's mean, with y upwards."""
    steps = ((np.arange(N * fine) + 0.5) / fine - 0.5 - N // 2) / N
    points = steps[None] - 1j * steps[:, None]
    image = 0
    for x, y, a, b, turn, value in ELLIPSES:
        own = (points - x - 1j * y) * np.exp(-1j * turn)
        image = image + value * (np.hypot(own.real / a, own.imag / b) < 1)
    return image.reshape(N, fine, N, fine).mean((1, 3)).astype(np.float32)


IMAGE = ellipses()


def chords(operator, fine=4):
    """The ellipses' exact sinogram in physical units, averaged over each bin. Points are complex numbers."""
    width, along = N * operator.pixel_size, np.exp(1j * np.deg2rad(operator.angles.numpy()))[:, None]
    bins = (np.arange(operator.bins * fine) + 0.5) / fine - 0.5
    ends = ((bins - operator.center) * operator.bin_width + 1j * operator.detector_distance) * along
    heading = ends + 1j * along * operator.source_distance if isinstance(operator, FanBeam) else 1j * along
    total = 0
    for x, y, a, b, turn, value in ELLIPSES:
        point, step = (v * np.exp(-1j * turn) / width for v in (ends - width * (x + 1j * y), heading / abs(heading)))
        point, step = (v.real / a + 1j * v.imag / b for v in (point, step))
        miss = (point * step.conj()).imag / abs(step)
        total = total + value * 2 * np.sqrt((1 - miss**2).clip(0)) / abs(step)
    return total.reshape(operator.views, -1, fine).mean(-1).astype(np.float32)


@pytest.fixture(params=["matrix", "gridding"])
def engine(request, monkeypatch):
    """Small scans take the paths of large ones."""
    if request.param == "gridding":
        large(monkeypatch)
    return request.param


def large(monkeypatch):
    for module, name in ((ct, "MATRIX"), (ct_fbp, "DIRECT")):
        for beam in ("PARALLEL", "FAN"):
            monkeypatch.setattr(module, f"{name}_{beam}", 0)


@pytest.mark.parametrize("name", SCANS)
def test_ellipses_project_and_come_back(name, engine):
    operator = Tomography(N, **SCANS[name])
    exact = chords(operator)
    assert isinstance(operator.projector, Gridding | FanGridding) == (engine == "gridding")
    assert relative(operator(IMAGE), exact) < 0.012
    image = operator.fbp(exact).numpy()
    assert relative(image, IMAGE) < (0.1 if name == "wide bins" else 0.075)
    assert image[38:44, 26:34].mean() == pytest.approx(1, abs=0.01)
    assert np.abs([image[r, c].mean() for r in (np.s_[:6], np.s_[-6:]) for c in (np.s_[:6], np.s_[-6:])]).max() < 0.03


@pytest.mark.parametrize("name", SCANS)
def test_gridding_follows_the_matrix(name, monkeypatch):
    expected = Tomography(N, **SCANS[name])(IMAGE)
    large(monkeypatch)
    assert relative(Tomography(N, **SCANS[name])(IMAGE), expected) < 0.003


def test_fan_matches_astra(engine):
    astra = pytest.importorskip("astra")
    image = IMAGE[1:, 1:]  # an odd side puts both axes on the middle pixel
    operator = FanBeam(N - 1, angles=np.arange(40) * 9, center=35.5, **FAN)
    beams = astra.create_proj_geom("fanflat", 1.5, 72, operator.angles.deg2rad().numpy(), 120, 60)
    projector = astra.create_projector("strip_fanflat", beams, astra.create_vol_geom(N - 1, N - 1))
    assert relative(operator(image), astra.create_sino(image.copy(), projector)[1]) < 0.01


@pytest.mark.parametrize("side", [64, 63])
def test_gridding_matches_scikit_image(side, monkeypatch):
    from skimage.transform import iradon, radon

    large(monkeypatch)
    image, operator = IMAGE[:side, :side], ParallelBeam(side, views=90)
    sinogram = radon(image, operator.angles.numpy(), circle=False)
    assert relative(operator(image), sinogram.T) < 0.005
    expected = iradon(sinogram, operator.angles.numpy(), circle=False, output_size=side)
    assert relative(operator.fbp(sinogram.T), expected) < 0.01


@st.composite
def scans(draw):
    views, bins, seed = draw(st.integers(1, 9)), draw(st.integers(8, 40)), draw(st.integers(0, 999))
    observed = rng(seed).random((views, bins)) < draw(st.sampled_from([1, 0.8]))
    observed[0, 0] = True
    options = {
        "size": (draw(st.integers(2, 24)), draw(st.integers(2, 24))),
        "angles": rng(seed).uniform(-1, 1, views) * draw(st.sampled_from([0, 20, 400])),
        "bins": bins,
        "center": draw(st.floats(0, bins - 1)),
        "pixel_size": draw(st.sampled_from([None, 0.3, 1.2])),
        "observed": observed,
    }
    return options | draw(st.sampled_from([{}, {"source_distance": 50, "detector_distance": 10}]))


@pytest.mark.parametrize("path", ["matrix", "stored taps", "fresh taps"])
@given(options=scans())
def test_any_scan_has_an_exact_adjoint_and_a_finite_inverse(path, options):
    with pytest.MonkeyPatch.context() as patch:
        if path != "matrix":
            large(patch)
        if path == "fresh taps":
            patch.setattr(sparse, "STORED_TAPS", 0)
            patch.setattr(sparse, "CHUNK_TAPS", 5000)
        operator = Tomography(**options)
        x, y = (torch.tensor(rng(1).normal(size=(3, *shape))) for shape in (operator.shape, operator.blank.shape))
        assert float((operator(x) * y).sum()) == pytest.approx(float((operator.adjoint(y) * x).sum()), abs=1e-5)
        assert operator.fbp(y.float()).isfinite().all()


@given(options=scans(), damping=st.sampled_from([0.0, 1.0, 1e3]))
def test_the_preconditioner_is_symmetric_and_within_the_damping(options, damping):
    operator = Tomography(**options)
    kept = torch.as_tensor(options["observed"]).flatten()
    probes = torch.eye(len(kept))[kept].view(-1, operator.views, operator.bins)
    matrix = operator.precondition(probes, damping).flatten(1)[:, kept]
    torch.testing.assert_close(matrix, matrix.T, rtol=0, atol=1e-4 * float(matrix.max()))
    values = torch.linalg.eigvalsh(matrix)
    assert values[0] > 0
    assert values[-1] * damping < 1.001


@given(options=scans())
def test_an_operator_is_rebuilt_from_what_it_reports(options):
    operator = Tomography(**options)
    x = torch.tensor(rng(0).random(operator.shape, np.float32))
    y, stored = operator(x), {name: values.numpy() for name, values in operator.arrays().items()}
    for twin in (Tomography(operator.shape, **operator.options(), **stored), pickle.loads(pickle.dumps(operator))):
        assert twin.same_as(operator)
        assert twin(x).equal(y)
    assert not operator.same_as(Tomography(**options | {"bin_width": 1.1}))


def test_fresh_taps_equal_stored_ones(monkeypatch):
    large(monkeypatch)
    expected = FanBeam(N, 20, **FAN)(IMAGE)
    monkeypatch.setattr(sparse, "STORED_TAPS", 0)
    operator = FanBeam(N, 20, **FAN)
    assert isinstance(operator.projector.parallel.lines, sparse.Taps)
    assert relative(operator(IMAGE), expected) < 1e-5
    assert adjoint_error(operator) < 1e-5


@pytest.mark.parametrize("options", [{}, FAN])
def test_batches_and_gradients(options, engine):
    operator = Tomography((12, 9), 5, **options)
    images = torch.tensor(rng(0).random((2, 3, 12, 9), np.float32), requires_grad=True)
    y = operator(images)
    torch.testing.assert_close(y[1, 2], operator(images[1, 2]))
    torch.testing.assert_close(operator.fbp(y)[1, 2], operator.fbp(y[1, 2]))
    torch.testing.assert_close(torch.autograd.grad(y.square().sum() / 2, images)[0], operator.adjoint(y))


def gaps(kind):
    observed = np.ones((120, N), bool)
    if kind == "columns":
        observed[:, [0, 20, 21, 40, 45, 50]] = False
    elif kind == "views":
        observed[::3] = False
    else:
        observed = rng(0).random(observed.shape) > 0.1
    return observed


@pytest.mark.parametrize("kind", ["columns", "views", "scattered"])
def test_gaps_are_left_out_and_do_not_slow_the_solver(kind):
    whole = ParallelBeam(N, 120, bins=N)
    exact, clean, observed = chords(whole), whole.preconditioned_norm, gaps(kind)
    operator = whole.observing(observed)
    assert operator.projector is whole.projector
    assert whole.observed is None
    assert not operator(IMAGE)[~observed].any()
    spoilt = np.where(observed, exact, 1e6)
    assert operator.adjoint(spoilt).equal(operator.adjoint(exact))
    assert relative(operator.fbp(spoilt), IMAGE) < 0.075
    assert clean != operator.preconditioned_norm < 1.3


def test_a_limited_arc_is_the_part_of_the_whole_that_it_measured():
    whole = ParallelBeam(N, 90)
    exact, parts = chords(whole), (np.s_[:15], np.s_[15:])
    arcs = [ParallelBeam(N, angles=whole.angles[part]) for part in parts]
    assert [arc.scanned for arc in arcs] == pytest.approx([1 / 6, 5 / 6])
    assert relative(sum(arc.fbp(exact[part]) for arc, part in zip(arcs, parts, strict=True)), whole.fbp(exact)) < 1e-4


def test_an_object_wider_than_the_detector_has_no_bright_rim():
    operator = ParallelBeam(N, 120, bins=40)
    inside = np.hypot(*np.mgrid[:N, :N] - N // 2) < 19
    assert np.abs(operator.fbp(chords(operator)).numpy() - IMAGE)[inside].mean() < 0.08  # zero padding: over 0.15


@pytest.mark.parametrize("name", ["fan in mm", "off centre"])
def test_tv_answers_in_physical_units(name):
    options = SCANS[name] | {"angles": np.arange(25) * 14.4}
    operator = Tomography(N, **options)
    exact = chords(operator)
    result = ll.reconstruct(ll.Problem(operator, exact, snr=40), method="tv")
    assert relative(result.estimate, IMAGE) < 0.4 * relative(operator.fbp(exact), IMAGE)


def test_a_vast_operator_costs_nothing_until_it_is_used():
    operator = ParallelBeam(4096, views=10_000)
    assert operator.matrix_free
    assert len(pickle.dumps(operator)) < 10**6


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"size": 4097}, "4,096"),
        ({"views": 10**12}, "views, which is past the limit"),
        ({"bins": 10**12}, "bins, which is past the limit"),
        ({"bins": 20.5}, "whole number"),
        ({"views": 10_000, "bins": 8000}, "rays"),
        ({"angles": [0, np.nan]}, "not finite"),
        ({"center": 91}, "center is 91"),
        ({"center": "auto"}, "center is 'auto'"),
        ({"bin_width": 0}, "bin_width"),
        ({"pixel_size": np.nan}, "pixel_size"),
        ({"pixel_size": 1000, "bins": 64}, "one unit"),
        ({"pixel_size": 0.001, "bins": 64}, "one unit"),
        ({"source_distance": 400}, "give both"),
        ({"source_distance": 0.4, "detector_distance": 0.1}, "inside the image"),
        ({"observed": np.ones((91, 50))}, "observed has shape"),
        ({"observed": np.zeros(91)}, "at least one"),
    ],
)
def test_bad_geometry_is_refused(options, cause):
    with pytest.raises(ll.InputError, match=cause):
        Tomography(**{"size": N} | options)


@pytest.mark.skipif(not torch.cuda.is_available(), reason="there is no CUDA device")
@pytest.mark.parametrize("stored", [2**25, 0])
@pytest.mark.parametrize("options", [{}, FAN])
def test_a_cuda_graph_holds_every_part(options, stored, engine, monkeypatch):
    monkeypatch.setenv(ct_radon.SWITCH, "0")
    monkeypatch.setattr(sparse, "STORED_TAPS", stored)
    operator = Tomography(N, 120, **options | {"bins": N, "observed": gaps("scattered")})

    def everything(operator, x):
        y = operator.forward(x)
        return operator.transpose(operator.precondition(y, 1.0)) + operator.invert(y)

    moved, x = operator.to(torch.device("cuda", 0)), torch.zeros(N, N, device="cuda")
    everything(moved, x)
    with torch.cuda.graph(graph := torch.cuda.CUDAGraph()):
        found = everything(moved, x)
    x.copy_(torch.tensor(IMAGE))
    graph.replay()
    assert relative(found.cpu(), everything(operator, torch.tensor(IMAGE))) < 1e-3


class StandIn:
    """torch-radon's conventions: centred on the image and the detector, with a pixel-driven back-projection."""

    shift = 0.0

    def __init__(self, bins, angles, spacing, source=1e7, detector=0.0):
        self.bins, self.source, self.spacing = bins, source, spacing * source / (source + detector)
        self.cos, self.sin = angles.cos()[:, None, None], angles.sin()[:, None, None]

    def forward(self, x):
        assert x.shape[-1] == x.shape[-2]
        self.side = x.shape[-1]
        depth = torch.arange(-self.side, self.side + 1.0)
        offsets = (torch.arange(self.bins)[:, None] - (self.bins - 1) / 2 + self.shift) * self.spacing
        across = offsets * (1 - depth / self.source)
        grid = torch.stack([across * self.cos + depth * self.sin, depth * self.cos - across * self.sin], -1)
        values = grid_sample(x.expand(len(grid), *x.shape), grid * 2 / self.side, align_corners=False)
        return values.sum(-1).transpose(0, 1) * (1 + (offsets[:, 0] / self.source) ** 2).sqrt()

    def backward(self, y):
        x = torch.arange(self.side) - (self.side - 1) / 2
        zoom = self.source / (self.source - x[:, None] * self.cos - x * self.sin)
        bins = (x * self.cos - x[:, None] * self.sin) * zoom / self.spacing
        grid = torch.stack([bins * 2 / self.bins, 0 * bins], -1)
        values = grid_sample(y.transpose(0, 1)[:, :, None], grid, align_corners=False)
        return (values * zoom[:, None]).sum(0) / self.spacing


VERSIONS = {
    1: {
        "Radon": lambda resolution, angles, det_count, det_spacing: StandIn(det_count, angles, det_spacing),
        "RadonFanbeam": lambda resolution, angles, source_distance, det_distance, det_count, det_spacing: StandIn(
            det_count, angles, det_spacing, source_distance, det_distance
        ),
    },
    2: {
        "ParallelBeam": lambda det_count, angles, det_spacing: StandIn(det_count, angles, det_spacing),
        "FanBeam": lambda det_count, angles, src_dist, det_dist, det_spacing: StandIn(
            det_count, angles, det_spacing, src_dist, det_dist
        ),
    },
}


@pytest.fixture
def library(monkeypatch):
    module = ModuleType("torch_radon")
    module.__spec__ = ModuleSpec("torch_radon", None)
    monkeypatch.setitem(sys.modules, "torch_radon", module)
    monkeypatch.setattr(ct_radon, "DEVICE_TYPE", "cpu")
    monkeypatch.delenv(ct_radon.SWITCH, raising=False)
    return vars(module)


@pytest.mark.parametrize("version", VERSIONS)
@pytest.mark.parametrize("options", [{"bins": 90}, {"center": 40.5}, FAN | {"source_distance": 200}])
def test_torch_radon_is_used_once_it_agrees(library, version, options):
    library.update(VERSIONS[version])
    operator = Tomography((N, N - 3), 12, **options)
    image = np.ascontiguousarray(IMAGE[:, 2:-1])
    assert isinstance(operator.projector, ct_radon.TorchRadon)
    assert relative(operator(image), chords(operator)) < 0.015


def test_torch_radon_is_passed_over_when_it_is_wrong_broken_or_unwanted(library, monkeypatch):
    with pytest.warns(UserWarning, match="torch-radon failed"):
        assert isinstance(ParallelBeam(N, 12).projector, sparse.Matrix)
    library.update(VERSIONS[2])
    monkeypatch.setattr(StandIn, "shift", 0.25)
    with pytest.warns(UserWarning, match="differs from the built-in"):
        assert isinstance(ParallelBeam(N, 12).projector, sparse.Matrix)
    monkeypatch.setattr(StandIn, "shift", 0.0)
    assert isinstance(ParallelBeam(N, 12).projector, ct_radon.TorchRadon)
    assert isinstance(ParallelBeam(N, 12, center=44.3).projector, sparse.Matrix)
    monkeypatch.setenv(ct_radon.SWITCH, "0")
    assert isinstance(ParallelBeam(N, 12).projector, sparse.Matrix)
