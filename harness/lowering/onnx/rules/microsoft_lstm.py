"""The LSTM that onnxruntime's dynamic quantiser writes."""

from __future__ import annotations

import functools
from collections.abc import Sequence

from harness.lowering.core.control import repeat
from harness.lowering.core.creation import full
from harness.lowering.core.dims import Dim
from harness.lowering.core.dtypes import float32, int64
from harness.lowering.core.elementwise import clip, where
from harness.lowering.core.indexing import take, take_along
from harness.lowering.core.layout import with_shape
from harness.lowering.core.quantization import centred_matmul, quantize_by_range
from harness.lowering.core.recurrent import gates
from harness.lowering.core.reduction import reduce_max
from harness.lowering.core.slicing import insert, select_at, stack
from harness.lowering.core.tensor import Tensor
from harness.lowering.errors import Malformed
from harness.lowering.onnx import registry
from harness.lowering.onnx.rules.recurrent import named_activations

rule = functools.partial(registry.rule, domain="com.microsoft")


@rule("DynamicQuantizeLSTM")
def dynamic_quantize_lstm(
    x: Tensor,
    w: Tensor,
    r: Tensor,
    bias: Tensor | None,
    lengths: Tensor | None,
    initial_h: Tensor | None,
    initial_c: Tensor | None,
    peepholes: Tensor | None,
    w_scale: Tensor,
    w_zero: Tensor,
    r_scale: Tensor,
    r_zero: Tensor,
    *,
    hidden_size: int,
    direction: str = "forward",
    activations: Sequence[str] = (),
    activation_alpha: Sequence[float] = (),
    activation_beta: Sequence[float] = (),
    input_forget: int = 0,
    **limit: float,
) -> list[Tensor]:
    """The input is quantised once and the state at every step, each by its range over the whole batch.

    That range depends on which times of the samples meet, so a reversed run starts them all at their ends.
    """
    turns = {"forward": [False], "reverse": [True], "bidirectional": [False, True]}.get(direction)
    if turns is None or set(limit) - {"clip"}:
        raise Malformed(f"unknown direction {direction!r}, or an unknown attribute")
    names = activations or ["Sigmoid", "Tanh", "Tanh"] * len(turns)
    functions = named_activations(names, activation_alpha, activation_beta)
    steps, batch, _ = x.shape
    ends = full([batch], steps, int64) if lengths is None else with_shape(lengths, [batch]).to(int64)

    def backwards(y: Tensor) -> Tensor:
        time, end = y.iota(0), take(ends, y.iota(1))
        return take_along(y, where(time < end, end - 1 - time, time), 0)

    def run(n: int, reverse: bool) -> list[Tensor]:
        def projected(y: Tensor, weights: Tensor, scale: Tensor, zero: Tensor) -> Tensor:
            codes, step, centre = quantize_by_range(y.settled())
            return centred_matmul(codes, weights[n], centre, zero[n]).to(float32) * (step * scale[n])

        def activate(which: int, y: Tensor) -> Tensor:
            return functions[3 * n + which](clip(y, -limit["clip"], limit["clip"]) if limit else y)

        read = where(x.iota(0) < reduce_max(ends), backwards(x) if reverse else x, 0)
        given = projected(read, w, w_scale, w_zero)
        given = (given if bias is None else given + sum(gates(bias[n], 2, 4 * hidden_size))).settled()
        peeps = None if peepholes is None else gates(peepholes[n], 3, hidden_size)

        def step(time: Dim, outputs: Tensor, h: Tensor, c: Tensor) -> list[Tensor]:
            end = take(ends, h.iota(0))
            recalled = projected(where(end >= time, h, 0), r, r_scale, r_zero)
            sums = gates(
                select_at(given, 0, time) + recalled, 4, hidden_size
            )  # input, output, forget, candidate

            def gate(which: int, seen: Tensor) -> Tensor:
                return activate(0, sums[which] if peeps is None else sums[which] + peeps[which] * seen)

            admit = gate(0, c)
            new_c = (1 - admit if input_forget else gate(2, c)) * c + admit * activate(1, sums[3])
            new_h = (gate(1, new_c) * functions[3 * n + 2](new_c)).settled()
            outputs = insert(outputs, where(end > time, new_h, 0)[None], [time, 0, 0])
            return [outputs, where(end > time, new_h, h), where(end > time, new_c, c)]

        shape = (batch, hidden_size)
        state = [
            full(shape, 0, float32) if s is None else with_shape(s[n], shape) for s in (initial_h, initial_c)
        ]
        y, *last = repeat(steps, [full((steps, *shape), 0, float32), *state], step)
        return [backwards(y) if reverse else y, *(where(take(ends, s.iota(0)) > 0, s, 0) for s in last)]

    return [stack(parts, -3) for parts in zip(*(run(*turn) for turn in enumerate(turns)), strict=True)]
