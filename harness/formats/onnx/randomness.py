"""Property checks for outputs that are random. The other outputs of such a model are compared by value."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

import ml_dtypes
import numpy as np
import onnx

from harness.core.case import Data, DataSet, PropertyCheck, Subject, Tolerance
from harness.core.compare import compare
from harness.core.failure import Failure, Stage
from harness.formats.onnx import distributions, graphs
from harness.formats.onnx.model import OnnxModel
from harness.formats.onnx.references import references

_UNIFORM = ("RandomUniform", "RandomUniformLike")
_NORMAL = ("RandomNormal", "RandomNormalLike")
_RANDOM = (*_UNIFORM, *_NORMAL, "Bernoulli", "Multinomial")
_SAMPLES = 128


def random_nodes(model: onnx.ModelProto) -> list[onnx.NodeProto]:
    return [node for node in graphs.all_nodes(model) if _may_be_random(node)]


def _may_be_random(node: onnx.NodeProto) -> bool:
    op = graphs.op_name(node)
    return op in _RANDOM or (op == "Dropout" and len(node.input) > 2 and bool(node.input[2]))


def with_property_check(subject: Subject, model: OnnxModel, tolerance: Tolerance | None) -> Subject:
    if not random_nodes(model.proto):
        return subject
    checker = _Checker(model, tolerance)
    random = [checker.random_outputs(data.inputs) for data in subject.data_sets]
    if not any(random):
        return subject
    ops = ", ".join(sorted({node.op_type for node in random_nodes(model.proto)}))
    extra = checker.certain_flips(subject.data_sets[0]) if len(random[0]) == len(checker.outputs) == 1 else []
    check = PropertyCheck(f"distribution of {ops}", checker.check)
    return replace(subject, data_sets=[*subject.data_sets, *extra], property_check=check)


class _Checker:
    def __init__(self, model: OnnxModel, tolerance: Tolerance | None) -> None:
        graph = model.proto.graph
        self.model, self.tolerance = model, tolerance
        self.inputs = [value.name for value in graphs.runtime_inputs(graph)]
        self.outputs = [value.name for value in graph.output]
        self.producers = {name: node for node in graph.node for name in node.output}
        self.constants = {tensor.name: tensor for tensor in graph.initializer}
        for node in graph.node:
            if node.op_type == "Constant" and (tensor := graphs.attribute(node, "value")) is not None:
                self.constants[node.output[0]] = tensor

    def known(self, name: str, inputs: Sequence[Data]) -> np.ndarray | None:
        """The value of an input or a constant."""
        if name in self.inputs:
            return np.asarray(inputs[self.inputs.index(name)])
        if name not in self.constants:
            return None
        return onnx.numpy_helper.to_array(
            self.constants[name], str(self.model.path.parent) if self.model.path else ""
        )

    def ratio(self, node: onnx.NodeProto, inputs: Sequence[Data]) -> float | None:
        """The share that a Dropout drops, if it is known."""
        training = self.known(node.input[2], inputs)
        if training is not None and not training.any():
            return 0.0
        ratio = self.known(node.input[1], inputs) if node.input[1] else np.array(0.5)
        return None if ratio is None or training is None else float(ratio.ravel()[0])

    def random_outputs(self, inputs: Sequence[Data]) -> set[str]:
        functions = {(f.domain, f.name): f for f in self.model.proto.functions}

        def draws(node: onnx.NodeProto) -> bool:
            if function := functions.get((node.domain, node.op_type)):
                return any(map(draws, function.node))
            if _may_be_random(node):
                return node.op_type != "Dropout" or self.ratio(node, inputs) != 0
            return any(draws(inner) for graph in graphs.subgraphs(node) for inner in graph.node)

        random: set[str] = set()
        for node in self.model.proto.graph.node:
            if draws(node) or (node.op_type not in ("Shape", "Size") and random & graphs.names_read(node)):
                random.update(node.output)
        return random.intersection(self.outputs)

    def check(self, inputs: Sequence[Data], actual: Sequence[Data], expected: Sequence[Data]) -> str | None:
        random = self.random_outputs(inputs)
        fixed_actual, fixed_expected = (
            [None if name in random else value for name, value in zip(self.outputs, values, strict=True)]
            for values in (actual, expected)
        )
        if not (comparison := compare(fixed_actual, fixed_expected, self.tolerance)).ok:
            return comparison.message
        for index, name in enumerate(self.outputs):
            if name in random and (problem := self.check_output(index, inputs, actual)):
                return f"output {index} {problem}"
        return None

    def check_output(self, index: int, inputs: Sequence[Data], actual: Sequence[Data]) -> str | None:
        name, draws = self.outputs[index], _numbers(actual[index])
        if flips := self.coin_flips(name):
            if (given := self.known(flips[0], inputs)) is not None:
                return distributions.check_coin_flips(draws, np.abs(flips[1] - _numbers(given)))
            return self.check_by_sampling(index, inputs, draws)
        node = self.producers[name]
        op, first = graphs.op_name(node), self.known(node.input[0], inputs) if node.input else None
        if op in _UNIFORM + _NORMAL:
            if first is not None and draws.size > 2 and np.array_equal(draws, _numbers(first)):
                return "is a copy of the input"
            eps = float(ml_dtypes.finfo(np.asarray(actual[index]).dtype).eps)
            if op in _UNIFORM:
                return distributions.check_uniform(draws, *_parameters(node, "low", "high"), eps)
            return distributions.check_normal(draws, *_parameters(node, "mean", "scale"), eps)
        if op == "Multinomial" and first is not None:
            return distributions.check_classes(draws, _numbers(first))
        if (
            op == "Dropout"
            and _may_be_random(node)
            and first is not None
            and (ratio := self.ratio(node, inputs))
        ):
            results = dict(zip(self.outputs, actual, strict=True))
            output, mask = (results.get(name) for name in [*node.output, ""][:2])
            return _check_dropout(first, ratio, output, mask)
        return self.check_by_sampling(index, inputs, draws)

    def coin_flips(self, name: str) -> tuple[str, int] | None:
        """For a value that is 1 with chance |c - p|, the name of p and the c, which is 0 or 1."""
        node = self.producers.get(name)
        op = graphs.op_name(node) if node else ""
        if node and op in ("Cast", "Identity"):
            return self.coin_flips(node.input[0])
        if node and op == "Bernoulli":
            return node.input[0], 0
        if node and op in ("Less", "Greater") and (source := self.producers.get(node.input[0])):
            same_shape = graphs.op_name(source) == "RandomUniformLike" and source.input[0] == node.input[1]
            if same_shape and _parameters(source, "low", "high") == (0, 1):
                return node.input[1], int(op == "Greater")
        return None

    def certain_flips(self, data: DataSet) -> list[DataSet]:
        """More data sets, with probabilities of 0 and 1.

        A few flips at other ones cannot expose a constant.
        """
        flips = self.coin_flips(self.outputs[0])
        if not flips or self.inputs != [flips[0]]:
            return []
        chances = np.asarray(data.inputs[0])
        pattern = np.arange(chances.size).reshape(chances.shape) % 3 == 0
        return [DataSet([np.asarray(p).astype(chances.dtype)], data.expected) for p in (pattern, ~pattern)]

    def check_by_sampling(self, index: int, inputs: Sequence[Data], draws: np.ndarray) -> str | None:
        """Checks an output that is computed from random values against many runs of onnxruntime."""
        proto = graphs.copied(self.model.proto)
        for seed, node in enumerate(random_nodes(proto)):
            if graphs.attribute(node, "seed") is None:
                node.attribute.append(
                    onnx.helper.make_attribute("seed", seed if node.op_type == "Dropout" else float(seed))
                )
        reference = next(r for r in references(OnnxModel(proto, self.model.path)) if r.name == "onnxruntime")
        try:
            samples = [_numbers(reference.run(inputs)[index]) for _ in range(_SAMPLES)]
        except Exception as error:  # onnxruntime has exception types of its own
            reason = "a random output cannot be checked, as onnxruntime fails"
            raise Failure(reason, f"{reason}: {error}", stage=Stage.REFERENCE) from None
        if any(sample.shape != draws.shape for sample in samples):
            return "has a random shape, and cannot be checked"
        return distributions.check_like(draws, samples)


def _numbers(value: Data) -> np.ndarray:
    if isinstance(value, list):
        return np.concatenate([np.zeros(0), *(item.astype(np.float64).ravel() for item in value)])
    return np.zeros(0) if value is None else np.asarray(value).astype(np.float64)


def _parameters(node: onnx.NodeProto, first: str, second: str) -> tuple[float, float]:
    return graphs.attribute(node, first, 0.0), graphs.attribute(node, second, 1.0)


def _check_dropout(data: np.ndarray, ratio: float, output: Data, mask: Data) -> str | None:
    kept = np.asarray(output) != 0 if mask is None else np.asarray(mask)
    if output is not None:
        scaled = np.where(kept, _numbers(data) / (1 - ratio), 0).astype(data.dtype)
        if not (comparison := compare([output], [scaled], None)).ok:
            return f"is not the input scaled by 1 / (1 - {ratio:g}) where it is kept: {comparison.message}"
    # Without a mask, a zero in the input does not show whether it was kept.
    flips = kept[data != 0] if mask is None else kept
    problem = distributions.check_coin_flips(flips.astype(np.float64), np.array(1 - ratio))
    return problem and f"keeps a wrong share of the elements: its mask {problem}"
