"""Building blocks whose weights come from the run's own generator."""

from typing import Any

import torch
from torch import Tensor, nn


class Conv(nn.Conv2d):
    """Keeps the image's size. `initialise` fills it, so that no run draws from the global generator."""

    def __init__(self, inputs: int, outputs: int, kernel: int = 3, stride: int = 1, *, bias: bool = True) -> None:
        super().__init__(inputs, outputs, kernel, stride, kernel // 2, bias=bias)

    def reset_parameters(self) -> None:
        pass


class ConvBeforeNorm(Conv):
    """Batch norm removes the bias. It stays among the weights, as published, but costs no time and no precision."""

    def forward(self, x: Tensor) -> Tensor:
        return self._conv_forward(x, self.weight, None)


def initialise[M: nn.Module](module: M, generator: torch.Generator) -> M:
    """Draw PyTorch's default weights, U(±1/√fan-in), from `generator`."""
    for layer in module.modules():
        if isinstance(layer, Conv):
            bound = layer.weight[0].numel() ** -0.5
            for weights in layer.parameters():
                weights.data.uniform_(-bound, bound, generator=generator)
    return module


def block(inputs: int, outputs: int, kernel: int = 3, stride: int = 1) -> nn.Sequential:
    convolution = ConvBeforeNorm(inputs, outputs, kernel, stride)
    return nn.Sequential(convolution, norm(outputs), nn.LeakyReLU(0.2, inplace=True))


def norm(channels: int) -> nn.BatchNorm2d:
    """Batch norm that always uses the batch in hand, so that the weights are the network's whole state."""
    return nn.BatchNorm2d(channels, track_running_stats=False)


def read_out(features: Tensor, head: Conv) -> Tensor:
    """A 1×1 convolution in float32, because bfloat16 has too few digits for pixel values."""
    assert head.bias is not None
    pixels = _ReadOut.apply(features.movedim(1, -1).flatten(0, 2), head.weight.flatten(1)) + head.bias
    return pixels.unflatten(0, (len(features), *features.shape[2:])).movedim(-1, 1)


class _ReadOut(torch.autograd.Function):
    """features·weightᵀ. Only its value needs float32, so its gradients never hold the features in it."""

    @staticmethod
    def forward(ctx: Any, features: Tensor, weight: Tensor) -> Tensor:
        ctx.save_for_backward(features, weight)
        rows = 2048 if features.device.type == "cpu" else len(features)  # what a CPU's cache holds
        with torch.autocast(features.device.type, enabled=False):
            return torch.cat([part.float() @ weight.T for part in features.split(rows)])

    @staticmethod
    def backward(ctx: Any, *gradients: Tensor) -> tuple[Tensor, Tensor]:
        features, weight = ctx.saved_tensors
        gradient, weight = gradients[0].to(features.dtype), weight.to(features.dtype)
        return gradient * weight if len(weight) == 1 else gradient @ weight, (gradient.T @ features).float()
