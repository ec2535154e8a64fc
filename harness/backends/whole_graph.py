"""Runs an exported program through `torch.compile` as one graph, with no fallback to eager."""

from __future__ import annotations

import os
import re
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from typing import Any

import torch
import torch._dynamo
import torch._functorch.config
import torch._inductor.config
from torch._dynamo import exc
from torch.export import ExportedProgram
from torch.export.graph_signature import InputKind

from harness.core.errors import SkipCase, UsageError
from harness.core.failure import Failure, Kind, Outcome, Stage, failure_from, says_out_of_memory
from harness.core.schema import choose
from harness.core.text import generalise, shorten
from harness.formats.torch.arrays import laid_out_like, to_array, to_tensor
from harness.formats.torch.eager import seeded
from harness.formats.torch.export import brief
from harness.formats.torch.flatten import flatten

Compiler = Callable[[torch.fx.GraphModule, Sequence[Any]], Callable[..., Any]]

_DYNAMO = {
    "suppress_errors": False,
    "recompile_limit": 1 << 30,  # each data set may have shapes of its own
    "accumulated_recompile_limit": 1 << 30,
    "capture_scalar_outputs": True,
    "capture_dynamic_output_shape_ops": True,
}
# The caches of graphs do not see a change in a custom op. That of C++ objects goes by their source.
_INDUCTOR = {"fx_graph_cache": False, "compile_threads": 1}
_NO_LOWERING = ("MissingOperatorWithDecomp", "MissingOperatorWithoutDecomp", "NotImplementedError")
_TARGET = re.compile(r"^\s*target: (\w+\.\w+)", re.MULTILINE)
_CPP_ERROR = re.compile(r"\berror: (.*)")


def find_compiler(name: str) -> Compiler:
    """The `torch.compile` backend of this name. Raises UsageError if there is none, or Dynamo is off."""
    if os.environ.get("TORCHDYNAMO_DISABLE") == "1" or torch._dynamo.config.disable:
        raise UsageError("torch.compile is switched off: unset TORCHDYNAMO_DISABLE and TORCH_COMPILE_DISABLE")
    choose(name, torch.compiler.list_backends(exclude_tags=()), "torch.compile backend")
    return torch._dynamo.lookup_backend(name)


class _Compiled(Exception):
    """Stops a call that was made only to have the graph compiled."""


class WholeGraph:
    """A program as a function from arrays to arrays. It is compiled when made, and again for new shapes."""

    def __init__(self, program: ExportedProgram, compiler: Compiler) -> None:
        program = flatten(program, {})
        weights = {**program.state_dict, **program.constants}
        specs = program.graph_signature.input_specs
        self._weights = [None if s.kind == InputKind.USER_INPUT else weights[s.target] for s in specs]
        self._examples = [node.meta.get("val") for node in program.graph.find_nodes(op="placeholder")]
        self._has_ops = any(node.op == "call_function" for node in program.graph.nodes)
        self._compiler, self._may_run = compiler, False
        torch.compiler.reset()
        self._function = torch.compile(
            program.graph_module.forward, backend=self._compile, fullgraph=True, dynamic=False
        )
        pairs = zip(self._weights, self._examples, strict=True)
        with suppress(_Compiled):
            self._call([_blank(example) for weight, example in pairs if weight is None])
        self._may_run = True

    def __call__(self, inputs: Sequence[Any]) -> list[Any]:
        return [to_array(output) for output in self._call([to_tensor(array) for array in inputs])]

    def _compile(self, graph: torch.fx.GraphModule, examples: Sequence[Any]) -> Callable[..., Any]:
        self._traced = True
        compiled = self._compiler(graph, examples)
        if not callable(compiled):
            raise TypeError(f"the backend gave {type(compiled).__name__}, and not a function")

        def watched(*arguments: Any) -> Any:
            if not self._may_run:
                raise _Compiled
            self._ran = True
            return compiled(*arguments)

        return watched

    def _call(self, tensors: Sequence[torch.Tensor]) -> Sequence[Any]:
        given = iter(tensors)
        arguments = [
            _as_exported(example, next(given)) if weight is None else weight
            for weight, example in zip(self._weights, self._examples, strict=True)
        ]
        self._traced = self._ran = False
        try:
            with _strictly():
                outputs = self._function(*arguments)
        except exc.TorchDynamoException as error:
            if self._traced or says_out_of_memory(str(error)):
                raise _failure(error) from None
            # Like a failed export to ONNX, this ends the way to the backend, which is not to blame.
            raise SkipCase(f"Dynamo cannot trace the exported program whole: {brief(error)}") from None
        if self._ran:
            return outputs
        if not self._has_ops:
            raise SkipCase("the program has no op, so torch.compile gives the backend nothing")
        raise Failure("ran eagerly", "torch.compile ran the program without calling the backend")


def _blank(example: torch.Tensor) -> torch.Tensor:
    """Zeros of the sizes that the program was exported with."""
    sizes = [size if isinstance(size, int) else size.node.hint or 2 for size in example.shape]
    return torch.zeros(sizes, dtype=example.dtype)


def _as_exported(example: torch.Tensor, tensor: torch.Tensor) -> torch.Tensor:
    """Gives an input the order of strides and the dynamic axes that the program was exported with."""
    tensor = laid_out_like(example, tensor)
    for axis, size in enumerate(example.shape):
        if not isinstance(size, int):
            torch._dynamo.maybe_mark_dynamic(tensor, axis)
    return tensor


@contextmanager
def _strictly() -> Iterator[None]:
    with (
        torch._dynamo.config.patch(_DYNAMO),
        torch._inductor.config.patch(_INDUCTOR),
        torch._functorch.config.patch(enable_autograd_cache=False),
        torch.no_grad(),
        seeded(0),
    ):
        yield


def _failure(error: Exception) -> Failure:
    cause = getattr(error, "inner_exception", error)
    name, text = type(cause).__name__, str(cause).strip()
    if says_out_of_memory(text):
        return failure_from(cause)
    message, target = shorten(f"{name}: {text}"), _TARGET.search(text)
    op = target[1] if target else ""
    if isinstance(cause, exc.Unsupported):
        reason, lacks = f"graph break: {generalise(text)}", True
    else:
        cpp = _CPP_ERROR.search(text) if name == "CppCompileError" else None
        reason = f"{name}: {generalise(cpp[1] if cpp else text, keep_quoted=False)}"
        lacks = name in _NO_LOWERING or text.startswith(_NO_LOWERING)
    outcome, kind = (Outcome.UNSUPPORTED, Kind.NO_LOWERING) if lacks else (Outcome.ERROR, Kind.DIAGNOSTIC)
    return Failure(reason, message, outcome, Stage.COMPILE, kind=kind, op=op)
