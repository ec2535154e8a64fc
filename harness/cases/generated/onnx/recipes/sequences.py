"""Ops on sequences of tensors."""

from __future__ import annotations

from onnx import helper

from harness.cases.generated.onnx import numbers
from harness.cases.generated.onnx.draw import Draw, recipe
from harness.cases.generated.onnx.graph import Value
from harness.cases.generated.onnx.numbers import ANY


@recipe("SequenceConstruct")
def construct(d: Draw) -> list[Value]:
    x = d.x(domain=ANY)
    return d.call(x, *(d.tensor(x.shape, ANY) for _ in range(d.size(0, 2))))


@recipe("ConcatFromSequence SequenceAt SequenceErase SequenceInsert SequenceLength")
def on_a_sequence(d: Draw) -> list[Value]:
    x, count = d.x(int(d.op == "ConcatFromSequence"), domain=ANY), d.size(2, 3)
    items = [x, *(d.tensor(x.shape, ANY) for _ in range(count - 1))]
    [sequence] = d.graph.apply("SequenceConstruct", items)
    if d.op == "ConcatFromSequence":
        d.axis(x.rank + d.choice("new_axis"))
    position = d.size(-count, count - 1) if d.op == "SequenceAt" or d.maybe("position") else None
    return d.call(sequence, position=position, tensor=d.tensor(x.shape, ANY))


@recipe("SplitToSequence")
def split(d: Draw) -> list[Value]:
    x = d.x(1, domain=ANY)
    size = x.shape[d.axis(x.rank)]
    first = d.size(0, size)
    return d.call(x, split=d.pick("split", (None, 2)) if not d.maybe("sizes") else [first, size - first])


@recipe("OptionalGetElement OptionalHasElement")
def on_an_optional(d: Draw) -> list[Value]:
    """From opset 18 a plain tensor is an optional that has an element."""
    return d.call(d.x(domain=ANY))


@recipe("SequenceEmpty")
def empty(d: Draw) -> list[Value]:
    code = helper.np_dtype_to_tensor_dtype(numbers.typed([], d.dtype).dtype)
    [sequence] = d.call(dtype=code)
    length = d.graph.apply("SequenceLength", [sequence])
    d.graph.values.remove(sequence)
    return length
