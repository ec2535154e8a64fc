"""PyTorch cases. Importing this package, and listing its cases, does not import torch."""

from harness.formats.torch.declare import case
from harness.formats.torch.lazy import capture_lazy

__all__ = ["capture_lazy", "case"]
