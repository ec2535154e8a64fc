"""Custom ops, which pass once the user registers a decomposition or a rule for them."""

import torch

from harness.cases.torch import case
from harness.lowering.aten import decomposition, rule
from harness.lowering.primitives import tanh


@torch.library.custom_op("torch_e2e::swish", mutates_args=())
def swish(x: torch.Tensor, slope: float) -> torch.Tensor:
    return x / (1 + torch.exp(-slope * x))


@torch.library.custom_op("torch_e2e::soft_cap", mutates_args=())
def soft_cap(x: torch.Tensor, cap: float) -> torch.Tensor:
    return cap * torch.tanh(x / cap)


swish.register_fake(lambda x, slope: torch.empty_like(x))
soft_cap.register_fake(lambda x, cap: torch.empty_like(x))


@decomposition("torch_e2e::swish")
def decompose_swish(x, slope):
    return x * torch.sigmoid(slope * x)


@rule("torch_e2e::soft_cap")
def lower_soft_cap(x, cap):
    return tanh(x / cap) * cap


@case(torch.randn(3, 4))
def custom_op_with_decomposition(x):
    return swish(x, 1.5) + 1


@case(torch.randn(3, 4))
def custom_op_with_rule(x):
    return soft_cap(x * 3, 2.0)
