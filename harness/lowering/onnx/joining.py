"""Concatenation as onnxruntime does it: an operand with no elements need not fit the others."""

from __future__ import annotations

from collections.abc import Sequence

from harness.lowering.core import kernel
from harness.lowering.core.builder import current
from harness.lowering.core.dims import Dim, equal, less, select
from harness.lowering.core.slicing import concat, replaced
from harness.lowering.core.tensor import Tensor
from harness.lowering.onnx.registry import Node


def concatenate(tensors: Sequence[Tensor], axis: int, node: Node) -> Tensor:
    rank = next((x for x in tensors if x.size != 0), tensors[0]).rank
    parts = [x for x in tensors if x.size != 0 or x.rank == rank]
    axis = parts[0].axis(axis)
    parts = [x for x in parts if x.rank != rank or x.shape[axis] != 0] or parts[:1]
    if any(x.rank != rank for x in parts) or all(isinstance(x.shape[axis], int) for x in parts):
        return concat(parts, axis)
    lengths = [x.shape[axis] for x in parts]
    columns = enumerate(zip(*(x.shape for x in parts), strict=True))
    shape = [0 if a == axis else _width(sizes, lengths, node) for a, sizes in columns]
    return concat([_fitted(x, replaced(shape, axis, x.shape[axis]), axis) for x in parts], axis)


def _width(sizes: Sequence[Dim], lengths: Sequence[Dim], node: Node) -> Dim:
    """The size of another axis: that of the operands whose length is not zero."""
    pairs = list(zip(sizes, lengths, strict=True))
    certain = [size for size, length in pairs if less(0, length) == 1]
    static = [size for size in sizes if isinstance(size, int)]
    if known := [size for size in certain if isinstance(size, int)]:
        return known[0]
    if len(set(static)) == 1:
        # A static size is worth much to the ops that follow, so it is kept until shapes show it to be wrong.
        for size, length in pairs:
            if size != static[0]:
                node.assumptions.append("an empty operand has another width than the others")
                fits = select(equal(length, 0), 1, equal(size, static[0]))
                current().require(fits, "the operands of Concat differ in width")
        return static[0]
    if certain:
        return certain[0]
    width = sizes[0]
    for size, length in reversed(pairs):
        width = select(equal(length, 0), width, size)
    return width


def _fitted(x: Tensor, shape: Sequence[Dim], axis: int) -> Tensor:
    """Gives an operand this shape. Either it has it already, or both are empty."""
    if tuple(shape) == x.shape or isinstance(x.shape[axis], int):
        return x
    return Tensor.of(kernel.reshaped(x.value, tuple(shape), x.dtype), shape, x.dtype)
