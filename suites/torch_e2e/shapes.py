"""Joining, indexing and views, with static and symbolic sizes."""

import torch
from torch.export import Dim

from harness.cases.torch import case

ROWS = Dim("rows", min=2, max=64)


@case(torch.randn(2, 3), torch.randn(4, 3), 0, name="cat_rows")
@case(torch.randn(2, 3, 4), torch.randn(2, 3, 1), -1, name="cat_negative_dim")
@case(torch.randn(2, 3), torch.randint(9, (2, 2)), 1, name="cat_promotes")
@case(
    torch.randn(2, 3),
    torch.randn(4, 3),
    0,
    name="cat_dynamic",
    dynamic_shapes=[{0: ROWS}, {0: Dim("n")}, None],
)
def cat(a, b, dim):
    return torch.cat([a, b, a], dim)


@case(inputs=lambda: (torch.randn(5, 7), torch.randint(7, (5,))), name="arange_indexing")
@case(
    torch.randn(5, 7), torch.randint(7, (5,)), name="arange_indexing_dynamic", dynamic_shapes=[{0: ROWS}] * 2
)
def pick_from_each_row(x, columns):
    return x[torch.arange(x.shape[0]), columns]


@case(torch.randn(9, 4))
def arange_with_step_indexing(x):
    return x[torch.arange(8, 0, -3)] + torch.arange(0.5, 2.5, 0.5)


@case(torch.randn(4, 6))
def as_strided_overlapping(x):
    return x.as_strided((3, 4), (5, 2), 1) * 2


@case(torch.randn(2, 3, 4))
def reshape_after_permute(x):
    return x.permute(2, 0, 1).reshape(4, 6)[1:, ::2]


@case(torch.randn(3, 4, 6), dynamic_shapes=[{0: ROWS, 1: Dim("length")}])
def flatten_dynamic(x):
    return x.flatten(0, 1).softmax(-1) / x.shape[1], x.shape[0] * 2


@case(torch.randn(4, 3), 5, dynamic_shapes=[None, Dim.DYNAMIC])
def symbolic_integer_input(x, count):
    return x.unsqueeze(0).expand(count, 4, 3) * count


@case(inputs=lambda: torch.randn(5, 6))
def data_dependent_size(x):
    return x[x > 0] * 2, torch.nonzero(x < 0)
