"""What each op needs of its operands, beyond its schema. Importing this package registers the recipes."""

from harness.cases.generated.onnx.draw import RECIPES
from harness.cases.generated.onnx.recipes import (  # noqa: F401
    attention,
    control,
    elementwise,
    indexing,
    layers,
    layout,
    quantized,
    reductions,
    sequences,
    signals,
    windows,
)

__all__ = ["RECIPES"]
