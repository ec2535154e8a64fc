"""Finding the nodes that any kind of failure needs: by diagnostics, bisection and delta debugging."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence

from harness.core.results import Outcome, fault_of
from harness.triage.search import Search

_NEIGHBOURS = (2, 8, 32)
_LEAST_CONTEXT = 4


def follow_diagnostic(search: Search) -> None:
    """Tries the node that the failure names, or else all nodes of the ops that it names."""
    fault = fault_of(search.failing.evaluation.result)
    named = search.best.node_named(fault.node) if fault.node else None
    if named and _isolate(search, [named], _NEIGHBOURS, "the node that the message names", readers=True):
        return
    ops = set(fault.ops)
    nodes = search.graph.nodes.values()
    suspects = [node.name for node in nodes if ops & {node.op, *dict(node.inner).values()}]
    if suspects and suspects != [named]:
        _isolate(search, suspects, (), "the op that the message names")


def bisect(search: Search) -> None:
    """Finds the last node that the failure needs, in one check for each halving.

    A half that does not fail puts the fault in the other, unchecked. Each half comes with some of the nodes
    that feed it, so that a fault in a few connected ops is not cut in two.
    """
    suspects = search.graph.without_helpers(search.graph.nodes)
    while len(suspects) > 1:
        half = suspects[: len(suspects) // 2]
        nodes = search.graph.around(half, max(_LEAST_CONTEXT, len(half) // 4))
        suspects = half if search.keep(nodes, "bisection") else suspects[len(half) :]
    if suspects:
        _isolate(search, suspects, (1, 3, 7, 31, 127), "the node that bisection found")


def trim(search: Search) -> None:
    """Cuts off the last nodes and then the first, by halving, for a fault in a run of connected ops."""
    for direction in (-1, 1):
        order = search.graph.without_helpers(search.graph.nodes)[::direction]
        spare, needed = 0, len(order)  # so many can go, and so many cannot
        if search.spread in order:
            needed = order.index(search.spread) + 1
        while needed - spare > 1:
            middle = (spare + needed) // 2
            if search.keep(search.graph.with_helpers(order[middle:]), "trimming"):
                spare = middle
            else:
                needed = middle
    search.keep(search.graph.without_helpers(search.graph.nodes), "without shape arithmetic")


def _isolate(
    search: Search, nodes: Sequence[str], extras: Iterable[int], label: str, *, readers: bool = False
) -> bool:
    """Tries the nodes alone, and then with more and more of their neighbours."""
    if search.keep(nodes, label):
        return True
    graph = search.graph
    wider = (graph.around(nodes, extra, readers=readers) for extra in (0, *extras))
    return any(search.keep(more, f"around {label}") for more in wider if len(nodes) < len(more) < len(graph))


def drop_outputs(search: Search) -> None:
    """Keeps one wrong output and what computes it, or only the outputs that no node reads."""
    graph = search.graph
    if search.bug.outcome == Outcome.MISMATCH:
        outputs = search.wrong_outputs()[:1]
    else:
        outputs = [value for value in graph.outputs if not graph.readers[value]]
    if nodes := graph.ancestors(outputs):
        search.keep(nodes, "fewer outputs", outputs)


def minimise(search: Search) -> None:
    """Takes out nodes in ever smaller runs."""
    _remove_nodes(search, len(search.graph) // 2, 0)


def minimise_bodies(search: Search) -> None:
    _remove_nodes(search, 0, len(search.best.inner_nodes()))


def prove_minimal(search: Search) -> None:
    """Tries to do without each single node, until none can go."""
    while True:
        before, untried = search.best, search.untried
        _remove_nodes(search, 1, 1)
        if search.best is before:
            search.minimal = search.untried == untried
            return


def _remove_nodes(search: Search, size: int, inner_size: int) -> None:
    def without(names: Sequence[str]) -> None:
        rest = search.graph.ordered(search.graph.nodes.keys() - names)
        removed = rest and search.keep(rest, "delta debugging")
        if removed and 0 < len(search.graph.ancestors(search.wrong_outputs()[:1])) < len(rest):
            drop_outputs(search)

    def without_inner(names: Sequence[str]) -> None:
        search.attempt(search.best.without_inner(names), "fewer nodes in a body")

    _delta_debug(lambda: list(search.graph.nodes), without, size)
    _delta_debug(lambda: search.best.inner_nodes(), without_inner, inner_size)


def _delta_debug(
    present: Callable[[], list[str]], remove: Callable[[Sequence[str]], None], size: int
) -> None:
    """Tries to do without each run of `size` nodes, then of half that size, down to single nodes."""
    while size:
        names = present()
        for end in range(len(names), 0, -size):
            left = set(present())
            if chunk := [name for name in names[max(0, end - size) : end] if name in left]:
                remove(chunk)
        size = min((size + 1) // 2, (len(present()) + 1) // 2) if size > 1 else 0
