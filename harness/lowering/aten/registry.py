"""Rules and decompositions for PyTorch ops.

A rule is a function on our tensors, whose parameters are those of the op's schema:

    @rule(aten.leaky_relu)
    def leaky_relu(x: Tensor, slope: Operand) -> Tensor:
        return where(x > 0, x, x * slope)

- A packet (`aten.add`) stands for all of its overloads, and an overload (`aten.add.Scalar`) goes before it.
  In-place, `out=` and `_copy` forms follow from the plain op.
- Positional arguments come in the schema's order, all of them, with defaults filled in. Keyword-only ones
  come by name; a rule may leave out `dtype` and those that only say where a result lives (`device`, ...).
- A size is an int or a `Sym`, a dtype is a `DType`, and a float that is known only at run time is a 0-d
  tensor. `int[2]` given as one int comes as two. As in PyTorch, a number may stand for a tensor.
- The keyword `result: DType` asks for the type of the (first) result. Results are cast to their types anyway.
- Several results are a tuple or a list. None stands for zeros, or for one that is not asked for.
- `NotImplemented` leaves this use of the op to its decomposition, and `raise Refuse(reason)` refuses it.
"""

from __future__ import annotations

from collections.abc import Callable
from contextvars import ContextVar
from dataclasses import dataclass
from typing import Any, TypeVar

import torch

from harness.lowering.core.tensor import Tensor

aten: Any = torch.ops.aten
prims: Any = torch.ops.prims

Function = TypeVar("Function", bound=Callable[..., Any])


@dataclass(frozen=True)
class Rule:
    function: Callable[..., Any]
    promote: bool = False
    inverse: Callable[..., Tensor] | None = None


RULES: dict[str, Rule] = {}
DECOMPOSITIONS: dict[str, Callable[..., Any]] = {}
REPLACED: list[str] = []  # ops whose rule a later one took the place of
OWN_TYPES: set[Callable[..., Any]] = set()  # decompositions of ops whose fake kernel gives the wrong types

writer: ContextVar[Callable[[Tensor, Tensor], None]] = ContextVar("writer")


def _key(op: Any) -> str:
    op = getattr(op, "_opoverload", op)  # what `torch.library.custom_op` returns
    if isinstance(op, torch._ops.OpOverload | torch._ops.OpOverloadPacket):
        return str(op)
    if isinstance(op, str) and ("::" in op or "." in op):
        return op.replace("::", ".")
    raise TypeError(f"{op!r} is not an op: give torch.ops.LIBRARY.NAME, a custom op, or 'LIBRARY::NAME'")


def rule(
    *ops: Any, promote: bool = False, inverse: Callable[..., Tensor] | None = None
) -> Callable[[Function], Function]:
    """Registers a rule. With `promote`, its tensor arguments come in the type of the result.

    For a view, `inverse(base, new, *arguments)` gives the base after the view is overwritten with `new`.
    Without it, such a write is a scatter.
    """
    keys = list(map(_key, ops))

    def register(function: Function) -> Function:
        REPLACED.extend(key for key in keys if key in RULES)
        RULES.update(dict.fromkeys(keys, Rule(function, promote, inverse)))
        return function

    return register


def decomposition(*ops: Any) -> Callable[[Function], Function]:
    """Registers a function that computes an op with other PyTorch ops. It runs on fake tensors."""
    keys = list(map(_key, ops))

    def register(function: Function) -> Function:
        DECOMPOSITIONS.update(dict.fromkeys(keys, function))
        return function

    return register


def mutate(argument: Tensor, new: Tensor) -> None:
    """Overwrites an argument of the running rule, as batch norm does its running statistics.

    A rule that is registered for an in-place op (`aten.uniform_`) just returns the new value.
    """
    writer.get()(argument, new)


def _find(table: dict[str, Any], op: Any) -> Any:
    if str(op) in table or any(formal.is_out for formal in op._schema.arguments):
        return table.get(str(op))
    return table.get(str(op.overloadpacket))


def find_rule(op: Any) -> Rule | None:
    return _find(RULES, op)


def find_decomposition(op: Any) -> Callable[..., Any] | None:
    return _find(DECOMPOSITIONS, op)
