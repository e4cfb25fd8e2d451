"""Large photographs, solved one overlapping tile at a time and blended."""

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor

from langevin_lab.diagnostics.intervals import ErrorModel
from langevin_lab.methods.base import Method
from langevin_lab.methods.sampling import Sampling
from langevin_lab.methods.tiling import Tiling, cut
from langevin_lab.problem import Data
from langevin_lab.settings import Settings


class Tiles(Method):
    """Runs the method that `make` builds on each tile in turn, so only one tile's state exists at a time.

    `sample` is the blend so far: the measurement, plus what each finished tile changed. `loss` is the current tile's.
    """

    def __init__(self, data: Data, settings: Settings, tiling: Tiling, make: Callable[[Data], Method]) -> None:
        self._tiling, self._make, self._index = tiling, make, 0
        self.member = make(cut(data, tiling.windows[0]))
        self._each = self.member.iterations
        super().__init__(data, settings, len(tiling.windows) * self._each)
        self.estimator, self.spread = self.member.estimator, self.member.spread  # type: ignore[misc]
        self.sample = data.y.clone()
        self.blends: dict[str, Tensor] = {}
        self.spectrum = self.loss.new_zeros(())
        self.freedom, self.with_errors, self.left_out = 0.0, 0, 0

    @property
    def stage(self) -> str:
        return f"tile {self._index + 1} of {len(self._tiling.windows)}, {self.member.stage}"

    @property
    def changed(self) -> bool:
        return self.iteration == 1 or self.iteration % self._each == 0

    def seek(self, iteration: int) -> None:
        self._index = min(iteration // self._each, len(self._tiling.windows) - 1)
        del self.member  # before the next is built
        self.member = self._make(cut(self._data, self._tiling.windows[self._index]))

    def advance(self) -> None:
        index, step = divmod(self.iteration - 1, self._each)
        self.member.keep_pace((step + 1) / self._each)  # tiles can differ in the steps that they need
        self.loss = self.member.loss.clone()
        if step + 1 == self._each and self.member.failure() is None:
            self._take(index)
            if not self.done:
                self.seek(self.iteration)

    @property
    def estimate(self) -> Tensor:
        if self.done or not self.member.iteration:
            return self.sample
        return self._with_member(self.sample.clone(), self._index)

    @property
    def errors(self) -> ErrorModel | None:
        if self.with_errors < len(self._tiling.windows):
            return None
        spectrum = _stretched(self.spectrum / self.with_errors, self._tiling.shape, self._data.operator.shape)
        return ErrorModel(self.blends["centre"], self.blends["scale"], spectrum, self.freedom, self._data.floor)

    def maps(self) -> dict[str, Tensor]:
        return ({"posterior_std": self.blends["std"]} if self.done and "std" in self.blends else {}) | super().maps()

    def facts(self) -> dict[str, Any]:
        found = {"tiles": len(self._tiling.windows), "tile_side": max(self._tiling.shape)}
        return found | ({"samples_left_out": self.left_out} if isinstance(self.member, Sampling) else {})

    def failure(self) -> str | None:
        return (advice := self.member.failure()) and f"in tile {self._index + 1}, {advice}"

    def _with_member(self, image: Tensor, index: int) -> Tensor:
        window = self._tiling.windows[index]
        image[window].addcmul_(
            self._tiling.weights(index).to(image.device), self.member.estimate - self._data.y[window]
        )
        return image

    def _take(self, index: int) -> None:
        member, parts = self.member, {}
        self._with_member(self.sample, index)
        if isinstance(member, Sampling):
            parts["std"] = member.std
            self.left_out += member.facts()["samples_left_out"]
        if self._settings.level and (errors := member.errors) is not None:
            parts |= {"centre": errors.centre, "scale": errors.scale}
            self.spectrum, self.freedom = self.spectrum + errors.spectrum, errors.freedom
            self.with_errors += 1
        for name, part in parts.items():
            if name not in self.blends:
                self.blends[name] = torch.zeros_like(self.sample)
            self.blends[name][self._tiling.windows[index]].addcmul_(self._tiling.weights(index).to(part.device), part)


def _stretched(spectrum: Tensor, tile: tuple[int, int], whole: tuple[int, int]) -> Tensor:
    """A tile's spectrum on the grid of the whole image: the same correlation at each lag, and none past the tile."""
    correlation = torch.fft.irfft2(spectrum, tile)
    rows, columns = ((torch.arange(n, device=spectrum.device) + n // 2) % n - n // 2 for n in tile)
    wide = correlation.new_zeros(whole)
    wide[rows[:, None], columns] = correlation
    return torch.fft.rfft2(wide).real.clamp(min=0)
