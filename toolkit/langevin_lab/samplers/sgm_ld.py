from dataclasses import dataclass

from langevin_lab.samplers.base import Chain, Target


@dataclass(frozen=True)
class SGmLD:
    """Underdamped Langevin dynamics, the twin of SGD with momentum. α is the friction.

    v ← (1 − α) v − η g + √(2αηh) ξ
    θ ← θ + v
    """

    step_size: float = 1e-3
    friction: float = 0.1

    def step(self, chain: Chain, target: Target) -> None:
        rate = self.step_size * chain.schedule
        velocity = chain.buffer("velocity").mul_(1 - self.friction)
        velocity.addcmul_(rate, target.gradient(chain.position), value=-1)
        velocity.addcmul_((2 * self.friction * rate * target.temperature).sqrt(), chain.normal())
        chain.position.add_(velocity)
