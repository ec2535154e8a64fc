"""A graph as it is being drawn, with the value of every tensor in it."""

from __future__ import annotations

import itertools
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np
import onnx
from onnx import helper

from harness.cases.generated.dice import Dice
from harness.cases.generated.onnx import oracle, safety
from harness.cases.generated.onnx.numbers import kind_of, name_of
from harness.cases.generated.onnx.oracle import Rejected
from harness.core.case import Data
from harness.formats.onnx import graphs

Origin = Literal["input", "constant", "node"]


@dataclass(eq=False)
class Value:
    name: str
    data: Any  # an array, or a list of them
    origin: Origin
    noise: float = 0.0  # see `safety`
    is_data: bool = True  # False for an index, a shape or the like, which other nodes must not pick up
    may_vary: bool = False  # of an input: its sizes may be left open
    has_declared_rank: bool = False  # of a node's result

    @property
    def shape(self) -> tuple[int, ...]:
        return tuple(self.data.shape)

    @property
    def rank(self) -> int:
        return len(self.shape)

    @property
    def dtype(self) -> str:
        return name_of(self.data) if isinstance(self.data, np.ndarray) else "sequence"


class Graph:
    def __init__(self, opset: int, dice: Dice) -> None:
        self.opset, self.dice = opset, dice
        self.values: list[Value] = []
        self.nodes: list[onnx.NodeProto] = []
        self.rejections: Counter[tuple[str, str]] = Counter()  # by op and reason
        self._engines = frozenset((oracle.RUNTIME, oracle.EVALUATOR))  # that run every node so far
        self._numbers = itertools.count()

    def add(self, data: Any, origin: Origin, **traits: Any) -> Value:
        self.values.append(value := Value(self.fresh_name(origin), data, origin, **traits))
        return value

    def fresh_name(self, stem: str) -> str:
        return f"{stem}_{next(self._numbers)}"

    @contextmanager
    def trying(self, op: str) -> Iterator[None]:
        """Takes back whatever was added, if that ends in a rejection."""
        values, nodes, engines = list(self.values), list(self.nodes), self._engines
        try:
            yield
        except Rejected as reason:
            self.values, self.nodes, self._engines = values, nodes, engines
            self.rejections[op, str(reason)] += 1

    def apply(
        self, op: str, operands: Sequence[Value | None], outputs: int = 1, own: str = "", **attributes: Any
    ) -> list[Value]:
        """Adds a node, if both references agree on it and it is stable. Raises Rejected."""
        names = [value.name if value else "" for value in operands]
        while names and not names[-1]:
            names.pop()
        results = [self.fresh_name(op.lower()) for _ in range(outputs)]
        node = helper.make_node(op, names, results, results[0].replace("_", "/"), **attributes)
        given = {value.name: value for value in operands if value}
        read = given | {value.name: value for value in self.values if value.name in graphs.names_read(node)}
        fixed = {name: x.data for name, x in read.items() if x.origin == "constant" and not x.is_data}
        feeds = {name: value.data for name, value in read.items() if name not in fixed}
        noises = {name: value.noise for name, value in read.items()}
        own = own or next((value.dtype for value in given.values()), "float32")
        agreed = oracle.agree(node, feeds, fixed, self.opset, own)
        if not agreed.engines & self._engines:
            raise Rejected("no reference runs the whole graph")
        safety.check(op, agreed, feeds, noises)
        self._engines &= agreed.engines
        noise = safety.noise_after(op, agreed.outputs, max(noises.values(), default=0.0))
        made = [
            Value(name, data, "node", noise if _holds_floats(data) else 0.0)
            for name, data in zip(results, agreed.outputs, strict=True)
        ]
        self.nodes.append(node)
        self.values += made
        return made

    @contextmanager
    def body(self) -> Iterator[list[onnx.NodeProto]]:
        """The nodes that are added inside go to that list, and their values out of sight."""
        outer, first = self.nodes, len(self.values)
        inner: list[onnx.NodeProto] = []
        self.nodes = inner
        try:
            yield inner
        finally:
            self.nodes = outer
            self.values[first:] = [value for value in self.values[first:] if value.origin != "node"]

    def unread(self) -> list[Value]:
        read = set().union(*map(graphs.names_read, self.nodes))
        return [value for value in self.values if value.origin == "node" and value.name not in read]

    def finish(self, outputs: Sequence[Value], *, dynamic: bool) -> tuple[onnx.ModelProto, list[Data]]:
        """The model and its inputs. In a dynamic one, equal sizes mostly share a symbol."""
        read = set().union(*map(graphs.names_read, self.nodes))
        inputs = [value for value in self.values if value.origin == "input" and value.name in read]
        declared = [helper.make_value_info(value.name, oracle.type_of(value.data)) for value in inputs]
        for value, info in zip(inputs, declared, strict=True):
            for dim in info.type.tensor_type.shape.dim if dynamic and value.may_vary else ():
                if self.dice.chance(0.6):
                    dim.dim_param = f"n{dim.dim_value}" if self.dice.chance(0.8) else self.fresh_name("n")
        results = [helper.make_value_info(value.name, oracle.type_of(value.data)) for value in outputs]
        for dim in (dim for info in results if dynamic for dim in info.type.tensor_type.shape.dim):
            dim.Clear()
        stored = [
            onnx.numpy_helper.from_array(value.data, value.name)
            for value in self.values
            if value.origin == "constant" and value.name in read
        ]
        ranked = [value for value in self.values if value.has_declared_rank and value not in outputs]
        inner = [helper.make_value_info(value.name, oracle.type_of(value.data)) for value in ranked]
        for dim in (dim for info in inner for dim in info.type.tensor_type.shape.dim):
            dim.Clear()
        graph = helper.make_graph(self.nodes, "generated", declared, results, stored, value_info=inner)
        return oracle.model_of(graph, self.opset), [value.data for value in inputs]


def _holds_floats(data: Data) -> bool:
    return isinstance(data, list) or (data is not None and kind_of(name_of(data)) == "float")
