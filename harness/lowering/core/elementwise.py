"""Broadcasting, type promotion and arithmetic."""

from __future__ import annotations

import functools

import numpy as np

from harness.lowering.core import layout
from harness.lowering.core.builder import workaround
from harness.lowering.core.control import iterate
from harness.lowering.core.creation import as_tensor, natural_dtype
from harness.lowering.core.dtypes import DType, bool_, complex_of, float64, int32, integer, promote
from harness.lowering.core.folding import fold_all
from harness.lowering.core.nodes import Pointwise
from harness.lowering.core.tensor import Operand, Tensor

_CATEGORY = {"bool": 0, "uint": 1, "int": 1, "float": 2, "complex": 3}


def result_type(*operands: Operand) -> DType:
    """The type of an op's result.

    Tensors decide; a Python number counts only if it is of a higher kind than all of them.
    """
    tensors = [x.dtype for x in operands if isinstance(x, Tensor)]
    if tensors and tensors.count(tensors[0]) == len(operands):
        return tensors[0]
    dtype = functools.reduce(promote, tensors, bool_)
    for number in (natural_dtype(x) for x in operands if not isinstance(x, Tensor)):
        if _CATEGORY[number.kind] > _CATEGORY[dtype.kind]:
            dtype = promote(dtype, number)
    return dtype


def pointwise(op: str, *operands: Tensor, dtype: DType | None = None) -> Tensor:
    """One scalar op exactly as given: it broadcasts, but neither promotes nor widens."""
    operands = tuple(layout.broadcast(*operands))
    return Tensor(Pointwise(op, operands), operands[0].shape, dtype or operands[-1].dtype)


def promoted(*operands: Operand) -> tuple[list[Tensor], DType]:
    """The operands in the type to compute in, and the type of the result."""
    dtype = result_type(*operands)
    return [as_tensor(x, dtype.compute) for x in operands], dtype


def rounded(wide: Tensor, dtype: DType) -> Tensor:
    """`wide.to(dtype)`, except that more arithmetic on a small float carries on from the unrounded value."""
    if wide.dtype == dtype:
        return wide
    result = wide.to(dtype)
    keeps = dtype.is_float and wide.dtype == dtype.compute
    return Tensor(result.node, result.shape, dtype, wide if keeps else None)


def apply(op: str, *operands: Operand) -> Tensor:
    wide, dtype = promoted(*operands)
    return rounded(pointwise(op, *(_in_registers(wide) if op in ("shr", "min", "max") else wide)), dtype)


def _in_registers(operands: list[Tensor]) -> list[Tensor]:
    """Prepares operands for an op that reads an integer's top bits. VMVX holds small integers in 32."""
    small = operands[0].dtype.is_integer and operands[0].dtype.bits < 32
    return [x.to(int32) for x in operands] if small and workaround("vmvx-small-integers") else operands


def compare(op: str, a: Operand, b: Operand) -> Tensor:
    return pointwise(op, *_in_registers(promoted(a, b)[0]), dtype=bool_)


def where(condition: Operand, a: Operand, b: Operand) -> Tensor:
    flag, dtype = as_tensor(condition, bool_), result_type(a, b)
    if dtype.is_complex:
        return make_complex(*(where(flag, x, y) for x, y in zip(*_parts(a, b), strict=True)))
    if any(isinstance(x, Tensor) and x.wide is not None for x in (a, b)):
        return rounded(pointwise("select", flag, *promoted(a, b)[0]), dtype)
    return pointwise("select", flag, as_tensor(a, dtype), as_tensor(b, dtype))


def make_complex(re: Operand, im: Operand) -> Tensor:
    dtype = complex_of(result_type(re, im))
    return pointwise("complex", as_tensor(re, dtype.real), as_tensor(im, dtype.real), dtype=dtype)


def _part(x: Tensor, op: str) -> Tensor:
    if isinstance(x.node, Pointwise) and x.node.op == "complex":
        return x.node.operands[op == "imag"]
    return pointwise(op, x, dtype=x.dtype.real)


def real(x: Tensor) -> Tensor:
    return _part(x, "real") if x.dtype.is_complex else x


def imag(x: Tensor) -> Tensor:
    return _part(x, "imag") if x.dtype.is_complex else as_tensor(0, x.dtype).expand(x.shape)


def _parts(*operands: Operand) -> list[tuple[Tensor, Tensor]]:
    return [(real(x), imag(x)) for x in promoted(*operands)[0]]


def add(a: Operand, b: Operand) -> Tensor:
    dtype = result_type(a, b)
    if dtype.is_complex:
        return make_complex(*map(add, *_parts(a, b)))
    return apply("or" if dtype == bool_ else "add", a, b)


def subtract(a: Operand, b: Operand) -> Tensor:
    if result_type(a, b).is_complex:
        return make_complex(*map(subtract, *_parts(a, b)))
    return apply("sub", a, b)


def multiply(a: Operand, b: Operand) -> Tensor:
    dtype = result_type(a, b)
    if dtype.is_complex:
        (p, q), (r, s) = _parts(a, b)
        return make_complex(p * r - q * s, p * s + q * r)
    return apply("and" if dtype == bool_ else "mul", a, b)


def divide(a: Operand, b: Operand) -> Tensor:
    """`a / b`. Integers round towards zero."""
    dtype = result_type(a, b)
    if dtype.is_complex:
        (p, q), (r, s) = _parts(a, b)
        scale = maximum(abs(r), abs(s))  # so that the squares neither overflow nor vanish
        u, v = where(scale == 0, 1, r / scale), where(scale == 0, 0, s / scale)
        norm = (u * u + v * v) * scale
        return make_complex((p * u + q * v) / norm, (q * u - p * v) / norm)
    return apply("div", a, b) if dtype.is_float else _divide_integers("div", a, b)


def remainder(a: Operand, b: Operand) -> Tensor:
    """C's `fmod`: the sign is the dividend's."""
    (x, y), dtype = promoted(a, b)
    if not dtype.is_float:
        return _divide_integers("rem", a, b)
    if workaround("f64-remainder" if dtype == float64 else "vmvx-math") and fold_all([x, y]) is None:
        return rounded(_long_division(*layout.broadcast(x, y)), dtype)
    return apply("rem", a, b)


def _long_division(x: Tensor, y: Tensor) -> Tensor:
    """The remainder of floats: it takes off the largest `y * 2**k` that fits, exactly, until none does."""
    word, digits = integer(x.dtype.bits, signed=True), int(np.finfo(x.dtype.numpy).nmant)
    divisor = pointwise("bitcast", abs(y), dtype=word)

    def step(rest: Tensor) -> list[Tensor]:
        doublings = pointwise("bitcast", rest, dtype=word) - divisor & -(1 << digits)
        return [rest - pointwise("bitcast", divisor + doublings, dtype=x.dtype)]

    start = where(is_inf(x) | is_nan(y) | (y == 0), float("nan"), abs(x))
    [rest] = iterate(x.shape, [start], lambda rest: rest >= abs(y), step)
    return where(pointwise("bitcast", x, dtype=word) < 0, -rest, rest)


def _divide_integers(op: str, a: Operand, b: Operand) -> Tensor:
    (x, y), dtype = promoted(a, b)
    x, y = _in_registers([x, y])
    known = y.constant()
    harmless = known is not None and known.size == 1 and known.flat[0] > 0
    if harmless or not workaround("safe-divisor"):
        return rounded(pointwise(op, x, y), dtype)
    if dtype.kind != "int":
        return rounded(pointwise(op, x, maximum(y, True)), dtype)
    # The lowest integer over -1 traps as well.
    result = pointwise(op, x, where((y == 0) | (y == -1), 1, y))
    return rounded(where(y == -1, -x, result) if op == "div" else result, dtype)


def _signs_differ(rest: Tensor, divisor: Tensor) -> Tensor:
    return (rest != 0) & ((rest < 0) != (divisor < 0))


def modulo(a: Operand, b: Operand) -> Tensor:
    """Python's `%`: the sign is the divisor's."""
    (x, y), dtype = promoted(a, b)
    rest = remainder(x, y)
    return rounded(where(_signs_differ(rest, y), rest + y, rest), dtype)


def floor_divide(a: Operand, b: Operand) -> Tensor:
    (x, y), dtype = promoted(a, b)
    rest = remainder(x, y)
    if not dtype.is_float:
        return rounded(x / y - _signs_differ(rest, y), dtype)
    # floor(x / y) is wrong where the quotient rounds up to an integer, as in 1 // 0.1.
    quotient = pointwise("floor", (x - rest) / y + 0.5) - _signs_differ(rest, y)
    return rounded(where(y == 0, x / y, quotient), dtype)


def negate(x: Tensor) -> Tensor:
    if x.dtype.is_complex:
        return make_complex(-real(x), -imag(x))
    return apply("neg", x) if x.dtype.is_float else 0 - x


def absolute(x: Tensor) -> Tensor:
    if x.dtype.is_complex:
        return hypot(real(x), imag(x))
    if x.dtype.is_float:
        return apply("abs", x)
    return maximum(x, -x) if x.dtype.kind == "int" else x


def hypot(a: Tensor, b: Tensor) -> Tensor:
    large, small = maximum(abs(a), abs(b)), minimum(abs(a), abs(b))
    ratio = where(large == small, 1, small / large)
    return where(is_inf(a) | is_inf(b), float("inf"), large * apply("sqrt", 1 + ratio * ratio))


def equal(a: Operand, b: Operand) -> Tensor:
    if result_type(a, b).is_complex:
        (p, q), (r, s) = _parts(a, b)
        return (p == r) & (q == s)
    if _compares_rounding(a, b):
        x, y = promoted(a, b)[0]
        p, q = (pointwise("bitcast", z, dtype=integer(z.dtype.bits, signed=True)) for z in (x, y))
        return ((p == q) & (abs(x) >= 0)) | ((x == 0) & (y == 0))
    return compare("eq", a, b)


def _compares_rounding(a: Operand, b: Operand) -> bool:
    def rounds(x: Tensor) -> bool:
        node = (x if x.wide is None else x.wide).node
        if isinstance(node, Pointwise) and node.op == "neg":
            return rounds(node.operands[0])
        return isinstance(node, Pointwise) and node.op in ("floor", "ceil", "round")

    if not (isinstance(a, Tensor) and isinstance(b, Tensor)):
        return False
    return (rounds(a) or rounds(b)) and workaround("whole-numbers")


def not_equal(a: Operand, b: Operand) -> Tensor:
    negated = result_type(a, b).is_complex or _compares_rounding(a, b)
    return ~equal(a, b) if negated else compare("ne", a, b)


def minimum(a: Operand, b: Operand) -> Tensor:
    """The smaller of two values. Here and in `maximum`, a NaN gives NaN."""
    return apply("min", a, b)


def maximum(a: Operand, b: Operand) -> Tensor:
    return apply("max", a, b)


def clip(x: Tensor, low: Operand | None, high: Operand | None) -> Tensor:
    x = x if low is None else maximum(x, low)
    return x if high is None else minimum(x, high)


def is_nan(x: Tensor) -> Tensor:
    if x.dtype.is_float and workaround("vmvx-nan"):
        wide = x.widened()
        signed = integer(wide.dtype.bits, signed=True)
        infinity = np.array(np.inf, wide.dtype.numpy).view(signed.numpy).item()
        return pointwise("bitcast", wide, dtype=signed) & (1 << signed.bits - 1) - 1 > infinity
    return x != x


def is_inf(x: Tensor) -> Tensor:
    return abs(x) == float("inf")


def sign(x: Tensor) -> Tensor:
    """-1 or 1 by the sign of `x`. Zeros and NaN stay as they are."""
    return where(x > 0, 1, where(x < 0, -1, x)) if x.dtype.kind != "bool" else x
