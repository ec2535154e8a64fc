"""Integers that are known only at run time: sizes, offsets and conditions.

A `Sym` is a polynomial over atoms, kept in one canonical form, so `==` means "known to be equal":
`batch * 12 * 64 // 768` is `batch`. Whatever can be decided at import comes back as a plain int.
Comparisons give 0 or 1, and `bool()` of an undecided one refuses the op, so no rule can branch on a size by
accident: use `select`, `smin`, `smax` and `equal`.
"""

from __future__ import annotations

import itertools
import math
import operator
from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, TypeAlias

from harness.lowering.errors import Malformed, NeedsShapes

Dim: TypeAlias = "int | Sym"
Shape: TypeAlias = "tuple[Dim, ...]"
Bounds: TypeAlias = tuple[float, float]

SIZE: Bounds = (0, 2**48)
ANY: Bounds = (-math.inf, math.inf)
FLAG: Bounds = (0, 1)

_serials = itertools.count()


@dataclass(eq=False)
class Atom:
    op: str  # "value" for an SSA value, else the operation on `args`
    args: tuple[Any, ...]
    bounds: Bounds
    serial: int = field(default_factory=lambda: next(_serials))
    # Atoms are interned in their youngest argument, so they live exactly as long as one lowering.
    derived: dict[tuple[Any, ...], Atom] = field(default_factory=dict)

    def __repr__(self) -> str:
        return "?" if self.op == "value" else f"{self.op}{self.args}"


Monomial: TypeAlias = tuple[Atom, ...]


class Sym:
    def __init__(self, terms: tuple[tuple[Monomial, int], ...]) -> None:
        self.terms, self._hash = terms, hash(terms)

    def __hash__(self) -> int:
        return self._hash

    def __eq__(self, other: object) -> bool:
        return self.terms == other.terms if isinstance(other, Sym) else NotImplemented

    def __repr__(self) -> str:
        return " + ".join("*".join(map(repr, ((c,) if c != 1 or not m else ()) + m)) for m, c in self.terms)

    def __bool__(self) -> bool:
        raise NeedsShapes("a size or value that is known only at run time must be static here")

    def __index__(self) -> int:
        return int(bool(self))

    @cached_property
    def bounds(self) -> Bounds:
        low: float = 0
        high: float = 0
        for monomial, coefficient in self.terms:
            span: Bounds = (coefficient, coefficient)
            for atom in monomial:
                corners = [a * b if a and b else 0 for a in span for b in atom.bounds]
                span = (min(corners), max(corners))
            low, high = low + span[0], high + span[1]
        return low, high

    def __add__(self, other: Dim) -> Dim:
        if not _is_dim(other):
            return NotImplemented
        return self if other == 0 else _polynomial([*self.terms, *_terms(other)])

    def __mul__(self, other: Dim) -> Dim:
        if isinstance(other, int):  # a factor keeps the order of the terms
            if other in (0, 1):
                return self if other else 0
            return Sym(tuple([(m, c * other) for m, c in self.terms]))
        if not isinstance(other, Sym):
            return NotImplemented
        return _polynomial((m + n, c * d) for m, c in self.terms for n, d in other.terms)

    def __radd__(self, other: int) -> Dim:
        return self + other

    def __rmul__(self, other: int) -> Dim:
        return self * other

    def __neg__(self) -> Dim:
        return self * -1

    def __sub__(self, other: Dim) -> Dim:
        return self + -other if _is_dim(other) else NotImplemented

    def __rsub__(self, other: int) -> Dim:
        return -self + other

    def __floordiv__(self, other: Dim) -> Dim:
        return _floordiv(self, other) if _is_dim(other) else NotImplemented

    def __rfloordiv__(self, other: int) -> Dim:
        return _floordiv(other, self)

    def __mod__(self, other: Dim) -> Dim:
        return _mod(self, other) if _is_dim(other) else NotImplemented

    def __rmod__(self, other: int) -> Dim:
        return _mod(other, self)

    def __abs__(self) -> Dim:
        return select(self < 0, -self, self)

    def __lt__(self, other: Dim) -> Dim:
        return less(self, other) if _is_dim(other) else NotImplemented

    def __gt__(self, other: Dim) -> Dim:
        return less(other, self) if _is_dim(other) else NotImplemented

    def __le__(self, other: Dim) -> Dim:
        return 1 - less(other, self) if _is_dim(other) else NotImplemented

    def __ge__(self, other: Dim) -> Dim:
        return 1 - less(self, other) if _is_dim(other) else NotImplemented


def _is_dim(value: object) -> bool:
    return isinstance(value, int | Sym)


def _terms(dim: Dim) -> tuple[tuple[Monomial, int], ...]:
    return dim.terms if isinstance(dim, Sym) else (((), int(dim)),)


def _order(dim: Dim) -> list[tuple[list[int], int]]:
    return [([atom.serial for atom in monomial], c) for monomial, c in _terms(dim)]


def _polynomial(terms: Iterable[tuple[Monomial, int]]) -> Dim:
    total: dict[Monomial, int] = {}
    for monomial, coefficient in terms:
        key = tuple(sorted(monomial, key=operator.attrgetter("serial")))
        total[key] = total.get(key, 0) + coefficient
    kept = sorted(((m, c) for m, c in total.items() if c), key=lambda term: [a.serial for a in term[0]])
    return Sym(tuple(kept)) if any(m for m, _ in kept) else total.get((), 0)


def _derive(op: str, args: tuple[Dim, ...], span: Bounds) -> Dim:
    if span[0] == span[1]:
        return int(span[0])
    home = max((atom for arg in args for m, _ in _terms(arg) for atom in m), key=lambda atom: atom.serial)
    key = (op, *args)
    if key not in home.derived:
        home.derived[key] = Atom(op, args, span)
    return Sym((((home.derived[key],), 1),))


def _arguments_of(op: str, dim: Dim) -> tuple[Dim, ...]:
    """The arguments of `dim` if it is nothing but an `op`, else `dim` itself."""
    match _terms(dim):
        case (((atom,), 1),) if atom.op == op:
            return atom.args
    return (dim,)


def symbol(value: Any, span: Bounds = SIZE) -> Sym:
    """A new integer, equal to no other, held by an SSA value of `index` type."""
    return Sym((((Atom("value", (value,), span),), 1),))


def bounds(dim: Dim) -> Bounds:
    return dim.bounds if isinstance(dim, Sym) else (dim, dim)


def is_static(*dims: Dim) -> bool:
    return Sym not in map(type, dims)


def product(dims: Iterable[Dim]) -> Dim:
    return math.prod(dims)


def _divide_terms(a: Dim, monomial: Monomial, coefficient: int) -> tuple[Dim, Dim]:
    """Splits `a` into the quotient of the terms that one term divides, and the other terms."""
    divisor = Counter(monomial)
    quotient, rest = [], []
    for m, c in _terms(a):
        atoms = Counter(m)
        if c % coefficient == 0 and divisor <= atoms:
            quotient.append((tuple((atoms - divisor).elements()), c // coefficient))
        else:
            rest.append((m, c))
    return _polynomial(quotient), _polynomial(rest)


def _floordiv(a: Dim, b: Dim) -> Dim:
    if b == 0:
        raise Malformed("a size is divided by zero")
    if is_static(a, b):
        return a // b
    if len(_terms(a)) == len(_terms(b)) == 1:
        ((m, c),), ((n, d),) = _terms(a), _terms(b)
        if c % d == 0 and n in (m, ()):
            return Sym(((m, c // d),)) if not n else c // d
    divisor = _terms(b)
    quotient, rest = _divide_terms(a, *max(divisor, key=lambda term: len(term[0])))
    if quotient * b == a:
        return quotient
    if len(divisor) == 1 and quotient != 0:
        return quotient + _floordiv(rest, b)
    low, high = bounds(a)
    if isinstance(b, int) and b > 0:
        span = (low // b if low > -math.inf else low, high // b if high < math.inf else high)
    else:
        span = (0, high) if low >= 0 and bounds(b)[0] >= 0 else ANY
    return _derive("floordiv", (a, b), span)


def _mod(a: Dim, b: Dim) -> Dim:
    rest = a - _floordiv(a, b) * b
    low, high = bounds(b)
    return nonnegative(rest, high - 1) if low >= 0 else rest


def nonnegative(dim: Dim, high: float = SIZE[1]) -> Dim:
    """`dim`, with the knowledge that it cannot be below zero."""
    return dim if is_static(dim) or bounds(dim)[0] >= 0 else _derive("same", (dim,), (0, high))


def ceildiv(a: Dim, b: Dim) -> Dim:
    """`a / b` rounded up, for a positive `b`."""
    return (a + b - 1) // b


def _difference(a: Dim, b: Dim) -> Bounds:
    """The bounds of `a - b`."""
    if isinstance(b, Sym):
        return bounds(a - b)
    low, high = bounds(a)
    return low - b, high - b


def less(a: Dim, b: Dim) -> Dim:
    low, high = _difference(a, b)
    return 1 if high < 0 else 0 if low >= 0 else _derive("less", (a, b), FLAG)


def equal(a: Dim, b: Dim) -> Dim:
    """Whether two integers are equal at run time, as 0 or 1."""
    if a == b:
        return 1
    low, high = _difference(a, b)
    if low == high == 0:
        return 1
    return 0 if low > 0 or high < 0 else _derive("equal", tuple(sorted((a, b), key=_order)), FLAG)


def select(condition: Dim, a: Dim, b: Dim) -> Dim:
    if is_static(condition) or a == b:
        return b if condition == 0 else a
    lows, highs = zip(bounds(a), bounds(b), strict=True)
    return _derive("select", (condition, a, b), (min(lows), max(highs)))


def _extreme(op: str, a: Dim, b: Dim) -> Dim:
    low, high = _difference(a, b)
    if high <= 0 or low >= 0:
        return a if (high <= 0) == (op == "min") else b
    if b in _arguments_of(op, a):
        return a
    if a in _arguments_of(op, b):
        return b
    pick = min if op == "min" else max
    lows, highs = zip(bounds(a), bounds(b), strict=True)
    return _derive(op, tuple(sorted((a, b), key=_order)), (pick(lows), pick(highs)))


def smin(a: Dim, b: Dim) -> Dim:
    return _extreme("min", a, b)


def smax(a: Dim, b: Dim) -> Dim:
    return _extreme("max", a, b)


def clamp(dim: Dim, low: Dim, high: Dim) -> Dim:
    return smin(smax(dim, low), high)


def pick(index: Dim, options: Iterable[Dim]) -> Dim:
    """`options[index]`, for an index that may be known only at run time."""
    *others, result = options
    for position, option in enumerate(others):
        result = select(equal(index, position), option, result)
    return result


def broadcast_dim(dims: Iterable[Dim]) -> Dim:
    """The size that these sizes broadcast to. Any run-time size may turn out to be 1."""
    parts = {part for dim in dims if dim != 1 for part in _arguments_of("broadcast", dim)}
    static = sorted(part for part in parts if isinstance(part, int))
    if len(static) > 1:
        raise Malformed(f"sizes {static[0]} and {static[1]} do not broadcast")
    if static or len(parts) < 2:
        return next(iter(static or parts), 1)
    return _derive("broadcast", tuple(sorted(parts, key=_order)), SIZE)


def same_dim(*dims: Dim) -> Dim:
    """Of sizes that an op requires to be equal, the one about which most is known."""
    static = sorted({dim for dim in dims if isinstance(dim, int)})
    if len(static) > 1:
        raise Malformed(f"sizes {static[0]} and {static[1]} should be equal")
    return static[0] if static else dims[0]
