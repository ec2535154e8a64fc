"""Turns a regular expression into the tables of a deterministic automaton.

Python's parser reads the pattern. What it would read otherwise than RE2, whose syntax ONNX names, is refused.
"""

from __future__ import annotations

import re
import sys
from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass
from re import _parser  # type: ignore[attr-defined]
from typing import Any

import numpy as np

from harness.lowering.errors import Refuse

MOST_STATES = 10_000

Spans = list[tuple[int, int]]  # of code points, both ends included

_DIGITS = [(ord("0"), ord("9"))]
_CLASSES = {
    "DIGIT": _DIGITS,
    "SPACE": [(ord(letter), ord(letter)) for letter in "\t\n\f\r "],
    "WORD": [*_DIGITS, (ord("A"), ord("Z")), (ord("_"), ord("_")), (ord("a"), ord("z"))],
}
_ANCHORS = {
    "AT_BEGINNING": "^",
    "AT_BEGINNING_STRING": "^",
    "AT_END": "$",
    "AT_BOUNDARY": "b",
    "AT_NON_BOUNDARY": "B",
}


@dataclass(frozen=True)
class Automaton:
    """The tables of a deterministic automaton, which starts in state 0."""

    cuts: np.ndarray  # the first code point of each run of characters that the pattern does not tell apart
    moves: np.ndarray  # [state, run]
    accepts: np.ndarray


def _others(spans: Spans) -> Spans:
    gaps, start = [], 0
    for low, high in [*sorted(spans), (sys.maxunicode + 1, 0)]:
        gaps += [(start, low - 1)] if start < low else []
        start = max(start, high + 1)
    return gaps


def _holds(spans: Spans, point: int) -> bool:
    return any(low <= point <= high for low, high in spans)


def _spans(kind: str, value: Any) -> Spans:
    match kind:
        case "LITERAL":
            return [(value, value)]
        case "RANGE":
            return [value]
        case "NOT_LITERAL" | "ANY":
            return _others(_spans("LITERAL", ord("\n") if kind == "ANY" else value))
        case "CATEGORY":
            spans = _CLASSES[str(value).rpartition("_")[2]]
            return _others(spans) if "NOT" in str(value) else spans
        case "IN":
            spans = [
                span for part, item in value if str(part) != "NEGATE" for span in _spans(str(part), item)
            ]
            return _others(spans) if str(value[0][0]) == "NEGATE" else spans
    raise Refuse("flags, look-arounds and back-references are not supported in a pattern")


class _Paths:
    """A nondeterministic automaton, which may be in several states at once."""

    def __init__(self) -> None:
        self.reads: list[tuple[Spans, int] | None] = []
        self.skips: dict[int, list[tuple[str, int]]] = defaultdict(list)  # each with the anchor that it needs

    def state(self, *sources: int, anchor: str = "") -> int:
        if len(self.reads) == MOST_STATES:
            raise Refuse(f"the pattern needs more than {MOST_STATES} states")
        self.reads.append(None)
        for source in sources:
            self.skips[source].append((anchor, len(self.reads) - 1))
        return len(self.reads) - 1

    def follow(self, items: Iterable[tuple[Any, Any]], at: int) -> int:
        """Adds the states of a parsed pattern after `at`, and gives the last."""
        for op, value in items:
            kind = str(op)
            if kind == "BRANCH":
                at = self.state(*(self.follow(branch, at) for branch in value[1]))
            elif kind == "SUBPATTERN" and not any(value[1:3]):
                at = self.follow(value[3], at)
            elif kind in ("MAX_REPEAT", "MIN_REPEAT"):
                at = self._repeat(at, *value)
            elif kind == "AT" and str(value) in _ANCHORS:
                at = self.state(at, anchor=_ANCHORS[str(value)])
            else:
                source, at = self.state(at), self.state()
                self.reads[source] = _spans(kind, value), at
        return at

    def _repeat(self, at: int, least: int, most: int, body: Any) -> int:
        for _ in range(least):
            at = self.follow(body, self.state(at))
        if most == _parser.MAXREPEAT:
            at = self.state(at)
            self.skips[self.follow(body, at)].append(("", at))
            return self.state(at)
        ends = [at]
        for _ in range(most - least):
            ends.append(self.follow(body, self.state(ends[-1])))
        return self.state(*ends)

    def reached(self, states: Iterable[int], anchors: str) -> frozenset[int]:
        seen = set(states)
        pending = list(seen)
        while pending:
            found = {to for anchor, to in self.skips[pending.pop()] if anchor in anchors} - seen
            seen |= found
            pending += found
        return frozenset(seen)


def automaton_of(pattern: str) -> Automaton:
    if foreign := re.search(r"\[:\^?[a-z]+:\]|\{,\d*\}", pattern):
        raise Refuse(f"{foreign[0]} is not supported in a pattern")
    try:
        parsed = _parser.parse(pattern)
    except (re.error, OverflowError, RecursionError) as error:
        raise Refuse(f"the pattern cannot be read: {error}") from None
    if parsed.state.flags & ~re.UNICODE:
        raise Refuse("flags are not supported in a pattern")
    paths = _Paths()
    last = paths.follow(parsed, paths.state())
    sets = [_CLASSES["WORD"], *(read[0] for read in paths.reads if read)]
    cuts = sorted({0, *(end for spans in sets for low, high in spans for end in (low, high + 1))})
    # A state is where the paths have got to, and whether the last character was of a word: None at the start.
    states: list[tuple[frozenset[int], bool | None]] = [(frozenset([0]), None)]
    numbers, moves, accepts = {states[0]: 0}, [], []
    for held, was_word in states:
        start = "^" if was_word is None else ""
        onward = {word: paths.reached(held, start + "Bb"[word != bool(was_word)]) for word in (False, True)}
        for point in cuts:
            word = _holds(_CLASSES["WORD"], point)
            reads = (read for state in onward[word] if (read := paths.reads[state]))
            after = frozenset(to for spans, to in reads if _holds(spans, point)), word
            if numbers.setdefault(after, len(states)) == len(states):
                states.append(after)
            moves.append(numbers[after])
        accepts.append(last in paths.reached(held, start + "$" + "Bb"[bool(was_word)]))
        if len(states) > MOST_STATES:
            raise Refuse(f"the pattern needs more than {MOST_STATES} states")
    return Automaton(np.array(cuts), np.array(moves).reshape(len(states), -1), np.array(accepts))
