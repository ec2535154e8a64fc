"""Reads ONNX's types and tensors."""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np
import onnx

from harness.lowering.core.creation import constant
from harness.lowering.core.dtypes import DType, dtype_named, float32
from harness.lowering.core.tensor import Tensor
from harness.lowering.errors import Malformed
from harness.lowering.onnx.strings import Elements, Strings

_ANONYMOUS = ("", "?", "None", "-1")  # names that exporters give to unrelated dimensions


def dtype_of(code: int) -> DType:
    """The type for a `TensorProto.DataType`."""
    try:
        return dtype_named(onnx.helper.tensor_dtype_to_np_dtype(code).name)
    except KeyError:
        raise Malformed(f"{code} is not an element type") from None


def precision_of(code: int) -> DType:
    """The type that `stash_type` or a like attribute names. Some exporters write 0 for the default."""
    return dtype_of(code) if code else float32


def code_of(dtype: DType) -> int:
    return onnx.helper.np_dtype_to_tensor_dtype(dtype.numpy)


def declared_shape(type_: onnx.TypeProto) -> list[int | str | None] | None:
    """Each size as a number, a name or None; or None if the rank is not declared."""
    if not type_.tensor_type.HasField("shape"):
        return None
    return [
        dim.dim_value
        if dim.HasField("dim_value") and dim.dim_value >= 0
        else (None if dim.dim_param in _ANONYMOUS else dim.dim_param)
        for dim in type_.tensor_type.shape.dim
    ]


def domain_of(item: onnx.NodeProto | onnx.FunctionProto | onnx.OperatorSetIdProto) -> str:
    return "" if item.domain == "ai.onnx" else item.domain


def opsets_of(owner: onnx.ModelProto | onnx.FunctionProto) -> dict[str, int]:
    return {domain_of(entry): entry.version for entry in owner.opset_import}


def op_name(node: onnx.NodeProto) -> str:
    return f"{node.domain}.{node.op_type}" if domain_of(node) else node.op_type


def node_name(node: onnx.NodeProto, position: int) -> str:
    return node.name or f"{node.op_type}#{position}"


def subgraphs(node: onnx.NodeProto) -> Iterator[onnx.GraphProto]:
    for attribute in node.attribute[:]:
        yield from [attribute.g] if attribute.HasField("g") else attribute.graphs


def run_time_inputs(graph: onnx.GraphProto) -> list[onnx.ValueInfoProto]:
    """The graph's inputs that have no initializer."""
    constants = {x.name for x in graph.initializer} | {x.values.name for x in graph.sparse_initializer}
    return [info for info in graph.input if info.name not in constants]


def names_read(nodes: Sequence[onnx.NodeProto]) -> set[str]:
    """Every name that these nodes read, in their bodies too."""
    names = {name for node in nodes for name in node.input}
    for graph in (graph for node in nodes for graph in subgraphs(node)):
        names |= names_read(graph.node) | {output.name for output in graph.output}
    return names


def read_tensor(proto: onnx.TensorProto, base_dir: Path | None) -> Elements:
    if proto.data_type == onnx.TensorProto.STRING:
        return Strings.constant(np.array(list(proto.string_data), object).reshape(tuple(proto.dims)))
    dtype = dtype_of(proto.data_type)
    return constant(_read_array(proto, base_dir), dtype)


def _read_array(proto: onnx.TensorProto, base_dir: Path | None) -> np.ndarray:
    if proto.data_location != onnx.TensorProto.EXTERNAL:
        return onnx.numpy_helper.to_array(proto)
    dtype = dtype_of(proto.data_type)
    raw = _map_external_data(proto, base_dir, math.ceil(math.prod(proto.dims) * _stored_bits(dtype) / 8))
    if _stored_bits(dtype) >= 8:
        return raw.view(dtype.numpy).reshape(tuple(proto.dims))
    packed = onnx.TensorProto(data_type=proto.data_type, dims=proto.dims, raw_data=raw.tobytes())
    return onnx.numpy_helper.to_array(packed)


def _stored_bits(dtype: DType) -> int:
    return 8 if dtype.kind == "bool" else dtype.bits


def _map_external_data(proto: onnx.TensorProto, base_dir: Path | None, size: int) -> np.ndarray:
    entries = {entry.key: entry.value for entry in proto.external_data}
    location, offset = entries.get("location", ""), int(entries.get("offset", 0))
    where = f"the external data of {proto.name!r} ({location})"
    if base_dir is None:
        raise Malformed(f"{where} cannot be found without the model's folder")
    if Path(location).is_absolute() or ".." in Path(location).parts:
        raise Malformed(f"{where} lies outside the model's folder")
    if size == 0:
        return np.zeros(0, np.uint8)
    try:
        return np.memmap(base_dir / location, np.uint8, "r", offset, (size,))
    except (OSError, ValueError) as error:
        raise Malformed(f"{where} cannot be read: {error}") from None


def read_sparse_tensor(proto: onnx.SparseTensorProto, base_dir: Path | None) -> Tensor:
    dtype = dtype_of(proto.values.data_type)
    dense = np.zeros(tuple(proto.dims), dtype.numpy)
    values = _read_array(proto.values, base_dir)
    if values.size:
        indices = _read_array(proto.indices, base_dir)
        try:
            dense[np.unravel_index(indices, dense.shape) if indices.ndim == 1 else tuple(indices.T)] = values
        except (ValueError, IndexError):
            raise Malformed(f"its indices do not fit its values and its shape {list(proto.dims)}") from None
    return constant(dense, dtype)
