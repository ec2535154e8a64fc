"""Control flow. A body is a short chain of ops that keep their operand's shape and stay bounded."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np
import onnx
from onnx import helper

from harness.cases.generated.onnx import oracle
from harness.cases.generated.onnx.draw import Draw, recipe
from harness.cases.generated.onnx.graph import Value
from harness.cases.generated.onnx.numbers import ANY, WEIGHTS, kind_of

_FOR_FLOATS = ("Tanh", "Sigmoid", "Relu", "Neg", "Abs", "Add", "Sub", "Mul", "Max")


def _chain(d: Draw, x: Value) -> Value:
    """Its other operands come from the scope around the body."""
    if kind_of(x.dtype) != "float" or x.data.dtype.itemsize == 1:
        other = d.tensor(x.shape, ANY)
        picks = x.dtype in ("bool", "int32", "int64", "uint8") and d.graph.opset >= 9
        condition = [d.tensor(x.shape, dtype="bool"), x, other]
        return (d.graph.apply("Where", condition) if picks else d.graph.apply("Identity", [x]))[0]
    for _ in range(d.size(1, 3)):
        op = d.dice.one_of(_FOR_FLOATS)
        others = [d.tensor(x.shape[d.size(0, x.rank) :], WEIGHTS)] if op in _FOR_FLOATS[5:] else []
        [x] = d.graph.apply(op, [x, *others])
    return x


def _body(nodes: list[onnx.NodeProto], inputs: Sequence[Value], outputs: Sequence[Value]) -> onnx.GraphProto:
    """Sizes are left open, as those around it may be."""
    declared = [
        [helper.make_value_info(x.name, oracle.type_of(x.data)) for x in side] for side in (inputs, outputs)
    ]
    for dim in (dim for side in declared for info in side for dim in info.type.tensor_type.shape.dim):
        dim.Clear()
    return helper.make_graph(nodes, "body", declared[0], declared[1])


def _argument(d: Draw, data: np.ndarray, noise: float = 0.0) -> Value:
    return Value(d.graph.fresh_name("argument"), np.asarray(data), "node", noise)


@recipe("If")
def if_(d: Draw) -> list[Value]:
    x, branches = d.x(), {}
    for name in ("then_branch", "else_branch"):
        with d.graph.body() as nodes:
            branches[name] = _body(nodes, [], [_chain(d, x if name == "then_branch" else d.tensor(x.shape))])
    return d.call(d.graph.add(np.array(d.maybe("true")), "input"), **branches)


@recipe("Loop")
def loop(d: Draw) -> list[Value]:
    x = d.x(0, 4)
    step, going, state = (
        _argument(d, np.array(0)),
        _argument(d, np.array(True)),
        _argument(d, x.data, x.noise),
    )
    with d.graph.body() as nodes:
        if d.maybe("an early end"):
            [again] = d.graph.apply("Less", [step, d.given(d.size(0, 2))])
        else:
            [again] = d.graph.apply("Identity", [going])
        results = [_chain(d, state) for _ in range(1 + d.maybe("scan outputs"))]
        body = _body(nodes, [step, going, state], [again, *results])
    return d.call(d.given(d.size(1, 4)), d.given(True, "bool"), x, body=body, outputs=len(results))


@recipe("Scan")
def scan(d: Draw) -> list[Value]:
    x = d.x(1, 4)
    start = d.tensor(x.shape[1:])
    state, item = _argument(d, start.data, start.noise), _argument(d, start.data, x.noise)
    with d.graph.body() as nodes:
        mixed = d.graph.apply("Add", [state, item])[0] if kind_of(x.dtype) == "float" else item
        body = _body(nodes, [state, item], [_chain(d, mixed), _chain(d, state)])
    return d.call(start, x, body=body, num_scan_inputs=1, outputs=2)


@recipe("SequenceMap")
def sequence_map(d: Draw) -> list[Value]:
    x = d.x(0, 4)
    [sequence] = d.graph.apply("SequenceConstruct", [x, d.tensor(x.shape)])
    item = _argument(d, x.data, x.noise)
    with d.graph.body() as nodes:
        # The evaluator does not let this body read the scope around it.
        result = d.graph.apply("Tanh" if kind_of(x.dtype) == "float" else "Identity", [item])
        body = _body(nodes, [item], result)
    return d.call(sequence, body=body)
