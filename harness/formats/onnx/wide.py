"""Runs an ONNX model node by node with its floats in float64. See `harness.core.rounding`."""

from __future__ import annotations

import itertools
import re
from collections import ChainMap
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np
import onnx
import onnx.inliner

from harness.core.case import Data
from harness.core.choices import other_choice
from harness.core.rounding import (
    CHOICE,
    LEVELS,
    SHORTCUT,
    STEPS,
    UNMARKED,
    Marks,
    Rounding,
    WideOutput,
    is_inexact,
    is_narrow,
    widened,
)
from harness.formats.onnx import graphs
from harness.formats.onnx.kernels import Kernels
from harness.formats.onnx.model import OnnxModel
from harness.formats.onnx.values import numpy_dtype

_SUMS = re.compile(r"MatMul|Gemm|Conv|Einsum|Sum|Mean|Average|Normalization|Attention|DFT|STFT|Det|Inverse")
_QUANTISERS = re.compile(r"^(com\.microsoft\.)?(Quantize|DynamicQuantize|QLinear|QGemm|QAttention)")
_STEPS = ("Floor", "Ceil", "Round")
# Their meaning depends on the type of their operands, or an attribute gives that of their results.
_AS_DECLARED = re.compile(r"BitCast|Dequantize|IsInf|Equal|Less|Greater|ArgM|Hardmax|Unique|TopK|EyeLike")
_STASHING = ("GroupNormalization", "LayerNormalization", "RMSNormalization")  # in float32, by default
_INDICES = re.compile(r"ArgM|TopK|Shape|Size|NonZero|NonMaxSuppression|Unique")
_STEP_OF_ACCURACY_LEVEL = {2: 2**-10, 3: 2**-7, 4: 1 / 127}  # float16, bfloat16 and int8
_FLOAT32 = Marks({"float32"})


class _Value(NamedTuple):
    data: Data  # floats in float64
    dtype: np.dtype | None  # as the model has it; None for what holds no tensor
    marks: Marks = UNMARKED

    @property
    def is_narrow(self) -> bool:
        return self.dtype is not None and is_narrow(self.dtype)

    def as_type(self, dtype: np.dtype | type | None = None) -> Data:
        """Its floats in that type, or else in their own."""
        return (
            _each(self.data, lambda x: x.astype(dtype or self.dtype, copy=False))
            if self.is_narrow
            else self.data
        )


def _each(data: Data, change: Callable[[np.ndarray], np.ndarray]) -> Data:
    if isinstance(data, list):
        return [change(item) for item in data]
    return None if data is None else np.asarray(change(np.asarray(data)))


def _value(data: Data, marks: Marks = UNMARKED) -> _Value:
    first = next(iter(data), None) if isinstance(data, list) else data
    return _Value(_each(data, widened), None if first is None else np.asarray(first).dtype, marks)


_Scope = ChainMap[str, _Value | onnx.TensorProto]


class WideModel:
    def __init__(self, model: OnnxModel) -> None:
        if model.proto.functions:
            model = replace(model, proto=onnx.inliner.inline_local_functions(model.proto))
        self._graph, self._folder, self._kernels = model.proto.graph, str(model.folder or ""), Kernels(model)

    def __call__(self, inputs: Sequence[Data], rounding: Rounding) -> list[WideOutput]:
        self._rounding = rounding
        self._actual = dict(zip((value.name for value in self._graph.output), rounding.actual, strict=False))
        for node in reversed(self._graph.node):
            if node.op_type == "Identity" and node.output[0] in self._actual:
                self._actual.setdefault(node.input[0], self._actual[node.output[0]])
        results = self._run(self._graph, [_value(data) for data in inputs], ChainMap())
        return [WideOutput(value.data, value.marks) for value in results]

    def _run(self, graph: onnx.GraphProto, arguments: Sequence[_Value], outer: _Scope) -> list[_Value]:
        scope = outer.new_child({tensor.name: tensor for tensor in graph.initializer})
        scope.update(zip((value.name for value in graphs.runtime_inputs(graph)), arguments, strict=True))
        last_use = {name: place for place, node in enumerate(graph.node) for name in graphs.names_read(node)}
        last_use |= {value.name: len(graph.node) for value in graph.output}
        for place, node in enumerate(graph.node):
            operands = [self._read(scope, name) for name in node.input]
            if node.op_type in ("If", "Loop", "Scan"):
                results = dict(zip(node.output, self._control(node, operands, scope), strict=False))
            else:
                results = dict(zip(filter(None, node.output), self._node(node, operands), strict=True))
            scope.update(results)
            for name in (name for name in node.input if last_use.get(name) == place):
                scope.maps[0].pop(name, None)
        return [self._read(scope, value.name) for value in graph.output]

    def _read(self, scope: _Scope, name: str) -> _Value:
        """Weights are widened at each use, so that only one is held in float64."""
        found = scope[name] if name else _Value(None, None)
        if isinstance(found, onnx.TensorProto):
            return _value(onnx.numpy_helper.to_array(graphs.copied(found), self._folder))
        return found

    def _control(self, node: onnx.NodeProto, operands: list[_Value], scope: _Scope) -> list[_Value]:
        if node.op_type == "If":
            branch = "then_branch" if np.asarray(operands[0].data).item() else "else_branch"
            return self._run(graphs.attribute(node, branch), [], scope)
        body = graphs.attribute(node, "body")
        steps: list[list[_Value]] = []
        if node.op_type == "Loop":
            trips, going, *state = operands
            going = going if going.data is not None else _value(np.array(True))
            for step in itertools.count() if trips.data is None else range(np.asarray(trips.data).item()):
                if not np.asarray(going.data).item():
                    break
                going, *results = self._run(body, [_value(np.array(step, np.int64)), going, *state], scope)
                state, steps = results[: len(state)], [*steps, results[len(state) :]]
        else:
            count = graphs.attribute(node, "num_scan_inputs")
            state, layouts = operands[:-count], _scan_layouts(node, "input")
            slices = [
                [
                    value._replace(data=np.asarray(x))
                    for x in np.moveaxis(np.asarray(value.data), axis, 0)[::order]
                ]
                for value, (axis, order) in zip(operands[-count:], layouts, strict=False)
            ]
            for items in zip(*slices, strict=True):
                results = self._run(body, [*state, *items], scope)
                state, steps = results[: len(state)], [*steps, results[len(state) :]]
        stacks = []
        for items, (axis, order) in zip(
            zip(*steps, strict=True), _scan_layouts(node, "output"), strict=False
        ):
            stack = np.stack([np.asarray(item.data) for item in items[::order]], axis)
            stacks.append(_Value(stack, items[0].dtype, Marks().union(*(item.marks for item in items))))
        return [*state, *stacks]

    def _node(self, node: onnx.NodeProto, operands: list[_Value]) -> list[_Value]:
        op, marks = graphs.op_name(node), Marks().union(*(operand.marks for operand in operands))
        if op in ("Shape", "Size"):
            marks = Marks()
        if op == "Constant" and (tensor := graphs.attribute(node, "value")) is not None:
            return [_value(onnx.numpy_helper.to_array(graphs.copied(tensor), self._folder))]
        if step := _STEP_OF_ACCURACY_LEVEL.get(graphs.attribute(node, "accuracy_level")):
            coarse = self._rounding.coarsened(np.asarray(operands[0].data), step)
            operands, marks = [operands[0]._replace(data=coarse), *operands[1:]], marks | {SHORTCUT}
        blends = op in ("Resize", "Upsample") and graphs.attribute(node, "mode", b"nearest") != b"nearest"
        if blends and (dtype := operands[0].dtype) is not None and dtype.kind in "iu":
            given = [np.asarray(operands[0].data, np.float32), *(x.as_type() for x in operands[1:])]
            real = np.asarray(self._kernels.run(node, [given])[1][0], float)
            return [_value(self._rounding.levels(real, dtype), marks | {STEPS, LEVELS})]
        if (
            op in _STASHING
            and operands[0].dtype == np.float64
            and graphs.attribute(node, "stash_type", 1) == 1
        ):
            single = [self._as_single(operands[0]), *operands[1:]]
            results = [self._as_single(value) for value in self._as_declared(node, single, marks)]
        elif (
            not any(operand.is_narrow for operand in operands)
            or _AS_DECLARED.search(op)
            or node.domain == "ai.onnx.ml"
        ):
            results = self._as_declared(node, operands, marks | _FLOAT32 if "Dequantize" in op else marks)
        elif op in ("Cast", "CastLike"):
            results = self._cast(node, operands, marks)
        elif op in _STEPS or _QUANTISERS.match(op):
            results = self._step(node, operands, marks, even=True)
        else:
            results = self._wide(node, operands, marks)
        if op == "TopK" and not graphs.attribute(node, "sorted", 1):
            results = self._unsorted(node, operands[0], results)
        counts = _INDICES.search(op)
        return [
            value._replace(marks=value.marks - {LEVELS}) if counts or not _is_integer(value.dtype) else value
            for value in results
        ]

    def _as_single(self, value: _Value) -> _Value:
        """A float64 value that the spec lets pass through float32."""
        data, rounded = self._rounding.stored(np.asarray(value.data), np.dtype(np.float32))
        return value._replace(data=data, marks=value.marks | rounded)

    def _as_declared(self, node: onnx.NodeProto, operands: list[_Value], marks: Marks) -> list[_Value]:
        """In the model's own types. A 16-bit operand with no kernel loses nothing in float32."""
        declared = [operand.as_type() for operand in operands]
        single = [
            x._replace(data=data).as_type(np.float32) for x, data in zip(operands, declared, strict=True)
        ]
        number, results = self._kernels.run(node, [declared, single])
        self._rounding.elements += sum(
            np.size(result) for result in results if isinstance(result, np.ndarray)
        )
        values = [_value(result, marks) for result in results]
        if number and "Cast" not in node.op_type:
            own = next(operand.dtype for operand in operands if operand.is_narrow)
            values = [_value(value.as_type(own), marks) for value in values]
        return values

    def _cast(self, node: onnx.NodeProto, operands: list[_Value], marks: Marks) -> list[_Value]:
        """A cast to fewer bits is part of the model's meaning, and rounds in the exact run too."""
        source = operands[0]
        target = operands[1].dtype if len(operands) > 1 else numpy_dtype(graphs.attribute(node, "to"))
        assert target is not None and source.dtype is not None
        if target == source.dtype or (source.is_narrow and target.name in ("float32", "float64")):
            return [source._replace(dtype=target)]
        if not source.is_narrow or target.kind in "bO":
            return self._as_declared(node, operands, marks)
        [result] = self._step(node, operands, source.marks, even=_is_integer(target))
        if is_narrow(target) and is_inexact(source.marks):
            result = result._replace(marks=source.marks | {target.name})
        return [result]

    def _step(
        self, node: onnx.NodeProto, operands: list[_Value], marks: Marks, *, even: bool
    ) -> list[_Value]:
        """A quantiser divides, and so is inexact by itself. The other steps are only if their operand is."""
        divides = _QUANTISERS.match(graphs.op_name(node))
        if not (divides or is_inexact(marks)):
            return self._as_declared(node, operands, marks)
        marks |= {LEVELS, "float32"}
        plain = self._as_declared(node, operands, marks)
        if not self._rounding.draw:
            return plain
        place, first = next((place, operand) for place, operand in enumerate(operands) if operand.is_narrow)
        nudged = first._replace(data=_each(first.data, lambda x: self._rounding.nudged(x, even_steps=even)))
        results = self._as_declared(node, [*operands[:place], nudged, *operands[place + 1 :]], marks)
        flipped = not np.array_equal(np.asarray(plain[0].data), np.asarray(results[0].data))
        if flipped or not marks.isdisjoint(("float16", "bfloat16")):
            return [value._replace(marks=marks | {STEPS}) for value in results]
        return results

    def _wide(self, node: onnx.NodeProto, operands: list[_Value], marks: Marks) -> list[_Value]:
        """In float64 if onnxruntime has such a kernel, and else in float32."""
        if _SUMS.search(node.op_type):
            operands = [
                x._replace(data=_each(x.data, self._rounding.shaken)) if x.is_narrow else x for x in operands
            ]
        if (
            node.op_type == "NegativeLogLikelihoodLoss"
            and any(node.input[2:])
            and operands[0].dtype is not None
        ):
            terms = self._rounding.as_terms(np.asarray(operands[0].data), operands[0].dtype)
            operands = [operands[0]._replace(data=terms), *operands[1:]]
        attempts = [[x.as_type(dtype) for x in operands] for dtype in (np.float64, np.float32, None)]
        number, results = self._kernels.run(node, attempts)
        computed, values = (np.float64, np.float32, None)[number], []
        own = next(operand.dtype for operand in operands if operand.is_narrow)
        assert own is not None
        for result in results:
            value = _value(result, marks | _FLOAT32 if number and _SUMS.search(node.op_type) else marks)
            if computed and value.dtype == computed:
                value = value._replace(dtype=own)
                if isinstance(value.data, np.ndarray):
                    # What a float32 kernel gives looks exact in float32, and is not.
                    real = self._rounding.shaken(value.data) if number else value.data
                    data, rounded = self._rounding.stored(real, own)
                    value = _Value(data, own, value.marks | rounded)
            values.append(value)
        return values

    def _unsorted(self, node: onnx.NodeProto, operand: _Value, results: list[_Value]) -> list[_Value]:
        """Goes on with the compiled model's order, if its outputs show one that is right."""
        axis, (values, indices) = graphs.attribute(node, "axis", -1), results
        theirs = [self._actual.get(name) for name in node.output]
        x = widened(np.asarray(operand.as_type()))
        own = np.asarray(indices.data)
        chosen = other_choice(x, axis, own, ordered=False, their_values=theirs[0], their_indices=theirs[1])
        if chosen is None:
            # Nothing shows its order. What depends on the order then differs between draws, as noise does.
            unseen = self._rounding.draw and all(each is None for each in theirs)
            chosen, marks = np.roll(own, self._rounding.draw if unseen else 0, axis), values.marks
        else:
            marks = values.marks | {CHOICE}
        return [_Value(np.take_along_axis(x, chosen, axis), values.dtype, marks), _value(chosen, marks)]


def _is_integer(dtype: np.dtype | None) -> bool:
    return dtype is not None and "int" in dtype.name


def _scan_layouts(node: onnx.NodeProto, side: str) -> list[tuple[int, int]]:
    """The axis and the step along it, for each scanned input or output."""
    zeros = [0] * (len(node.input) + len(node.output))
    axes, backwards = (
        graphs.attribute(node, f"scan_{side}_{name}", zeros) for name in ("axes", "directions")
    )
    return [(axis, -1 if back else 1) for axis, back in zip(axes, backwards, strict=False)]
