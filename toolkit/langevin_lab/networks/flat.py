"""A network seen as a function of one flat vector, which is what a sampler moves."""

import torch
from torch import Tensor, nn


class FlatNetwork:
    """Makes every weight of `module` a view of `weights`, in channels-last order."""

    def __init__(self, module: nn.Module, device: torch.device, *, bfloat16: bool) -> None:
        self.module, self.bfloat16 = module.to(device), bfloat16
        self.parameters = [p for p in module.parameters() if p.requires_grad]
        self.weights = torch.cat([_flat(p.detach()) for p in self.parameters])
        for p, view in zip(self.parameters, self.weights.split([p.numel() for p in self.parameters]), strict=True):
            p.data = view.view(p.movedim(1, -1).shape).movedim(-1, 1) if p.ndim == 4 else view.view(p.shape)

    def __call__(self, weights: Tensor, inputs: Tensor) -> Tensor:
        self.weights.copy_(weights)
        inputs = inputs.contiguous(memory_format=torch.channels_last)
        with torch.autocast(inputs.device.type, torch.bfloat16, self.bfloat16, cache_enabled=False):
            return self.module(inputs).float()

    def gradient(self, loss: Tensor) -> Tensor:
        """The gradient of `loss` in the weights of the latest call."""
        return torch.cat([_flat(g) for g in torch.autograd.grad(loss, self.parameters, materialize_grads=True)])


def _flat(values: Tensor) -> Tensor:
    return (values.movedim(1, -1) if values.ndim == 4 else values).reshape(-1)
