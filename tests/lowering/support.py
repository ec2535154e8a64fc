"""Lowers, compiles and runs in this process. A compile costs a second, so pack many checks into each."""

import io
import tempfile
from pathlib import Path

import numpy as np
import onnx
import onnxruntime
from iree.compiler.api import Output, Session, Source

from harness.core.backend import Binary
from harness.core.compare import compare
from harness.formats.mlir.iree_runtime import load
from harness.lowering import Profile, lower_onnx
from harness.lowering.core.builder import Builder
from harness.lowering.core.dtypes import dtype_named
from harness.lowering.lowered import Entry
from harness.lowering.signature import Signature, TensorSlot

_folder = tempfile.TemporaryDirectory()


def compile_lowered(lowered, backend="llvm-cpu", flags=()):
    """A function from the model's inputs to the list of its outputs."""
    bytecode = io.BytesIO()
    lowered.write_bytecode(bytecode)
    session = Session()
    session.context.enable_multithreading(False)
    session.set_flags(
        "--iree-hal-target-device=local",
        f"--iree-hal-local-target-device-backends={backend}",
        "--iree-llvmcpu-target-cpu=generic",
        "--iree-input-demote-f64-to-f32=false",
        *flags,
    )
    invocation = session.invocation()
    invocation.enable_console_diagnostics()
    source = bytecode.getvalue()
    if not (invocation.parse_source(Source.wrap_buffer(session, source)) and invocation.execute()):
        raise RuntimeError("IREE cannot compile it")
    output = Output.open_membuffer()
    invocation.output_vm_bytecode(output)
    path = Path(tempfile.mkdtemp(dir=_folder.name), "module.vmfb")
    path.write_bytes(output.map_memory())
    function = load(Binary(path, "main"), "local-sync")
    return lambda *inputs: lowered.signature.unpack(function(lowered.signature.pack(inputs)))


def lower_core(function, *arrays, dynamic=False, profile=None):
    """`function` takes a Tensor for each array, and gives a list of them."""
    with Builder(profile or Profile()).active() as builder:
        entry = Entry(builder)
        inputs = [
            entry.argument([None] * a.ndim if dynamic else a.shape, dtype_named(a.dtype.name)) for a in arrays
        ]
        outputs = function(*inputs)
        slots = (tuple(TensorSlot(x.dtype) for x in group) for group in (inputs, outputs))
        return entry.finish(outputs, Signature(*slots))


def run_core(function, *arrays, dynamic=False, profile=None, backend="llvm-cpu"):
    return compile_lowered(lower_core(function, *arrays, dynamic=dynamic, profile=profile), backend)(*arrays)


def parse(graph, opset=21, **domains):
    """A model from a graph in ONNX's text syntax. `com_microsoft=1` imports another domain."""
    imports = "".join(f', "{name.replace("_", ".")}": {version}' for name, version in domains.items())
    return onnx.parser.parse_model(f'<ir_version: 10, opset_import: ["": {opset}{imports}]>\n{graph}')


def onnxruntime_outputs(model, inputs):
    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    options.intra_op_num_threads = 1
    options.log_severity_level = 3
    session = onnxruntime.InferenceSession(model.SerializeToString(), options)
    initialized = {tensor.name for tensor in model.graph.initializer}
    names = [info.name for info in model.graph.input if info.name not in initialized]
    return session.run(None, dict(zip(names, inputs, strict=True)))


def assert_same(actual, expected, tolerance=None):
    comparison = compare(actual, expected, tolerance)
    assert comparison.ok, comparison.message


def check(model, *input_sets, tolerance=None):
    """One compiled module must agree with onnxruntime on every list of inputs."""
    assert input_sets
    function = compile_lowered(lower_onnx(model))
    for inputs in input_sets:
        assert_same(function(*inputs), onnxruntime_outputs(model, inputs), tolerance)


def floats(*shape, dtype=np.float32, seed=0):
    return np.random.default_rng([seed, *shape]).normal(size=shape).astype(dtype)


def ints(*values):
    return np.array(values, np.int64)
