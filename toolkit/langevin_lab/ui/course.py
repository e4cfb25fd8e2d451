"""What the trainer learns from: noisy tiles of some built-in images, and another image that is held out."""

from dataclasses import dataclass, replace
from functools import lru_cache
from typing import Any

import numpy as np

from langevin_lab.errors import InputError
from langevin_lab.measurements import make_operator, make_problem
from langevin_lab.operators import Operator
from langevin_lab.problem import Problem
from langevin_lab.registry import OPERATORS
from langevin_lab.settings import Settings
from langevin_lab.ui.figures import mosaic
from langevin_lab.ui.request import Request, Values
from langevin_lab.ui.scene import Scene, picture
from langevin_lab.ui.subjects import read_image, subject_of

TILES, SHOWN = 16, 4
ACROSS = 3  # tiles along an image's side
MIN_SIZE = 16


@dataclass(frozen=True)
class ImageSet:
    label: str
    sources: tuple[str, ...]
    held_out: str
    colour: bool = False


SETS = {
    "colour": ImageSet("A colour photograph", ("astronaut",), "cat", colour=True),
    "photographs": ImageSet("Grey photographs", ("astronaut", "cat", "coins"), "camera"),
    "scans": ImageSet("Medical scans", ("abdomen", "spine", "phantom"), "head"),
}


@dataclass(frozen=True, eq=False)
class Course:
    """What is known of a training before it starts. It holds no operator, so stored jobs can keep theirs."""

    image: str  # the held-out one
    settings: Settings
    tiles: Scene  # a few of the measurements, side by side
    held_out: Scene

    @property
    def problem(self) -> tuple[Any, ...]:
        """Equal for courses with the same measurements."""
        return Request(self.image, self.settings).problem


def plan(images: str, settings: Settings) -> tuple[Course, list[Problem], Problem]:
    """The course, the measurements to learn from, which have no truth, and the held-out problem."""
    if (settings.size or 0) < MIN_SIZE:
        raise InputError(f"size is {settings.size}, which makes the tiles too small; give at least {MIN_SIZE}")
    request = Request(SETS[images].held_out, settings)
    (problems, tiles), held_out = _measure(images, request.problem[1]), subject_of(request)
    return Course(request.source, settings, tiles, held_out.scene), problems, held_out.problem


def spread(count: int, among: int) -> list[int]:
    return np.linspace(0, among - 1, min(count, among)).round().astype(int).tolist()


@lru_cache(maxsize=4)
def _measure(images: str, values: Values) -> tuple[list[Problem], Scene]:
    settings = Settings.of(**dict(values))
    colour = SETS[images].colour and OPERATORS[settings.operator].colour
    side = (settings.size or MIN_SIZE) // 2
    tiles = [tile for name in SETS[images].sources for tile in _cut(name, side, colour)]
    operator = make_operator(settings, (side, side))
    problems = _simulate([tiles[n] for n in spread(TILES, len(tiles))], operator, settings)
    shown = [picture(problems[n].measurement.numpy(), operator.axes, colour) for n in spread(SHOWN, len(problems))]
    return problems, Scene(mosaic([values for values, _ in shown]), f"{SHOWN} of {len(problems)} training measurements")


def _simulate(tiles: list[np.ndarray], operator: Operator, settings: Settings) -> list[Problem]:
    """SAPG takes one noise level, as one instrument has. So an SNR is that of all the tiles together."""
    problems = [make_problem(settings, tile, operator) for tile in tiles]
    if settings.sigma is None and settings.photons is None:
        sigma = float(np.sqrt(np.mean([(problem.sigma or 0) ** 2 for problem in problems])))
        return _simulate(tiles, operator, settings.replace(snr=None, sigma=sigma))
    return [replace(problem, truth=None) for problem in problems]


def _cut(name: str, side: int, colour: bool) -> list[np.ndarray]:
    image = read_image(name, ACROSS * side, crop=True, grey=not colour)
    return [tile for strip in np.split(image, ACROSS) for tile in np.split(strip, ACROSS, axis=1)]
