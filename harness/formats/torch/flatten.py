"""Rewrites a program to follow `TorchModel`'s convention by itself, for importers that are not ours."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from functools import cache
from typing import Any
from unittest.mock import patch

import torch
from torch._export import utils as export_utils
from torch._guards import detect_fake_mode
from torch._subclasses import FakeTensorMode
from torch.export import ExportedProgram, exported_program
from torch.export.graph_signature import (
    ConstantArgument,
    InputKind,
    OutputKind,
    OutputSpec,
    SymIntArgument,
    TensorArgument,
)
from torch.fx.passes.shape_prop import _extract_tensor_metadata
from torch.utils import _pytree as pytree

from harness.formats.torch.export import quietly

_NUMBERS = (
    ((bool, torch.SymBool), torch.bool),
    ((int, torch.SymInt), torch.int64),
    ((float, torch.SymFloat), torch.float64),
    ((complex,), torch.complex128),
)


def flatten(program: ExportedProgram, decompositions: Mapping[Any, Callable[..., Any]]) -> ExportedProgram:
    """A copy with flat inputs, which mutates nothing and returns a flat tuple of tensors."""
    with quietly(), _without_idle_work():
        program = program.run_decompositions(dict(decompositions))
    _flatten_outputs(program)
    _flatten_inputs(program)
    program.graph_module.recompile()
    return program


@contextmanager
def _without_idle_work() -> Iterator[None]:
    """`run_decompositions` spends nine tenths of its time on a small program in scanning the dispatcher once
    for each op namespace, and in replacing a thousand composite kernels by themselves."""
    override = exported_program._override_composite_implicit_decomp

    def override_changed(kernels: dict[Any, Any]) -> Any:
        return override({op: kernel for op, kernel in kernels.items() if not _is_own_kernel(op, kernel)})

    with (
        patch.object(export_utils, "_materialize_cpp_cia_ops", cache(export_utils._materialize_cpp_cia_ops)),
        patch.object(exported_program, "_override_composite_implicit_decomp", override_changed),
    ):
        yield


def _is_own_kernel(op: Any, kernel: Any) -> bool:
    in_python = op.py_kernels.get(torch._C.DispatchKey.CompositeImplicitAutograd)
    return kernel is in_python or (in_python is None and getattr(kernel, "keywords", None) == {"kernel": op})


def _flatten_inputs(program: ExportedProgram) -> None:
    """Constant arguments go, and symbolic integers come in as 0-d tensors."""
    graph, specs = program.graph, program.graph_signature.input_specs
    for spec, node in zip(specs, graph.find_nodes(op="placeholder"), strict=True):
        if isinstance(spec.arg, ConstantArgument):
            node.replace_all_uses_with(spec.arg.value)
            graph.erase_node(node)
        elif isinstance(spec.arg, SymIntArgument):
            with graph.inserting_before(next(n for n in graph.nodes if n.op != "placeholder")):
                number = graph.call_function(torch.ops.aten._local_scalar_dense.default)
            node.replace_all_uses_with(number)
            number.args, number.meta["val"] = (node,), node.meta["val"]
            node.meta["val"], spec.arg = _fake_scalar(graph, torch.int64), TensorArgument(node.name)
            node.meta["tensor_meta"] = _extract_tensor_metadata(node.meta["val"])
    specs[:] = [spec for spec in specs if not isinstance(spec.arg, ConstantArgument)]
    names = tuple(spec.arg.name for spec in specs if spec.kind == InputKind.USER_INPUT)
    call = program.module_call_graph[0].signature
    call.in_spec, call.forward_arg_names = pytree.tree_structure((names, {})), list(names)


def _flatten_outputs(program: ExportedProgram) -> None:
    graph, signature = program.graph, program.graph_signature
    output = graph.output_node()
    results = list(zip(signature.output_specs, output.args[0], strict=True))
    values = [value for spec, value in results if spec.kind == OutputKind.USER_OUTPUT and value is not None]
    new_values = {spec.target: value for spec, value in results if spec.kind != OutputKind.USER_OUTPUT}
    targets = [spec.arg.name for spec in signature.input_specs if spec.kind == InputKind.USER_INPUT]
    targets += [spec.target for spec in signature.input_specs if spec.target is not None]
    values += [new_values[target] for target in targets if target in new_values]

    with graph.inserting_before(output):
        nodes = [_as_tensor(graph, value) for value in values]
    output.args = (tuple(nodes),)
    signature.output_specs[:] = [
        OutputSpec(OutputKind.USER_OUTPUT, TensorArgument(n.name), None) for n in nodes
    ]
    program.module_call_graph[0].signature.out_spec = pytree.tree_structure(tuple(range(len(nodes))))


def _as_tensor(graph: torch.fx.Graph, value: Any) -> torch.fx.Node:
    example = value.meta["val"] if isinstance(value, torch.fx.Node) else value
    if isinstance(example, torch.Tensor):
        return value
    dtype = next(dtype for kinds, dtype in _NUMBERS if isinstance(example, kinds))
    node = graph.call_function(torch.ops.aten.scalar_tensor.default, (value,), {"dtype": dtype})
    node.meta["val"] = _fake_scalar(graph, dtype)
    return node


def _fake_scalar(graph: torch.fx.Graph, dtype: torch.dtype) -> torch.Tensor:
    with detect_fake_mode([node.meta.get("val") for node in graph.nodes]) or FakeTensorMode():
        return torch.empty((), dtype=dtype)
