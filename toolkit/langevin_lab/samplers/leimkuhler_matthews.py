from dataclasses import dataclass

from langevin_lab.samplers.base import Chain, Target


@dataclass(frozen=True)
class LeimkuhlerMatthews:
    """ULA with each noise draw shared between two steps. It is exact for a Gaussian at any stable step.

    x ← x − η g + √(2ηh) (ξₜ₋₁ + ξₜ)/2
    """

    step_size: float = 1.0

    def step(self, chain: Chain, target: Target) -> None:
        rate, earlier, noise = self.step_size * chain.schedule, chain.buffer("noise"), chain.normal()
        chain.position.addcmul_(rate, target.gradient(chain.position), value=-1)
        chain.position.addcmul_((rate * target.temperature / 2).sqrt(), earlier + noise)
        earlier.copy_(noise)
