"""The user's own measurements and priors in the explorer, with no browser."""

import io
import tempfile
import threading

import h5py
import numpy as np
import pytest
import tifffile
from driving import check_repeats, complete, explorer, picture, watch
from scipy.ndimage import uniform_filter
from skimage.transform import radon

import langevin_lab as ll
from langevin_lab.errors import InputError
from langevin_lab.registry import OPERATORS
from langevin_lab.ui import preview, uploads
from langevin_lab.ui.explorer import Explorer
from langevin_lab.ui.uploads import Upload

ANGLES = np.random.default_rng(0).permutation(np.arange(0, 180, 4.0))


def npy(name, values):
    np.save(content := io.BytesIO(), values)
    return Upload(name, content.getvalue())


def give(page, kind, upload):
    page.controls.upload(kind, upload if isinstance(upload, Upload) else Upload(upload.name, upload.read_bytes()))
    watch(page, lambda: not page.preview.reading)


def choose(page, **values):
    for name, value in values.items():
        assert page.controls.widgets[name].visible
        page.controls.widgets[name].value = value
    watch(page, lambda: not page.preview.reading)


@pytest.fixture(scope="module")
def phantom():
    return np.pad(ll.load_image("phantom", size=32), 4)


@pytest.fixture(scope="module")
def sinogram(phantom):
    """From another projector, with its axis at bin 22 of 42, and noise of 0.05."""
    clean = np.pad(radon(phantom, np.sort(ANGLES)).T, ((0, 0), (2, 0)))
    return clean + np.random.default_rng(1).normal(0, 0.05, clean.shape)


@pytest.mark.parametrize("operator", OPERATORS)
def test_every_operator_gives_what_the_copied_command_and_python_do(operator, tmp_path, monkeypatch):
    (file,) = ll.simulate_files(["camera"], tmp_path / "made", operator=operator, size=24, sigma=0.01)
    monkeypatch.chdir(tmp_path)
    page = explorer(operator=operator, method="wf", iterations=5)
    give(page, "measurement", file := file.rename(file.name))
    if OPERATORS[operator].random:
        (tmp_path / "made/operator.npz").rename("masks.npz")
        give(page, "mask", tmp_path / "masks.npz")
    result = complete(page)
    assert ("truth" in result, "psnr" in result, "PSNR" in page.board.status.html) == (False, False, False)
    np.testing.assert_array_equal(picture(page.board.pictures.results[1]), result.estimate)
    check_repeats(page, result)


def test_the_axis_and_the_noise_are_shown_and_can_be_overridden(sinogram):
    page = explorer(snr=20, method="tv")
    give(page, "measurement", npy("scan.npy", sinogram))
    widgets = page.controls.widgets
    watch(page, lambda: "Estimating" not in page.board.alerts.html)
    assert float(widgets["center"].placeholder) == pytest.approx(22, abs=0.3)
    assert float(widgets["sigma"].placeholder) == pytest.approx(0.05, rel=0.5)
    assert "estimated" in page.board.alerts.html  # the simulation's SNR was not carried over
    assert not any(widgets[name].visible for name in ("views", "crop", "noise_seed", "psf"))
    choose(page, center="20.5", sigma="0.2")
    result = complete(page)
    assert (result.center, result.noise_sigma) == (20.5, pytest.approx(0.2))
    give(page, "measurement", npy("other.npy", 2 * sinogram))
    assert (widgets["center"].value, widgets["sigma"].value) == ("", "")
    choose(page, operator="denoise")
    assert [widgets[name].visible for name in ("center", "flats", "size", "array")] == [False, False, False, True]


def test_raw_counts_with_their_flats_darks_and_angles(phantom):
    counts = 100 + 5000 * np.exp(-0.05 * radon(phantom, ANGLES).T)
    page = explorer(method="fbp")
    give(page, "measurement", npy("raw.npy", counts))
    give(page, "flats", npy("open.npy", np.full((3, 40), 5100)))
    give(page, "darks", npy("off.npy", np.full((3, 40), 100)))
    give(page, "angles", Upload("my angles.txt", "\n".join(map(str, ANGLES)).encode()))
    result = complete(page)
    assert np.linalg.norm(result.estimate / 0.05 - phantom) < 0.4 * np.linalg.norm(phantom)
    assert [result.settings[name] for name in ("flats", "angles")] == ["open.npy", "my angles.txt"]
    assert tempfile.gettempdir() not in str(result.dataset.attrs)

    again = Explorer(page._jobs, **page.controls.query())  # as after a reload
    np.testing.assert_array_equal(complete(again).estimate, result.estimate)
    give(page, "angles", Upload("short.txt", b"0\n1\n2"))
    assert "short.txt" in page.board.alerts.html
    assert tempfile.gettempdir() not in page.board.alerts.html
    assert not page.board.pictures.classical.source.data["image"]


def test_a_psf_a_stack_and_a_race_with_no_truth(phantom):
    page, blurred = explorer(operator="blur", iterations=4), uniform_filter(phantom, 3)
    give(page, "measurement", npy("stack.npy", np.stack([blurred * n for n in range(1, 6)])))
    give(page, "psf", npy("psf.npy", np.ones((3, 3))))
    assert page.controls.widgets["slice"].placeholder == "2"
    choose(page, sigma="0.01")
    result = complete(page, Explorer.race)
    np.testing.assert_allclose(result.measurement, 3 * blurred)
    np.testing.assert_allclose(result.psf, np.full((3, 3), 1 / 9), rtol=1e-5)
    assert "SGLD loss" in page.board.status.html
    page.open(Upload("run.nc", result.to_bytes()))
    np.testing.assert_array_equal(picture(page.board.pictures.results[1]), result.estimate)
    choose(page, slice="all")
    assert "takes one slice" in page.board.alerts.html


def test_the_page_stays_live_while_a_file_is_read_and_then_runs(sinogram, monkeypatch):
    go_on, read = threading.Event(), preview.subject_of
    page = explorer(method="fbp")
    monkeypatch.setattr(preview, "subject_of", lambda request: go_on.wait(300) and read(request))
    page.controls.upload("measurement", npy("slow.npy", sinogram))
    page.run()
    assert "Reading slow.npy… The run will then start." in page.board.status.html
    go_on.set()
    watch(page, lambda: page.history.runs and not page.history.active)
    assert page.history.runs[0].snapshot.result.estimate.shape == (42, 42)


def test_a_wide_scan_is_fitted_to_the_app_and_a_large_photograph_is_refused(monkeypatch):
    monkeypatch.setattr("langevin_lab.ui.scene.Scene.plan_noise", lambda *_: None)
    across = np.linspace(-2, 2, 600)
    page = explorer(method="fbp")
    give(page, "measurement", npy("wide.npy", np.tile(np.sqrt((1 - across**2).clip(0)), (8, 1))))
    assert picture(page.board.pictures.classical).shape == (256, 256)
    assert "--size 256" in page.board.takeaway.command.html
    choose(page, operator="denoise")
    give(page, "measurement", npy("large.npy", np.ones((600, 600), np.uint8)))
    assert "600×600 pixels, and the app takes at most 512×512" in page.board.alerts.html


@pytest.mark.parametrize("link", ["external", "raw", "virtual"])
def test_an_hdf5_file_cannot_bring_in_another(link, sinogram, tmp_path):
    with h5py.File(private := tmp_path / "private.h5", "w") as file:
        file["data"] = sinogram
    sinogram.tofile(raw := tmp_path / "private.raw")
    with h5py.File(tmp_path / "scan.h5", "w") as file:
        if link == "external":
            file["sinogram"] = h5py.ExternalLink(str(private), "data")
        elif link == "raw":
            file.create_dataset("sinogram", sinogram.shape, "f8", external=[(str(raw), 0, sinogram.nbytes)])
        else:
            layout = h5py.VirtualLayout(sinogram.shape, "f8")
            layout[:] = h5py.VirtualSource(str(private), "data", sinogram.shape)
            file.create_virtual_dataset("sinogram", layout)
    page = explorer(operator="denoise")
    give(page, "measurement", tmp_path / "scan.h5")
    assert (page.preview.subject, "another file" in page.board.alerts.html) == (None, True)


def test_a_tiff_cannot_bring_in_another(tmp_path):
    tifffile.imwrite(private := tmp_path / "private.ome.tif", np.full((16, 16), 7, np.uint8))
    with tifffile.TiffFile(private) as file:
        described = file.ome_metadata
    uuid = tifffile.xml2dict(described)["OME"]["UUID"]
    pointer = f'<TiffData IFD="0" PlaneCount="1"><UUID FileName="{private}">{uuid}</UUID></TiffData>'
    described = described.replace(uuid, "urn:uuid:0").replace('<TiffData IFD="0" PlaneCount="1"/>', pointer)
    tifffile.imwrite(bait := tmp_path / "bait.tif", np.eye(16, dtype=np.uint8), description=described, metadata=None)
    with tifffile.TiffFile(bait) as file:
        assert file.series[0].pages[0].parent.filename == private.name  # the library alone would follow it
    page = explorer(operator="denoise")
    give(page, "measurement", bait)
    np.testing.assert_array_equal(picture(page.board.pictures.measurement), np.eye(16))


@pytest.mark.parametrize("name", ["../../a.npy", "a.h5", "a.mat", "a.tif", "a.npz", "", "<b>.png"])
@pytest.mark.parametrize("content", [b"", b"not what its name says"])
def test_a_bad_file_is_explained(name, content):
    page = explorer()
    give(page, "measurement", Upload(name, content))
    page.run()
    words = page.board.alerts.html
    assert ("That cannot be used" in words, page.history.runs) == (True, [])
    assert not any(leak in words for leak in (tempfile.gettempdir(), "<b>", "server&#x27;s log"))


@pytest.mark.parametrize(("model", "method"), [("ridge", "ridge-map"), ("ei", "ei"), ("denoiser", "prdeep")])
def test_an_uploaded_prior_is_used_by_its_own_method(model, method, phantom, no_tv):
    prior = ll.train([ll.simulate(phantom, ll.operators.Denoise(40), sigma=0.1)], model, iterations=3)
    page = explorer(operator="blur", method=method, iterations=4)
    give(page, "prior", Upload("mine.safetensors", prior.to_bytes()))
    result = complete(page)
    expected = ll.reconstruct(image="head", size=32, operator="blur", method=method, iterations=4, prior=prior)
    np.testing.assert_allclose(result.estimate, expected.estimate, atol=1e-4)
    assert "--prior mine.safetensors" in page.board.takeaway.command.html
    choose(page, method="ei" if method != "ei" else "prdeep")
    assert f"cannot use this {model} prior" in page.board.alerts.html
    give(page, "prior", Upload("notes.txt", b"some text"))
    assert "notes.txt cannot be read" in page.board.alerts.html
    choose(page, method="tv")
    assert (page.board.alerts.html, page.controls.request().files) == ("", {})


def test_the_least_recently_used_uploads_are_dropped(monkeypatch):
    monkeypatch.setattr(uploads, "_kept", {})
    monkeypatch.setattr(uploads, "KEPT_BYTES", 25)
    first, second = (uploads.keep(Upload(name, bytes(10)), "image") for name in "ab")
    uploads.find(first)
    uploads.keep(Upload("c", bytes(10)), "image")
    assert uploads.find(first).name == "a"
    with pytest.raises(InputError, match="upload it again"):
        uploads.find(second)
