"""Lets a rule hand its node to the rule of another op."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from harness.lowering.core.tensor import Tensor
from harness.lowering.errors import Refuse
from harness.lowering.onnx import registry
from harness.lowering.onnx.registry import Node


def as_other_op(
    domain: str,
    op: str,
    inputs: Sequence[Tensor | None],
    attributes: dict[str, Any],
    node: Node,
    opset: int = 19,
) -> Any:
    """Lowers the node as another op, which checks the attributes that it is given."""
    node = node if domain else replace(node, opset=opset)
    found = registry.find_rule(domain, op, node.opset)
    if found is None:
        raise Refuse(f"it is computed as {op}, which has no rule")
    return found(inputs, attributes, node)
