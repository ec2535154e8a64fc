"""Branches and loops: over whole tensors on the host, and for each element inside a kernel."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any, TypeAlias

from iree.compiler import ir

from harness.lowering.core import folding, kernel
from harness.lowering.core.builder import DYNAMIC, Scope, current, workaround
from harness.lowering.core.creation import as_tensor, full, grid
from harness.lowering.core.dims import ANY, Dim, Shape, Sym, is_static, less, nonnegative, symbol
from harness.lowering.core.dtypes import DType, bool_
from harness.lowering.core.nodes import (
    Gather,
    Iteration,
    IterationResult,
    Pointwise,
    Variable,
    fill_of,
)
from harness.lowering.core.tensor import Operand, Tensor
from harness.lowering.errors import Malformed, NeedsShapes

Carried: TypeAlias = "Tensor | Dim"
IN_PLACE = "in place"  # marks in its `memo` a loop state that has an allocation of its own, and must keep it


class RanksDiffer(NeedsShapes):
    """Raised when a branch or a loop would give one value two ranks, which MLIR cannot express."""


class _Slot:
    """What is known of a value that comes from several places. A size is None where they disagree."""

    def __init__(self, first: Carried, *, in_loop: bool = False) -> None:
        self.in_loop = in_loop
        self.dtype: DType | None = first.dtype if isinstance(first, Tensor) else None
        self.shape: list[Dim | None] = list(first.shape) if isinstance(first, Tensor) else []

    def admit(self, other: Carried) -> bool:
        """Widens the slot to hold `other` too, and says whether that changed it."""
        if not isinstance(other, Tensor):
            return False
        if other.dtype != self.dtype:
            raise Malformed(f"one value is both {self.dtype} and {other.dtype}")
        if other.rank != len(self.shape):
            raise RanksDiffer(f"one value has both rank {len(self.shape)} and rank {other.rank}")
        before = self.shape
        self.shape = [a if a == b else None for a, b in zip(before, other.shape, strict=True)]
        return before != self.shape

    @property
    def type(self) -> ir.Type:
        if self.dtype is None:
            return ir.IndexType.get()
        sizes = [dim if isinstance(dim, int) else DYNAMIC for dim in self.shape]
        return ir.RankedTensorType.get(sizes, current().element(self.dtype))

    def put(self, item: Carried, *, first: bool = False) -> ir.Value:
        """`first` is for the first of the two places: the state that a loop starts with, or `then`."""
        if not isinstance(item, Tensor):
            return current().index(item)
        entering = first and self.in_loop
        if not first and item.memo.get(IN_PLACE):
            return kernel.cast(item.value, self.type)
        if self.in_loop and None in self.shape and workaround("opaque-sizes"):
            pairs = zip(item.shape, self.shape, strict=True)
            shape = [opaque(dim) if known is None else dim for dim, known in pairs]
            item = Tensor(Gather(item.settled(), tuple(grid(shape))), shape, item.dtype)
        if is_static(*item.shape):
            isolate = entering and _is_computed(item) and workaround("loop-entry")
        else:
            isolate = workaround("isolated-state") or (entering and workaround("loop-entry"))
        return kernel.cast(_isolated(item, first) if isolate else item.value, self.type)

    def get(self, value: ir.Value) -> Carried:
        return symbol(value, ANY) if self.dtype is None else Tensor.of(value, self.shape, self.dtype)


def opaque(dim: Dim) -> Dim:
    """`dim`, hidden from the compiler's analysis of ranges.

    IREE's range analysis keeps its first estimate of an aligned size when a later one overflows. So a size
    that starts out constant and then grows gets too small a buffer.
    """
    return dim + _opaque_zero() if workaround("opaque-sizes") else dim


def opaque_result(dim: Dim) -> Dim:
    """`opaque` for what a loop gives. It has a zero of its own, which no loop has started with.

    IREE's bytecode can put a loop's result in the register of its first value while that is still needed.
    """
    return dim + _opaque_zero(5) if workaround("opaque-sizes") else dim


def _opaque_zero(start: int = 3) -> Dim:
    def halved() -> Dim:
        return loop([start], lambda n: less(0, n), lambda n: [n // 2])[0]

    return current().scope.once(("opaque zero", start), halved)


def _is_computed(x: Tensor) -> bool:
    fill = fill_of(x)
    return x.size != 0 and folding.fold(x if fill is None else fill) is None


def _isolated(x: Tensor, first: bool) -> ir.Value:
    """A copy of `x` that is scheduled and allocated on its own, in a branch that is always taken.

    IREE packs the results of neighbouring kernels into one allocation. Its range analysis gives up on an
    offset into it that may overflow, and where control flow joins, it takes that offset to be the other
    side's 0. It also schedules the kernel that makes a loop's first state with those after the loop.
    """
    builder, source = current(), x.settled()
    zero, original = _opaque_zero(), source.value
    # A condition of its own, or neighbouring branches are merged, and their copies made together after all.
    scope, number = builder.scope, len(builder.generations) + 1
    always = scope.compare(
        "eq", scope.arith("muli", builder.index(zero), scope.index(number)), scope.index(0)
    )
    with builder.inside(builder.scope.child()) as taken:
        # Two copies that looked alike would be merged into one block, and IREE's bytecode mixes up the
        # registers when a branch passes both 32- and 64-bit integers.
        copy = _unfoldable_copy(source, zero if first else zero * zero).value
        taken.create("scf.yield", [copy])
    with builder.inside(builder.scope.child()) as never:
        never.create("scf.yield", [original])
    return builder.scope.create("scf.if", [always], [copy.type], [taken, never])[0]


def _unfoldable_copy(x: Tensor, zero: Dim) -> Tensor:
    """Not by indexing where that can be helped, as IREE cannot index a slice with gaps."""
    if not x.dtype.is_complex:
        operands = (full(x.shape, less(zero, 1), bool_), x, full(x.shape, 0, x.dtype))
        return Tensor(Pointwise("select", operands), x.shape, x.dtype)
    if x.rank == 0:
        return x
    first, *others = grid(x.shape)
    clamped = Tensor(Pointwise("min", (first, full(x.shape, x.shape[0] - 1 + zero))), x.shape, first.dtype)
    return Tensor(Gather(x, (clamped, *others)), x.shape, x.dtype)


def in_step(tensors: Sequence[Tensor]) -> list[ir.Value]:
    """Tensors that are about to be put into one. Those older than a loop or branch behind another are copied.

    IREE has a kernel write straight into the joined tensor. For that it moves what makes the other parts up
    before the kernel, and leaves behind the values that a loop or a branch among it reads.
    """
    values, known = [x.value for x in tensors], current().generations
    newest = max(known.get(value, 0) for value in values)
    for i, (x, value) in enumerate(zip(tensors, values, strict=True)):
        made = isinstance(value, ir.OpResult) and _is_computed(x)
        if made and known.get(value, 0) < newest and workaround("join-order"):
            values[i] = _unfoldable_copy(Tensor.of(value, x.shape, x.dtype), _opaque_zero()).value
    return values


def fence() -> None:
    """Keeps the kernels after a loop from being scheduled with those before it, by a check that always holds.

    IREE's scheduler follows a tensor through one loop that reads it, and loses it at a second. It moves
    nothing across a side effect.
    """
    if workaround("chained-loops"):
        current().require(less(_opaque_zero(), 1), "a loop has ended")


def _flag(condition: Carried) -> Dim:
    return condition.item() if isinstance(condition, Tensor) else condition


def _put(slots: Sequence[_Slot], items: Sequence[Carried], *, first: bool = False) -> list[ir.Value]:
    return [slot.put(item, first=first) for slot, item in zip(slots, items, strict=True)]


def _get(slots: Sequence[_Slot], values: Sequence[ir.Value]) -> list[Any]:
    return [slot.get(value) for slot, value in zip(slots, values, strict=True)]


def cond(
    condition: Carried, then: Callable[[], Sequence[Carried]], otherwise: Callable[[], Sequence[Carried]]
) -> list[Any]:
    """Runs one of two branches. Their results must agree in dtype and rank, not in sizes."""
    builder = current()
    flag = _flag(condition)
    if not isinstance(flag, Sym):
        return list(then() if flag else otherwise())
    predicate = builder.flag(flag)
    branches = []
    for branch in (then, otherwise):
        with builder.inside(builder.scope.child()) as scope:
            branches.append((scope, branch()))
    if len(branches[0][1]) != len(branches[1][1]):
        raise Malformed("the branches give different numbers of results")
    slots = [_Slot(item) for item in branches[0][1]]
    for slot, item in zip(slots, branches[1][1], strict=True):
        slot.admit(item)
    for scope, items in branches:
        with builder.inside(scope):
            scope.create("scf.yield", _put(slots, items, first=scope is branches[0][0]))
    types = [slot.type for slot in slots]
    return _get(slots, builder.scope.create("scf.if", [predicate], types, [scope for scope, _ in branches]))


class _StepCounter:
    """One more value that a loop carries, if a random op inside it needs new numbers at each step."""

    def __init__(self) -> None:
        self.wanted = False

    def value(self, scope: Scope) -> ir.Value:
        self.wanted = True
        return scope.once(self, lambda: scope.argument(ir.IndexType.get()))

    @contextmanager
    def offered(self, scope: Scope) -> Iterator[None]:
        scope.builder.loops.append(lambda: symbol(self.value(scope)))
        try:
            yield
        finally:
            scope.builder.loops.pop()


def loop(
    state: Sequence[Carried], condition: Callable[..., Carried], body: Callable[..., Sequence[Carried]]
) -> list[Any]:
    """`while condition(*state): state = body(*state)`. Sizes may change from step to step, ranks may not.

    `body` is traced again each time that a size turns out to change, so it must have no side effects.
    """
    # Tensors go first. Integers that only the condition reads are dropped from the loop's results, and IREE's
    # stream passes crash if that moves a tensor.
    order = sorted(range(len(state)), key=lambda position: not isinstance(state[position], Tensor))

    def inwards(items: Sequence[Carried]) -> list[Carried]:
        if len(items) != len(order):
            raise Malformed(f"a loop's body gives {len(items)} values for the {len(order)} that it takes")
        return [items[position] for position in order]

    def outwards(items: Sequence[Carried]) -> list[Carried]:
        return [items[order.index(position)] for position in range(len(order))]

    return outwards(
        _loop(
            inwards(state),
            lambda *items: condition(*outwards(items)),
            lambda *items: inwards(body(*outwards(items))),
        )
    )


def _loop(
    state: Sequence[Carried], condition: Callable[..., Carried], body: Callable[..., Sequence[Carried]]
) -> list[Carried]:
    builder = current()
    slots = [_Slot(item, in_loop=True) for item in state]

    def arguments(scope: Scope) -> list[ir.Value]:
        return [scope.argument(slot.type) for slot in slots]

    changed, counter = True, _StepCounter()
    while changed:
        with builder.inside(builder.scope.child()) as step, counter.offered(step):
            updated = body(*_get(slots, arguments(step)))
            changed = any([slot.admit(item) for slot, item in zip(slots, updated, strict=True)])  # noqa: C419
            results = [] if changed else _put(slots, updated)
    with builder.inside(builder.scope.child()) as test, counter.offered(test):
        values = arguments(test)
        flag = builder.flag(_flag(condition(*_get(slots, values))))
    initial = _put(slots, state, first=True)
    if counter.wanted:
        initial.append(builder.index(0))
        values.append(counter.value(test))
        results.append(step.arith("addi", counter.value(step), step.index(1)))
    test.create("scf.condition", [flag, *values])
    step.create("scf.yield", results)
    types = [value.type for value in initial]
    return _get(slots, builder.scope.create("scf.while", initial, types, [test, step])[: len(slots)])


def repeat(count: Dim, state: Sequence[Carried], body: Callable[..., Sequence[Carried]]) -> list[Any]:
    """`for i in range(count): state = body(i, *state)`."""
    if not isinstance(count, Sym) and count <= 1:
        return list(body(0, *state) if count == 1 else state)
    return loop(
        [0, *state], lambda i, *_: less(i, count), lambda i, *items: [i + 1, *body(nonnegative(i), *items)]
    )[1:]


def iterate(
    shape: Shape,
    state: Sequence[Operand],
    condition: Callable[..., Tensor],
    body: Callable[..., Sequence[Operand]],
) -> list[Tensor]:
    """A while loop that each element of `shape` runs for itself, inside one kernel: a search, a series.

    The state has that shape, and may be used only elementwise and as an index in `take`.
    """
    initial = tuple(as_tensor(item).expand(shape) for item in state)
    variables = tuple(Tensor(Variable(), shape, x.dtype) for x in initial)
    results = zip(body(*variables), initial, strict=True)
    updated = tuple(as_tensor(item, x.dtype).expand(shape) for item, x in results)
    iteration = Iteration(initial, variables, condition(*variables).expand(shape), updated)
    return [Tensor(IterationResult(iteration, i), shape, x.dtype) for i, x in enumerate(initial)]


def together(*tensors: Tensor) -> list[Tensor]:
    """Stores tensors of one shape with one kernel, so that what they share is computed once."""
    if tensors[0].size == 0:
        return list(tensors)
    if folding.fold_all(tensors) is not None:
        return [x.settled() for x in tensors]
    values = kernel.store_together(tensors)
    return [Tensor.of(value, x.shape, x.dtype) for value, x in zip(values, tensors, strict=True)]
