"""A result of every step of a loop, collected in time that is linear in the number of steps.

The loop carries one vector. IREE copies a loop's state before any op reads or updates it, but not the result
of a branch. So each step asks in a branch whether the vector has room, and writes into what comes out.
"""

from __future__ import annotations

from collections.abc import Sequence

from iree.compiler import ir

from harness.lowering.core import kernel
from harness.lowering.core.builder import DYNAMIC, current
from harness.lowering.core.control import IN_PLACE, opaque
from harness.lowering.core.creation import full
from harness.lowering.core.dims import Dim, is_static, less, nonnegative, product
from harness.lowering.core.dtypes import DType
from harness.lowering.core.layout import flatten
from harness.lowering.core.slicing import concat, insert, narrow
from harness.lowering.core.tensor import Tensor

_SMALL = 4096  # elements, which are cheaper to copy at every step than to branch for


def empty_stack(steps: Dim | None, shape: Sequence[Dim], dtype: DType) -> Tensor:
    """The loop's first state, for results of this shape. `steps` is None unless the loop takes so many."""
    total = None if steps is None else steps * product(shape)
    return full([total if isinstance(total, int) and total <= _SMALL else 0], 0, dtype)


def put_on_stack(stack: Tensor, x: Tensor, position: Dim, steps: Dim | None) -> Tensor:
    """The next state, which has `x` as the result number `position`."""
    start, end = position * x.size, (position + 1) * x.size
    if x.size == 0 or (is_static(stack.size) and stack.size != 0):
        return insert(stack, flatten(x), [start])
    roomy = _with_room(stack, end, 2 * end if steps is None else steps * x.size)
    written = insert(roomy, flatten(x), [start])
    written.memo[IN_PLACE] = True
    return written


def stacked(stack: Tensor, steps: Dim, shape: Sequence[Dim]) -> Tensor:
    """The results along a new first axis, from the loop's last state."""
    return narrow(stack, 0, 0, steps * product(shape)).reshape([steps, *shape])


def _with_room(stack: Tensor, needed: Dim, room: Dim) -> Tensor:
    """`stack` itself if it has `needed` elements, else a copy with `room` for more."""
    builder = current()
    type_ = ir.RankedTensorType.get([DYNAMIC], builder.element(stack.dtype))
    is_full, value = builder.flag(less(stack.size, needed)), stack.value
    with builder.inside(builder.scope.child()) as grow:
        more = full([nonnegative(opaque(room) - stack.size)], 0, stack.dtype)
        grow.create("scf.yield", [kernel.cast(concat([stack, more]).value, type_)])
    with builder.inside(builder.scope.child()) as keep:
        keep.create("scf.yield", [kernel.cast(value, type_)])
    [result] = builder.scope.create("scf.if", [is_full], [type_], [grow, keep])
    return Tensor.of(result, [None], stack.dtype)
