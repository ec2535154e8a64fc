"""Finds the writes of a program that a run may not show.

A write can store the old value, as batch norm with no momentum does, or stand in a branch that is not taken.
"""

from __future__ import annotations

import operator
from collections.abc import Iterator
from typing import Any

import torch
from torch.export import ExportedProgram
from torch.fx import GraphModule, Node
from torch.utils import _pytree as pytree

_BATCH_NORMS = ("aten::batch_norm", "aten::native_batch_norm", "aten::_batch_norm_impl_index")


def written_in_graph(program: ExportedProgram) -> set[str]:
    """The names of the nodes that are written to."""
    return {node.name for node in _written(program.graph_module)}


def _written(module: GraphModule) -> Iterator[Node]:
    for node in module.graph.nodes:
        if isinstance(node.target, torch._ops.OpOverload):
            yield from _written_by_op(node, node.target._schema)
        elif isinstance(node.target, torch._ops.HigherOrderOperator):
            yield from _written_by_graphs(node, module)


def _written_by_op(node: Node, schema: Any) -> list[Node]:
    given = dict(zip((formal.name for formal in schema.arguments), node.args, strict=False)) | node.kwargs
    names = [formal.name for formal in schema.arguments if formal.is_write]
    if schema.name in _BATCH_NORMS and given["training"] and not _is_empty(given["input"]):
        names += ["running_mean", "running_var"]
    return [given[name] for name in names if isinstance(given.get(name), Node)]


def _written_by_graphs(node: Node, module: GraphModule) -> Iterator[Node]:
    """The arguments of a branch or a loop that its graphs write to, matched from the last one."""
    graphs = dict(module.named_children())
    for source in node.all_input_nodes:
        graph = graphs.get(source.target) if source.op == "get_attr" else None
        if isinstance(graph, GraphModule):
            inside = set(map(_base, _written(graph)))
            formals = graph.graph.find_nodes(op="placeholder")
            pairs = zip(formals[::-1], pytree.tree_leaves(node.args)[::-1], strict=False)
            yield from (_base(given) for formal, given in pairs if formal in inside)


def _base(node: Node) -> Node:
    """The tensor whose memory `node` is a view of."""
    source = node.args[0] if node.args else None
    return _base(source) if isinstance(source, Node) and _shares_memory(node, source) else node


def _shares_memory(node: Node, source: Node) -> bool:
    if node.target is operator.getitem:  # one of the views that `split` gives
        return _base(source) is not source
    if not isinstance(node.target, torch._ops.OpOverload):
        return False
    before, after = source.meta.get("val"), node.meta.get("val")
    if node.target._opname in ("reshape", "reshape_as", "flatten", "contiguous"):  # these copy if they must
        return bool(before.is_contiguous())
    if node.target._opname == "to":
        return bool(before.dtype == after.dtype)
    return node.target._schema.arguments[0].alias_info is not None


def _is_empty(node: Node) -> bool:
    return any(isinstance(size, int) and size == 0 for size in node.meta["val"].shape)
