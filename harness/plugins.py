"""The public names for a package that adds a backend, a source or a format. See docs/plugins.md."""

from harness.core.backend import Backend
from harness.core.case import Case, Data, DataSet, Model, Reference, Subject
from harness.core.errors import LoadError, SkipCase, UsageError
from harness.core.failure import Failure, Outcome
from harness.core.format import Format
from harness.core.options import CaseOptions
from harness.core.source import Source
from harness.formats.onnx.handles import InMemoryOnnxCase
from harness.formats.onnx.model import OnnxModel
from harness.formats.torch.model import TorchModel

__all__ = [
    "Backend", "Case", "CaseOptions", "Data", "DataSet", "Failure", "Format", "InMemoryOnnxCase", "LoadError",
    "Model", "OnnxModel", "Outcome", "Reference", "SkipCase", "Source", "Subject", "TorchModel", "UsageError",
]  # fmt: skip
