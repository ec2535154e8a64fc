"""What the ops of a module ask of its arguments: indices in range, divisors that are not 0, and so on."""

from __future__ import annotations

import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any

from iree.compiler import ir

from harness.formats.mlir import editing
from harness.formats.mlir.convention import value_type
from harness.formats.mlir.editing import Op, body, nested, ops_in, producer

_DIVISION = re.compile(
    r"\.(?:(?:ceil|floor)?div[su]i|rem[su]i|divide|remainder|int_?div|floor_divide|fmod)\b"
)
_SHIFT = re.compile(r"\.(?:shli|shr[su]i)$|shift")
_POWER = re.compile(r"\.(?:powf|power|pow|Pow)\b")
_NEEDS_POSITIVE = re.compile(r"(?i)\.(?:r?sqrt|log(?:2|10|1p|_plus_one)?|a(?:sin|cos|tanh))\b")
_INDEXING = re.compile(r"(?i)gather|scatter|embedding|aten\._?(?:unsafe_)?index|aten\.take")
_WINDOW = re.compile(r"slice|flow\.tensor\.(?:load|store|update)")
# The result of these says nothing of the operand's values, or of their sign.
_SIZE_OR_TRUTH = re.compile(r"\.(?:dim|size|cmpi|cmpf|compare)\b")
_SIGN_LOST = re.compile(r"\.(?:exp|exponential|absf?|sigmoid|logistic|relu|_?softmax)\b")
_INDEXED_AXES = re.compile(
    r"(?:index_map|operand_dims|dimension_map|gather_dims|scatter_dims) = \D*([\d, ]+)"
)


@dataclass
class Demands:
    """What the ops require of one argument."""

    below: list[int | None] = field(default_factory=list)  # it is an index; None stands for a dynamic size
    distinct: bool = False  # it says where to write
    divisor: bool = False
    exponent: bool = False
    positive: bool = False  # or else some results are NaN


class InputRules:
    def __init__(self, module: Op, entry: str) -> None:
        self._functions = editing.functions(module)
        self._arguments = list(body(self._functions[entry]).arguments)
        self._calls: dict[str, list[Op]] = defaultdict(list)
        self._reached: dict[tuple[Any, bool], frozenset[int]] = {}
        self.demands = [Demands() for _ in self._arguments]
        ops = list(nested(module))
        for op in (op for op in ops if op.name in editing.CALLS):
            self._calls[op.attributes["callee"].value].append(op)
        for op in ops:
            self._note(op)

    def _note(self, op: Op) -> None:
        name, operands = editing.kind_of(op), list(op.operands)
        for index, sizes in _indices(op, name):
            for demands in self._sources(index, floats=False):
                demands.below += sizes
                demands.distinct |= bool(re.search("(?i)scatter|index_put|index_copy", name))
        if len(operands) > 1 and (_DIVISION.search(name) or _SHIFT.search(name)):
            for demands in self._sources(operands[1], floats=False):
                demands.divisor = True
        if len(operands) > 1 and _POWER.search(name):
            for demands in self._sources(operands[1], floats=True):
                demands.exponent = True
        if operands and (_NEEDS_POSITIVE.search(name) or _POWER.search(name)):
            for demands in self._sources(operands[0], floats=True):
                demands.positive = True

    def _sources(self, start: Any, *, floats: bool) -> list[Demands]:
        """Of the arguments from which a value is computed through floats alone, or through integers alone."""
        waiting, seen, found = [start], set[Any](), set[int]()
        while waiting:
            if (value := waiting.pop()) in seen or _is_float(value) not in (floats, None):
                continue
            seen.add(value)
            if (value, floats) in self._reached:
                found |= self._reached[value, floats]
            elif value in self._arguments:
                found.add(self._arguments.index(value))
            else:
                waiting += self._before(value)
        self._reached[start, floats] = frozenset(found)
        return [self.demands[number] for number in found]

    def _before(self, value: Any) -> Sequence[Any]:
        if (op := producer(value)) is None:
            owner, number = value.owner.owner.operation, ir.BlockArgument(value).arg_number
            if owner.name in editing.FUNCTIONS:
                calls = self._calls[owner.attributes["sym_name"].value]
                return [operand for call in calls for operand in list(call.operands)[number : number + 1]]
            operands = list(owner.operands)
            return operands[number : number + 1] if owner.name.startswith("linalg.") else operands
        name, operands = editing.kind_of(op), list(op.operands)
        if op.name in editing.CALLS and (callee := self._functions.get(op.attributes["callee"].value)):
            return list(ops_in(body(callee))[-1].operands)
        if len(op.regions):
            blocks = (block for region in op.regions for block in region.blocks)
            return [operand for block in blocks for last in ops_in(block)[-1:] for operand in last.operands]
        squared = "mul" in name and len(operands) == 2 and operands[0] == operands[1]
        if squared or _SIZE_OR_TRUTH.search(name) or _SIGN_LOST.search(name):
            return []
        return operands[:1] if name == "tensor.extract" else operands


def _is_float(value: Any) -> bool | None:
    declared = value_type(str(value.type))
    return None if declared is None else bool(re.search("float|complex", declared.dtype.name))


def _shape(value: Any) -> tuple[int | None, ...]:
    declared = value_type(str(value.type))
    return declared.shape if declared else ()


def _indices(op: Op, name: str) -> Iterator[tuple[Any, list[int | None]]]:
    """The operands that are indices, each with the sizes that it must stay below."""
    operands = list(op.operands)
    if name in ("tensor.extract", "tensor.insert"):
        tensor, *indices = operands[name == "tensor.insert" :]
        yield from ((index, [size]) for index, size in zip(indices, _shape(tensor), strict=False))
    elif _WINDOW.search(name) and op.results and len(operands) > 1:
        shapes = [shape for value in (*operands[:2], op.results[0]) if (shape := _shape(value))]
        spare = [
            None if None in sizes else max(sizes) - min(sizes) + 1 for sizes in zip(*shapes, strict=False)
        ]
        room = [size for size in spare if size != 1] or [1]
        yield from ((value, room) for value in operands[1:] if not _shape(value))
    elif _INDEXING.search(name) and len(operands) > 1:
        shape = _shape(operands[-1 if name == "iree_linalg_ext.scatter" else 0])
        index, axes = _index_and_axes(op, name)
        yield index, [shape[axis] for axis in axes if -len(shape) <= axis < len(shape)] or list(shape)


def _index_and_axes(op: Op, name: str) -> tuple[Any, Sequence[int]]:
    """With no axes, it is not known which are indexed."""
    operands, second = list(op.operands), producer(op.operands[1])
    if second is not None and second.name == "torch.constant.int" and len(operands) > 2:
        return operands[2], [second.attributes["value"].value]
    if second is not None and second.name == "torch.prim.ListConstruct":
        return operands[1], [
            axis for axis, index in enumerate(second.operands) if "tensor" in str(index.type)
        ]
    if "embedding" in name or name.startswith("tosa."):
        return operands[1], [int(name.startswith("tosa."))]
    attributes = " ".join(f"{key} = {op.attributes[key]}".replace("i64:", "") for key in op.attributes)
    listed = _INDEXED_AXES.search(attributes)
    return operands[1], [int(axis) for axis in re.findall(r"\d+", listed[1])] if listed else []


def bound_sizes(function: Op, size: int) -> dict[tuple[int, int], int]:
    """By argument and axis, the sizes nearest to `size` that `torch.bind_symbolic_shape` allows."""
    arguments, sizes = list(body(function).arguments), {}
    for op in ops_in(body(function)):
        if op.name != "torch.bind_symbolic_shape" or op.operands[0] not in arguments:
            continue
        expressions = str(op.attributes["shape_expressions"]).partition("-> (")[2].rstrip(")>").split(", ")
        for axis, expression in enumerate(expressions):
            term = re.fullmatch(r"s(\d+)(?: \* (\d+))?(?: \+ (\d+))?", expression)
            if term and (symbol := producer(op.operands[1 + int(term[1])])) is not None:
                low, high = (symbol.attributes[key].value for key in ("min_val", "max_val"))
                place = arguments.index(op.operands[0]), axis
                sizes[place] = min(max(size, low), high) * int(term[2] or 1) + int(term[3] or 0)
    return sizes
