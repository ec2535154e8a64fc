"""Callables to `torch.export` programs, and what a report needs to know about a program."""

from __future__ import annotations

import contextlib
import io
import logging
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import torch
import torch.export._trace  # else each worker imports it on its first export
from torch.export import ExportedProgram
from torch.fx.experimental.proxy_tensor import make_fx
from torch.utils import _pytree as pytree

from harness.core.errors import LoadError
from harness.formats.torch.caches import register_dynamic_cache
from harness.formats.torch.eager import Arguments, seeded


class TorchRefusal(LoadError):
    """PyTorch itself cannot run or export the case, so no compiler is to blame."""

    def __init__(self, action: str, cause: BaseException) -> None:
        super().__init__(f"PyTorch cannot {action} it: {brief(cause)}")


def brief(error: BaseException) -> str:
    """An error's type and first line. PyTorch's messages run to pages."""
    lines = str(error).strip().splitlines()
    return f"{type(error).__name__}: {lines[0][:300]}" if lines else type(error).__name__


@contextlib.contextmanager
def quietly() -> Iterator[None]:
    """Fixes the seed, and hides the log and the partial graph that a failed export prints."""
    before = logging.root.manager.disable
    logging.disable(logging.CRITICAL)
    try:
        with contextlib.redirect_stderr(io.StringIO()), seeded(0):
            yield
    finally:
        logging.disable(before)


class Function(torch.nn.Module):
    """A function as a module, which is all that `torch.export` takes."""

    def __init__(self, function: Callable[..., Any]) -> None:
        super().__init__()
        self._function = (function,)  # in a tuple, so that a module is not taken for a submodule
        # Export keeps only the frames of `forward` methods, and a message should name the function's line.
        torch.fx.proxy._register_stack_trace_anchor(function)

    def forward(self, *args: Any, **kwargs: Any) -> Any:
        return self._function[0](*args, **kwargs)


def fresh(arguments: Any) -> Any:
    """Copies with no gradient and no shared memory, as a compiled module gets its arguments."""
    return pytree.tree_map_only(torch.Tensor, lambda x: x.detach().resolve_conj().clone(), arguments)


def export(
    module: torch.nn.Module, arguments: Arguments, dynamic_shapes: Any = None, *, dynamo: bool = False
) -> ExportedProgram:
    register_dynamic_cache()
    args, kwargs = fresh(arguments)
    if dynamic_shapes is not None and isinstance(module, Function):
        dynamic_shapes = (tuple(dynamic_shapes),)  # `forward` has all of them as one parameter
    try:
        with quietly():
            return torch.export.export(module, args, kwargs, dynamic_shapes=dynamic_shapes, strict=dynamo)
    except Exception as error:
        raise TorchRefusal("export", error) from error


def export_with_autograd(function: Callable[..., Any], tensors: Sequence[torch.Tensor]) -> ExportedProgram:
    """Exports a function that calls `torch.autograd.grad`. The trace sees no values, so it bakes none in."""
    try:
        with quietly():
            trace = make_fx(function, tracing_mode="fake", _allow_non_fake_inputs=True)
            graph = trace(*fresh(list(tensors)))
    except Exception as error:
        raise TorchRefusal("export", error) from error
    return export(graph, (tuple(tensors), {}))


def ops_of(program: ExportedProgram) -> list[str]:
    """Op names without overloads, such as `aten.add`, in nested graphs too."""
    names = set()
    for module in program.graph_module.modules():
        for node in module.graph.nodes if isinstance(module, torch.fx.GraphModule) else ():
            if isinstance(node.target, torch._ops.OpOverload):
                names.add(str(node.target.overloadpacket))
            elif isinstance(node.target, torch._ops.HigherOrderOperator):
                names.add(f"higher_order.{node.target.name()}")
    return sorted(names - {"aten._assert_tensor_metadata"})
