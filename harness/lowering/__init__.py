"""ONNX and PyTorch programs to MLIR linalg. Usable as a library; docs/lowering.md names the public parts.

The importers are loaded on first use, since they bring MLIR, onnx and torch with them.
"""

from __future__ import annotations

import importlib
from typing import TYPE_CHECKING, Any

from harness.core.user_rules import load_rules
from harness.lowering.errors import InvalidModel, LoweringError, OpUse, Refusal, Unsupported
from harness.lowering.profile import Profile

if TYPE_CHECKING:
    from harness.lowering.aten.importer import lower_fx, lower_torch, torch_op_support
    from harness.lowering.lowered import Lowered
    from harness.lowering.onnx.importer import lower_onnx
    from harness.lowering.onnx.support import onnx_op_support

_LAZY = {
    "Lowered": "lowered",
    "lower_fx": "aten.importer",
    "lower_torch": "aten.importer",
    "torch_op_support": "aten.importer",
    "lower_onnx": "onnx.importer",
    "onnx_op_support": "onnx.support",
}

__all__ = [
    "InvalidModel",
    "Lowered",
    "LoweringError",
    "OpUse",
    "Profile",
    "Refusal",
    "Unsupported",
    "load_rules",
    "lower_fx",
    "lower_onnx",
    "lower_torch",
    "onnx_op_support",
    "torch_op_support",
]


def __getattr__(name: str) -> Any:
    if name not in _LAZY:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(importlib.import_module(f"{__name__}.{_LAZY[name]}"), name)
