import io
import json

import imageio.v3 as iio
import numpy as np
import pydicom
import pytest
import tifffile
import xarray
from PIL import Image
from pydicom import examples

import langevin_lab as ll
from langevin_lab.io.files import writing
from langevin_lab.io.images import BUILT_IN

GREY = np.random.default_rng(0).integers(0, 256, (11, 14), dtype=np.uint8)
COLOUR = np.dstack([GREY, GREY[::-1], GREY[:, ::-1]])

SAVERS = {
    "plain.png": lambda path: iio.imwrite(path, GREY),
    "UPPER CASE.PNG": lambda path: Image.fromarray(GREY).save(path, "png"),
    "deep.png": lambda path: Image.fromarray(GREY.astype(np.uint16) * 257).save(path),
    "as colour.png": lambda path: Image.fromarray(GREY).convert("RGBA").save(path),
    "with alpha.png": lambda path: Image.fromarray(GREY).convert("LA").save(path),
    "palette.png": lambda path: Image.fromarray(GREY).convert("P").save(path),
    "turned.png": lambda path: Image.fromarray(np.rot90(GREY)).save(path, exif=orientation(6)),
    "deep.tif": lambda path: tifffile.imwrite(path, GREY.astype(np.uint16) * 257, byteorder=">"),
    "lzw.tif": lambda path: Image.fromarray(GREY).save(path, compression="tiff_lzw"),
    "float.tiff": lambda path: tifffile.imwrite(path, GREY / 255),
    "inverted.tif": lambda path: tifffile.imwrite(path, 255 - GREY, photometric="miniswhite"),
    "fortran.npy": lambda path: np.save(path, np.asfortranarray(GREY / 255).astype(">f8")),
    "wrapped.npy": lambda path: np.save(path, GREY[None, ..., None]),
}


def orientation(code):
    exif = Image.Exif()
    exif[0x0112] = code
    return exif


@pytest.mark.parametrize("name", SAVERS)
def test_one_image_however_it_was_saved(tmp_path, name):
    SAVERS[name](tmp_path / name)
    np.testing.assert_allclose(ll.load_image(tmp_path / name), GREY / 255, atol=1e-6)


def test_colour(tmp_path):
    tifffile.imwrite(tmp_path / "planes.tif", np.moveaxis(COLOUR, -1, 0), photometric="rgb", planarconfig="separate")
    iio.imwrite(tmp_path / "photo.jpg", COLOUR, quality=100, subsampling=0)
    np.testing.assert_allclose(ll.load_image(tmp_path / "planes.tif"), COLOUR / 255, atol=1e-6)
    np.testing.assert_allclose(ll.load_image(tmp_path / "photo.jpg"), COLOUR / 255, atol=0.03)
    assert ll.load_image(tmp_path / "photo.jpg", size=28, grey=True).shape == (22, 28)
    assert ll.load_image(tmp_path / "photo.jpg", size=16, crop=True).shape == (16, 16, 3)


def test_dicom_rescale_padding_and_inversion(tmp_path):
    file = pydicom.dcmread(examples.get_path("ct"))
    stored = file.pixel_array.copy()
    stored[:8] = -2000
    file.PixelData, file.RescaleSlope = stored.tobytes(), 2
    file.save_as(tmp_path / "IM0001")
    units = np.maximum(2.0 * stored - 1024, -1024)
    np.testing.assert_allclose(ll.load_image(tmp_path / "IM0001"), (units + 1024) / (units.max() + 1024), atol=1e-6)
    file = pydicom.dcmread(examples.get_path("mr"))
    file.PhotometricInterpretation = "MONOCHROME1"
    file.save_as(tmp_path / "x.dcm")
    np.testing.assert_allclose(ll.load_image(tmp_path / "x.dcm"), 1 - ll.load_image(examples.get_path("mr")), atol=1e-6)


@pytest.mark.parametrize("name", BUILT_IN)
def test_built_in_images(name):
    assert ll.load_image(name, size=32, crop=True).std() > 0.03


def npy(array):
    np.save(buffer := io.BytesIO(), array)
    return buffer.getvalue()


@pytest.mark.parametrize(
    ("name", "content", "cause"),
    [
        ("empty.png", b"", "0 bytes"),
        ("cut.npy", npy(GREY)[:-9], "cannot be read"),
        ("cut.png", iio.imwrite("<bytes>", GREY, extension=".png")[:90], "cannot be read"),
        ("notes.txt", b"not an image", "notes.txt"),
        ("pickled.npy", npy(np.array([{}])), "cannot be read"),
        ("nan.npy", npy(np.full((9, 9), np.nan)), "NaN"),
        ("bright.npy", npy(GREY * 1.0), r"\[0, 1\]"),
        ("wide.npy", npy(GREY.astype(np.int64)), "black"),
        ("stack.npy", npy(np.zeros((9, 9, 9))), "one image"),
        ("tiny.npy", npy(np.zeros((3, 3))), "3×3"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_bad_images_name_the_cause(tmp_path, name, content, cause):
    (tmp_path / name).write_bytes(content)
    with pytest.raises(ll.InputError, match=cause):
        ll.load_image(tmp_path / name)


def test_a_result_opens_in_xarray_and_again_here(tmp_path, fast_result):
    fast_result.save(path := tmp_path / "run.nc")
    with xarray.open_dataset(path) as file:
        assert file.estimate.dims == file.lower.dims == ("row", "column")
        assert (file.estimate.estimator, file.status, file.format_version) == ("mmse", "finished", 1)
        assert file.loss.dims == file.psnr.dims == ("iteration",)
        assert json.loads(file.settings)["views"] == 20
    again = ll.load(path)
    assert again.dataset.identical(fast_result.dataset)
    assert again.region(np.s_[9:20, 9:20]) == fast_result.region(np.s_[9:20, 9:20])
    assert again._repr_html_().count("<figure") == 11
    with pytest.raises(ll.InputError, match="exists"):
        again.save(path)
    again.dataset.attrs["format_version"] = 2
    again.save(path, overwrite=True)
    with pytest.raises(ll.InputError, match="upgrade"):
        ll.load(path)


def test_the_stored_settings_repeat_a_complex_colour_run():
    first = ll.reconstruct(image="cat", size=24, operator="mri", snr=np.inf, seed=3, iterations=20)
    assert first.dataset.measurement.dims[-2:] == ("channel", "real_imaginary")
    np.testing.assert_array_equal(ll.reconstruct(**first.settings).estimate, first.estimate)


def test_a_failed_write_leaves_the_earlier_file(tmp_path):
    def fill_the_disk():
        with writing(path, overwrite=True) as scratch:
            scratch.write_text("ha")
            raise OSError(28, "No space left on device")

    (path := tmp_path / "run.nc").write_text("earlier")
    with pytest.raises(ll.InputError, match="No space"):
        fill_the_disk()
    assert [file.read_text() for file in tmp_path.iterdir()] == ["earlier"]
