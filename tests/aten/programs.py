"""Exports a function, lowers it, runs it on MLIR's execution engine and compares it with PyTorch eager."""

import tempfile
from pathlib import Path

import torch

from harness.backends.mlir.base import Module
from harness.backends.mlir.jit import JitTarget
from harness.core.compare import compare
from harness.formats.mlir import mlir_files
from harness.formats.torch.eager import Eager
from harness.formats.torch.export import Function, export
from harness.lowering import lower_torch


def jit(lowered):
    with tempfile.TemporaryDirectory() as folder:
        path, target = Path(folder, "module.mlirbc"), JitTarget()
        with path.open("wb") as file:
            lowered.write_bytecode(file)
        module = Module(path, *mlir_files.entry_point(lowered.module.operation), lowered.signature)
        function = target.load(target.compile(module, Path(folder, "out")), module)
    return lambda *inputs: lowered.signature.unpack(function(lowered.signature.pack(inputs)))


def as_module(function):
    return function if isinstance(function, torch.nn.Module) else Function(function)


def exported(function, *args, dynamic=None):
    return export(as_module(function), (args, {}), dynamic)


def check(function, *input_sets, dynamic=None, compile=jit, rewrite=lambda program: program):
    """The first inputs are the example. One compiled module must agree with eager on all of them."""
    module = as_module(function)
    program = exported(module, *input_sets[0], dynamic=dynamic)
    eager = Eager(module, (input_sets[0], {}), program)
    compiled = compile(lower_torch(rewrite(program)))
    for inputs in input_sets:
        arrays = eager.arrays((inputs, {}))
        comparison = compare(compiled(*arrays), eager(arrays), None)
        assert comparison.ok, comparison.message


def randn(*shape, dtype=torch.float32, seed=0):
    return torch.randn(shape, dtype=dtype, generator=torch.Generator().manual_seed(seed))
