"""Chooses how an op is lowered when strings or maps go in or come out."""

from __future__ import annotations

import inspect
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import onnx

from harness.lowering.core.creation import as_tensor
from harness.lowering.core.tensor import Tensor
from harness.lowering.errors import Refuse
from harness.lowering.onnx.registry import Node, Rule, find_rule
from harness.lowering.onnx.strings import Map, Strings, share_table
from harness.lowering.onnx.values import StringSequence

STRINGS = "<strings>"  # in the place of a domain: the rules that standard ops have for strings alone

# These neither read nor make an element, so their rules for numbers serve, applied to the indices.
_MOVING = {
    "Compress", "Concat", "DepthToSpace", "Expand", "Flatten", "Gather", "GatherElements", "GatherND",
    "OneHot", "Reshape", "ReverseSequence", "Scatter", "ScatterElements", "ScatterND", "Slice",
    "SpaceToDepth", "Split", "Squeeze", "TensorScatter", "Tile", "Transpose", "Unsqueeze", "Where",
    "ai.onnx.ml.ArrayFeatureExtractor",
}  # fmt: skip
# These also fill in zeros, so row 0 of their table is the empty string.
_FILLING = {"CenterCropPad", "Pad", "Resize", "Trilu"}
_NEAREST = (None, "nearest")
_ON_SEQUENCES = {
    "ConcatFromSequence", "SequenceAt", "SequenceConstruct", "SequenceErase", "SequenceInsert",
    "SplitToSequence",
}  # fmt: skip
_MEASURING = {"SequenceLength", "Shape", "Size"}
_CARRYING = {"Identity", "Loop", "OptionalGetElement", "OptionalHasElement"}


def call_rule(op: str, rule: Rule, inputs: Sequence[Any], attributes: Mapping[str, Any], node: Node) -> Any:
    """Calls `rule`, or what stands in for it. A rule gets strings or maps only if annotated so."""
    kinds = {type(x).__name__ for x in inputs if isinstance(x, Strings | Map)}
    if any(isinstance(x, StringSequence) for x in inputs):
        kinds.add("Strings")
    if op == "Cast" and attributes.get("to") == onnx.TensorProto.STRING:
        kinds.add("Strings")
    if not kinds or op in _CARRYING:
        return rule(inputs, attributes, node)
    moves = op in _MOVING | _ON_SEQUENCES and attributes.get("reduction", "none") == "none"
    if kinds == {"Strings"} and (moves or op in _MEASURING):
        return _on_indices(lambda indices: rule(indices, attributes, node), inputs, moves)
    if kinds == {"Strings"} and op in _FILLING and (op != "Resize" or attributes.get("mode") in _NEAREST):
        with_empty = [Strings.constant(""), *inputs]
        return _on_indices(lambda indices: rule(indices[1:], attributes, node), with_empty, True)
    rule = find_rule(STRINGS, op, node.opset) or rule
    taken = " ".join(str(p.annotation) for p in inspect.signature(rule.function).parameters.values())
    if refused := [kind for kind in kinds if kind not in taken.replace("Elements", "Strings")]:
        raise Refuse(f"it has no rule for {'maps' if 'Map' in refused else 'strings'}")
    return rule(inputs, attributes, node)


def _on_indices(call: Callable[[Sequence[Any]], Any], inputs: Sequence[Any], gives_strings: bool) -> Any:
    def as_strings(x: Strings | StringSequence) -> Strings:
        return x if isinstance(x, Strings) else Strings(x.table, as_tensor(0))

    shared = share_table(*(as_strings(x) for x in inputs if isinstance(x, Strings | StringSequence)))
    indices, table = (x.index for x in shared), shared[0].table

    def indices_of(x: Any) -> Any:
        if isinstance(x, StringSequence):
            return x.shifted(next(indices))
        return next(indices) if isinstance(x, Strings) else x

    result = call(list(map(indices_of, inputs)))
    if not gives_strings:
        return result
    results = result if isinstance(result, list | tuple) else [result]
    return [Strings(table, y) if isinstance(y, Tensor) else StringSequence(table, y) for y in results]
