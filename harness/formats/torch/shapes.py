"""Inputs of other sizes, for programs exported with dynamic shapes."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import torch
from torch.export import ExportedProgram

from harness.core.errors import LoadError
from harness.formats.torch.eager import input_names


def input_values(program: ExportedProgram) -> list[Any]:
    """A fake tensor or a symbolic number for each input."""
    placeholders = {node.name: node for node in program.graph.find_nodes(op="placeholder")}
    return [placeholders[name].meta["val"] for name in input_names(program)]


def _sizes(value: Any) -> list[Any]:
    return list(value.shape) if isinstance(value, torch.Tensor) else [value]


def symbol_sizes(program: ExportedProgram, inputs: Sequence[np.ndarray] | None) -> dict[Any, int]:
    """The value of each size symbol in `inputs`, or when the program was exported."""
    import sympy

    found: dict[Any, int] = {}
    for index, value in enumerate(input_values(program)):
        for axis, size in enumerate(_sizes(value)):
            if (
                not isinstance(size, torch.SymInt)
                or len(free := size.node.expr.free_symbols - set(found)) != 1
            ):
                continue
            if inputs is None:
                actual = size.node.hint or 2
            else:
                actual = inputs[index].shape[axis] if isinstance(value, torch.Tensor) else int(inputs[index])
            (symbol,), expression = free, size.node.expr.subs(found)
            solutions = [actual] if expression == symbol else sympy.solve(expression - actual, symbol)
            found[symbol] = int(solutions[0]) if solutions else 2
    return found


def named_symbols(program: ExportedProgram) -> dict[str, Any]:
    """Export forgets the user's names for sizes, so each goes by `INPUT.AXIS`, and by its own, as `s77`."""
    names = {}
    for name, value in zip(input_names(program), input_values(program), strict=True):
        for axis, size in enumerate(_sizes(value)):
            if isinstance(size, torch.SymInt) and size.node.expr.is_Symbol:
                names[f"{name}.{axis}"] = names[str(size.node.expr)] = size.node.expr
    return names


def evaluate(size: Any, symbols: Mapping[Any, int]) -> int:
    return int(size.node.expr.subs(symbols)) if isinstance(size, torch.SymInt) else size


def resized(
    program: ExportedProgram, inputs: Sequence[np.ndarray], dims: Mapping[str, int] | None = None
) -> list[np.ndarray] | None:
    """`inputs` repeated or cut to the sizes in `dims`, or else to other sizes. None if no size changes."""
    symbols = symbol_sizes(program, inputs)
    changed = dict(symbols)

    def allowed(symbol: Any, size: int) -> bool:
        bounds = program.range_constraints.get(symbol)
        return bounds is None or bool(bounds.lower <= size <= bounds.upper)

    for step, (symbol, size) in enumerate(symbols.items() if dims is None else (), 1):
        options = (size + step, size + 1, max(size - 1, 2))
        changed[symbol] = next((option for option in options if allowed(symbol, option)), size)
    for name, size in (dims or {}).items():
        symbol = named_symbols(program)[name]
        if not allowed(symbol, size):
            raise LoadError(f"--dim {name}={size} is outside {program.range_constraints[symbol]}")
        changed[symbol] = size
    if changed == symbols:
        return None
    return [_resize(x, value, changed) for x, value in zip(inputs, input_values(program), strict=True)]


def _resize(array: np.ndarray, value: Any, symbols: Mapping[Any, int]) -> np.ndarray:
    if not isinstance(value, torch.Tensor):
        return np.array(evaluate(value, symbols)) if isinstance(value, torch.SymInt) else array
    for axis, size in enumerate(value.shape):
        array = array.take(np.arange(evaluate(size, symbols)), axis, mode="wrap")
    return array
