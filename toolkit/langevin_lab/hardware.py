"""What the machine offers: the device, bfloat16, and CUDA graphs."""

import os
import re
import threading
from collections.abc import Callable

import torch

from langevin_lab.errors import InputError


def pick_device(name: str) -> torch.device:
    if name == "auto":
        name = os.environ.get("LANGEVIN_LAB_DEVICE") or ("cuda" if torch.cuda.is_available() else "cpu")
    if not re.fullmatch(r"cpu|cuda(:(0|[1-9][0-9]?))?", name):
        raise InputError(f"device is {name!r}; give auto, cpu, cuda or cuda:N")
    device = torch.device(name)
    if device.type == "cpu":
        return device
    if (device.index or 0) >= torch.cuda.device_count():
        raise InputError(f"device is {name}, but torch finds {torch.cuda.device_count()} CUDA devices; use auto or cpu")
    return torch.device("cuda", torch.cuda.current_device() if device.index is None else device.index)


def uses_bfloat16(precision: str, device: torch.device) -> bool:
    """Emulated bfloat16 is slower than float32, so `auto` asks for native support."""
    if precision != "auto":
        return precision == "bfloat16"
    if device.type == "cuda":
        return torch.cuda.get_device_capability(device) >= (8, 0)
    return bool(torch.cpu._is_avx512_bf16_supported())


def is_ours(part: object) -> bool:
    """Users' code may ask the device for values, which a capture forbids."""
    return type(part).__module__.startswith("langevin_lab.")


class Graphed:
    """Calls `step`; on CUDA, replays it from a graph after a few eager calls.

    `step` must update its tensors in place, and read no Python number that changes.
    """

    WARM_UP = 3  # lazy buffers and library workspaces must exist before the capture
    _capturing = threading.Lock()  # runs share a process in the apps

    def __init__(self, step: Callable[[], None], generator: torch.Generator, *, capture: bool = True) -> None:
        self.step, self.generator = step, generator
        self.capture = capture and generator.device.type == "cuda"
        self.calls = 0
        self.graph: torch.cuda.CUDAGraph | None = None

    def __call__(self) -> None:
        if self.graph is not None:
            self.graph.replay()
        elif self.capture:
            with torch.cuda.device(self.generator.device):
                self._prepare()
        else:
            self.step()

    def _prepare(self) -> None:
        self.calls += 1
        if self.calls == 1:
            self.side = torch.cuda.Stream()
        if self.calls <= self.WARM_UP:
            self.side.wait_stream(torch.cuda.current_stream())
            with torch.cuda.stream(self.side):
                self.step()
            torch.cuda.current_stream().wait_stream(self.side)
            return
        graph = torch.cuda.CUDAGraph()
        if torch.__version__ < "2.16":
            graph.register_generator_state(self.generator)
        with self._capturing, torch.cuda.graph(graph, stream=self.side, capture_error_mode="thread_local"):
            self.step()
        self.graph = graph
        graph.replay()  # the capture recorded this call's step without running it
