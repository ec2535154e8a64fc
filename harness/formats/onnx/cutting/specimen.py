"""An ONNX model with one data set."""

from __future__ import annotations

import hashlib
import pickle
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import replace
from functools import cached_property
from pathlib import Path

import numpy as np
import onnx
import onnx.inliner

from harness.core.case import Case, Data, DataSet
from harness.core.graph import Graph, Node
from harness.core.specimen import Crop, Shape, Specimen
from harness.formats.onnx import graphs
from harness.formats.onnx.cutting import bodies, sizes, types
from harness.formats.onnx.cutting.parts import Answer, Parts, constants_in, is_constant, reads
from harness.formats.onnx.folders import write_case_folder
from harness.formats.onnx.handles import CompileOnlyOnnxCase, InMemoryOnnxCase
from harness.formats.onnx.model import OnnxModel
from harness.formats.onnx.randomness import random_nodes


def onnx_specimen(model: OnnxModel, inputs: Sequence[Data], expected: Sequence[Data] | None) -> OnnxSpecimen:
    """The whole model, changed only in that each node has a name of its own."""
    proto = graphs.copied(model.proto)
    graphs.name_nodes(proto)
    names = [value.name for value in graphs.runtime_inputs(proto.graph)]
    feeds = dict(zip(names, inputs, strict=True))
    if expected is not None and len(expected) == len(proto.graph.output):
        return OnnxSpecimen(proto, model.path, feeds, Answer("", list(expected)))
    return OnnxSpecimen(proto, model.path, feeds, OnnxSpecimen(proto, model.path, feeds, None).ask())


class OnnxSpecimen(Specimen):
    def __init__(
        self, model: onnx.ModelProto, path: Path | None, feeds: Mapping[str, Data], answer: Answer | None
    ) -> None:
        self.model, self._path, self._answer = model, path, answer
        self._inputs = [value.name for value in graphs.runtime_inputs(model.graph)]
        self._feeds = {name: feeds[name] for name in self._inputs if name in feeds}

    @staticmethod
    def assembled(parts: Parts | None, results: Mapping[str, Data] | None = None) -> OnnxSpecimen | None:
        """Builds a specimen, with expected outputs from a reference or, if none runs it, from `results`."""
        if parts is None or not parts.outputs:
            return None
        answer = parts.answer(parts.outputs)
        if answer is None and results and results.keys() >= set(parts.outputs):
            fed = parts.feeds.keys() >= set(parts.input_names())
            answer = Answer("", [results[name] for name in parts.outputs]) if fed else None
        model = parts.model(dict(zip(parts.outputs, answer.outputs, strict=True)) if answer else {})
        if model is None:
            return None
        graphs.name_nodes(model)
        return OnnxSpecimen(model, parts.path, parts.feeds, answer)

    @cached_property
    def _inferred(self) -> onnx.GraphProto:
        return types.inferred_graph(self.model)

    @cached_property
    def _parts(self) -> Parts:
        graph = self.model.graph
        return Parts(
            source=self.model,
            path=self._path,
            nodes=[node for node in graph.node if not is_constant(node)],
            outputs=[value.name for value in graph.output],
            constants=constants_in(graph),
            feeds=self._feeds,
            types=graphs.types_in(self._inferred),
        )

    @cached_property
    def _known_early(self) -> tuple[set[str], set[str]]:
        """Two sets of values: those known at compile time, and those that depend only on run-time sizes."""
        static, sized = set(self._parts.constants), set[str]()
        random = {node.name for node in random_nodes(self.model)}
        for node in self._parts.nodes:
            read = graphs.names_read(node)
            if graphs.op_name(node) in ("Shape", "Size"):
                fixed = read <= static or types.is_static(self._parts.types.get(node.input[0]))
                (static if fixed else sized).update(node.output)
            elif node.name not in random and all(name in static or name in sized for name in read):
                (static if read <= static else sized).update(node.output)
        return static - {""}, sized - {""}

    @cached_property
    def graph(self) -> Graph:
        functions = {(f.domain, f.name): f.node for f in self.model.functions}
        nodes = []
        for node in self._parts.nodes:
            inside = [*graphs.nested_nodes([node, *functions.get((node.domain, node.op_type), ())])][1:]
            inner = tuple((each.name, graphs.op_name(each)) for each in inside)
            writes = tuple(filter(None, node.output))
            helper = not self._known_early[1].isdisjoint(writes)
            nodes.append(Node(node.name, graphs.op_name(node), tuple(reads(node)), writes, helper, inner))
        return Graph(nodes, self._parts.outputs)

    @property
    def runnable(self) -> bool:
        return self._answer is not None

    @cached_property
    def _key(self) -> str:
        return hashlib.sha256(self.model.SerializeToString() + pickle.dumps(self._feeds)).hexdigest()

    def key(self) -> str:
        return self._key

    def _data_sets(self) -> list[DataSet]:
        if len(self._feeds) < len(self._inputs):
            return []
        return [DataSet(list(self._feeds.values()), self._answer.outputs if self._answer else None)]

    def case(self) -> Case:
        model = self.model.SerializeToString()
        if not self.runnable:
            return CompileOnlyOnnxCase(id="candidate", model=model, path=self._path)
        return InMemoryOnnxCase(id="candidate", model=model, path=self._path, data_sets=self._data_sets())

    def save(self, folder: Path) -> None:
        base_dir = self._path.parent if self._path else None
        write_case_folder(folder, self.model, self._data_sets(), base_dir=base_dir)

    def ops(self) -> list[str]:
        nodes = self.graph.nodes.values()
        inner = (op for node in nodes for _, op in node.inner if op not in bodies.PLUMBING)
        return list(dict.fromkeys([*(node.op for node in nodes), *inner])) or ["Constant"]

    def describe(self, value: str) -> str:
        kind = "constant " if value in self._parts.constants else ""
        return kind + types.describe(self._parts.types.get(value))

    def opinions(self) -> dict[str, list[Data]]:
        return dict(self._parts.answers(self._parts.outputs))

    def reference(self) -> str:
        return self._answer.reference if self._answer else ""

    def _only(self, names: Collection[str]) -> list[onnx.NodeProto]:
        wanted = set(names)
        return [node for node in self._parts.nodes if node.name in wanted]

    def _with_cut_edges(self, parts: Parts) -> Parts:
        """Fills the inputs that a cut has made with the values that a reference computes for them."""
        cut = [name for name in parts.input_names() if name in self.graph.producer]
        before = replace(self._parts, nodes=self._only(self.graph.ancestors(cut)), outputs=cut)
        answer = before.answer(cut) if cut else None
        if answer is None:
            return parts
        values = dict(zip(cut, answer.outputs, strict=True))
        arrays = {name: value for name, value in values.items() if isinstance(value, np.ndarray)}
        parts = replace(parts, feeds={**parts.feeds, **values})
        if all(types.is_static(parts.types.get(name)) for name in self._inputs):
            # Inference gives up on some ops, and a compiler need not.
            unranked = (name for name in arrays if not _has_rank(parts.types.get(name)))
            parts = replace(
                parts, types={**parts.types, **{n: types.static_type(arrays[n]) for n in unranked}}
            )
        return parts.with_arrays(arrays, constant=arrays.keys() & self._known_early[0])

    def cut(
        self, keep: Sequence[str], outputs: Sequence[str], refed: Collection[str] = ()
    ) -> OnnxSpecimen | None:
        renamed = {name: f"{name}/exposed" for name in refed}
        nodes = [graphs.copied(node) for node in self._only(keep)]
        for node in nodes:
            node.output[:] = [renamed.get(name, name) for name in node.output]
        known = self._parts.types
        parts = replace(
            self._parts,
            nodes=nodes,
            outputs=[renamed.get(name, name) for name in outputs],
            types={**known, **{new: known[old] for old, new in renamed.items() if old in known}},
        )
        stored = dict(zip(self._parts.outputs, self._answer.outputs, strict=False)) if self._answer else {}
        return self.assembled(self._with_cut_edges(parts), stored)

    def _bodies(self) -> Iterator[bodies.Body]:
        for typed in self._inferred.node:
            if any(True for _ in graphs.subgraphs(typed)):
                alone = replace(self._parts, nodes=self._only([typed.name]), outputs=[])
                yield from bodies.bodies_of(self._with_cut_edges(alone), typed)

    def opened(self) -> Iterator[tuple[str, Specimen | None]]:
        if self.model.functions:
            inlined = onnx.inliner.inline_local_functions(self.model)
            if len(inlined.functions) < len(self.model.functions):
                graphs.name_nodes(inlined)
                yield "functions inlined", OnnxSpecimen(inlined, self._path, self._feeds, self._answer)
        for body in self._bodies():
            if any(node.op_type not in bodies.PLUMBING for node in body.parts.nodes):
                yield body.label, self.assembled(body.parts)

    def inner_nodes(self) -> list[str]:
        return [name for node in self._parts.nodes for name in bodies.removable(node, self._parts)]

    def without_inner(self, names: Collection[str]) -> Specimen | None:
        return self.assembled(bodies.thinned(self._parts, self._bodies(), names))

    def frozen(self) -> Specimen | None:
        return self.assembled(sizes.frozen(self._parts))

    def weights_as_inputs(self) -> Specimen | None:
        return self.assembled(sizes.weights_as_inputs(self._parts))

    def shapes(self) -> dict[str, Shape]:
        return sizes.shapes(self._parts)

    def ask(self) -> Answer | None:
        """The outputs by the most trusted reference that can run it."""
        return self._parts.answer(self._parts.outputs)

    @cached_property
    def _reference(self) -> str:
        answer = self.ask()
        return answer.reference if answer else ""

    def cropped(self, crop: Crop) -> Specimen | None:
        return self.assembled(sizes.cropped(self._parts, crop, self._reference))


def _has_rank(type_: onnx.TypeProto | None) -> bool:
    return type_ is not None and (not type_.HasField("tensor_type") or type_.tensor_type.HasField("shape"))
