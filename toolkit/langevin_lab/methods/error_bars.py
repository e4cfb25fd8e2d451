"""From errors on practice copies, where the truth is known, to error bars on the real image."""

from typing import NamedTuple

from torch import Tensor

from langevin_lab.diagnostics.intervals import ErrorModel, correlation_spectrum
from langevin_lab.methods.primal_dual import linear
from langevin_lab.methods.tv import DETAIL_VARIANCE, back_project
from langevin_lab.problem import Data

# Copies of an estimate are easier than the image itself. These constants make up for that; they minimise the
# interval score on training images, and docs/intervals.md says how.
LOCAL, TYPICAL, EXCESS = 0.96, 0.06, 0.8
UNSEEN = 0.38
REGIONS = 1.15
FREEDOM = 5.0
AIR = 0.03  # of the peak


class Case(NamedTuple):
    """A batch of measurements, the method's answers, and the error sizes that the network predicts for them."""

    measurements: Tensor
    answers: Tensor
    sizes: Tensor


def gather(local: Data, real: Case, practice: Case, truths: Tensor, *, much_air: bool = False) -> dict[str, Tensor]:
    """The `scale` and `spectrum` of the real image's errors. Air has hardly any, and would narrow the rest."""
    operator, errors = linear(local), truths - practice.answers

    def mean(values: Tensor, images: Tensor = truths) -> Tensor:
        return (values[~(images.abs() < AIR * images.abs().max())] if much_air else values).mean()

    def power(residual: Tensor, images: Tensor = truths) -> Tensor:
        """The mean square of the image that would leave this residual."""
        return mean((operator.boost * back_project(local, residual, DETAIL_VARIANCE)).square(), images)

    real_left = power(real.measurements - operator.forward(real.answers), real.answers)
    practice_left = power(practice.measurements - operator.forward(practice.answers))
    typical = mean(errors.square()).clamp(min=1e-30)
    predicted = (real.sizes[0] * mean((errors / practice.sizes).abs())).square()
    # Texture that the estimate lost is missing from its copies too, but it shows in the real residual.
    excess = (real_left - practice_left).relu()
    # What the operator cannot see leaves no such trace.
    unseen = (1 - power(operator.forward(errors)) / typical).clamp(0, 1)
    variance = (LOCAL * predicted + TYPICAL * typical + EXCESS * excess) * (1 + UNSEEN * unseen)
    return {"scale": variance.sqrt(), "spectrum": REGIONS * correlation_spectrum(errors)}


def model(estimate: Tensor, evidence: dict[str, Tensor], data: Data) -> ErrorModel:
    return ErrorModel(estimate, evidence["scale"], evidence["spectrum"], FREEDOM, data.floor)
