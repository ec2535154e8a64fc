"""Turns an expression into the body of one `linalg.generic`."""

from __future__ import annotations

import functools
from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, TypeAlias

import numpy as np
from iree.compiler import ir

from harness.lowering.core import scalar
from harness.lowering.core.builder import Scope, current, i64_attribute, per_module, segments, workaround
from harness.lowering.core.dims import Dim, Shape, Sym
from harness.lowering.core.dtypes import DType, int64
from harness.lowering.core.nodes import (
    Affine,
    Buffer,
    Constant,
    Gather,
    Iota,
    Iteration,
    IterationResult,
    Pointwise,
    Variable,
    View,
    fill_of,
)

if TYPE_CHECKING:
    from harness.lowering.core.tensor import Tensor

_INLINE_DEPTH = 3  # a deeper expression is stored before it is indexed, rather than recomputed at each use


@dataclass(frozen=True)
class Computed:
    """An index that is not a sum of loop indices."""

    value: ir.Value


Point: TypeAlias = tuple[Affine | Computed, ...]


def store(x: Tensor) -> ir.Value:
    """`x` as an MLIR tensor."""
    if isinstance(x.node, Buffer):
        return x.node.value
    return current().scope.once(x.node, lambda: _store(x))


def _store(x: Tensor) -> ir.Value:
    builder = current()
    if 0 in x.shape:
        return builder.empty(x.shape, x.dtype)
    if isinstance(x.node, Constant) and (array := x.node.array).dtype != object:
        if array.dtype != np.complex128 or not workaround("complex-constants"):
            return builder.dense(array, x.dtype)
        parts = tuple(type(x)(Constant(part), x.shape, x.dtype.real) for part in (array.real, array.imag))
        x = type(x)(Pointwise("complex", parts), x.shape, x.dtype)
    if (source := _lone_element(x)) is not None and workaround("single-element"):
        return reshaped(store(source), x.shape, x.dtype)
    return store_together([x])[0]


def _lone_element(x: Tensor) -> Tensor | None:
    """The tensor of one element to which `x` only gives other axes, if it is one."""
    source = x
    while isinstance(source.node, View):
        source = source.node.source
    return source if source is not x and x.rank > 1 and source.rank and x.size == source.size == 1 else None


def store_together(tensors: Sequence[Tensor]) -> list[ir.Value]:
    """Tensors of one shape, from one kernel."""
    shape = tensors[0].shape
    kernel = Kernel(shape)
    results = [kernel.element(x, kernel.point) for x in tensors]
    outputs = [_destination(shape, x.dtype) for x in tensors]
    kernel.accumulators(outputs)
    return kernel.finish(results, outputs)


def cast(value: ir.Value, type_: ir.Type) -> ir.Value:
    return value if value.type == type_ else current().scope.op("tensor.cast", [value], type_)


def reshaped(value: ir.Value, shape: Shape, dtype: DType) -> ir.Value:
    builder = current()

    def make() -> ir.Value:
        sizes = list(map(builder.index, shape))
        target = builder.scope.op(
            "tensor.from_elements", sizes, ir.RankedTensorType.get([len(shape)], ir.IndexType.get())
        )
        return builder.scope.op("tensor.reshape", [value, target], builder.tensor_type(shape, dtype))

    return builder.scope.once((value, shape), make)


def unfused(x: Tensor) -> ir.Value:
    """`x` with a first axis of size 1, added by an op that IREE fuses nothing through."""
    return reshaped(store(x), (1, *x.shape), x.dtype)


def _destination(shape: Shape, dtype: DType) -> ir.Value:
    builder = current()
    return builder.scope.once(("empty", shape, dtype), lambda: builder.empty(shape, dtype))


def filled(shape: Shape, value: object, dtype: DType) -> ir.Value:
    builder = current()

    def make() -> ir.Value:
        body, element = builder.scope.child(), builder.element(dtype)
        body.create("linalg.yield", [body.argument(element)])
        body.argument(element)
        empty = _destination(shape, dtype)
        operands = [builder.scope.scalar(value, dtype), empty]
        sizes = ir.DenseI32ArrayAttr.get([1, 1])
        return builder.scope.create("linalg.fill", operands, [empty.type], [body], operandSegmentSizes=sizes)[
            0
        ]

    return builder.scope.once(("fill", shape, dtype, repr(value)), make)


@functools.cache
def identity(rank: int) -> tuple[Affine, ...]:
    return tuple(((axis, 1),) for axis in range(rank))


def _is_loop(index: Affine | Computed) -> bool:
    return isinstance(index, tuple) and len(index) == 1 and index[0][1] == 1


def _is_shallow(x: Tensor, depth: int = _INLINE_DEPTH) -> bool:
    match x.node:
        case View(source):
            return _is_shallow(source, depth)
        case Pointwise(_, operands):
            return depth > 0 and all(_is_shallow(operand, depth - 1) for operand in operands)
        case Gather(_, indices):  # IREE makes a slice of it, if it is stored
            return all(map(_is_loop_or_uniform, indices)) and workaround("column-slices")
    return isinstance(x.node, Buffer | Constant | Iota)


def _is_loop_or_uniform(index: Tensor) -> bool:
    return isinstance(index.node, Iota) or fill_of(index) is not None


class Kernel:
    """A `linalg.generic` over `shape`, whose operands are found while its body is written."""

    def __init__(self, shape: Shape, reduced: Sequence[int] = ()) -> None:
        self.builder = current()
        self.shape = shape
        self.reduced = reduced
        self.point: Point = identity(len(shape))
        self.body = self.scope = Scope(self.builder, self.builder.new_block())
        self.inputs: list[tuple[ir.Value, tuple[Affine, ...]]] = []

    def element(self, x: Tensor, point: Point) -> ir.Value:
        key = x.node if isinstance(x.node, Variable) else (x.node, point)
        scope = self.scope
        if (value := scope.find(key)) is None:
            value = scope.known[key] = self._element(x, point)
        return value

    def bind(self, variables: Sequence[Tensor], values: Sequence[ir.Value]) -> None:
        self.scope.known.update(zip((x.node for x in variables), values, strict=True))

    def _element(self, x: Tensor, point: Point) -> ir.Value:
        scope = self.scope
        if 0 in x.shape:
            return scope.scalar(0, x.dtype)
        match x.node:
            case Constant(array) if array.dtype == object:
                return self._run_time_integer(array, x.dtype, point)
            case Constant(array) if array.size == 1:
                return scope.scalar(array.flat[0], x.dtype)
            case Buffer() | Constant():
                return self._load(x, point)
            case Iota(axis):
                return scope.op("arith.index_cast", [self._index(point[axis])], self.builder.element(int64))
            case Pointwise(op, operands):
                values = [self.element(operand, point) for operand in operands]
                return scalar.emit(scope, op, values, operands[-1].dtype, x.dtype)
            case View(source, indices):
                inner = tuple(self._combine(terms, point) for terms in indices)
                windowed = any(len(terms) > 1 for terms in indices)
                return self._read(source, inner) if windowed else self.element(source, inner)
            case Gather(source, tensors):
                return self._read(source, tuple(self._position(index, point) for index in tensors))
            case IterationResult(iteration, position):
                return scope.once((iteration, point), lambda: self._iterate(iteration, point))[position]
        raise TypeError("the state of `iterate` or `reduce` may only be used elementwise, or as an index")

    def _read(self, source: Tensor, point: Point) -> ir.Value:
        return self.element(source, point) if _is_shallow(source) else self._load(source, point)

    def _load(self, x: Tensor, point: Point) -> ir.Value:
        value, type_ = store(x), self.builder.element(x.dtype)
        affine = tuple(index for index in point if isinstance(index, tuple))
        if len(affine) < len(point) or not all(map(self._spans, affine, x.shape)):
            if isinstance(x.node, Buffer) and x.node.direct is not None:
                return self.element(x.node.direct, point)
            if (
                self.scope is not self.body
                and not isinstance(x.node, Constant)
                and workaround("loop-operands")
            ):
                value, point = unfused(x), ((), *point)
            return self.scope.op("tensor.extract", [value, *map(self._index, point)], type_)
        if self._skips_elements(x, affine) and workaround("partial-reads"):
            value, affine = unfused(x), ((), *affine)
        return self.body.once((value, affine), lambda: self._input(value, affine))

    def _skips_elements(self, x: Tensor, indices: tuple[Affine, ...]) -> bool:
        """Whether this is an elementwise kernel that may leave some of a computed tensor unread."""
        if indices == self.point or self.reduced or isinstance(x.node, Constant):
            return False
        loops = [loop for index in indices for loop, _ in index if self.shape[loop] != 1]
        return len(set(loops)) < len(loops) or not all(map(self._reaches_all, indices, x.shape))

    def _reaches_all(self, index: Affine, size: Dim) -> bool:
        if _is_loop(index):
            return self.shape[index[0][0]] == size
        reach: Dim = 1
        for loop, step in sorted(index, key=lambda term: term[1]):
            if self.shape[loop] != 1 and step > (reach if isinstance(reach, int) else 1):
                return False
            reach = reach + step * (self.shape[loop] - 1)
        return reach == size

    def _spans(self, index: Affine, size: object) -> bool:
        """Whether an operand may be indexed so: linalg takes a bare loop index to cover the whole axis."""
        if len(index) > 1 and workaround("single-window"):
            index = tuple(term for term in index if self.shape[term[0]] != 1)
        if not index:
            return size == 1
        return not _is_loop(index) or self.shape[index[0][0]] == size

    def _input(self, value: ir.Value, indices: tuple[Affine, ...]) -> ir.Value:
        self.inputs.append((value, indices))
        return self.body.argument(value.type.element_type)

    def _run_time_integer(self, array: np.ndarray, dtype: DType, point: Point) -> ir.Value:
        scope, type_ = self.scope, self.builder.element(int64)
        values = [
            self.builder.scope.op("arith.index_cast", [self.builder.index(item)], type_)
            if isinstance(item, Sym)
            else scope.scalar(item, int64)
            for item in array.flat
        ]
        result = values.pop()
        if values:
            strides = [int(np.prod(array.shape[axis + 1 :])) for axis in range(array.ndim)]
            position = self._index(self._combine(tuple(enumerate(strides)), point))
            for offset, value in enumerate(values):
                result = scope.arith(
                    "select", scope.compare("eq", position, scope.index(offset)), value, result
                )
        return scalar.emit(scope, "convert", [result], int64, dtype)

    def _position(self, index: Tensor, point: Point) -> Affine | Computed:
        match index.node:
            case Iota(axis):
                return point[axis]
            case View(source, indices):
                return self._position(source, tuple(self._combine(terms, point) for terms in indices))
        return Computed(self.scope.op("arith.index_cast", [self.element(index, point)], ir.IndexType.get()))

    def _combine(self, terms: Affine, point: Point) -> Affine | Computed:
        total: dict[int, int] = {}
        for axis, factor in terms:
            index = point[axis]
            if isinstance(index, Computed):
                return Computed(self._sum([(self._index(point[a]), c) for a, c in terms]))
            for loop, coefficient in index:
                total[loop] = total.get(loop, 0) + coefficient * factor
        return tuple(total.items())

    def _sum(self, terms: Sequence[tuple[ir.Value, int]]) -> ir.Value:
        scope = self.scope
        values = [value if c == 1 else scope.arith("muli", value, scope.index(c)) for value, c in terms]
        return functools.reduce(functools.partial(scope.arith, "addi"), values) if values else scope.index(0)

    def _index(self, index: Affine | Computed) -> ir.Value:
        if isinstance(index, Computed):
            return index.value
        return self._sum([(self._loop_index(loop), coefficient) for loop, coefficient in index])

    def _loop_index(self, loop: int) -> ir.Value:
        # `linalg.index` must sit directly in the generic, not in a loop inside it.
        return self.body.once(
            loop, lambda: self.body.op("linalg.index", [], ir.IndexType.get(), dim=i64_attribute(loop))
        )

    def _iterate(self, iteration: Iteration, point: Point) -> list[ir.Value]:
        outer = self.scope
        initial = [self.element(x, point) for x in iteration.initial]
        types = [value.type for value in initial]
        test, step = outer.child(), outer.child()
        self.scope = test
        state = [test.argument(type_) for type_ in types]
        self.bind(iteration.state, state)
        test.create("scf.condition", [self.element(iteration.condition, point), *state])
        self.scope = step
        self.bind(iteration.state, [step.argument(type_) for type_ in types])
        step.create("scf.yield", [self.element(x, point) for x in iteration.updated])
        self.scope = outer
        return outer.create("scf.while", initial, types, [test, step])

    def accumulators(self, outputs: Sequence[ir.Value]) -> list[ir.Value]:
        """Closes the list of inputs, and gives the body's argument for each output."""
        if missing := [loop for loop in self.reduced if not self._covers(loop)]:
            # linalg reads a loop's extent off an operand, as the named pooling ops do off their window.
            extent = self.builder.empty([self.shape[loop] for loop in missing], int64)
            self._input(extent, tuple(((loop, 1),) for loop in missing))
        return [self.body.argument(output.type.element_type) for output in outputs]

    def _covers(self, loop: int) -> bool:
        return any(((loop, 1),) in indices for _, indices in self.inputs)

    def finish(self, results: Sequence[ir.Value], outputs: Sequence[ir.Value]) -> list[ir.Value]:
        self.body.create("linalg.yield", results)
        form = (
            len(self.shape),
            tuple(self.reduced),
            tuple([indices for _, indices in self.inputs]),
            len(outputs),
        )
        return self.builder.scope.create(
            "linalg.generic",
            [*(value for value, _ in self.inputs), *outputs],
            [output.type for output in outputs],
            [self.body],
            **_generic_attributes(*form),
        )


@per_module
def _generic_attributes(
    rank: int, reduced: Sequence[int], inputs: Sequence[Sequence[Affine]], outputs: int
) -> dict[str, Any]:
    kept = tuple(((loop, 1),) for loop in range(rank) if loop not in reduced)
    kinds = ["reduction" if loop in reduced else "parallel" for loop in range(rank)]
    return {
        "indexing_maps": ir.ArrayAttr.get([affine_map(rank, each) for each in (*inputs, *[kept] * outputs)]),
        "iterator_types": ir.ArrayAttr.get(
            [ir.Attribute.parse(f"#linalg.iterator_type<{k}>") for k in kinds]
        ),
        "operandSegmentSizes": segments(inputs, range(outputs)),
    }


@per_module
def affine_map(loops: int, indices: Sequence[Affine]) -> ir.Attribute:
    zero = ir.AffineConstantExpr.get(0)
    sums = [sum((ir.AffineDimExpr.get(loop) * c for loop, c in terms), zero) for terms in indices]
    return ir.AffineMapAttr.get(ir.AffineMap.get(loops, 0, sums))
