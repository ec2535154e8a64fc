"""Which inputs give shapes, axes, counts and the like, which real models hold as constants."""

from __future__ import annotations

from collections.abc import Iterable, Sequence

import onnx

from harness.formats.onnx import graphs

REDUCTIONS = tuple(
    f"Reduce{kind}"
    for kind in ("L1", "L2", "LogSum", "LogSumExp", "Max", "Mean", "Min", "Prod", "Sum", "SumSquare")
)
SCANS = ("CumSum", "CumProd", "LogCumSumExp")
WINDOWS = ("BlackmanWindow", "HammingWindow", "HannWindow")

POSITIONS: dict[str, tuple[int, ...]] = {
    **dict.fromkeys((*WINDOWS, "ConstantOfShape", "Loop"), (0,)),
    **dict.fromkeys((*REDUCTIONS, *SCANS, "Reshape", "Expand", "Tile", "Squeeze", "Unsqueeze"), (1,)),
    **dict.fromkeys(("Split", "TopK", "Trilu", "OneHot", "Upsample", "AffineGrid", "CenterCropPad"), (1,)),
    **dict.fromkeys(("Unpack", "SplitToSequence", "SequenceAt", "SequenceErase"), (1,)),
    **dict.fromkeys(("MaxUnpool", "NonMaxSuppression", "SequenceInsert"), (2,)),
    **dict.fromkeys(("Col2Im", "DFT"), (1, 2)),
    **dict.fromkeys(("Pad", "STFT"), (1, 3)),
    **dict.fromkeys(("Range", "MelWeightMatrix"), (0, 1, 2)),
    "Resize": (1, 2, 3),
    "Slice": (1, 2, 3, 4),
}

# Ops whose result holds the values of their first input, rearranged or converted.
MOVES = frozenset(
    {"Identity", "Cast", "CastLike", "Reshape", "Flatten", "Squeeze", "Unsqueeze", "Transpose"}
    | {"Expand", "Tile", "Slice", "Split", "Gather", "GatherElements"}
)
# Ops with which function bodies and exporters compute shapes from all of their inputs.
ARITHMETIC = frozenset(
    {"Add", "Sub", "Mul", "Div", "Mod", "Neg", "Abs", "Min", "Max", "Clip", "Ceil", "Floor", "Relu"}
    | {"Concat", "Where", "ReduceProd"}
)
_LONGEST = 64  # twice the greatest rank in use, as for `pads`


def shape_like_values(model: onnx.ModelProto) -> set[str]:
    """The values, in any scope, that are used at a shape-like position or computed into one."""
    functions = {(function.domain, function.name): function for function in model.functions}

    def trace(nodes: Sequence[onnx.NodeProto], results: Iterable[str] = ()) -> set[str]:
        found = set(results)
        for node in reversed(nodes):
            op, inputs = graphs.op_name(node), list(node.input)
            positions = set(POSITIONS.get(op, ()))
            if function := functions.get((node.domain, node.op_type)):
                inner = trace(function.node, _matching(function.output, node, found))
                positions = {index for index, name in enumerate(function.input) if name in inner}
            elif found.intersection(node.output):
                positions |= set(range(len(inputs))) if op in ARITHMETIC else {0} if op in MOVES else set()
            found.update(name for index, name in enumerate(inputs) if name and index in positions)
            for graph in graphs.subgraphs(node):
                results = [value.name for value in graph.output] if op == "If" else []
                found |= trace(graph.node, _matching(results, node, found))
        return found

    return trace(model.graph.node)


def _matching(results: Sequence[str], node: onnx.NodeProto, found: set[str]) -> list[str]:
    """The results of a body that become shape-like outputs of its node."""
    return [inner for inner, outer in zip(results, node.output, strict=False) if outer in found]


def shape_like_inputs(model: onnx.ModelProto) -> list[str]:
    values = shape_like_values(model)
    return [v.name for v in graphs.runtime_inputs(model.graph) if v.name in values and _is_short(v.type)]


def _is_short(type_proto: onnx.TypeProto) -> bool:
    shape = graphs.declared_shape(type_proto)
    if shape is None or len(shape) > 1:
        return False
    return all(not isinstance(dim, int) or dim <= _LONGEST for dim in shape)
