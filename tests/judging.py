"""Puts outputs before the judge with no compiler in between, so that a test decides how they are wrong."""

from dataclasses import dataclass

import numpy as np
from onnx import numpy_helper
from onnx_samples import cases, model

from harness.core.case import Case, DataSet, Subject
from harness.core.failure import Failure
from harness.core.results import Outcome, Result, Stage
from harness.formats.onnx import graphs
from harness.formats.onnx.handles import InMemoryOnnxCase
from harness.formats.onnx.kernels import Kernels
from harness.runner.expected import STORED, ask
from harness.runner.judge import Judge


@dataclass(frozen=True, kw_only=True)
class Loaded(Case):
    subject: Subject

    def load(self):
        return self.subject


def suite_case(name):
    (case,) = cases(name)
    return case.load()


def onnx_subject(graph, *inputs, opset=20, domains=""):
    text = model(graph, opset, domains).SerializeToString()
    return InMemoryOnnxCase(id="sample", model=text, data_sets=[DataSet(inputs)] if inputs else ()).load()


def reference_of(subject):
    return [np.array(x) for x in ask(subject.references, subject.data_sets[0].inputs)[1]]


def judged(subject, actual, expected=None, *, by_config=False, **fields):
    """The result of a config that gives `actual` on the first data set."""
    data = subject.data_sets[0]
    name = "other-config" if by_config else STORED if data.expected else subject.references[0].name
    result = Result("sample", "config", Outcome.PASS, Stage.COMPARE, reference=name)
    judge = Judge(Loaded(id="sample", subject=subject, **fields), subject, result, by_config=by_config)
    try:
        judge.check(0, data.inputs, actual, expected or data.expected or reference_of(subject))
    except Failure as failure:
        result.fail(failure)
    return result


def op_by_op(subject, op="", factor=1.0):
    """An honest low-precision run, which rounds after every node. The last `op` is wrong by `factor`."""
    graph, kernels = subject.model.proto.graph, Kernels(subject.model)
    values = {tensor.name: numpy_helper.to_array(tensor) for tensor in graph.initializer}
    values |= zip((v.name for v in graphs.runtime_inputs(graph)), subject.data_sets[0].inputs, strict=True)
    wrong = next((node.output[0] for node in reversed(graph.node) if node.op_type == op), None)
    for node in graph.node:
        values |= zip(node.output, kernels.run(node, [[values[name] for name in node.input]])[1], strict=True)
        if node.output[0] == wrong:
            values[wrong] = values[wrong] * values[wrong].dtype.type(factor)
    return [values[output.name] for output in graph.output]


def normal(*shape, dtype=np.float32, seed=0):
    return np.random.default_rng(seed).standard_normal(shape).astype(dtype)
