"""Sends a PyTorch case through `torch.onnx.export`, for the ONNX frontends. The reference stays PyTorch."""

from __future__ import annotations

import hashlib
import inspect
import os
from dataclasses import replace
from importlib import metadata
from pathlib import Path

import onnx
import torch
from torch.export import ExportedProgram

from harness.core.case import Subject
from harness.core.compare import compare
from harness.core.errors import LoadError, SkipCase
from harness.core.noise import Verdict
from harness.core.second_question import Question
from harness.core.store import reused
from harness.formats.onnx.model import OnnxModel
from harness.formats.onnx.references import references
from harness.formats.torch.export import brief, quietly
from harness.formats.torch.flatten import flatten
from harness.formats.torch.model import TorchModel

_EXPORTER = ("torch", "onnx", "onnxscript", "onnx-ir", "numpy")
_OWN_OPS = ("aten.", "prims.", "higher_order.")  # what any other op expands to can change unseen


def through_onnx(subject: Subject) -> Subject:
    assert isinstance(subject.model, TorchModel)
    program = subject.model.program
    if all(op.startswith(_OWN_OPS) for op in subject.ops):
        model = onnx.load_model_from_string(reused(lambda: _fingerprint(program), lambda: _export(program)))
    else:
        model = onnx.load_model_from_string(_export(program))
    _check_export(OnnxModel(model), subject)
    return replace(
        subject,
        model=OnnxModel(model),
        ops=sorted({node.op_type for node in model.graph.node}),
        opsets={entry.domain: entry.version for entry in model.opset_import},
    )


def _export(program: ExportedProgram) -> bytes:
    try:
        # Flattened first, since the exporter drops the new values of what is mutated.
        program = flatten(program, {})
        with quietly():
            content = torch.onnx.export(
                program, (), dynamo=True, verbose=False
            ).model_proto.SerializeToString()
    except Exception as error:
        cause: BaseException = error
        while cause.__cause__ is not None:
            cause = cause.__cause__
        raise SkipCase(f"PyTorch cannot export it to ONNX: {brief(cause)}") from error
    ends = [*program.graph.find_nodes(op="placeholder"), *program.graph.output_node().all_input_nodes]
    if any(isinstance(value := node.meta.get("val"), torch.Tensor) and value.is_complex() for node in ends):
        raise SkipCase("PyTorch cannot export it to ONNX: complex inputs and outputs become pairs of reals")
    return bytes(content)


def _fingerprint(program: ExportedProgram) -> str:
    """Of the graph, its weights, and the code that exports it."""
    graph = program.graph_module.print_readable(print_output=False, include_stride=True)
    versions = [
        (package.name, package.version) for name in _EXPORTER for package in metadata.distributions(name=name)
    ]
    digest = hashlib.sha256(
        repr((graph, program.graph_signature, program.range_constraints, versions)).encode()
    )
    for file in (__file__, inspect.getfile(flatten)):
        digest.update(Path(file).read_bytes())
    for name, value in (*program.state_dict.items(), *program.constants.items()):
        digest.update(name.encode())
        if isinstance(value, torch.Tensor) and value.layout == torch.strided:
            digest.update(
                value.detach().resolve_conj().resolve_neg().reshape(-1).contiguous().view(torch.uint8).numpy()
            )
        else:
            digest.update(os.urandom(16))  # its contents cannot be seen, so it matches nothing
    return digest.hexdigest()


def _check_export(model: OnnxModel, subject: Subject) -> None:
    """The exporter has faults of its own, as on batch norm in training mode, and no compiler is to blame."""
    engine, inputs = references(model)[0], subject.data_sets[0].inputs
    try:
        exported, expected = engine.run(inputs), subject.references[0].run(inputs)
    except Exception:  # nothing is known, so the compilers have their turn
        return
    comparison = compare(exported, expected, subject.tolerance, values=subject.property_check is None)
    if comparison.failures:
        answer = Question(inputs, exported, expected, subject.tolerance).ask(lambda: subject.model)
        # An export that agrees with the program's float64 run, and not with eager, is still no case.
        if answer.excused - {*answer.having(Verdict.DISPUTED)} >= comparison.failures.keys():
            return
    if not comparison.ok:
        raise LoadError(f"the ONNX export differs from PyTorch under {engine.name} too\n{comparison.message}")
