"""Seeded weights on which every layer matters.

A package's own initialisation is made for training. It has zeros for biases and gates, and so little gain
that a deep model's outputs can be denormal, or hardly depend on its blocks.
"""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any

import torch
from torch import nn

_TRANSPOSED = (nn.ConvTranspose1d, nn.ConvTranspose2d, nn.ConvTranspose3d)
_PRODUCTS = (nn.Linear, nn.Conv1d, nn.Conv2d, nn.Conv3d, *_TRANSPOSED)
_MOST_DOUBLINGS = 20


@torch.no_grad()
def draw_weights(model: nn.Module) -> None:
    """From PyTorch's generator, which the caller has seeded."""
    tables = {id(layer.weight) for layer in model.modules() if isinstance(layer, nn.Embedding)}
    for name, weight in model.named_parameters():
        if not (weight.is_floating_point() and weight.numel()):
            continue
        sizes = [size for size in weight.shape if size > 1]
        if len(sizes) > 1:
            fan_in = sizes[-1] if len(sizes) == 3 and "expert" in name else math.prod(sizes[1:])
            weight.normal_(0, 0.5 if id(weight) in tables else fan_in**-0.5)
        elif name.endswith("bias") and not weight.abs().max() > 1:
            weight.normal_(0, 0.2)
        elif not 0.1 < weight.abs().max() < 1e4:  # a gate, a layer's scale, or memory that was never set
            weight.uniform_(0.25, 0.75)
        else:  # a norm's scale, or a value with a meaning, such as a rate of decay
            weight.mul_(torch.empty_like(weight).uniform_(0.75, 1.25))
    for name, buffer in model.named_buffers():
        if name.endswith("running_mean"):
            buffer.normal_(0, 0.2)
        elif name.endswith("running_var"):
            buffer.uniform_(0.75, 1.25)
        elif buffer.is_floating_point() and buffer.ndim > 1 and not buffer.any() and "embed" in name:
            buffer.normal_()  # a codebook


@torch.no_grad()
def calibrate(model: nn.Module, run: Callable[[], object]) -> None:
    """Scales each linear layer and convolution, as `run` reaches it, so that its outputs are of size 1.

    The factors are powers of two, so another machine's rounding gives the same weights.
    """
    done = {id(layer.weight) for layer in model.modules() if isinstance(layer, nn.Embedding)}

    def scale(layer: Any, inputs: Any, keywords: Any, output: Any) -> Any:
        if id(layer.weight) in done or not isinstance(output, torch.Tensor):
            return None
        done.add(id(layer.weight))
        size = float(output.square().mean().sqrt())
        if not 0 < size < math.inf:
            return None
        factor = 2.0 ** max(-_MOST_DOUBLINGS, min(-round(math.log2(size)), _MOST_DOUBLINGS))
        layer.weight.mul_(factor)
        if layer.bias is not None:
            layer.bias.mul_(min(factor, 1))
        return layer.forward(*inputs, **keywords)

    layers = (layer for layer in model.modules() if isinstance(layer, _PRODUCTS))
    hooks = [
        layer.register_forward_hook(scale, with_kwargs=True)
        for layer in layers
        if "weight" in layer._parameters
    ]
    try:
        run()
    finally:
        for hook in hooks:
            hook.remove()
