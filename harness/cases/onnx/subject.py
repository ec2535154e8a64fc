"""From a stored ONNX case to all that the pipeline needs."""

from __future__ import annotations

from dataclasses import replace

from harness.cases.case import OnnxModel, Subject
from harness.cases.onnx import graphs
from harness.cases.onnx.references import references
from harness.cases.options import CaseOptions


def complete(stored: Subject, options: CaseOptions, variant: str, where: str) -> Subject:
    model = stored.model
    assert isinstance(model, OnnxModel)
    ops = sorted({graphs.op_name(node) for node in graphs.all_nodes(model.proto)})
    return replace(stored, ops=ops, opsets=graphs.opsets(model.proto), references=references(model))
