"""PyTorch cases. Importing this package, and listing its cases, does not import torch."""

from harness.formats.torch.declare import case

__all__ = ["case"]
