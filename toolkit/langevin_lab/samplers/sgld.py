from dataclasses import dataclass

from langevin_lab.samplers.base import Chain, Target


@dataclass(frozen=True)
class SGLD:
    """Overdamped Langevin dynamics.

    θ ← θ − η g + √(2ηh) ξ
    """

    step_size: float = 1e-3

    def step(self, chain: Chain, target: Target) -> None:
        rate = self.step_size * chain.schedule
        chain.position.addcmul_(rate, target.gradient(chain.position), value=-1)
        chain.position.addcmul_((2 * rate * target.temperature).sqrt(), chain.normal())
