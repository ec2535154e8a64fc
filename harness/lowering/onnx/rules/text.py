"""Ops that read and write strings. Each is a few kernels over a table of UTF-8 bytes."""

from __future__ import annotations

import functools
import sys
from collections.abc import Callable, Sequence

import numpy as np
import onnx

from harness.lowering.core.control import iterate
from harness.lowering.core.creation import as_tensor, constant, grid
from harness.lowering.core.dims import Dim, smax
from harness.lowering.core.dtypes import int32, int64, uint64
from harness.lowering.core.elementwise import maximum, minimum, remainder, where
from harness.lowering.core.indexing import index_select, take
from harness.lowering.core.layout import broadcast, flatten
from harness.lowering.core.ordering import search_sorted, true_positions
from harness.lowering.core.reduction import reduce_max, reduce_sum
from harness.lowering.core.tensor import Tensor
from harness.lowering.errors import Malformed, Refuse
from harness.lowering.onnx.automata import automaton_of
from harness.lowering.onnx.protos import dtype_of
from harness.lowering.onnx.registry import rule
from harness.lowering.onnx.rules.selection import unique
from harness.lowering.onnx.string_dispatch import STRINGS
from harness.lowering.onnx.strings import Elements, Strings, find, pick, same_strings, table_of

_DIGITS = 20  # of the longest integer, with its sign


def _strings(*inputs: Elements) -> None:
    if not all(isinstance(x, Strings) for x in inputs):
        raise Malformed("its inputs must be strings")


def _largest(counts: Tensor, least: int) -> Dim:
    return smax(reduce_max(counts).item(), least)


def _nth(flags: Tensor, count: Dim) -> Tensor:
    """For each row, the positions of its first `count` flags. Where they run out, the row's width."""
    flags, (row, wanted) = flags.settled(), grid([flags.shape[0], count])
    at, _ = iterate(
        row.shape,
        [0, 0],
        lambda n, seen: (n < flags.shape[1]) & (seen + take(flags, row, n) <= wanted),
        lambda n, seen: [n + 1, seen + take(flags, row, n)],
    )
    return at.settled()


@rule("Equal", domain=STRINGS)
def equal(a: Strings, b: Strings) -> Tensor:
    _strings(a, b)
    return same_strings(a, b)


@rule("Unique", domain=STRINGS)
def unique_strings(x: Strings, *, axis: int | None = None, sorted: int = 1) -> list[Elements]:
    """The bytes of a string sort as the string does."""
    index, axis = (flatten(x.index), 0) if axis is None else (x.index, x.index.axis(axis))
    _, firsts, inverse, counts = unique(Strings(x.table, index).bytes(), axis=axis, sorted=sorted)
    return [Strings(x.table, index_select(index, firsts, axis)), firsts, inverse, counts]


@rule("StringConcat")
def string_concat(a: Strings, b: Strings) -> Strings:
    _strings(a, b)
    first, second = (index[..., None] for index in broadcast(a.index, b.index))
    at = grid((*first.shape[:-1], a.table.shape[1] + b.table.shape[1]))[-1]
    return Strings.of_bytes(table_of(a.byte(first, at) | b.byte(second, at - take(a.lengths(), first))))


def _delimiters(x: Strings, delimiter: bytes) -> Tensor:
    """Where in the table a delimiter starts. Of two that overlap, as `aa` does in `aaa`, the first counts."""
    row, at = grid(x.table.shape)
    found = as_tensor(True)
    for offset, code in enumerate(delimiter):
        found &= x.byte(row, at + offset) == code
    found = found.settled()
    if not any(delimiter.startswith(delimiter[offset:]) for offset in range(1, len(delimiter))):
        return found
    [reached] = iterate(
        at.shape,
        [0],
        lambda n: found & (n < at),
        lambda n: [n + where(take(found, row, n), len(delimiter), 1)],
    )
    return (found & (reached == at)).settled()


@rule("StringSplit")
def string_split(x: Strings, *, delimiter: str = "", maxsplit: int = -1) -> tuple[Strings, Tensor]:
    """With no delimiter, runs of ASCII white space split. As in onnxruntime, "" has no pieces."""
    _strings(x)
    row, at = grid(x.table.shape)

    def in_word(position: Tensor) -> Tensor:
        code = x.byte(row, position)
        return (code != 0) & (code != ord(" ")) & ((code < ord("\t")) | (code > ord("\r")))

    if delimiter:
        cuts, length = _delimiters(x, delimiter.encode()), x.lengths()
        counts = where(length > 0, reduce_sum(cuts.to(int64), 1) + 1, 0)
    else:
        cuts, length = in_word(at) & ~in_word(at + 1), reduce_max(where(in_word(at), at + 1, 0), 1)
        counts = reduce_sum(cuts.to(int64), 1)
    counts = (counts if maxsplit < 0 else minimum(counts, maxsplit + 1)).settled()
    most = _largest(take(counts, x.index), 0)
    line, piece = grid([x.table.shape[0], most])
    stop = _nth(cuts, most)
    if delimiter:
        start = where(piece == 0, 0, take(stop, line, piece - 1) + len(delimiter.encode()))
    else:
        start, stop = _nth(in_word(at) & ~in_word(at - 1), most), stop + 1
    last = take(counts, line) - 1
    size = where(piece > last, 0, where(piece == last, take(length, line), stop) - start).settled()
    line, piece, offset = grid((*size.shape, _largest(size, 1)))
    codes = where(offset < take(size, line, piece), x.byte(line, take(start, line, piece) + offset), 0)
    index = x.index[..., None] * most + grid((*x.shape, most))[-1]
    return Strings(flatten(table_of(codes), 0, 2), index), take(counts, x.index)


@rule("RegexFullMatch")
def regex_full_match(x: Strings, *, pattern: str = "") -> Tensor:
    """The pattern becomes an automaton at import, and each string walks it."""
    _strings(x)
    machine, (row, at) = automaton_of(pattern), grid(x.table.shape)
    lead = x.byte(row, at)
    more = where(lead < 0xC0, 0, where(lead < 0xE0, 1, where(lead < 0xF0, 2, 3)))
    point = where(more == 0, lead, lead & as_tensor(0x3F) >> more)
    for offset in range(1, 4):
        point = where(more >= offset, point << 6 | x.byte(row, at + offset) & 0x3F, point)
    runs = (search_sorted(constant(machine.cuts, int32), point, right=True) - 1).settled()
    [row], moves = grid(x.table.shape[:1]), constant(machine.moves, int64)

    def read(n: Tensor, state: Tensor) -> list[Tensor]:
        return [n + 1, where(x.byte(row, n) & 0xC0 == 0x80, state, take(moves, state, take(runs, row, n)))]

    _, state = iterate(row.shape, [0, 0], lambda n, _: x.byte(row, n) != 0, read)
    return take(constant(machine.accepts), take(state.settled(), x.index))


def _lower(letter: str) -> str:
    return letter.lower()[0]  # only a dotted capital I gives two


def _upper(letter: str) -> str:
    return next(other for other in (letter.upper(), letter.title(), letter) if len(other) == 1)


@functools.cache
def _case_table(change: Callable[[str], str]) -> tuple[np.ndarray, np.ndarray]:
    """Unicode's one-to-one case mapping, between characters that are written as their bytes, first lowest."""
    letters = (chr(point) for point in range(min(sys.maxunicode, 0x1FFFF)))  # later planes have no case
    pairs = [(letter, other) for letter in letters if (other := change(letter)) != letter]
    codes = np.array([[int.from_bytes(text.encode(), "little") for text in pair] for pair in pairs])
    return codes[:, 0], codes[:, 1]


def _size(letter: Tensor) -> Tensor:
    return sum((letter >> 8 * offset != 0 for offset in range(4)), as_tensor(0))


def _recased(x: Strings, change: Callable[[str], str]) -> Strings:
    """A character may take more or fewer bytes in its other case."""
    row, at = grid(x.table.shape)
    codes = [x.byte(row, at + offset).to(int64) for offset in range(4)]
    lead = codes[0]
    size = where(lead < 0x80, 1, where(lead < 0xC0, 0, where(lead < 0xE0, 2, where(lead < 0xF0, 3, 4))))
    before = sum((where(size > n, code, 0) << 8 * n for n, code in enumerate(codes)), as_tensor(0)).settled()
    old, new = _case_table(change)
    place = find(before, old)
    after = where(place < 0, before, take(constant(new), place)).settled()
    shifts = reduce_max(_size(after) != _size(before), 1).settled()
    # Each byte of the result walks to its character: from the start of the row only if anything has moved.
    row, at = grid([x.table.shape[0], _largest(reduce_sum(_size(after), 1), 1)])
    [own] = iterate(at.shape, [at], lambda n: x.byte(row, n) & 0xC0 == 0x80, lambda n: [n - 1])
    start = where(take(shifts, row), 0, own)
    source, written = iterate(
        at.shape,
        [start, start],
        lambda n, done: (n < after.shape[1]) & (done + _size(take(after, row, n)) <= at),
        lambda n, done: [n + 1, done + _size(take(after, row, n))],
    )
    code = take(after, row, source) >> 8 * minimum(at - written, 3) & 0xFF
    return Strings(table_of(where(source < after.shape[1], code, 0)), x.index)


@rule("StringNormalizer")
def string_normalizer(
    x: Strings,
    *,
    case_change_action: str = "NONE",
    is_case_sensitive: int = 0,
    locale: str = "",
    stopwords: Sequence[str] = (),
) -> Elements:
    _strings(x)
    if case_change_action not in ("LOWER", "UPPER", "NONE") or len(x.shape) not in (1, 2):
        raise Malformed("it takes one row of strings, and case_change_action is LOWER, UPPER or NONE")
    if locale[:2] in ("tr", "az") or locale in ("C", "POSIX"):
        raise Refuse(f"the locale {locale!r} has letter cases of its own")
    y = (
        x
        if case_change_action == "NONE"
        else _recased(x, _lower if case_change_action == "LOWER" else _upper)
    )
    if not stopwords:
        return y
    if not is_case_sensitive:
        x = y if case_change_action == "LOWER" else _recased(x, _lower)
        stopwords = ["".join(map(_lower, word)) for word in stopwords]
    kept = true_positions(flatten(find(x, stopwords) < 0))
    # If nothing is left, the result is one empty string.
    at = grid((*[1] * (len(x.shape) - 1), smax(kept.shape[0], 1)))[-1]
    position = pick(kept, where(at < kept.shape[0], at, -1), -1)
    assert isinstance(position, Tensor)
    return pick(Strings(y.table, flatten(y.index)), position, "")


def _spelled(x: Tensor) -> Strings:
    powers = constant([10**power for power in range(_DIGITS)], uint64)
    negative = x < 0
    size = where(negative, -x.to(int64), x.to(int64)).to(uint64)[..., None]
    digits = maximum(reduce_sum((size >= powers).to(int64), -1, keepdims=True), 1)
    at = grid((*x.shape, _DIGITS))[-1] - negative[..., None].to(int64)
    digit = remainder(size / take(powers, digits - 1 - at), 10).to(int32)
    return Strings.of_bytes(table_of(where(at < 0, ord("-"), where(at < digits, digit + ord("0"), 0))))


def _parsed(x: Strings) -> Tensor:
    """As C's `strtoll`: spaces, a sign, and digits up to the first other character."""
    [row] = grid(x.table.shape[:1])
    [at] = iterate(row.shape, [0], lambda n: x.byte(row, n) == ord(" "), lambda n: [n + 1])
    negative = x.byte(row, at) == ord("-")
    _, size = iterate(
        row.shape,
        [at + (negative | (x.byte(row, at) == ord("+"))), 0],
        lambda n, _: (x.byte(row, n) >= ord("0")) & (x.byte(row, n) <= ord("9")),
        lambda n, total: [n + 1, 10 * total + (x.byte(row, n) - ord("0"))],
    )
    return take(where(negative, -size, size).settled(), x.index)


@rule("Cast", domain=STRINGS)
def cast(x: Elements, *, to: int, saturate: int = 1, round_mode: str = "up") -> Elements:
    """The other attributes are for 8-bit floats."""
    if to == onnx.TensorProto.STRING:
        if isinstance(x, Strings):
            return x
        if x.dtype.is_integer:
            return _spelled(x)
    elif isinstance(x, Strings) and dtype_of(to).is_integer:
        return _parsed(x).to(dtype_of(to))
    raise Refuse("only integers are cast to and from strings")
