"""Small ONNX models from text, for the tests of cases."""

import onnx
import onnx.parser

from harness.cases import CaseOptions, discover
from harness.core.case import DataSet
from harness.formats.onnx.handles import InMemoryOnnxCase

NEG = "(float[2,3] x) => (float[2,3] y) { y = Neg(x) }"


def model(graph, opset=18, domains=""):
    return onnx.parser.parse_model(f'<ir_version: 9, opset_import: ["": {opset}{domains}]> g {graph}')


def load(proto, data_sets=(), variant="", **options):
    proto = model(proto) if isinstance(proto, str) else proto
    return InMemoryOnnxCase(
        id="sample",
        model=proto.SerializeToString(),
        data_sets=data_sets,
        variant=variant,
        options=CaseOptions(**options),
    ).load()


def cases(*targets, **options):
    return [
        case for found in discover([str(t) for t in targets], CaseOptions(**options)) for case in found.cases
    ]


def load_path(path, **options):
    (case,) = cases(path, **options)
    return case.load()


def reference_outputs(subject, index=0):
    return subject.references[0].run(subject.data_sets[index].inputs)


def stored_case(graph, *data_sets, opset=21, domains=""):
    """A case whose data sets are pairs of inputs and expected outputs."""
    proto = model(graph, opset, domains)
    proto.ir_version = 10
    sets = [DataSet(*pair) for pair in data_sets]
    return InMemoryOnnxCase(id="sample", model=proto.SerializeToString(), data_sets=sets)
