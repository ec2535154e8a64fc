"""Target profiles: which named workarounds for compiler faults a lowering applies."""

from __future__ import annotations

import difflib
from collections.abc import Collection, Iterable
from dataclasses import dataclass

# Each has a test that shows the fault when it is switched off, and a row in docs/internals/workarounds.md.
WORKAROUNDS: dict[str, str] = {
    "isolated-state": "a loop or a branch hands on the wrong one of two dynamic tensors made together",
    "loop-entry": "a tensor that starts a loop and is used after it stops the scheduler",
    "chained-loops": "a tensor that goes through two loops and is used after them stops the scheduler",
    "join-order": "the result of a loop or a branch cannot be joined with a tensor that was made before it",
    "opaque-sizes": "a tensor that starts out static and grows in a loop gets too small a buffer",
    "loop-operands": "a widening op is copied into a kernel that indexes it in a loop, and put on the stack",
    "column-slices": "a slice with gaps along its last axis does not compile where it is indexed",
    "partial-reads": "a tensor with two uses is computed only where one of them, such as a stride, reads it",
    "paired-results": "a transpose of one of a reduction's two results does not compile",
    "refining-casts": "a tensor that is cast to static sizes does not compile where it is also joined",
    "single-element": "one element that was cut from a tensor does not compile where it gets new axes",
    "single-window": "a lone window that leaves the end of its axis unused does not compile",
    "complex-constants": "a complex128 constant crashes the compiler",
    "uniform-matmul": "a matrix of one value times a transposed one does not compile",
    "long-sums": "f32 sums are added in order, so their error grows with their length",
    "safe-divisor": "an integer division by zero kills the process",
    "f16-casts": "casts between f32 and f16 lose subnormals on the generic CPU",
    "bf16-casts": "a cast to bf16 and back is folded away, and the rounding with it",
    "f64-math": "f64 ceil, asin, acos and tanh do not link, and f64 erf does not compile",
    "f64-near-zero": "f64 expm1 and log1p give 0 for tiny arguments",
    "f64-remainder": "the f64 remainder does not link",
    "trigonometry": "f32 sin, cos and tan are wrong for large arguments, and the f64 ones do not link",
    "arc-tangent": "f32 atan and atan2 are inexact and wrong on zeros, and the f64 ones do not link",
    "hyperbolics": "sinh, cosh and their kin lose tiny arguments, and overflow early",
    "power": "pow is inexact, and NaN for a negative base",
    "whole-numbers": "floor(x) == x becomes a call to trunc, which does not link",
    "o3-reductions": "aggressive fusion puts what lies between two reductions on the stack, and overflows it",
    "tiled-convolutions": "data tiling and microkernels take a matrix product, and no named convolution",
    "vmvx-math": "f32 asin and acos do not compile, remainders are wrong, and rounding loses the sign of 0",
    "vmvx-nan": "x != x is folded to false",
    "vmvx-casts": "floats are rounded on their way to integers, and most f64 casts do not compile",
    "vmvx-small-integers": "8- and 16-bit integers neither wrap nor count as unsigned",
}


def _only_for(*profiles: str) -> frozenset[str]:
    return frozenset(name for name in WORKAROUNDS if name.partition("-")[0] in profiles)


_DEFAULT = frozenset(WORKAROUNDS) - _only_for("o3", "tiled", "vmvx")
_PROFILES: dict[str, frozenset[str]] = {
    "default": _DEFAULT,
    # IREE spreads a long sum over threads there, and cannot do that in f64.
    "cuda": _DEFAULT - {"long-sums"},
    # VMVX has these functions from libm, and folds (a + b) - a to b, which undoes their replacements.
    "vmvx": _DEFAULT - {"power", "f64-near-zero"} | _only_for("vmvx"),
    "o3": _DEFAULT | _only_for("o3"),
    "tiled": _DEFAULT | _only_for("tiled"),
    "plain": frozenset(),
}


def _check(kind: str, name: str, known: Collection[str]) -> None:
    if name not in known:
        known = sorted(known)
        close = difflib.get_close_matches(name, known, n=1)
        hint = f"did you mean {close[0]!r}?" if close else f"choose from {', '.join(known)}"
        raise ValueError(f"unknown {kind} {name!r}: {hint}")


@dataclass(frozen=True)
class Profile:
    workarounds: frozenset[str] = _DEFAULT

    @classmethod
    def named(cls, name: str, without: Iterable[str] = ()) -> Profile:
        _check("profile", name, _PROFILES)
        off = list(without)
        for workaround in off:
            _check("workaround", workaround, WORKAROUNDS)
        return cls(_PROFILES[name].difference(off))

    def uses(self, workaround: str) -> bool:
        _check("workaround", workaround, WORKAROUNDS)
        return workaround in self.workarounds
