"""Small sets of images to learn a regulariser on, and pictures of what is learned."""

from collections.abc import Iterable

import numpy as np
import torch

from langevin_lab.errors import InputError
from langevin_lab.io.images import load_image
from langevin_lab.io.tensors import AnyPrior, Prior
from langevin_lab.training import Training
from langevin_lab.ui.figures import mosaic, smoothed
from langevin_lab.ui.lesson import RESPONSES
from langevin_lab.ui.teaching.figures import Figure, images, plot
from langevin_lab.ui.teaching.runs import follow


def tiles(names: Iterable[str], side: int, across: int = 3) -> list[np.ndarray]:
    """Each image, in grey, cut into `across` × `across` tiles of `side` pixels."""
    whole = [load_image(name, side * across, crop=True, grey=True) for name in names]
    return [tile for image in whole for strip in np.split(image, across) for tile in np.split(strip, across, axis=1)]


def learned(prior: Prior) -> Figure:
    """A regulariser's filters, and the profile ψ of each."""
    taps = prior.ridge.pieces()[0]
    filters = mosaic(list((taps / taps.abs().amax((1, 2), keepdim=True)).numpy()))
    profiles = prior.ridge.profiles(torch.from_numpy(RESPONSES)).numpy()
    lines = [(RESPONSES, profile) for profile in profiles]
    return images({"Filters": filters}, window=(-1, 1)) + plot("Profiles ψ", lines, "filter response")


def watch_training(training: Training) -> Prior:
    """Step a training of `ll.iterate_training` to its end under a live figure, and give the prior."""

    def ridge(prior: AnyPrior) -> Prior:
        if not isinstance(prior, Prior):
            raise InputError("watch_training shows a ridge regulariser; for another model, call finish()")
        return prior

    def draw() -> Figure:
        done = training.iteration
        lines = {name: smoothed(training.history[name][:done].cpu().numpy()) for name in ("fit", "balance")}
        return learned(ridge(training.prior())) + plot(
            "Progress, with no truth", lines, marks={"ideal": 1}, limits=(0, 2)
        )

    follow([training], draw)
    return ridge(training.finish())
