"""Backward ops, called on saved values that no forward pass gave. Eager uses them as they are."""

import torch

from harness.cases.torch import case

aten = torch.ops.aten


def anywhere(shape, pooled):
    """A gradient, an input, and indices that repeat and lie outside their windows."""
    places = torch.Size(shape[2:]).numel()
    return torch.randn(pooled), torch.randn(shape), torch.randint(places, pooled)


@case(inputs=lambda: anywhere((2, 2, 6, 6), (2, 2, 3, 3)), name="max_pool2d_any_indices")
@case(inputs=lambda: anywhere((1, 2, 18, 18), (1, 2, 9, 9)), name="max_pool2d_many_indices")
def max_pool2d_backward(grad, x, indices):
    return aten.max_pool2d_with_indices_backward(grad, x, [2, 2], [2, 2], [0, 0], [1, 1], False, indices)


@case(inputs=lambda: anywhere((1, 2, 4, 4, 4), (1, 2, 2, 2, 2)))
def max_pool3d_any_indices(grad, x, indices):
    return aten.max_pool3d_with_indices_backward(grad, x, [2] * 3, [2] * 3, [0] * 3, [1] * 3, False, indices)


@case(torch.randn(1, 2, 3, 3), torch.randn(1, 2, 6, 6))
def max_pool2d_indices_of_another_pool(grad, x):
    indices = aten.max_pool2d_with_indices(x, [4, 4], [1, 1])[1]
    return aten.max_pool2d_with_indices_backward(grad, x, [2, 2], [2, 2], [0, 0], [1, 1], False, indices)


@case(torch.randn(2, 3), torch.randn(2, 3), torch.randn(5, 3))
def segment_product_any_result(grad, result, x):
    return aten._segment_reduce_backward(grad, result, x, "prod", lengths=torch.tensor([2, 3]))
