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
    pictures += [(name, image, np.array([0, np.quantile(image, 0.995)])) for name, image in maps.items()]
    figures = "".join(_figure(name, image, scale.min(), scale.max()) for name, image, scale in pictures)
    advice = html.escape(result.dataset.attrs.get("advice", ""))
    return f'<p>{html.escape(result.summary())}. <b>{advice}</b></p><div style="display:flex;flex-wrap:wrap;gap:8px">{figures}</div>'


def _figure(name: str, image: np.ndarray, low: float, high: float) -> str:
    shades = (255 * (image - low) / ((high - low) or 1)).clip(0, 255).round().astype(np.uint8)
    png = base64.b64encode(iio.imwrite("<bytes>", shades, extension=".png")).decode()
    name = html.escape(name)
    return (
        f'<figure style="margin:0;width:200px"><img alt="{name}" src="data:image/png;base64,{png}" '
        f'style="width:100%;image-rendering:pixelated"><figcaption>{name}<br><small>{low:.3g} to {high:.3g}</small>'
        "</figcaption></figure>"
    )
