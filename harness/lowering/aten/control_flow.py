"""Branches and loops: `cond`, `while_loop`, `scan`, `map` and `associative_scan`."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any

import torch
from torch.fx import GraphModule
from torch.utils import _pytree as pytree

from harness.lowering.core import control
from harness.lowering.core.builder import current
from harness.lowering.core.creation import as_tensor, full
from harness.lowering.core.dims import Dim, Sym, less
from harness.lowering.core.elementwise import where
from harness.lowering.core.layout import with_shape
from harness.lowering.core.slicing import insert, select_at
from harness.lowering.core.tensor import Tensor
from harness.lowering.errors import Refuse

if TYPE_CHECKING:
    from harness.lowering.aten.interpreter import Interpreter


def _theirs(interpreter: Interpreter, value: Any) -> Any:
    tracker = interpreter.tracker
    if isinstance(value, Tensor):
        return tracker.adopt(value)
    return tracker.symbols.integer(value) if isinstance(value, Sym) else value


class _Writes(Exception):
    """A graph turned out to write to the captured tensors at these positions."""

    def __init__(self, positions: set[int]) -> None:
        self.positions = positions


class _Captured:
    """What the graphs of one op use from outside.

    A tensor that a graph writes to must become a further result of the branch, or more state of the loop.
    Which those are shows only as the graphs are lowered, so `lower` then starts again.
    """

    def __init__(self, interpreter: Interpreter, values: Sequence[Any]) -> None:
        self._interpreter, self._tracker, self._values = interpreter, interpreter.tracker, values
        self._written: list[int] = []
        for x in values:
            if isinstance(x, torch.Tensor):
                self._tracker.cell(x).settle()  # a view that is remade inside a region is of no use after it

    def lower(self, build: Callable[[list[Tensor]], Sequence[Any]]) -> list[Any]:
        """`build` takes the values of the written tensors, and gives their new ones before its results."""
        while True:
            targets = [self._values[position] for position in self._written]
            try:
                results = build(self._tracker.ours(targets))
                break
            except _Writes as writes:
                self._written = sorted({*self._written, *writes.positions})
        roots = [self._tracker.cell(x).root for x in self._values if isinstance(x, torch.Tensor)]
        for target, new in zip(targets, results, strict=False):
            if roots.count(self._tracker.cell(target).root) > 1:
                raise Refuse("a branch or a loop body writes to an argument that shares memory with another")
            self._tracker.write(target, new)
        return list(results[len(targets) :])

    def call(self, graph: GraphModule, state: Sequence[Any]) -> list[Any]:
        """Runs a graph. The written tensors come first, in `state` and in what it gives."""
        tracker, count = self._tracker, len(self._written)
        now = dict(zip(self._written, state, strict=False))
        own = [_theirs(self._interpreter, value) for value in state[count:]]
        captured = [
            tracker.adopt(with_shape(now.get(i, tracker.read(x)), tracker.read(x).shape), x)
            if isinstance(x, torch.Tensor)
            else x
            for i, x in enumerate(self._values)
        ]
        outputs = pytree.tree_leaves(self._interpreter.run(graph, [*own, *captured]))
        if any(map(self._is_written, own)):
            raise Refuse("a loop body writes to the values that it carries")
        if unknown := {i for i, x in enumerate(captured) if self._is_written(x)} - now.keys():
            raise _Writes(unknown)
        return tracker.ours([*(captured[i] for i in self._written), *outputs])

    def _is_written(self, x: Any) -> bool:
        return isinstance(x, torch.Tensor) and self._tracker.cell(x).writes > 0


def cond(interpreter: Interpreter, flag: Any, then: Any, otherwise: Any, operands: Sequence[Any]) -> Any:
    captured = _Captured(interpreter, operands)
    flag = interpreter.tracker.ours(flag)
    flag = (flag != 0).item() if isinstance(flag, Tensor) else flag

    def build(written: list[Tensor]) -> list[Any]:
        absent: set[int] = set()

        def branch(graph: GraphModule) -> list[Any]:
            outputs = captured.call(graph, written)
            absent.update(position for position, x in enumerate(outputs) if x is None)
            return [0 if x is None else x for x in outputs]

        if not isinstance(flag, Sym):  # what the other branch writes to is still a result of the program
            with current().inside(current().scope.child()):
                captured.call(otherwise if flag else then, written)
        results = control.cond(flag, lambda: branch(then), lambda: branch(otherwise))
        return [None if position in absent else x for position, x in enumerate(results)]

    return tuple(_theirs(interpreter, x) for x in captured.lower(build))


def while_loop(
    interpreter: Interpreter,
    test: Any,
    body: Any,
    carried: Sequence[Any],
    others: Sequence[Any],
    mutated_arg_indices: str = "",
) -> Any:
    captured = _Captured(interpreter, others)

    def build(written: list[Tensor]) -> list[Any]:
        def goes_on(*state: Any) -> Any:
            *after, flag = captured.call(test, state)
            if any(new.node is not old.node for new, old in zip(after, state, strict=False)):
                raise Refuse("the condition of a loop writes to its arguments")
            return flag

        state = [*written, *interpreter.tracker.ours(carried)]
        return control.loop(state, goes_on, lambda *state: captured.call(body, state))

    return tuple(_theirs(interpreter, x) for x in captured.lower(build))


def _collecting(
    count: Dim, state: Sequence[Any], step: Callable[[Dim, Sequence[Any]], list[Any]]
) -> list[Any]:
    """`count` steps, each giving the next state and then more results, which are stacked."""
    builder, kept = current(), len(state)
    with builder.inside(builder.scope.child()):  # thrown away: it only tells the shapes of the results
        samples = step(0, state)[kept:]
    with builder.inside(builder.scope.child()):
        again = step(0, state)[kept:]
    if any(a.shape != b.shape for a, b in zip(samples, again, strict=True)):
        raise Refuse("the results of its steps have sizes that depend on values")

    def body(index: Dim, *items: Any) -> list[Any]:
        results = step(index, items[:kept])
        rows = zip(items[kept:], results[kept:], strict=True)
        return [*results[:kept], *(insert(x, row[None], [index, *[0] * row.rank]) for x, row in rows)]

    return control.repeat(count, [*state, *(full((count, *x.shape), 0, x.dtype) for x in samples)], body)


def _rows(interpreter: Interpreter, xs: Sequence[Any]) -> tuple[Dim, Callable[[Dim], list[Tensor]]]:
    """The number of steps, and a function that gives the inputs of one."""
    inputs = [x.settled() for x in interpreter.tracker.ours(xs)]
    return inputs[0].shape[0], lambda index: [select_at(x, 0, index) for x in inputs]


def scan(
    interpreter: Interpreter, body: Any, initial: Sequence[Any], xs: Sequence[Any], others: Sequence[Any]
) -> Any:
    captured, (count, rows) = _Captured(interpreter, others), _rows(interpreter, xs)

    def build(written: list[Tensor]) -> list[Any]:
        state = [*written, *interpreter.tracker.ours(initial)]
        return _collecting(count, state, lambda index, state: captured.call(body, [*state, *rows(index)]))

    return tuple(_theirs(interpreter, x) for x in captured.lower(build))


def map_impl(interpreter: Interpreter, body: Any, xs: Sequence[Any], others: Sequence[Any]) -> Any:
    return scan(interpreter, body, [], xs, others)


def associative_scan(interpreter: Interpreter, combine: Any, xs: Sequence[Any], others: Sequence[Any]) -> Any:
    """In order, one step at a time: `combine` is traced for single rows."""
    captured, (count, rows) = _Captured(interpreter, others), _rows(interpreter, xs)

    def step(index: Dim, state: Sequence[Any]) -> list[Any]:
        pairs = zip(captured.call(combine, [*state, *rows(index)]), rows(index), strict=True)
        return [where(as_tensor(less(0, index)) != 0, merged, row) for merged, row in pairs] * 2

    def build(written: list[Tensor]) -> list[Any]:
        if written:
            raise Refuse("the function that combines two elements writes to its arguments")
        return _collecting(count, rows(0), step)[len(xs) :]

    return tuple(_theirs(interpreter, x) for x in captured.lower(build))
