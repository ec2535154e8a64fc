"""A rule for an op of our own domain. See docs/custom-ops.md."""

from harness.lowering.onnx import rule
from harness.lowering.primitives import Tensor, sigmoid


@rule("FusedGate", domain="com.acme")
def fused_gate(x: Tensor, gate: Tensor, *, scale: float = 1.0) -> Tensor:
    return x * sigmoid(gate * scale)
