"""Sums of products: matmul and einsum, as the named ops that compilers tune wherever there is one."""

from __future__ import annotations

from collections.abc import Hashable, Sequence

from iree.compiler import ir

from harness.lowering.core import kernel, scalar
from harness.lowering.core.builder import current, segments, workaround
from harness.lowering.core.creation import constant, full
from harness.lowering.core.dims import Dim, Shape, broadcast_dim, product, same_dim
from harness.lowering.core.elementwise import imag, make_complex, promoted, real, rounded
from harness.lowering.core.layout import broadcast_shapes, flatten, squeeze, view, with_shape
from harness.lowering.core.nodes import Constant, fill_of
from harness.lowering.core.reduction import reduce_sum
from harness.lowering.core.tensor import Tensor
from harness.lowering.errors import Malformed

_LOOPS = {
    "linalg.matmul": ((0, 2), (2, 1), (0, 1)),
    "linalg.batch_matmul": ((0, 1, 3), (0, 3, 2), (0, 1, 2)),
}


def contract(name: str, a: Tensor, b: Tensor, shape: Shape, **attributes: ir.Attribute) -> Tensor:
    """A named linalg contraction or convolution. The operands must have the type to accumulate in."""
    if 0 in (*a.shape, *b.shape, *shape):
        return full(shape, 0, a.dtype)
    builder, dtype = current(), a.dtype
    operands = [a.value, b.value, kernel.filled(shape, 0, dtype)]
    body = builder.scope.child()
    x, y, total = (body.argument(builder.element(dtype)) for _ in operands)
    term = scalar.emit(body, "mul", [x, y], dtype, dtype)
    body.create("linalg.yield", [scalar.emit(body, "add", [total, term], dtype, dtype)])
    if name in _LOOPS:  # the parser fills these in, but the builder does not, and IREE crashes without them
        maps = [kernel.affine_map(len(shape) + 1, tuple(((n, 1),) for n in loops)) for loops in _LOOPS[name]]
        attributes["indexing_maps"] = ir.ArrayAttr.get(maps)
    attributes["operandSegmentSizes"] = segments(operands[:2], operands[2:])
    [value] = builder.scope.create(name, operands, [operands[2].type], [body], **attributes)
    return Tensor.of(value, shape, dtype)


def matmul(a: Tensor, b: Tensor) -> Tensor:
    """The matrix product, as in NumPy: vectors are allowed, and batch axes broadcast."""
    if a.rank == 0 or b.rank == 0:
        raise Malformed("a matrix product needs operands of rank 1 or more")
    if a.rank == 1:
        return squeeze(matmul(a[None], b), [-2 if b.rank > 1 else -1])
    if b.rank == 1:
        return squeeze(matmul(a, b[:, None]), [-1])
    (a, b), dtype = promoted(a, b)
    if dtype.is_complex:
        p, q, r, s = real(a), imag(a), real(b), imag(b)
        return make_complex(matmul(p, r) - matmul(q, s), matmul(p, s) + matmul(q, r))
    rows, inner, columns = a.shape[-2], same_dim(a.shape[-1], b.shape[-2]), b.shape[-1]
    a, b = with_shape(a, (*a.shape[:-1], inner)), with_shape(b, (*b.shape[:-2], inner, columns))
    batch = broadcast_shapes(a.shape[:-2], b.shape[:-2])
    if workaround("uniform-matmul") and (sums := _with_uniform(a, b)) is not None:
        return rounded(sums.expand((*batch, rows, columns)), dtype)
    if product(b.shape[:-2]) == 1:
        a = flatten(a, 0, a.rank - 1)
        result = contract("linalg.matmul", a, b.reshape((inner, columns)), (a.shape[0], columns))
    else:
        a, b = (flatten(x.expand((*batch, *x.shape[-2:])), 0, len(batch)) for x in (a, b))
        result = contract("linalg.batch_matmul", a, b, (product(batch), rows, columns))
    return rounded(result.reshape((*batch, rows, columns)), dtype)


def _with_uniform(a: Tensor, b: Tensor) -> Tensor | None:
    """A cheaper product if one matrix holds a single value, so that rows or columns repeat. Else None."""
    for uniform, other, axis in ((a, b, -2), (b, a, -1)):
        if (element := _only_element(uniform)) is not None:
            return reduce_sum(other * element, axis, keepdims=True)
    return None


def _only_element(x: Tensor) -> Tensor | None:
    if isinstance(x.node, Constant) and (array := x.constant()) is not None and array.size > 1:
        first = array.flat[0]
        return constant(first, x.dtype) if first == array.flat[-1] and (array == first).all() else None
    return fill_of(x)


def einsum(terms: Sequence[tuple[Tensor, Sequence[Hashable]]], output: Sequence[Hashable]) -> Tensor:
    """Einstein summation.

    Each term is a tensor with a label for every axis. Sizes under one label broadcast.
    """
    tensors, dtype = promoted(*(x for x, _ in terms))
    labels = [list(names) for _, names in terms]
    sizes: dict[Hashable, Dim] = {}
    for x, names in zip(tensors, labels, strict=True):
        if len(names) != x.rank:
            raise Malformed(f"{len(names)} subscripts for a tensor of rank {x.rank}")
        for name, dim in zip(names, x.shape, strict=True):
            sizes[name] = broadcast_dim([sizes.get(name, 1), dim])
    if not set(output) <= set(sizes) or len(set(output)) < len(output):
        raise Malformed("a subscript of the output repeats, or is in no input")
    operands = [
        (x.expand(sizes[name] for name in names), names) for x, names in zip(tensors, labels, strict=True)
    ]
    while True:
        pair, rest = operands[:2], operands[2:]
        present = list(dict.fromkeys(name for _, names in pair for name in names))
        later = {*output, *(name for _, names in rest for name in names)}
        kept = [name for name in present if name in later] if rest else list(output)
        loops = kept + [name for name in present if name not in kept]
        spread = [
            view(x.settled(), map(sizes.__getitem__, loops), list(map(loops.index, names)))
            for x, names in pair
        ]
        result = reduce_sum(
            spread[0] * spread[1] if len(pair) == 2 else spread[0], range(len(kept), len(loops))
        )
        if not rest:
            return rounded(result, dtype)
        operands = [(result, kept), *rest]
