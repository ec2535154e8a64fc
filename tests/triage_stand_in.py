"""A stand-in for a compiler: it runs a case on its reference, and plants faults that a test describes."""

import json
import random

import numpy as np
import onnx
import onnx.inliner
import onnx.parser

from harness.backends import get_config
from harness.core.case import DataSet
from harness.core.compare import compare
from harness.core.failure import Failure
from harness.core.results import Outcome, Result, Stage
from harness.formats.onnx import graphs
from harness.formats.onnx.handles import InMemoryOnnxCase
from harness.formats.onnx.model import OnnxModel
from harness.formats.onnx.references import references
from harness.runner import Evaluation
from harness.triage import Options, triage

CONFIG = get_config("upstream-cpu")


class Stop(Failure):
    """Raised by a fault, with the outcome, stage, signature and message."""

    def __init__(self, outcome, stage, signature, message, node=""):
        super().__init__(signature, message, outcome, stage, node=node)


class StandIn:
    """Each fault gets the model, and raises Stop or changes it."""

    def __init__(self, *faults):
        self.faults, self.sizes = faults, []

    def __call__(self, case, config):
        subject = case.load()
        result = Result(case.id, config.name, Outcome.PASS, Stage.COMPARE, ops=list(subject.ops))
        evaluation, model = Evaluation(result), graphs.copied(subject.model.proto)
        try:
            if config == CONFIG:
                self.sizes.append(len(model.graph.node))
                for fault in self.faults:
                    fault(model)
            self._run(subject, OnnxModel(model, subject.model.path), case.tolerance, evaluation)
        except Stop as failure:
            result.fail(failure, name_ops=failure.outcome in (Outcome.CRASH, Outcome.MISMATCH))
        return evaluation

    def _run(self, subject, model, tolerance, evaluation):
        for data in subject.data_sets:
            evaluation.result.reference = "stored outputs" if data.expected else "onnxruntime"
            evaluation.expected.append(data.expected or subject.references[0].run(data.inputs))
            evaluation.outputs.append(references(model)[0].run(data.inputs))
            comparison = compare(evaluation.outputs[-1], evaluation.expected[-1], tolerance)
            if not comparison.ok:
                raise Stop(Outcome.MISMATCH, Stage.COMPARE, comparison.signature, comparison.message)


def nodes_of(model, op):
    return [node for node in graphs.all_nodes(model) if node.op_type == op]


def miscompiles(op, into, when=lambda model, node: True):
    def fault(model):
        for node in [node for node in nodes_of(model, op) if when(model, node)]:
            node.op_type = into

    return fault


def stops(op, outcome=Outcome.CRASH, stage=Stage.COMPILE, signature="SIGSEGV", message="", when=None):
    def fault(model):
        for node in nodes_of(model, op):
            if when is None or when(model, node):
                raise Stop(
                    outcome, stage, signature, message.format(node.name), node.name if "{}" in message else ""
                )

    return fault


def fused_with(op):
    """Holds for a node that reads the result of `op`, unless that result is also an output."""

    def holds(model, node):
        hidden = {other.output[0] for other in nodes_of(model, op)} - {v.name for v in model.graph.output}
        return node.input[0] in hidden

    return holds


def input_shape(model, node):
    graph = onnx.shape_inference.infer_shapes(model).graph
    infos = (*graph.input, *graph.value_info, *graph.output)
    return next(graphs.declared_shape(info.type) for info in infos if info.name == node.input[0])


def chain(length, planted, shape="4,6", seed=0, extra_inputs="", functions=""):
    """A random graph with skip connections. `planted` maps a position to text that turns {x} into {y}."""
    rng, lines = random.Random(seed), []
    for i in range(length):
        skip = f"v{max(i - rng.randint(1, 3), 0, *(p + 1 for p in planted if p < i))}"
        steps = [
            "{y} = Mul({x}, k)",
            "{y} = Add({x}, c)",
            "{y} = Sub({x}, c)",
            "{y} = Mean({x}, " + skip + ")",
        ]
        step = planted.get(i) or rng.choice(steps)
        lines.append(step.replace("{x}", f"v{i}").replace("{y}", f"v{i + 1}"))
    constants = "<float c = {0.25}, float k = {1.002}>"
    graph = f"(float[{shape}] v0{extra_inputs}) => (float[{shape}] v{length}) {constants}"
    return parse(f"{graph} {{ {' '.join(lines)} }} {functions}")


def parse(text):
    return onnx.parser.parse_model(f'<ir_version: 9, opset_import: ["": 18, "local": 1]> g {text}')


def normal(*shape):
    return np.random.default_rng(1).standard_normal(shape).astype(np.float32)


def run_triage(out, model, stand_in, inputs=None, expected=None, **options):
    """Gives triage.json."""
    data_sets = () if inputs is None else [DataSet(inputs, expected)]
    case = InMemoryOnnxCase(id="model", model=model.SerializeToString(), data_sets=data_sets)
    triage(case, CONFIG, out, stand_in, Options(**options))
    return json.loads((out / "triage.json").read_text())


def reduced_model(out):
    model = onnx.load(out / "case" / "model.onnx")
    onnx.checker.check_model(model, full_check=True)
    return model


def input_shapes(out):
    return [graphs.declared_shape(value.type) for value in reduced_model(out).graph.input]
