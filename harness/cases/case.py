"""The public names for writing a case of your own."""

from harness.core.case import (
    Case,
    Data,
    DataSet,
    MlirModel,
    Model,
    OnnxModel,
    PropertyCheck,
    Reference,
    Subject,
    Tolerance,
    TorchModel,
)

__all__ = [
    "Case", "Data", "DataSet", "MlirModel", "Model", "OnnxModel", "PropertyCheck", "Reference", "Subject",
    "Tolerance", "TorchModel",
]  # fmt: skip
