"""Reads torch-onnx MLIR, the form in which IREE's bug reports hold a model, back into an ONNX graph."""

from __future__ import annotations

import itertools
import re
from pathlib import Path

import onnx
from iree.compiler import ir
from onnx import helper

from harness.core.errors import LoadError
from harness.formats.mlir.domains import find_domain
from harness.formats.mlir.mlir_files import entry_point
from harness.formats.mlir.onnx_values import AttributeReader, NotOnnx, type_proto
from harness.formats.onnx import graphs
from harness.formats.onnx.model import OnnxModel

_META = "torch.onnx_meta."
_ATTRIBUTE = "torch.onnx."
_GRAPH = onnx.defs.OpSchema.AttrType.GRAPH


def as_onnx(module: ir.Operation, text: str, path: Path) -> OnnxModel | None:
    """The module as an ONNX model. None if it is not wholly ONNX ops, or its weights are left out."""
    try:
        with module.context:
            return OnnxModel(
                _Reader(module, text).model(), path, torch_onnx=text, torch_onnx_entry=entry_point(module)
            )
    except NotOnnx:
        return None
    except ValueError as error:
        raise LoadError(f"{path}: {error}") from None


class _Reader:
    def __init__(self, module: ir.Operation, text: str) -> None:
        operations = [op.operation for op in module.regions[0].blocks[0].operations]
        if any(op.name != "func.func" or not len(op.regions[0].blocks) for op in operations):
            raise NotOnnx("something other than functions")
        self.functions = {op.attributes["sym_name"].value: op for op in operations}
        self.attributes = AttributeReader(text)
        self.names: dict[ir.Value, str] = {}
        self.numbers = itertools.count()
        self.versions: dict[str, int] = {}
        self.calling: list[str] = []

    def model(self) -> onnx.ModelProto:
        public = {name: op for name, op in self.functions.items() if not _is_private(op)}
        if len(public) != 1:
            raise NotOnnx("several entry functions")
        ((name, entry),) = public.items()
        meta = _prefixed(entry, _META)
        if not meta.keys() & {"opset_version", "opset_versions"}:
            raise NotOnnx("no opset")
        self.versions = {item.name: item.attr.value for item in meta.get("opset_versions", ())}
        if "opset_version" in meta:
            self.versions[""] = meta["opset_version"].value
        graph = self._graph(entry.regions[0], name, entry=True)
        if self.attributes.elided:
            raise NotOnnx("weights that are left out")
        opsets = [helper.make_opsetid(domain, version) for domain, version in sorted(self.versions.items())]
        ir_version = max(meta["ir_version"].value, 4) if "ir_version" in meta else 8
        model = helper.make_model(graph, opset_imports=opsets, ir_version=ir_version)
        _open_impossible_scalars(model)
        return model

    def _graph(
        self, region: ir.Region, name: str, *, entry: bool = False, scalars: int = 0
    ) -> onnx.GraphProto:
        """`scalars` is how many of its first arguments are scalars if their type is `[]`."""
        graph = onnx.GraphProto(name=name)
        for index, argument in enumerate(region.blocks[0].arguments):
            self.names[argument] = f"arg{index}" if entry else self._fresh()
            graph.input.append(self._info(argument, self.names[argument], is_scalar=entry or index < scalars))
        results = self._body(region, graph)
        produced = {output for node in graph.node for output in node.output}
        for value in results:
            output = self.names[value]
            if not output:
                raise NotOnnx("a result that is none")
            if output not in produced:  # each output needs a node of its own in this graph
                output = self._fresh()
                graph.node.append(helper.make_node("Identity", [self.names[value]], [output]))
            produced.discard(output)
            graph.output.append(self._info(value, output))
        outputs = {value.name for value in graph.output}
        inner = [value for value in graph.value_info if value.name not in outputs]
        del graph.value_info[:]
        graph.value_info.extend(inner)
        return graph

    def _body(self, region: ir.Region, graph: onnx.GraphProto) -> list[ir.Value]:
        """Adds a region's nodes to `graph`, and returns the values that it yields."""
        if len(region.blocks) != 1:
            raise NotOnnx("branches")
        *operations, terminator = (op.operation for op in region.blocks[0].operations)
        for op in operations:
            if op.name == "torch.constant.none":
                self.names[op.result] = ""
            elif op.name == "func.call":
                self._inline(op, graph)
            elif op.name == "torch.operator" and op.attributes["name"].value.startswith("onnx."):
                self._node(op, graph)
            else:
                raise NotOnnx(op.name)
        return list(terminator.operands)

    def _inline(self, call: ir.Operation, graph: onnx.GraphProto) -> None:
        callee = call.attributes["callee"].value
        if callee in self.calling:
            raise ValueError(f"the model is cyclic: the function {callee} calls itself")
        region = self.functions[callee].regions[0]
        for argument, operand in zip(region.blocks[0].arguments, call.operands, strict=True):
            self.names[argument] = self.names[operand]
        self.calling.append(callee)
        for result, value in zip(call.results, self._body(region, graph), strict=True):
            self.names[result] = self.names[value]
        self.calling.pop()

    def _node(self, op: ir.Operation, graph: onnx.GraphProto) -> None:
        op_type = op.attributes["name"].value.removeprefix("onnx.")
        domain, schema = find_domain(op_type, _prefixed(op, _ATTRIBUTE).keys(), self.versions)
        node = onnx.NodeProto(op_type=op_type, input=[self.names[operand] for operand in op.operands])
        if domain:
            node.domain = domain
        if located := re.match(r'loc\("([^"\\]+)"[()]', str(op.location)):
            node.name = f"{located[1]}#{next(self.numbers)}"
        for name, value in _prefixed(op, _ATTRIBUTE).items():
            node.attribute.append(self.attributes.attribute(name, value, schema))
        # The importer orders regions by the names of their attributes.
        bodies = sorted(n for n, a in schema.attributes.items() if a.type == _GRAPH) if schema else []
        if len(op.regions) > len(bodies):
            raise NotOnnx(f"the regions of {op_type}")
        for name, region in zip(bodies, op.regions, strict=False):
            body = self._graph(region, name, scalars=2 if op_type == "Loop" else 0)
            node.attribute.append(helper.make_attribute(name, body))
        for result in op.results:
            untyped = str(result.type) == "!torch.none"
            omitted = untyped and len(op.results) > 1 and not any(True for _ in result.uses)
            self.names[result] = "" if omitted else self._fresh()
            node.output.append(self.names[result])
            if not untyped:
                graph.value_info.append(self._info(result, self.names[result]))
        graph.node.append(node)

    def _fresh(self) -> str:
        return f"v{next(self.numbers)}"

    def _info(self, value: ir.Value, name: str, *, is_scalar: bool = False) -> onnx.ValueInfoProto:
        """The importer writes `[]` for an unknown rank too, so it is a scalar only with `is_scalar`."""
        type_ = type_proto(str(value.type))
        if not is_scalar and graphs.declared_shape(tensor := graphs.tensor_type(type_)) == []:
            tensor.tensor_type.ClearField("shape")
        return helper.make_value_info(name, type_)


def _open_impossible_scalars(model: onnx.ModelProto) -> None:
    """An argument of type `[]` has an unknown rank if its ops cannot take a scalar."""
    scalars = [i for i, value in enumerate(model.graph.input) if graphs.declared_shape(value.type) == []]
    if not scalars or graphs.inferred(light := graphs.outline(model), strict=True):
        return
    for i in scalars:
        light.graph.input[i].type.tensor_type.ClearField("shape")
    if graphs.inferred(light, strict=True):
        for i in scalars:
            light.graph.input[i].type.tensor_type.shape.SetInParent()
            if not graphs.inferred(light, strict=True):
                for graph in (light.graph, model.graph):
                    graph.input[i].type.tensor_type.ClearField("shape")


def _is_private(function: ir.Operation) -> bool:
    return (
        "sym_visibility" in function.attributes and function.attributes["sym_visibility"].value == "private"
    )


def _prefixed(op: ir.Operation, prefix: str) -> dict[str, ir.Attribute]:
    items = (op.attributes[index] for index in range(len(op.attributes)))
    try:
        return {item.name.removeprefix(prefix): item.attr for item in items if item.name.startswith(prefix)}
    except TypeError as error:  # the bindings have no class for inline complex constants
        raise NotOnnx(str(error)) from None
