"""Linear layers, with and without bias, on inputs of rank 1 to 4."""

import torch
from torch import nn
from torch.export import Dim

from harness.cases.torch import case


@case(torch.randn(6), name="linear_1d")
@case(torch.randn(4, 6), name="linear_2d")
@case(torch.randn(2, 4, 6), name="linear_3d")
@case(torch.randn(2, 3, 4, 6), name="linear_4d")
@case(torch.randn(6), name="linear_no_bias_1d", init={"bias": False})
@case(torch.randn(4, 6), name="linear_no_bias_2d", init={"bias": False})
@case(torch.randn(2, 4, 6), name="linear_no_bias_3d", init={"bias": False})
@case(torch.randn(2, 3, 4, 6), name="linear_no_bias_4d", init={"bias": False})
@case(torch.randn(2, 4, 6), name="linear_dynamic", dynamic_shapes=[{0: Dim("batch"), 1: Dim("length")}])
class Linear(nn.Module):
    def __init__(self, bias=True):
        super().__init__()
        self.layer = nn.Linear(6, 5, bias=bias)

    def forward(self, x):
        return self.layer(x)
