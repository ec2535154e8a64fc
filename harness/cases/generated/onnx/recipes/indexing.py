"""Ops that take indices."""

from __future__ import annotations

import math

import numpy as np

from harness.cases.generated.onnx.draw import Draw, recipe
from harness.cases.generated.onnx.graph import Value
from harness.cases.generated.onnx.numbers import ANY, USUAL, kind_of


@recipe("Gather")
def gather(d: Draw) -> list[Value]:
    x = d.x(1, domain=ANY)
    return d.call(
        x, indices=d.indices(d.sizes(d.pick("index rank", (0, 1, 2)), 1, 3), x.shape[d.axis(x.rank)])
    )


@recipe("GatherElements")
def gather_elements(d: Draw) -> list[Value]:
    x = d.x(1, domain=ANY)
    axis = d.axis(x.rank)
    return d.call(x, indices=d.indices([*x.shape[:axis], d.size(), *x.shape[axis + 1 :]], x.shape[axis]))


@recipe("GatherND")
def gather_nd(d: Draw) -> list[Value]:
    x = d.x(1, domain=ANY)
    batch = d.size(0, min(x.rank - 1, 2)) if d.has("batch_dims") and d.maybe("batch_dims") else 0
    limits = np.array(x.shape[batch : d.size(batch + 1, x.rank)])
    indices = d.indices([*x.shape[:batch], *d.sizes(d.size(0, 2), 1, 3), len(limits)], limits)
    return d.call(x, indices=indices, batch_dims=batch or None)


def _reduction(d: Draw) -> str | None:
    """Only numbers can be added or compared."""
    return d.choice("reduction") if kind_of(d.dtype) in ("float", "int", "uint") else None


@recipe("Scatter ScatterElements")
def scatter_elements(d: Draw) -> list[Value]:
    """Two updates go to one place only under a reduction, as the result is open otherwise."""
    reduction = _reduction(d)
    x = d.x(1)
    axis = d.axis(x.rank)
    indices = (
        d.dice.uniform(x.shape).argsort(axis).take(range(d.size(0, x.shape[axis]) or x.shape[axis]), axis)
    )
    if reduction not in (None, "none"):
        indices = d.indices(indices.shape, x.shape[axis])
    return d.call(x, indices=indices, updates=d.tensor(indices.shape), reduction=reduction)


@recipe("ScatterND")
def scatter_nd(d: Draw) -> list[Value]:
    reduction = _reduction(d)
    x = d.x(1)
    depth = d.size(1, x.rank)
    places = d.dice.shuffled(range(math.prod(x.shape[:depth])))[: d.size(1, 4)]
    indices = np.stack(np.unravel_index(np.array(places, np.int64), x.shape[:depth]), -1)
    if reduction not in (None, "none"):
        indices = d.indices([d.size(2, 5), depth], np.array(x.shape[:depth]))
    return d.call(x, indices=indices, updates=d.tensor([len(indices), *x.shape[depth:]]), reduction=reduction)


@recipe("TensorScatter")
def tensor_scatter(d: Draw) -> list[Value]:
    x = d.x(3, 4, ANY)
    axis = d.pick("axis", (None, 1, -1))
    shape, circular = list(x.shape), d.choice("mode") == "circular"
    size = shape[axis or -2]
    length = shape[axis or -2] = d.size(1, max(size, 1))
    starts = d.sizes(x.shape[0], 0, size - (0 if circular else length))
    update = d.tensor(shape, ANY)
    return d.call(x, update, write_indices=starts if d.maybe("write_indices") else None, axis=axis)


@recipe("Compress")
def compress(d: Draw) -> list[Value]:
    x = d.x(1, domain=ANY)
    if d.maybe("axis"):
        return d.call(x, d.tensor([x.shape[d.axis(x.rank)]], dtype="bool"))
    return d.call(x, d.tensor([max(math.prod(x.shape) - d.size(0, 2), 0)], dtype="bool"), axis=None)


@recipe("OneHot")
def one_hot(d: Draw) -> list[Value]:
    depth, shape = d.size(2, 5), d.shape(0, 3)
    indices = d.given(d.indices(shape, depth, signed=kind_of(d.dtype) != "uint"), d.dtype)
    d.axis(len(shape) + 1)
    values = d.type_of(2, ("int64",) if kind_of(d.dtype) == "float" else ("int64", "float32", "string"))
    return d.call(indices, d.given(depth), d.tensor([2], USUAL, values))
