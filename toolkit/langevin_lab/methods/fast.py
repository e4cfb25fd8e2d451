"""The `fast` preset: sample a tiny network that corrects a classical solver, taught by the image's own estimate."""

from typing import Any, ClassVar

import torch
from torch import Tensor

from langevin_lab.diagnostics.intervals import ErrorModel
from langevin_lab.diagnostics.streaming import Moments
from langevin_lab.hardware import Graphed, is_ours, uses_bfloat16
from langevin_lab.methods import error_bars
from langevin_lab.methods.primal_dual import PrimalDual, linear
from langevin_lab.methods.rehearsal import CLUES, Solve, copies, detail, patch_odds, patches, turn
from langevin_lab.methods.sampling import Sampling
from langevin_lab.methods.tv import WeightSearch, back_project
from langevin_lab.methods.weight_target import WeightTarget
from langevin_lab.networks import FlatNetwork
from langevin_lab.networks.corrector import Corrector
from langevin_lab.operators import Tomography
from langevin_lab.problem import Data
from langevin_lab.samplers import Chain, Sampler
from langevin_lab.settings import Settings
from langevin_lab.streams import stream

ITERATIONS, BURN_IN = 2000, 1850
ROUNDS = 4
WIDTH = 16
PATCHES, PATCH_SIDE = 8, 32
COPY_PIXELS = 2**18  # in each round's copies together
FINE_SCAN = 256  # pixels; a scan this wide has edges that its detector has blurred, and sharper copies would overshoot
PRIOR_STD = 0.5  # of a weight, which sets the automatic weight decay


class Fast(Sampling):
    """Stages: TV, structure-tensor TV, then rounds of Langevin steps, each on fresh copies of the latest estimate.

    The chain's target is the posterior of the weights given those copies, at a low temperature.
    """

    # The recipe's parts. The ablation in benchmarks/ turns each off in turn.
    heat = 0.005  # the temperature, times the pixels in a batch
    zooms = (0.7, 0.95)
    sharpening = 0.5
    consistency = 0.7  # the size of the misfit that the data may correct, against the classical solver's error

    sampler_defaults: ClassVar = {"friction": 0.1}
    spread: ClassVar = {"long_name": "spread of the chain (not a posterior std)", "is_posterior": "no"}

    def __init__(self, data: Data, settings: Settings, sampler: Sampler, chain: int = 0) -> None:
        super().__init__(data, settings, ITERATIONS, BURN_IN)
        self.plain = WeightSearch(data, (2, 2, 1.5), settings.seed, oriented=False)
        self.oriented = WeightSearch(data, (1.5, 1.5), settings.seed, oriented=True)
        self.real, self.practice = Solve(self.plain.local), Solve(self.plain.local)
        self._opening = max(1, min(self.burn_in // 4, 100))  # iterations before the network starts
        self._annealing = self.iterations - self._opening + 1  # a lengthened run goes on at the last step size
        self._sampler, self._channels = sampler, len(data.y)
        start = stream(settings.seed, "network", chain)
        module = Corrector(CLUES * self._channels, 2 * self._channels, WIDTH, start)
        network = FlatNetwork(module, data.device, bfloat16=uses_bfloat16(settings.precision, data.device))
        temperature = self.heat / (PATCHES * PATCH_SIDE**2)
        decay = settings.weight_decay
        decay = temperature / (2 * PRIOR_STD**2) if isinstance(decay, str) else decay
        self._target = WeightTarget(network, self._practice_loss, decay, temperature)
        self.chain = Chain(network.weights.clone(), stream(settings.seed, "chain", chain, device=data.device))
        side = min(PATCH_SIDE, *data.operator.shape)
        self._batch = self.sample.new_zeros(PATCHES, side, side, (1 + CLUES) * self._channels).movedim(-1, 1)
        self._wanted, self._target.inputs = self._batch.tensor_split([self._channels], 1)
        self._advance = Graphed(self._move, self.chain.generator, capture=is_ours(sampler))
        self.round = 0
        self.error = 0.0  # the classical solver's RMS error on the first copies: the unit of the network's output
        self.units = self.next_truths = self.truths = self.measurements = self.clues = self.pool = torch.zeros(0)
        self.sizes = Moments(self.sample)
        self.offset = torch.zeros_like(self.sample)
        self.evidence: dict[str, Tensor] = {}
        self._whole_field = isinstance(data.operator, Tomography) and data.operator.spans_detector
        if self._whole_field and max(data.operator.shape) >= FINE_SCAN:
            self.zooms, self.sharpening = (0.87, 1.05), 0.0
        self._odds: tuple[Tensor, Tensor] | None = None  # and the pool that they are for

    @property
    def stage(self) -> str:
        if self.round == 0:
            return "structure-tensor TV" if self.plain.done else "total variation"
        return "sampling" if self.iteration > self.burn_in else f"burn-in, round {self.round} of {ROUNDS}"

    @property
    def errors(self) -> ErrorModel | None:
        return error_bars.model(self.estimate, self.evidence, self._data) if self.evidence else None

    def facts(self) -> dict[str, Any]:
        return super().facts() | {"weight_decay": self._target.weight_decay}

    def advance(self) -> None:
        if self.iteration <= self._opening:
            self._open(self.iteration / self._opening)
        if self.iteration < self._opening:
            return
        step = self.iteration - self._opening + 1
        progress = min(step / self._annealing, 1)
        self._rehearse(progress)
        self.chain.schedule.fill_(0.5 * min(step / 30, 1) * (0.05 + 0.95 * min((1 - progress) / 0.6, 1)))
        self._batch.copy_(turn(self._patches(), self.iteration % 8))
        self._advance()
        # A sample costs a pass over the whole image, so burn-in looks at few of them.
        if self.iteration > self.burn_in or step % max(8, self.sample.numel() // 4096) == 0:
            image, size = self._correct(self.real.clues, self._local.y, step % 8)
            sample = self._settle(image[0])
            self.offer(sample, self._data.misfit(sample))
            self.sizes.add(size[0], self.sampling & (self.guard.strikes == 0))
        if self._settings.level and (self.done or self.iteration == self.burn_in + 16):
            self._weigh_errors()

    @property
    def _local(self) -> Data:
        return self.oriented.local

    def _open(self, share: float) -> None:
        """The classical stages, on the measurement and then on the first copies."""
        self.plain.keep_pace(4 * share)
        if self.plain.done and self.oriented.iteration == 0:
            self.oriented.follow(self.plain)
        self.oriented.keep_pace(4 * share - 1)
        if self.oriented.done and not len(self.next_truths):
            self.real.begin(self._local, self._local.y[None], (self.plain.weight, self.oriented.weight))
            self._make_copies(self.oriented.image)
        for solve in (self.real, self.practice):
            solve.pace(self._local, 2 * share - 1)
        self.show((self.oriented if self.plain.done else self.plain).image)

    def _rehearse(self, progress: float) -> None:
        """The next round's copies are made in the last fifth of this one, a little in each step."""
        share = 5 * (progress * ROUNDS - self.round) + 1
        if self.round == ROUNDS or share <= 0:
            return
        if not len(self.next_truths):
            estimate = torch.cat([self._correct(self.real.clues, self._local.y, view)[0] for view in range(8)]).mean(0)
            blurriness = self.error / max(float(detail(estimate).std()), 1e-6)
            # Heavy noise blurs the estimate, so its copies are sharpened: less each round, as the network learns it.
            amount = self.sharpening * min(max(blurriness - 0.5, 0), 1.2) * (ROUNDS - self.round) / (ROUNDS - 1)
            self._make_copies(estimate + amount * detail(estimate))
        self.practice.pace(self._local, share)
        if self.practice.done:
            self._start_round()

    def _make_copies(self, image: Tensor) -> None:
        local, generator = self._local, self.chain.generator
        truths = copies(
            image.nan_to_num(0, 0, 0), min(max(COPY_PIXELS // image[0].numel(), 2), 32), self.zooms, generator
        )
        self.next_truths = truths.clamp_(min=local.floor)
        y = local.likelihood.draw(local.operator.forward(self.next_truths), generator)
        self.practice.begin(local, local.masked(y), (self.plain.weight, self.oriented.weight))

    def _start_round(self) -> None:
        self.truths, self.next_truths = self.next_truths, torch.zeros(0)
        self.clues, self.measurements = self.practice.clues, self.practice.solver.y
        missing = self.truths - self.clues[:, 0]
        if self.round == 0:
            self.error = max(float(missing.square().mean().sqrt()), 1e-6)
            self.units = self.clues.square().mean((0, 2, 3, 4), keepdim=True).sqrt().clamp(min=0.1 * self.error)
            self.units[:, 0], self.units[:, 1] = 0.25, 2 * self.error
        pool = torch.cat([missing / self.error, (self.clues / self.units).flatten(1, 2)], 1)
        self.pool = pool.movedim(1, -1).contiguous()
        self.round += 1
        # Spent solvers would only swell each checkpoint.
        self.practice = Solve(self._local)
        self.plain.solver, self.oriented.solver = (PrimalDual(*torch.zeros(2, 0)) for _ in range(2))

    def _patches(self) -> Tensor:
        """Much of a scanner's field of view is air, which teaches nothing, so there patches go where the errors are."""
        if self._whole_field and (self._odds is None or self._odds[1] is not self.pool):
            self._odds = patch_odds(self.pool[..., 0], PATCH_SIDE), self.pool
        return patches(self.pool, PATCHES, PATCH_SIDE, self.chain.generator, self._odds[0] if self._odds else None)

    def _move(self) -> None:
        self._target.advance(self.chain, self._sampler)

    def _practice_loss(self, output: Tensor) -> Tensor:
        """Squared error for the correction, and a Laplace likelihood for the size of the error that it leaves."""
        correction, log_size = output.chunk(2, 1)
        left = correction - self._wanted
        log_size = log_size.clamp(-8, 8)
        return left.square().mean() + 0.1 * ((left.detach().abs() + 0.01) * (-log_size).exp() + log_size).mean()

    def _correct(self, clues: Tensor, y: Tensor, view: int) -> tuple[Tensor, Tensor]:
        """The images that the current weights give, seen in one of eight orientations, and their errors' sizes."""
        output = self._target.network(self.chain.position, turn((clues / self.units).flatten(1, 2), view))
        correction, log_size = turn(output, view, back=True).chunk(2, 1)
        image, local = clues[:, 0] + self.error * correction, self._local
        # The network sees only a neighbourhood, so it can leave a misfit that the data rules out.
        image = image + back_project(local, y - linear(local).forward(image), (self.consistency * self.error) ** 2)
        return image.clamp(min=local.floor), self.error * log_size.clamp(-8, 8).exp()

    def _settle(self, image: Tensor) -> Tensor:
        """Very clean data takes more than one step to fit, so those steps add up from sample to sample."""
        local = self._local
        if self.round == ROUNDS and self.loss > 1.5 * local.sigma**2:
            for _ in range(2):
                residual = local.y - linear(local).forward((image + self.offset).clamp(min=local.floor))
                self.offset += 0.5 * back_project(local, residual, (self.consistency * self.error) ** 2).nan_to_num(
                    0, 0, 0
                )
        return (image + self.offset).clamp(min=local.floor)

    def _weigh_errors(self) -> None:
        answers, sizes = self._correct(self.clues, self.measurements, 0)
        self.evidence = error_bars.gather(
            self._local,
            error_bars.Case(self._local.y[None], self.estimate[None], self.sizes.mean.float()[None]),
            error_bars.Case(self.measurements, answers, sizes),
            self.truths,
            much_air=self._whole_field,
        )
