"""The public name for taking the op types off a signature."""

from harness.backends.mlir.diagnostics import without_ops

__all__ = ["without_ops"]
