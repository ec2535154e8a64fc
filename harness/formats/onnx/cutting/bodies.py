"""The bodies of If, Loop and Scan: as models of their own, and with nodes taken out."""

from __future__ import annotations

from collections.abc import Collection, Iterable, Iterator, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np
import onnx
from onnx import helper

from harness.core.case import Data
from harness.formats.onnx import graphs
from harness.formats.onnx.cutting.parts import Parts, constants_in, is_constant

PLUMBING = ("Constant", "Identity")  # a body cannot do without these
_MAX_TRIPS = 10_000  # a larger trip count stands for "until the condition is false"


class Body(NamedTuple):
    label: str
    parts: Parts  # one pass through it


def bodies_of(outer: Parts, typed: onnx.NodeProto) -> Iterator[Body]:
    """Yields each body of an If, Loop or Scan as a model of its own.

    `outer` holds one node with bodies, and `typed` is that node after shape inference.
    """
    (node,) = outer.nodes
    inside = {a.name: a.g for a in typed.attribute if a.HasField("g")}
    op = graphs.op_name(node)
    if op == "If":
        condition = _value(outer, node.input[0])
        taken_last = condition is not None and not np.all(condition)
        for name in sorted(inside, reverse=not taken_last):
            yield Body(f"the {name} of {node.name}", _hoisted(outer, inside[name], []))
    elif op == "Loop":
        for step, arguments in _loop_steps(outer, node):
            yield Body(f"step {step} of {node.name}", _hoisted(outer, inside["body"], arguments))
    elif op == "Scan":
        yield Body(f"step 0 of {node.name}", _hoisted(outer, inside["body"], _first_slices(outer, node)))


def _value(parts: Parts, name: str) -> Data:
    array = parts.array(name)
    return parts.feeds.get(name) if array is None else array


def _trips(parts: Parts, loop: onnx.NodeProto) -> int | None:
    count = parts.array(loop.input[0])
    return int(count.item()) if count is not None and count.item() <= _MAX_TRIPS else None


def _loop_steps(outer: Parts, loop: onnx.NodeProto) -> Iterator[tuple[int, list[Data]]]:
    """The body's arguments in the first step, whose values are often trivial, and in the last."""
    carried = [_value(outer, name) for name in loop.input[2:]]
    yield 0, [np.array(0, np.int64), np.array(True), *carried]
    last = (_trips(outer, loop) or 0) - 1
    if last > 0:
        shorter = graphs.copied(loop)
        shorter.input[0] = f"{loop.name}/trips"
        parts = replace(
            outer, nodes=[shorter], feeds={**outer.feeds, shorter.input[0]: np.array(last, np.int64)}
        )
        if answer := parts.answer(loop.output[: len(carried)]):
            yield last, [np.array(last, np.int64), np.array(True), *answer.outputs]


def _first_slices(outer: Parts, scan: onnx.NodeProto) -> list[Data]:
    values = [_value(outer, name) for name in scan.input]
    count = graphs.attribute(scan, "num_scan_inputs")
    for index, axis in enumerate(graphs.attribute(scan, "scan_input_axes", [0] * count), len(values) - count):
        whole = values[index]
        values[index] = (
            np.asarray(whole.take(0, axis)) if isinstance(whole, np.ndarray) and whole.size else None
        )
    return values


def _hoisted(outer: Parts, body: onnx.GraphProto, arguments: Sequence[Data]) -> Parts:
    nodes = [node for node in body.node if not is_constant(node)]
    written = {name for node in nodes for name in node.output}
    own = written | {info.name for info in body.input}
    feeds = {name: value for name, value in outer.feeds.items() if name not in own}
    for info, value in zip(body.input, arguments, strict=False):
        if isinstance(value, np.ndarray) and value.size == 1 and graphs.declared_shape(info.type) == [1]:
            value = value.reshape(1)
        if value is not None:
            feeds[info.name] = value
    return replace(
        outer,
        nodes=nodes,
        outputs=list(dict.fromkeys(info.name for info in body.output if info.name in written)),
        constants={name: c for name, c in outer.constants.items() if name not in own} | constants_in(body),
        feeds=feeds,
        types={**outer.types, **graphs.types_in(body)},
    )


def removable(node: onnx.NodeProto, parts: Parts) -> list[str]:
    """The nodes in its bodies, but for those without which a loop might never end."""
    names = []
    for body in graphs.subgraphs(node) if graphs.op_name(node) in ("If", "Loop", "Scan") else ():
        endless = node.op_type == "Loop" and _trips(parts, node) is None
        vital = {inner.name for inner in _live(body.node, [body.output[0].name])} if endless else set()
        names += [
            inner.name for inner in body.node if inner.op_type not in PLUMBING and inner.name not in vital
        ]
    return names


def thinned(parts: Parts, bodies: Iterable[Body], names: Collection[str]) -> Parts | None:
    """Removes the named nodes from their bodies.

    Each is replaced by one of its inputs of the same shape, or else by a new model input that holds its first
    result.
    """
    feeds, declared = dict(parts.feeds), dict(parts.types)
    stand_ins: dict[str, list[onnx.NodeProto]] = {}
    for body in bodies:
        gone = [node for node in body.parts.nodes if node.name in names and node.name not in stand_ins]
        written = [name for node in body.parts.nodes for name in node.output if name]
        answer = body.parts.answer(written) if gone else None
        if answer is None:
            continue
        values = {**body.parts.feeds, **dict(zip(written, answer.outputs, strict=True))}
        for node in gone:
            stand_ins[node.name] = []
            for index, output in enumerate(filter(None, node.output)):
                source = next((n for n in node.input if _alike(values.get(n), values[output])), None)
                if source is None:
                    source = f"{node.name}/result_{index}"
                    feeds[source] = values[output]
                    if output in body.parts.types:
                        declared[source] = body.parts.types[output]
                stand_ins[node.name].append(helper.make_node("Identity", [source], [output]))
    if stand_ins.keys() != set(names):
        return None
    nodes = [graphs.copied(node) for node in parts.nodes]
    for graph in (graph for node in nodes for graph in graphs.subgraphs(node)):
        _refill(
            graph, [new for node in graph.node for new in stand_ins.get(node.name, [graphs.copied(node)])]
        )
    return replace(parts, nodes=nodes, feeds=feeds, types=declared)


def _alike(one: Data, other: Data) -> bool:
    if not (isinstance(one, np.ndarray) and isinstance(other, np.ndarray)):
        return False
    return one.shape == other.shape and one.dtype == other.dtype


def _refill(graph: onnx.GraphProto, nodes: list[onnx.NodeProto]) -> None:
    """Replaces a body's nodes with these, leaving out Identities and whatever is no longer used."""
    sources: dict[str, str] = {}
    for node in nodes:
        node.input[:] = [sources.get(name, name) for name in node.input]
        if graphs.op_name(node) == "Identity":
            sources[node.output[0]] = node.input[0]
    outputs = [info.name for info in graph.output]
    nodes = _live(nodes, outputs)
    used = set(outputs).union(*map(graphs.names_read, nodes))
    for field, kept in (
        (graph.node, nodes),
        (graph.initializer, [tensor for tensor in graph.initializer if tensor.name in used]),
        (graph.value_info, [info for info in graph.value_info if info.name in used]),
    ):
        del field[:]
        field.extend(kept)


def _live(nodes: Sequence[onnx.NodeProto], outputs: Iterable[str]) -> list[onnx.NodeProto]:
    needed, live = set(outputs), []
    for node in reversed(nodes):
        if not needed.isdisjoint(node.output):
            needed |= graphs.names_read(node)
            live.append(node)
    return live[::-1]
