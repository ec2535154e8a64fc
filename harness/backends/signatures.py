"""The public name for taking the op types off a signature."""

from harness.core.failure import without_ops

__all__ = ["without_ops"]
