"""A result as self-contained HTML: a few pictures for a notebook, or a whole page."""

import base64
import math
from collections.abc import Mapping
from html import escape
from typing import TYPE_CHECKING, Any

import imageio.v3 as iio
import numpy as np

from langevin_lab.settings import Settings

if TYPE_CHECKING:
    from langevin_lab.io.result import Result

MAX_SHOWN = 1536  # pixels a side
MAX_POINTS = 400  # of a trace
STYLE = """
body { font: 15px/1.45 system-ui, sans-serif; color: #222; max-width: 1080px; margin: 2em auto; padding: 0 1em }
h1 { font-size: 1.5em; overflow-wrap: anywhere } h2 { font-size: 1.15em; margin-top: 1.6em }
small { color: #555 } svg text { font: 11px system-ui, sans-serif; fill: #555 }
.tables { display: flex; flex-wrap: wrap; gap: 0 48px; align-items: start }
th, td { text-align: left; padding: 2px 16px 2px 0; border-bottom: 1px solid #eee; overflow-wrap: anywhere }
th { font-weight: normal; color: #555 } table { border-collapse: collapse }
"""
POLICY = "default-src 'none'; img-src data:; style-src 'unsafe-inline'"


def to_html(result: "Result") -> str:
    return _summary(result) + _row(_pictures(result, 200)) + _row(_calibration(result, 200))


def to_page(result: "Result", title: str) -> str:
    attributes = {name: value for name, value in result.contents.attrs.items() if name not in ("settings", "recipe")}
    defaults = Settings().values() | {"operator": None, "method": None}
    given = {name: value for name, value in result.settings.items() if value != defaults.get(name)}
    sections = {
        "Images": _row(_measurement(result, 344) + _pictures(result, 344)),
        "Traces": _row(_traces(result, 344)),
        "Calibration": _row(_calibration(result, 240)),
    }
    body = "".join(f"<h2>{name}</h2>{content}" for name, content in sections.items() if content)
    return (
        f'<!doctype html><html lang="en"><head><meta charset="utf-8"><title>{escape(title)}</title>'
        f'<meta http-equiv="Content-Security-Policy" content="{POLICY}">'
        f'<meta name="viewport" content="width=device-width"><style>{STYLE}</style></head>'
        f"<body><h1>{escape(title)}</h1>{_summary(result)}{body}"
        f'<div class="tables">{_table("Facts", attributes)}{_table("Settings given", given)}</div></body></html>'
    )


def _summary(result: "Result") -> str:
    return f"<p>{escape(result.summary())}. <b>{escape(str(result.contents.attrs.get('advice', '')))}</b></p>"


def _row(figures: list[str]) -> str:
    style = "display:flex;flex-wrap:wrap;gap:12px;margin-bottom:8px"
    return f'<div style="{style}">{"".join(figures)}</div>' if figures else ""


def _table(heading: str, values: Mapping[str, Any]) -> str:
    texts = {name: f"{value:.6g}" if isinstance(value, float) else str(value) for name, value in values.items()}
    rows = "".join(f"<tr><th>{escape(str(name))}<td>{escape(text)}" for name, text in sorted(texts.items()) if text)
    return f"<div><h2>{heading}</h2><table>{rows}</table></div>"


def _pictures(result: "Result", width: int) -> list[str]:
    shared = _span(result.truth, 0) if "truth" in result else _span(result.estimate, 0.001)
    pictures = [(name, getattr(result, name), shared) for name in ("truth", "estimate") if name in result]
    maps = {}
    if "truth" in result:
        maps["absolute error"] = np.abs(result.estimate - result.truth)
    if "upper" in result:
        maps[f"half-width of the {result.level:g}% interval"] = (result.upper - result.lower) / 2
    if "posterior_std" in result:
        maps[result.contents.variables["posterior_std"].attrs["long_name"]] = result.posterior_std
    if "std_about_truth" in result:
        for side, image in zip(result.block, result.std_about_truth, strict=True):
            maps[f"spread about the truth, {side}×{side} means"] = image
    maps = {name: image.mean(2) if image.ndim == 3 else image for name, image in maps.items()}
    pictures += [(name, image, (0.0, _span(image, 0.005)[1])) for name, image in maps.items()]
    return [_picture(name, image, *span, width) for name, image, span in pictures]


def _measurement(result: "Result", width: int) -> list[str]:
    values, axes, name = result.measurement, result.contents.variables["measurement"].dims, "measurement"
    if "real_imaginary" in axes:
        values, name = np.log10(np.linalg.norm(values, axis=-1) + 1e-3 * np.abs(values).mean() + 1e-30), "log₁₀ |y|"
    while values.ndim > 2 + ("channel" in axes):
        values = values[0]
    return [_picture(name, values, *_span(values, 0.001), width)] if values.ndim >= 2 + ("channel" in axes) else []


def _span(image: np.ndarray, tail: float) -> tuple[float, float]:
    finite = image[np.isfinite(image)]
    low, high = np.quantile(finite, [tail, 1 - tail]) if finite.size else (0, 1)
    return float(low), float(high)


def _picture(name: str, image: np.ndarray, low: float, high: float, width: int) -> str:
    size = f"{image.shape[0]}×{image.shape[1]}"
    if (factor := min(math.ceil(max(image.shape[:2]) / MAX_SHOWN), *image.shape[:2])) > 1:
        rows, columns = (n // factor for n in image.shape[:2])
        blocks = image[: rows * factor, : columns * factor].reshape(rows, factor, columns, factor, *image.shape[2:])
        image = blocks.mean((1, 3))
    shades = np.nan_to_num(255 * (image - low) / ((high - low) or 1)).clip(0, 255).round().astype(np.uint8)
    png = base64.b64encode(iio.imwrite("<bytes>", shades, extension=".png")).decode()
    style = f"width:100%;image-rendering:{'pixelated' if image.shape[1] <= width else 'auto'}"
    content = f'<img alt="{escape(name)}" src="data:image/png;base64,{png}" style="{style}">'
    return _figure(content, name, f"{size}; black {low:.3g}, white {high:.3g}", width)


def _figure(content: str, caption: str, note: str, width: int) -> str:
    return (
        f'<figure style="margin:0;width:{width}px">{content}'
        f"<figcaption>{escape(caption)}<br><small>{escape(note)}</small></figcaption></figure>"
    )


def _traces(result: "Result", width: int) -> list[str]:
    if (count := len(result.iteration)) < 2:
        return []
    picks = np.linspace(0, count - 1, min(count, MAX_POINTS)).round().astype(int)
    figures = [_trace(picks + 1, result.loss[picks], "data misfit", width, logarithmic=True)]
    return figures + ([_trace(picks + 1, result.psnr[picks], "PSNR, dB", width)] if "psnr" in result else [])


def _trace(x: np.ndarray, y: np.ndarray, caption: str, width: int, *, logarithmic: bool = False) -> str:
    sound = np.isfinite(y) & ((y > 0) | (not logarithmic))
    if not sound.any():
        return ""
    x, y, last = x[sound], y[sound], x[-1]
    height = np.log(y) if logarithmic else y
    down = 150 - 140 * (height - height.min()) / (np.ptp(height) or 1)
    labels = ((52, 14, f"{y.max():.3g}"), (52, 152, f"{y.min():.3g}"), (60, 168, "0"), (338, 168, f"{last:,}"))
    drawing = '<path d="M56 6V154H338" stroke="grey"/>' + _line(56 + 282 * x / last, down)
    drawing += "".join(f'<text x="{a}" y="{b}" text-anchor="end">{text}</text>' for a, b, text in labels)
    note = "against iteration" + (", on a log scale" if logarithmic else "")
    return _figure(_svg("0 0 344 172", drawing, caption), caption, note, width)


def _calibration(result: "Result", width: int) -> list[str]:
    if "calibration" not in result:
        return []
    return [
        _diagonal(result.nominal_level, result.calibration, "coverage against the level asked for, %", width),
        _diagonal(
            result.half_width, result.error_at_width, f"{result.level:g}% error against predicted half-width", width
        ),
    ]


def _diagonal(x: np.ndarray, y: np.ndarray, caption: str, width: int) -> str:
    """Points that belong on the diagonal."""
    top = max(x.max(), y.max()) or 1
    drawing = '<path d="M0 0V200H200M0 200L200 0" stroke="grey"/>' + _line(200 * x / top, 200 - 200 * y / top)
    return _figure(_svg("-2 -2 204 204", drawing, caption), caption, f"both axes 0 to {top:.3g}", width)


def _line(x: np.ndarray, y: np.ndarray) -> str:
    points = " ".join(f"{a:.1f},{b:.1f}" for a, b in zip(x, y, strict=True))
    return f'<polyline points="{points}" stroke="#1976d2" stroke-width="1.8"/>'


def _svg(box: str, drawing: str, label: str) -> str:
    return f'<svg viewBox="{box}" fill="none" role="img" aria-label="{escape(label)}">{drawing}</svg>'
