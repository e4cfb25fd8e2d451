"""One cell's images and traces."""

import math
from pathlib import Path
from typing import Any

import holoviews as hv
import numpy as np
import xarray

from langevin_lab.io.files import reading
from langevin_lab.ui.figures import grey, thinned
from langevin_lab.ui.sweeps.plots import COLOUR_BAR, tidy

SIDE = 190  # of an image, in screen pixels
MAX_SENT = 1024  # pixels along a side; a larger image is sent with rows and columns skipped
TRACES = {"loss": "Loss", "psnr": "PSNR (dB)"}


def cell_plots(path: Path) -> tuple[hv.Layout, list[hv.Curve]]:
    """Reads only what is drawn, since a result's samples may be a hundred times as large."""
    with reading(path, "a Langevin Lab result"), xarray.open_dataset(path, engine="h5netcdf") as result:
        traces = [_trace(result, name) for name in TRACES if name in result and result.sizes["iteration"] > 1]
        return hv.Layout(_images(result)).cols(4).opts(toolbar=None, merge_tools=False), traces


def _images(result: xarray.Dataset) -> list[Any]:
    found = {name: _pixels(result[name]) for name in ("truth", "estimate", "posterior_std") if name in result}
    estimate, truth = found["estimate"], found.get("truth")
    window = _window(estimate) if truth is None else (0.0, 1.0)
    images = [_image("Estimate", estimate, window)]
    if truth is not None:
        error = grey(np.abs(estimate - truth))
        images = [_image("Truth", truth, window), *images, _image("Absolute error", error, _window(error), "magma")]
    elif result.measurement.ndim == 2:
        measurement = _pixels(result.measurement)
        images.insert(0, _image("Measurement", measurement, _window(measurement), axes=("bin", "view")))
    if "posterior_std" in found:
        std = grey(found["posterior_std"])
        images.append(_image("Posterior std", std, _window(std), "magma"))
    return images


def _pixels(image: xarray.DataArray) -> np.ndarray:
    step = math.ceil(max(image.shape[:2]) / MAX_SENT)
    return image[::step, ::step].to_numpy()


def _window(image: np.ndarray) -> tuple[float, float]:
    """Nearly the whole range, so that a few pixels do not darken the rest."""
    finite = image[np.isfinite(image)]
    low, high = map(float, np.percentile(finite, (0.5, 99.5))) if finite.size else (0, 1)
    return min(low, 0), high if high > min(low, 0) else 1


def _image(
    title: str,
    pixels: np.ndarray,
    window: tuple[float, float],
    palette: str = "gray",
    axes: tuple[str, str] = ("column", "row"),  # images with the same axes zoom together
) -> Any:
    rows, columns = pixels.shape[:2]
    width, height = (max(round(SIDE * side / max(rows, columns)), SIDE // 4) for side in (columns, rows))
    place: dict[str, Any] = {"kdims": list(axes), "bounds": (0, 0, columns, rows)}
    if pixels.ndim == 3:
        image = hv.RGB(np.nan_to_num((pixels - window[0]) / (window[1] - window[0])).clip(0, 1), **place)
    else:
        name = title.lower().replace(" ", "_")
        image = hv.Image(pixels, vdims=name, **place).opts(
            cmap=palette, clim=window, colorbar=True, cformatter="%.3g", colorbar_opts=COLOUR_BAR
        )
        image = image.opts(hover_tooltips=[(title, "@image")])
    frame = {"frame_width": width, "frame_height": height, "xaxis": None, "yaxis": None}
    return image.opts(title=title, hooks=[tidy, _fit], active_tools=["box_zoom"], **frame)


def _fit(plot: Any, _: Any) -> None:
    plot.state.sizing_mode = None  # the frame sets the size, and Bokeh warns of "fixed" with no width


def _trace(result: xarray.Dataset, name: str) -> hv.Curve:
    x, y = thinned(result.iteration.to_numpy(), result[name].to_numpy())
    y = np.where(np.isfinite(y), y, np.nan)
    return hv.Curve((x, y), "iteration", name).opts(
        title=TRACES[name],
        ylabel="",
        logy=name == "loss" and bool(np.isfinite(y).any() and 0 < 100 * np.nanmin(y) < np.nanmax(y)),
        responsive=True,
        height=170,
        show_grid=True,
        tools=["hover"],
        active_tools=["box_zoom"],
        hooks=[tidy],
    )
