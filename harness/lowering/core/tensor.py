"""The value that rules compute with."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from typing import Any, TypeAlias

import numpy as np
from iree.compiler import ir

from harness.lowering.core import folding, kernel
from harness.lowering.core.builder import current
from harness.lowering.core.dims import ANY, FLAG, Dim, Shape, Sym, is_static, product, symbol
from harness.lowering.core.dtypes import DType, int64
from harness.lowering.core.nodes import Buffer, Constant, Iota, Node, fill_of, has_direct_form
from harness.lowering.errors import Malformed, NeedsShapes

# Python numbers and run-time integers take the type of the tensor that they meet.
Operand: TypeAlias = "Tensor | Sym | bool | int | float | complex"


def _checked(sizes: Shape) -> Shape:
    shape = tuple(dim if isinstance(dim, Sym) else int(dim) for dim in sizes)
    if any(isinstance(dim, int) and dim < 0 for dim in shape):
        raise Malformed(f"the result would have a negative size: {list(shape)}")
    return shape


class Tensor:
    """An immutable tensor of static rank, whose sizes are ints or run-time integers.

    Operators broadcast and build an expression; no MLIR is made until its elements are needed in memory.
    On integers `/` rounds towards zero, while `//` and `%` are Python's.
    """

    __slots__ = ("dtype", "memo", "node", "shape", "wide")
    __array_ufunc__ = None  # so that a NumPy scalar on the left defers to our operators

    def __init__(self, node: Node, shape: Iterable[Dim], dtype: DType, wide: Tensor | None = None) -> None:
        self.node = node
        self.shape: Shape = tuple(shape)
        for dim in self.shape:
            if type(dim) is not Sym and (type(dim) is not int or dim < 0):
                self.shape = _checked(self.shape)
                break
        self.dtype = dtype
        self.wide = (
            wide  # the value before it was rounded to `dtype`, which further arithmetic carries on from
        )
        self.memo: dict[str, Any] = {}

    @staticmethod
    def of(value: ir.Value, shape: Sequence[Dim | None], dtype: DType) -> Tensor:
        """Wraps an MLIR tensor. A size given as None becomes a new run-time integer."""
        scope = current().scope
        sizes = [
            symbol(scope.op("tensor.dim", [value, scope.index(axis)], ir.IndexType.get()))
            if dim is None
            else dim
            for axis, dim in enumerate(shape)
        ]
        return Tensor(Buffer(value), sizes, dtype)

    def __repr__(self) -> str:
        return f"Tensor({list(self.shape)}, {self.dtype})"

    def __bool__(self) -> bool:
        raise TypeError("a tensor has no truth value: use `where`, `cond` or `is None`")

    @property
    def rank(self) -> int:
        return len(self.shape)

    @property
    def size(self) -> Dim:
        return product(self.shape)

    def axis(self, axis: int) -> int:
        """An axis that may count from the end, as one that counts from the start."""
        if not -self.rank <= axis < self.rank:
            raise Malformed(f"axis {axis} is out of range for rank {self.rank}")
        return axis % self.rank

    def iota(self, axis: int) -> Tensor:
        """Each element's index along `axis`."""
        return Tensor(Iota(self.axis(axis)), self.shape, int64)

    @property
    def value(self) -> ir.Value:
        """The MLIR tensor, for primitives."""
        return kernel.store(self)

    def settled(self) -> Tensor:
        """The same elements as a constant or in memory, so that no later use computes them again."""
        if isinstance(self.node, Buffer | Constant):
            return self if self.wide is None else Tensor(self.node, self.shape, self.dtype)
        array = folding.fold(self)
        direct = self if has_direct_form(self) else None  # the compiler sees through a mere copy
        node = Buffer(self.value, direct, fill_of(self)) if array is None else Constant(array)
        return Tensor(node, self.shape, self.dtype)

    def constant(self) -> np.ndarray | None:
        """The elements, if they are known at import."""
        array = folding.fold(self)
        return None if array is None or array.dtype == object else self.dtype.restored(array)

    def dims(self) -> list[Dim]:
        """The elements of a small integer or bool tensor: ints where known, else run-time integers."""
        if not is_static(*self.shape):
            raise NeedsShapes("the length of a shape-like input must be static")
        if (array := folding.fold(self)) is not None:
            return [item if isinstance(item, Sym) else int(item) for item in array.flat]
        return list(current().scope.once(("dims", self.node), self._read_back))

    def _read_back(self) -> list[Dim]:
        scope = current().scope
        value = self.to(int64).value
        span = FLAG if self.dtype.kind == "bool" else ANY
        items = [
            scope.op("tensor.extract", [value, *map(scope.index, point)], value.type.element_type)
            for point in np.ndindex(*map(int, self.shape))
        ]
        return [symbol(scope.op("arith.index_cast", [item], ir.IndexType.get()), span) for item in items]

    def item(self) -> Dim:
        """The only element of an integer or bool tensor."""
        return self.scalar().dims()[0]

    def scalar(self) -> Tensor:
        """A tensor of one element, as one of rank 0."""
        return layout.squeeze(self, range(self.rank)) if self.shape else self

    def to(self, dtype: DType) -> Tensor:
        return self if dtype is self.dtype and self.wide is None else casts.convert(self, dtype)

    def widened(self) -> Tensor:
        """This tensor in the type that arithmetic is done in: float32 for the smaller floats."""
        return self.to(self.dtype.compute)

    def reshape(self, shape: Iterable[Dim]) -> Tensor:
        return layout.reshape(self, tuple(shape))

    def permute(self, order: Iterable[int]) -> Tensor:
        return layout.permute(self, tuple(order))

    def expand(self, shape: Iterable[Dim]) -> Tensor:
        return layout.expand(self, tuple(shape))

    def __getitem__(self, key: Any) -> Tensor:
        """NumPy's basic indexing: integers, slices, None and `...`. For tensors as indices, see `take`."""
        return slicing.subscript(self, key if isinstance(key, tuple) else (key,))

    def __add__(self, other: Operand) -> Tensor:
        return elementwise.add(self, other)

    def __radd__(self, other: Operand) -> Tensor:
        return elementwise.add(other, self)

    def __sub__(self, other: Operand) -> Tensor:
        return elementwise.subtract(self, other)

    def __rsub__(self, other: Operand) -> Tensor:
        return elementwise.subtract(other, self)

    def __mul__(self, other: Operand) -> Tensor:
        return elementwise.multiply(self, other)

    def __rmul__(self, other: Operand) -> Tensor:
        return elementwise.multiply(other, self)

    def __truediv__(self, other: Operand) -> Tensor:
        return elementwise.divide(self, other)

    def __rtruediv__(self, other: Operand) -> Tensor:
        return elementwise.divide(other, self)

    def __floordiv__(self, other: Operand) -> Tensor:
        return elementwise.floor_divide(self, other)

    def __rfloordiv__(self, other: Operand) -> Tensor:
        return elementwise.floor_divide(other, self)

    def __mod__(self, other: Operand) -> Tensor:
        return elementwise.modulo(self, other)

    def __neg__(self) -> Tensor:
        return elementwise.negate(self)

    def __abs__(self) -> Tensor:
        return elementwise.absolute(self)

    def __invert__(self) -> Tensor:
        return self ^ (True if self.dtype.kind == "bool" else -1)

    def __and__(self, other: Operand) -> Tensor:
        return elementwise.apply("and", self, other)

    def __or__(self, other: Operand) -> Tensor:
        return elementwise.apply("or", self, other)

    def __xor__(self, other: Operand) -> Tensor:
        return elementwise.apply("xor", self, other)

    def __lshift__(self, other: Operand) -> Tensor:
        """Undefined unless the count is in [0, width); as is `>>`."""
        return elementwise.apply("shl", self, other)

    def __rlshift__(self, other: Operand) -> Tensor:
        return elementwise.apply("shl", other, self)

    def __rshift__(self, other: Operand) -> Tensor:
        return elementwise.apply("shr", self, other)

    def __eq__(self, other: Operand) -> Tensor:  # type: ignore[override]
        return elementwise.equal(self, other)

    def __ne__(self, other: Operand) -> Tensor:  # type: ignore[override]
        return elementwise.not_equal(self, other)

    def __lt__(self, other: Operand) -> Tensor:
        return elementwise.compare("lt", self, other)

    def __le__(self, other: Operand) -> Tensor:
        return elementwise.compare("le", self, other)

    def __gt__(self, other: Operand) -> Tensor:
        return elementwise.compare("lt", other, self)

    def __ge__(self, other: Operand) -> Tensor:
        return elementwise.compare("le", other, self)


# These build on Tensor, and its methods on them.
from harness.lowering.core import casts, elementwise, layout, slicing  # noqa: E402
