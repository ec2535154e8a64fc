"""An ONNX model taken apart, so that its parts can be changed, run on a reference and put together again."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import NamedTuple, TypeAlias

import numpy as np
import onnx
from onnx import helper, numpy_helper

from harness.core.case import Data
from harness.formats.onnx import graphs
from harness.formats.onnx.cutting import types
from harness.formats.onnx.model import OnnxModel
from harness.formats.onnx.references import references

Constant: TypeAlias = onnx.TensorProto | onnx.SparseTensorProto | onnx.NodeProto


class Answer(NamedTuple):
    reference: str
    outputs: list[Data]


def is_constant(node: onnx.NodeProto) -> bool:
    return graphs.op_name(node) == "Constant"


def constants_in(graph: onnx.GraphProto) -> dict[str, Constant]:
    return {
        **{tensor.name: tensor for tensor in graph.initializer},
        **{sparse.values.name: sparse for sparse in graph.sparse_initializer},
        **{node.output[0]: node for node in graph.node if is_constant(node)},
    }


def reads(node: onnx.NodeProto) -> list[str]:
    """Its inputs in order, and then what its bodies take from outside."""
    direct = dict.fromkeys(filter(None, node.input))
    return [*direct, *sorted(graphs.names_read(node) - direct.keys())]


@dataclass(frozen=True, kw_only=True)
class Parts:
    """The pieces of an ONNX model.

    The mappings may hold values that no node reads, which `model` leaves out.
    """

    source: onnx.ModelProto  # for its opsets and functions
    path: Path | None  # beside which external data lies
    nodes: Sequence[onnx.NodeProto]
    outputs: Sequence[str]
    constants: Mapping[str, Constant]
    feeds: Mapping[str, Data]  # the values of inputs, as far as they are known
    types: Mapping[str, onnx.TypeProto]

    def needed(self) -> list[str]:
        """The inputs and constants that are used."""
        written = {name for node in self.nodes for name in node.output}
        used = [*(name for node in self.nodes for name in reads(node)), *self.outputs]
        return [name for name in dict.fromkeys(used) if name not in written]

    def input_names(self) -> list[str]:
        return [name for name in self.needed() if name not in self.constants]

    def tensor(self, name: str) -> onnx.TensorProto | None:
        """A dense constant, however the model gives it."""
        constant = self.constants.get(name)
        if isinstance(constant, onnx.NodeProto):
            constant = graphs.attribute(constant, "value")
        return constant if isinstance(constant, onnx.TensorProto) else None

    def array(self, name: str) -> np.ndarray | None:
        """The value of an input or a constant that is a tensor."""
        if (tensor := self.tensor(name)) is not None:
            own = graphs.copied(tensor)  # reading external data changes the proto
            return numpy_helper.to_array(own, str(self.path.parent) if self.path else "")
        value = self.feeds.get(name)
        return value if isinstance(value, np.ndarray) else None

    def with_arrays(self, arrays: Mapping[str, np.ndarray], constant: Iterable[str]) -> Parts:
        """With these values, as constants if they are named in `constant` and else as inputs."""
        made = {name: numpy_helper.from_array(arrays[name], name) for name in constant}
        constants = {name: value for name, value in self.constants.items() if name not in arrays} | made
        feeds = {name: value for name, value in {**self.feeds, **arrays}.items() if name not in made}
        return replace(self, constants=constants, feeds=feeds)

    def answers(self, names: Sequence[str]) -> Iterable[Answer]:
        """These values by each reference that can compute them, the most trusted first."""
        inputs = self.input_names()
        if not self.feeds.keys() >= set(inputs) or (model := self.model({}, names)) is None:
            return
        feeds = [self.feeds[name] for name in inputs]
        for reference in references(OnnxModel(model, self.path)):
            try:
                outputs = list(reference.run(feeds))
            except Exception:  # each engine has exception types of its own
                continue
            yield Answer(reference.name, outputs)

    def answer(self, names: Sequence[str]) -> Answer | None:
        return next(iter(self.answers(names)), None)

    def model(self, results: Mapping[str, Data], bare: Sequence[str] | None = None) -> onnx.ModelProto | None:
        """Builds the model, with types that fit the node outputs in `results`.

        With `bare`, its outputs are those names, with no types.
        """
        known, symbols = {**self.feeds, **results}, dict[str, int]()

        def type_of(name: str) -> onnx.TypeProto | None:
            declared = self.types.get(name)
            return types.fitted(declared, known[name], symbols) if name in known else declared

        model = onnx.ModelProto(ir_version=max(self.source.ir_version, 4), functions=self._functions())
        graph = model.graph
        graph.name = "main"
        for name in self.needed():
            if name in self.constants:
                _add_constant(graph, self.constants[name])
            elif (type_ := type_of(name)) is not None:
                graph.input.append(helper.make_value_info(name, type_))
            else:
                return None
        graph.node.extend(self.nodes)
        domains = {"", "ai.onnx", *(node.domain for node in graphs.all_nodes(model))}
        model.opset_import.extend(opset for opset in self.source.opset_import if opset.domain in domains)
        if bare is not None:
            graph.output.extend(onnx.ValueInfoProto(name=name) for name in bare)
            return model
        graph.output.extend(onnx.ValueInfoProto(name=name, type=type_of(name)) for name in self.outputs)
        for name in (name for node in self.nodes for name in node.output if name not in self.outputs):
            if name in self.types:
                graph.value_info.append(onnx.ValueInfoProto(name=name, type=type_of(name)))
        return model

    def _functions(self) -> list[onnx.FunctionProto]:
        """Those that are called."""
        defined = {(f.domain, f.name, f.overload): f for f in self.source.functions}
        called, waiting = set(), list(self.nodes) if defined else []
        while waiting:
            for node in graphs.nested_nodes([waiting.pop()]):
                if (key := (node.domain, node.op_type, node.overload)) in defined and key not in called:
                    called.add(key)
                    waiting += defined[key].node
        return [function for key, function in defined.items() if key in called]


def _add_constant(graph: onnx.GraphProto, constant: Constant) -> None:
    if isinstance(constant, onnx.NodeProto):
        graph.node.append(constant)
    elif isinstance(constant, onnx.TensorProto):
        graph.initializer.append(constant)
    else:
        graph.sparse_initializer.append(constant)
