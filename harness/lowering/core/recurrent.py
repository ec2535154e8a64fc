"""Recurrent layers, as one loop over time. What does not depend on the state is computed before it."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import TypeAlias

from harness.lowering.core.contraction import matmul
from harness.lowering.core.control import repeat, together
from harness.lowering.core.dims import Dim, nonnegative
from harness.lowering.core.elementwise import where
from harness.lowering.core.indexing import take
from harness.lowering.core.layout import swap_axes
from harness.lowering.core.slicing import narrow, select_at
from harness.lowering.core.stacking import empty_stack, put_on_stack, stacked
from harness.lowering.core.tensor import Tensor

Cell: TypeAlias = Callable[..., Sequence[Tensor]]  # (a step's input, *state) to the new state, output first


def linear(x: Tensor, weight: Tensor, bias: Tensor | None = None) -> Tensor:
    """A linear layer. `weight` has a row for each output."""
    y = matmul(x.widened(), swap_axes(weight.widened()))
    return y if bias is None else y + bias.widened().expand(y.shape)


def gates(x: Tensor, count: int, size: Dim, axis: int = -1) -> list[Tensor]:
    """The first `count` blocks of this size along an axis."""
    x = x.settled()
    return [narrow(x, axis, gate * size, size) for gate in range(count)]


def recur(
    cell: Cell,
    inputs: Tensor,
    state: Sequence[Tensor],
    *,
    reverse: bool = False,
    lengths: Tensor | None = None,
) -> list[Tensor]:
    """The outputs at all times, and then the last state. `inputs` is `(time, batch, features)`.

    Beyond its length, a sample's state stays as it is and its output is zero.
    """
    steps, inputs = inputs.shape[0], inputs.settled()

    def step(count: Dim, outputs: Tensor, *old: Tensor) -> list[Tensor]:
        time = nonnegative(steps - 1 - count) if reverse else count
        new = list(cell(select_at(inputs, 0, time), *old))
        output = new[0]
        if lengths is not None:
            output = where(take(lengths, output.iota(0)) > time, output, 0)
            new = [where(take(lengths, a.iota(0)) > time, a, b) for a, b in zip(new, old, strict=True)]
        if len({x.shape for x in new}) == 1:
            new = together(*new)
        return [put_on_stack(outputs, new[0] if lengths is None else output, time, steps), *new]

    outputs, *last = repeat(steps, [empty_stack(steps, state[0].shape, state[0].dtype), *state], step)
    return [stacked(outputs, steps, state[0].shape), *last]
