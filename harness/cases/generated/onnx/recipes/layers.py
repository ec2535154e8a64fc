"""Normalisation and recurrent layers."""

from __future__ import annotations

from harness.cases.generated.onnx.draw import Draw, recipe
from harness.cases.generated.onnx.graph import Value
from harness.cases.generated.onnx.numbers import POSITIVE, WEIGHTS
from harness.cases.generated.onnx.recipes.windows import image

_GATES = {"RNN": 1, "GRU": 3, "LSTM": 4}


@recipe("BatchNormalization")
def batch_norm(d: Draw) -> list[Value]:
    x = d.x(2)
    operands = [d.tensor(x.shape[1:2]) for _ in range(3)] + [d.tensor(x.shape[1:2], POSITIVE)]
    return d.call(x, *operands, outputs=3 if d.choice("training_mode") else 1)


@recipe("InstanceNormalization")
def instance_norm(d: Draw) -> list[Value]:
    x = image(d)
    return d.call(x, d.tensor(x.shape[1:2]), d.tensor(x.shape[1:2]))


@recipe("GroupNormalization")
def group_norm(d: Draw) -> list[Value]:
    x = image(d)
    groups = d.dice.one_of([n for n in range(1, x.shape[1] + 1) if x.shape[1] % n == 0] or [1])
    return d.call(x, d.tensor(x.shape[1:2]), d.tensor(x.shape[1:2]), num_groups=groups)


@recipe("LayerNormalization RMSNormalization")
def layer_norm(d: Draw) -> list[Value]:
    x = d.x(1)
    shape = x.shape[d.axis(x.rank) :]
    bias = d.optional("B", shape) if d.has("B") else None
    return d.call(x, d.tensor(shape), bias, outputs=d.pick("outputs", (1, 1, len(d.schema.outputs))))


@recipe("MeanVarianceNormalization")
def mean_variance_norm(d: Draw) -> list[Value]:
    x = d.x(2)
    return d.call(
        x, axes=None if x.rank == 4 and d.maybe("default axes") else sorted(d.dice.some_of(range(x.rank)))
    )


@recipe("LRN")
def local_response_norm(d: Draw) -> list[Value]:
    return d.call(image(d, least_rank=4, most_rank=4), size=d.pick("size", (1, 3, 5)))


@recipe("GRU LSTM RNN")
def recurrent(d: Draw) -> list[Value]:
    """Never on an empty tensor, on which onnxruntime aborts."""
    x = d.first_if(lambda first: first.rank == 3) or d.x_of(d.sizes(3, 1, 4))
    hidden, gates = d.size(1, 4), _GATES[d.op]
    ways = 2 if d.choice("direction") == "bidirectional" else 1
    state = [x.shape[0], ways, hidden] if d.choice("layout") else [ways, x.shape[1], hidden]
    shapes = {
        "B": [ways, 2 * gates * hidden],
        "initial_h": state,
        "initial_c": state,
        "P": [ways, 3 * hidden],
    }
    optional = {name: d.optional(name, shape, WEIGHTS) for name, shape in shapes.items() if d.has(name)}
    weights = [d.tensor([ways, gates * hidden, size], WEIGHTS) for size in (x.shape[2], hidden)]
    return d.call(x, *weights, hidden_size=hidden, outputs=d.size(1, len(d.schema.outputs)), **optional)
