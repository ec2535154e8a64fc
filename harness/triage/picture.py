"""A small graph as text, which every bug tracker and terminal can show."""

from __future__ import annotations

from harness.core import text
from harness.core.specimen import Specimen

MAX_NODES = 24


def picture(specimen: Specimen) -> str:
    """Each node is a box, with what it reads above and what it writes below."""
    graph, lines = specimen.graph, []
    previous: tuple[str, ...] = ()

    def label(value: str) -> str:
        kind = specimen.describe(value)
        return text.one_line(f"{value}: {kind}" if kind else value, 100)

    for node in list(graph.nodes.values())[:MAX_NODES]:
        if previous and set(previous).isdisjoint(node.reads):
            lines.append("")
        lines += [f"  |<- {label(value)}" for value in node.reads if value not in previous]
        inside = ", ".join(dict.fromkeys(op for _, op in node.inner))
        lines.append(text.one_line(f"[{node.op}{f': {inside}' if inside else ''}] {node.name}", 100))
        lines += [f"  |-> {label(v)}{' (output)' if v in graph.outputs else ''}" for v in node.writes]
        previous = node.writes
    if len(graph) > MAX_NODES:
        lines.append(f"... and {text.count(len(graph) - MAX_NODES, 'more node')}")
    return "\n".join(lines)
