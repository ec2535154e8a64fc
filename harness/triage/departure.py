"""Finding where wrong numbers begin, by making intermediate values outputs.

The model is split into pieces whose results are all exposed, in one compile. Each piece reads the reference's
values rather than those of the piece before, so error cannot build up: a wrong piece is wrong by itself.
"""

from __future__ import annotations

from collections.abc import Sequence
from itertools import accumulate
from typing import NamedTuple

import numpy as np

from harness.core.case import Data
from harness.core.compare import Comparison, compare
from harness.core.graph import Graph
from harness.triage.checks import OtherFailure
from harness.triage.search import Search, compared

_PIECES = 20  # each exposed value costs the compiler a kernel
_PIECES_TRIED = 3
_SLIGHT = 0.01  # of the worst piece's error; a piece that is off by less waits behind the others
# Rounding error crosses the tolerance while it is still small, and from a level not far below.
_LARGEST_ROUNDING = 0.05
_FASTEST_GROWTH = 1000


class _Exposed(NamedTuple):
    value: str
    comparison: Comparison
    error: float
    excused: bool  # if it misses the tolerance, then by rounding only

    @property
    def wrong(self) -> bool:
        return not (self.comparison.ok or self.excused)


def follow_wrong_values(search: Search) -> None:
    """Narrows the model piece by piece, for as long as exposing values leaves the fault in sight."""
    while True:
        graph, wrong = search.graph, search.wrong_outputs()
        nodes = graph.ancestors(wrong)
        seams = _seams(graph, nodes)
        if not seams:
            return
        values = [value for value in graph.producer if value in seams or value in wrong]
        exposed = _expose(search, nodes, values, seams, "pieces on exact inputs")
        if exposed is None:
            return
        if not any(each.wrong for each in exposed):
            _follow_growth(search, nodes, values)
            return
        if not _keep_wrong_piece(search, exposed, seams):
            return


def _seams(graph: Graph, nodes: Sequence[str]) -> set[str]:
    """The values that pass from one piece to another."""
    order = graph.without_helpers(nodes)
    piece = {name: index * _PIECES // len(order) for index, name in enumerate(order)}
    return {
        value
        for name in order
        for value in graph.nodes[name].writes
        if any(piece.get(reader, piece[name]) != piece[name] for reader in graph.readers[value])
    }


def _expose(
    search: Search, nodes: Sequence[str], values: Sequence[str], refed: set[str], label: str
) -> list[_Exposed] | None:
    evaluation = search.look(search.best.cut(nodes, values, refed), label)
    if evaluation is None or len(pairs := compared(evaluation)) < len(values):
        return None
    return [
        _Exposed(
            value,
            compare([got], [want], search.tolerance),
            _relative_error(got, want),
            index in evaluation.excused,
        )
        for index, (value, (got, want)) in enumerate(zip(values, pairs, strict=False))
    ]


def _keep_wrong_piece(search: Search, exposed: Sequence[_Exposed], seams: set[str]) -> bool:
    graph = search.graph
    wrong = [each for each in exposed if each.wrong]
    slight = _SLIGHT * max(each.error for each in wrong)
    pieces = {each.value: graph.ancestors([each.value], stop=seams) for each in wrong}
    alike = [each for each in wrong if each.comparison.signature == search.bug.signature]
    if not alike and search.follows_causes:
        first = next(each for each in wrong if each.error >= slight)
        return _keep_cause(search, first, pieces[first.value])
    for chosen in sorted(alike, key=lambda each: each.error < slight)[:_PIECES_TRIED]:
        if search.keep(pieces[chosen.value], "the first wrong piece", [chosen.value]):
            for each in wrong:
                if each.error >= slight and not set(pieces[each.value]) & set(pieces[chosen.value]):
                    _list_piece(search, graph, pieces[each.value], each)
            return len(search.graph) < len(graph)
    if alike:
        value = min(alike, key=lambda each: each.error < slight).value
        wider = graph.around(pieces[value], len(graph.without_helpers(pieces[value])) // 2, readers=True)
        if search.keep(wider, "around the first wrong piece"):
            search.spread = graph.producer[value]
    return False


def _keep_cause(search: Search, first: _Exposed, piece: list[str]) -> bool:
    """A fault may show in another form further on, as when a wrong infinity ends as NaN."""
    outputs = search.wrong_outputs()
    if first.value not in outputs:
        rest = search.best.cut(search.graph.ancestors(outputs), outputs, {first.value})
        mended = search.look(rest, "with the first wrong value put right")
        if mended is None or search.checks.same(mended.result):
            return False
    cause = search.bug._replace(signature=first.comparison.signature)
    return search.turn_to(cause, search.best.cut(piece, [first.value]), "the first wrong piece")


def _list_piece(search: Search, graph: Graph, nodes: list[str], exposed: _Exposed) -> None:
    ops = list(dict.fromkeys(graph.nodes[name].op for name in nodes))
    bug = search.bug._replace(signature=exposed.comparison.signature)
    message = f"'{exposed.value}' is wrong on exact inputs: {exposed.comparison.message.partition(': ')[2]}"
    search.checks.list_other(OtherFailure(bug, message, ops, nodes), place=" ".join(sorted(ops)))


def _follow_growth(search: Search, nodes: Sequence[str], values: Sequence[str]) -> None:
    """Every piece is right. Joined, they show an error that jumps, or one that creeps as rounding does."""
    exposed = _expose(search, nodes, values, set(), "intermediate values") or []
    levels = accumulate((each.error for each in exposed), max, initial=0.0)
    # Stored outputs and a user's tolerance can make a failure of rounding. The rounding rule does not.
    difference = search.failing.evaluation.result.difference
    ruled_out = bool(difference and difference.noise)
    wrong = [
        (each, before)
        for each, before in zip(exposed, levels, strict=False)
        if (each.wrong if ruled_out else not each.comparison.ok)
    ]
    if not wrong:
        return
    jumps = [(each, before) for each, before in wrong if each.error > _FASTEST_GROWTH * before]
    departed, before = (jumps or wrong)[0]
    if not (jumps or ruled_out) and departed.error <= _LARGEST_ROUNDING:
        search.rounding = (
            "each piece of the model is right on exact inputs; joined, their relative error grows to "
            f"{before:.1e}, and leaves the tolerance at '{departed.value}' with {departed.error:.1e}"
        )
    search.keep(search.graph.ancestors([departed.value]), "up to the first wrong value", [departed.value])


def _relative_error(got: Data, want: Data) -> float:
    """Against the largest element, so that cancellation in a small one does not count. At most 1."""
    if not (isinstance(got, np.ndarray) and isinstance(want, np.ndarray) and want.dtype.kind not in "OSUT"):
        return float(not compare([got], [want], None).ok)
    if got.shape != want.shape:
        return 1.0
    kind = np.complex128 if "complex" in got.dtype.name + want.dtype.name else np.float64
    actual, expected = got.astype(kind), want.astype(kind)
    finite = np.isfinite(expected)
    if (np.isfinite(actual) != finite).any():
        return 1.0
    with np.errstate(over="ignore"):
        error = float(np.abs(actual[finite] - expected[finite]).max(initial=0))
    return error and min(1.0, error / (float(np.abs(expected[finite]).max()) or error))
