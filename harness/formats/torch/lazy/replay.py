"""What Lazy Tensor Core traced, as a function of ordinary tensors, which `torch.export` can then take."""

from __future__ import annotations

import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import torch
from torch.utils import _pytree as pytree

# The parser of TorchScript graphs rejects these parts of what the printer writes. Nothing uses the tuples.
_UNPARSABLE = re.compile(r'\[source=".*"\]|^.* = prim::TupleConstruct\(.*\n', re.MULTILINE)
# The bounds of a slice are written as tensors, whose minus signs the parser would drop.
_BOUND = re.compile(r"Long\(.*\) = prim::Constant\[value=\{(-?\d+)\}.*")
_NUMBER_TYPES = (torch.bool, torch.int64, torch.float64, torch.complex128)


@dataclass(frozen=True)
class Root:
    """A result of the graph, by its position."""

    position: int


@dataclass(frozen=True)
class Step:
    """A call outside the graph. Its arguments are results of the graph, and it gives data with these ids."""

    function: Callable[..., Any]
    args: Any
    kwargs: Any
    results: list[int]


class Trace:
    def __init__(
        self,
        graph: str,
        data: Sequence[tuple[int, torch.Tensor]],
        inputs: Sequence[int],
        steps: Sequence[Step],
        outputs: Sequence[Any],
    ) -> None:
        """`graph` is TorchScript's text. `data` has an id and a value for each of its parameters."""
        self._graph = torch._C.parse_ir(
            _BOUND.sub(r"int = prim::Constant[value=\1]()", _UNPARSABLE.sub("", graph))
        )
        self._inputs, self._steps, self._outputs = inputs, steps, outputs
        self._roots = list(self._graph.outputs())
        self._data = dict(zip(self._graph.inputs(), data, strict=True))
        self._makers: dict[int, int] = {}  # for the id of some data, the first step that gives it
        for number, step in enumerate(steps):
            for data_id in step.results:
                self._makers.setdefault(data_id, number)
        # Python's numbers are passed to the graph as data of rank 0.
        computed = {*inputs, *self._makers}
        self._numbers = {
            name: x.item()
            for name, (data_id, x) in self._data.items()
            if x.ndim == 0 and data_id not in computed
        }

    def __call__(self, *tensors: torch.Tensor) -> list[Any]:
        values: dict[Any, Any] = {}
        # Copies, since batch norm updates its statistics in place.
        given = dict(zip(self._inputs, map(_own_copy, tensors), strict=True))
        done = 0

        def advance(stop: int) -> None:
            nonlocal done
            while done < stop:
                step, done = self._steps[done], done + 1
                args, kwargs = pytree.tree_map_only(Root, root, (step.args, step.kwargs))
                results = pytree.tree_leaves(step.function(*args, **kwargs))
                for data_id, x in zip(step.results, [x for x in results if x is not None], strict=True):
                    given.setdefault(data_id, torch.atleast_1d(x))

        def read(name: Any) -> Any:
            if name not in values:
                data_id, value = self._data[name]
                if data_id not in given:
                    advance(self._makers.get(data_id, -1) + 1)
                values[name] = given[data_id].reshape(value.shape) if data_id in given else value.clone()
            return values[name]

        def root(result: Root) -> Any:
            return read(self._roots[result.position])

        for node in self._graph.nodes():
            results = self._evaluate(node, read)
            values.update(zip(node.outputs(), results if node.outputsSize() > 1 else [results], strict=True))
        advance(len(self._steps))
        return list(pytree.tree_map_only(Root, root, self._outputs))

    def _evaluate(self, node: Any, read: Callable[[Any], Any]) -> Any:
        kind, operands = node.kind(), list(node.inputs())
        if kind == "prim::Constant":
            return node.output().toIValue()
        if kind == "prim::ListConstruct":
            return list(map(read, operands))
        if kind == "aten::IntImplicit":
            return read(operands[0])
        if kind == "aten::ScalarImplicit":
            return self._numbers[operands[0]]
        schema = torch._C.parse_schema(node.schema())
        op = getattr(getattr(torch.ops.aten, kind.removeprefix("aten::")), schema.overload_name or "default")
        args = list(map(read, operands))
        has_tensor = any(name not in self._numbers for name in operands[:2])
        if has_tensor and torch._C._should_allow_numbers_as_tensors(op._opname):
            # As a tensor, a number would have a say in the type of the result.
            args = [
                self._numbers[name] if name in self._numbers and x.dtype in _NUMBER_TYPES else x
                for name, x in zip(operands, args, strict=True)
            ]
        if op._opname.startswith("as_strided"):  # lazy tensors have no layout but the plain one
            args[0] = args[0].contiguous()
        formals = list(zip(schema.arguments, args, strict=True))
        return op(
            *(x for formal, x in formals if not formal.kwarg_only),
            **{formal.name: x for formal, x in formals if formal.kwarg_only},
        )


def _own_copy(tensor: torch.Tensor) -> torch.Tensor:
    return torch.atleast_1d(tensor).clone(memory_format=torch.contiguous_format)
