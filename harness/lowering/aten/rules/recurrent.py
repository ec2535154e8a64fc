"""Recurrent layers as loops. PyTorch's decompositions unroll them, which costs kernels for every step."""

from __future__ import annotations

import functools
from collections.abc import Callable, Sequence
from typing import Any

from harness.lowering.aten.registry import aten, rule
from harness.lowering.core.elementwise import maximum
from harness.lowering.core.functions import sigmoid, tanh
from harness.lowering.core.layout import swap_axes
from harness.lowering.core.recurrent import gates, linear, recur
from harness.lowering.core.slicing import concat, stack
from harness.lowering.core.tensor import Tensor

# From the projections of the input and of the last output, and the state, to the new state.
Update = Callable[..., list[Tensor]]


def _lstm(given: Tensor, held: Tensor, _h: Tensor, c: Tensor) -> list[Tensor]:
    admit, forget, candidate, emit = gates(given + held, 4, c.shape[1])
    c = sigmoid(forget) * c + sigmoid(admit) * tanh(candidate)
    return [sigmoid(emit) * tanh(c), c]


def _gru(given: Tensor, held: Tensor, h: Tensor) -> list[Tensor]:
    new, old = gates(given, 3, h.shape[1]), gates(held, 3, h.shape[1])
    candidate = tanh(new[2] + sigmoid(new[0] + old[0]) * old[2])
    return [candidate + sigmoid(new[1] + old[1]) * (h - candidate)]


def _direction(
    update: Update, x: Tensor, state: list[Tensor], weights: Sequence[Tensor], biased: bool, reverse: bool
) -> list[Tensor]:
    outer, inner = weights[2:4] if biased else (None, None)

    def cell(given: Tensor, *old: Tensor) -> list[Tensor]:
        h, *rest = update(given, linear(old[0], weights[1], inner), *old)
        return [
            linear(h, weights[-1]) if len(weights) % 2 else h,
            *rest,
        ]  # an odd one out projects the output

    return recur(cell, linear(x, weights[0], outer), state, reverse=reverse)


def _layers(
    update: Update,
    x: Tensor,
    initial: Tensor | list[Tensor],
    weights: list[Tensor],
    biased: bool,
    layers: int,
    dropout: float,
    training: bool,
    bidirectional: bool,
    batch_first: bool,
) -> Any:
    if training and dropout and layers > 1:
        return NotImplemented
    ways, states = 1 + bidirectional, [initial] if isinstance(initial, Tensor) else initial
    each, x, last = len(weights) // (layers * ways), swap_axes(x, 0, 1) if batch_first else x, []
    for layer in range(layers):
        outputs = []
        for run in range(layer * ways, (layer + 1) * ways):
            state = [s[run].widened() for s in states]
            y, *final = _direction(update, x, state, weights[run * each :][:each], biased, run % ways == 1)
            outputs.append(y)
            last.append(final)
        x = concat(outputs, 2)
    return [swap_axes(x, 0, 1) if batch_first else x, *map(stack, zip(*last, strict=True))]


rule(aten.lstm.input)(functools.partial(_layers, _lstm))
rule(aten.gru.input)(functools.partial(_layers, _gru))
rule(aten.rnn_tanh.input)(functools.partial(_layers, lambda given, held, _: [tanh(given + held)]))
rule(aten.rnn_relu.input)(functools.partial(_layers, lambda given, held, _: [maximum(given + held, 0)]))
