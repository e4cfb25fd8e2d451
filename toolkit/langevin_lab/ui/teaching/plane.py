"""Samplers in two dimensions, where the whole density can be seen."""

import io
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
import PIL.Image
import torch
from matplotlib.axes import Axes
from matplotlib.backends.backend_agg import FigureCanvasAgg
from torch import Tensor

from langevin_lab.samplers import Chain, Sampler
from langevin_lab.streams import stream
from langevin_lab.ui.charts import COLOURS
from langevin_lab.ui.teaching.figures import FONT, Figure, Part, row

REACH = 3.5  # the view spans this far from the origin
FRAMES = 28
TRAIL = 40  # steps of one walker's path that an animation shows

type Loss = Callable[[Tensor, Tensor], Tensor]

LANDSCAPES: dict[str, Loss] = {
    "bowl": lambda x, y: (x**2 + y**2) / 2,
    "valley": lambda x, y: (x**2 + (y / 0.2) ** 2) / 2,
    "banana": lambda x, y: (x**2 + ((y + 1 - x**2 / 2) / 0.4) ** 2) / 2,
    "two wells": lambda x, y: (x**2 - 2.25) ** 2 * 0.8 + 2 * y**2,
}


@dataclass(frozen=True)
class Landscape:
    """The density ∝ exp(−L(x, y) / temperature), for many walkers at once."""

    height: Loss
    temperature: Tensor

    def loss(self, position: Tensor) -> Tensor:
        return self.height(*position.unbind(-1)).sum()

    def gradient(self, position: Tensor) -> Tensor:
        with torch.enable_grad():
            position = position.detach().requires_grad_()
            return torch.autograd.grad(self.loss(position), position)[0]


def walk(
    sampler: Sampler,
    loss: Loss,
    steps: int,
    *,
    start: tuple[float, float] = (-3.0, 2.0),
    temperature: float = 1.0,
    walkers: int = 200,
    seed: int = 0,
) -> Tensor:
    """The paths of independent walkers on `loss(x, y)`, as (step, walker, 2)."""
    chain = Chain(torch.tensor(start, dtype=torch.float32).repeat(walkers, 1), stream(seed, "chain"))
    target, path = Landscape(loss, torch.tensor(float(temperature))), torch.empty(steps, walkers, 2)
    for place in path:
        place.copy_(chain.position)
        chain.advance(sampler, target)
    return path


def clouds(paths: Mapping[str, Tensor], loss: Loss) -> Figure:
    """Where the walkers end, and the whole path of the first, over the contours of the loss."""
    return row([Part(partial(_cloud, *named, loss, COLOURS[n]), 2.4) for n, named in enumerate(paths.items())])


def animate(paths: Mapping[str, Tensor], loss: Loss) -> Any:
    """`clouds` as a looping GIF. It starts slowly, since the walkers move most at first."""
    from IPython.display import Image

    sheet = clouds(paths, loss).draw()
    canvas, clock = FigureCanvasAgg(sheet), sheet.text(0.012, 0.04, "", fontsize=FONT)
    moving = [clock, *(line for axes in sheet.axes for line in axes.lines)]
    for artist in moving:
        artist.set_animated(True)
    canvas.draw()
    ground, frames = canvas.copy_from_bbox(sheet.bbox), []
    for step in np.unique((np.linspace(0, 1, FRAMES) ** 2 * (min(map(len, paths.values())) - 1)).astype(int)):
        canvas.restore_region(ground)
        clock.set_text(f"step {step}")
        for axes, path in zip(sheet.axes, paths.values(), strict=True):
            axes.lines[0].set_data(*path[max(step - TRAIL, 0) : step + 1, 0].T)
            axes.lines[1].set_data(*path[step].T)
        for artist in moving:
            sheet.draw_artist(artist)
        frames.append(PIL.Image.fromarray(np.asarray(canvas.buffer_rgba())).convert("RGB"))
    return Image(_gif(frames), format="gif")


def _cloud(title: str, path: Tensor, loss: Loss, colour: str, axes: Axes) -> None:
    x, y = torch.meshgrid(*[torch.linspace(-REACH, REACH, 141)] * 2, indexing="xy")
    heights = loss(x, y)
    axes.contour(x, y, heights - heights.min(), levels=[0.5, 2, 4.5], colors="#999", linewidths=0.8)
    axes.plot(*path[:, 0].T, color="#444", lw=0.4)
    axes.plot(*path[-1].T, ".", color=colour, markersize=3.5, antialiased=False)
    axes.set(xlim=(-REACH, REACH), ylim=(-REACH, REACH), xticks=[], yticks=[])
    axes.set_title(title, fontsize=FONT + 1, y=1)


def _gif(frames: list[PIL.Image.Image]) -> bytes:
    palette = frames[-1].quantize(16, PIL.Image.Quantize.FASTOCTREE)
    first, *rest = (frame.quantize(palette=palette, dither=PIL.Image.Dither.NONE) for frame in frames)
    durations = [220] * len(rest) + [1500]  # milliseconds
    first.save(file := io.BytesIO(), "GIF", save_all=True, append_images=rest, duration=durations, loop=0)
    return file.getvalue()
