"""What stands in for an op with no rule: the plain form of an in-place or `out=` op, or a decomposition."""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import Any

import torch
import torch._refs.linalg
import torch._refs.nn.functional
import torch._refs.special
from torch._decomp import decomposition_table

from harness.lowering.aten.registry import Rule, aten, find_decomposition, find_rule, prims

STRIDED = (aten.as_strided.default, prims.as_strided.default)  # lowered from their layout, with no rule
_COMPOSITE = torch._C.DispatchKey.CompositeImplicitAutograd


def op_name(op: Any) -> str:
    """As messages give it: `aten.add`."""
    if isinstance(op, torch._ops.OpOverload):
        return str(op.overloadpacket)
    if isinstance(op, torch._ops.HigherOrderOperator):
        return f"higher_order.{op.name()}"
    return getattr(op, "__name__", str(op))


def _parameters(op: Any) -> list[tuple[str, str]]:
    return [(formal.name, str(formal.type)) for formal in op._schema.arguments if not formal.is_out]


def _sibling(op: Any, *names: str) -> Any:
    """The overload under one of these names that takes the same arguments and mutates nothing."""
    wanted = _parameters(op)
    packets = [getattr(getattr(torch.ops, op.namespace), name, None) for name in names]
    overloads = [getattr(packet, name) for packet in packets if packet for name in packet.overloads()]
    pure = [other for other in overloads if not other._schema.is_mutable]
    exact = (other for other in pure if _parameters(other) == wanted)
    # Factories have `dtype` and `device` only in their plain form.
    longer = (
        other
        for other in pure
        if [item for item in _parameters(other) if item[0] not in _PLACEMENT] == wanted
    )
    return next(exact, None) or next(longer, None)


_PLACEMENT = ("dtype", "layout", "device", "pin_memory")


_ACCUMULATING = ("sum", "nansum", "prod", "mean", "nanmean", "cumsum", "cumprod")


def computes_in_type_of_out(plain: Any, op: Any) -> bool:
    """Most ops compute in the type of their operands and cast to that of `out`. Factories and sums do not."""
    if not any(formal.is_out for formal in op._schema.arguments):
        return False
    keywords = {formal.name for formal in plain._schema.arguments if formal.kwarg_only}
    return "dtype" in keywords and ("layout" in keywords or op._opname in _ACCUMULATING)


def is_in_place(op: Any) -> bool:
    formals = op._schema.arguments
    return op._opname.endswith("_") and bool(formals) and formals[0].is_write


@functools.cache
def plain_form(op: Any) -> Any:
    """`add` for `add_` and for `add.out`; None if there is no such op."""
    name = op._opname
    if any(formal.is_out for formal in op._schema.arguments):
        return _sibling(op, name)
    if not is_in_place(op):
        return None
    if name.startswith("__i"):
        return _sibling(op, f"__{name[3:]}")
    return _sibling(op, f"{name}functional", name[:-1])


@functools.cache
def _view_form(op: Any) -> Any:
    return _sibling(op, op._opname.removesuffix("_copy")) if torch.Tag.view_copy in op.tags else None


def rule_for(op: Any) -> Rule | None:
    return find_rule(op) or (_view_form(op) and find_rule(_view_form(op)))


def is_composite(op: Any) -> bool:
    """Whether PyTorch itself runs the op as a series of others."""
    name = op.name()
    return _COMPOSITE in op.py_kernels or (
        torch._C._dispatch_has_kernel(name)
        and torch._C._dispatch_has_kernel_for_dispatch_key(name, _COMPOSITE)
    )


def stock_decomposition(op: Any) -> Callable[..., Any] | None:
    if op._opname.startswith("_foreach_"):
        return _for_each(op)
    if op.namespace == "torch_nn":  # PyTorch's own custom ops, which are written in ATen ops
        return torch._library.custom_ops.OPDEFS[op._name]._init_fn
    if view := _view_form(op):
        return view
    return decomposition_table.get(op) or getattr(op, "impl_aten", None)


def _for_each(op: Any) -> Callable[..., Any] | None:
    name = op._opname.removeprefix("_foreach_")
    single: Any = getattr(aten, {"maximum": "clamp_min", "minimum": "clamp_max"}.get(name, name), None)

    def apply(*args: Any, **kwargs: Any) -> list[torch.Tensor]:
        rows = ([arg[i] if isinstance(arg, list) else arg for arg in args] for i in range(len(args[0])))
        if name in ("addcmul", "addcdiv"):
            return [single(*row[:3], value=row[3] if row[3:] else 1) for row in rows]
        return [single(*row, **kwargs) for row in rows]

    return apply if single else None


def how_lowered(op: Any) -> str:
    """One of "rule", "function" and "none", as far as can be told without trying."""
    if rule_for(op) or op in STRIDED or torch.Tag.inplace_view in op.tags:
        return "rule"
    if find_decomposition(op):
        return "function"
    if plain := plain_form(op):
        return how_lowered(plain)
    return "function" if is_composite(op) or stock_decomposition(op) else "none"
