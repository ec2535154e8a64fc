"""The source `onnx-contrib`: a case for each row of the tables in this package."""

from __future__ import annotations

import functools
from dataclasses import dataclass

from harness.cases.contrib import attention, classical, fused, language, quantized
from harness.cases.contrib.nodes import Row
from harness.core.case import Case, DataSet, Subject
from harness.core.source import Source
from harness.formats.onnx.handles import OnnxCase
from harness.formats.onnx.model import OnnxModel

TABLES = {
    "attention": attention,
    "classical": classical,
    "fused": fused,
    "language": language,
    "quantized": quantized,
}


@functools.cache
def _rows() -> dict[str, Row]:
    return {f"{group}/{row.name}": row for group, table in TABLES.items() for row in table.rows()}


def contrib_source(source: Source) -> list[Case]:
    source.no_keys()
    return [ContribCase(id=f"{source.suite}/{name}", name=name, options=source.options) for name in _rows()]


@dataclass(frozen=True, kw_only=True)
class ContribCase(OnnxCase):
    """It has no stored outputs, so onnxruntime gives them."""

    name: str

    def read(self) -> Subject:
        from harness.cases.contrib.models import model_of

        model, inputs = model_of(_rows()[self.name])
        return Subject(OnnxModel(model), [DataSet(inputs)])
