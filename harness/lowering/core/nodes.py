"""What a tensor is made of. Only a `Buffer` exists in MLIR; the others are expressions that wait for a use.

`kernel.py` turns an expression into one `linalg.generic`, and `folding.py` evaluates it at import.
"""

from __future__ import annotations

from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, TypeAlias

import numpy as np

if TYPE_CHECKING:
    from harness.lowering.core.tensor import Tensor

# A sum of (axis, coefficient) terms. The empty sum is index 0.
Affine: TypeAlias = tuple[tuple[int, int], ...]


@dataclass(eq=False)
class Buffer:
    value: Any
    direct: Tensor | None = None  # the same elements, in the form to read at computed indices
    fill: Tensor | None = None  # of rank 0, if every element is known to be this one


@dataclass(eq=False)
class Constant:
    """An array of the storage type; or of objects, where some elements are run-time integers (a shape)."""

    array: np.ndarray


@dataclass(eq=False)
class Iota:
    axis: int


@dataclass(eq=False)
class Pointwise:
    """A scalar op of `scalar.py`, on operands that all have the result's shape."""

    op: str
    operands: tuple[Tensor, ...]


@dataclass(eq=False)
class View:
    """Transposes, broadcasts, diagonals and windows: each index into `source` is a sum of result indices."""

    source: Tensor
    indices: tuple[Affine, ...]


@dataclass(eq=False)
class Gather:
    """`source[indices]`, with one in-range int64 tensor of the result's shape for each axis of `source`."""

    source: Tensor
    indices: tuple[Tensor, ...]


@dataclass(eq=False)
class Variable:
    """An argument of the scalar region around it: the state of an `Iteration`, or one side of a reduction."""


@dataclass(eq=False)
class Iteration:
    """A while loop that every element runs for itself."""

    initial: tuple[Tensor, ...]
    state: tuple[Tensor, ...]
    condition: Tensor
    updated: tuple[Tensor, ...]


@dataclass(eq=False)
class IterationResult:
    iteration: Iteration
    position: int


Node: TypeAlias = Buffer | Constant | Iota | Pointwise | View | Gather | Variable | IterationResult


def has_direct_form(x: Tensor) -> bool:
    """Whether `x` is a buffer with a `direct` form, or a view of one."""
    while isinstance(x.node, View):
        x = x.node.source
    return isinstance(x.node, Buffer) and x.node.direct is not None


def fill_of(x: Tensor) -> Tensor | None:
    """The tensor of rank 0 that `x` is a broadcast of, if it is one."""
    while isinstance(x.node, View) and x.rank:
        x = x.node.source
    return x if x.rank == 0 else x.node.fill if isinstance(x.node, Buffer) else None
