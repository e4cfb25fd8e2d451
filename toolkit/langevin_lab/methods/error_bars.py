"""From errors on practice copies, where the truth is known, to error bars on the real image."""

import math
from typing import NamedTuple

import torch
from torch import Tensor

from langevin_lab.diagnostics.intervals import ErrorModel, correlation_spectrum
from langevin_lab.methods.primal_dual import linear
from langevin_lab.methods.rehearsal import detail
from langevin_lab.methods.tv import back_project
from langevin_lab.priors.variation import blur
from langevin_lab.problem import Data

SHARES = {"predicted": 1.0}
FREEDOM = 5.0
REGION_FACTOR = 1.0


class Case(NamedTuple):
    """A batch of problems with the method's answers, and the error sizes that the network predicts for them."""

    answers: Tensor
    sizes: Tensor
    measurements: Tensor
    clues: Tensor


def gather(local: Data, real: Case, practice: Case, truths: Tensor) -> dict[str, Tensor]:
    operator = linear(local)
    errors = truths - practice.answers
    relative = errors / practice.sizes
    predicted = (real.sizes[0] * relative.abs().mean()).square()

    def unexplained(case: Case, images: Tensor) -> Tensor:
        return (operator.boost * back_project(local, case.measurements - operator.forward(images), 0.05)).square()

    real_left, practice_left = unexplained(real, real.answers)[0], unexplained(practice, practice.answers)
    return {
        "predicted": predicted,
        "nearby": _smooth(predicted, 8),
        "typical": errors.square().mean().expand_as(predicted),
        "detail": _smooth(detail(real.answers[0]).square(), 1),
        "correction": _smooth((real.answers[0] - real.clues[0, 0]).square(), 2),
        "texture": _smooth((real.answers[0] - real.clues[0, 0] - real.clues[0, 4]).square(), 4),
        "left": real_left,
        "pleft": practice_left.mean(),
        "pnoise": unexplained(practice, truths).mean(),
        "pgap": (operator.boost * back_project(local, operator.forward(errors), 0.05)).square().mean(),
        "spectrum": correlation_spectrum(relative),
    }


def model(estimate: Tensor, evidence: dict[str, Tensor], data: Data) -> ErrorModel:
    scale = torch.stack([share * evidence[name] for name, share in SHARES.items()]).sum(0).sqrt()
    floor = 0 if data.nonnegative else -math.inf
    return ErrorModel(estimate, scale, REGION_FACTOR * evidence["spectrum"], FREEDOM, floor)


def _smooth(values: Tensor, passes: int) -> Tensor:
    for _ in range(passes):
        values = blur(values)
    return values
