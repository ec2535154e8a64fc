"""Pools."""

from __future__ import annotations

from collections.abc import Callable

from harness.lowering.core import pooling
from harness.lowering.core.creation import grid
from harness.lowering.core.dims import nonnegative, product
from harness.lowering.core.elementwise import rounded
from harness.lowering.core.functions import sqrt
from harness.lowering.core.indexing import ravel_index, unravel_index
from harness.lowering.core.layout import with_shape
from harness.lowering.core.powers import power
from harness.lowering.core.reduction import mean, reduce_max, reduce_sum
from harness.lowering.core.tensor import Tensor
from harness.lowering.onnx.registry import Node, rule
from harness.lowering.onnx.window import Ints, pool_window, read_window


@rule("AveragePool")
def average_pool(
    x: Tensor,
    *,
    kernel_shape: Ints,
    auto_pad: str = "NOTSET",
    ceil_mode: int = 0,
    count_include_pad: int = 0,
    dilations: Ints = (),
    pads: Ints = (),
    strides: Ints = (),
) -> Tensor:
    window = pool_window(x.shape[2:], kernel_shape, strides, dilations, pads, auto_pad, ceil_mode)
    return pooling.average_pool(x, window, with_padding=bool(count_include_pad))


@rule("MaxPool")
def max_pool(
    x: Tensor,
    *,
    kernel_shape: Ints,
    auto_pad: str = "NOTSET",
    ceil_mode: int = 0,
    dilations: Ints = (),
    pads: Ints = (),
    storage_order: int = 0,
    strides: Ints = (),
    node: Node,
) -> list[Tensor | None]:
    lengths = x.shape[2:]
    window = pool_window(lengths, kernel_shape, strides, dilations, pads, auto_pad, ceil_mode)
    if not node.wants(1):
        return [pooling.max_pool(x, window), None]
    values, indices = pooling.max_pool_with_indices(x, window)
    if storage_order:
        indices = ravel_index(unravel_index(indices, lengths)[::-1], lengths[::-1])
    return [values, ravel_index(grid(indices.shape)[:2], x.shape[:2]) * product(lengths) + indices]


def _norm(x: Tensor, p: float, total: Callable[[Tensor], Tensor]) -> Tensor:
    summed = total(power(abs(x.widened()), p))
    return rounded(sqrt(summed) if p == 2 else power(summed, 1 / p), x.dtype)


@rule("LpPool")
def lp_pool(
    x: Tensor,
    *,
    kernel_shape: Ints,
    auto_pad: str = "NOTSET",
    ceil_mode: int = 0,
    dilations: Ints = (),
    p: float = 2,
    pads: Ints = (),
    strides: Ints = (),
) -> Tensor:
    window = pool_window(x.shape[2:], kernel_shape, strides, dilations, pads, auto_pad, ceil_mode)
    return _norm(x, p, lambda terms: pooling.sum_pool(terms, window))


@rule("GlobalAveragePool")
def global_average_pool(x: Tensor) -> Tensor:
    return mean(x, range(2, x.rank), keepdims=True)


@rule("GlobalMaxPool")
def global_max_pool(x: Tensor) -> Tensor:
    return reduce_max(x, range(2, x.rank), keepdims=True)


@rule("GlobalLpPool")
def global_lp_pool(x: Tensor, *, p: float = 2) -> Tensor:
    return _norm(x, p, lambda terms: reduce_sum(terms, range(2, x.rank), keepdims=True))


@rule("MaxUnpool")
def max_unpool(
    x: Tensor,
    indices: Tensor,
    output_shape: Tensor | None = None,
    *,
    kernel_shape: Ints,
    pads: Ints = (),
    strides: Ints = (),
) -> Tensor:
    window = read_window(x.shape[2:], kernel_shape, strides, (), pads)
    shape = [*x.shape[:2], *(slide.covered(size) for slide, size in zip(window, x.shape[2:], strict=True))]
    if output_shape is not None:
        shape = with_shape(output_shape, [x.rank]).dims()
    return pooling.unpool(x, indices, list(map(nonnegative, shape)))
