import math
from dataclasses import dataclass

from langevin_lab.samplers.base import Chain, Target


@dataclass(frozen=True)
class SKROCK:
    """A stabilised Langevin step (Pereyra, Vargas Mieles and Zygalakis, 2020).

    With s gradients it is stable up to η ≈ 2s²/L, where ULA stops at 2/L. Stiff directions get too little variance.
    With Chebyshev's polynomials Tⱼ, ω₀ = 1 + damping/s², ω₁ = Tₛ(ω₀)/Tₛ′(ω₀) and q = √(2ηh) ξ:

    K₁ = x − (ω₁/ω₀) η g(x + sω₁q/2) + (sω₁/ω₀) q
    Kⱼ = (2Tⱼ₋₁/Tⱼ)(ω₀Kⱼ₋₁ − ω₁η g(Kⱼ₋₁)) − (Tⱼ₋₂/Tⱼ) Kⱼ₋₂,  x ← Kₛ
    """

    step_size: float
    stages: int = 5
    damping: float = 0.05

    def step(self, chain: Chain, target: Target) -> None:
        s, rate = self.stages, self.step_size * chain.schedule
        omega0 = 1 + self.damping / s**2
        angle = math.acosh(omega0)
        chebyshev = [math.cosh(j * angle) for j in range(s + 1)]
        omega1 = chebyshev[s] * math.sinh(angle) / (s * math.sinh(s * angle))
        noise, before = (2 * rate * target.temperature).sqrt() * chain.normal(), chain.position
        now = before + omega1 / omega0 * (s * noise - rate * target.gradient(before + s * omega1 / 2 * noise))
        for j in range(2, s + 1):
            pushed = omega0 * now - omega1 * rate * target.gradient(now)
            before, now = now, (2 * chebyshev[j - 1] * pushed - chebyshev[j - 2] * before) / chebyshev[j]
        chain.position.copy_(now)
