"""Ops whose arguments are graphs: control flow, and wrappers that only set a mode."""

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


def _call(
    interpreter: Interpreter, graph: GraphModule, values: Sequence[Any], captured: Sequence[Any] = ()
) -> list[Any]:
    """Runs a branch or a loop body on values of ours, and on tensors that it only reads."""
    tracker = interpreter.tracker
    inputs = [_theirs(interpreter, value) for value in values]
    inputs += [tracker.adopt(tracker.read(x), x) if isinstance(x, torch.Tensor) else x for x in captured]
    outputs = tracker.ours(pytree.tree_leaves(interpreter.run(graph, inputs)))
    if any(isinstance(x, torch.Tensor) and tracker.cell(x).writes for x in inputs):
        raise Refuse("a branch or a loop body writes to its arguments")
    return outputs


def _prepare(interpreter: Interpreter, captured: Sequence[Any]) -> None:
    """Brings views up to date here, since a value that is made inside a region cannot be used after it."""
    for x in captured:
        if isinstance(x, torch.Tensor):
            interpreter.tracker.cell(x).settle()


def cond(interpreter: Interpreter, flag: Any, then: Any, otherwise: Any, operands: Sequence[Any]) -> Any:
    _prepare(interpreter, operands)
    absent: set[int] = set()

    def branch(graph: GraphModule) -> list[Any]:
        outputs = _call(interpreter, graph, [], operands)
        absent.update(position for position, x in enumerate(outputs) if x is None)
        return [0 if x is None else x for x in outputs]

    flag = interpreter.tracker.ours(flag)
    flag = flag != 0 if isinstance(flag, Tensor) else flag
    results = control.cond(flag, lambda: branch(then), lambda: branch(otherwise))
    return tuple(None if i in absent else _theirs(interpreter, x) for i, x in enumerate(results))


def while_loop(
    interpreter: Interpreter, test: Any, body: Any, carried: Sequence[Any], captured: Sequence[Any]
) -> Any:
    _prepare(interpreter, captured)
    results = control.loop(
        interpreter.tracker.ours(carried),
        lambda *state: _call(interpreter, test, state, captured)[0],
        lambda *state: _call(interpreter, body, state, captured),
    )
    return tuple(_theirs(interpreter, x) for x in results)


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


def scan(
    interpreter: Interpreter, body: Any, initial: Sequence[Any], xs: Sequence[Any], captured: Sequence[Any]
) -> Any:
    _prepare(interpreter, [*xs, *captured])
    inputs = [x.settled() for x in interpreter.tracker.ours(xs)]

    def step(index: Dim, state: Sequence[Any]) -> list[Any]:
        return _call(interpreter, body, [*state, *(select_at(x, 0, index) for x in inputs)], captured)

    results = _collecting(inputs[0].shape[0], interpreter.tracker.ours(initial), step)
    return tuple(_theirs(interpreter, x) for x in results)


def map_impl(interpreter: Interpreter, body: Any, xs: Sequence[Any], captured: Sequence[Any]) -> Any:
    return scan(interpreter, body, [], xs, captured)


def associative_scan(
    interpreter: Interpreter, combine: Any, xs: Sequence[Any], captured: Sequence[Any]
) -> Any:
    """In order, one step at a time: `combine` is traced for single rows."""
    _prepare(interpreter, [*xs, *captured])
    inputs = [x.settled() for x in interpreter.tracker.ours(xs)]

    def step(index: Dim, state: Sequence[Any]) -> list[Any]:
        rows = [select_at(x, 0, index) for x in inputs]
        merged = _call(interpreter, combine, [*state, *rows], captured)
        return [where(as_tensor(less(0, index)) != 0, a, b) for a, b in zip(merged, rows, strict=True)] * 2

    results = _collecting(inputs[0].shape[0], [select_at(x, 0, 0) for x in inputs], step)
    return tuple(_theirs(interpreter, x) for x in results[len(inputs) :])


def autocast(
    interpreter: Interpreter, device: str, dtype: Any, enabled: bool, _cache: Any, body: Any, *args: Any
) -> Any:
    with torch.autocast(device, dtype, enabled, cache_enabled=False):
        return interpreter.run(body, args)


def auto_functionalized(interpreter: Interpreter, op: Any, **kwargs: Any) -> Any:
    """An op that writes to its arguments, run on copies, which it then gives as further results."""
    written = [formal.name for formal in op._schema.arguments if formal.is_write]
    kwargs |= {name: pytree.tree_map_only(torch.Tensor, torch.clone, kwargs[name]) for name in written}
    result = op(**kwargs)
    return *(result if isinstance(result, tuple) else [result]), *(kwargs[name] for name in written)


def auto_functionalized_v2(interpreter: Interpreter, op: Any, **kwargs: Any) -> Any:
    """The same, where those arguments are described as views of a list of bases."""
    from torch._higher_order_ops.auto_functionalize import auto_functionalized_v2_dense

    return auto_functionalized_v2_dense(op, **kwargs)


def with_effects(interpreter: Interpreter, token: Any, op: Any, *args: Any, **kwargs: Any) -> Any:
    result = op(*args, **kwargs)
    return token, *(result if isinstance(result, tuple) else [result])


HIGHER_ORDER: dict[str, Callable[..., Any]] = {
    **{f.__name__: f for f in (cond, while_loop, scan, map_impl, associative_scan, with_effects)},
    "auto_functionalized": auto_functionalized,
    "auto_functionalized_v2": auto_functionalized_v2,
    "wrap_with_autocast": autocast,
    "wrap_with_set_grad_enabled": lambda interpreter, _enabled, body, *args: interpreter.run(body, args),
    "invoke_subgraph": lambda interpreter, body, _name, *args: interpreter.run(body, args),
    "tag_activation_checkpoint": lambda interpreter, body, *args, **_: interpreter.run(body, args),
    "strict_mode": lambda interpreter, body, args: interpreter.run(body, args),
    "hints_wrapper": lambda interpreter, body, args, _kwargs, hints: interpreter.run(body, args),
}
