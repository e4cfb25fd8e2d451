"""Forward models. Each acts on the last two axes of an image; any axes before them are a batch."""

from langevin_lab.operators.base import LinearOperator, Operator, adjoint_error
from langevin_lab.operators.blur import Blur
from langevin_lab.operators.ct import FanBeam, ParallelBeam, Tomography
from langevin_lab.operators.function import from_function
from langevin_lab.operators.mri import MRI
from langevin_lab.operators.phase import CodedDiffraction
from langevin_lab.operators.pixels import Denoise, Inpaint

__all__ = [
    "MRI",
    "Blur",
    "CodedDiffraction",
    "Denoise",
    "FanBeam",
    "Inpaint",
    "LinearOperator",
    "Operator",
    "ParallelBeam",
    "Tomography",
    "adjoint_error",
    "from_function",
]
