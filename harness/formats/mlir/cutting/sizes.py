"""Giving a function's tensors other sizes. MLIR's verifier says whether they still fit each other."""

from __future__ import annotations

import re
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from iree.compiler import ir

from harness.core.specimen import Shape
from harness.formats.mlir import editing
from harness.formats.mlir.convention import value_type
from harness.formats.mlir.cutting.program import Program
from harness.formats.mlir.editing import Op, nested
from harness.formats.mlir.weights import dense_literal

_SIZES = re.compile(r"(?<=^tensor<)(?:(?:\d+|\?)x)*|(?<=tensor<\[)[^\]]*")
_SIZE_ATTRIBUTES = ("static_sizes", "static_output_shape", "slice_sizes", "limit_indices")
_VALUE_ATTRIBUTES = ("value", "values")


def declared_shape(value: Any) -> tuple[int | None, ...]:
    declared = value_type(str(value.type))
    return declared.shape if declared else ()


def with_shape(tensor_type: Any, shape: Sequence[int | None]) -> Any:
    text, sizes = str(tensor_type), ["?" if size is None else str(size) for size in shape]
    written = ",".join(sizes) if text.startswith("!torch") else "".join(f"{size}x" for size in sizes)
    return ir.Type.parse(_SIZES.sub(written, text, count=1), tensor_type.context)


def is_splat(op: Op) -> bool:
    return any(
        getattr(op.attributes[key], "is_splat", False) for key in _VALUE_ATTRIBUTES if key in op.attributes
    )


def resize(
    program: Program, sizes: Mapping[int, int], shapes: Mapping[str, Shape], weights: Mapping[str, np.ndarray]
) -> None:
    """The values in `shapes` get those, and in all others each size changes as `sizes` says.

    `weights` are the new contents of constants.
    """
    named = program.values()
    given = {named[name]: shape for name, shape in shapes.items()}
    contents = {named[name]: array for name, array in weights.items()}
    for op in (program.function, *nested(program.function)):
        arguments = (value for region in op.regions for block in region.blocks for value in block.arguments)
        for value in (*op.results, *arguments):
            old = declared_shape(value)
            wanted = given.get(value) or [sizes.get(size or 0, size) for size in old]
            new = tuple(None if size is None else to for size, to in zip(old, wanted, strict=True))
            if new != old:
                value.set_type(with_shape(value.type, new))
                _resize_constant(op, new, contents.get(value))
        for key in (key for key in _SIZE_ATTRIBUTES if key in op.attributes):
            changed = [sizes.get(size, size) for size in op.attributes[key]]
            op.attributes[key] = ir.DenseI64ArrayAttr.get(changed, op.context)
    editing.retype_function(program.function)


def _resize_constant(op: Op, shape: Sequence[int | None], content: np.ndarray | None) -> None:
    for key in (key for key in _VALUE_ATTRIBUTES if key in op.attributes and editing.is_constant(op)):
        old = op.attributes[key]
        if is_splat(op):
            op.attributes[key] = ir.DenseElementsAttr.get_splat(
                with_shape(old.type, shape), old.get_splat_value()
            )
        elif content is not None:
            literal = f"{dense_literal(content)} : {with_shape(old.type, shape)}"
            op.attributes[key] = ir.Attribute.parse(literal, op.context)


def freeze(program: Program, shapes: Mapping[str, Shape]) -> None:
    """Declares these values with the shapes that they have at run time."""
    named = program.values()
    for name, shape in shapes.items():
        named[name].set_type(with_shape(named[name].type, shape))
    for op in program.ops:
        if op.name == "tensor.empty" and op.operands:
            editing.replace(op, editing.insert(op, op.name, [], [op.result.type]).results)
        elif op.name == "tensor.cast" and op.result.type == op.operands[0].type:
            editing.replace(op, [op.operands[0]])
        elif op.name == "torch.bind_symbolic_shape":
            op.erase()
    program.prune(program.effects())
