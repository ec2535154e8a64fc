"""Branches and loops over ONNX values."""

from __future__ import annotations

from collections.abc import Callable, Sequence

from harness.lowering.core import control
from harness.lowering.core.builder import current
from harness.lowering.core.dims import Dim, Sym
from harness.lowering.core.tensor import Tensor
from harness.lowering.errors import InvalidModel
from harness.lowering.onnx.values import Value, admit, carried, conform, rebuild, tensors_of

Branch = Callable[[], Sequence[Value]]


class _BranchIsInvalid(Exception):
    def __init__(self, taken: bool, error: InvalidModel) -> None:
        self.taken, self.error = taken, error


def branch(flag: Dim, then: Branch, otherwise: Branch) -> list[Value]:
    """Lowers a choice between two branches.

    A branch that cannot be valid for these types and sizes fails only when taken, as in onnxruntime.
    """
    if not isinstance(flag, Sym):
        return list(then() if flag else otherwise())
    results: list[list[Value]] = []

    def trace(taken: bool) -> list[Tensor]:
        try:
            results.append([carried(value) for value in (then if taken else otherwise)()])
        except InvalidModel as error:
            raise _BranchIsInvalid(taken, error) from error
        return tensors_of(results[-1])

    try:
        tensors = iter(control.cond(flag, lambda: trace(True), lambda: trace(False)))
    except _BranchIsInvalid as invalid:
        current().require(1 - flag if invalid.taken else flag, str(invalid.error))
        return list(otherwise() if invalid.taken else then())
    return [rebuild(admit(a, b), tensors) for a, b in zip(*results, strict=True)]


def while_loop(
    counters: Sequence[Dim],
    state: Sequence[Value],
    condition: Callable[[Sequence[Dim]], Dim],
    body: Callable[[Sequence[Dim], Sequence[Value]], tuple[Sequence[Dim], Sequence[Value]]],
) -> tuple[list[Dim], list[Value]]:
    """A loop that carries host integers, which decide when it ends, and values."""
    count = len(counters)
    layout = [carried(value) for value in state]
    initial = [*counters, *tensors_of(layout)]

    def unpack(items: Sequence[control.Carried]) -> tuple[list[Dim], list[Value]]:
        tensors = (item for item in items if isinstance(item, Tensor))
        return [item for item in items if not isinstance(item, Tensor)], [rebuild(x, tensors) for x in layout]

    class Widened(Exception):
        """A sequence turned out to hold other forms than the body was traced for."""

    def step(*items: control.Carried) -> list[control.Carried]:
        numbers, values = body(*unpack(items))
        values = [carried(conform(value, like)) for value, like in zip(values, layout, strict=True)]
        wider = list(map(admit, layout, values))
        if any(new is not old for new, old in zip(wider, layout, strict=True)):
            layout[:] = wider
            raise Widened
        return [*numbers, *tensors_of(values)]

    while True:
        try:
            return unpack(control.loop(initial, lambda *items: condition(items[:count]), step))
        except Widened:
            continue
