"""The figures and live panels that the notebooks share, so that their cells hold only the mathematics."""

from langevin_lab.ui.teaching.cooling import Cooled
from langevin_lab.ui.teaching.figures import Figure, images, maps, plot
from langevin_lab.ui.teaching.panels import browse, explore, sliders, trainer
from langevin_lab.ui.teaching.plane import LANDSCAPES, animate, clouds, walk
from langevin_lab.ui.teaching.runs import scores, watch
from langevin_lab.ui.teaching.training import learned, tiles, watch_training

__all__ = [
    "LANDSCAPES",
    "Cooled",
    "Figure",
    "animate",
    "browse",
    "clouds",
    "explore",
    "images",
    "learned",
    "maps",
    "plot",
    "scores",
    "sliders",
    "tiles",
    "trainer",
    "walk",
    "watch",
    "watch_training",
]
