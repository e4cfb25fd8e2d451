"""State as named tensors, which is all that a checkpoint holds."""

from collections.abc import Iterator, Mapping
from typing import Any

import torch
from torch import Tensor


class Stateful:
    """An object whose public attributes are its state.

    Tensors, generators and numbers count, as do dicts, lists and other `Stateful`s of them.
    A name with a leading underscore is a cache, and must follow from the rest.
    """

    def state(self) -> dict[str, Tensor]:
        return dict(_walk("", self))

    def restore(self, state: Mapping[str, Tensor], device: torch.device) -> None:
        """Load what `state` gave into a newly built object with the same settings."""
        copies: dict[int, Tensor] = {}  # names that share a tensor go on sharing one
        for name, value in state.items():
            holder, key = _place(self, name)
            old = holder[key] if isinstance(holder, list) else holder.get(key)
            if isinstance(old, torch.Generator):
                old.set_state(value)
            elif isinstance(old, int | float):
                holder[key] = value.item()
            else:
                if id(value) not in copies:
                    copies[id(value)] = value.to(device, copy=True)
                holder[key] = copies[id(value)]


def _place(root: Stateful, name: str) -> tuple[Any, Any]:
    """The dict or list that holds a name's value, and its key there."""
    *parents, leaf = name.split(".")
    holder: Any = vars(root)
    for parent in parents:
        holder = holder[int(parent) if isinstance(holder, list) else parent]
        holder = vars(holder) if isinstance(holder, Stateful) else holder
    if not isinstance(holder, list):
        return holder, leaf
    if int(leaf) == len(holder):  # a list that grows as the work goes on
        holder.append(None)
    return holder, int(leaf)


def _walk(name: str, value: Any) -> Iterator[tuple[str, Tensor]]:
    if isinstance(value, Tensor):
        yield name, value.detach()
    elif isinstance(value, torch.Generator):
        yield name, value.get_state()
    elif isinstance(value, int | float):
        yield name, torch.tensor(value, dtype=torch.float64 if isinstance(value, float) else None)
    elif isinstance(value, Stateful):
        yield from _walk(name, {key: item for key, item in vars(value).items() if not key.startswith("_")})
    elif isinstance(value, dict | list):
        for key, item in value.items() if isinstance(value, dict) else enumerate(value):
            yield from _walk(f"{name}.{key}" if name else str(key), item)
