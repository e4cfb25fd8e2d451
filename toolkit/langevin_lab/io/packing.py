"""A state as plain arrays for a checkpoint, and back again exactly.

Sums round differently in another memory layout, so strides are kept. So is any sharing of a tensor between names.
"""

from collections.abc import Mapping
from typing import Any

import torch
from torch import Tensor

MAX_VALUES = 2**31  # in one tensor

type Layout = dict[str, Any]  # by name: the name of its twin, or its shape and strides


def pack(state: Mapping[str, Tensor]) -> tuple[dict[str, Tensor], Layout]:
    """Contiguous tensors on the CPU, which may share memory with `state`."""
    tensors, owners = {}, dict[tuple[Any, ...], str]()
    layout: Layout = {}
    for name, value in state.items():
        owner = owners.setdefault((value.data_ptr(), value.shape, value.stride(), value.dtype, value.device), name)
        if owner != name and value.numel():
            layout[name] = owner
            continue
        layout[name] = list(value.shape), list(torch.empty_like(value, device="meta").stride())
        tensors[name] = _filled(value).resolve_conj().contiguous().cpu()
    return tensors, layout


def unpack(tensors: Mapping[str, Tensor], layout: Layout) -> dict[str, Tensor]:
    state: dict[str, Tensor] = {}
    for name, entry in layout.items():
        if isinstance(entry, str):
            state[name] = state[entry]
            continue
        stored, (shape, strides) = tensors[name], entry
        if sum((n - 1) * stride for n, stride in zip(shape, strides, strict=True)) > MAX_VALUES:
            raise ValueError(f"{name} has shape {shape}")
        if (list(stored.shape), list(stored.stride())) != (shape, strides):
            whole = torch.empty_strided(shape, strides, dtype=stored.dtype).zero_()
            whole[: len(stored)] = stored
            stored = whole
        state[name] = stored
    return state


def _filled(value: Tensor) -> Tensor:
    """A store of images, without the slots at its end that are still blank."""
    if value.ndim < 4 or value.dtype != torch.float32:
        return value
    rows = len(value)
    while rows and not value[rows - 1].view(torch.int32).count_nonzero():
        rows -= 1
    return value[:rows]
