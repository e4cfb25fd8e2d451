"""Independent random streams, all derived from one seed."""

import hashlib

import torch
from torch import Tensor


def stream(seed: int, *purpose: str | int, device: torch.device | str = "cpu") -> torch.Generator:
    """The generator for one purpose, such as `stream(0, "chain", 2)`."""
    digest = hashlib.sha256(repr((int(seed), *purpose)).encode()).digest()
    return torch.Generator(device).manual_seed(int.from_bytes(digest[:7]))


def fingerprint(values: Tensor) -> str:
    """Names an image by its content, so that each image draws its own noise."""
    return hashlib.sha256(values.cpu().contiguous().numpy().tobytes()).hexdigest()


def normal_like(values: Tensor, generator: torch.Generator) -> Tensor:
    """Standard normal draws; a complex draw has unit variance in each part."""
    draw = torch.randn(values.shape, dtype=values.dtype, device=generator.device, generator=generator)
    return (draw * 2**0.5 if values.is_complex() else draw).to(values.device)
