"""Nodes of the opsets before 7, restated as opset 7 has them, so that its rules serve for them too.

onnx's version converter cannot do this: it needs static shapes, and leaves PRelu's meaning behind.
"""

from __future__ import annotations

from typing import Any

import onnx

from harness.lowering.core.creation import vector
from harness.lowering.core.dims import equal, is_static, select
from harness.lowering.core.dtypes import int64
from harness.lowering.core.layout import unsqueeze
from harness.lowering.core.tensor import Tensor
from harness.lowering.errors import Malformed, Refuse
from harness.lowering.onnx.axes import checked_axis

OLDEST_OPSET = 7  # the first with NumPy's broadcasting

_BROADCASTING = ("Add", "And", "Div", "Equal", "Greater", "Less", "Mul", "Or", "Pow", "Sub", "Xor")
# These say how to use memory, or what the shapes and the list of outputs say already.
_HINTS = ("consumed_inputs", "broadcast", "output_sequence")


def rule_opset(domain: str, opset: int) -> int:
    """The opset whose rules serve for this one."""
    return opset if domain else max(opset, OLDEST_OPSET)


def restate(op: str, opset: int, inputs: list[Any], attributes: dict[str, Any], outputs: int) -> None:
    """Rewrites an old node's `inputs` and `attributes` in place, as opset 7 has them."""
    for hint in _HINTS:
        attributes.pop(hint, None)
    if not attributes.pop("is_test", 1) and (op == "Dropout" or outputs == 1):
        raise Refuse(f"is_test=0, which asks for training, is not supported before opset {OLDEST_OPSET}")
    match op, inputs:
        case _, [a, b] if op in _BROADCASTING and "axis" in attributes:
            inputs[1] = _from_axis(b, a.axis(attributes.pop("axis")), a)
        case "PRelu", [x, slope] if _is_per_channel(slope, x):
            inputs[1] = _from_axis(slope, 1, x)
        case "BatchNormalization", [_, scale, *_] if scale.rank == 1:
            attributes.pop("spatial", None)  # one value to a channel leaves it nothing to choose
        case "Cast", _ if isinstance(attributes.get("to"), str):
            attributes["to"] = _type_code(attributes["to"])
        case "Concat", _:
            attributes.setdefault("axis", 1)
        case "Pad", _ if "paddings" in attributes:
            attributes["pads"] = attributes.pop("paddings")
        case "Reshape", _ if "shape" in attributes:
            inputs.append(vector(attributes.pop("shape")))
        case "Selu", _ if opset < 6:
            attributes.update({"alpha": 1.6732, "gamma": 1.0507} | attributes)
        case "Tile", [x, tiles, axis]:
            count, chosen = tiles.to(int64).item(), checked_axis(axis.to(int64).item(), x.rank)
            inputs[1:] = [vector([select(equal(chosen, a), count, 1) for a in range(x.rank)])]
        case "Upsample", _ if "scales" not in attributes:
            attributes["scales"] = [
                1,
                1,
                *(attributes.pop(f"{side}_scale", 0) for side in ("height", "width")),
            ]


def _from_axis(b: Tensor, axis: int, a: Tensor) -> Tensor:
    """`b`, such that broadcasting lines its first axis up with this axis of `a`."""
    return unsqueeze(b, range(b.rank, a.rank - axis))


def _is_per_channel(slope: Tensor, x: Tensor) -> bool:
    if slope.rank != 1 or x.rank < 2:
        return False
    return slope.shape[0] == x.shape[1] or not is_static(slope.shape[0], x.shape[1])


def _type_code(name: str) -> int:
    try:
        return int(onnx.TensorProto.DataType.Value(name.upper()))
    except ValueError:
        raise Malformed(f"{name!r} is not an element type") from None
