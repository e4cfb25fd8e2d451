"""The tables of operators, methods and presets. Reading them imports no implementation."""

from dataclasses import dataclass
from importlib import import_module
from typing import Any


@dataclass(frozen=True)
class Entry:
    """One choice: its label, where it lives, and the settings that it takes."""

    label: str
    path: str  # "module:name", inside this package
    settings: tuple[str, ...] = ()
    operators: tuple[str, ...] = ()  # for a method: the only operators it suits; empty for all
    random: bool = False  # for an operator: it takes `seed`, for its masks
    colour: bool = False  # for an operator: a colour image is measured in colour, not turned grey
    model: str = ""  # for a method: the entry of `MODELS` that its prior holds

    def load(self) -> Any:
        module, name = self.path.split(":")
        return getattr(import_module(f"langevin_lab.{module}"), name)


OPERATORS = {
    "ct": Entry("Sparse-view CT", "operators.ct:Tomography", ("views",)),
    "phase": Entry("Phase retrieval", "operators.phase:CodedDiffraction", ("masks", "mask_kind", "mask"), random=True),
    "blur": Entry("Deblurring", "operators.blur:Blur", ("blur_width", "psf"), colour=True),
    "denoise": Entry("Denoising", "operators.pixels:Denoise", colour=True),
    "inpaint": Entry("Inpainting", "operators.pixels:Inpaint", ("fraction", "mask"), random=True, colour=True),
    "mri": Entry("MRI", "operators.mri:MRI", ("fraction", "mask"), random=True, colour=True),
}

SAMPLERS = {
    "adam-ld": Entry("Adam-LD", "samplers.adam_ld:AdamLD", ("step_size", "friction", "beta")),
    "p-ld": Entry("p-LD", "samplers.p_ld:PLD", ("step_size", "beta")),
    "sgm-ld": Entry("SGm-LD", "samplers.sgm_ld:SGmLD", ("step_size", "friction")),
    "sgld": Entry("SGLD", "samplers.sgld:SGLD", ("step_size",)),
    "adam-ld-corrected": Entry(
        "Corrected Adam-LD", "samplers.corrected:CorrectedAdamLD", ("step_size", "friction", "beta")
    ),
}

# What every sampler takes, beside its own settings.
CHAIN_SETTINGS = ("preset", "weight_decay", "iterations", "burn_in")

LINEAR = ("ct", "blur", "denoise", "inpaint", "mri")

METHODS = {
    "ridge-map": Entry("Ridge prior: MAP", "methods.ridge:RidgeMAP", ("prior", "iterations"), model="ridge"),
    "ridge-mmse": Entry(
        "Ridge prior: MMSE", "methods.ridge:RidgeMMSE", ("prior", "iterations", "burn_in"), model="ridge"
    ),
    "fbp": Entry("Filtered back-projection", "methods.direct:Direct", operators=("ct",)),
    "tv": Entry("Total variation", "methods.tv:TotalVariation"),
    "wf": Entry("Wirtinger flow", "methods.descent:PixelDescent", ("iterations",)),
    "dip": Entry("Deep image prior", "methods.dip:DeepImagePrior", ("preset", "iterations", "step_size")),
    "adam": Entry(
        "Adam with weight decay", "methods.dip:DecayedAdam", ("preset", "weight_decay", "iterations", "step_size")
    ),
    "sbnn": Entry(
        "Variational weights (SBNN)", "methods.sbnn:SBNN", ("preset", "weight_decay", "iterations", "step_size")
    ),
    "ei": Entry("Equivariant imaging", "methods.restoring:Equivariant", ("prior", "iterations"), LINEAR, model="ei"),
    "prdeep": Entry("prDeep", "methods.restoring:PrDeep", ("prior", "iterations"), model="denoiser"),
    "prgamp": Entry("prGAMP", "methods.restoring:PrGAMP", ("prior", "iterations"), ("phase",), model="denoiser"),
}

# What `train` can learn. Each is a `Learner`, built as (data, frames, iterations, seed, truths).
MODELS = {
    "ridge": Entry("Convex ridge regulariser", "methods.sapg:ridge_trainer"),
    "ei": Entry("Equivariant imaging", "methods.restorer_training:EquivariantImaging", operators=LINEAR),
    "denoiser": Entry("Denoiser", "methods.restorer_training:Denoiser"),
}

PRESETS = {
    "fast": Entry("Fast: the most accurate, in under a minute", "methods.fast:Fast"),
    "small": Entry("Small: the paper's algorithm on a small network", "methods.weight_chain:Small"),
    "paper": Entry("Paper: the published network and settings", "methods.weight_chain:Paper"),
}
