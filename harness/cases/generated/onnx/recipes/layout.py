"""Ops that make tensors, or move their elements about."""

from __future__ import annotations

import math

import numpy as np
from onnx import helper, numpy_helper

from harness.cases.generated.onnx import numbers
from harness.cases.generated.onnx.draw import MAX_RANK, Draw, recipe
from harness.cases.generated.onnx.graph import Value
from harness.cases.generated.onnx.numbers import ANY, kind_of
from harness.core.dtypes import BY_NAME


@recipe("Reshape")
def reshape(d: Draw) -> list[Value]:
    x = d.x(domain=ANY)
    left, shape = math.prod(x.shape), []
    for _ in range(d.size(0, 3)):
        shape.append(d.dice.one_of([n for n in range(1, max(left, 3) + 1) if left % n == 0]))
        left //= shape[-1]
    shape = d.dice.shuffled([*shape, left])
    if all(shape) and d.maybe("-1"):
        shape[d.size(0, len(shape) - 1)] = -1
    if not d.choice("allowzero"):
        shape = [0 if x.shape[i : i + 1] == (n,) and d.dice.chance(0.5) else n for i, n in enumerate(shape)]
    return d.call(x, shape=shape)


@recipe("Flatten")
def flatten(d: Draw) -> list[Value]:
    x = d.x(domain=ANY)
    return d.call(x, axis=x.rank) if not x.rank or d.dice.chance(0.15) else d.call(x)


@recipe("Transpose")
def transpose(d: Draw) -> list[Value]:
    x = d.x(domain=ANY)
    return d.call(x, perm=d.dice.shuffled(range(x.rank)) if d.pick("perm", (1, 1, 0)) else None)


@recipe("Squeeze")
def squeeze(d: Draw) -> list[Value]:
    shape = d.shape(1)
    shape[d.size(0, len(shape) - 1)] = 1
    x = d.first_if(lambda first: 1 in first.shape) or d.x_of(shape, ANY)
    ones = d.dice.some_of([axis for axis, size in enumerate(x.shape) if size == 1])
    axes = [d.signed(axis, x.rank) for axis in ones] if d.pick("axes", (1, 1, 0)) else None
    [y] = d.call(x, axes=axes)
    # A computed operand's sizes may depend on values, and then no compiler could know the result's rank.
    y.has_declared_rank = axes is None and x.origin == "node"
    return [y]


@recipe("Unsqueeze")
def unsqueeze(d: Draw) -> list[Value]:
    x, count = d.x(domain=ANY), d.size(1, 2)
    return d.call(
        x, axes=[d.signed(a, x.rank + count) for a in d.dice.shuffled(range(x.rank + count))[:count]]
    )


@recipe("Expand")
def expand(d: Draw) -> list[Value]:
    x = d.x(domain=ANY)
    shape = [d.size(1, 3) if size == 1 else d.dice.one_of((size, size, 1)) for size in x.shape]
    return d.call(
        x, shape=d.sizes(d.size(0, 1), 1, 3) + shape if d.maybe("more axes") else shape[x.rank > 1 :]
    )


@recipe("Tile")
def tile(d: Draw) -> list[Value]:
    x = d.x(1, domain=ANY)
    return d.call(x, repeats=[d.dice.one_of((1, 1, 2, 3)) for _ in x.shape])


@recipe("Concat")
def concat(d: Draw) -> list[Value]:
    x = d.x(1, domain=ANY)
    axis, lengths = d.axis(x.rank), d.sizes(d.pick("operands", (1, 1, 2, 0)), 0, 4)
    others = [d.tensor([*x.shape[:axis], n or x.shape[axis], *x.shape[axis + 1 :]], ANY) for n in lengths]
    return d.call(*d.dice.shuffled([x, *others]))


@recipe("Split")
def split(d: Draw) -> list[Value]:
    x = d.x(1, domain=ANY)
    size, count = x.shape[d.axis(x.rank)], d.size(1, 3)
    if d.maybe("split"):
        cuts = sorted(d.sizes(count - 1, 0, size))
        return d.call(x, split=np.diff([0, *cuts, size]).tolist(), outputs=count)
    count = count if size % count == 0 or d.has("num_outputs") else 1
    return d.call(x, num_outputs=count, outputs=count)


@recipe("Slice")
def slice_(d: Draw) -> list[Value]:
    x = d.x(1, domain=ANY)
    with_axes, with_steps = d.maybe("axes"), d.has("steps") and d.maybe("steps")
    axes = d.axes(x.rank) if with_axes else list(range(x.rank))
    steps = [d.dice.one_of((1, 2, 3, -1, -2)) if with_steps else 1 for _ in axes]
    starts, ends = [], []
    for axis, step in zip(axes, steps, strict=True):
        size = x.shape[axis]
        low = d.size(0, max(size - 1, 0) // 2)
        high = d.dice.one_of((size, d.size(min(low + 1, size), size)))
        start, end = (low, high) if step > 0 else (high - 1, low - 1)
        starts.append(d.signed(start, size))
        beyond = d.dice.one_of((size + 1, 2**31 - 1))
        ends.append(
            -beyond if end < 0 else d.dice.one_of((size, beyond)) if end == size else d.signed(end, size)
        )
    return d.call(
        x, starts=starts, ends=ends, axes=axes if with_axes else None, steps=steps if with_steps else None
    )


@recipe("Pad")
def pad(d: Draw) -> list[Value]:
    x = d.x(1, domain=ANY)
    axes = d.axes(x.rank) if d.has("axes") and d.maybe("axes") else None
    sizes = [x.shape[axis] for axis in axes or range(x.rank)]
    constant = d.choice("mode") == "constant"
    pads = [d.size(0, 2 if constant else max(min(2, size - 1), 0)) * d.size(0, 1) for size in sizes * 2]
    fill = numbers.draw(d.dice, d.dtype, ()) if constant and d.maybe("constant_value") else None
    return d.call(x, pads=pads, axes=axes, constant_value=fill, value=fill if fill is None else 1.5)


@recipe("CenterCropPad")
def center_crop_pad(d: Draw) -> list[Value]:
    x = d.x(1, domain=ANY)
    axes = d.axes(x.rank) if d.maybe("axes") else None
    return d.call(
        x, shape=[max(1, x.shape[axis] + d.size(-3, 2)) for axis in axes or range(x.rank)], axes=axes
    )


@recipe("DepthToSpace SpaceToDepth")
def blocks(d: Draw) -> list[Value]:
    block, (batch, channels, height, width) = d.size(2, 3), d.sizes(4, 1, 2)
    scaled = [block * block, 1, 1] if d.op == "DepthToSpace" else [1, block, block]
    return d.call(d.x_of([batch, *np.multiply([channels + 1, height, width], scaled)], ANY), blocksize=block)


@recipe("Trilu")
def trilu(d: Draw) -> list[Value]:
    return d.call(d.x(2, domain=ANY), k=d.size(-2, 2) if d.maybe("k") else None)


@recipe("ReverseSequence")
def reverse_sequence(d: Draw) -> list[Value]:
    x, time = d.x(2, domain=ANY), d.pick("time_axis", (0, 1))
    lengths = d.sizes(x.shape[1 - time], 1, x.shape[time])
    axes = {"time_axis": time, "batch_axis": 1 - time} if time or d.maybe("axes") else {}
    return d.call(x, sequence_lens=lengths, **axes)


@recipe("Shape")
def shape_of(d: Draw) -> list[Value]:
    x = d.x(domain=ANY)
    bounds = {name: d.size(-MAX_RANK, MAX_RANK) for name in ("start", "end") if d.maybe(name)}
    return d.call(x, **bounds)


@recipe("NonZero Size")
def whole_tensor(d: Draw) -> list[Value]:
    return d.call(d.x(int(d.op == "NonZero"), domain=ANY))


@recipe("EyeLike")
def eye_like(d: Draw) -> list[Value]:
    dtype = helper.np_dtype_to_tensor_dtype(BY_NAME[d.type_of(-1)].numpy) if d.maybe("dtype") else None
    return d.call(d.x(2, 2, ANY), k=d.size(-2, 2) if d.maybe("k") else None, dtype=dtype)


@recipe("Constant")
def constant(d: Draw) -> list[Value]:
    return d.call(value=numpy_helper.from_array(numbers.draw(d.dice, d.dtype, d.shape(), ANY)))


@recipe("ConstantOfShape")
def constant_of_shape(d: Draw) -> list[Value]:
    value = numpy_helper.from_array(numbers.draw(d.dice, d.dtype, [1], ANY))
    return d.call(d.given(d.shape()), value=value if d.dtype != "float32" or d.maybe("value") else None)


@recipe("Range")
def range_(d: Draw) -> list[Value]:
    """In quarters, which floats hold exactly."""
    unit = 0.25 if kind_of(d.dtype) == "float" else 1
    start, delta = d.size(-8, 8), d.dice.one_of((1, 2, 3, -1, -3))
    return d.call(
        start=start * unit, limit=(start + delta * d.size(1, 8) + d.size(0, 1)) * unit, delta=delta * unit
    )
