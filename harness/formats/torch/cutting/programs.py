"""FX graphs with their inputs: running one, and building one from the nodes of another."""

from __future__ import annotations

import operator
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import torch
from torch import fx
from torch.utils import _pytree as pytree

from harness.formats.torch.export import quietly

EXAMPLE = "example"  # the key in a node's `meta` of its symbolic value; export would trust a stale "val"


@dataclass(frozen=True)
class Program:
    graph: fx.Graph  # returns a flat tuple
    attributes: Mapping[str, Any]  # weights and nested graphs, by node name
    inputs: Mapping[str, Any]  # by node name
    static: bool = False  # whether symbolic sizes count as fixed

    def module(self) -> fx.GraphModule:
        """A GraphModule of a copy of the graph, since a GraphModule takes ownership of its graph."""
        graph = fx.Graph()
        graph.output(graph.graph_copy(self.graph, {}))
        return fx.GraphModule(dict(self.attributes), graph)

    def arguments(self) -> tuple[Any, ...]:
        return tuple(_own(self.inputs[node.name]) for node in self.graph.find_nodes(op="placeholder"))

    def values(self, names: Collection[str]) -> dict[str, Any] | None:
        """What these nodes give in PyTorch eager. None if it rejects the program."""
        given = {**self.attributes, **self.inputs}
        found = {name: given[name] for name in names if name in given}
        live: dict[fx.Node, Any] = {}
        last_use = {source: node for node in self.graph.nodes for source in node.all_input_nodes}
        with quietly(), torch.no_grad():
            for node in self.graph.nodes:
                if len(found) == len(set(names)) or node.op == "output":
                    break
                args, kwargs = fx.map_arg((node.args, node.kwargs), live.__getitem__)
                try:
                    live[node] = (
                        _own(given[node.name]) if node.name in given else node.target(*args, **kwargs)
                    )
                except Exception:
                    return None
                if node.name in names and node.name not in found:
                    found[node.name] = _own(live[node])
                for source in node.all_input_nodes:
                    if last_use[source] is node:
                        del live[source]
        return found


def _own(value: Any) -> Any:
    """A copy, since a program may write to whatever it is given."""
    if not isinstance(value, torch.Tensor):
        return value
    return value.detach().resolve_conj().clone(memory_format=torch.contiguous_format)


def program_of(module: fx.GraphModule, arguments: Sequence[Any]) -> Program:
    """A Program from a module and a value for each placeholder.

    Assertions are dropped: export adds its own.
    """
    graph, copies, attributes = fx.Graph(), dict[fx.Node, fx.Node](), {}
    for node in module.graph.nodes:
        if node.op == "output":
            results = [copies[leaf] for leaf in pytree.tree_leaves(node.args) if isinstance(leaf, fx.Node)]
            graph.output(tuple(dict.fromkeys(results)))
        elif node.users or node.op == "placeholder" or not _is_assertion(node):
            copies[node] = copy_node(graph, node, copies)
            if node.op == "get_attr":
                attributes[copies[node].name] = operator.attrgetter(node.target)(module)
    names = [node.name for node in graph.find_nodes(op="placeholder")]
    return Program(graph, attributes, dict(zip(names, arguments, strict=True)))


def _is_assertion(node: fx.Node) -> bool:
    return node.op != "call_function" or str(node.target).startswith(("aten._assert", "aten.sym_constrain"))


def copy_node(graph: fx.Graph, node: fx.Node, copies: Mapping[fx.Node, Any]) -> fx.Node:
    if node.op in ("placeholder", "get_attr"):
        return source_node(graph, node.op, node.name, example(node))
    copy = graph.node_copy(node, copies.__getitem__)
    copy.meta = {EXAMPLE: example(node)}
    return copy


def source_node(graph: fx.Graph, op: str, name: str, value: Any) -> fx.Node:
    node = graph.create_node(op, name, name=name)
    node.target, node.meta = node.name, {EXAMPLE: value}
    return node


def example(node: fx.Node) -> Any:
    return node.meta.get(EXAMPLE, node.meta.get("val"))


def is_number(node: fx.Node) -> bool:
    """Whether a node computes a size or another number.

    Such nodes are copied wherever they are needed, so that sizes stay tied to their tensors.
    """
    numbers = (int, float, torch.SymInt, torch.SymFloat, torch.SymBool)
    return node.op == "call_function" and isinstance(example(node), numbers)


def is_item(node: fx.Node) -> bool:
    return node.op == "call_function" and node.target is operator.getitem


def results(node: fx.Node) -> list[fx.Node]:
    """The nodes that hold an op's results: the op itself, or the items of the tuple that it returns."""
    return list(filter(is_item, node.users)) if isinstance(example(node), tuple | list) else [node]


def with_numbers(nodes: Iterable[fx.Node]) -> list[fx.Node]:
    """These nodes and the arithmetic on sizes that they read, directly or not."""
    found = list(nodes)
    seen = set(found)
    for node in found:
        fresh = [source for source in node.all_input_nodes if is_number(source) and source not in seen]
        seen.update(fresh)
        found += fresh
    return found


def dynamic_axes(node: fx.Node) -> list[int]:
    value = example(node)
    sizes = value.shape if isinstance(value, torch.Tensor) else ()
    return [axis for axis, size in enumerate(sizes) if not isinstance(size, int)]
