"""Between `Data` and ONNX's serialised values, and checking data against declared types."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np
import onnx
from google.protobuf.message import DecodeError
from onnx import numpy_helper

from harness.core.case import Data
from harness.core.errors import LoadError
from harness.core.maps import without_maps
from harness.formats.onnx.graphs import declared_shape

LFS_POINTER = b"version https://git-lfs"
LFS_MESSAGE = "is a Git LFS pointer, not the file itself; run `git lfs pull`"


def to_data(value: Any) -> Data:
    """Converts a proto, scalar, list or map, as onnx's tests and the references give them, to `Data`."""
    if value is None:
        return None
    if isinstance(value := without_maps(value), list | tuple):
        return [_to_array(item) for item in value]
    return _to_array(value)


def to_feed(value: Data, declared: onnx.ValueInfoProto) -> Any:
    """Converts `Data` to what onnxruntime and `onnx.reference` take. Only a map changes, to a dict."""
    if declared.type.HasField("map_type") and isinstance(value, list):
        return dict(zip(*(column.tolist() for column in value), strict=True))
    return value


def _to_array(value: Any) -> np.ndarray:
    array = numpy_helper.to_array(value) if isinstance(value, onnx.TensorProto) else np.asarray(value)
    if array.dtype.kind in "OSU":
        texts = [item.decode() if isinstance(item, bytes) else str(item) for item in array.flat]
        return np.array(texts, dtype=object).reshape(array.shape)
    return array


def serialize_value(value: Data, declared: onnx.ValueInfoProto) -> bytes:
    return _to_proto(value, declared.type, declared.name).SerializeToString()


def _to_proto(value: Data, type_proto: onnx.TypeProto, name: str) -> Any:
    if isinstance(value, list) and type_proto.HasField("map_type"):
        return _map_proto(value[0], value[1], name)
    if isinstance(value, list) and type_proto.sequence_type.elem_type.HasField("map_type"):
        maps = [_map_proto(value[0], row, "") for row in value[1]] if value else []
        return onnx.SequenceProto(name=name, elem_type=onnx.SequenceProto.MAP, map_values=maps)
    if type_proto.HasField("optional_type") or value is None:
        optional = onnx.OptionalProto(name=name)
        if isinstance(value, list):
            optional.elem_type = onnx.OptionalProto.SEQUENCE
            optional.sequence_value.CopyFrom(_to_proto(value, onnx.TypeProto(), name))
        elif value is not None:
            optional.elem_type = onnx.OptionalProto.TENSOR
            optional.tensor_value.CopyFrom(numpy_helper.from_array(value, name))
        return optional
    if isinstance(value, list):
        tensors = [numpy_helper.from_array(item) for item in value]
        return onnx.SequenceProto(name=name, elem_type=onnx.SequenceProto.TENSOR, tensor_values=tensors)
    return numpy_helper.from_array(np.asarray(value), name)


def _map_proto(keys: np.ndarray, values: np.ndarray, name: str) -> onnx.MapProto:
    items = _to_proto([np.array(item, values.dtype) for item in values], onnx.TypeProto(), "")
    if keys.dtype.kind == "O":
        encoded = [key.encode() for key in keys]
        return onnx.MapProto(name=name, key_type=onnx.TensorProto.STRING, string_keys=encoded, values=items)
    return onnx.MapProto(name=name, key_type=onnx.TensorProto.INT64, keys=keys.tolist(), values=items)


def parse_value(raw: bytes, type_proto: onnx.TypeProto, where: str) -> tuple[str, Data]:
    """The name and value in a `.pb` file, whose kind only the model can tell."""
    if raw.startswith(LFS_POINTER):
        raise LoadError(f"{where}: {LFS_MESSAGE}")
    try:
        if type_proto.HasField("optional_type"):
            optional = onnx.OptionalProto.FromString(raw)
            if optional.HasField("sequence_value"):
                return optional.name, _sequence(optional.sequence_value)
            return optional.name, _tensor(optional.tensor_value) if optional.HasField(
                "tensor_value"
            ) else None
        if not raw:
            raise LoadError(f"{where}: the file is empty")
        if type_proto.HasField("map_type"):
            entries = onnx.MapProto.FromString(raw)
            return entries.name, without_maps(_map(entries))
        if type_proto.HasField("sequence_type"):
            sequence = onnx.SequenceProto.FromString(raw)
            return sequence.name, _sequence(sequence)
        tensor = onnx.TensorProto.FromString(raw)
        return tensor.name, _tensor(tensor)
    except (DecodeError, ValueError, TypeError, KeyError) as error:
        raise LoadError(f"{where}: is cut off, or not a serialised ONNX value ({error})") from None


def _tensor(tensor: onnx.TensorProto) -> np.ndarray:
    if tensor.data_location == onnx.TensorProto.EXTERNAL:
        raise ValueError("its data is in another file")
    return _to_array(tensor).copy()  # the copy is aligned and writable


def _map(entries: onnx.MapProto) -> dict[Any, Any]:
    keys = [key.decode() for key in entries.string_keys] or list(entries.keys)
    return dict(zip(keys, (item.reshape(())[()] for item in _sequence(entries.values)), strict=True))


def _sequence(sequence: onnx.SequenceProto) -> list[np.ndarray]:
    if sequence.elem_type == onnx.SequenceProto.MAP:
        return without_maps([_map(entries) for entries in sequence.map_values])
    if sequence.elem_type not in (onnx.SequenceProto.TENSOR, onnx.SequenceProto.UNDEFINED):
        raise ValueError("only sequences of tensors or of maps are supported")
    return [_tensor(tensor) for tensor in sequence.tensor_values]


def numpy_dtype(elem_type: int) -> np.dtype:
    return np.dtype(onnx.helper.tensor_dtype_to_np_dtype(elem_type))


def check_inputs(inputs: Sequence[Data], declared: Sequence[onnx.ValueInfoProto], where: str) -> None:
    if len(inputs) != len(declared):
        raise LoadError(f"{where}: has {len(inputs)} inputs, and the model takes {len(declared)}")
    for value, info in zip(inputs, declared, strict=True):
        if problem := _misfit(value, info.type):
            raise LoadError(f"{where}: input '{info.name}' {problem}")


def _misfit(value: Data, type_proto: onnx.TypeProto) -> str | None:
    if type_proto.HasField("optional_type"):
        return None if value is None else _misfit(value, type_proto.optional_type.elem_type)
    if type_proto.HasField("map_type"):
        return None if isinstance(value, list) and len(value) == 2 else "must be a map"
    if type_proto.HasField("sequence_type"):
        if not isinstance(value, list):
            return "must be a sequence of tensors"
        return next(filter(None, (_misfit(item, type_proto.sequence_type.elem_type) for item in value)), None)
    if not isinstance(value, np.ndarray):
        return "must be a tensor"
    elem_type, shape = type_proto.tensor_type.elem_type, declared_shape(type_proto)
    if elem_type and value.dtype != numpy_dtype(elem_type):
        return f"has dtype {value.dtype}, and the model takes {numpy_dtype(elem_type)}"
    if shape is not None and (
        len(shape) != value.ndim
        or any(isinstance(dim, int) and dim != size for dim, size in zip(shape, value.shape, strict=True))
    ):
        wanted = ", ".join("?" if dim is None else str(dim) for dim in shape)
        return f"has shape {list(value.shape)}, and the model takes [{wanted}]"
    return None
