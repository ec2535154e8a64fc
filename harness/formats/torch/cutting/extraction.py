"""A program made of some of the ops of another, fed with the values that they had there."""

from __future__ import annotations

from collections.abc import Collection, Mapping, Sequence
from typing import Any

from torch import fx

from harness.formats.torch.cutting.programs import (
    Program,
    copy_node,
    example,
    is_number,
    results,
    source_node,
    with_numbers,
)


def extract(
    program: Program,
    ops: Collection[str],
    outputs: Sequence[str],
    *,
    refed: Collection[str] = (),
    as_inputs: Collection[str] = (),
    literals: Mapping[str, Any] | None = None,
) -> Program | None:
    """Readers of the values in `refed` get them as inputs, as they do the weights in `as_inputs`.

    `literals` take the place of the numbers of those names.
    """
    nodes = {node.name: node for node in program.graph.nodes}
    copies: dict[fx.Node, Any] = {nodes[name]: value for name, value in (literals or {}).items()}
    returned = {nodes[name] for name in outputs}
    kept = _with_attendants({nodes[name] for name in ops}, returned) - copies.keys()
    read = returned.union(*(node.all_input_nodes for node in kept)) - copies.keys()
    edges = [node for node in nodes.values() if node in read and (node not in kept or node.name in refed)]
    values = program.values({node.name for node in edges})
    if values is None or not outputs:
        return None

    graph, inputs, attributes = fx.Graph(), dict[str, Any](), dict[str, Any]()
    weights = {node for node in edges if node.op == "get_attr" and node.name not in as_inputs}
    for node in sorted(edges, key=weights.__contains__):  # placeholders come first
        op, holder = ("get_attr", attributes) if node in weights else ("placeholder", inputs)
        copies[node] = source_node(
            graph, op, f"{node.name}_given" if node in kept else node.name, example(node)
        )
        holder[copies[node].name] = values[node.name]
    computed = dict(copies)
    for node in filter(kept.__contains__, nodes.values()):
        computed[node] = copy_node(graph, node, copies)
        copies.setdefault(node, computed[node])
    graph.output(tuple(computed[nodes[name]] for name in outputs))
    return Program(graph, attributes, inputs, program.static)


def _with_attendants(ops: set[fx.Node], returned: set[fx.Node]) -> set[fx.Node]:
    """Adds the arithmetic on sizes, and the items of tuples, that are used."""
    kept = set(with_numbers([*ops, *filter(is_number, returned)]))
    items = (item for op in ops for item in results(op))
    return kept | {item for item in items if item in returned or not kept.isdisjoint(item.users)}
