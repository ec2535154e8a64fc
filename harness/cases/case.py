"""The public names for writing a case of your own."""

from harness.core.case import (
    Case,
    Data,
    DataSet,
    Model,
    PropertyCheck,
    Reference,
    Subject,
    Tolerance,
)
from harness.formats.mlir.model import MlirModel
from harness.formats.onnx.model import OnnxModel
from harness.formats.torch.model import TorchModel

__all__ = [
    "Case", "Data", "DataSet", "MlirModel", "Model", "OnnxModel", "PropertyCheck", "Reference", "Subject",
    "Tolerance", "TorchModel",
]  # fmt: skip
