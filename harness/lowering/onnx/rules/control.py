"""Loop and Scan. `If` is in `graph.py`."""

from __future__ import annotations

from collections.abc import Callable, Sequence

from harness.lowering.core.builder import current
from harness.lowering.core.control import fence, opaque, opaque_result
from harness.lowering.core.creation import full
from harness.lowering.core.dims import Dim, less, nonnegative, same_dim, symbol
from harness.lowering.core.dtypes import bool_, int64
from harness.lowering.core.layout import move_axis
from harness.lowering.core.slicing import concat, flip, narrow, pad, select_at
from harness.lowering.core.stacking import empty_stack, put_on_stack, stacked
from harness.lowering.core.tensor import Tensor
from harness.lowering.errors import Malformed, Refuse
from harness.lowering.onnx.branching import while_loop
from harness.lowering.onnx.graph import Subgraph
from harness.lowering.onnx.protos import declared_shape
from harness.lowering.onnx.registry import LATEST, rule
from harness.lowering.onnx.strings import Strings
from harness.lowering.onnx.values import Value, conform

# (step number, state) to (whether to go on, the new state followed by this step's scan outputs)
Step = Callable[[Dim, Sequence[Value]], tuple[Dim, Sequence[Value]]]


def _tensors(values: Sequence[Value]) -> list[Tensor]:
    if any(isinstance(value, Strings) for value in values):
        raise Refuse("strings cannot be scanned")
    if not all(isinstance(value, Tensor) for value in values):
        raise Malformed("only tensors can be scanned, or be a condition")
    return [value for value in values if isinstance(value, Tensor)]


def _iterate(
    limit: Dim | None, enter: Dim, state: Sequence[Value], step: Step, *, exact: bool = False
) -> list[Value]:
    """The final state, and then each scan output stacked along a new first axis.

    `exact` promises that there are `limit` steps.
    """
    builder, count = current(), len(state)
    if limit == enter == 1:
        _, results = step(0, state)
        return [*results[:count], *(x[None] for x in _tensors(results[count:]))]
    # A scan output has one shape in every step. Trace the first, and throw it away, to learn what is static.
    with builder.inside(builder.scope.child()):
        _, first = step(symbol(builder.index(0)), state)
    runs = enter * (1 if limit is None else less(0, limit))
    if runs != 0 and any(map(_ranks_differ, state, first)):
        return _after_first_step(limit, runs, state, step)
    samples, total = _tensors(first[count:]), limit if exact else None

    def open_sizes(outputs: Sequence[Tensor]) -> list[Dim]:
        pairs = (
            pair
            for x, like in zip(outputs, samples, strict=True)
            for pair in zip(x.shape, like.shape, strict=True)
        )
        return [dim for dim, known in pairs if not isinstance(known, int)]

    def body(numbers: Sequence[Dim], values: Sequence[Value]) -> tuple[list[Dim], list[Value]]:
        number = nonnegative(numbers[0])
        more, results = step(number, values[:count])
        outputs = _tensors(results[count:])
        pairs = zip(_tensors(values[count:]), outputs, strict=True)
        grown = [put_on_stack(stack, x, number, total) for stack, x in pairs]
        return [numbers[0] + 1, more, *open_sizes(outputs)], [*results[:count], *grown]

    (steps, _, *sizes), values = while_loop(
        [0, enter, *(opaque(0) for _ in open_sizes(samples))],
        [*state, *(empty_stack(total, x.shape, x.dtype) for x in samples)],
        lambda numbers: numbers[1] * (1 if limit is None else less(numbers[0], limit)),
        body,
    )
    fence()
    steps = nonnegative(opaque_result(steps)) if total is None else total
    outputs = [
        stacked(stack, steps, [d if isinstance(d, int) else nonnegative(sizes.pop(0)) for d in x.shape])
        for stack, x in zip(_tensors(values[count:]), samples, strict=True)
    ]
    return [*map(conform, values[:count], first), *outputs]


def _ranks_differ(a: Value, b: Value) -> bool:
    return isinstance(a, Tensor) and isinstance(b, Tensor) and a.rank != b.rank


def _after_first_step(limit: Dim | None, runs: Dim, state: Sequence[Value], step: Step) -> list[Value]:
    """For a state that changes rank in the first step, as a scalar does to which a vector is added."""
    builder, count = current(), len(state)
    builder.require(runs, "the loop takes no step, so its state does not get the rank that a step gives it")
    more, first = step(0, state)
    with builder.inside(builder.scope.child()):
        if any(map(_ranks_differ, first[:count], step(symbol(builder.index(1)), first[:count])[1])):
            raise Refuse("the rank of its state changes from step to step")
    rest = _iterate(None if limit is None else limit - 1, more, first[:count], lambda n, x: step(n + 1, x))
    pairs = zip(_tensors(first[count:]), _tensors(rest[count:]), strict=True)
    return [*rest[:count], *(concat([x[None], y.reshape((y.shape[0], *x.shape))]) for x, y in pairs)]


@rule("Loop")
def loop(
    trips: Tensor | None = None, condition: Tensor | None = None, *state: Value, body: Subgraph
) -> list[Value]:
    """The body gets the step number and the condition as scalars, or in shape [1] where it declares that."""
    declared = [declared_shape(info.type) for info in body.proto.input[:2]]
    if len(declared) < 2:
        raise Malformed("its body must take the step number and the condition")
    ranks = [0, 0 if condition is None else condition.rank]
    shapes = [
        [1] * (rank if shape is None else len(shape)) for shape, rank in zip(declared, ranks, strict=True)
    ]

    def step(number: Dim, values: Sequence[Value]) -> tuple[Dim, Sequence[Value]]:
        counter = full(shapes[0], nonnegative(opaque(number)), int64)
        more, *results = body(counter, full(shapes[1], True, bool_), *values)
        return _tensors([more])[0].item(), results

    return _iterate(
        None if trips is None else trips.item(), 1 if condition is None else condition.item(), state, step
    )


@rule("Scan", opsets=range(9, LATEST))
def scan(
    *inputs: Tensor,
    body: Subgraph,
    num_scan_inputs: int,
    scan_input_axes: Sequence[int] = (),
    scan_input_directions: Sequence[int] = (),
    scan_output_axes: Sequence[int] = (),
    scan_output_directions: Sequence[int] = (),
) -> list[Tensor]:
    count = len(inputs) - num_scan_inputs

    def setting(given: Sequence[int], position: int) -> int:
        return given[position] if given else 0

    scanned = [(x, x.axis(setting(scan_input_axes, i))) for i, x in enumerate(inputs[count:])]
    length = same_dim(*(x.shape[axis] for x, axis in scanned))

    def step(number: Dim, state: Sequence[Value]) -> tuple[Dim, Sequence[Value]]:
        places = [
            length - 1 - number if setting(scan_input_directions, i) else number for i in range(len(scanned))
        ]
        return 1, body(
            *state,
            *(select_at(x, axis, nonnegative(at)) for (x, axis), at in zip(scanned, places, strict=True)),
        )

    results = _tensors(_iterate(length, 1, inputs[:count], step, exact=True))
    for i, y in enumerate(results[count:]):
        results[count + i] = move_axis(
            flip(y, [0]) if setting(scan_output_directions, i) else y, 0, setting(scan_output_axes, i)
        )
    return results


@rule("Scan", opsets=range(8, 9))
def scan_batched(
    lengths: Tensor | None,
    *inputs: Tensor,
    body: Subgraph,
    num_scan_inputs: int,
    directions: Sequence[int] = (),
) -> list[Tensor]:
    """In opset 8 everything has a batch axis first, and each sample may have a length of its own."""
    count = len(inputs) - num_scan_inputs
    batch, longest = inputs[count].shape[:2]

    def sample(number: Dim, _: Sequence[Value]) -> tuple[Dim, Sequence[Value]]:
        length = longest if lengths is None else nonnegative(select_at(lengths, 0, number).item())
        given = [select_at(x, 0, number) for x in inputs]
        given[count:] = [narrow(x, 0, 0, length) for x in given[count:]]
        results = scan(*given, body=body, num_scan_inputs=num_scan_inputs, scan_input_directions=directions)
        padded = [pad(y, [0] * y.rank, [longest - length] + [0] * (y.rank - 1)) for y in results[count:]]
        return 1, [*results[:count], *padded]

    return _tensors(_iterate(batch, 1, [], sample, exact=True))
