"""The scalar ops that expressions are made of, as MLIR, as NumPy, and some on run-time sizes too."""

from __future__ import annotations

import math
import operator
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from iree.compiler import ir

from harness.lowering.core import dims
from harness.lowering.core.builder import Scope, i64_attribute
from harness.lowering.core.dims import Dim
from harness.lowering.core.dtypes import DType
from harness.lowering.errors import Malformed


@dataclass(frozen=True)
class ScalarOp:
    """The MLIR ops are those for floats, for signed and for unsigned operands, each with any predicate."""

    numpy: Callable[..., Any]
    floating: str = ""
    signed: str = ""
    unsigned: str = ""  # if empty, as for signed
    symbolic: Callable[..., Dim | None] | None = None


def _divide(a: np.ndarray, b: np.ndarray) -> np.ndarray:
    return a / b if a.dtype.kind == "f" else (a - np.fmod(a, b)) // b


def _divide_dims(a: Dim, b: Dim) -> Dim:
    """Rounds towards zero."""
    return dims.select(dims.equal(dims.less(a, 0), dims.less(b, 0)), abs(a) // abs(b), -(abs(a) // abs(b)))


def _on_flags(function: Callable[[Dim, Dim], Dim]) -> Callable[[Dim, Dim], Dim | None]:
    def apply(a: Dim, b: Dim) -> Dim | None:
        flags = all(dims.bounds(x)[0] >= 0 and dims.bounds(x)[1] <= 1 for x in (a, b))
        return function(a, b) if flags else None

    return apply


def _differ(a: Dim, b: Dim) -> Dim:
    return 1 - dims.equal(a, b)


OPS: dict[str, ScalarOp] = {
    "add": ScalarOp(np.add, "arith.addf", "arith.addi", symbolic=operator.add),
    "sub": ScalarOp(np.subtract, "arith.subf", "arith.subi", symbolic=operator.sub),
    "mul": ScalarOp(np.multiply, "arith.mulf", "arith.muli", symbolic=operator.mul),
    "div": ScalarOp(_divide, "arith.divf", "arith.divsi", "arith.divui", _divide_dims),
    "rem": ScalarOp(
        np.fmod, "arith.remf", "arith.remsi", "arith.remui", lambda a, b: a - _divide_dims(a, b) * b
    ),
    "min": ScalarOp(np.minimum, "arith.minimumf", "arith.minsi", "arith.minui", dims.smin),
    "max": ScalarOp(np.maximum, "arith.maximumf", "arith.maxsi", "arith.maxui", dims.smax),
    "and": ScalarOp(np.bitwise_and, "", "arith.andi", symbolic=_on_flags(dims.smin)),
    "or": ScalarOp(np.bitwise_or, "", "arith.ori", symbolic=_on_flags(dims.smax)),
    "xor": ScalarOp(np.bitwise_xor, "", "arith.xori", symbolic=_on_flags(_differ)),
    "shl": ScalarOp(np.left_shift, "", "arith.shli"),
    "shr": ScalarOp(np.right_shift, "", "arith.shrsi", "arith.shrui"),
    "eq": ScalarOp(np.equal, "arith.cmpf 1", "arith.cmpi 0", symbolic=dims.equal),
    "ne": ScalarOp(np.not_equal, "arith.cmpf 13", "arith.cmpi 1", symbolic=_differ),
    "lt": ScalarOp(np.less, "arith.cmpf 4", "arith.cmpi 2", "arith.cmpi 6", dims.less),
    "le": ScalarOp(
        np.less_equal, "arith.cmpf 5", "arith.cmpi 3", "arith.cmpi 7", lambda a, b: 1 - dims.less(b, a)
    ),
    "select": ScalarOp(np.where, "arith.select", "arith.select", symbolic=dims.select),
    "neg": ScalarOp(np.negative, "arith.negf"),
    "abs": ScalarOp(np.abs, "math.absf"),
    "complex": ScalarOp(np.vectorize(complex, otypes=[np.complex128]), "complex.create"),
    "real": ScalarOp(np.real, "complex.re"),
    "imag": ScalarOp(np.imag, "complex.im"),
    "round": ScalarOp(np.rint, "math.roundeven"),
    "pow": ScalarOp(np.power, "math.powf"),
    "erf": ScalarOp(np.vectorize(math.erf, otypes=[np.float64]), "math.erf"),
    **{
        name: ScalarOp(getattr(np, name), f"math.{name}")
        for group in (
            ("floor", "ceil", "sqrt", "exp", "expm1", "log", "log1p"),
            ("sin", "cos", "tan", "asin", "acos", "atan", "atan2"),
            ("sinh", "cosh", "tanh", "asinh", "acosh", "atanh"),
        )
        for name in group
    },
}


def _conversion(source: DType, target: DType) -> str:
    signed = source.kind == "int"
    if source.is_float and target.is_float:
        return "arith.extf" if target.bits > source.bits else "arith.truncf"
    if source.is_float:
        return "arith.fptosi" if target.kind == "int" else "arith.fptoui"
    if target.is_float:
        return "arith.sitofp" if signed else "arith.uitofp"
    return "arith.trunci" if target.bits < source.bits else "arith.extsi" if signed else "arith.extui"


def emit(scope: Scope, op: str, operands: Sequence[ir.Value], source: DType, target: DType) -> ir.Value:
    """`source` is the type of the last operand. Beside `OPS` there are "convert" and "bitcast"."""
    type_ = scope.builder.element(target)
    if op in ("convert", "bitcast"):
        if operands[0].type == type_:
            return operands[0]
        return scope.op("arith.bitcast" if op == "bitcast" else _conversion(source, target), operands, type_)
    entry = OPS[op]
    if source.is_float or source.is_complex:
        spelling = entry.floating
    else:
        spelling = entry.signed if source.kind == "int" else entry.unsigned or entry.signed
    if not spelling:
        raise Malformed(f"{op} is not defined on {source}")
    name, _, predicate = spelling.partition(" ")
    return scope.op(
        name, operands, type_, **({"predicate": i64_attribute(int(predicate))} if predicate else {})
    )


def evaluate(op: str, operands: Sequence[np.ndarray], target: DType) -> np.ndarray | None:
    """The op on constants, or None where run-time integers among them leave it open."""
    storage = target.storage.numpy
    if any(operand.dtype == object for operand in operands):
        return _evaluate_symbolic(op, operands, target)
    if op == "bitcast":
        return np.array(operands[0]).view(storage)
    return np.asarray(operands[0] if op == "convert" else OPS[op].numpy(*operands)).astype(storage)


def _evaluate_symbolic(op: str, operands: Sequence[np.ndarray], target: DType) -> np.ndarray | None:
    # Host integers do not wrap as narrow ones do, so only types that can hold a size stay symbolic.
    if not (target.kind == "bool" or (target.kind == "int" and target.bits >= 32)):
        return None
    if op == "convert":
        sizes = all(dims.bounds(item)[0] >= 0 for item in operands[0].flat)
        return operands[0] if sizes or target.bits == 64 else None
    function = OPS[op].symbolic if op in OPS else None
    if function is None:
        return None
    columns = [
        [item if isinstance(item, dims.Sym) else int(item) for item in operand.flat] for operand in operands
    ]
    items = [function(*row) for row in zip(*columns, strict=True)]
    return None if None in items else object_array(items).reshape(operands[0].shape)


def object_array(items: Sequence[Any]) -> np.ndarray:
    array = np.empty(len(items), object)
    array[:] = items
    return array
