from dataclasses import dataclass

from langevin_lab.samplers.base import Chain, Target, preconditioned


@dataclass(frozen=True)
class PLD:
    """Preconditioned Langevin dynamics, the twin of RMSprop.

    m ← β m + (1 − β) g²
    G = 1 / (√m + ε)
    θ ← θ − η G g + √(2ηhG) ξ
    """

    step_size: float = 1e-2
    beta: float = 0.99
    epsilon: float = 1e-8

    def step(self, chain: Chain, target: Target) -> None:
        gradient = target.gradient(chain.position)
        rate = preconditioned(self.step_size * chain.schedule, chain, gradient, self.beta, self.epsilon, debias=False)
        chain.position.addcmul_(rate, gradient, value=-1)
        chain.position.addcmul_(rate.mul_(2 * target.temperature).sqrt_(), chain.normal())
