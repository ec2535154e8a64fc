"""What ONNX's op schemas allow: versions, dtypes, and the values of attributes that have only a few."""

from __future__ import annotations

import re
from collections import defaultdict
from functools import cache
from typing import Any

import onnx
from onnx.defs import OpSchema

from harness.formats.onnx.values import numpy_dtype

# A schema gives these only in prose.
_FLAGS = """
    align_corners allowzero antialias broadcast ceil_mode center_point_box count_include_pad
    detect_negative detect_positive exclude_outside exclusive fmod input_forget interleaved inverse
    is_case_sensitive is_causal keepdims largest layout linear_before_reset new_axis noop_with_empty_axes
    onesided periodic reverse saturate select_last_index sorted storage_order training_mode transA transB
    upper
"""
_WORDS = {
    "approximate": "none tanh",
    "auto_pad": "NOTSET SAME_UPPER SAME_LOWER VALID",
    "case_change_action": "NONE LOWER UPPER",
    "direction": "forward reverse bidirectional",
    "keep_aspect_ratio_policy": "stretch not_larger not_smaller",
    "nearest_mode": "round_prefer_floor round_prefer_ceil floor ceil",
    "padding_mode": "zeros border reflection",
    "reduction": "none sum mean",
    "round_mode": "up down nearest",
    "BitShift.direction": "LEFT RIGHT",
    "CausalConvWithState.activation": "none silu",
    "DepthToSpace.mode": "DCR CRD",
    "GridSample.mode": "linear nearest cubic",
    "GridSample.mode@16": "bilinear nearest bicubic",
    "Pad.mode": "constant reflect edge wrap",
    "Resize.coordinate_transformation_mode": (
        "half_pixel half_pixel_symmetric pytorch_half_pixel align_corners asymmetric tf_crop_and_resize"
    ),
    "Resize.mode": "nearest linear cubic",
    "RoiAlign.coordinate_transformation_mode": "half_pixel output_half_pixel",
    "RoiAlign.mode": "avg max",
    "ScatterElements.reduction": "none add mul max min",
    "ScatterND.reduction": "none add mul max min",
    "SpaceToDepth.mode": "DCR CRD",
    "TensorScatter.mode": "linear circular",
    "TfIdfVectorizer.mode": "TF IDF TFIDF",
    "Upsample.mode": "nearest linear",
}
_NUMBERS = {"LpNormalization.p": (1, 2), "Attention.qk_matmul_output_mode": (0, 1, 2, 3)}


@cache
def _all_versions() -> dict[str, list[OpSchema]]:
    found = defaultdict(list)
    for schema in sorted(onnx.defs.get_all_schemas_with_history(), key=lambda each: each.since_version):
        if not schema.deprecated and (schema.domain == "" or schema.domain.startswith("ai.onnx")):
            found[schema.name].append(schema)
    return dict(sorted(found.items()))


def op_names() -> list[str]:
    return list(_all_versions())


def versions(op: str) -> list[OpSchema]:
    """Oldest first."""
    return _all_versions().get(op, [])


@cache
def schema_at(op: str, opset: int, domain: str = "") -> OpSchema | None:
    try:
        schema = onnx.defs.get_schema(op, opset, "" if domain == "ai.onnx" else domain)
    except onnx.defs.SchemaError:
        return None
    return None if schema.deprecated else schema


def dtype_name(elem_type: int) -> str:
    return "string" if elem_type == onnx.TensorProto.STRING else numpy_dtype(elem_type).name


def dtypes_of(parameter: OpSchema.FormalParameter) -> list[str]:
    """The element types that it allows, also inside a sequence or an optional, in ONNX's order."""
    words = {found[1] for text in parameter.types if (found := re.search(r"tensor\((\w+)\)", text))}
    return list(_dtype_names(frozenset(words)))


@cache
def _dtype_names(words: frozenset[str]) -> tuple[str, ...]:
    return tuple(map(dtype_name, sorted(onnx.TensorProto.DataType.Value(word.upper()) for word in words)))


def typed_parameters(schema: OpSchema) -> dict[str, OpSchema.FormalParameter]:
    """The first parameter of each type variable that leaves a choice. The op's own dtype comes first."""
    parameters = [*schema.inputs, *schema.outputs]
    found: dict[str, OpSchema.FormalParameter] = {}
    for parameter in [each for each in parameters if len(dtypes_of(each)) > 1] or parameters[:1]:
        found.setdefault(parameter.type_str, parameter)
    return found


def default_of(attribute: OpSchema.Attribute) -> Any:
    """None if the schema states none."""
    return plain_value(attribute.default_value) if attribute.default_value.type else None


def plain_value(attribute: onnx.AttributeProto) -> Any:
    value = onnx.helper.get_attribute_value(attribute)
    return value.decode(errors="replace") if isinstance(value, bytes) else value


def choices(schema: OpSchema, name: str) -> tuple[Any, ...]:
    """All the values of an attribute that is a flag or one of a few words, and none for any other."""
    attribute, own = schema.attributes[name], f"{schema.name}.{name}"
    if attribute.type == OpSchema.AttrType.INT:
        return _NUMBERS.get(own) or ((0, 1) if name in _FLAGS.split() else ())
    words = _WORDS.get(f"{own}@{schema.since_version}") or _WORDS.get(own) or _WORDS.get(name, "")
    # A word that an older version lacks is not in its text.
    text = f"{attribute.description} {schema.doc}"
    return tuple(word for word in words.split() if word in text or word == default_of(attribute))


def broadcasts(schema: OpSchema) -> bool:
    return "broadcast" in (schema.doc or "").lower() or schema.name in ("MatMul", "MatMulInteger")
