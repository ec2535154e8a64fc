"""Many ONNX nodes in one model, so that they share a compile. Each is checked against onnxruntime."""

import tempfile
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np
import pytest
from lowering.support import compile_lowered, onnxruntime_outputs
from onnx import helper

from harness.backends.mlir.base import Module
from harness.core.case import Tolerance
from harness.core.compare import compare
from harness.formats.mlir import mlir_files
from harness.lowering import lower_onnx

_SUMS = Tolerance(rtol=2e-4, atol=2e-5)


@dataclass
class Call:
    op: str  # with its domain, if it has one
    inputs: list  # arrays, or None for one that is left out
    attributes: dict = field(default_factory=dict)
    outputs: int = 1
    expected: list | None = None  # where onnxruntime cannot say


def model_of(calls, *, dynamic=False, opset=22, ml=3):
    nodes, infos, arrays = [], [], []
    for n, call in enumerate(calls):
        names = ["" if x is None else f"x{n}_{i}" for i, x in enumerate(call.inputs)]
        for name, x in zip(names, call.inputs, strict=True):
            if name:
                code = helper.np_dtype_to_tensor_dtype(x.dtype)
                infos.append(
                    helper.make_tensor_value_info(name, code, [None] * x.ndim if dynamic else x.shape)
                )
                arrays.append(x)
        domain, _, op = call.op.rpartition(".")
        results = [f"y{n}_{i}" for i in range(call.outputs)]
        nodes.append(helper.make_node(op, names, results, domain=domain, **call.attributes))
    outputs = [helper.make_empty_tensor_value_info(name) for node in nodes for name in node.output]
    versions = {"": opset, "ai.onnx.ml": ml, "com.microsoft": 1}
    imports = [helper.make_opsetid(*entry) for entry in versions.items()]
    graph = helper.make_graph(nodes, "batch", infos, outputs)
    return helper.make_model(graph, ir_version=10, opset_imports=imports), arrays


def jit_lowered(lowered):
    """As `compile_lowered`, at a tenth of the cost: for checks of a rule's meaning rather than of IREE."""
    pytest.importorskip("torch_mlir")
    from harness.backends.mlir.jit import JitTarget

    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "module.mlirbc")
        with path.open("wb") as file:
            lowered.write_bytecode(file)
        module = Module(path, *mlir_files.entry_point(lowered.module.operation), lowered.signature)
        function = JitTarget().load(JitTarget().compile(module, path.with_name("llvm.mlirbc")), module)
    return lambda *inputs: lowered.signature.unpack(function(lowered.signature.pack(inputs)))


def check_calls(calls, *, iree=False, dynamic=False, tolerance=_SUMS, **opsets):
    model, arrays = model_of(calls, dynamic=dynamic, **opsets)
    results = iter((compile_lowered if iree else jit_lowered)(lower_onnx(model))(*arrays))
    faults = []
    for n, call in enumerate(calls):
        expected = call.expected or onnxruntime_outputs(*model_of([call], **opsets))
        comparison = compare([next(results) for _ in range(call.outputs)], expected, tolerance)
        if not comparison.ok:
            faults.append(f"call {n}, {call.op} {call.attributes!s:.200}: {comparison.message}")
    assert calls
    assert not faults, "\n".join(faults)


def int32s(*values):
    return np.array(values, np.int32)
