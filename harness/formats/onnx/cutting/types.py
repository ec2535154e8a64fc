"""The declared types of a candidate: as in the model it came from, so dynamic dimensions stay dynamic."""

from __future__ import annotations

from collections.abc import Mapping, Sequence

import numpy as np
import onnx
from onnx import helper

from harness.core.case import Data
from harness.formats.onnx import graphs
from harness.formats.onnx.values import numpy_dtype


def inferred_graph(model: onnx.ModelProto) -> onnx.GraphProto:
    """The graph with the types that shape inference finds, and without its weights."""
    outline = graphs.outline(model)
    return (graphs.inferred(outline) or outline).graph


def is_static(type_: onnx.TypeProto | None) -> bool:
    shape = graphs.declared_shape(type_) if type_ is not None else None
    return shape is not None and all(isinstance(size, int) for size in shape)


def static_type(array: np.ndarray) -> onnx.TypeProto:
    return helper.make_tensor_type_proto(helper.np_dtype_to_tensor_dtype(array.dtype), array.shape)


def fitted(type_: onnx.TypeProto | None, value: Data, symbols: dict[str, int]) -> onnx.TypeProto | None:
    """The type, changed as little as it takes to hold `value`. `symbols` collects the sizes seen so far."""
    if type_ is not None and type_.HasField("sequence_type") and isinstance(value, list) and value:
        return helper.make_sequence_type_proto(_fitted_to_all(type_.sequence_type.elem_type, value, symbols))
    if type_ is not None and not type_.HasField("tensor_type"):
        return type_
    if not isinstance(value, np.ndarray):
        if not value:
            return None
        return helper.make_sequence_type_proto(helper.make_tensor_type_proto(_code(value[0]), None))
    declared = graphs.declared_shape(type_) if type_ is not None else None
    if declared is None or len(declared) != value.ndim:
        declared = [None] * value.ndim
    shape = [
        size if isinstance(dim, int) else dim if dim and symbols.setdefault(dim, size) == size else None
        for dim, size in zip(declared, value.shape, strict=True)
    ]
    return helper.make_tensor_type_proto(_code(value), shape)


def _fitted_to_all(type_: onnx.TypeProto, items: Sequence[Data], symbols: dict[str, int]) -> onnx.TypeProto:
    if graphs.declared_shape(type_) is None:
        return type_
    shapes = [graphs.declared_shape(fitted(type_, item, symbols) or type_) or [] for item in items]
    shape = None
    if len(set(map(len, shapes))) == 1:
        shape = [dims[0] if len(set(dims)) == 1 else None for dims in zip(*shapes, strict=True)]
    return helper.make_tensor_type_proto(type_.tensor_type.elem_type, shape)


def _code(array: np.ndarray) -> int:
    return helper.np_dtype_to_tensor_dtype(array.dtype)


def with_sizes(type_: onnx.TypeProto, sizes: Mapping[str, int] | Mapping[int, int]) -> onnx.TypeProto:
    """Replaces symbols, or other sizes, by sizes."""
    shape = graphs.declared_shape(type_)
    if shape is None:
        return type_
    changed = [sizes.get(dim, dim) for dim in shape]  # type: ignore[arg-type]
    return helper.make_tensor_type_proto(type_.tensor_type.elem_type, changed)


def describe(type_: onnx.TypeProto | None) -> str:
    if type_ is None or not type_.tensor_type.elem_type:
        return (type_.WhichOneof("value") or "").removesuffix("_type") if type_ is not None else ""
    shape = graphs.declared_shape(type_)
    dims = ["?" if dim is None or str(dim).startswith("unk__") else str(dim) for dim in shape or ()]
    return numpy_dtype(type_.tensor_type.elem_type).name + ("" if shape is None else f"[{','.join(dims)}]")
