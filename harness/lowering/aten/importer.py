"""`torch.export` programs and FX graphs to MLIR. docs/pytorch-lowering.md gives the calling convention."""

from __future__ import annotations

from collections import Counter
from collections.abc import Mapping, Sequence
from typing import Any

import torch
from torch.export import ExportedProgram
from torch.export.graph_signature import InputKind, OutputKind
from torch.fx import GraphModule, Node
from torch.utils import _pytree as pytree
from torch.utils._python_dispatch import is_traceable_wrapper_subclass

from harness.lowering.aten.higher_order import HIGHER_ORDER
from harness.lowering.aten.interpreter import Interpreter
from harness.lowering.aten.memory import Cell
from harness.lowering.aten.symbols import SYMBOLIC
from harness.lowering.aten.values import identity, our_dtype, require_dense
from harness.lowering.aten.variants import how_lowered, op_name
from harness.lowering.core.builder import Builder
from harness.lowering.core.creation import as_tensor
from harness.lowering.core.dims import equal
from harness.lowering.core.dtypes import DType, bool_, complex128, float64, int64
from harness.lowering.core.tensor import Tensor
from harness.lowering.errors import NodeError, OpUse, Refuse, Unsupported, blame
from harness.lowering.lowered import Entry, Lowered
from harness.lowering.profile import Profile
from harness.lowering.signature import Signature, TensorSlot

_MUTATIONS = (OutputKind.USER_INPUT_MUTATION, OutputKind.BUFFER_MUTATION, OutputKind.PARAMETER_MUTATION)


def _number_dtype(number: Any) -> DType:
    if isinstance(number, bool | torch.SymBool):
        return bool_
    if isinstance(number, int | torch.SymInt):
        return int64
    if isinstance(number, float | torch.SymFloat | complex):
        return complex128 if isinstance(number, complex) else float64
    raise Refuse(f"an output is a {type(number).__name__}, which is neither a tensor nor a number")


class _Import:
    """One lowering: the arguments of `main`, the run of the graph, and the results."""

    def __init__(self, builder: Builder) -> None:
        self.builder, self.entry = builder, Entry(builder)
        self.interpreter = Interpreter()
        self.tracker = self.interpreter.tracker
        self.slots: list[TensorSlot] = []
        self._sizes: list[tuple[Any, Any]] = []  # PyTorch's symbolic numbers, and what `main` gets for them
        self._initial: dict[int, Cell] = {}

    def argument(self, node: Node, example: Any) -> Any:
        """Only the layout and type of `example` count. Anything but a tensor or a symbol is a constant."""
        with self.builder.location(node.name, "input"), blame("input", node.name):
            if isinstance(example, torch.Tensor):
                return self._tensor_argument(example)
            if not isinstance(example, SYMBOLIC):
                return example
            number, x = self.tracker.symbols.renamed(example), self._declare([], _number_dtype(example))
            self._learn(number, x if x.dtype.is_float else x.item())
            return number

    def _declare(self, shape: Sequence[Any], dtype: DType) -> Tensor:
        self.slots.append(TensorSlot(dtype))
        return self.entry.argument(shape, dtype)

    def _learn(self, number: Any, value: Any) -> None:
        self.tracker.symbols.bind(number, value)
        self._sizes.append((number, value))

    def _tensor_argument(self, example: torch.Tensor) -> torch.Tensor:
        require_dense(example)
        if is_traceable_wrapper_subclass(example):
            raise Refuse("a tensor subclass can be a weight, but not an input")
        renamed = self.tracker.symbols.renamed
        shape, strides = list(map(renamed, example.shape)), list(map(renamed, example.stride()))
        names = [size if isinstance(size, int) else str(size) for size in shape]
        x = self._declare(names, our_dtype(example.dtype))
        for size, dim in zip(shape, x.shape, strict=True):
            self._learn(size, dim)
        # Only `as_strided` can tell strides, so unknown ones may as well be plain.
        known = all(map(self.tracker.symbols.knows, strides)) or not example.is_contiguous()
        offset = example.storage_offset()
        tensor = self.tracker.fake(
            shape, strides if known else None, example.dtype, offset if isinstance(offset, int) else 0
        )
        self.tracker.track(tensor, Cell(x))
        return self.watched(tensor)

    def watched(self, tensor: torch.Tensor) -> torch.Tensor:
        if not is_traceable_wrapper_subclass(tensor):
            self._initial[id(tensor)] = self.tracker.cell(tensor)
        return tensor

    def is_mutated(self, value: Any) -> bool:
        initial = self._initial.get(id(value))
        return initial is not None and (initial.writes > 0 or self.tracker.cell(value) is not initial)

    def run(self, module: GraphModule, inputs: Sequence[Any], ranges: Mapping[Any, Any]) -> list[Any]:
        symbols = self.tracker.symbols
        with blame("input", "inputs"):
            for number, value in self._sizes:
                symbols.bind(number, value)
            for number, value in self._sizes:
                if symbols.knows(number) and not isinstance(value, Tensor):
                    self.builder.require(equal(symbols.ours(number), value), f"a size is not {number}")
            for tensor in inputs:
                if id(tensor) in self._initial:
                    self._initial[id(tensor)] = cell = Cell(
                        self.tracker.conformed(self.tracker.read(tensor), tensor)
                    )
                    self.tracker.track(tensor, cell)
            for symbol, span in ranges.items():
                symbols.require_range(symbol, span.lower, span.upper)
            symbols.take_guards()
        return pytree.tree_leaves(self.interpreter.run(module, inputs))

    def results(self, outputs: Sequence[Any]) -> list[Tensor]:
        with blame("output", "output"):
            given = [x for x in outputs if x is not None]
            return [
                self.tracker.read(x)
                if isinstance(x, torch.Tensor)
                else as_tensor(self.tracker.ours(x), _number_dtype(x))
                for x in given
            ]

    def finish(self, results: Sequence[Tensor], producers: Sequence[Any]) -> Lowered:
        """An expression is built only now, and should still carry the name of its node."""
        producers = [node for node in pytree.tree_leaves(producers) if node is not None]
        for x, node in zip(results, [*producers, *[None] * len(results)], strict=False):
            name, op = (node.name, op_name(node.target)) if isinstance(node, Node) else ("output", "output")
            with self.builder.location(name, op), blame(op, name):
                _ = x.value
        signature = Signature(tuple(self.slots), tuple(TensorSlot(x.dtype) for x in results))
        return self.entry.finish(results, signature)


def lower_torch(program: ExportedProgram, *, profile: Profile = Profile()) -> Lowered:  # noqa: B008
    """Lowers an exported program.

    Results are the user's outputs, then mutated inputs, then mutated parameters and buffers.
    """
    specs, module = program.graph_signature.input_specs, program.graph_module
    state = {**program.state_dict, **program.constants}
    with Builder(profile).active() as builder:
        job = _Import(builder)
        with job.interpreter.active():
            inputs, tied = [], {}
            for spec, node in zip(specs, module.graph.find_nodes(op="placeholder"), strict=True):
                if spec.kind == InputKind.USER_INPUT:
                    inputs.append(job.argument(node, node.meta.get("val", getattr(spec.arg, "value", None))))
                elif isinstance(value := state.get(spec.target or ""), torch.Tensor):
                    with blame("constant", node.name):
                        if (key := identity(value)) not in tied:
                            tied[key] = job.watched(job.interpreter.constant(value))
                    inputs.append(tied[key])
                else:
                    inputs.append(value)
            outputs = job.run(module, inputs, program.range_constraints)
            pairs = list(zip(program.graph_signature.output_specs, outputs, strict=True))
            # A program that is already functional gives the new values as outputs.
            declared = {spec.target: x for spec, x in pairs if spec.kind in _MUTATIONS}
            outputs = [x for spec, x in pairs if spec.kind not in (*_MUTATIONS, OutputKind.TOKEN)]
            users_first = sorted(
                zip(specs, inputs, strict=True), key=lambda p: p[0].kind != InputKind.USER_INPUT
            )
            for spec, value in users_first:
                name = spec.target or spec.arg.name
                if name in declared or (spec.kind != InputKind.CONSTANT_TENSOR and job.is_mutated(value)):
                    outputs.append(declared.get(name, value))
            results = job.results(outputs)
        return job.finish(results, [] if declared else module.graph.output_node().args)


def lower_fx(
    module: GraphModule,
    example_inputs: Sequence[Any] | None = None,
    *,
    profile: Profile = Profile(),  # noqa: B008
) -> Lowered:
    """Lowers a graph of ATen ops from `make_fx` or AOTAutograd, with the convention of `lower_torch`.

    Its inputs are described by its placeholders' `meta["val"]`, or else by `example_inputs`.
    """
    nodes = module.graph.find_nodes(op="placeholder")
    with Builder(profile).active() as builder:
        job = _Import(builder)
        with job.interpreter.active():
            examples = [None] * len(nodes) if example_inputs is None else example_inputs
            inputs = [
                job.argument(node, node.meta.get("val", example))
                for node, example in zip(nodes, examples, strict=True)
            ]
            outputs = job.run(module, inputs, {})
            results = job.results([*outputs, *filter(job.is_mutated, inputs)])
        return job.finish(results, module.graph.output_node().args)


def torch_op_support(program: ExportedProgram) -> list[OpUse]:
    """How each op of a program is lowered, in nested graphs too.

    It lowers the program to find out, since a decomposition may use an op that has no rule.
    """
    reasons: dict[str, str] = {}
    try:
        lower_torch(program)
    except Unsupported as error:
        reasons = {refusal.op: refusal.reason for refusal in error.refusals}
    except NodeError as error:
        reasons = {error.op: error.reason}
    graphs = [module.graph for module in program.graph_module.modules() if isinstance(module, GraphModule)]
    nodes = [n for graph in graphs for n in graph.nodes if isinstance(n.target, torch._ops.OperatorBase)]
    counts = Counter(op_name(node.target) for node in nodes)
    first = {op_name(node.target): node for node in reversed(nodes)}
    counts.pop("aten._assert_tensor_metadata", None)

    def how(name: str, op: Any) -> str:
        if name in reasons:
            return "none"
        if isinstance(op, torch._ops.HigherOrderOperator):
            return "rule" if op.name() in HIGHER_ORDER else "none"
        return "function" if how_lowered(op) == "function" else "rule"

    return [
        OpUse(name, count, first[name].name, how(name, first[name].target), reasons.get(name, ""))
        for name, count in counts.items()
    ]
