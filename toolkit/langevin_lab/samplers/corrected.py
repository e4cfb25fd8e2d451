from dataclasses import dataclass

from langevin_lab.samplers.base import Chain, Target


@dataclass(frozen=True)
class CorrectedAdamLD:
    """Adam-LD with the right variance. The friction α is the step size η unless it is given.

    m ← (1 − w) m + w g²,  w = max(1/t, min(1 − β, 2/t))
    G = 1 / (√m + αη m/h + ε)
    v ← v − αη G g
    θ ← θ + v/2
    v ← (1 − α) v + √((2α − α²) αηhG) ξ
    θ ← θ + v/2

    Three things differ from Algorithm 4.1. The noise enters the momentum, in the BAOAB order, which is exact for a
    Gaussian at any stable step. G adapts less and less, so the term that its motion would need vanishes.
    And since m/h estimates the curvature, the second term of G keeps stiff directions stable.
    """

    step_size: float = 1e-2
    friction: float | None = None
    beta: float = 0.99
    epsilon: float = 1e-8

    def step(self, chain: Chain, target: Target) -> None:
        friction = self.friction or min(self.step_size, 1.0)
        rate, heat = friction * self.step_size * chain.schedule, target.temperature
        gradient = target.gradient(chain.position)
        weight = (2 / chain.steps).clamp(max=1 - self.beta).maximum(1 / chain.steps)
        square = chain.buffer("square").lerp_(gradient.square(), weight)
        stiffness = (rate / heat).nan_to_num(0, 0)  # with no noise there is no equilibrium to read the curvature from
        gain = square.sqrt().addcmul_(square, stiffness).add_(self.epsilon).reciprocal_().mul_(rate)
        velocity = chain.buffer("velocity").addcmul_(gain, gradient, value=-1)
        chain.position.add_(velocity, alpha=0.5)
        velocity.mul_(1 - friction).addcmul_(gain.mul_((2 - friction) * friction * heat).sqrt_(), chain.normal())
        chain.position.add_(velocity, alpha=0.5)
