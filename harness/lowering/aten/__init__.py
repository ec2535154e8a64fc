"""PyTorch programs to MLIR. docs/pytorch-lowering.md says how to add a rule or a decomposition."""

import importlib
import pkgutil

from harness.lowering.aten import rules
from harness.lowering.aten.registry import decomposition, mutate, rule

__all__ = ["decomposition", "mutate", "rule"]

# Ours register first, so that a user's take their place.
for _module in pkgutil.iter_modules(rules.__path__):
    importlib.import_module(f"{rules.__name__}.{_module.name}")
