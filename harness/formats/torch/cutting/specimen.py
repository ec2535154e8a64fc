"""A PyTorch program with one set of inputs. Each candidate is exported anew."""

from __future__ import annotations

import hashlib
import io
from collections import defaultdict
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import fx
from torch.export import Dim, ExportedProgram
from torch.export.graph_signature import ConstantArgument
from torch.utils import _pytree as pytree

from harness.core.case import Case, Data
from harness.core.graph import Graph, Node
from harness.core.specimen import SMALL_CONSTANT, Crop, Shape, Specimen
from harness.formats.torch.arrays import dtype_name, to_tensor
from harness.formats.torch.cutting import programs
from harness.formats.torch.cutting.extraction import extract
from harness.formats.torch.cutting.programs import Program, example, is_item, is_number, with_numbers
from harness.formats.torch.eager import user_inputs
from harness.formats.torch.export import TorchRefusal, export, quietly
from harness.formats.torch.handles import InMemoryTorchCase
from harness.formats.torch.shapes import input_values

FILE_NAME = "model.pt2"


def torch_specimen(program: ExportedProgram, inputs: Sequence[Data]) -> TorchSpecimen:
    given = iter(
        to_tensor(array) if isinstance(declared, torch.Tensor) else array.item()
        for array, declared in zip(map(np.asarray, inputs), input_values(program), strict=True)
    )
    specs = user_inputs(program)
    arguments = [spec.arg.value if isinstance(spec.arg, ConstantArgument) else next(given) for spec in specs]
    with quietly():
        return TorchSpecimen(programs.program_of(program.module(check_guards=False), arguments))


def _op_name(node: fx.Node) -> str:
    if isinstance(node.target, torch._ops.HigherOrderOperator):
        return f"higher_order.{node.target.name()}"
    return str(getattr(node.target, "overloadpacket", None) or getattr(node.target, "__name__", node.target))


def _ops_in(graph: fx.Graph) -> list[fx.Node]:
    return [
        node
        for node in graph.nodes
        if node.op == "call_function" and not is_item(node) and not is_number(node)
    ]


def _specimen(program: Program | None) -> TorchSpecimen | None:
    return TorchSpecimen(program) if program else None


class TorchSpecimen(Specimen):
    def __init__(self, program: Program) -> None:
        self._program = program
        self._nodes: dict[str, fx.Node] = {node.name: node for node in program.graph.nodes}

    @cached_property
    def graph(self) -> Graph:
        nodes = []
        for node in _ops_in(self._program.graph):
            sources = (source for each in with_numbers([node]) for source in each.all_input_nodes)
            reads = tuple(dict.fromkeys(source.name for source in sources if not is_number(source)))
            writes = tuple(result.name for result in programs.results(node) if example(result) is not None)
            inner = tuple(
                (f"{n.name} in {node.name}", _op_name(n))
                for b in self._bodies(node)
                for n in _ops_in(b.graph)
            )
            nodes.append(Node(node.name, _op_name(node), reads, writes, inner=inner))
        return Graph(nodes, [node.name for node in self._program.graph.output_node().args[0]])

    def _bodies(self, node: fx.Node) -> list[fx.GraphModule]:
        found = (self._program.attributes.get(source.name) for source in node.all_input_nodes)
        return [body for body in found if isinstance(body, fx.GraphModule)]

    def key(self) -> str:
        tensors = {**self._program.attributes, **self._program.inputs}
        shapes = {name: tuple(getattr(value, "shape", ())) for name, value in tensors.items()}
        code = self._program.graph.python_code("self").src
        return hashlib.sha256(f"{code}{shapes}{self._dynamic()}".encode()).hexdigest()

    def _dynamic(self) -> tuple[Any, ...] | None:
        """The `dynamic_shapes` for export: `Dim.AUTO` for each size that was symbolic."""
        specs = [
            Dim.AUTO
            if isinstance(example(node), torch.SymInt)
            else dict.fromkeys(programs.dynamic_axes(node), Dim.AUTO) or None
            for node in self._program.graph.find_nodes(op="placeholder")
        ]
        return tuple(specs) if any(specs) and not self._program.static else None

    @cached_property
    def _exported(self) -> tuple[bytes, dict[str, str]] | None:
        """The archive, and for each name that export gave a node, its name here."""
        try:
            program = export(self._program.module(), (self._program.arguments(), {}), self._dynamic())
        except TorchRefusal:
            return None
        archive = io.BytesIO()
        try:
            with quietly():
                torch.export.save(program, archive)
        except Exception:  # the serialiser lacks some ops and types, and raises all sorts
            return None
        namesakes = defaultdict(list)
        for node in reversed(self.graph.nodes.values()):
            namesakes[node.op].append(node.name)
        names = {
            n.name: namesakes[_op_name(n)].pop() for n in _ops_in(program.graph) if namesakes[_op_name(n)]
        }
        return archive.getvalue(), names

    def case(self) -> Case | None:
        return InMemoryTorchCase(id="candidate", archive=self._exported[0]) if self._exported else None

    def save(self, folder: Path) -> None:
        assert self._exported, "only what was checked is saved"
        folder.mkdir(parents=True, exist_ok=True)
        (folder / FILE_NAME).write_bytes(self._exported[0])

    def node_named(self, name: str) -> str | None:
        return self._exported[1].get(name) if self._exported else None

    def ops(self) -> list[str]:
        nodes = self.graph.nodes.values()
        return list(
            dict.fromkeys([*(node.op for node in nodes), *(op for node in nodes for _, op in node.inner)])
        )

    @cached_property
    def _values(self) -> dict[str, Any]:
        return self._program.values([name for name, node in self._nodes.items() if node.op != "output"]) or {}

    def describe(self, value: str) -> str:
        tensor = self._values.get(value)
        if not isinstance(tensor, torch.Tensor):
            return ""
        dynamic = () if self._program.static else programs.dynamic_axes(self._nodes[value])
        dims = ",".join("?" if axis in dynamic else str(size) for axis, size in enumerate(tensor.shape))
        return f"{'constant ' if value in self._program.attributes else ''}{dtype_name(tensor.dtype)}[{dims}]"

    def cut(
        self, keep: Sequence[str], outputs: Sequence[str], refed: Collection[str] = ()
    ) -> Specimen | None:
        return _specimen(extract(self._program, keep, outputs, refed=refed))

    def opened(self) -> Iterator[tuple[str, Specimen | None]]:
        for node in _ops_in(self._program.graph):
            for index, body in enumerate(self._bodies(node)):
                yield f"body {index} of {node.name}", _specimen(self._hoisted(node, body))

    def _hoisted(self, node: fx.Node, body: fx.GraphModule) -> Program | None:
        """A higher-order op's body as a program of its own. Its inputs are the op's last arguments."""
        values = self._program.values([source.name for source in node.all_input_nodes])
        leaves = (
            pytree.tree_leaves(fx.map_arg(node.args, lambda source: values[source.name])) if values else []
        )
        start = len(leaves) - len(body.graph.find_nodes(op="placeholder"))
        if start < 0:
            return None
        return replace(programs.program_of(body, leaves[start:]), static=self._program.static)

    def frozen(self) -> Specimen | None:
        if self._dynamic() is None:
            return None
        sizes = [name for name, node in self._nodes.items() if node.target is torch.ops.aten.sym_size.int]
        literals = self._program.values([name for name in sizes if name not in self.graph.outputs])
        fixed = replace(self._program, static=True)
        return _specimen(extract(fixed, self.graph.nodes, self.graph.outputs, literals=literals or {}))

    def weights_as_inputs(self) -> Specimen | None:
        attributes = self._program.attributes.items()
        weights = [
            name for name, x in attributes if isinstance(x, torch.Tensor) and x.numel() > SMALL_CONSTANT
        ]
        if not weights:
            return None
        return _specimen(extract(self._program, self.graph.nodes, self.graph.outputs, as_inputs=weights))

    def shapes(self) -> dict[str, Shape]:
        given = {**self._program.inputs, **self._program.attributes}
        return {name: tuple(value.shape) for name, value in given.items() if isinstance(value, torch.Tensor)}

    def cropped(self, crop: Crop) -> Specimen | None:
        old, sizes = self.shapes(), crop.sizes(self.shapes())

        def cropped(values: Mapping[str, Any]) -> dict[str, Any]:
            return {
                n: x.detach()[crop.window(n, old[n])].clone() if n in old else x for n, x in values.items()
            }

        program = self._program
        plain = replace(program, inputs=cropped(program.inputs), attributes=cropped(program.attributes))
        for candidate in (plain, _with_integers_adjusted(plain, sizes)):
            results = candidate.values(list(self.graph.producer))
            if results is not None and all(
                x.numel() for x in results.values() if isinstance(x, torch.Tensor)
            ):
                return TorchSpecimen(candidate)
        return None


def _with_integers_adjusted(program: Program, sizes: Mapping[int, int]) -> Program:
    """Lists that state an old size get the new one, and indices are brought into range."""

    def resized(argument: Any) -> Any:
        is_list = isinstance(argument, list)
        return [sizes.get(n, n) if type(n) is int else n for n in argument] if is_list else argument

    def in_range(values: Mapping[str, Any]) -> dict[str, Any]:
        indices = (torch.int32, torch.int64)
        return {
            n: x % min(sizes.values()) if getattr(x, "dtype", None) in indices else x
            for n, x in values.items()
        }

    graph = fx.Graph()
    graph.output(graph.graph_copy(program.graph, {}))
    for node in _ops_in(graph):
        node.args = tuple(map(resized, node.args))
    if min(sizes.values()) == 1:  # all zeros could be divisors
        return replace(program, graph=graph)
    return Program(graph, in_range(program.attributes), in_range(program.inputs), program.static)
