"""Forward models. Each acts on the last two axes of an image; any axes before them are a batch."""

from langevin_lab.operators.base import LinearOperator, Operator, adjoint_error
from langevin_lab.operators.ct import ParallelBeam
from langevin_lab.operators.function import from_function
from langevin_lab.operators.phase import CodedDiffraction

__all__ = ["CodedDiffraction", "LinearOperator", "Operator", "ParallelBeam", "adjoint_error", "from_function"]
