"""Ops that make a tensor from a description of it."""

from __future__ import annotations

from collections.abc import Sequence

from harness.lowering.core.creation import arange, constant, full
from harness.lowering.core.dims import smax
from harness.lowering.core.dtypes import float32, int64
from harness.lowering.core.elementwise import where
from harness.lowering.core.functions import ceil
from harness.lowering.core.indexing import wrap_negative
from harness.lowering.core.layout import unsqueeze
from harness.lowering.core.slicing import replaced
from harness.lowering.core.tensor import Tensor
from harness.lowering.errors import Malformed
from harness.lowering.onnx.axes import sizes_from
from harness.lowering.onnx.protos import dtype_of, precision_of
from harness.lowering.onnx.registry import Node, rule
from harness.lowering.onnx.strings import Elements, Strings


@rule("Constant")
def constant_(**value: Elements | float | Sequence[float]) -> Elements:
    if len(value) != 1:
        raise Malformed("it needs exactly one attribute")
    [(name, given)] = value.items()
    if name.startswith("value_string"):
        return Strings.constant(given)
    return given if isinstance(given, Elements) else constant(given, int64 if "int" in name else float32)


@rule("ConstantOfShape")
def constant_of_shape(shape: Tensor, *, value: Tensor | None = None, node: Node) -> Tensor:
    return full([smax(size, 0) for size in sizes_from(shape, node)], 0.0 if value is None else value)


@rule("EyeLike")
def eye_like(x: Tensor, *, dtype: int | None = None, k: int = 0) -> Tensor:
    return (x.iota(1) - x.iota(0) == k).to(dtype_of(dtype) if dtype else x.dtype)


@rule("Range")
def range_(start: Tensor, limit: Tensor, delta: Tensor, *, stash_type: int = 1) -> Tensor:
    dtype = start.dtype
    if dtype.is_integer:
        first, step = start.item(), delta.item()
        return (arange(smax(-((first - limit.item()) // step), 0)) * step + first).to(dtype)
    wide = precision_of(stash_type) if dtype.bits == 16 else dtype
    start, limit, delta = (x.scalar().to(wide) for x in (start, limit, delta))
    count = ceil((limit - start) / delta).to(int64).item()
    return (start + arange(smax(count, 0)) * delta).to(dtype)


@rule("OneHot")
def one_hot(indices: Tensor, depth: Tensor, values: Tensor, *, axis: int = -1, node: Node) -> Tensor:
    size = smax(depth.to(int64).item(), 0)
    hot = unsqueeze(wrap_negative(indices, size) if node.opset >= 11 else indices.to(int64), [axis])
    hot = hot.expand(replaced(hot.shape, hot.axis(axis), size))
    return where(hot == hot.iota(axis), values[1], values[0])
