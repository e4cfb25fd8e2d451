from dataclasses import dataclass

from langevin_lab.samplers.base import Chain, Target, preconditioned


@dataclass(frozen=True)
class AdamLD:
    """The twin of Adam, as published in Algorithm 4.1. The friction is α unless it is given.

    v ← (1 − α) v + α g,  v̂ = v / (1 − (1 − α)ᵗ)
    m ← β m + (1 − β) g²,  m̂ = m / (1 − βᵗ)
    G = 1 / (√m̂ + ε)
    θ ← θ − α G v̂ + √(2αhG) ξ
    """

    step_size: float = 1e-2
    friction: float | None = None
    beta: float = 0.99
    epsilon: float = 1e-8

    def step(self, chain: Chain, target: Target) -> None:
        friction = self.friction or min(self.step_size, 1.0)
        gradient = target.gradient(chain.position)
        velocity = chain.buffer("velocity").lerp_(gradient, friction)
        bias = 1 - (1 - friction) ** chain.steps  # v̂ = v / bias
        rate = preconditioned(
            self.step_size * chain.schedule / bias, chain, gradient, self.beta, self.epsilon, debias=True
        )
        chain.position.addcmul_(rate, velocity, value=-1)
        chain.position.addcmul_(rate.mul_(2 * target.temperature * bias).sqrt_(), chain.normal())
