"""Whole models: several draws of one op, or a graph of many."""

from __future__ import annotations

import warnings
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace

import numpy as np

from harness.cases.generated.dice import Dice
from harness.cases.generated.onnx import numbers
from harness.cases.generated.onnx.draw import Aim, Draw
from harness.cases.generated.onnx.graph import Graph, Value
from harness.cases.generated.onnx.oracle import Rejected
from harness.cases.generated.onnx.recipes import RECIPES
from harness.cases.generated.onnx.schedule import Bundle, dtypes_at
from harness.formats.onnx import schemas

_TRIES = 6
_OPSETS = (11, 13, 17, 17, 18, 19, 20, 21, 22, 23, 24, 25)
_DTYPES = ("float32",) * 14 + ("float16", "float16", "float64", "int32", "int64", "uint8")
_COMMON = """
    Add Add Sub Mul Mul Div Relu Sigmoid Tanh Exp Abs Neg Where Cast MatMul MatMul Conv Reshape Reshape
    Transpose Transpose Concat Slice Gather Unsqueeze Squeeze Expand Pad Split ReduceSum ReduceMean
    ReduceMax Softmax Max Greater Less Clip CumSum Tile If Loop
"""
# Chains that compilers fuse or rewrite. An op that does not fit is left out.
_PATTERNS = """
    Conv BatchNormalization Relu, Conv Add Relu, Conv Clip MaxPool, Pad Conv, Pad MaxPool,
    Pad AveragePool, Conv Mul Add, ConvTranspose Add, MatMul Add Relu, MatMul Add Gelu MatMul, Gemm Relu,
    Transpose MatMul, MatMul Transpose, MatMul Div Add Softmax MatMul, MatMul Mul, Transpose Transpose,
    Reshape Transpose Reshape, ReduceMean Sub Pow ReduceMean, ReduceMax Sub Exp ReduceSum, Sigmoid Mul,
    Div Erf Add Mul, Relu Clip, Add LayerNormalization, Gather Add LayerNormalization, Cast Cast,
    Concat Slice, Split Concat, Slice Slice, Expand ReduceSum, Transpose ReduceSum, Unsqueeze Squeeze,
    Greater Not Where, Softmax Log, Tile Reshape, QuantizeLinear DequantizeLinear MatMul,
    QuantizeLinear DequantizeLinear Conv, CumSum ReduceSum, Pad Slice
"""


@contextmanager
def _quietly() -> Iterator[None]:
    with warnings.catch_warnings(action="ignore"), np.errstate(all="ignore"):
        yield


def single_op(bundle: Bundle, seed: int, untried: Callable[[str], bool]) -> tuple[Graph, list[Value]]:
    """The nodes do not depend on each other. One that is rejected is drawn again, less and less by aim."""
    graph = Graph(bundle.opset, Dice(seed, bundle))
    for turn, dtype in bundle.draws:
        aim = Aim(seed, turn, bundle.plain, untried)
        for attempt in range(_TRIES):
            with _quietly(), graph.trying(bundle.op):
                aimed = aim if attempt < 2 else replace(aim, turn=graph.dice.between(100, 10**6))
                RECIPES[bundle.op](Draw(graph, bundle.op, dtype, aim=aimed))
                break
    return graph, graph.unread()


def many_ops(seed: int, number: int, ops: Sequence[str]) -> tuple[Graph, list[Value]]:
    """Of 2 to 30 ops, and mostly under ten. `ops` are those that may be drawn besides the common ones."""
    dice = Dice(seed, "graph", number)
    graph = Graph(dice.one_of(_OPSETS), dice)
    wanted = dice.between(2, dice.one_of((5, 10, 10, 10, 30)))
    shape = [dice.one_of((1, 2, 3, 4, 4, 5, 8)) for _ in range(dice.one_of((1, 2, 2, 3, 3, 4, 4)))]
    graph.add(numbers.draw(dice, dice.one_of(_DTYPES), shape), "input")
    for _ in range(4 * wanted):
        if dice.chance(0.2):
            chain = dice.one_of(_PATTERNS.split(",")).split()
        else:
            chain = [dice.one_of(_COMMON.split() if dice.chance(0.55) else ops)]
        last = None
        for op in chain[: wanted - len(graph.nodes)]:
            last = _extend(graph, op, last) or last
    ends = graph.unread()
    inner = [value for value in graph.values if value.origin == "node" and value not in ends]
    return graph, ends + [value for value in inner if dice.chance(0.1)]


def _extend(graph: Graph, op: str, onto: Value | None) -> Value | None:
    """Mostly onto a result that nothing reads yet, and else onto any value, which is then shared."""
    if schemas.schema_at(op, graph.opset) is None:
        return None
    dtypes = dtypes_at(op, graph.opset)
    usable = [x for x in graph.values if x.is_data and x.dtype in dtypes and x.origin != "constant"]
    usable = [value for value in usable if value.data.size and value.rank <= 5]
    ends = [value for value in graph.unread() if value in usable]
    for _ in range(2 if usable else 0):
        first = (
            onto
            if onto in usable
            else graph.dice.one_of(ends if ends and graph.dice.chance(0.75) else usable)
        )
        with _quietly(), graph.trying(op):
            made = RECIPES[op](Draw(graph, op, first.dtype, first))[0]
            if isinstance(made.data, np.ndarray) and _says_little(made.data, first.data):
                raise Rejected("its result is one value throughout")
            return made
    return None


def _says_little(result: np.ndarray, operand: np.ndarray) -> bool:
    """Such a node would hide every fault before it."""
    return not result.size or (min(result.size, operand.size) > 3 and bool((result == result.flat[0]).all()))
