"""Walks a graph: gives each node to its rule, or expands it into its function body."""

from __future__ import annotations

import functools
from collections import ChainMap
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import onnx
from onnx import AttributeProto

from harness.lowering.core.builder import current
from harness.lowering.core.control import RanksDiffer
from harness.lowering.core.tensor import Tensor
from harness.lowering.errors import Malformed, Unsupported, blame
from harness.lowering.onnx import legacy, protos, schemas
from harness.lowering.onnx.assumptions import Assumptions
from harness.lowering.onnx.branching import branch
from harness.lowering.onnx.registry import Node, Rule, find_rule
from harness.lowering.onnx.string_dispatch import call_rule
from harness.lowering.onnx.support import FunctionKey, function_key
from harness.lowering.onnx.values import Value, settled

Step = tuple[str, onnx.NodeProto]
Attributes = Mapping[str, tuple[AttributeProto, "Frame"]]  # each with the frame in which it was written


def _named(nodes: Sequence[onnx.NodeProto]) -> list[Step]:
    return [(protos.node_name(node, position), node) for position, node in enumerate(nodes)]


@dataclass(frozen=True)
class Subgraph:
    """A graph attribute. Calling it lowers its nodes, which see the values around it."""

    proto: onnx.GraphProto
    frame: Frame

    def __call__(self, *inputs: Value) -> list[Value]:
        frame = self.frame.enter(self.proto)
        names = [info.name for info in protos.run_time_inputs(self.proto)]
        if len(inputs) != len(names):
            raise Malformed(f"the graph {self.proto.name!r} takes {len(names)} inputs, not {len(inputs)}")
        frame.values.update(zip(names, inputs, strict=True))
        return frame.run(self.proto.node, [info.name for info in self.proto.output])


@dataclass(frozen=True)
class Frame:
    """What the nodes of one graph or function body can see."""

    opsets: Mapping[str, int]
    functions: Mapping[FunctionKey, onnx.FunctionProto]
    base_dir: Path | None
    assumptions: Assumptions
    values: ChainMap[str, Value] = field(default_factory=ChainMap)
    types: ChainMap[str, onnx.TypeProto] = field(default_factory=ChainMap)
    attributes: Attributes = field(default_factory=dict)  # of the function
    prefix: str = ""  # of node names: the calls that led here
    owner: tuple[str, str] | None = None  # inside a standard op's body, the op and node that the user wrote

    def enter(self, graph: onnx.GraphProto) -> Frame:
        types = {info.name: info.type for info in (*graph.value_info, *graph.output)}
        frame = replace(self, values=self.values.new_child(), types=self.types.new_child(types))
        for tensor in graph.initializer:
            with blame("Constant", tensor.name):
                frame.values[tensor.name] = protos.read_tensor(tensor, self.base_dir)
        for sparse in graph.sparse_initializer:
            with blame("Constant", sparse.values.name):
                frame.values[sparse.values.name] = protos.read_sparse_tensor(sparse, self.base_dir)
        return frame

    def get(self, name: str) -> Value:
        try:
            return self.values[name]
        except KeyError:
            raise Malformed(f"the value {name!r} is not defined before it is used") from None

    def run(self, nodes: Sequence[onnx.NodeProto], outputs: Sequence[str]) -> list[Value]:
        """Lowers the nodes, and gives the named values."""
        return self._run(_named(nodes), outputs)

    def _run(self, steps: Sequence[Step], outputs: Sequence[str]) -> list[Value]:
        position = 0
        while position < len(steps):
            own_name, node = steps[position]
            position += 1
            own_op = protos.op_name(node)
            op, name = self.owner or (own_op, self.prefix + own_name)
            with blame(op, name), current().location(name, op):
                if own_op == "If":
                    position += self._branch(node, own_name, steps[position:], outputs)
                else:
                    self._define(node.output[:], self._lower(node, op, name))
        return [self.get(name) for name in outputs]

    def _define(self, names: Sequence[str], results: Sequence[Value | None]) -> None:
        for position, name in enumerate(names):
            if name:
                if position >= len(results) or (value := results[position]) is None:
                    raise Malformed(f"the op has no output {position} with these inputs and attributes")
                self.values[name] = settled(value)

    def _branch(self, node: onnx.NodeProto, name: str, rest: Sequence[Step], outputs: Sequence[str]) -> int:
        """Lowers an `If`, and says how many of the nodes after it went with it.

        Where its branches differ in rank, those nodes move into both, more and more, until the ranks agree.
        """
        condition, attributes = self.get(node.input[0]), self._attributes(node)
        graphs = [attributes[key][0].g for key in ("then_branch", "else_branch") if key in attributes]
        if not isinstance(condition, Tensor) or [len(g.output) for g in graphs] != [len(node.output)] * 2:
            raise Malformed("it needs a condition, and two branches with as many outputs as it has")
        flag = condition.item()

        def side(graph: onnx.GraphProto, moved: Sequence[Step], live: Sequence[str]) -> list[Value]:
            # One list of steps, so that an `If` inside this branch can take the moved nodes with it in turn.
            pairs = zip(graph.output, node.output, strict=True)
            links = [(name, onnx.helper.make_node("Identity", [info.name], [to])) for info, to in pairs]
            return self.enter(graph)._run([*_named(graph.node), *links, *moved], live)

        count = 0
        while True:
            live = [x for _, source in ((name, node), *rest[:count]) for x in source.output if x]
            if count:
                needed = protos.names_read([later for _, later in rest[count:]]).union(outputs)
                live = [x for x in live if x in needed]
            try:
                sides = (functools.partial(side, graph, rest[:count], live) for graph in graphs)
                self._define(live, branch(flag, *sides))
                return count
            except (RanksDiffer, Unsupported) as error:
                if count == len(rest) or not isinstance(error.__cause__ or error, RanksDiffer):
                    raise
            count = min(count + 1 + count // 4, len(rest))

    def _attributes(self, node: onnx.NodeProto) -> dict[str, tuple[AttributeProto, Frame]]:
        return {
            attribute.name: self.attributes[attribute.ref_attr_name]
            if attribute.ref_attr_name
            else (attribute, self)
            for attribute in node.attribute[:]
            if not attribute.ref_attr_name or attribute.ref_attr_name in self.attributes
        }

    def _lower(self, node: onnx.NodeProto, op: str, name: str) -> Sequence[Value | None]:
        domain = protos.domain_of(node)
        opset = self.opsets.get(domain, 1)
        inputs = [self.get(source) if source else None for source in node.input[:]]
        while inputs and inputs[-1] is None:
            inputs.pop()
        attributes = self._attributes(node)
        if rule := find_rule(domain, node.op_type, legacy.rule_opset(domain, opset)):
            return self._apply(rule, node, name, inputs, attributes)
        if function := self.functions.get(function_key(node)):
            defaults = list(function.attribute_proto)
            frame = replace(self, values=ChainMap(), prefix=f"{name}/")
        else:
            function, defaults = schemas.standard_body(node, opset, inputs, _protos(attributes))
            frame = replace(self, values=self.values.new_child(), owner=(op, name))
        attributes = {default.name: (default, self) for default in defaults} | attributes
        return replace(frame, attributes=attributes)._call(
            function, inputs, [self.types.get(x) for x in node.output]
        )

    def _apply(
        self, rule: Rule, node: onnx.NodeProto, name: str, inputs: list[Value | None], attributes: Attributes
    ) -> Sequence[Value | None]:
        op, domain = protos.op_name(node), protos.domain_of(node)
        opset, outputs = self.opsets.get(domain, 1), node.output[:]
        shapes = [protos.declared_shape(self.types[x]) if x in self.types else None for x in outputs]
        ranks = [None if x is None else len(x) for x in shapes]
        record = self.assumptions.of(op, name, outputs)
        about = Node(name, legacy.rule_opset(domain, opset), outputs, ranks, record.reasons)
        given, decoded = list(inputs), {key: _decode(*entry) for key, entry in attributes.items()}
        try:
            if about.opset != opset:
                legacy.restate(op, opset, given, decoded, len(list(filter(None, outputs))))
            result = call_rule(op, rule, given, decoded, about)
        except (AttributeError, LookupError, TypeError, ValueError) as error:
            # Rules do not check all that the schema requires, and stumble over an input of the wrong rank.
            if reason := schemas.objection(node, opset, inputs, _protos(attributes)):
                raise Malformed(reason) from error
            raise
        results = result if isinstance(result, list | tuple) else [result]
        record.note(results)
        return results

    def _call(
        self,
        function: onnx.FunctionProto,
        inputs: Sequence[Value | None],
        types: Sequence[onnx.TypeProto | None],
    ) -> list[Value | None]:
        declared = {info.name: info.type for info in function.value_info}
        declared |= {name: type_ for name, type_ in zip(function.output, types, strict=False) if type_}
        frame = replace(self, opsets={**self.opsets, **protos.opsets_of(function)}, types=ChainMap(declared))
        given: dict[str, Any] = dict.fromkeys(function.input) | dict(
            zip(function.input, inputs, strict=False)
        )
        frame.values.update(given)
        produced = set(given).union(*(node.output for node in function.node)) - {""}
        names = [name for name in function.output if name in produced]
        results = dict(zip(names, frame.run(function.node, names), strict=True))
        return [results.get(name) for name in function.output]


def _protos(attributes: Attributes) -> dict[str, AttributeProto]:
    return {key: attribute for key, (attribute, _) in attributes.items()}


def _decode(attribute: AttributeProto, frame: Frame) -> Any:
    match attribute.type:
        case AttributeProto.STRING:
            return attribute.s.decode()
        case AttributeProto.STRINGS:
            return [item.decode() for item in attribute.strings]
        case AttributeProto.TENSOR:
            return protos.read_tensor(attribute.t, frame.base_dir)
        case AttributeProto.SPARSE_TENSOR:
            return protos.read_sparse_tensor(attribute.sparse_tensor, frame.base_dir)
        case AttributeProto.GRAPH:
            return Subgraph(attribute.g, frame)
    return onnx.helper.get_attribute_value(attribute)
