"""A result as a self-contained piece of HTML."""

import base64
import html
from typing import TYPE_CHECKING

import imageio.v3 as iio
import numpy as np

if TYPE_CHECKING:
    from langevin_lab.io.result import Result


def to_html(result: "Result") -> str:
    shared = result.truth if "truth" in result else result.estimate
    pictures = [(name, getattr(result, name), shared) for name in ("truth", "estimate") if name in result]
    maps = {}
    if "truth" in result:
        maps["absolute error"] = np.abs(result.estimate - result.truth)
    if "upper" in result:
        maps[f"half-width of the {result.level:g}% interval"] = (result.upper - result.lower) / 2
    if "posterior_std" in result:
        maps[result.dataset.posterior_std.attrs["long_name"]] = result.posterior_std
    if "std_about_truth" in result:
        for side, image in zip(result.block, result.std_about_truth, strict=True):
            maps[f"spread about the truth, {side}×{side} means"] = image
    pictures += [(name, image, np.array([0, np.quantile(image, 0.995)])) for name, image in maps.items()]
    figures = "".join(_figure(name, image, scale.min(), scale.max()) for name, image, scale in pictures)
    advice = html.escape(result.dataset.attrs.get("advice", ""))
    return (
        f"<p>{html.escape(result.summary())}. <b>{advice}</b></p><div "
        f'style="display:flex;flex-wrap:wrap;gap:8px">{figures}</div>{_calibration(result)}'
    )


def _figure(name: str, image: np.ndarray, low: float, high: float) -> str:
    shades = (255 * (image - low) / ((high - low) or 1)).clip(0, 255).round().astype(np.uint8)
    png = base64.b64encode(iio.imwrite("<bytes>", shades, extension=".png")).decode()
    name = html.escape(name)
    return (
        f'<figure style="margin:0;width:200px"><img alt="{name}" src="data:image/png;base64,{png}" '
        f'style="width:100%;image-rendering:pixelated"><figcaption>{name}<br><small>{low:.3g} to {high:.3g}</small>'
        "</figcaption></figure>"
    )


def _calibration(result: "Result") -> str:
    if "calibration" not in result:
        return ""
    plots = (
        _plot(result.nominal_level, result.calibration, "coverage against the level asked for, %"),
        _plot(result.half_width, result.error_at_width, f"{result.level:g}% error against predicted half-width"),
    )
    return f'<div style="display:flex;gap:8px;margin-top:8px">{"".join(plots)}</div>'


def _plot(x: np.ndarray, y: np.ndarray, caption: str) -> str:
    """Points that belong on the diagonal."""
    top = max(x.max(), y.max()) or 1
    points = " ".join(f"{100 * a / top:.1f},{100 - 100 * b / top:.1f}" for a, b in zip(x, y, strict=True))
    return (
        f'<figure style="margin:0;width:200px"><svg viewBox="-2 -2 104 104" fill="none" '
        f'role="img" aria-label="{caption}">'
        '<path d="M0 0V100H100M0 100L100 0" stroke="grey" stroke-width="0.5"/>'
        f'<polyline points="{points}" stroke="#1976d2" stroke-width="1.5"/></svg>'
        f"<figcaption>{caption}<br><small>both axes 0 to {top:.3g}</small></figcaption></figure>"
    )
