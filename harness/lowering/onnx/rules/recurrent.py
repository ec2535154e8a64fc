"""RNN, GRU and LSTM."""

from __future__ import annotations

import functools
import inspect
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, TypeAlias

from harness.lowering.core.creation import full
from harness.lowering.core.dims import Dim, same_dim
from harness.lowering.core.elementwise import clip, where
from harness.lowering.core.functions import sigmoid, softplus, tanh
from harness.lowering.core.indexing import take
from harness.lowering.core.layout import move_axis, swap_axes, with_shape
from harness.lowering.core.recurrent import Cell, gates, linear, recur
from harness.lowering.core.slicing import stack
from harness.lowering.core.tensor import Tensor
from harness.lowering.errors import Malformed
from harness.lowering.onnx.registry import LATEST, rule
from harness.lowering.onnx.rules import activations as ops

Activation: TypeAlias = Callable[[Tensor], Tensor]


_ACTIVATIONS: dict[str, Callable[..., Tensor]] = {
    "relu": ops.relu,
    "tanh": tanh,
    "sigmoid": sigmoid,
    "affine": ops.affine,
    "leakyrelu": ops.leaky_relu,
    "thresholdedrelu": ops.thresholded_relu,
    "scaledtanh": ops.scaled_tanh,
    "hardsigmoid": ops.hard_sigmoid,
    "elu": ops.elu,
    "softsign": ops.softsign,
    "softplus": softplus,
}
_REVERSED = {"forward": [False], "reverse": [True], "bidirectional": [False, True]}


def named_activations(
    names: Sequence[str], alphas: Sequence[float], betas: Sequence[float]
) -> list[Activation]:
    """Each function that has an alpha or a beta takes the next one of its list, while there are any."""
    left = {"alpha": list(alphas), "beta": list(betas)}
    functions: list[Activation] = []
    for name in names:
        if (function := _ACTIVATIONS.get(name.lower())) is None:
            raise Malformed(f"unknown activation {name!r}")
        taken = [key for key in inspect.signature(function).parameters if left.get(key)]
        functions.append(functools.partial(function, **{key: left[key].pop(0) for key in taken}))
    return functions


@dataclass(frozen=True)
class _Direction:
    """What a cell needs beside its input, to which the input weights and their bias are already applied."""

    index: int
    size: Dim
    weight: Tensor
    bias: Tensor | None
    activations: Sequence[Activation]
    limit: float | None

    def activate(self, which: int, x: Tensor) -> Tensor:
        return self.activations[which](x if self.limit is None else clip(x, -self.limit, self.limit))


def _layer(
    make_cell: Callable[[_Direction], Cell],
    gate_count: int,
    defaults: Sequence[str],
    inputs: tuple[Tensor, Tensor, Tensor, Tensor | None, Tensor | None],
    initial: Sequence[Tensor | None],
    *,
    activations: Sequence[str] = (),
    activation_alpha: Sequence[float] = (),
    activation_beta: Sequence[float] = (),
    clip: float | None = None,
    direction: str = "forward",
    hidden_size: int | None = None,
    layout: int = 0,
) -> list[Tensor]:
    x, w, r, b, lengths = inputs
    if x.rank != 3:
        raise Malformed(f"the input must have rank 3, not {x.rank}")
    if direction not in _REVERSED:
        raise Malformed(f"unknown direction {direction!r}")
    count, each = len(_REVERSED[direction]), len(defaults)
    functions = named_activations(activations or [*defaults] * count, activation_alpha, activation_beta)
    if len(functions) < count * each:
        raise Malformed(f"{count * each} activations are needed, not {len(functions)}")
    if layout:
        x, initial = swap_axes(x, 0, 1), [None if s is None else swap_axes(s, 0, 1) for s in initial]
    size = r.shape[-1] if hidden_size is None else same_dim(hidden_size, r.shape[-1])
    shape, rows = (count, x.shape[1], size), gate_count * size
    w, r = with_shape(w, (count, rows, x.shape[2])), with_shape(r, (count, rows, size))
    states = [full(shape, 0, x.dtype) if s is None else with_shape(s, shape) for s in initial]
    runs = []
    for index, reverse in enumerate(_REVERSED[direction]):
        outer, inner = (None, None) if b is None else gates(with_shape(b, (count, 2 * rows))[index], 2, rows)
        cell = make_cell(_Direction(index, size, r[index], inner, functions[index * each :], clip))
        state = [s[index].widened() for s in states]
        runs.append(recur(cell, linear(x, w[index], outer), state, reverse=reverse, lengths=lengths))
    y, *last = (stack(parts, -3).to(x.dtype) for parts in zip(*runs, strict=True))
    if lengths is not None:  # an empty sequence has no last state
        last = [where(take(lengths, s.iota(1)) > 0, s, 0) for s in last]
    return [move_axis(y, 2, 0), *(swap_axes(s, 0, 1) for s in last)] if layout else [y, *last]


@rule("RNN", opsets=range(7, LATEST))
def rnn(
    x: Tensor,
    w: Tensor,
    r: Tensor,
    b: Tensor | None = None,
    lengths: Tensor | None = None,
    initial_h: Tensor | None = None,
    **attributes: Any,
) -> list[Tensor]:
    def make_cell(d: _Direction) -> Cell:
        return lambda x, h: [d.activate(0, x + linear(h, d.weight, d.bias))]

    return _layer(make_cell, 1, ["Tanh"], (x, w, r, b, lengths), [initial_h], **attributes)


@rule("GRU", opsets=range(7, LATEST))
def gru(
    x: Tensor,
    w: Tensor,
    r: Tensor,
    b: Tensor | None = None,
    lengths: Tensor | None = None,
    initial_h: Tensor | None = None,
    *,
    linear_before_reset: int = 0,
    **attributes: Any,
) -> list[Tensor]:
    def make_cell(d: _Direction) -> Cell:
        last = 2 * d.size
        early = slice(None if linear_before_reset else last)  # the rows that do not wait for the reset gate

        def project(h: Tensor, rows: slice) -> Tensor:
            return linear(h, d.weight[rows], None if d.bias is None else d.bias[rows])

        def cell(x: Tensor, h: Tensor) -> list[Tensor]:
            given, held = (
                gates(x, 3, d.size),
                gates(project(h, early), 3 if linear_before_reset else 2, d.size),
            )
            update, reset = (d.activate(0, given[gate] + held[gate]) for gate in range(2))
            recalled = reset * held[2] if linear_before_reset else project(reset * h, slice(last, None))
            return [(1 - update) * d.activate(1, given[2] + recalled) + update * h]

        return cell

    return _layer(make_cell, 3, ["Sigmoid", "Tanh"], (x, w, r, b, lengths), [initial_h], **attributes)


@rule("LSTM", opsets=range(7, LATEST))
def lstm(
    x: Tensor,
    w: Tensor,
    r: Tensor,
    b: Tensor | None = None,
    lengths: Tensor | None = None,
    initial_h: Tensor | None = None,
    initial_c: Tensor | None = None,
    peepholes: Tensor | None = None,
    *,
    input_forget: int = 0,
    **attributes: Any,
) -> list[Tensor]:
    def make_cell(d: _Direction) -> Cell:
        weights = None if peepholes is None else gates(peepholes[d.index].widened(), 3, d.size)

        def cell(x: Tensor, h: Tensor, c: Tensor) -> list[Tensor]:
            sums = gates(x + linear(h, d.weight, d.bias), 4, d.size)  # input, output, forget, candidate

            def gate(which: int, seen: Tensor) -> Tensor:
                return d.activate(0, sums[which] if weights is None else sums[which] + weights[which] * seen)

            admit = gate(0, c)
            c = (1 - admit if input_forget else gate(2, c)) * c + admit * d.activate(1, sums[3])
            return [gate(1, c) * d.activations[2](c), c]

        return cell

    inputs = (x, w, r, b, lengths)
    return _layer(make_cell, 4, ["Sigmoid", "Tanh", "Tanh"], inputs, [initial_h, initial_c], **attributes)
