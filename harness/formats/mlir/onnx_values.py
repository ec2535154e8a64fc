"""The types and attributes of torch-onnx MLIR, as ONNX has them."""

from __future__ import annotations

import math
import re
from typing import Any

import numpy as np
import onnx
from iree.compiler import ir
from onnx import TensorProto, helper, numpy_helper

from harness.core.dtypes import BY_MLIR_NAME
from harness.formats.onnx.values import numpy_dtype


class NotOnnx(Exception):
    """The MLIR holds something that an ONNX graph cannot."""


def element_type(name: str) -> int:
    if name in ("!torch.str", "unk"):
        return TensorProto.UNDEFINED if name == "unk" else TensorProto.STRING
    if name not in BY_MLIR_NAME:
        raise NotOnnx(f"the element type {name}")
    return int(helper.np_dtype_to_tensor_dtype(BY_MLIR_NAME[name].numpy))


def type_proto(mlir_type: str) -> onnx.TypeProto:
    text = mlir_type.removeprefix("!torch.").replace(" ", "")
    if container := re.fullmatch(r"(list|optional)<(.*)>", text):
        make = helper.make_sequence_type_proto if container[1] == "list" else helper.make_optional_type_proto
        return make(type_proto(container[2]))
    if tensor := re.fullmatch(r"vtensor<(?:\*|\[(.*?)\]),(.*)>", text):
        dims = (
            None if tensor[1] is None else [None if d == "?" else int(d) for d in tensor[1].split(",") if d]
        )
        return helper.make_tensor_type_proto(element_type(tensor[2]), dims)
    if text in ("none", "vtensor"):  # what the importer writes where it knows no type
        return onnx.TypeProto()
    raise NotOnnx(f"the type {mlir_type}")


class AttributeReader:
    def __init__(self, text: str) -> None:
        # The Python bindings cannot read a resource's bytes, so they come from the text's trailer.
        trailer = text[text.rfind("{-#") :]
        pattern = r'("(?:[^"\\\n]|\\.)*"|[\w.$-]+)\s*:\s*"0x([0-9A-Fa-f]*)"'
        self.resources = {match[1].strip('"'): match[2] for match in re.finditer(pattern, trailer)}
        self.elided: list[str] = []  # constants whose values the text leaves out

    def attribute(
        self, name: str, value: ir.Attribute, schema: onnx.defs.OpSchema | None
    ) -> onnx.AttributeProto:
        content = self._content(value)
        declared = schema.attributes.get(name) if schema else None
        if content == []:  # has no element to tell its kind
            kind: Any = declared.type if declared else None
            return onnx.AttributeProto(name=name, type=kind.name if declared else "INTS")
        if declared and declared.type == onnx.defs.OpSchema.AttrType.FLOAT and isinstance(content, int):
            content = float(content)
        return helper.make_attribute(name, content)

    def _content(self, value: ir.Attribute) -> Any:
        if isinstance(value, ir.BoolAttr | ir.IntegerAttr):
            return int(value.value)
        if isinstance(value, ir.FloatAttr):
            return float(value.value)
        if isinstance(value, ir.StringAttr):
            return value.value_bytes
        if isinstance(value, ir.ArrayAttr):
            return [self._content(item) for item in value]
        if isinstance(value, ir.TypeAttr):
            return type_proto(str(value.value))
        if isinstance(value, ir.DenseElementsAttr) or str(value).startswith("dense_resource<"):
            return self._tensor(value)
        raise NotOnnx(f"the attribute {str(value)[:60]}")

    def _tensor(self, value: ir.Attribute) -> TensorProto:
        shaped = ir.RankedTensorType(value.type)
        code, shape = element_type(str(shaped.element_type)), list(shaped.shape)
        if isinstance(value, ir.DenseElementsAttr):
            return numpy_helper.from_array(_dense_array(value, numpy_dtype(code), shape))
        key = str(value).removeprefix("dense_resource<").rpartition("> :")[0].strip('"')
        if key not in self.resources:
            self.elided.append(key)
            return TensorProto(data_type=code, dims=shape)
        # A blob is four bytes of alignment, then ONNX's raw data as it was.
        tensor = TensorProto(data_type=code, dims=shape, raw_data=bytes.fromhex(self.resources[key][8:]))
        if (
            numpy_dtype(code).kind in "fiub"
            and len(tensor.raw_data) != math.prod(shape) * numpy_dtype(code).itemsize
        ):
            raise ValueError(
                f"the resource '{key}' has {len(tensor.raw_data)} bytes, which do not fit {shaped}"
            )
        return tensor


def _dense_array(value: ir.DenseElementsAttr, dtype: np.dtype, shape: list[int]) -> np.ndarray:
    if 0 in shape:
        return np.zeros(shape, dtype)
    if dtype.kind in "fiu" and dtype.type.__module__ == "numpy":
        return np.array(value).astype(dtype).reshape(shape)
    # The other types have no buffer form in the bindings, so their printed form is read.
    body = str(value).removeprefix("dense<").rpartition("> :")[0]
    if body.startswith('"0x'):
        raw = np.frombuffer(bytes.fromhex(body[3:-1]), np.uint8)
        packed = dtype.kind == "b" and raw.size != math.prod(shape)
        flat = (
            np.unpackbits(raw, bitorder="little")[: math.prod(shape)].astype(bool)
            if packed
            else raw.view(dtype)
        )
    else:
        flat = np.array([_number(word, dtype) for word in re.findall(r"[^\s\[\],]+", body)], dtype)
    return np.broadcast_to(flat[0], shape).copy() if flat.size == 1 else flat.reshape(shape)


def _number(word: str, dtype: np.dtype) -> Any:
    if word.startswith("0x"):  # the bits of a NaN or an infinity
        return np.array(int(word, 16), f"u{dtype.itemsize}").view(dtype)[()]
    if dtype.kind == "b":
        return word not in ("false", "0")
    return int(word) if "int" in dtype.name else float(word)
