"""Sends a PyTorch case through `torch.onnx.export`, for the ONNX frontends. The reference stays PyTorch."""

from __future__ import annotations

from dataclasses import replace

import torch

from harness.cases.case import OnnxModel, Subject, TorchModel
from harness.cases.onnx.references import references
from harness.cases.torch.export import brief, quietly
from harness.cases.torch.flatten import flatten
from harness.errors import LoadError, SkipCase
from harness.runner.compare import compare


def through_onnx(subject: Subject) -> Subject:
    assert isinstance(subject.model, TorchModel)
    try:
        # Flattened first, since the exporter drops the new values of what is mutated.
        program = flatten(subject.model.program, {})
        with quietly():
            model = torch.onnx.export(program, (), dynamo=True, verbose=False).model_proto
    except Exception as error:
        cause: BaseException = error
        while cause.__cause__ is not None:
            cause = cause.__cause__
        raise SkipCase(f"PyTorch cannot export it to ONNX: {brief(cause)}") from error
    ends = [*program.graph.find_nodes(op="placeholder"), *program.graph.output_node().all_input_nodes]
    if any(isinstance(value := node.meta.get("val"), torch.Tensor) and value.is_complex() for node in ends):
        raise SkipCase("PyTorch cannot export it to ONNX: complex inputs and outputs become pairs of reals")
    _check_export(OnnxModel(model), subject)
    return replace(
        subject,
        model=OnnxModel(model),
        ops=sorted({node.op_type for node in model.graph.node}),
        opsets={entry.domain: entry.version for entry in model.opset_import},
    )


def _check_export(model: OnnxModel, subject: Subject) -> None:
    """The exporter has faults of its own, as on batch norm in training mode, and no compiler is to blame."""
    engine, inputs = references(model)[0], subject.data_sets[0].inputs
    try:
        exported, expected = engine.run(inputs), subject.references[0].run(inputs)
    except Exception:  # nothing is known, so the compilers have their turn
        return
    comparison = compare(exported, expected, subject.tolerance, values=subject.property_check is None)
    if not comparison.ok:
        raise LoadError(f"the ONNX export differs from PyTorch under {engine.name} too\n{comparison.message}")
