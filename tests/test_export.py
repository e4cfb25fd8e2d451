"""Exports, read back by other libraries."""

import html.parser
import json

import numpy as np
import pandas as pd
import PIL.Image
import pytest
import tifffile
from test_cli import _in_a_scratch_folder, call  # noqa: F401

import langevin_lab as ll


@pytest.fixture
def saved(fast_result):
    result = ll.Result(fast_result.dataset.copy())
    result.dataset.attrs |= {"pixel_size": 0.0148, "length_unit": "mm"}
    result.save("run.nc")
    return result


def test_a_tiff_holds_the_floats_and_the_pixel_size(saved):
    assert call("export run.nc --out image.TIF") == 0
    with PIL.Image.open("image.TIF") as image:
        np.testing.assert_array_equal(np.asarray(image), saved.estimate)
        assert image.mode == "F"
        assert float(image.tag_v2[282]) == float(image.tag_v2[283]) == pytest.approx(1 / 0.0148)
        assert image.tag_v2[270].startswith("ImageJ=")
        assert "unit=mm" in image.tag_v2[270].split()
    assert call("export run.nc --variable measurement --out sinogram.tif") == 0
    with tifffile.TiffFile("sinogram.tif") as file:
        assert "unit" not in file.imagej_metadata  # its axes are views and bins


def test_colour_and_samples_become_channels_and_slices():
    result = ll.reconstruct(image="cat", size=16, operator="denoise", preset="small", level=0, iterations=6, burn_in=2)
    ll.export(result, "estimate.tif")
    result.export("samples.tif", "samples")
    np.testing.assert_array_equal(tifffile.imread("estimate.tif"), np.moveaxis(result.estimate, -1, 0))
    np.testing.assert_array_equal(tifffile.imread("samples.tif"), np.moveaxis(result.samples[0], -1, 1))


@pytest.mark.parametrize("name", ["estimate", "upper", "loss", "samples", "error_freedom"])
def test_npy_holds_any_variable(saved, name):
    assert call(f"export run.nc --variable {name.upper()} --out values.npy") == 0
    np.testing.assert_array_equal(np.load("values.npy"), getattr(saved, name), strict=True)


def test_csv_keeps_every_digit(saved):
    for line in ("traces.csv", "curve.csv --variable calibration", "image.csv --variable estimate"):
        assert call(f"export run.nc --out {line}") == 0
    traces = pd.read_csv("traces.csv")
    assert traces.iteration.tolist() == list(range(1, 401))
    np.testing.assert_array_equal(traces.loss, saved.loss)
    np.testing.assert_array_equal(traces.psnr.astype("float32"), saved.psnr)
    assert pd.read_csv("curve.csv").nominal_level.tolist() == saved.nominal_level.tolist()
    np.testing.assert_array_equal(np.loadtxt("image.csv", np.float32, delimiter=","), saved.estimate)


def test_the_report_stands_alone_and_text_stays_text(tmp_path, saved):
    class Page(html.parser.HTMLParser):
        def handle_starttag(self, tag, attributes):
            tags.append((tag, dict(attributes)))

        def handle_data(self, data):
            texts.append(data)

    text, tags, texts = '"><blink>a & b', [], []
    saved.dataset.attrs |= {"advice": text, text: text, "settings": json.dumps(saved.settings | {"image": text})}
    saved.dataset.posterior_std.attrs = {"long_name": text}
    saved.export(f"{text}.html")
    Page().feed((tmp_path / f"{text}.html").read_text())
    assert texts.count(text) == 8  # title, heading, caption, the advice twice, a fact's name and value, a setting
    assert not {tag for tag, _ in tags} & {"blink", "script", "link"}
    sources = [attributes["src"] for _, attributes in tags if "src" in attributes]
    assert len(sources) >= 5
    assert all(source.startswith("data:image/png") for source in sources)


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ("run.nc --out a.png", ".tif"),
        ("run.nc --out a.tif --variable colour", "estimate, "),
        ("run.nc --out a.tif --variable loss", "not an image"),
        ("run.nc --out a.csv --variable samples", "too many"),
        ("run.nc --out a.html --variable loss", "whole result"),
        ("run.nc --out earlier.tif", "exists"),
        ("earlier.tif --out a.tif", "cannot be read"),
        (". --out a.tif", "volume.json"),
    ],
)
@pytest.mark.usefixtures("saved")
def test_a_bad_export_says_why_and_writes_nothing(tmp_path, capsys, line, cause):
    (tmp_path / "earlier.tif").write_text("earlier")
    assert call(f"export {line}") == 2
    assert cause in capsys.readouterr().err
    assert sorted(file.name for file in tmp_path.iterdir()) == ["earlier.tif", "run.nc"]
