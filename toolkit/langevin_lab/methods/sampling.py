"""What all sampling methods share: burn-in, running moments, stored samples, and the guard against collapse."""

from typing import Any, ClassVar

import torch
from torch import Tensor

from langevin_lab.diagnostics.streaming import Guard, Moments, Store
from langevin_lab.errors import InputError
from langevin_lab.methods.base import Method
from langevin_lab.problem import Data
from langevin_lab.settings import Settings

STORE_SAMPLES = 256
STORE_VALUES = 2**23  # large images store fewer samples
MAX_KEPT_VALUES = 2**29


class Sampling(Method):
    """A method whose estimate is the mean of its samples after burn-in."""

    estimator = "mmse"
    can_saturate = True  # a network can get stuck on an image that fits worse than a flat one
    sampler_defaults: ClassVar[dict[str, float]] = {}  # for settings that the user leaves open
    spread: ClassVar = {"long_name": "posterior std", "is_posterior": "yes"}

    def __init__(self, data: Data, settings: Settings, iterations: int, burn_in: int) -> None:
        """`iterations` and `burn_in` are the preset's. If only the length is set, burn-in keeps its share of it."""
        super().__init__(data, settings, settings.iterations or iterations)
        self._burn_in = self.iterations * burn_in // iterations if settings.burn_in is None else settings.burn_in
        if self.burn_in >= self.iterations:
            raise InputError(
                f"burn_in is {self.burn_in:,}, which leaves no samples in {self.iterations:,} iterations; "
                "give a shorter burn-in or more iterations"
            )
        if settings.keep_samples * settings.chains * self.sample.numel() > MAX_KEPT_VALUES:
            raise InputError(f"the kept samples would pass {MAX_KEPT_VALUES:,} values; give a lower keep_samples")
        capacity = max(min(STORE_SAMPLES, STORE_VALUES // self.sample.numel()), settings.keep_samples, 8)
        self.moments = Moments(self.sample)
        self.store = Store(self.sample, capacity, self.iterations - self.burn_in)
        self.guard = Guard(
            _flat_misfit(data) if self.can_saturate else self.loss + torch.inf,
            max(1e-5 * data.rms**2, 2 * data.sigma**2, 1e-30),
        )
        self.sampling = torch.tensor(False, device=data.device)
        self.offered = torch.zeros((), dtype=torch.int64, device=data.device)

    @property
    def burn_in(self) -> int:
        return self._burn_in

    @property
    def stage(self) -> str:
        return "sampling" if self.iteration > self.burn_in else "burn-in"

    def step(self) -> None:
        if self.iteration == self.burn_in:
            self.sampling.fill_(True)
        super().step()
        if self.iteration > self.burn_in:
            self.store.add(self.sample)

    def offer(self, image: Tensor, misfit: Tensor) -> None:
        """Take a new sample, unless it is unsound. This may run inside a CUDA graph."""
        sound = self.guard.judge(misfit)
        self.loss.copy_(misfit)
        self.sample.copy_(torch.where(sound, image, self.sample))
        self.offered += self.sampling
        self.moments.add(image, sound & self.sampling)

    @property
    def estimate(self) -> Tensor:
        return torch.where(self.moments.count > 0, self.moments.mean.float(), self.sample)

    @property
    def std(self) -> Tensor:
        return self.moments.std

    @property
    def samples(self) -> Tensor:
        """The stored samples, as (chain, draw, channel, row, column)."""
        return self.store.kept[None]

    @property
    def sample_iterations(self) -> Tensor:
        return self.store.positions + self.burn_in

    def maps(self) -> dict[str, Tensor]:
        return ({"posterior_std": self.std} if self.iteration > self.burn_in else {}) | super().maps()

    def facts(self) -> dict[str, Any]:
        return {"burn_in": self.burn_in, "samples_left_out": int(self.offered - self.moments.count)}

    def failure(self) -> str | None:
        if self.guard.diverged or (self.done and 2 * self.moments.count < self.offered):
            what = "collapsed" if self.loss.isfinite() else "stopped being finite"
            return f"the chain {what} by iteration {self.iteration:,}; give a smaller step_size or weight_decay"
        return None


def _flat_misfit(data: Data) -> Tensor:
    levels = torch.linspace(0, 1, 11, device=data.device)
    return torch.stack([data.misfit(level.expand(data.shape)) for level in levels]).nan_to_num(torch.inf).min()
